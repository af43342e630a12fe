"""Runs a network on the reference input in its bundle, to see how right and how fast it is here."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinelens.backends.base import Backend
from kinelens.bundle import Bundle, damaged
from kinelens.encoder import POOLED
from kinelens.manifest import Graph
from kinelens.network import LoadedNetwork, Part, variant_for
from kinelens.precision import LOSS_BUDGETS, losses

_TIMED_ROWS = 2048
# The reference input is one of at most this many that gave a variant its mean loss.
_MOST_CHECKED = 30


def allowed_loss(part: Part, backend: Backend, precision: str) -> float:
    """What int8 costs varies so much between models that each is also held to what export measured."""
    budget = LOSS_BUDGETS[precision].worst
    if precision == "int8" and (variant := variant_for(part.graphs[0], backend.family, precision)):
        return min(budget, max(_MOST_CHECKED * variant.loss, LOSS_BUDGETS["fp32"].worst))
    return budget


class Trial:
    def __init__(self, bundle: Bundle, part: Part, backend: Backend, precision: str) -> None:
        first, last = part.graphs[0], part.graphs[-1]
        self._inputs = _reference(bundle, first, list(first.inputs))
        # A lower precision's budget is for the pooled vector, which comes first: single cells are noisier.
        pooled_only = precision != "fp32" and POOLED in last.outputs
        self._expected = _reference(bundle, last, [POOLED] if pooled_only else list(last.outputs))
        if len(self._inputs[0]) != len(self._expected[0]):
            raise damaged(bundle.folder, f"{last.reference.name} does not hold an output for each input")
        rows = min(part.longest, _TIMED_ROWS)
        self._batch = [np.resize(array, (rows, *array.shape[1:])) for array in self._inputs]
        self._step = backend.device.step(part.name, LoadedNetwork(bundle, part, backend, precision))
        self.budget = allowed_loss(part, backend, precision)

    def loss(self) -> float:
        """Against PyTorch. It runs three times, since a GPU replays a graph from the second on."""
        runs = [self._step(*self._inputs) for _ in range(3)]
        return max(
            float(losses(found[None], wanted[None])[0])
            for outputs in runs
            for found, wanted in zip(outputs, self._expected, strict=False)
        )

    def seconds(self) -> float:
        start = time.perf_counter()
        self._step(*self._batch)
        return time.perf_counter() - start


def _reference(bundle: Bundle, graph: Graph, names: Sequence[str]) -> list[NDArray[Any]]:
    tensors = graph.inputs | graph.outputs
    layout = {name: (tensors[name].dtype, "rows", *tensors[name].shape) for name in names}
    # NaN in a reference shows as an infinite loss, beside the other networks' results.
    return list(bundle.fitting_arrays(graph.reference, layout, finite=False).values())
