"""Tells which packets hold a frame that no sample will see, so that the decoder may pass over them."""

import math
from collections import deque
from collections.abc import Iterator
from typing import Any

import av

# Millisecond time bases round a frame that is due exactly on a tick to just after it.
_TICK_TOLERANCE_SECONDS = 0.001
# H.264 never moves a frame further than this from its place in display order.
_REORDER_DEPTH = 16


def ticks_before(seconds: float, rate: float) -> int:
    """How many of the times 0, 1/rate, 2/rate... come before a frame that appears at `seconds`."""
    return max(0, math.ceil((seconds - _TICK_TOLERANCE_SECONDS) * rate))


def with_successors(packets: "Iterator[av.Packet[Any]]") -> "Iterator[tuple[av.Packet[Any], int | None]]":
    """Each packet, with the timestamp of the frame shown after its own if there is one.

    A packet's own duration will not do: MP4 counts it in decoding order.
    """
    waiting: deque[av.Packet[Any]] = deque()
    nearby: deque[int] = deque(maxlen=2 * _REORDER_DEPTH + 1)

    def oldest() -> "tuple[av.Packet[Any], int | None]":
        packet = waiting.popleft()
        own = packet.pts
        return packet, None if own is None else min((pts for pts in nearby if pts > own), default=None)

    for packet in packets:
        waiting.append(packet)
        if packet.pts is not None:
            nearby.append(packet.pts)
        if len(waiting) > _REORDER_DEPTH:
            yield oldest()
    while waiting:
        yield oldest()
