"""Runs the default localizer as one step: timeline graph, pooling kernel, head graph, NMS kernel."""

import math

from kinelens import _kernels, ops, timing
from kinelens.backends.base import Buffer, Device
from kinelens.manifest import Anchors
from kinelens.network import Floats, Network
from kinelens.tasks.locate.tcn.anchors import place
from kinelens.tasks.locate.tcn.found import Found
from kinelens.tasks.locate.tcn.selection import Selector
from kinelens.weak import weakly

BINS = 3
"""For each of an anchor's four windows."""
_ANCHORS_AT_ONCE = 4096
_SHORTEST_STEPS = 0.25


def margin_of(anchors: Anchors) -> int:
    """Three lengths for an anchor and its context, and one for the neighbours that it meets in NMS."""
    return anchors.reach + math.ceil(4 * max(anchors.lengths))


class ModernDetector:
    def __init__(
        self,
        device: Device,
        anchors: Anchors,
        threshold: float,
        threads: int,
        timeline: Network,
        head: Network,
    ) -> None:
        self._device, self._anchors, self._threshold = device, anchors, threshold
        self._timeline, self._head, self._threads = timeline, head, threads if device.is_host else None
        self._step = device.step("localizer", weakly(self._propose))
        self._room_per_anchor = 1
        """For candidates, on a GPU. It grows whenever a block had more, and that block is run again."""
        self.margin: int | None = margin_of(anchors)

    def detect(self, steps: Floats, min_score: float) -> tuple[Found, Floats]:
        placed = place(self._anchors, len(steps))
        selector = Selector(self._anchors.delay, self._threshold, min_score)
        arrays = steps, placed.table(), placed.windows(), placed.lengths[:, None]
        room = None if self._device.is_host else self._room_per_anchor * len(placed)
        log_odds, count, *proposed = self._step(*arrays, selector=selector, room=room)
        if room is not None and count > room:
            self._room_per_anchor = more = math.ceil(count / len(placed))
            log_odds, count, *proposed = self._step(*arrays, selector=selector, room=more * len(placed))
        return selector.select(Found(*(array[:count] for array in proposed[:4])), proposed[4:]), log_odds

    def _propose(
        self,
        steps: Buffer,
        anchors: Buffer,
        windows: Buffer,
        lengths: Buffer,
        *,
        selector: Selector,
        room: int | None,
    ) -> list[Buffer]:
        features, log_odds = self._timeline(steps)
        # Batches stay in a CPU's cache; a GPU takes every anchor at once.
        size, parts, counts = _ANCHORS_AT_ONCE if room is None else len(anchors), [], []
        for first in range(0, len(anchors), size):
            some = slice(first, first + size)
            scores, shifts = self._head(pool(features, windows[some], self._threads), lengths[some])
            found, count = candidates_of(anchors[some], scores, shifts, len(steps), selector, room)
            parts.append(found)
            counts.append(count)
        candidates = Found.join(parts)
        return [log_odds, sum(counts[1:], counts[0]), *candidates, *selector.suppress(candidates)]


def pool(features: Buffer, windows: Buffer, threads: int | None = 1) -> Buffer:
    with timing.stage("pooling"):
        bins = ops.temporal_roi_pool(features, windows.reshape(-1, 2), BINS, "mean", threads=threads)
        return bins.reshape(len(windows), -1)


def candidates_of(
    anchors: Buffer, scores: Buffer, shifts: Buffer, steps: int, selector: Selector, room: int | None = None
) -> tuple[Found, Buffer]:
    """And their number. With `room`, the arrays have that length, whether or not it is enough."""
    *found, count = _kernels.anchor_candidates(
        anchors, scores, shifts, steps, selector.delay, selector.floor, _SHORTEST_STEPS, room
    )
    return Found(*found), count
