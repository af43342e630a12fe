"""Photos of three textures, and small models of events, each made once."""

import functools
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import kinelens
from tests.models import write_timm

LABELS = ["1--Blue_Party", "green fair", "red parade"]
TINY_VIT = {"embed_dim": 32, "depth": 2, "num_heads": 2, "img_size": 64, "init_values": 0.5}


def photo(label, seed):
    """Stripes in the label's colour, on a noisy ground."""
    chance = np.random.default_rng([label, seed])
    pixels = chance.integers(60, 140, (60, 80, 3), np.uint8)
    pixels[np.arange(60) // chance.integers(4, 9) % 2 == 0, :, 2 - label] = chance.integers(210, 255)
    return pixels


def write_photos(folder, counts=(("train", 10), ("test", 4))):
    for first, (subset, count) in zip((0, 100), counts, strict=False):
        for label, name in enumerate(LABELS):
            (folder / subset / name).mkdir(parents=True)
            for seed in range(first, first + count):
                Image.fromarray(photo(label, seed)).save(folder / subset / name / f"{label}-{seed}.png")
    return folder


@pytest.fixture(scope="session")
def occasions(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("occasions"))


@pytest.fixture(scope="session")
def tiny_vit(tmp_path_factory):
    return write_timm(tmp_path_factory.mktemp("vit"), "test_vit", **TINY_VIT)


@pytest.fixture(scope="session")
def events_model(tmp_path_factory, occasions, small_encoder, tiny_vit):
    """Gives a model's training, bundle and loaded model. "frozen" has every variant."""
    streams = {"object_encoder": tiny_vit, "scene_encoder": small_encoder, "image_size": 48}
    recipes = {
        "frozen": ({**streams, "fusion": "equal"}, {"precision": ["fp32", "fp16", "int8"]}),
        "paper": ({**streams, "arch": "paper", "updates": 4}, {"precision": "fp32"}),
    }

    @functools.cache
    def make(name):
        folder, (options, exporting) = tmp_path_factory.mktemp(name), recipes[name]
        training = kinelens.train("events", occasions, folder / "checkpoint", **options)
        kinelens.export(training.checkpoint, bundle := folder / "bundle", **exporting)
        model = kinelens.load(bundle, device="cpu", backend="onnxruntime", precision="fp32", threads=2)
        return SimpleNamespace(training=training, bundle=bundle, model=model)

    return make
