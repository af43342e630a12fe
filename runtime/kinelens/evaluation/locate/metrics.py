"""Average precision. All figures are fractions."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from kinelens.evaluation.locate.labels import Event
from kinelens.evaluation.locate.matching import Matching, match_activitynet
from kinelens.evaluation.locate.overlaps import Flags, Floats, overlaps


def mean_average_precision(
    found: Sequence[Event], truth: Sequence[Event], tious: Sequence[float]
) -> list[float]:
    """One for each tIoU, by ActivityNet's protocol, over the labels in `truth`. Zeros if that is empty."""
    by_label = average_precisions(found, truth, match_activitynet(found, truth, tious))
    return [sum(aps[row] for aps in by_label.values()) / max(1, len(by_label)) for row in range(len(tious))]


def matches(found: Sequence[Event], truth: Sequence[Event], tiou: float) -> Flags:
    """For each finding as given, whether it claims a true event that no better one has."""
    return np.asarray(match_activitynet(found, truth, [tiou]).right[0])


def best_ious(events: Sequence[Event], others: Sequence[Event]) -> list[float]:
    """Each event's highest IoU with one of the others that has its video and label."""
    pairs, best = overlaps(events, others), np.zeros(len(events))
    np.maximum.at(best, pairs.found, pairs.iou)
    return [float(iou) for iou in best]


def average_precisions(
    found: Sequence[Event], truth: Sequence[Event], matching: Matching
) -> dict[str, list[float]]:
    """For each label in `truth`, its AP at each of the matching's tIoUs."""
    counts = Counter(event.label for event in truth)
    return {
        label: [float(curve.sum()) / counts[label] for curve in curves]
        for label, curves in precision_curves(found, truth, matching)
    }


def precision_curves(
    found: Sequence[Event], truth: Sequence[Event], matching: Matching
) -> Iterator[tuple[str, list[Floats]]]:
    """For each label in `truth` and each tIoU: the precision as each true event is recalled."""
    ranked = defaultdict(list)
    for index in matching.order.tolist():
        ranked[found[index].label].append(index)
    for label in sorted({event.label for event in truth}):
        verdicts = zip(matching.right[:, ranked[label]], matching.wrong[:, ranked[label]], strict=True)
        yield label, [_precisions(right[right | wrong], matching.interpolated) for right, wrong in verdicts]


def _precisions(right: Flags, interpolated: bool) -> Floats:
    places = np.flatnonzero(right) + 1
    precisions = np.arange(1, len(places) + 1, dtype=np.float64) / places
    return np.maximum.accumulate(precisions[::-1])[::-1] if interpolated else precisions
