"""Loads the networks of a task when they are first needed."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Generic, TypeVar

from kinelens.backends.base import Backend, Buffer, Device, Step
from kinelens.bundle import Bundle
from kinelens.network import LoadedNetwork, Part

_Loaded = TypeVar("_Loaded")
_GPU_BATCH = 16
# Fewer pictures do not repay loading the graphs a second time.
PICTURES_A_LANE = 8


def batch_for(device: Device) -> int:
    """On a CPU, a picture for each lane is as fast as a batch, and its activations stay in the cache."""
    return 1 if device.is_host else _GPU_BATCH


def lanes_for_many(backend: Backend, pictures: int) -> int:
    """How many threads should each take their own pictures. With 1, the one call is wide."""
    lanes = backend.device.lanes
    return lanes + backend.spare_lanes if lanes > 1 and pictures >= PICTURES_A_LANE * lanes else 1


class BothWays(Generic[_Loaded]):
    """One image is quickest with all of a CPU's lanes in each layer, and many with a lane each."""

    def __init__(self, device: Device, load: Callable[[bool], _Loaded]) -> None:
        self._load, self._differ = load, device.is_host and device.lanes > 1
        self._loaded: dict[bool, _Loaded] = {}
        self._lock = threading.Lock()

    def get(self, wide: bool) -> _Loaded:
        if (wide := wide or not self._differ) not in self._loaded:
            with self._lock:
                if wide not in self._loaded:
                    self._loaded[wide] = self._load(wide)
        return self._loaded[wide]


def load_networks(
    bundle: Bundle, parts: Sequence[Part], backend: Backend, precision: str, wide: bool
) -> dict[str, LoadedNetwork]:
    return {
        part.name: LoadedNetwork(
            bundle, replace(part, wide=part.wide and wide), backend, part.nearest(backend, precision)
        )
        for part in parts
    }


def loaded_steps(
    name: str,
    bundle: Bundle,
    parts: Sequence[Part],
    backend: Backend,
    precision: str,
    work: Callable[..., Sequence[Buffer]],
) -> BothWays[Step]:
    """`work` takes the loaded networks by name, and then the step's buffers."""

    def load(wide: bool) -> Step:
        return backend.device.step(
            name, partial(work, load_networks(bundle, parts, backend, precision, wide))
        )

    return BothWays(backend.device, load)
