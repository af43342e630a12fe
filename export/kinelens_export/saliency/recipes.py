"""How each of the three models learns."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kinelens.backends.base import Step
from kinelens_export.saliency.course import Course
from kinelens_export.saliency.paper import Deep, Shallow
from kinelens_export.saliency.readout import Readout
from kinelens_export.training_loop import lower_precision, warm_cosine

_EPOCHS = 8
# Beside the cross-entropy. More NSS sharpens the peaks, at the cost of CC.
_CC_WEIGHT, _NSS_WEIGHT = 2.0, 0.1


def _batch(
    pool: Executor, draw: Callable[[int], Sequence[Any]], chance: np.random.Generator, size: int
) -> list[Tensor]:
    columns = zip(*pool.map(draw, chance.integers(2**62, size=size).tolist()), strict=True)
    return [torch.from_numpy(np.stack(column)) for column in columns]


def _standardised(maps: Tensor) -> Tensor:
    return (maps - maps.mean(dim=1, keepdim=True)) / (maps.var(dim=1, keepdim=True) + 1e-8).sqrt()


class ReadoutRecipe:
    """Each view is new, and goes through the exported encoder as it is drawn."""

    gradient_limit: float | None = None
    _BATCH, _FEWEST_UPDATES, _RATE, _DECAY = 16, 1500, 1.2e-2, 0.3

    def __init__(self, model: Readout, course: Course, encode: Step, size: int, pool: Executor) -> None:
        self.model, self._course, self._encode, self._size, self._pool = model, course, encode, size, pool
        self.updates = max(self._FEWEST_UPDATES, _EPOCHS * len(course) // self._BATCH)
        self.optimiser: torch.optim.Optimizer = torch.optim.AdamW(
            model.parameters(), weight_decay=self._DECAY, fused=True
        )

    def learning_rate(self, update: int) -> float:
        return self._RATE * warm_cosine(update, self.updates)

    def loss(self, chance: np.random.Generator) -> Tensor:
        density, fixations, *maps = _batch(self._pool, self._draw, chance, self._BATCH)
        predicted, density = self.model(*maps)[0].flatten(1), density.flatten(1) + 1e-8
        entropy = -(density / density.sum(dim=1, keepdim=True) * (predicted + 1e-6).log()).sum(dim=1)
        standard = _standardised(predicted)
        cc, nss = (
            (standard * _standardised(density)).mean(dim=1),
            (standard * fixations.flatten(1)).sum(dim=1),
        )
        return torch.mean(entropy - _CC_WEIGHT * cc - _NSS_WEIGHT * nss)

    def _draw(self, seed: int) -> list[Any]:
        side = 2 * self.model.side
        pixels, *truth = self._course.draw(seed, (self._size, self._size), (side, side), crops=True)
        return [*truth, *(output[0] for output in self._encode(pixels[None])[1:])]


class EuclideanRecipe:
    """The paper's loss, with Adam, which needs far fewer updates than its SGD."""

    gradient_limit: float | None = 1.0

    def __init__(self, model: Shallow | Deep, course: Course, device: torch.device, pool: Executor) -> None:
        self.model, self._course, self._device, self._pool = model.to(device), course, device, pool
        self._is_deep = isinstance(model, Deep)
        self._batch, fewest, self._rate = (
            (8 if device.type == "cuda" else 2, 1500, 5e-5) if self._is_deep else (32, 600, 3e-4)
        )
        self.updates = max(fewest, _EPOCHS * len(course) // self._batch)
        self.optimiser: torch.optim.Optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def learning_rate(self, update: int) -> float:
        return self._rate * warm_cosine(update, self.updates)

    def loss(self, chance: np.random.Generator) -> Tensor:
        def draw(seed: int) -> Sequence[Any]:
            # The shallow network has nothing to start from, and would learn a few hundred images by heart.
            return self._course.draw(seed, self.model.size, self.model.map_size, crops=not self._is_deep)[:2]

        pixels, density = (
            column.to(self._device) for column in _batch(self._pool, draw, chance, self._batch)
        )
        with lower_precision(self._device) if self._is_deep else nullcontext():
            predicted = self.model.regress(pixels)
        return (predicted.float() - (2 * density - 1)).square().mean()
