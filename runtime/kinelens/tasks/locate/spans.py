"""Joins one label's kept anchors into spans of any length."""

import math
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from kinelens.tasks.locate.anchors import uncertainty

Tag = TypeVar("Tag")

# How long a span waits for one that could join it. A finding that has lasted outlives a longer doubt.
_SHORT_SETTLE_SECONDS, SETTLE_SECONDS = 8.0, 16.0
_LASTING_SECONDS = 32.0
# Neighbours whose levels differ by less than this, plus their noise, show the same thing.
_STEP = 1.5
# Between two stretches where the label holds, a gap is closed if it is this brief or this shallow.
_BRIEF_GAP_SECONDS = 0.75
_SHALLOW_LEVEL = -1.25


@dataclass(frozen=True)
class Span(Generic[Tag]):
    """Rows [start, end) of one label's track, with the caller's tags for the rows that matter."""

    label: int
    start: int
    end: int
    level_sum: float
    evidence_sum: float
    scored_rows: int  # those in `evidence_sum`: weak edges lengthen a finding but do not weaken it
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

    @property
    def evidence(self) -> float:
        return self.evidence_sum / self.scored_rows

    def log_odds(self, rate: float) -> float:
        return self.evidence - uncertainty(self.scored_rows, rate)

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
            self.scored_rows + other.scored_rows,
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
        while self._join_neighbours() or self._absorb_dip():
            pass
        settled = next(index for index, held in enumerate(self._open) if self._still_waits(held, span.end))
        final, self._open = self._open[:settled], self._open[settled:]
        return final

    def flush(self) -> list[Span[Tag]]:
        if len(self._open) > 1 and self._is_edge_of(self._open[-2], self._open[-1], outside=None):
            self._join(-2, 2, edge=self._open[-1])
        final, self._open = self._open, []
        return final

    def _still_waits(self, span: Span[Tag], now: int) -> bool:
        lasting = self._holds(span) and span.rows / self._rate >= _LASTING_SECONDS
        return (now - span.end) / self._rate < (SETTLE_SECONDS if lasting else _SHORT_SETTLE_SECONDS)

    def _holds(self, span: Span[Tag]) -> bool:
        return span.log_odds(self._rate) >= 0

    def _join_neighbours(self) -> bool:
        return len(self._open) > 1 and self._are_alike(self._open[-2], self._open[-1]) and self._join(-2, 2)

    def _are_alike(self, first: Span[Tag], second: Span[Tag]) -> bool:
        weak, strong = sorted((first, second), key=lambda span: span.log_odds(self._rate))
        if self._holds(weak):
            return True
        noise = uncertainty(min(weak.rows, strong.rows), self._rate)
        if not self._holds(strong):
            return abs(strong.level - weak.level) < _STEP + noise
        # A finding that took in whatever is a little weaker would creep along any gentle slope, and a brief
        # one would drown in the doubtful stretch beside it.
        if weak.rows > strong.rows / 2:
            return strong.evidence - weak.evidence < noise
        return weak.level >= 0 or strong.level - weak.level < noise

    def _absorb_dip(self) -> bool:
        """Gives the last span but one to the findings beside it, if its context says it is part of them."""
        if len(self._open) < 2 or self._holds(self._open[-2]):
            return False
        dip, after = self._open[-2:]
        before = self._open[-3] if len(self._open) > 2 else None
        if before is not None and self._holds(before) and self._holds(after):
            brief = dip.rows / self._rate <= _BRIEF_GAP_SECONDS
            return (brief or self._is_shallow(dip)) and self._join(-3, 3)
        if self._is_edge_of(after, dip, outside=before):
            return self._join(-2, 2, edge=dip)
        if before is not None and self._is_edge_of(before, dip, outside=after):
            return self._join(-3, 2, edge=dip)
        return False

    def _is_shallow(self, span: Span[Tag]) -> bool:
        return span.level + uncertainty(span.rows, self._rate) > _SHALLOW_LEVEL

    def _is_edge_of(self, finding: Span[Tag], edge: Span[Tag], outside: Span[Tag] | None) -> bool:
        """Someone half in view scores weakly, yet more like the event than like what lies beyond it."""
        if not self._holds(finding) or self._holds(edge) or not self._is_shallow(edge):
            return False
        if finding.rows - finding.scored_rows + edge.rows > finding.scored_rows / 2:
            return False
        if outside is None:
            return edge.start == 0 or edge.next_tag is None
        return finding.level - edge.level < edge.level - outside.level

    def _join(self, first: int, count: int, edge: Span[Tag] | None = None) -> bool:
        chosen = slice(first, first + count or None)
        parts = self._open[chosen]
        joined, *rest = (
            replace(part, evidence_sum=0, scored_rows=0) if part is edge else part for part in parts
        )
        for part in rest:
            joined = joined.followed_by(part)
        # Joining must never average a finding away.
        if not self._holds(joined) and any(map(self._holds, parts)):
            return False
        self._open[chosen] = [joined]
        return True
