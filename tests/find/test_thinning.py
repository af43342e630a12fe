"""Packets that no sample needs are not decoded, and every sample is still the frame that a player shows."""

from fractions import Fraction

import av
import numpy as np
import pytest

from kinelens.media.sampling import sample_frames
from kinelens.media.video import Video
from tests.find.scenes import picture

X264, X265 = "x264-params", "x265-params"
QUIET = "log-level=none:pools=none:frame-threads=1:scenecut=0"
# The file, its encoder and settings, and the greatest share of frames that one sample a second may decode.
KINDS = [
    *((f"b-frames{suffix}", "libx264", {}, 0.7) for suffix in (".mp4", ".mkv", ".ts", ".flv")),
    *(
        (f"camera{suffix}", "libx264", {X264: "bframes=0:keyint=20:scenecut=0"}, 0.6)
        for suffix in (".mp4", ".ts")
    ),
    ("open.mp4", "libx264", {X264: "open-gop=1:keyint=20:scenecut=0"}, 0.8),
    ("refreshed.mp4", "libx264", {X264: "intra-refresh=1:keyint=20:bframes=0:scenecut=0"}, 1),
    ("fields.mp4", "libx264", {X264: "interlaced=1:keyint=20"}, 1),
    ("guessed.avi", "libx264", {X264: "keyint=20"}, 1),
    *((f"open-hevc{suffix}", "libx265", {X265: f"{QUIET}:keyint=20"}, 0.7) for suffix in (".mp4", ".ts")),
    ("closed-hevc.mkv", "libx265", {X265: f"{QUIET}:keyint=20:open-gop=0"}, 0.5),
    ("layered-hevc.mp4", "libx265", {X265: f"{QUIET}:keyint=40:temporal-layers=3"}, 0.8),
    ("vp8.webm", "libvpx", {"g": "20", "deadline": "realtime"}, 0.6),
    ("vp9.webm", "libvpx-vp9", {"g": "20", "deadline": "realtime"}, 0.6),
    ("intra.avi", "mjpeg", {}, 0.2),
]


def uneven_video(path, codec, options, start=0):
    steps = np.random.default_rng(1).choice([2, 3, 4, 90], 240, p=[0.4, 0.3, 0.29, 0.01])
    with av.open(path, "w") as output:
        stream = output.add_stream(codec, 100, options, width=96, height=64, time_base=Fraction(1, 100))
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for index, stamp in enumerate(start + np.cumsum(steps)):
            frame = av.VideoFrame.from_ndarray(np.roll(picture("red"), index, axis=1))
            frame.pts = int(stamp)
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return path


def assert_samples_are_on_screen(path, threads, rate):
    with Video(path, threads) as whole:
        every = [(time, frame.to_ndarray(format="gray")) for time, frame in whole.frames()]
    with Video(path, threads) as video:
        samples = [sample.frame.to_ndarray(format="gray") for sample in sample_frames(video, rate)]
    assert (video.duration, video.damage) == (whole.duration, None)
    assert len(samples) == np.ceil(rate * (whole.duration - 1e-3))
    for tick, sample in enumerate(samples):
        on_screen = [pixels for time, pixels in every if time <= tick / rate + 1e-3][-1]
        np.testing.assert_array_equal(sample, on_screen, f"at {tick / rate} s")


@pytest.mark.parametrize(("name", "codec", "options", "share"), KINDS, ids=[kind[0] for kind in KINDS])
def test_passing_over_unseen_frames_changes_no_sample(tmp_path, name, codec, options, share):
    path = uneven_video(tmp_path / name, codec, options)
    for threads, rate in ((1, 4), (3, 1), (2, 0.15)):
        assert_samples_are_on_screen(path, threads, rate)
    with Video(path, 1) as video:
        assert len(list(video.frames(1))) <= share * 240


@pytest.mark.parametrize("start", [0, 500_033])
def test_a_clock_that_restarts_or_leaps_changes_no_sample(tmp_path, start):
    options = {X264: "keyint=10:scenecut=0"}
    parts = [uneven_video(tmp_path / f"{n}.ts", "libx264", options, own) for n, own in enumerate((0, start))]
    (joined := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    for threads, rate in ((1, 1), (4, 3), (2, 0.05)):
        assert_samples_are_on_screen(joined, threads, rate)


def test_awkward_videos_give_the_same_samples(shared_data):
    paths = [path for path in (shared_data / "awkward-videos").iterdir() if 1e4 < path.stat().st_size < 9e5]
    assert len(paths) > 10
    for path in paths:
        assert_samples_are_on_screen(path, 2, 1.5)
