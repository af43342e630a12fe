"""The scaling kernel's pictures against FFmpeg's, and the choice of decoder."""

import av
import numpy as np
import pytest
from av.video.reformatter import ColorRange, Colorspace

import kinelens
from benchmarks.footage import repeat_video
from kinelens import _kernels
from kinelens.media import hardware
from kinelens.media.folders import VIDEO_SUFFIXES, files_in
from kinelens.media.planes import EncoderScaler, planes_of
from kinelens.media.scaling import Scaler
from kinelens.media.video import Video
from kinelens_export.sample_media import sample_clips


def error_of(frame, height=96, width=128):
    """In levels of 255."""
    (luma, u, *v), layout = planes_of(frame, (height, width))
    picture = np.empty((height, width, 3), np.uint8)
    _kernels.scale_frame(luma, u, v[0] if v else None, picture, *layout)
    assert np.abs(picture.astype(int) - EncoderScaler(height, width)(frame)).mean() < 1
    return np.abs(picture.astype(int) - Scaler(height, width)(frame)).mean()


def first_frame(path):
    with Video(path, 1) as video:
        return next(video.frames())[1]


def test_every_awkward_video_gives_ffmpegs_picture(shared_data):
    paths = files_in(shared_data / "awkward-videos", VIDEO_SUFFIXES)
    errors = {path.name: error_of(first_frame(path)) for path in paths}
    assert len(errors) >= 15
    # The worst are tiny test patterns; a wrong turn or colour space gives tens.
    assert np.median(list(errors.values())) < 1 and max(errors.values()) < 6, errors


@pytest.mark.parametrize("name", ["yuv420p", "yuv422p", "yuv444p", "nv12", "yuv420p10le", "rgb24", "gray"])
@pytest.mark.parametrize("colours", [Colorspace.ITU601, Colorspace.ITU709, Colorspace.BT2020, Colorspace.FCC])
@pytest.mark.parametrize("levels", [ColorRange.MPEG, ColorRange.JPEG])
def test_each_format_colour_space_and_range_gives_ffmpegs_picture(name, colours, levels):
    pixels = np.ascontiguousarray(first_frame(sample_clips()[0]).to_ndarray(format="rgb24")[:719:2, :1277:2])
    frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
    if name != "rgb24":
        frame = frame.reformat(format=name, dst_colorspace=colours, dst_color_range=levels)
    assert error_of(frame) < 1.5


@pytest.fixture
def long_clip(new_clip, tmp_path, monkeypatch):
    monkeypatch.setenv("KINELENS_CACHE", str(tmp_path / "cache"))
    return repeat_video(new_clip, tmp_path / "long.mp4", 60)


def test_a_gpu_decoder_that_does_not_start_leaves_it_to_the_processor(long_clip):
    assert hardware.faster_decoder(long_clip, 1, 0, "none") is None


def test_on_a_stand_in_a_gpu_decoder_that_has_stopped_working_does_no_harm(
    stand_in_gpu, video_bundle, long_clip, monkeypatch
):
    monkeypatch.setattr(hardware, "_seconds", lambda path, threads, decoder, length: decoder is None)
    with kinelens.load(video_bundle, backend="onnxruntime").eyes.open(long_clip) as video:
        assert next(video.frames())[1].format.name == "yuv420p"


@pytest.mark.parametrize(("gpu_seconds", "used"), [(1, True), (3, False)])
def test_the_faster_decoder_is_taken_and_remembered(long_clip, new_clip, monkeypatch, gpu_seconds, used):
    timed = []
    monkeypatch.setattr(
        hardware, "_seconds", lambda p, t, decoder, n: timed.append(p) or (gpu_seconds if decoder else 2)
    )
    assert [hardware.faster_decoder(long_clip, 1, 0, "any") is not None for _ in range(2)] == [used, used]
    assert (hardware.faster_decoder(new_clip, 1, 0, "any"), timed) == (None, [long_clip] * 2)
