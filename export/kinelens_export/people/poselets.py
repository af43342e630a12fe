"""Poselets on the shared maps: a neck narrows them once, and filters slide over each person's grid."""

from collections.abc import Sequence
from concurrent.futures import Executor

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.ops import roi_align

from kinelens.backends.base import Step
from kinelens.tasks.people.boxes import clipped, relative, sizes
from kinelens.tasks.people.pooling import GRID
from kinelens_export.people.poses import POSES, Examples
from kinelens_export.training_loop import warm_cosine
from kinelens_export.vectors import signed_root

_WIDTH, _FILTER = 48, 5
# This softmax all but picks the best activation, and unlike a maximum it cannot jump between back ends.
_SHARPNESS = 4.0
_BATCH, _UPDATES, _LEARNING_RATE = 16, 1500, 4e-3
_WIDEST_VIEW, _TARGET_CELLS = 2.4, 0.7


class Standardiser(nn.Module):
    """Gives each channel, the last axis, about the mean 0 and the variance 1."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mean: Tensor = nn.Buffer(torch.zeros(channels))
        self.gain: Tensor = nn.Buffer(torch.ones(channels))

    def fit(self, values: Tensor) -> None:
        variances, self.mean[:] = torch.var_mean(values.flatten(0, -2), dim=0)
        self.gain[:] = (variances + 0.05 * variances.mean() + 1e-12).rsqrt()

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) * self.gain


class Neck(nn.Module):
    """Maps of these shapes to one narrow map, as large as the middle one."""

    def __init__(self, shapes: Sequence[Sequence[int]], *, squared: bool) -> None:
        super().__init__()
        self.side, self.squared = shapes[len(shapes) // 2][0], squared
        self.standardisers = nn.ModuleList(Standardiser(shape[2]) for shape in shapes)
        steps = [max(shape[0] // self.side, 1) for shape in shapes]
        self.narrow = nn.ModuleList(nn.Conv2d(s[2], _WIDTH, n, n) for s, n in zip(shapes, steps, strict=True))
        self.mix = nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1)

    def plain(self, maps: Sequence[Tensor]) -> list[Tensor]:
        return [*maps[:-1], signed_root(maps[-1]) if self.squared else maps[-1]]

    def forward(
        self, first: Tensor, second: Tensor | None = None, third: Tensor | None = None
    ) -> tuple[Tensor]:
        maps, narrowed = [values for values in (first, second, third) if values is not None], []
        for values, standardise, narrow in zip(
            self.plain(maps), self.standardisers, self.narrow, strict=True
        ):
            planes = narrow(
                nn.functional.dropout2d(standardise(values).permute(0, 3, 1, 2), 0.1, self.training)
            )
            narrowed.append(
                planes if planes.shape[2] == self.side else nn.functional.interpolate(planes, self.side)
            )
        return (self.mix(sum(narrowed[1:], narrowed[0]).relu()).relu().permute(0, 2, 3, 1),)


class Poselets(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.filters = nn.Conv2d(_WIDTH, 3 * (POSES + 4), _FILTER, padding=_FILTER // 2)
        self.places = nn.Parameter(torch.zeros(3 * (POSES + 4), GRID, GRID))
        ticks = (torch.arange(GRID) + 0.5) / GRID
        self.centres: Tensor = nn.Buffer(torch.cartesian_prod(ticks, ticks).flip(1), persistent=False)

    def activations(self, grids: Tensor) -> tuple[Tensor, Tensor]:
        """Scores, (people, 3, poses, cells), and boxes in fractions of the person, (people, 3, cells, 4)."""
        outputs = (self.filters(grids.permute(0, 3, 1, 2)) + 4 * self.places).reshape(
            -1, 3, POSES + 4, GRID**2
        )
        windows = torch.cat([self.centres - 0.2, self.centres + 0.2], dim=1)
        return outputs[:, :, :POSES], windows + 0.2 * outputs[:, :, POSES:].transpose(2, 3)

    def forward(self, grids: Tensor, rois: Tensor) -> tuple[Tensor, Tensor]:
        """Puts the parts in the place of the strips, and says how surely each region is there."""
        scores, boxes = self.activations(grids)
        picks = (_SHARPNESS * scores).flatten(2).softmax(dim=2).reshape(-1, 3, POSES, GRID**2).sum(dim=2)
        starts, ends = (picks[..., None] * boxes).sum(dim=2).split(2, dim=2)
        starts = starts.clamp(0.0, 0.98)
        fractions = torch.cat([starts, (starts + (ends - starts).clamp(min=0.02)).clamp(max=1.0)], dim=2)
        corner, extent = rois[:, :1, 1:3], rois[:, :1, 3:] - rois[:, :1, 1:3]
        parts = torch.cat([corner, corner], dim=2) + fractions * torch.cat([extent, extent], dim=2)
        parts = torch.cat([rois[:, 1:4, :1], parts], dim=2)
        absence = with_absence(scores).softmax(dim=2)[:, :, -1]
        return torch.cat([rois[:, :1], parts, rois[:, 4:]], dim=1), 1 - nn.functional.pad(absence, (1, 1))


def with_absence(scores: Tensor) -> Tensor:
    """Each part's activations in a row, then a zero that stands for its being missing."""
    return nn.functional.pad(scores.flatten(2), (0, 1))


class PoseletRecipe:
    gradient_limit: float | None = 5.0

    def __init__(
        self, neck: Neck, poselets: Poselets, examples: Examples, encode: Step, side: int, pool: Executor
    ) -> None:
        self._neck, self._poselets = neck, poselets
        self._examples, self._encode, self._side, self._pool = examples, encode, side, pool
        self.model, self.updates = nn.ModuleList([neck, poselets]), _UPDATES
        self.optimiser: torch.optim.Optimizer = torch.optim.AdamW(self.model.parameters(), weight_decay=0.05)
        maps = self._batch(np.random.default_rng(0), 4 * _BATCH)[3:]
        for standardiser, values in zip(neck.standardisers, neck.plain(maps), strict=True):
            assert isinstance(standardiser, Standardiser)
            standardiser.fit(values)

    def learning_rate(self, update: int) -> float:
        return _LEARNING_RATE * warm_cosine(update, self.updates)

    def _example(self, seed: int) -> list[np.ndarray]:
        example = self._examples.draw(chance := np.random.default_rng(seed))
        extent, stretch = sizes(example.person), np.exp(chance.uniform(-0.2, 0.2) * np.array([1, -1]))
        sides = np.maximum(extent.max() * chance.uniform(1, _WIDEST_VIEW) * stretch, extent)
        corner = example.person[:2] - chance.random(2) * (sides - extent)
        view = clipped(np.concatenate([corner, corner + sides]), example.limits)
        outputs = self._encode(example.photo.view(view.tolist(), self._side, self._side)[None])
        return [
            relative(example.person, view),
            example.parts,
            example.poses,
            *(o[0] for o in outputs if o.ndim == 4),
        ]

    def _batch(self, chance: np.random.Generator, size: int) -> list[Tensor]:
        rows = self._pool.map(self._example, chance.integers(2**62, size=size).tolist())
        return [torch.from_numpy(np.stack(column)).float() for column in zip(*rows, strict=True)]

    def loss(self, chance: np.random.Generator) -> Tensor:
        people, parts, poses, *maps = self._batch(chance, _BATCH)
        features = self._neck(*maps)[0].permute(0, 3, 1, 2)
        grids = roi_align(features, list(people[:, None]), GRID, self._neck.side, 1, aligned=True)
        scores, boxes = self._poselets.activations(grids.permute(0, 2, 3, 1))
        is_there, parts = ~parts[..., 0].isnan(), parts.nan_to_num()[:, :, None]
        offsets = GRID / _TARGET_CELLS * (self._poselets.centres - (parts[..., :2] + parts[..., 2:]) / 2)
        near = (-offsets.square().sum(dim=-1) / 2).softmax(dim=-1) * is_there[..., None]
        wanted = nn.functional.one_hot(poses.long(), POSES)[..., None] * near[:, :, None]
        targets = torch.cat([wanted.flatten(2), ~is_there[..., None]], dim=2)
        misplaced = 3 * (1 - _iou(boxes, parts)) + 2 * (boxes - parts).abs().sum(dim=-1)
        return (
            (near * misplaced).sum(dim=2) - (targets * with_absence(scores).log_softmax(dim=2)).sum(dim=2)
        ).mean()


def _iou(first: Tensor, second: Tensor) -> Tensor:
    shared = (
        (torch.minimum(first, second)[..., 2:] - torch.maximum(first, second)[..., :2]).clamp(min=0).prod(-1)
    )
    own = [(boxes[..., 2:] - boxes[..., :2]).clamp(min=1e-3).prod(dim=-1) for boxes in (first, second)]
    return shared / (own[0] + own[1] - shared)
