"""The seam between tasks and inference engines."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import NDArray

from kinelens.bundle import Bundle
from kinelens.manifest import Graph, Variant

Buffer = Any
"""Dense memory, in its device's own array type. It can be reshaped, transposed, and sliced by rows."""

Work = Callable[..., Sequence[Buffer]]
"""Enqueues graphs and kernels on buffers. What it enqueues may depend only on shapes and keywords."""

Step = Callable[..., list[NDArray[Any]]]
"""Work as the host sees it: arrays go in, and arrays that the caller may keep come out. It is thread-safe."""


class Device(Protocol):
    """Owns memory, and the order in which work runs."""

    name: str
    lanes: int
    """How many host threads to keep busy."""
    is_host: bool
    """If not, work cannot look at its buffers, so every size must be fixed beforehand."""

    def step(self, name: str, work: Work) -> Step:
        """`name` is what `kinelens bench` calls it, unless the stages inside can be timed."""

    def empty(self, shape: Sequence[int], dtype: str) -> Buffer:
        """For work to call. The buffer is valid until its step returns."""


@dataclass(frozen=True)
class Source:
    """A graph to load, and how it will be used."""

    bundle: Bundle
    graph: Graph
    variant: Variant
    precision: str
    longest: int
    """The most rows that it is given at once."""
    wide: bool = False
    """Whether one call takes all of a CPU's lanes. If not, calls run side by side, a lane each."""


class LoadedGraph(Protocol):
    def enqueue(self, inputs: Mapping[str, Buffer], outputs: Mapping[str, Buffer]) -> None:
        """For work to call, on buffers that it owns."""


class Backend(Protocol):
    """Making one is cheap: its library is imported by the first `load`."""

    name: str
    family: str
    """Its name in a variant's `backends`."""
    device: Device
    precisions: Mapping[str, str]
    """Each precision that it runs, likeliest to be fast first, with that of the variant it needs."""

    spare_lanes: int
    """One if its own threads do the work, since they would idle while every lane prepares its next call."""

    def describe(self) -> str:
        """The library and its version, and the hardware that it runs on."""

    def load(self, source: Source) -> LoadedGraph: ...
