"""Loads graphs at a precision, and runs them one after another as a network."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kinelens import timing
from kinelens.backends.base import Backend, Buffer, Source
from kinelens.bundle import Bundle
from kinelens.errors import BackendError
from kinelens.manifest import Graph, Variant

Floats = NDArray[np.float32]
Network = Callable[..., Sequence[Buffer]]
"""Work: from inputs to outputs, in the manifest's order. All have the same length."""


@dataclass(frozen=True)
class Part:
    """Graphs that run in order, each fed by name from those before it."""

    name: str
    graphs: Sequence[Graph]
    longest: int
    """The most rows that it is given at once."""
    exact: bool = False
    """Whether it is always in fp32, as whatever gives coordinates or scores is."""
    regions: int = 1
    """The most rows that later graphs are given for each of the first one's."""
    wide: bool = False

    def precisions(self, backend: Backend) -> list[str]:
        """Those that the back end can run it at, likeliest to be fast first."""
        return [
            precision
            for precision, kind in backend.precisions.items()
            if variant_for(self.graphs[0], backend.family, kind) and (precision == "fp32" or not self.exact)
        ]

    def nearest(self, backend: Backend, precision: str) -> str:
        offered = self.precisions(backend)
        return precision if precision in offered else next(iter(offered), precision)

    def sources(self, bundle: Bundle, backend: Backend, precision: str) -> list[Source]:
        """The precision is that of the first graph. Later ones are small heads, in fp32."""
        if precision not in (offered := self.precisions(backend)):
            raise BackendError(
                f"The bundle has no {precision!r} variant for {backend.name} on {backend.device.name}; "
                f"it offers: {', '.join(offered) or 'none'}."
            )
        sources, longest = [], self.longest
        for graph in self.graphs:
            if (variant := variant_for(graph, backend.family, backend.precisions[precision])) is None:
                raise BackendError(f"The bundle's {self.name} has no variant for {backend.name}.")
            sources.append(Source(bundle, graph, variant, precision, longest, self.wide))
            precision, longest = "fp32", self.longest * self.regions
        return sources


def variant_for(graph: Graph, family: str, precision: str) -> Variant | None:
    return next((v for v in graph.variants if v.precision == precision and family in v.backends), None)


class LoadedNetwork:
    def __init__(self, bundle: Bundle, part: Part, backend: Backend, precision: str) -> None:
        self._name, self._device = part.name, backend.device
        self._folder, sources = bundle.folder, part.sources(bundle, backend, precision)
        self._graphs = [(source.graph, backend.load(source)) for source in sources]
        # Damaged weights show in a graph's first outputs. Work on a GPU cannot look at those.
        self._untried = {id(graph) for graph in part.graphs if self._device.is_host}

    def split(self) -> tuple[Network, Network | None]:
        """The first graph and any later ones, so that a kernel can run between them."""
        first, rest = copy.copy(self), copy.copy(self)
        first._graphs, rest._graphs, rest._name = self._graphs[:1], self._graphs[1:], f"{self._name} head"
        return first, rest if rest._graphs else None

    def __call__(self, *inputs: Buffer) -> Sequence[Buffer]:
        buffers = self.named(*inputs)
        return [buffers[name] for name in self._graphs[-1][0].outputs]

    def named(self, *inputs: Buffer) -> dict[str, Buffer]:
        """The inputs, and the outputs of every graph."""
        buffers, rows = dict(zip(self._graphs[0][0].inputs, inputs, strict=True)), len(inputs[0])
        with timing.stage(self._name):
            for graph, loaded in self._graphs:
                outputs = {
                    name: self._device.empty((rows, *tensor.shape), tensor.dtype)
                    for name, tensor in graph.outputs.items()
                }
                if rows:
                    loaded.enqueue({name: buffers[name] for name in graph.inputs}, outputs)
                    if id(graph) in self._untried:
                        self._check_first(graph, outputs)
                buffers |= outputs
        return buffers

    def _check_first(self, graph: Graph, outputs: Mapping[str, Buffer]) -> None:
        if not all(np.isfinite(output).all() for output in outputs.values()):
            raise BackendError(
                f"The {self._name} of {self._folder} gives NaN or infinity. Check it with `kinelens verify`."
            )
        self._untried.discard(id(graph))
