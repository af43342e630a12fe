"""How much to trust each opinion: the weights under which the held-out photos' labels are likeliest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor, nn

_BIAS_SPREAD = 0.5


class Fusion(NamedTuple):
    gains: Tensor
    biases: Tensor
    logits: Tensor
    surprise: float
    """The cross-entropy, summed over the photos."""


def fuse(margins: Sequence[Tensor], usual_gains: Sequence[float], truth: Tensor) -> Fusion:
    """No gain is negative. With few photos each stays near its usual one, and the biases near zero."""
    stacked, usual, labels = (
        torch.stack(list(margins), dim=2).double(),
        torch.tensor(usual_gains),
        margins[0].shape[1],
    )
    start = torch.cat([torch.ones(len(usual)), torch.zeros(labels)]).double()

    def fused(values: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        gains, biases = usual * values[: len(usual)], _BIAS_SPREAD * values[len(usual) :]
        logits = stacked @ gains + biases
        return gains, biases, logits, nn.functional.cross_entropy(logits, truth, reduction="sum")

    @torch.enable_grad()
    def objective(guess: np.ndarray) -> tuple[float, np.ndarray]:
        values = torch.from_numpy(guess).requires_grad_(True)
        loss = fused(values)[3] + (values - start).square().sum() / 2
        return loss.item(), torch.autograd.grad(loss, values)[0].numpy()

    bounds = [(0, None)] * len(usual) + [(None, None)] * labels
    best = minimize(objective, start.numpy(), jac=True, method="L-BFGS-B", bounds=bounds).x
    gains, biases, logits, surprise = fused(torch.from_numpy(best))
    return Fusion(gains.float(), biases.float(), logits.float(), float(surprise))
