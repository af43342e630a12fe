"""From rows of features, as they come, to final segments: a file is a stream that ends."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from kinelens import ops
from kinelens.ahead import each_in_lanes
from kinelens.manifest import Anchors
from kinelens.network import Floats
from kinelens.results import Segment
from kinelens.tasks.locate.tcn.found import Detector, Found

# Margins are computed twice, so a block is as long as this many values allow.
_BLOCK_VALUES = 2_000_000
_FEWEST_MARGINS_IN_A_BLOCK = 4
# However narrow the features, a step's anchors take about this much room.
_LEAST_CHANNELS = 64


def on_grid(margin: int, anchors: Anchors) -> int:
    """Blocks start on the anchors' grid, so that each sees the anchors that one long run would."""
    grid = math.lcm(*anchors.strides)
    return math.ceil(margin / grid) * grid


def _spent_steps(margin: int, channels: int) -> int:
    return margin * max(_FEWEST_MARGINS_IN_A_BLOCK, _BLOCK_VALUES // max(channels, _LEAST_CHANNELS) // margin)


def longest_block(margin: int, anchors: Anchors, channels: int) -> int:
    """The most steps that a detector with this margin is given."""
    margin = on_grid(margin, anchors)
    return _spent_steps(margin, channels) + 2 * margin


def steps_of(rows: Floats, step_rows: int) -> Floats:
    """The mean of every `step_rows` rows, and of any that are left over."""
    if step_rows == 1:
        return rows
    starts = np.arange(0, len(rows), step_rows, dtype=np.float32)
    spans = np.stack([starts, np.minimum(starts + step_rows, len(rows))], axis=1)
    return np.asarray(ops.temporal_roi_pool(rows, spans, 1, "mean", threads=1))[:, 0]


@dataclass(frozen=True)
class Block:
    """What became final. The spans in `found` count steps from `offset`."""

    found: Found
    offset: int
    log_odds: Floats

    def segments(self, labels: list[str], steps_per_second: float, duration: float) -> list[Segment]:
        seconds = np.minimum((self.found.spans.astype(np.float64) + self.offset) / steps_per_second, duration)
        scores = self.found.scores.astype(np.float64).round(4).tolist()
        rows = zip(seconds.round(3).tolist(), self.found.labels.tolist(), scores, strict=True)
        return [
            Segment(start, end, labels[label], score) for (start, end), label, score in rows if start < end
        ]


class Stream:
    """Runs a detector on overlapping blocks, and keeps from each what its margins cannot have touched."""

    def __init__(self, detector: Detector, anchors: Anchors, min_score: float) -> None:
        self._detector, self._step_rows, self._min_score = detector, anchors.step_rows, min_score
        self._margin = None if detector.margin is None else on_grid(detector.margin, anchors)
        self._spare_rows: list[Floats] = []
        self._steps: list[Floats] = []
        self._held = 0
        self._offset = 0  # the stream's number for the first step held

    def run(self, chunks: Iterable[Floats], lanes: int = 1) -> list[Block]:
        """Each block is detected as soon as its rows have come, on one of so many lanes."""
        due = chain(chain.from_iterable(map(self._due, chunks)), self._last())
        return list(each_in_lanes(due, lambda detect: detect(), lanes))

    def _due(self, rows: Floats) -> Iterator[Callable[[], Block]]:
        rows = _joined([*self._spare_rows, rows])
        whole = len(rows) - len(rows) % self._step_rows
        self._spare_rows = [rows[whole:]] if whole < len(rows) else []
        if whole:
            self._hold(rows[:whole])
        if self._margin is None:
            return
        spent = _spent_steps(self._margin, rows.shape[1])
        while self._held >= spent + 2 * self._margin:
            steps = _joined(self._steps)
            yield partial(self._detect, steps[: spent + 2 * self._margin], self._offset, spent + self._margin)
            self._steps = [steps[spent:]]
            self._held -= spent
            self._offset += spent

    def _last(self) -> Iterator[Callable[[], Block]]:
        for rows in self._spare_rows:
            self._hold(rows)
        if self._steps:
            yield partial(self._detect, _joined(self._steps), self._offset, None)

    def _hold(self, rows: Floats) -> None:
        self._steps.append(steps_of(rows, self._step_rows))
        self._held += len(self._steps[-1])

    def _detect(self, steps: Floats, offset: int, before: int | None) -> Block:
        found, log_odds = self._detector.detect(steps, self._min_score)
        # After the first block, the steps held begin with a margin that has been reported already.
        done = self._margin if offset and self._margin else 0
        if done or before:
            found = found.take((found.horizons >= done) & (found.horizons < (before or math.inf)))
        return Block(found, offset, log_odds[done:before])


def _joined(parts: list[Floats]) -> Floats:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
