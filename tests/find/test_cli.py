import csv
import fcntl
import json
import os
import pty
import shutil
import struct
import subprocess
import sys
import termios
from pathlib import Path

import av
import pytest

from examples.demo import split_phrases
from kinelens.formats import clock
from tests.find.colour_bundle import write_colour_bundle


def test_the_table_names_what_was_and_was_not_found(cli, colour_bundle, clip):
    status, output, messages = cli("run", colour_bundle, clip)
    assert (status, messages) == (0, "")
    assert output.splitlines()[1:3] == ["   start     end  score  label", "  0:01.2  0:04.3   1.00  red"]
    assert cli("run", colour_bundle, clip, "--min-score", 1)[1].endswith(
        "  not found: red\n  not found: blue\n"
    )


@pytest.mark.parametrize(("seconds", "text"), [(0, "0:00.0"), (59.96, "1:00.0"), (3725.24, "1:02:05.2")])
def test_clock(seconds, text):
    assert clock(seconds) == text


def test_every_format_holds_the_same_segments(tmp_path, cli, colour_bundle, colour_model, clip):
    expected = [segment.to_dict() for segment in colour_model(clip).segments]
    for name in ("out.json", "out.CSV", "out.vtt"):
        status, output, _ = cli("run", colour_bundle, "--json", clip, "-o", tmp_path / name)
        assert (status, json.loads(output)) == (
            0,
            {"source": str(clip), "duration": 10, "segments": expected},
        )
    assert json.loads((tmp_path / "out.json").read_text())["segments"] == expected
    with (tmp_path / "out.CSV").open() as file:
        assert list(csv.DictReader(file)) == [
            {"video": str(clip)} | {k: str(v) for k, v in s.items()} for s in expected
        ]
    with av.open(tmp_path / "out.vtt") as subtitles:
        cues = [
            (cue.pts / 1000, (cue.pts + cue.duration) / 1000, bytes(cue).decode())
            for cue in subtitles.demux()
            if cue.size
        ]
    assert cues == [(s["start"], s["end"], s["label"]) for s in expected]


def test_labels_stay_text(tmp_path, cli, clip):
    bundle = write_colour_bundle(tmp_path / "bundle", ["=1+1", "<b>a --> b\x1b[2J"])
    assert "\x1b" not in cli("run", bundle, clip, "-o", tmp_path / "out.csv")[1]
    assert ",'=1+1," in (tmp_path / "out.csv").read_text()
    cli("run", bundle, clip, "-o", tmp_path / "out.vtt")
    assert "&lt;b&gt;a --&gt; b" in (tmp_path / "out.vtt").read_text()


def test_a_folder_runs_on_past_a_bad_file(tmp_path, cli, colour_bundle, clip):
    (tmp_path / "day 2").mkdir()
    for name in ("a.mp4", "day 2/c.MP4", "._a.mp4", "notes.txt"):
        shutil.copy(clip, tmp_path / name)
    (tmp_path / "b.mp4").write_text("not a video")
    status, output, messages = cli("run", colour_bundle, tmp_path, "--json", "-o", tmp_path / "all.json")
    assert [Path(json.loads(line)["source"]).name for line in output.splitlines()] == ["a.mp4", "c.MP4"]
    assert (status, (tmp_path / "all.json").read_text()) == (1, output)
    assert "b.mp4 is not a video" in messages


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ([], "required"),
        ([" ?! "], "no words"),
        (["a", "dog"], "Put quotes"),
        (["other.mp4", "a dog"], "is a video, not a phrase"),
        (["a dog", "--fps", "0"], "fps must be"),
        (["a dog", "--threads", "0"], "threads must be"),
        (["a dog", "-o", "out.xlsx"], "Cannot tell the format"),
        (["a dog", "-o", "nowhere/out.csv"], "not a writable folder"),
        (["a dog", "--report", "out.csv"], ".html"),
    ],
)
def test_a_wrong_call_is_status_2_before_any_work(tmp_path, monkeypatch, cli, clip, arguments, reason):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KINELENS_CACHE", str(tmp_path / "cache"))
    status, output, messages = cli("find", clip, *arguments)
    assert (status, output, list(tmp_path.iterdir())) == (2, "", [])
    assert reason in messages


def test_an_address_is_refused_without_showing_its_password(cli, colour_bundle):
    status, _, messages = cli("bench", colour_bundle, "rtsp://user:secret@127.0.0.1/door")
    assert status == 1 and "secret" not in messages and "rtsp:// addresses" in messages


def test_an_input_is_never_overwritten(tmp_path, cli, colour_bundle, clip):
    video = shutil.copy(clip, tmp_path / "video.json")
    assert cli("run", colour_bundle, video, "-o", video)[0] == 2
    assert video.read_bytes() == clip.read_bytes()


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch, cli, colour_bundle, clip):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "out.csv").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    status, _, messages = cli("run", colour_bundle, clip, "-o", tmp_path / "out.csv")
    assert (status, [path.read_text() for path in tmp_path.iterdir()]) == (1, ["old"])
    assert "No space" in messages


def test_a_terminal_gets_a_progress_bar(colour_bundle, clip):
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    command = [sys.executable, "-m", "kinelens", "run", colour_bundle, clip]
    subprocess.run(command, stderr=terminal, stdout=subprocess.DEVNULL, check=True)
    os.close(terminal)
    assert b"clip.mp4" in os.read(screen, 4096)
    os.close(screen)


def test_importing_kinelens_loads_nothing_heavy():
    code = "import sys, kinelens.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], check=True, capture_output=True, text=True
    ).stdout.split()
    assert not {"numpy", "av", "PIL", "onnxruntime", "torch"} & set(loaded)


@pytest.mark.parametrize("text", ["a dog, a man's hat", ' "a dog" "a man\'s hat"', "a dog,a man's hat,"])
def test_the_demo_reads_phrases_as_people_type_them(text):
    assert split_phrases(text) == ["a dog", "a man's hat"]
