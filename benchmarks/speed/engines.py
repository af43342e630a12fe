"""How a user's script runs a network in PyTorch, ONNX Runtime or OpenVINO. Each imports only its own."""

import functools
import itertools
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.places import SCRATCH
from kinelens.ahead import each_in_lanes

PYTORCH, ONNX_RUNTIME, OPENVINO = PEERS = ("PyTorch", "ONNX Runtime", "OpenVINO")
BATCH = 8

Arrays = list[NDArray[Any]]


class Network:
    """From a batch to its outputs."""

    def __init__(self, run: Callable[..., Arrays]) -> None:
        self.run = run

    def each(self, items: Iterable[NDArray[Any]], many: bool = True) -> Iterator[NDArray[Any]]:
        """The last output for each item."""
        coming = iter(items)
        while batch := list(itertools.islice(coming, BATCH)):
            yield from self.run(np.stack(batch))[-1]


def eager(module: Callable[..., Any], threads: int) -> Network:
    import torch

    torch.set_num_threads(threads)

    @torch.inference_mode()
    def run(*batch: NDArray[Any]) -> Arrays:
        return [module(*map(torch.from_numpy, batch)).numpy()]

    return Network(run)


def _chained(graphs: Sequence[tuple[int, Callable[[Arrays], Arrays]]], *batch: NDArray[Any]) -> Arrays:
    """Each graph comes with how many of the last outputs it takes."""
    values = list(batch)
    for inputs, run in graphs:
        values = run(values[-inputs:])
    return values


def plain_onnxruntime(paths: Sequence[Path], threads: int) -> Network:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads

    def graph(path: Path) -> tuple[int, Callable[[Arrays], Arrays]]:
        session = onnxruntime.InferenceSession(path, options)
        names = [own.name for own in session.get_inputs()]
        return len(names), lambda values: session.run(None, dict(zip(names, values, strict=True)))

    return Network(functools.partial(_chained, list(map(graph, paths))))


@functools.cache
def openvino_core() -> Any:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    core.set_property({"CACHE_DIR": str(SCRATCH / "openvino")})
    return core


class TunedOpenVino(Network):
    """As its guide advises: a model cache, static shapes, no copies, its own precision (bf16 where the
    processor has that), the latency hint for one picture, and a stream for each thread for many."""

    def __init__(self, paths: Sequence[Path], threads: int) -> None:
        self._paths, self._threads, self._own = paths, threads, threading.local()
        self._compiled = functools.cache(self._compile)
        super().__init__(lambda *batch: self._run("latency" if len(batch[0]) == 1 else "dynamic", *batch))

    def each(self, items: Iterable[NDArray[Any]], many: bool = True) -> Iterator[NDArray[Any]]:
        self._compiled(way := "throughput" if many else "latency")
        lanes = self._threads if many else 1
        return each_in_lanes(items, lambda item: self._run(way, item[None])[-1][0].copy(), lanes)

    def _compile(self, way: str) -> list[Any]:
        settings = {"INFERENCE_NUM_THREADS": self._threads, "ENABLE_HYPER_THREADING": True}
        settings["NUM_STREAMS"] = str(self._threads if way == "throughput" else 1)  # type: ignore[assignment]
        models = [openvino_core().read_model(path) for path in self._paths]
        for model in models if way != "dynamic" else ():
            model.reshape({own: [1, *list(own.partial_shape)[1:]] for own in model.inputs})
        return [openvino_core().compile_model(model, "CPU", settings) for model in models]

    def _run(self, way: str, *batch: NDArray[Any]) -> Arrays:
        def infer(request: Any, values: Arrays) -> Arrays:
            return list(request.infer(values, share_inputs=True, share_outputs=way != "dynamic").to_tuple())

        if way not in (requests := vars(self._own)):
            requests[way] = [
                (len(model.inputs), functools.partial(infer, model.create_infer_request()))
                for model in self._compiled(way)
            ]
        return _chained(requests[way], *batch)


def from_graphs(peer: str, paths: Sequence[Path], threads: int) -> Network:
    return (TunedOpenVino if peer == OPENVINO else plain_onnxruntime)(paths, threads)
