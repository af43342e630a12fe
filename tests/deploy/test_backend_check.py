"""`make backend-check` must be ready on the day that a GPU is, so its own code runs here."""

import importlib
import json
import sys

import numpy as np
import pytest

from benchmarks.deploy import gpu, random_models
from kinelens.bundle import Bundle
from kinelens.media.planes import planes_of
from kinelens.media.video import Video
from kinelens.precision import losses
from kinelens_export.image_encoders import EncoderSpec, load_encoder


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    spec = EncoderSpec(
        "tiny", "timm", json.dumps({"architecture": "test_efficientnet"}), 64, [0.5] * 3, [0.25] * 3
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(gpu.MODELS, "tiny", random_models.localizer(spec))
        return gpu.prepared("tiny", tmp_path_factory.mktemp("random"))


@pytest.mark.parametrize("backend", ["tensorrt", "onnxruntime"])
def test_on_a_stand_in_every_precision_passes(tiny, stand_in_gpu, backend):
    rows = [row for _, row in gpu.check(*tiny, backend)]
    assert len(rows) >= 2 and all(row["passed"] for row in rows), rows


def test_on_a_stand_in_a_wrong_picture_fails(tiny, stand_in_gpu, monkeypatch):
    def upside_down(*given):
        planes, layout = planes_of(*given)
        return planes, layout._replace(flip_rows=True)

    monkeypatch.setattr("kinelens.viewing.planes_of", upside_down)
    assert not next(gpu.check(*tiny, "onnxruntime"))[1]["passed"]


def test_on_a_stand_in_the_scripts_agree_and_are_timed(tiny, stand_in_gpu, new_clip):
    rivals = gpu.scripts(*tiny, "cpu", "CPUExecutionProvider")
    with Video(new_clip, 1) as video:
        frame = next(video.frames())[1]
    assert np.all(losses(*(run(frame) for run in rivals.values())) < 1e-3)
    model, _ = next(gpu.check(*tiny, "onnxruntime"))
    assert set(gpu.speed(model, rivals)["1080p"]["times faster"]) == set(gpu.TARGETS)


def test_on_a_stand_in_the_image_tasks_pass(people, events_model, saliency_model, stand_in_gpu):
    for made in (people("shared"), events_model("frozen"), saliency_model("modern")):
        rows = list(gpu.check_images(Bundle.open(made.bundle), "tensorrt"))
        assert len(rows) == 3 and all(row["passed"] for row in rows), rows


@pytest.mark.parametrize("task", ["people", "events", "saliency"])
def test_each_random_model_is_a_whole_checkpoint(small_encoder, tmp_path, task):
    getattr(random_models, task)(load_encoder(str(small_encoder), 64).spec)(tmp_path / "random")
    opened = importlib.import_module(f"kinelens_export.{task}.checkpoint").Checkpoint.open(
        tmp_path / "random"
    )
    assert opened.config.task == task


def test_without_a_gpu_it_names_every_back_end_and_fails(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["gpu"])
    assert (gpu.main(), capsys.readouterr().out.count("Not run: ")) == (1, 3)
