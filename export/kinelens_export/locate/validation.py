"""Scores a detector on held-out videos, and chooses its threshold."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from torch import nn

from kinelens.defaults import MIN_SCORE
from kinelens.evaluation.locate.labels import Event
from kinelens.evaluation.locate.metrics import matches, mean_average_precision
from kinelens.manifest import Learned
from kinelens.tasks.locate.tcn.found import Detector
from kinelens_export.locate.networks import pytorch_detector
from kinelens_export.locate.tracks import Track

TIOUS = (0.3, 0.4, 0.5, 0.6, 0.7)
_THRESHOLDS = np.arange(10, 96, 5) / 100
_THRESHOLD_TIOUS = (0.3, 0.5)


def mean_ap(detector: Detector, tracks: Sequence[Track]) -> float:
    return float(np.mean(mean_average_precision(_found(detector, tracks, 0), _truth(tracks), TIOUS)))


def choose_threshold(networks: nn.ModuleDict, learned: Learned, tracks: Sequence[Track]) -> float:
    """The one with the best F1."""
    truth, scores = _truth(tracks), []
    found: list[Event] | None = None
    for threshold in _THRESHOLDS.tolist():
        # With a bounded delay, the threshold also decides which segments are found.
        if found is None or learned.anchors.delay is not None:
            found = _found(
                pytorch_detector(networks, replace(learned, min_score=threshold)), tracks, threshold
            )
        found = [event for event in found if event.score >= threshold]
        right = np.mean([matches(found, truth, tiou).sum() for tiou in _THRESHOLD_TIOUS])
        scores.append(2 * right / (len(found) + len(truth)))
    # A few videos give a jagged curve, so neighbours have a say, and a tie goes to the middle.
    smooth = np.convolve(np.pad(scores, 1, mode="edge"), [0.25, 0.5, 0.25], mode="valid")
    return float(_THRESHOLDS[np.argmax(smooth - 1e-4 * np.abs(_THRESHOLDS - MIN_SCORE))])


def _truth(tracks: Sequence[Track]) -> list[Event]:
    return [
        Event(str(video), str(label), *span)
        for video, track in enumerate(tracks)
        for span, label in zip(track.spans.tolist(), track.labels.tolist(), strict=True)
    ]


def _found(detector: Detector, tracks: Sequence[Track], min_score: float) -> list[Event]:
    events = []
    for video, track in enumerate(tracks):
        found, _ = detector.detect(track.steps, min_score)
        rows = zip(found.spans.tolist(), found.labels.tolist(), found.scores.tolist(), strict=True)
        events += [Event(str(video), str(label), start, end, score) for (start, end), label, score in rows]
    return events
