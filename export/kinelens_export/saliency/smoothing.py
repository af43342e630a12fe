"""A Gaussian blur as two matrix products, which any engine does well and which can enlarge as it goes."""

import torch
from torch import Tensor, nn


class Smoothing(nn.Module):
    def __init__(self, side: int, sigma: float, enlargement: int = 1) -> None:
        """For (batch, side, side) maps, which are mirrored at their borders. `sigma` is in their cells."""
        super().__init__()
        places, cells = (torch.arange(enlargement * side) + 0.5) / enlargement, torch.arange(side) + 0.5
        images = torch.stack([cells, -cells, 2 * side - cells])
        weights = torch.exp(-0.5 * ((places[:, None, None] - images) / sigma) ** 2).sum(dim=1)
        weights[weights < 1e-6] = 0  # subnormal products are slow
        self.weights: Tensor = nn.Buffer(weights / weights.sum(dim=1, keepdim=True), persistent=False)

    def forward(self, maps: Tensor) -> Tensor:
        return self.weights @ maps @ self.weights.T
