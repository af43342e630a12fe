"""Pictures in which everyone looks at one bright spot, and small models of saliency, each made once."""

import contextlib
import functools
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import kinelens


def spotted(seed, width=80, height=60):
    """The picture, and the x and y of its spot."""
    chance = np.random.default_rng(seed)
    pixels, spot = chance.integers(0, 90, (height, width, 3), np.uint8), chance.uniform(0.12, 0.88, 2)
    rows, columns = np.ogrid[:height, :width]
    pixels[np.hypot((columns + 0.5) / width - spot[0], (rows + 0.5) / height - spot[1]) < 0.08] = 255
    return pixels, spot * [width, height]


@pytest.fixture(scope="session")
def spots(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("spots"), ["image,x,y"]
    for seed in range(24):
        pixels, spot = spotted(seed)
        Image.fromarray(pixels).save(folder / f"{seed:02}.png")
        rows += [
            f"{seed:02}.png,{x:.1f},{y:.1f}" for x, y in np.random.default_rng(seed).normal(spot, 2, (9, 2))
        ]
    (folder / "fixations.csv").write_text("\n".join(rows))
    return folder


@pytest.fixture(scope="session")
def saliency_model(tmp_path_factory, spots, small_encoder):
    """Gives a model's training, bundle and loaded model."""
    recipes = {
        "modern": (
            {"encoder": small_encoder, "image_size": 96, "updates": 80},
            {"precision": ["fp32", "fp16", "int8"]},
        ),
        "shallow": ({"updates": 3}, {}),
        "deep": ({"updates": 2, "encoder": small_encoder}, {}),
    }

    @functools.cache
    def make(arch):
        folder, (options, exporting) = tmp_path_factory.mktemp(arch), recipes[arch]
        with narrowed():
            training = kinelens.train(
                "saliency", spots, folder / "checkpoint", arch=arch, subset="first:18", **options
            )
            kinelens.export(training.checkpoint, bundle := folder / "bundle", **exporting)
        model = kinelens.load(bundle, device="cpu", backend="onnxruntime", precision="fp32", threads=2)
        return SimpleNamespace(training=training, bundle=bundle, model=model)

    return make


@contextlib.contextmanager
def narrowed():
    """The papers' networks with the same layers but few channels, since the real ones take minutes."""
    from kinelens_export.saliency.paper import Deep, Shallow

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Deep, "widths", (8, 8, 16, 4, 4, 4, 2, 2))
        patch.setattr(Shallow, "widths", (4, 4, 2, 32))
        yield
