import json
import shutil
import socket
import subprocess
import wave

import av
import numpy as np
import pytest
from PIL import Image

from benchmarks.footage import write_video
from kinelens.errors import DamagedVideoWarning, MediaError
from kinelens.media import container
from kinelens.media.sampling import sample_frames
from kinelens.media.scaling import Scaler, displayed_aspect
from kinelens.media.video import Video
from tests.find.scenes import assert_found, film, picture


@pytest.fixture(scope="module")
def ffmpeg(unavailable):
    if not shutil.which("ffmpeg"):
        unavailable("ffmpeg is not installed")

    def run(*arguments):
        command = ["ffmpeg", "-v", "error", "-nostdin", *map(str, arguments)]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout

    return run


def difference_from_ffmpeg(ffmpeg, path, ours):
    """In levels of 255. FFmpeg's versions differ by a few; a wrong turn gives tens."""
    scale = f"scale={ours.shape[1]}:{ours.shape[0]}:flags=bicubic"
    theirs = ffmpeg("-i", path, "-frames:v", 1, "-vf", scale, "-pix_fmt", "rgb24", "-f", "rawvideo", "-")
    return np.abs(ours.ravel().astype(int) - np.frombuffer(theirs, np.uint8)).mean()


def test_awkward_videos_have_the_right_duration_shape_and_pixels(shared_data, ffmpeg):
    folder = shared_data / "awkward-videos"
    probed = json.loads((folder / "ffprobe.json").read_text())
    assert len(probed) == 15
    for name, facts in probed.items():
        with Video(folder / name, 2) as video:
            frames = video.frames()
            times = [0.0]
            start, first = next(frames)
            ours, aspect = Scaler(96, 128)(first), displayed_aspect(first, video.pixel_aspect)
            times += [time for time, _ in frames]
        assert (start, len(times), video.damage) == (0, facts["decoded_frames"], None), name
        assert times[-1] == pytest.approx(facts["last_pts"] - facts["first_pts"], abs=1e-3), name
        assert facts["min_dt"] - 2e-3 <= video.duration - times[-1] <= facts["max_dt"] + 2e-3, name

        wide, high = map(int, (facts["sar"] or "1:1").split(":"))
        stored = facts["width"] * wide / high / facts["height"]
        assert aspect == pytest.approx(1 / stored if facts["rotation"] else stored), name
        assert difference_from_ffmpeg(ffmpeg, folder / name, ours) < 6, name


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_turned_and_mirrored_frames_come_out_as_ffmpeg_shows_them(tmp_path, ffmpeg, degrees, mirrored):
    path = tmp_path / "turned.mp4"
    with av.open(path, "w") as output:
        stream = output.add_stream("libx264", 10, width=320, height=180)
        stream.set_display_rotation(degrees, hflip=mirrored)
        output.mux(stream.encode(av.VideoFrame.from_ndarray(picture("red", "blue"))) + stream.encode())
    with Video(path, 1) as video:
        ours = Scaler(48, 64)(next(video.frames())[1])
    assert difference_from_ffmpeg(ffmpeg, path, ours) < 6


def test_a_sample_is_the_frame_on_screen_under_variable_rate_and_a_late_start(tmp_path):
    times = [30.0, 30.1, 30.2, 32.3, 32.4, 33.0, 33.1]
    frames = [np.full((32, 32, 3), 30 * index, np.uint8) for index in range(len(times))]
    with Video(write_video(tmp_path / "held.mkv", frames, 10, times), 1) as video:
        seen = [round(Scaler(8, 8)(sample.frame).mean() / 30) for sample in sample_frames(video, 2)]
    assert seen == [0, 2, 2, 2, 2, 4, 5]
    assert video.duration == pytest.approx(3.2)


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mkv", "libx264"),
        ("a.ts", "libx264"),
        ("a.flv", "libx264"),
        ("a.avi", "libx264"),
        ("a.avi", "mpeg4"),
        ("a.h264", "libx264"),
        ("a.webm", "libvpx"),
        ("a.wmv", "wmv2"),
        ("a.mpg", "mpeg2video"),
        ("pipe:0 50%d é.MOV", "libx264"),
    ],
)
def test_every_container_gives_the_same_events(tmp_path, colour_model, name, codec):
    events = [(1.2, 3.3, "red")]
    result = colour_model(film(tmp_path / name, 5, events, rate=25, codec=codec))
    assert_found(result, events, tolerance=0.2)
    assert (result.duration, result.damage) == (pytest.approx(5, abs=0.1), None)


def test_joined_transport_streams_play_straight_on(tmp_path, colour_model):
    part = film(tmp_path / "part.ts", 4, [(1, 2.5, "red")]).read_bytes()
    (tmp_path / "joined.ts").write_bytes(part + part)
    assert_found(colour_model(tmp_path / "joined.ts"), [(1, 2.5, "red"), (5, 6.5, "red")])


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_sound_that_outlasts_the_picture_is_not_damage(tmp_path, colour_model, clip, ffmpeg, suffix):
    ffmpeg(
        "-i",
        clip,
        "-f",
        "lavfi",
        "-i",
        "sine=duration=14",
        "-c:v",
        "copy",
        "-c:a",
        "aac",
        tmp_path / f"a{suffix}",
    )
    result = colour_model(tmp_path / f"a{suffix}")
    assert (result.duration, result.damage) == (10, None)


@pytest.mark.parametrize(("suffix", "codec"), [(".mp4", "libx264"), (".mkv", "libx264"), (".avi", "mpeg4")])
def test_a_truncated_file_gives_results_so_far_and_says_where_it_broke(tmp_path, colour_model, suffix, codec):
    noise = np.random.default_rng(0)
    frames = (
        picture(*["red"] * (10 <= i < 30)) | noise.integers(0, 32, (180, 320, 1), np.uint8)
        for i in range(100)
    )
    path = write_video(tmp_path / f"cut{suffix}", frames, 10, codec=codec)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.warns(DamagedVideoWarning, match=r"breaks off at \d\.\d s of 10\.0 s"):
        result = colour_model(path)
    assert_found(result, [(1, 3, "red")])
    assert 3 < result.duration < 9
    assert f"{result.duration:.1f} s" in result.to_dict()["damage"]


def write_sound(path):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(16000))


@pytest.mark.parametrize(
    ("name", "make", "reason"),
    [
        ("missing.mp4", lambda path: None, "does not exist"),
        ("empty.mp4", lambda path: path.touch(), "is empty"),
        ("folder.mp4", lambda path: path.mkdir(), "is a folder"),
        ("sound.wav", write_sound, "only sound"),
        ("notes.txt", lambda path: path.write_text("some notes\n" * 500), "is not a video"),
        ("noise.mp4", lambda path: path.write_bytes(np.random.default_rng(0).bytes(9000)), "is not a video"),
        ("photo.jpg", lambda path: Image.new("RGB", (64, 64)).save(path), "still picture"),
        ("photo.png", lambda path: Image.new("RGB", (64, 64)).save(path), "still picture"),
    ],
)
def test_what_is_not_a_video_gets_one_line_and_status_1(tmp_path, monkeypatch, cli, name, make, reason):
    monkeypatch.setenv("KINELENS_CACHE", str(tmp_path / "cache"))
    make(tmp_path / name)
    status, output, messages = cli("find", tmp_path / name, "a dog")
    assert (status, output, messages.count("\n")) == (1, "", 1)
    assert name in messages
    assert reason in messages
    assert not (tmp_path / "cache").exists(), "the model was prepared for nothing"


def test_a_song_with_cover_art_is_only_sound(tmp_path, ffmpeg):
    Image.new("RGB", (64, 64)).save(tmp_path / "cover.jpg")
    sound = ["-f", "lavfi", "-i", "sine=duration=1", "-map", "0", "-map", "1", "-c:v", "copy"]
    ffmpeg("-i", tmp_path / "cover.jpg", *sound, "-disposition:v", "attached_pic", tmp_path / "song.m4a")
    with pytest.raises(MediaError, match="only sound"):
        Video(tmp_path / "song.m4a", 1)


def test_a_playlist_opens_neither_files_nor_addresses(tmp_path, clip):
    shutil.copy(clip, tmp_path / "private.mp4")
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        playlists = {
            "list.mp4": "ffconcat version 1.0\nfile private.mp4\n",
            "list.m3u8": f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{address}\n#EXT-X-ENDLIST\n",
        }
        for name, text in playlists.items():
            (tmp_path / name).write_text(text)
            with pytest.raises(MediaError, match="not a video"):
                Video(tmp_path / name, 1)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_limits_on_length_and_size_are_refused(tmp_path, monkeypatch, colour_model, clip):
    with pytest.raises(MediaError, match="7 days"):
        colour_model(write_video(tmp_path / "long.mkv", [picture()] * 2, 1, times=[0, 8 * 86400]))
    monkeypatch.setattr(container, "MAX_PIXELS", 320 * 180 - 1)
    with pytest.raises(MediaError, match="320x180"):
        colour_model(clip)


def test_tags_that_are_not_utf8_do_no_harm(tmp_path):
    path = film(tmp_path / "tagged.mkv", 1, [])
    content = path.read_bytes()
    assert b"Lavf" in content
    path.write_bytes(content.replace(b"Lavf", b"\xe9\xff\xe9\xff"))
    with Video(path, threads=1) as video:
        assert len(list(sample_frames(video, 2))) == 2
