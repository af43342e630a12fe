"""Push rows of evidence, get final spans: a file is a stream that ends."""

import math
from typing import Generic

import numpy as np
from numpy.typing import NDArray

from kinelens.tasks.locate.anchors import CONTEXT_SCALE, anchor_lengths, best_anchors, saturate
from kinelens.tasks.locate.spans import SETTLE_SECONDS, Span, SpanJoiner, Tag

_BLOCK_SECONDS = 4.0
# One frame's certainty must not outvote a long stretch of doubt.
_MAX_EVIDENCE = 8.0


class Localizer(Generic[Tag]):
    """Divides each label's timeline into scored spans, holding a fixed number of rows.

    Each row carries the caller's tag, which comes back on the spans that start, peak or end there.
    """

    def __init__(self, labels: int, rate: float) -> None:
        self._rate = rate
        longest = anchor_lengths(rate)[-1]
        self._margin = math.ceil(longest * (CONTEXT_SCALE - 1) / 2)
        self._block = math.ceil(_BLOCK_SECONDS * rate)
        # An anchor that starts in a block is ranked once its whole context has arrived.
        self._reach = self._block + longest + self._margin
        self._rows: list[NDArray[np.float32]] = []
        self._tags: list[Tag] = []
        self._offset = 0  # the stream's row number of self._rows[0]
        self._block_start = 0
        self._covered = np.zeros(labels, np.int64)
        self._joiners = [SpanJoiner[Tag](rate) for _ in range(labels)]

    @property
    def look_ahead(self) -> float:
        """A span is returned at most this many seconds after its end."""
        return (self._reach + math.ceil(SETTLE_SECONDS * self._rate)) / self._rate

    def push(self, evidence: NDArray[np.float32], tag: Tag) -> list[Span[Tag]]:
        """Adds the next row, log-odds for each label, and returns the spans that became final."""
        self._rows.append(np.clip(evidence, -_MAX_EVIDENCE, _MAX_EVIDENCE))
        self._tags.append(tag)
        if self._offset + len(self._rows) < self._block_start + self._reach:
            return []
        self._block_start += self._block
        final = self._commit(before=self._block_start)
        spent = max(0, self._block_start - self._margin - self._offset)
        del self._rows[:spent], self._tags[:spent]
        self._offset += spent
        return final

    def flush(self) -> list[Span[Tag]]:
        """Ends the stream and returns every span not yet given."""
        final = self._commit(before=self._offset + len(self._rows)) if self._rows else []
        return final + [span for joiner in self._joiners for span in joiner.flush()]

    def _commit(self, before: int) -> list[Span[Tag]]:
        evidence = np.array(self._rows, np.float32)
        levels = saturate(evidence)
        final = []
        for label, start, end in best_anchors(levels, self._covered - self._offset, self._rate):
            if self._offset + start >= before:
                continue
            track = evidence[start:end, label].tolist()
            span = Span(
                label=label,
                start=self._offset + start,
                end=self._offset + end,
                level_sum=sum(levels[start:end, label].tolist()),
                evidence_sum=sum(track),
                scored_rows=end - start,
                peak=max(track),
                first_tag=self._tags[start],
                peak_tag=self._tags[start + track.index(max(track))],
                next_tag=self._tags[end] if end < len(self._tags) else None,
            )
            self._covered[label] = span.end
            final += self._joiners[label].push(span)
        return final
