"""Leaves out the packets that no sample needs, so that they are never decoded."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import av

from kinelens.media.references import Role, Roles

# Millisecond time bases round a frame that is due exactly on a tick to just after it.
_TICK_TOLERANCE_SECONDS = 0.001
# H.264 never moves a frame further than this from its place in display order.
_REORDER_DEPTH = 16
# Less than what counts as a jump of the clock.
_LONGEST_WAIT_SECONDS = 5.0
# After such a jump, times are not known until the decoder has caught up.
_PACKETS_TO_CATCH_UP = 64


def ticks_before(seconds: float, rate: float) -> int:
    """How many of the times 0, 1/rate, 2/rate... come before a frame that appears at `seconds`."""
    return max(0, math.ceil((seconds - _TICK_TOLERANCE_SECONDS) * rate))


class Ticks:
    """Counts off the times 0, 1/rate, 2/rate..., each once."""

    def __init__(self, rate: float) -> None:
        self.rate, self._next = rate, 0

    def before(self, seconds: float) -> range:
        """The numbers of those that have not been given yet."""
        due = range(self._next, ticks_before(seconds, self.rate))
        self._next += len(due)
        return due


def thinned(
    packets: "Iterator[av.Packet[Any]]",
    roles: Roles,
    seconds_per_pts: float,
    is_seen: Callable[[float, float], bool],
) -> "Iterator[av.Packet[Any]]":
    """`is_seen` takes the stamps, in seconds, at which a frame appears and goes.

    An unseen frame that others may refer to waits, until one of them is seen or a reset comes.
    """
    waiting: list[av.Packet[Any]] = []
    unsure, clock, given = 0, -math.inf, 0.0
    for packet, successor in _with_successors(packets):
        if packet.dts is not None:
            earlier, clock = clock, packet.dts * seconds_per_pts
            if -math.inf < earlier and not 0 <= clock - earlier <= _LONGEST_WAIT_SECONDS:
                unsure = _PACKETS_TO_CATCH_UP
        if (role := roles(packet)) is Role.RESET:
            waiting.clear()
        if (
            unsure
            or role in (Role.RESET, Role.OTHER)
            or packet.pts is None
            or successor is None
            or abs(packet.pts * seconds_per_pts - given) > _LONGEST_WAIT_SECONDS
            or is_seen(packet.pts * seconds_per_pts, successor * seconds_per_pts)
        ):
            yield from (*waiting, packet)
            waiting.clear()
            unsure, given = max(0, unsure - 1), (packet.pts or 0) * seconds_per_pts
        elif role is Role.LINK:
            waiting.append(packet)


def _with_successors(packets: "Iterator[av.Packet[Any]]") -> "Iterator[tuple[av.Packet[Any], int | None]]":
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
