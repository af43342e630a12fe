import shutil

import pytest
import torch
from PIL import Image

import kinelens
from kinelens.errors import DataError, UsageError
from kinelens_export.events.checkpoint import Checkpoint
from kinelens_export.image_encoders import load_encoder
from kinelens_export.vit import is_plain_vit
from tests.events.fixtures import LABELS, TINY_VIT, photo, write_photos
from tests.events.test_events_running import pytorch_logits
from tests.models import write_timm


def answers(checkpoint):
    return [int(pytorch_logits(checkpoint, Image.fromarray(photo(n, 200))).argmax()) for n in range(3)]


@pytest.mark.parametrize(
    ("scenario", "term"), [("softmax", "pooled"), ("tuned", "pooled"), ("local", "features")]
)
def test_each_scenario_tunes_the_encoder_and_learns(occasions, small_encoder, tmp_path, scenario, term):
    options = {"encoder": small_encoder, "image_size": 96, "updates": 30}
    training = kinelens.train("events", occasions, tmp_path / "model", scenario=scenario, **options)
    checkpoint = Checkpoint.open(training.checkpoint)
    assert [own.name for own in checkpoint.head.terms] == [f"object_{term}"]
    assert checkpoint.encoders["object"].identity() != load_encoder(str(small_encoder), 96).identity()
    assert answers(training.checkpoint) == [0, 1, 2] and training.validation_map > 0.9


def test_the_papers_best_has_global_and_local_terms_for_both_streams(events_model):
    config = Checkpoint.open(events_model("paper").training.checkpoint).config
    assert {term.name for term in config.terms} == {
        f"{r}_{k}" for r in ("object", "scene") for k in ("pooled", "features")
    }


def test_a_table_trains_the_same_model_and_a_broken_image_is_left_out(cli, occasions, tiny_vit, tmp_path):
    options = "--encoder", tiny_vit, "--image-size", 48
    assert cli("train", "events", occasions, *options, "-o", tmp_path / "folders")[0] == 0
    files = sorted((occasions / "train").rglob("*.png"), reverse=True)
    (tmp_path / "cut.png").write_bytes(files[0].read_bytes()[:500])
    rows = [f"{file};{file.parent.name}" for file in files] + ["cut.png;green fair"]
    (tmp_path / "labels.csv").write_text("\n".join(["File;Class", *rows]))
    status, _, messages = cli("train", "events", tmp_path / "labels.csv", *options, "-o", tmp_path / "table")
    assert status == 1 and "Left out" in messages and "cut.png" in messages
    assert len({(tmp_path / name / "events.safetensors").read_bytes() for name in ("folders", "table")}) == 1


def test_one_example_of_each_event_is_enough(tiny_vit, tmp_path):
    data = write_photos(tmp_path / "data", [("train", 1)])
    training = kinelens.train("events", data, tmp_path / "model", encoder=tiny_vit, image_size=48)
    assert (training.labels, training.validation_map, answers(training.checkpoint)) == (
        LABELS,
        None,
        [0, 1, 2],
    )
    for name in LABELS[1:]:
        shutil.rmtree(data / "train" / name)
    with pytest.raises(DataError, match="Add a background"):
        kinelens.train("events", data, tmp_path / "model", encoder=tiny_vit)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"light": True, "scene_encoder": "siglip"}, "each choose the streams"),
        ({"object_encoder": "none", "scene_encoder": "None"}, "needs a stream"),
        ({"object_encoder": "siglip"}, "Both streams would be siglip"),
        ({"scenario": "frozen", "fine_tune": True}, "contradicts"),
        ({"updates": 5}, "--updates is for fine-tuning"),
        ({"parts": "none"}, "--parts is for people"),
        ({"scenario": "3"}, "scenario must be one of frozen, softmax"),
    ],
)
def test_wrong_options_are_refused(occasions, tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        kinelens.train("events", occasions, tmp_path / "model", **options)


@pytest.mark.parametrize(
    ("arguments", "plain"),
    [
        ({}, True),
        ({"reg_tokens": 2, "no_embed_class": True}, True),
        ({"qk_norm": True}, False),
        ({"global_pool": "avg"}, False),
    ],
)
def test_only_a_transformer_that_the_tower_reproduces_takes_its_fast_path(tmp_path, arguments, plain):
    encoder = load_encoder(str(write_timm(tmp_path, "test_vit", **TINY_VIT, **arguments)), 96)
    assert is_plain_vit(encoder) == plain and encoder(torch.zeros(1, 96, 96, 3)).shape == (1, 32)
    with pytest.raises(UsageError, match="a multiple of that"):
        load_encoder(str(tmp_path), 100)
