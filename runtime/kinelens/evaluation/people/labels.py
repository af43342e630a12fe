"""What every reader of people gives."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from kinelens.evaluation.readers.listing import LARGEST, Mistake
from kinelens.tasks.people.boxes import Boxes

NO_ACTION = ("other", "none", "noaction")
"""The keys of labels that stand for none of the actions."""


@dataclass(eq=False)
class LabelledPerson:
    where: str
    box: Boxes
    actions: frozenset[str] | None = None
    """None if unspecified. Any that is not listed does not hold."""
    attributes: dict[str, bool] = field(default_factory=dict)
    """Any that is not listed is unspecified."""
    joints: Boxes | None = None
    """(9, 2), as `keypoints.JOINTS` lists them. NaN where one is not marked."""


@dataclass(eq=False)
class LabelledImage:
    names: tuple[str, ...]
    """The first that fits a file counts."""
    where: str
    people: list[LabelledPerson] = field(default_factory=list)
    subset: str | None = None
    size: tuple[float, float] | None = None
    """The width and height that the boxes were drawn on, if that is stated."""
    path: Path = Path()

    @property
    def boxes(self) -> Boxes:
        return np.array([person.box for person in self.people]).reshape(-1, 4)


def check_box(box: Boxes) -> Boxes:
    x0, y0, x1, y1 = box
    if not (-LARGEST < x0 < x1 < LARGEST and -LARGEST < y0 < y1 < LARGEST):
        raise Mistake(f"the box from ({x0:g}, {y0:g}) to ({x1:g}, {y1:g}) has no area. Check its order.")
    return box
