"""Finds the events that overlap, in time that grows with their number and not with all possible pairs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinelens.errors import DataError
from kinelens.evaluation.locate.labels import Event

MAX_PAIRS = 20_000_000

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]


class Overlaps(NamedTuple):
    """A row for each pair that shares some time: its two indices, and its temporal IoU."""

    found: Indices
    truth: Indices
    iou: Floats


def overlaps(found: Sequence[Event], truth: Sequence[Event], *, any_label: bool = False) -> Overlaps:
    """Pairs lie in one video and, unless `any_label`, have one label."""
    events = [*found, *truth]
    numbers: dict[object, int] = {}
    groups = np.array(
        [numbers.setdefault(e.video if any_label else e[:2], len(numbers)) for e in events], np.int64
    )
    times = np.array([[e.start for e in events], [e.end for e in events]], np.float64)
    # Ranks lay the groups end to end on one axis. Adding offsets to the times would round them.
    starts, ends = np.unique(times.ravel(), return_inverse=True)[1].reshape(2, -1) + groups * times.size

    # Of two events that overlap, one starts within the other.
    split = len(found)
    outer_found, inner_truth = _within(starts[:split], ends[:split], starts[split:])
    outer_truth, inner_found = _within(starts[split:] + 1, ends[split:], starts[:split])
    first, second = np.concatenate([outer_found, inner_found]), np.concatenate([inner_truth, outer_truth])

    a, b = times[:, first], times[:, split + second]
    shared = np.minimum(a[1], b[1]) - np.maximum(a[0], b[0])
    # In this order of operations, IoUs that sit on a threshold round as in the official evaluators.
    iou = shared / ((a[1] - a[0]) + (b[1] - b[0]) - shared)
    return Overlaps(first[shared > 0], second[shared > 0], iou[shared > 0])


def ranking(found: Sequence[Event]) -> Indices:
    """Indices by falling score. Of equal scores, the earlier comes first."""
    return np.argsort([-event.score for event in found], kind="stable")


def claim(claimants: Indices, wanted: Indices) -> dict[int, int]:
    """Grants each wish in turn, unless either side is already paired. Maps claimants to what they won."""
    won: dict[int, int] = {}
    taken: set[int] = set()
    for claimant, prize in zip(claimants.tolist(), wanted.tolist(), strict=True):
        if claimant not in won and prize not in taken:
            won[claimant] = prize
            taken.add(prize)
    return won


def _within(lows: Indices, highs: Indices, points: Indices) -> tuple[Indices, Indices]:
    """Indices of every range and point with low <= point < high."""
    order = np.argsort(points, kind="stable")
    firsts, stops = np.searchsorted(points[order], [lows, highs])
    counts = np.maximum(stops - firsts, 0)
    if counts.sum() > MAX_PAIRS:
        raise DataError(
            f"Findings and true events overlap in over {MAX_PAIRS:,} pairs, which is the limit. "
            "Keep only the best findings of each video, or score fewer videos at once."
        )
    steps = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.repeat(np.arange(len(lows)), counts), order[np.repeat(firsts, counts) + steps]
