"""What looking at people gives, whichever way their boxes are encoded."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from kinelens.manifest import Design
from kinelens.media.images import Photo
from kinelens.network import Floats
from kinelens.tasks.people.boxes import Boxes, strips

PRESENT = 0.5
"""A part that scores less is missing."""


class Sight(NamedTuple):
    """A row for each person."""

    regions: Boxes
    """(people, regions, 4): the whole person, any parts, then any context."""
    presence: Floats
    """(people, regions), from 0 to 1."""
    values: Floats
    """The classifier's output."""


class Looker(Protocol):
    """Safe to call from several threads at once."""

    def look(self, photo: Photo, people: Boxes, lanes: int = 1) -> Sight:
        """There is at least one person, and all are inside the photo. So many threads share the work."""


def fixed_regions(design: Design, people: Boxes, contexts: Boxes) -> Boxes:
    """With strips in the place of parts."""
    regions = np.empty((len(people), design.regions, 4))
    regions[:, -1], regions[:, 0] = contexts, people
    if design.parts != "none":
        regions[:, 1:4] = strips(people)
    return regions


def joined(sights: Sequence[Sight], people: Sequence[NDArray[np.intp]]) -> Sight:
    """`people` gives each row's place."""
    if len(sights) == 1 and (people[0][1:] > people[0][:-1]).all():
        return sights[0]
    order = np.argsort(np.concatenate(people))
    return Sight(*(np.concatenate(column)[order] for column in zip(*sights, strict=True)))
