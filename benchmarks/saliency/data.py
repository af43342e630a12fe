"""The images and models that the benchmarks of saliency share."""

from pathlib import Path

from benchmarks.models import trained
from benchmarks.places import DATA

OSIE, TRAINING, TEST = DATA / "osie", "first:400", "last:100"
FEW = "first:2"


def default() -> Path:
    return trained("saliency", "default", OSIE, subset=TRAINING)


def shallow() -> Path:
    return trained("saliency", "shallow", OSIE, subset=TRAINING, arch="shallow")


def deep() -> Path:
    """All that a CPU has time for: it learns two images by heart."""
    return trained(
        "saliency",
        "deep",
        OSIE,
        subset=FEW,
        arch="deep",
        encoder="resnet18.a1_in1k",
        updates=80,
        device="cpu",
    )
