"""`find` with the real SigLIP, at default settings. The first run prepares the model."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import kinelens
from benchmarks.find import accuracy, data
from benchmarks.footage import repeat_video, write_video
from kinelens.evaluation.locate.labels import Event, events_of
from kinelens.evaluation.locate.metrics import best_ious, matches
from kinelens_export.sample_media import sample_clip

pytestmark = pytest.mark.acceptance
ROOT = Path(__file__).resolve().parents[2]


def test_the_lobby_gives_each_visit_and_nothing_else(shared_data):
    case = data.lobby()
    result = kinelens.find(case.path, [*case.phrases, "a wooden floor"])
    truth = [*case.truth, Event(case.path.name, "a wooden floor", 0, 139.4)]
    found = events_of(result, case.path.name)
    print("tIoU", np.round(best_ious(truth, found), 2), "frames encoded", result.timeline.frames_encoded)
    assert matches(found, truth, 0.7).tolist() == [True] * len(truth)


def test_splices_of_test_photos(shared_data, tmp_path):
    """The floors guard against regression: they lie a little under the figures in docs/benchmarks.md."""
    floors = {"stanford40 splices": (92, 78), "wider-events splices": (60, 60)}
    for name, cases in accuracy.splices(tmp_path).items():
        figures = accuracy.score(kinelens.load("find"), cases)
        assert figures["mAP 0.5"] >= floors[name][0], figures
        assert figures["absent and silent"] >= floors[name][1], figures


def test_a_small_brief_event_gets_the_evidence_it_would_without_skipping(shared_data, tmp_path):
    with Image.open(data.stanford40_photos()["a person walking the dog"][0]) as photo:
        patch = np.asarray(photo.convert("RGB").resize((64, 36)))
    empty = np.full((360, 640, 3), 170, np.uint8)
    event = empty.copy()
    event[200:236, 300:364] = patch
    path = write_video(tmp_path / "brief.mp4", [empty] * 203 + [event] * 10 + [empty] * 187, 10)
    timeline = kinelens.find(path, "a dog").timeline
    track = timeline.log_odds[:, 0]
    assert np.flatnonzero(np.abs(track - track[0]) > 0.5).tolist() == [41, 42]
    assert timeline.frames_encoded <= 5


def test_the_readme_example_prints_what_the_readme_shows(tmp_path):
    code, shown = re.search(
        r"```python\n(.*?)```\s*```\n(.*?)```", (ROOT / "README.md").read_text(), re.S
    ).groups()
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo" / "bikes.mp4").write_bytes(sample_clip("bikes").read_bytes())
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    number = r"\d+\.\d+"
    assert re.sub(number, "", printed) == re.sub(number, "", shown)
    ours, theirs = (np.array(re.findall(number, text), float) for text in (printed, shown))
    np.testing.assert_allclose(ours, theirs, atol=0.3)


def peak_megabytes(path):
    # Not ru_maxrss, which starts from the peak of the process that forked it.
    code = "import sys, kinelens; kinelens.find(sys.argv[1], sys.argv[2:])"
    code += "; print(open('/proc/self/status').read())"
    status = subprocess.check_output([sys.executable, "-c", code, path, *data.lobby().phrases], text=True)
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6


def test_memory_for_an_hour_is_that_for_six_minutes(shared_data, tmp_path):
    hour = repeat_video(data.lobby().path, tmp_path / "hour.mp4", 3600)
    short = repeat_video(data.lobby().path, tmp_path / "short.mp4", 360)
    kinelens.load("find")  # timing `auto`, once on a machine, takes more
    peaks = peak_megabytes(short), peak_megabytes(hour)
    print("peak MB for six minutes and an hour:", peaks)
    assert peaks[1] < min(1.15 * peaks[0], 1000)
