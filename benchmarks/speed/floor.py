"""The least that a call could take: its decoding alone, plus its networks alone."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest import mock

from kinelens.ahead import in_lanes
from kinelens.media import images
from kinelens.media.video import Video
from kinelens.network import LoadedNetwork

_Calls = list[tuple[bool, tuple[Any, ...]]]


@contextmanager
def _noted(owner: object, name: str) -> Iterator[_Calls]:
    """Whether each call came from another thread, and its arguments."""
    original, calls = getattr(owner, name), _Calls()

    def noting(*arguments: Any) -> Any:
        calls.append((threading.current_thread() is not threading.main_thread(), arguments))
        return original(*arguments)

    with mock.patch.object(owner, name, noting):
        yield calls


def _replay(calls: _Calls, function: Callable[..., object], threads: int) -> float:
    """The best of two runs, or of more if they are quick."""
    times: list[float] = []
    while len(times) < 2 or sum(times) < 0.2:
        start = time.perf_counter()
        for in_lane in (False, True):
            own = (arguments for kind, arguments in calls if kind == in_lane)
            for call in in_lanes(own, lambda arguments: function(*arguments), threads if in_lane else 1):
                call()
        times.append(time.perf_counter() - start)
    return min(times)


def _decode(threads: int, video: Video, *rates: float) -> None:
    with Video(video.path, threads) as again:
        for _ in again.frames(*rates):
            pass


def floor_of(call: Callable[[], object], threads: int) -> dict[str, float]:
    with (
        _noted(LoadedNetwork, "named") as networks,
        _noted(Video, "frames") as videos,
        _noted(images, "decoded") as photos,
    ):
        call()
    decoding = _replay(videos, partial(_decode, threads), threads) if videos else 0
    return {
        "decoding": _replay(photos, images.decoded, threads) if photos else decoding,
        "networks": _replay(networks, LoadedNetwork.named, threads),
    }
