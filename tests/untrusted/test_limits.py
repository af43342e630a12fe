"""Past a limit comes a refusal, with little memory; below it, work grows no faster than the job."""

import cProfile
import json
import os
import pstats
import subprocess
import sys
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import kinelens
from benchmarks.footage import write_video
from kinelens.errors import DataError, MediaError
from kinelens.evaluation.events.dataset import read_photos
from kinelens.evaluation.events.labels import matching_labels
from kinelens.evaluation.locate.dataset import read_dataset
from kinelens.evaluation.people.dataset import read_people
from kinelens.evaluation.saliency.dataset import read_gaze
from kinelens.media.container import DECODER_LIMITS, open_video
from kinelens.media.features import Features
from kinelens.media.images import Photo
from kinelens.media.video import Video
from kinelens.tasks.people.boxes_file import read_boxes

REFUSALS = {
    "image pixels": "has over 178,956,970 pixels",
    "image side": "from 1 to 32,768",
    "frame pixels": "the limit is 67,108,864 pixels",
    "duration": "limit of 7 days",
    "features": "limit of 7 days",
    "boxes": "1,000",
    "segments": "over the limit of 16777216",
    "operator output": "over the limit of 2147483647",
    "annotations": "over the limit of 256 MB",
    "cells": "over the limit of 50,000,000 cells",
    "XML": "over 4 MB",
    "MATLAB unpacked": "unpacks to over the limit of 256 MB",
    "MATLAB cells": "that can be read (ValueError)",
    "overlaps": "over 20,000,000 pairs",
    "manifest": "over the limit of 64 MB",
    "graph": "over the limit of 2,147 MB",
}


@pytest.mark.skipif(sys.platform != "linux", reason="it needs RLIMIT_DATA and sparse files")
def test_each_limit_refuses_under_a_memory_cap(tmp_path):
    program = Path(__file__).with_name("past_the_limits.py")
    ended = subprocess.run([sys.executable, program, tmp_path], capture_output=True, text=True)
    for file in tmp_path.rglob("*.*"):
        file.unlink()
    assert ended.returncode == 0, ended.stderr
    refusals = json.loads(ended.stdout)
    assert {
        name: refusals.get(name) for name, own in REFUSALS.items() if own not in refusals.get(name, "")
    } == {}


def test_a_long_video_is_refused_unread_but_a_late_start_is_no_length(tmp_path):
    frames, day = [np.zeros((16, 16, 3), np.uint8)] * 50, 86400
    with pytest.raises(MediaError, match="7 days"):
        open_video(write_video(tmp_path / "long.mkv", frames, 1, times=[*range(49), 8 * day]))
    for count in (2, 50):  # with few frames, FFmpeg does not tell where it starts
        late = write_video(tmp_path / "late.mkv", frames[:count], 1, times=range(8 * day, 8 * day + count))
        open_video(late)[0].close()


@pytest.mark.parametrize(
    ("name", "read"),
    [("a.npy", Features), ("a.xml", read_people), ("a.mat", read_gaze), ("a.csv", read_photos)],
)
def test_a_pipe_is_not_waited_for(tmp_path, name, read):
    os.mkfifo(tmp_path / name)
    with pytest.raises(kinelens.KinelensError, match=r"not a (regular )?file"):
        read(tmp_path / name)


def table(folder, header, rows):
    (path := folder / f"{header.replace(',', '-')}.csv").write_text("\n".join([header, *rows]))
    return path


def images(folder, count):
    """Each has the same name, in a folder of the same name."""
    Image.new("RGB", (8, 8)).save(first := folder / ".first.png")
    for number in range(count):
        (folder / f"s{number}/camera").mkdir(parents=True)
        os.link(first, folder / f"s{number}/camera/frame.png")
    return [f"s{number}/camera/frame" for number in range(count)]


def many_videos(folder, count):
    truth = table(folder, "video,start,end,label", (f"s{n}/cam/a.mp4,0,9,l{n}" for n in range(count)))
    found = table(folder, "video,start,end,label,score", (f"x/s{n}/cam/a,1,9,l{n},1" for n in range(count)))
    return lambda: kinelens.evaluate(found, truth)


def one_long_video(folder, count):
    truth = table(folder, "video,start,end,label", (f"a,{n},{n + 3},run" for n in range(count)))
    found = table(folder, "video,start,end,label,score", (f"a,{n},{n + 2},run,{n}" for n in range(count)))
    return lambda: kinelens.evaluate(found, truth)


def people(folder, count):
    path = table(folder, "image,box,action", (f"{name},0 0 5 5,a{name}" for name in images(folder, count)))
    return lambda: read_people(path)


def occasions(folder, count):
    path = table(folder, "image,event", (f"{name},e{name}" for name in images(folder, count)))
    return lambda: matching_labels(own := [photo.label for photo in read_photos(path).photos], own)


def misspelled_folders(folder, count):
    path = table(folder, "image,x,y", (f"other-{name},1,1" for name in images(folder, count)))

    def read():
        with pytest.raises(DataError, match="could be"):
            read_gaze(path)

    return read


def boxes(folder, count, prefix=""):
    names, photo = images(folder, count), Photo(np.zeros((8, 8), np.uint8))
    (folder / "boxes.json").write_text(json.dumps({prefix + name: [[0, 0, 5, 5]] for name in names}))

    def read():
        for boxes_for in read_boxes(folder / "boxes.json", [folder / f"{name}.png" for name in names]):
            with suppress(*[MediaError] * bool(prefix)):
                boxes_for(photo)

    return read


def boxes_of_other_images(folder, count):
    return boxes(folder, count, "other-")


def cost(work):
    """Calls, and the peak of memory."""
    tracemalloc.start()
    try:
        (profile := cProfile.Profile()).runcall(work)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    return np.array([pstats.Stats(profile).total_calls, peak])


@pytest.mark.parametrize(
    "job", [many_videos, one_long_video, people, occasions, misspelled_folders, boxes, boxes_of_other_images]
)
def test_ten_times_the_job_costs_about_ten_times_as_much(job, tmp_path_factory):
    small, large = (job(tmp_path_factory.mktemp("job"), count) for count in (30, 300))
    small()  # imports and caches
    assert (cost(large) / cost(small)).max() < 14


def test_frames_that_grow_past_the_limit_are_not_decoded(tmp_path, monkeypatch):
    parts = [[np.zeros((side, side, 3), np.uint8)] * 30 for side in (32, 256)]
    content = b"".join(write_video(tmp_path / "part.h264", part, 10).read_bytes() for part in parts)
    (tmp_path / "grows.h264").write_bytes(content)

    def widths():
        with Video(tmp_path / "grows.h264", 1) as video:
            return {frame.width for _, frame in video.frames()}

    assert widths() == {32, 256}
    monkeypatch.setitem(DECODER_LIMITS, "max_pixels", str(128 * 128))
    assert widths() == {32}


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (json.dumps({"results": {"a": [{"segment": ["1" * 10**6 + "x", 2]}]}}), "Write seconds"),
        ("{}" + "\n" * 10**6, "holds no predictions"),
    ],
    ids=["digits", "lines"],
)
def test_a_long_run_of_one_character_is_refused_without_backtracking(tmp_path, content, reason):
    (tmp_path / "found.json").write_text(content)
    with pytest.raises(DataError, match=reason):
        kinelens.evaluate(tmp_path / "found.json", table(tmp_path, "video,start,end,label", ["a,0,9,run"]))


def test_a_regions_labels_cannot_multiply_its_ranges(tmp_path):
    value = {"ranges": [{"start": 1, "end": 2}] * 101, "timelinelabels": ["run"] * 101}
    (tmp_path / "studio.json").write_text(json.dumps([{"video": "a.mp4", "regions": [value]}]))
    with pytest.raises(DataError, match="101 labels, over the limit of 100"):
        read_dataset(tmp_path / "studio.json")
