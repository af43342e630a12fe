"""Joins one label's kept anchors into spans of any length."""

import math
from dataclasses import dataclass
from typing import Generic, TypeVar

from kinelens.tasks.locate.anchors import uncertainty

Tag = TypeVar("Tag")

SETTLE_SECONDS = 8.0
# Neighbours whose levels differ by less than this, plus their noise, show the same thing.
_STEP = 1.5
# Between two stretches where the label holds, a gap is closed if it is this brief or this shallow.
_BRIEF_GAP_SECONDS = 0.75
_SHALLOW_GAP_LEVEL = -1.0


@dataclass(frozen=True)
class Span(Generic[Tag]):
    """Rows [start, end) of one label's track, with the caller's tags for the rows that matter."""

    label: int
    start: int
    end: int
    level_sum: float
    evidence_sum: float
    peak: float
    first_tag: Tag
    peak_tag: Tag
    next_tag: Tag | None  # of the row at `end`; None where the stream ends

    @property
    def rows(self) -> int:
        return self.end - self.start

    @property
    def level(self) -> float:
        return self.level_sum / self.rows

    def log_odds(self, rate: float) -> float:
        return self.evidence_sum / self.rows - uncertainty(self.rows, rate)

    def score(self, rate: float) -> float:
        return 1 / (1 + math.exp(-self.log_odds(rate)))

    def followed_by(self, other: "Span[Tag]") -> "Span[Tag]":
        stronger = self if self.peak >= other.peak else other
        return Span(
            self.label,
            self.start,
            other.end,
            self.level_sum + other.level_sum,
            self.evidence_sum + other.evidence_sum,
            stronger.peak,
            self.first_tag,
            stronger.peak_tag,
            other.next_tag,
        )


class SpanJoiner(Generic[Tag]):
    """Takes adjacent spans in order of time, and holds only those that a later one could still join."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._open: list[Span[Tag]] = []

    def push(self, span: Span[Tag]) -> list[Span[Tag]]:
        self._open.append(span)
        while self._join_neighbours() or self._close_gap():
            pass
        settled = sum((span.end - held.end) / self._rate >= SETTLE_SECONDS for held in self._open)
        final, self._open = self._open[:settled], self._open[settled:]
        return final

    def flush(self) -> list[Span[Tag]]:
        final, self._open = self._open, []
        return final

    def _holds(self, span: Span[Tag]) -> bool:
        return span.log_odds(self._rate) >= 0

    def _join_neighbours(self) -> bool:
        if len(self._open) < 2:
            return False
        before, after = self._open[-2:]
        noise = uncertainty(min(before.rows, after.rows), self._rate)
        # A finding that took in whatever is a little weaker would creep along any gentle slope.
        step = _STEP if self._holds(before) == self._holds(after) else 0.0
        alike = min(before.level, after.level) >= 0 or abs(before.level - after.level) < step + noise
        return alike and self._join_last(2)

    def _close_gap(self) -> bool:
        if len(self._open) < 3:
            return False
        before, gap, after = self._open[-3:]
        shallow = gap.level + uncertainty(gap.rows, self._rate) > _SHALLOW_GAP_LEVEL
        slight = shallow or gap.rows / self._rate <= _BRIEF_GAP_SECONDS
        return slight and self._holds(before) and self._holds(after) and self._join_last(3)

    def _join_last(self, count: int) -> bool:
        joined, *rest = parts = self._open[-count:]
        for part in rest:
            joined = joined.followed_by(part)
        # Joining must never average a finding away.
        if not self._holds(joined) and any(map(self._holds, parts)):
            return False
        self._open[-count:] = [joined]
        return True
