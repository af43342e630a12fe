"""The photos and models that the benchmarks of events share."""

from pathlib import Path

from benchmarks.models import trained
from benchmarks.places import DATA

WIDER, SCENE15 = DATA / "wider-events", DATA / "scene15"


def recipe(name: str) -> Path:
    return trained("events", name, WIDER, light=name == "light")
