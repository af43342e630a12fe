"""Scores segments against the truth, by ActivityNet's protocol."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kinelens import Result


class Event(NamedTuple):
    video: str
    label: str
    start: float
    end: float
    score: float = 1.0


def events_of(result: Result, video: str) -> list[Event]:
    return [Event(video, s.label, s.start, s.end, s.score) for s in result.segments]


def temporal_iou(first: Event, second: Event) -> float:
    """Zero unless both have the same video and label."""
    if first[:2] != second[:2]:
        return 0.0
    shared = max(0.0, min(first.end, second.end) - max(first.start, second.start))
    return shared / ((first.end - first.start) + (second.end - second.start) - shared)


def best_ious(events: Sequence[Event], others: Sequence[Event]) -> list[float]:
    return [max((temporal_iou(event, other) for other in others), default=0.0) for event in events]


def hits(found: Sequence[Event], truth: Sequence[Event], threshold: float) -> list[bool]:
    """In falling order of score, whether each finding claims a true event that no better one has."""
    free, outcomes = list(truth), []
    for event in sorted(found, key=lambda candidate: -candidate.score):
        ious = [temporal_iou(event, other) for other in free]
        outcomes.append(max(ious, default=0.0) >= threshold)
        if outcomes[-1]:
            del free[ious.index(max(ious))]
    return outcomes


def mean_average_precision(found: Sequence[Event], truth: Sequence[Event], threshold: float) -> float:
    """In percent, over the labels that occur in `truth`."""
    precisions = []
    for label in sorted({event.label for event in truth}):
        wanted = [event for event in truth if event.label == label]
        correct = np.array(hits([event for event in found if event.label == label], wanted, threshold), bool)
        precision = np.cumsum(correct) / np.arange(1, len(correct) + 1)
        interpolated = np.maximum.accumulate(precision[::-1])[::-1]
        precisions.append(interpolated[correct].sum() / len(wanted))
    return 100 * float(np.mean(precisions))
