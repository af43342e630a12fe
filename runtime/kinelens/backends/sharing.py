"""Lets a bundle's tasks share their encoders: each is loaded once and, on a CPU, runs once a picture."""

import threading
from collections import deque
from collections.abc import Collection, Mapping

import numpy as np

from kinelens.backends.base import Backend, Buffer, LoadedGraph, Source

# People may look at a few tiles after the whole picture.
_CALLS_REMEMBERED = 4


class SharingBackend:
    def __init__(self, backend: Backend, shared: Collection[str]) -> None:
        """`shared` has the hashes of the graphs that several tasks give the same pictures."""
        self._backend, self._shared, self._lock = backend, shared, threading.Lock()
        self.name, self.family, self.device = backend.name, backend.family, backend.device
        self.precisions, self.spare_lanes = backend.precisions, backend.spare_lanes
        self._loaded: dict[tuple[object, ...], LoadedGraph] = {}

    def describe(self) -> str:
        return self._backend.describe()

    def load(self, source: Source) -> LoadedGraph:
        key = source.variant.file.sha256, source.precision, source.longest, source.wide
        with self._lock:
            if key not in self._loaded:
                graph = self._backend.load(source)
                self._loaded[key] = (
                    _Remembering(graph) if key[0] in self._shared and self.device.is_host else graph
                )
            return self._loaded[key]


class _Remembering(threading.local):
    """One thread takes a picture through every task, so each thread remembers its own last calls."""

    def __init__(self, graph: LoadedGraph) -> None:
        self._graph, self._calls = graph, deque[dict[str, Buffer]](maxlen=_CALLS_REMEMBERED)

    def enqueue(self, inputs: Mapping[str, Buffer], outputs: Mapping[str, Buffer]) -> None:
        for call in reversed(self._calls):
            if all(np.array_equal(call[name], given) for name, given in inputs.items()):
                for name, output in outputs.items():
                    output[:] = call[name]
                return
        self._graph.enqueue(inputs, outputs)
        self._calls.append({name: array.copy() for name, array in {**inputs, **outputs}.items()})
