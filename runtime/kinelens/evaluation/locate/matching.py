"""Which findings are right, by the rules of each protocol. Every tIoU must be above zero."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kinelens.evaluation.locate.labels import Event
from kinelens.evaluation.locate.overlaps import Flags, Indices, claim, overlaps, ranking


@dataclass(frozen=True)
class Matching:
    """Flags have a row for each tIoU, and a column for each event as it was given."""

    right: Flags
    wrong: Flags
    """A finding that is neither right nor wrong is not counted."""
    recalled: Flags
    order: Indices
    """The findings, best first."""
    interpolated: bool
    """Whether precision is raised to the best at any higher recall."""


def match_activitynet(found: Sequence[Event], truth: Sequence[Event], tious: Sequence[float]) -> Matching:
    """By falling score, each finding claims the free true event of highest IoU, if that reaches the tIoU."""
    pairs, order = overlaps(found, truth), ranking(found)
    # Of true events with equal IoU the later is claimed, as in the official evaluator.
    turns = np.lexsort((-pairs.truth, -pairs.iou, np.argsort(order)[pairs.found]))
    right, recalled = np.zeros((len(tious), len(found)), bool), np.zeros((len(tious), len(truth)), bool)
    for row, tiou in enumerate(tious):
        close = turns[pairs.iou[turns] >= tiou]
        won = claim(pairs.found[close], pairs.truth[close])
        right[row, list(won)] = recalled[row, list(won.values())] = True
    return Matching(right, ~right, recalled, order, interpolated=True)


def match_thumos(
    found: Sequence[Event], truth: Sequence[Event], tious: Sequence[float], ambiguous: Sequence[Event] = ()
) -> Matching:
    """Each true event in turn claims the free finding of highest IoU, if that is above the tIoU.

    A finding that is left over is not counted if it overlaps an ambiguous stretch.
    """
    pairs = overlaps(found, truth)
    turns = np.lexsort((pairs.found, -pairs.iou, pairs.truth))
    right, recalled = np.zeros((len(tious), len(found)), bool), np.zeros((len(tious), len(truth)), bool)
    for row, tiou in enumerate(tious):
        close = turns[pairs.iou[turns] > tiou]
        won = claim(pairs.truth[close], pairs.found[close])
        recalled[row, list(won)] = right[row, list(won.values())] = True
    wrong = ~right
    wrong[:, overlaps(found, ambiguous, any_label=True).found] = False
    order = np.lexsort(([event.video for event in found], [-event.score for event in found]))
    return Matching(right, wrong, recalled, order, interpolated=False)
