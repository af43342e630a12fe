"""Local features: a map's cells, normalised in two ways, whitened and encoded as Fisher vectors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from kinelens_export.vectors import signed_root

_DIMENSIONS, _COMPONENTS = 64, 256
_MOST_CELLS, _CELLS_A_COMPONENT = 40_000, 40
_EM_STEPS = 25
_LEAST_VARIANCE = 0.01
# A component that no cell is near would otherwise have its rounding errors blown up to unit length.
LEAST_BLOCK_NORM = 1e-3
LEAST_PEAK = 1e-6


@dataclass(frozen=True)
class FisherShape:
    channels: int
    dimensions: int
    components: int

    @property
    def length(self) -> int:
        """Two normalisations, each with first- and second-order blocks."""
        return 4 * self.dimensions * self.components


def normalised_cells(maps: Tensor) -> list[Tensor]:
    """Over the channels of each cell, and over the cells of each channel. Transformers' values have signs."""
    cells = maps.flatten(1, 2)
    return [cells / cells.abs().amax(dim=axis, keepdim=True).clamp(min=LEAST_PEAK) for axis in (2, 1)]


class Codebook(nn.Module):
    """A whitening PCA and a Gaussian mixture with diagonal covariances."""

    def __init__(self, shape: FisherShape) -> None:
        super().__init__()
        self.whiten = nn.Linear(shape.channels, shape.dimensions)
        self.priors: Tensor = nn.Buffer(torch.ones(shape.components) / shape.components)
        self.means: Tensor = nn.Buffer(torch.zeros(shape.components, shape.dimensions))
        self.variances: Tensor = nn.Buffer(torch.ones(shape.components, shape.dimensions))

    @torch.no_grad()
    def fit(self, cells: Tensor, seed: int) -> None:
        # Only training needs scikit-learn, and it is slow to import.
        from sklearn.decomposition import PCA
        from sklearn.mixture import GaussianMixture

        pca = PCA(self.whiten.out_features, svd_solver="covariance_eigh").fit(cells.double().numpy())
        # Maps can have dead channels, and whitening must not magnify what is only rounding.
        spreads = np.sqrt(pca.explained_variance_.clip(min=max(1e-4 * pca.explained_variance_[0], 1e-8)))
        self.whiten.weight[:] = torch.from_numpy(pca.components_ / spreads[:, None])
        self.whiten.bias[:] = -self.whiten.weight @ torch.from_numpy(pca.mean_).float()
        mixture = GaussianMixture(
            len(self.priors),
            covariance_type="diag",
            reg_covar=_LEAST_VARIANCE,
            max_iter=_EM_STEPS,
            tol=0.02,
            random_state=seed,
        ).fit(self.whiten(cells).double().numpy())
        self.priors[:] = torch.from_numpy(mixture.weights_).clamp(min=1 / len(cells))
        self.means[:], self.variances[:] = (
            torch.from_numpy(mixture.means_),
            torch.from_numpy(mixture.covariances_),
        )

    def gradients(self, points: Tensor) -> Tensor:
        """(batch, points, dimensions) to (batch, components, 2 x dimensions), in matrix products."""
        means, precisions, squares = self.means, 1 / self.variances, points * points
        offsets = self.priors.log() - (means * means * precisions + self.variances.log()).sum(dim=1) / 2
        logits = points @ (means * precisions).T - squares @ (precisions / 2).T + offsets
        shares = logits.softmax(dim=2).transpose(1, 2)
        counts, sums = shares.sum(dim=2, keepdim=True), shares @ points
        first = sums - counts * means
        second = (shares @ squares - (sums + first) * means) * precisions - counts
        scale = 1 / (points.shape[1] * self.priors.sqrt()[:, None])
        return torch.cat([first * (precisions.sqrt() * scale), second * (scale / math.sqrt(2))], dim=2)

    def forward(self, cells: Tensor) -> Tensor:
        blocks = nn.functional.normalize(self.gradients(self.whiten(cells)), dim=2, eps=LEAST_BLOCK_NORM)
        return nn.functional.normalize(signed_root(blocks.flatten(1)), dim=1)


class FisherEncoder(nn.Module):
    """Channels-last maps to unit vectors."""

    def __init__(self, shape: FisherShape) -> None:
        super().__init__()
        self.shape, self.codebooks = shape, nn.ModuleList(Codebook(shape) for _ in range(2))

    @classmethod
    def fitted(cls, maps: Sequence[Tensor], seed: int) -> "FisherEncoder":
        """On these maps of one picture each. With few cells there are fewer components."""
        kinds = [torch.cat(own, dim=1)[0] for own in zip(*map(normalised_cells, maps), strict=True)]
        rows = torch.from_numpy(np.random.default_rng(seed).permutation(len(kinds[0]))[:_MOST_CELLS])
        count, channels = len(rows), kinds[0].shape[1]
        components = max(1, min(_COMPONENTS, count // _CELLS_A_COMPONENT))
        encoder = cls(FisherShape(channels, min(_DIMENSIONS, channels, count), components))
        for codebook, cells in zip(encoder.codebooks, kinds, strict=True):
            assert isinstance(codebook, Codebook)
            codebook.fit(cells[rows], seed)
        return encoder.requires_grad_(False)

    def forward(self, maps: Tensor) -> Tensor:
        pairs = zip(self.codebooks, normalised_cells(maps), strict=True)
        return torch.cat([codebook(cells) for codebook, cells in pairs], dim=1) / math.sqrt(2)
