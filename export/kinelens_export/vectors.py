"""Small pieces of the heads."""

import torch
from torch import Tensor


def signed_root(squares: Tensor) -> Tensor:
    # Its gradient is finite at zero. A tiny sum would do that too, but the exporter takes it for adding zero.
    return squares / squares.abs().clamp(min=1e-8).sqrt()


def noise(*shape: int) -> Tensor:
    """For a graph's reference input. Half of it is zeros, as in real maps."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).relu()
