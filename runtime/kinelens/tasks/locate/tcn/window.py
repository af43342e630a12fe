"""Runs a trained localizer on the latest steps of a live source, and gives each segment once it is final."""

import math
from typing import NamedTuple

import numpy as np

from kinelens.manifest import TrainedTask
from kinelens.network import Floats
from kinelens.results import Segment
from kinelens.tasks.locate.tcn.found import Detector
from kinelens.tasks.locate.tcn.stream import Block, on_grid, steps_of

# Without a bounded delay, a segment is final many seconds after its end, so this often will do.
_UNHURRIED_SECONDS = 0.5
_MOST_STEPS_PUT_OFF = 100
# As the window slides, an end can move by a fraction of a step, and so seem to fall due twice or never.
_SLACK_STEPS, _SAME_IOU = 2, 0.9


class Progress(NamedTuple):
    evidence: list[tuple[float, float, Floats]]
    """The start, the end and each label's log-odds, for each new stretch."""
    finals: list[Segment]

    def then(self, later: "Progress") -> "Progress":
        return Progress(self.evidence + later.evidence, self.finals + later.finals)


class Window:
    def __init__(self, detector: Detector, task: TrainedTask, min_score: float) -> None:
        assert detector.margin is not None
        anchors, self._labels = task.learned.anchors, task.labels
        self._detector, self.min_score, self._step_rows = detector, min_score, anchors.step_rows
        self._rate, self._grid = task.rate / anchors.step_rows, math.lcm(*anchors.strides)
        self._ahead = anchors.delay or detector.margin
        self._period = 1 if anchors.delay else max(1, int(_UNHURRIED_SECONDS * self._rate))
        self._length = on_grid(self._ahead + detector.margin, anchors)
        self._most_put_off = min(_MOST_STEPS_PUT_OFF, 2 * detector.margin)
        self.look_ahead = self._ahead / self._rate
        self._rows: list[Floats] = []
        self._new: list[Floats] = []
        self._steps: Floats | None = None
        self._offset = 0  # the source's number for the first step held
        self._due = -math.inf  # segments that end before this step have been given
        self._given: list[Segment] = []

    def push(self, row: Floats) -> None:
        self._rows.append(row)
        if len(self._rows) == self._step_rows:
            self._end_step()

    def advance(self, *, hurry: bool) -> Progress:
        progress = Progress([], [])
        while len(self._new) >= (self._period if hurry else self._most_put_off):
            progress = progress.then(self._detect(math.inf))
        return progress

    def flush(self, duration: float) -> Progress:
        earlier = self.advance(hurry=False)
        if self._rows:
            self._end_step()
        return earlier.then(self._detect(duration)) if self._new or self._steps is not None else earlier

    def _end_step(self) -> None:
        self._new.append(steps_of(np.stack(self._rows), self._step_rows))
        self._rows.clear()

    def _detect(self, duration: float) -> Progress:
        new, self._new = self._new[: self._most_put_off], self._new[self._most_put_off :]
        steps = np.concatenate([*([] if self._steps is None else [self._steps]), *new])
        found, log_odds = self._detector.detect(steps, self.min_score)
        now, ends = self._offset + len(steps), found.spans[:, 1].astype(np.float64) + self._offset
        # What ends before this would be overdue by the next time.
        due = math.inf if duration < math.inf else now + self._period - self._ahead
        ripe = found.take((ends >= self._due - _SLACK_STEPS) & (ends < due))
        segments = Block(ripe, self._offset, log_odds).segments(self._labels, self._rate, duration)
        finals = sorted(
            (s for s in segments if not any(_same(s, old) for old in self._given)), key=lambda s: s.end
        )
        self._given = [s for s in (*self._given, *finals) if s.end * self._rate >= due - 4 * _SLACK_STEPS]
        evidence = [
            (step / self._rate, min((step + 1) / self._rate, duration), log_odds[step - self._offset])
            for step in range(now - len(new), now)
        ]
        spent = max(0, len(steps) - self._length) // self._grid * self._grid
        self._steps, self._offset, self._due = steps[spent:], self._offset + spent, due
        return Progress(evidence, finals)


def _same(one: Segment, other: Segment) -> bool:
    shared = min(one.end, other.end) - max(one.start, other.start)
    return one.label == other.label and shared > _SAME_IOU * (
        max(one.end, other.end) - min(one.start, other.start)
    )
