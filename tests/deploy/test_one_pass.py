"""Several tasks in one bundle."""

import json

import av
import numpy as np
import pytest

import kinelens
from kinelens import timing
from kinelens.backends.onnxruntime import _Session
from kinelens.errors import UsageError

BOXES = [[5, 5, 60, 85]]
EXACT = {"backend": "onnxruntime", "precision": "fp32"}


@pytest.fixture(scope="module")
def parts(tmp_path_factory, video_bundle, events_model, saliency_model, figures, small_encoder):
    folder = tmp_path_factory.mktemp("parts")
    kinelens.train("people", figures / "labels.csv", folder / "c", encoder=small_encoder, image_size=96)
    kinelens.export(folder / "c", folder / "people", detector="none", precision="fp32")
    return [video_bundle, folder / "people", events_model("frozen").bundle, saliency_model("modern").bundle]


@pytest.fixture(scope="module")
def merged(tmp_path_factory, parts):
    kinelens.export(parts[::-1], folder := tmp_path_factory.mktemp("merged") / "all", precision="fp32")
    return kinelens.load(folder, **EXACT)


def test_one_pass_gives_what_each_model_does_alone(merged, parts, new_clip):
    located, people, events, saliency = (kinelens.load(own, **EXACT) for own in parts)
    with timing.recording() as stages:
        result = merged(new_clip, boxes=BOXES, fps=2)
    assert result.segments == located(new_clip).segments and len(result.frames) == 22 == len(
        stages["readout"]
    )
    alone = people(new_clip, boxes=BOXES, fps=2), events(new_clip, fps=2), saliency(new_clip, fps=2)
    for ours, theirs, occasion, heat in zip(result.frames, *(own.frames for own in alone), strict=True):
        assert ours.people[0].actions == pytest.approx(theirs.people[0].actions, abs=1e-3)
        assert ours.events == pytest.approx(occasion.events, abs=1e-3)
        np.testing.assert_allclose(ours.saliency, heat.saliency, atol=1e-3)
    assert list(result.to_dict()) == ["source", "width", "height", "duration", "segments", "frames"]

    updates = list(merged.stream(new_clip, boxes=BOXES, fps=2))
    assert [u.frame for u in updates if u.state == "frame"] == result.frames
    finals = sorted((u.start, u.end) for u in updates if u.state == "final")
    np.testing.assert_allclose(finals, [(s.start, s.end) for s in result.segments], atol=0.01)
    assert {"time", "people", "events", "peak"} < set(next(u for u in updates if u.frame).to_dict())


def test_a_shared_encoder_is_named_and_runs_once(cli, parts, tmp_path, monkeypatch):
    status, _, messages = cli("export", parts[1], parts[3], "-o", tmp_path / "both", "--precision", "fp32")
    assert status == 0 and "people and saliency share small" in messages
    model, graphs, enqueue = kinelens.load(tmp_path / "both", **EXACT), [], _Session.enqueue
    monkeypatch.setattr(_Session, "enqueue", lambda *call: graphs.append(list(call[1])) or enqueue(*call))
    for seed in range(2):
        model(np.random.default_rng(seed).integers(255, size=(90, 80, 3), dtype=np.uint8), boxes=BOXES)
    assert (graphs.count(["pixels"]), len(graphs)) == (2, 6)
    assert len(list((tmp_path / "both").glob("*encoder*.onnx"))) == 1


def test_the_report_and_the_annotated_video_show_every_task(cli, merged, new_clip, tmp_path):
    (tmp_path / "boxes.json").write_text(json.dumps({new_clip.name: BOXES}))
    outputs = (
        "--boxes",
        tmp_path / "boxes.json",
        "-o",
        tmp_path / "out.mp4",
        "--report",
        tmp_path / "out.html",
    )
    assert cli("run", merged.bundle.folder, new_clip, *outputs)[0] == 0
    page = (tmp_path / "out.html").read_text()
    assert all(f'class="{kind}"' in page for kind in ("bar", "whole", "heat", "cards gallery"))
    with av.open(tmp_path / "out.mp4") as drawn, av.open(new_clip) as plain:
        ours, theirs = (
            [(f.time, f.to_ndarray(format="rgb24")) for f in c.decode(video=0)] for c in (drawn, plain)
        )
    assert [time for time, _ in ours] == pytest.approx([time for time, _ in theirs], abs=1e-3)
    corner = {round(time): pixels[1, 2].astype(int) for time, pixels in ours if time % 1 < 0.01}
    assert np.abs(corner[3] - corner[0]).max() > 40 > np.abs(corner[6] - corner[0]).max()


def test_the_tools_take_each_task(cli, merged, parts, occasions, new_clip, tmp_path):
    status, printed, _ = cli("verify", merged.bundle.folder, "--backend", "onnxruntime")
    assert status == 0 and all(f"{task}: " in printed for task in merged.choices)
    assert kinelens.evaluate(merged, occasions, task="events").top1 == 1
    with pytest.raises(UsageError, match="Name one with --task: locate, people, events, saliency"):
        kinelens.evaluate(merged, occasions)
    with pytest.raises(UsageError, match="are both for events"):
        kinelens.export([parts[2], "events"], tmp_path / "twice")
    assert "holds one task's rows" in cli("run", merged.bundle.folder, new_clip, "-o", tmp_path / "a.csv")[2]


def test_words_teach_a_localizer_through_labels_that_are_never_overwritten(
    cli, tiny_encoder, footage, tmp_path, monkeypatch
):
    from kinelens.model import Model
    from tests.find.colour_bundle import write_colour_bundle

    monkeypatch.setattr(Model, "with_phrases", lambda model, _: model)  # its colours are baked in
    options = (
        "--model",
        write_colour_bundle(tmp_path / "find"),
        "--encoder",
        tiny_encoder,
        "--image-size",
        64,
        "--updates",
        5,
    )
    command = (
        "train",
        "locate",
        "--media",
        footage,
        *options,
        "-o",
        tmp_path / "tiny",
        "--from-words",
        "red",
        "blue",
    )
    assert cli(*command)[0] == 0
    title, header, *rows = (table := tmp_path / "tiny.labels.csv").read_text().splitlines()
    assert "Model-labelled" in title and len(rows) == 11 and rows[-1] == "empty.mp4"
    assert kinelens.evaluate(write_colour_bundle(tmp_path / "again"), table, media=footage).mean_ap == 1
    table.write_text(corrected := "\n".join([header, *rows, "empty.mp4,1,3,green"]))
    status, _, messages = cli(*command)
    assert (status, table.read_text(), "Using the labels" in messages) == (0, corrected, True)
    assert json.loads((tmp_path / "tiny" / "config.json").read_text())["labels"] == ["blue", "green", "red"]
    status, _, messages = cli(*command, "purple")
    assert (status, table.read_text(), "has no 'purple'" in messages) == (1, corrected, True)
