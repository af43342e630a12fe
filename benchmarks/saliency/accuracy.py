"""`make accuracy-saliency`: the three models on OSIE, and the default on other kinds of picture."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import kinelens
from benchmarks.models import record, training_seconds
from benchmarks.places import SCRATCH
from benchmarks.saliency.data import FEW, OSIE, TEST, deep, default, shallow
from kinelens.evaluation.saliency.dataset import read_gaze
from kinelens.evaluation.saliency.figures import SaliencyEvaluation
from kinelens.evaluation.saliency.truth import Points
from kinelens.formats import csv_lines

_SIGMA = 12
_UPRIGHT_WIDTH = 200


def _scored(model: kinelens.Model, data: Path = OSIE, subset: str | None = TEST) -> dict[str, Any]:
    figures = kinelens.evaluate(model, data, subset=subset, sigma=_SIGMA)
    assert isinstance(figures, SaliencyEvaluation) and not figures.failures
    rows = {"model": figures.metrics, "centre prior": figures.centre_prior}
    rounded = {title: {name: round(value, 3) for name, value in row.items()} for title, row in rows.items()}
    return {"choice": f"{model.backend} {model.precision}", "images": figures.images, **rounded}


def _row(bundle: Path, subset: str = TEST) -> dict[str, Any]:
    megabytes = sum(file.stat().st_size for file in bundle.glob("*.fp32.onnx")) / 1e6
    return {
        **_scored(kinelens.load(bundle), subset=subset),
        "CC in fp32": _scored(kinelens.load(bundle, precision="fp32"), subset=subset)["model"]["cc"],
        "MB in fp32": round(megabytes, 1),
        "training seconds": training_seconds(bundle),
    }


def _listed(name: str, fixations: Iterable[tuple[Path, Points]]) -> Path:
    rows = ([image, *point] for image, points in fixations for point in points.tolist())
    (table := SCRATCH / "saliency" / f"{name}.csv").write_text(
        csv_lines([["image", "x", "y"], *rows]), "utf-8"
    )
    return table


def readout() -> dict[str, Any]:
    return _row(default())


def other_pictures() -> dict[str, Any]:
    """The built-in model. Upright images are the test images' middles, with the fixations that fall there."""
    model, detector = kinelens.load("saliency"), kinelens.load("people")
    seen = [(v.image, np.asarray(v.fixations)) for v in read_gaze(OSIE, subset=TEST).viewings]
    empty = _listed("no people", (pair for pair in seen if not detector(pair[0], min_score=0.5).people))
    upright = []
    for path, points in seen:
        left = ((image := Image.open(path)).width - _UPRIGHT_WIDTH) // 2
        image.crop((left, 0, left + _UPRIGHT_WIDTH, image.height)).save(
            cut := empty.with_name(f"{path.stem}.png")
        )
        upright.append((cut, points[np.abs(points[:, 0] - image.width / 2) < _UPRIGHT_WIDTH / 2] - [left, 0]))
    return {
        "all": _scored(model),
        "no people": _scored(model, empty, None),
        "upright": _scored(model, _listed("upright", upright), None),
    }


def shallow_network() -> dict[str, Any]:
    return _row(shallow())


def deep_network_on_its_two_images() -> dict[str, Any]:
    return _row(deep(), FEW)


if __name__ == "__main__":
    for section in (readout, other_pictures, shallow_network, deep_network_on_its_two_images):
        if section.__name__ in (sys.argv[1:] or [section.__name__]):
            record("saliency-accuracy", {section.__name__: section()})
