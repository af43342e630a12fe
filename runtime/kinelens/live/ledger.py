"""Gives segments their ids, announces them as they start, and settles each as final or withdrawn."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kinelens.live.updates import State
from kinelens.network import Floats
from kinelens.results import Segment

# Evidence must hold this long to be announced, and may lapse this long without ending.
_ONSET_SECONDS, _LAPSE_SECONDS = 0.4, 1.0


class Change(NamedTuple):
    state: State
    id: int
    start: float
    end: float | None
    label: str
    score: float | None


@dataclass
class _Run:
    """A stretch in which one label's evidence has been positive."""

    label: str
    start: float
    end: float
    scores: float = 0.0
    """Their sum."""
    steps: int = 0
    id: int | None = None
    is_rest: bool = False
    """Whether a final segment covers its beginning already."""


class Ledger:
    def __init__(self, labels: Sequence[str], look_ahead: float, ids: Iterator[int]) -> None:
        """A final segment comes at most `look_ahead` seconds after its end."""
        self._labels, self._look_ahead, self._ids = labels, look_ahead, ids
        self._runs: list[_Run] = []

    def observe(self, start: float, end: float, log_odds: Floats) -> list[Change]:
        """Takes each label's evidence for the next stretch of time."""
        changes = []
        for place in np.flatnonzero(log_odds > 0).tolist():
            label = self._labels[place]
            run = next((run for run in reversed(self._runs) if run.label == label), None)
            if run is None or start - run.end > _LAPSE_SECONDS * (run.id is not None or run.is_rest) + 1e-6:
                self._runs.append(run := _Run(label, start, end))
            score = (1 + math.tanh(log_odds[place] / 2)) / 2
            run.end, run.scores, run.steps = end, run.scores + score, run.steps + 1
            if run.id is None and end - run.start > _ONSET_SECONDS + _LAPSE_SECONDS * run.is_rest - 1e-6:
                run.id = next(self._ids)
                changes.append(Change("started", run.id, run.start, None, label, round(score, 4)))
        return changes

    def settle(self, finals: Sequence[Segment], now: float = math.inf) -> list[Change]:
        """Withdraws whatever no later segment could still confirm."""
        changes = [change for segment in finals for change in self._confirm(segment)]
        deadline = now - self._look_ahead - _LAPSE_SECONDS
        changes += [_withdrawal(run) for run in self._runs if run.end < deadline and run.id is not None]
        self._runs = [run for run in self._runs if run.end >= deadline]
        return changes

    def cut_short(self, now: float, min_score: float) -> list[Change]:
        """What still holds when a source breaks off is final, even if too brief for the localizer."""
        held = [run for run in self._runs if run.id is not None and run.end > now - _LAPSE_SECONDS]
        segments = [Segment(run.start, run.end, run.label, round(run.scores / run.steps, 4)) for run in held]
        return self.settle([segment for segment in segments if segment.score >= min_score])

    def _confirm(self, segment: Segment) -> list[Change]:
        """The earliest announcement inside it becomes the segment. Any others were pieces of that."""
        start, end, label = segment.start, segment.end, segment.label
        runs = [run for run in self._runs if run.label == label and run.start < end and start < run.end]
        # A run that mostly lies after the segment is the next one's beginning.
        runs = runs[:1] + [run for run in runs[1:] if run.start + run.end <= 2 * end]
        told, changes = [run for run in runs if run.id is not None], []
        own = told[0].id if told else None
        if own is None:
            changes.append(Change("started", own := next(self._ids), start, None, label, segment.score))
        changes += [Change("final", own, start, end, label, segment.score), *map(_withdrawal, told[1:])]
        for run in runs:
            run.start, run.id, run.is_rest = end, None, True
        self._runs = [run for run in self._runs if run.end > run.start]
        return changes


def _withdrawal(run: _Run) -> Change:
    assert run.id is not None
    return Change("withdrawn", run.id, run.start, run.end, run.label, None)
