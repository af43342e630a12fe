"""Linear classifiers for many labels at once, solved exactly, with out-of-fold scores to calibrate on."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from kinelens.evaluation.ranking import mean_ap
from kinelens_export.folds import FOLDS

_STRENGTHS = (3.0, 1.0, 0.3)
_TOLERANCE, _MOST_ITERATIONS, _NEWTON_STEPS = 1e-3, 200, 8
_USUAL_GAIN = 5.0


class Fit(NamedTuple):
    weights: Tensor
    """(features + 1, labels): the biases come last."""
    held_out: Tensor
    """Each row's scores from weights that never saw its fold."""


def solve(features: Tensor, targets: Tensor, counted: Tensor, strength: float, start: Tensor) -> Tensor:
    """Ridge regression by conjugate gradients. Each column has its own rows that are `counted`."""

    def curvature(directions: Tensor) -> Tensor:
        return features.T @ (counted * (features @ directions)) + strength * directions

    pull = features.T @ (counted * targets)
    weights, residuals = start, pull - curvature(start)
    directions, errors, enough = residuals, residuals.square().sum(0), _TOLERANCE**2 * pull.square().sum(0)
    for _ in range(_MOST_ITERATIONS):
        if (errors <= enough).all():
            break
        bent = curvature(directions)
        steps = errors / (directions * bent).sum(0).clamp(min=1e-30)
        weights, residuals = weights + steps * directions, residuals - steps * bent
        errors, previous = residuals.square().sum(0), errors
        directions = residuals + errors / previous.clamp(min=1e-30) * directions
    return weights


def solve_svm(features: Tensor, signs: Tensor, counted: Tensor, strength: float, start: Tensor) -> Tensor:
    """A squared hinge is ridge regression on the rows that are inside the margin."""
    weights, inside = start, counted
    for _ in range(_NEWTON_STEPS):
        weights = solve(features, signs, inside, strength, weights)
        inside, previous = counted * (signs * (features @ weights) < 1), inside
        if torch.equal(inside, previous):
            break
    return weights


def fit_linear(features: Tensor, truth: Tensor, folds: Tensor, copies: int, *, svm: bool) -> Fit:
    """`truth` is 1, 0 or NaN, and each person is `copies` of the rows. `features` is overwritten.

    The penalty is the one with the best cross-validated mAP.
    """
    mean = features.mean(dim=0)
    scale = (torch.linalg.vector_norm(features.sub_(mean)) / len(features) ** 0.5).clamp(min=1e-6)
    rows, labels = nn.functional.pad(features.div_(scale), (0, 1), value=1), truth.shape[1]
    # The folds are more columns, and the last group of them sees every row.
    seen = (folds[:, None] != torch.arange(FOLDS + 1)).repeat_interleave(labels, dim=1)
    signs, counted = (
        (2 * truth.nan_to_num() - 1).repeat(1, FOLDS + 1),
        seen & ~truth.isnan().repeat(1, FOLDS + 1),
    )
    weights, fits = torch.zeros(rows.shape[1], signs.shape[1]), []
    for strength in _STRENGTHS:
        weights = (solve_svm if svm else solve)(rows, signs, counted.float(), strength * copies, weights)
        held_out = (rows @ weights).unflatten(1, (FOLDS + 1, labels))[torch.arange(len(rows)), folds]
        own = weights[:-1, -labels:] / scale
        fits.append(Fit(torch.vstack([own, weights[-1, -labels:] - mean @ own]), held_out))
    return max(fits, key=lambda fit: mean_ap(fit.held_out, truth) or 0)


def cross_entropy(logits: Tensor, truth: Tensor, *, exclusive: bool) -> Tensor:
    """Summed over whatever is specified."""
    if exclusive:
        return -(truth.nan_to_num() * logits.log_softmax(dim=1)).sum()
    losses = nn.functional.binary_cross_entropy_with_logits(logits, truth.nan_to_num(), reduction="none")
    return (losses * ~truth.isnan()).sum()


def calibrate(
    margins: Tensor, hints: Tensor, truth: Tensor, *, exclusive: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """The likeliest gain on the margins, gain on another opinion, and bias for each label."""
    log_gain, trust, biases = (torch.zeros(size, requires_grad=True) for size in (1, 1, truth.shape[1]))
    optimiser = torch.optim.LBFGS([log_gain, trust, biases], max_iter=100, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimiser.zero_grad()
        logits = _USUAL_GAIN * log_gain.exp() * margins + trust * hints + biases
        # With few examples, these pull the result towards the usual one.
        pull = (
            log_gain.square()
            + trust.square()
            + (biases - biases.mean()).square().sum()
            + 0.01 * biases.mean() ** 2
        )
        (
            loss := (cross_entropy(logits, truth, exclusive=exclusive) + pull.sum()) / max(len(truth), 1)
        ).backward()
        return loss

    with torch.enable_grad():
        optimiser.step(objective)
    return _USUAL_GAIN * log_gain.detach().exp(), trust.detach(), biases.detach()
