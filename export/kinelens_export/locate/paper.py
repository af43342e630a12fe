"""The Temporal Context Network as published. docs/locate.md lists where it departs from the paper."""

import torch
from torch import Tensor, nn

from kinelens.tasks.locate.tcn.paper import RANKER_SAMPLES

_TAPS, _POOL = 5, 3
_RANKER_UNITS = 500


class Embedding(nn.Module):
    """Learns nothing: it is where the projection of the features is stored."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.embed = nn.Linear(channels, width).requires_grad_(False)
        nn.init.eye_(self.embed.weight)
        nn.init.zeros_(self.embed.bias)

    def forward(self, steps: Tensor) -> tuple[Tensor]:
        return (self.embed(steps),)


class Ranker(nn.Module):
    """Samples of an anchor and of the scale above it, to the probability that the anchor fits an event."""

    def __init__(self, width: int) -> None:
        super().__init__()
        # Each branch has one temporal filter, which all channels share.
        self.filters = nn.Parameter(nn.init.xavier_uniform_(torch.empty(2, _TAPS)))
        self.biases = nn.Parameter(torch.zeros(2, 1, 1))
        length = RANKER_SAMPLES - _TAPS - _POOL + 2
        self.first, self.second = nn.Linear(2 * length * width, _RANKER_UNITS), nn.Linear(_RANKER_UNITS, 2)
        for layer in (self.first, self.second):
            nn.init.xavier_uniform_(layer.weight)

    def logits(self, pairs: Tensor) -> Tensor:
        # As banded matrices, which are far faster than convolutions of one channel.
        filtered = (_banded(self.filters, RANKER_SAMPLES) @ pairs + self.biases).relu()
        pooled = _banded(torch.full((_POOL,), 1 / _POOL), filtered.shape[2]) @ filtered
        # No activation stands between the two layers, so their product does the same for less.
        weight = self.second.weight @ self.first.weight
        return nn.functional.linear(pooled.flatten(1), weight, self.second(self.first.bias))

    def forward(self, pairs: Tensor) -> tuple[Tensor]:
        return (self.logits(pairs).softmax(dim=1)[:, 1],)


class Classifier(nn.Module):
    """Bilinear pooling of a segment's samples, to a probability for each label and then the background."""

    def __init__(self, width: int, labels: int) -> None:
        super().__init__()
        self.layer = nn.Linear(width * width, labels + 1)

    def logits(self, samples: Tensor) -> Tensor:
        # The paper's features are scores. Products of centred ones could not tell z from -z.
        positive = samples.relu()
        rooted = nn.functional.normalize((positive.mT @ positive).flatten(1).sqrt(), dim=1)
        return torch.as_tensor(self.layer(rooted))

    def forward(self, samples: Tensor) -> tuple[Tensor]:
        return (self.logits(samples).softmax(dim=1),)


def _banded(taps: Tensor, length: int) -> Tensor:
    """The matrix that slides `taps`, (..., count), along `length` samples, with no padding."""
    spare = length - taps.shape[-1]
    return torch.stack([nn.functional.pad(taps, (row, spare - row)) for row in range(spare + 1)], dim=-2)
