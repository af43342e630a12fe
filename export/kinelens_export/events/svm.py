"""A linear SVM for each event against the rest, with out-of-fold margins to learn the fusion from."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from sklearn.svm import LinearSVC
from torch import Tensor, nn

from kinelens.evaluation.ranking import mean_ap

# For vectors that are centred, and then of unit length on average. The first wins a tie.
_COSTS = (0.25, 0.05, 1.0)


class Opinion(NamedTuple):
    weights: Tensor
    """(width + 1, labels): the biases come last."""
    held_out: Tensor
    """The margins of the photos in the trusted folds, from weights that never saw them."""


def fit_svm(vectors: Tensor, truth: Tensor, folds: Tensor, trusted: Sequence[int]) -> Opinion:
    """`vectors` is (copies, photos, width). C is the one with the best mAP on the `trusted` folds."""
    copies, photos, _ = vectors.shape
    rows = vectors.flatten(0, 1) - (mean := vectors.mean(dim=(0, 1)))
    scale = (torch.linalg.vector_norm(rows) / len(rows) ** 0.5).clamp(min=1e-6)
    rows, widen = _compact(rows.div_(scale))
    labels, checked = int(truth.max()) + 1, torch.isin(folds, torch.tensor(trusted))

    def solve(used: Tensor, cost: float) -> Tensor:
        machine = LinearSVC(C=cost / copies, dual=True, tol=0.01, random_state=0)
        machine.fit(rows[used.repeat(copies)].numpy(), truth[used].repeat(copies).numpy())
        own = torch.vstack([torch.from_numpy(machine.coef_.T), torch.from_numpy(machine.intercept_)]).float()
        weights = torch.zeros(len(own), labels)
        weights[-1] = -1
        weights[:, machine.classes_] = torch.hstack([-own, own]) if len(machine.classes_) == 2 else own
        return weights

    def held_out(cost: float) -> Tensor:
        margins = torch.zeros(photos, labels)
        for unseen in (folds == fold for fold in trusted):
            if unseen.any() and len(truth[~unseen].unique()) > 1:
                margins[unseen] = applied(solve(~unseen, cost), rows[:photos][unseen])
        return margins[checked]

    tried, wanted = {cost: held_out(cost) for cost in _COSTS}, nn.functional.one_hot(truth)[checked]
    best = max(tried, key=lambda cost: mean_ap(tried[cost], wanted) or 0)
    weights = solve(torch.ones(photos, dtype=torch.bool), best)
    own = widen(weights[:-1]) / scale
    return Opinion(torch.vstack([own, weights[-1] - mean @ own]), tried[best])


def applied(weights: Tensor, vectors: Tensor) -> Tensor:
    return vectors @ weights[:-1] + weights[-1]


def _compact(rows: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """Rows with the same inner products but no wider than they are many, and the way back for weights."""
    if rows.shape[1] <= len(rows):
        return rows, lambda weights: weights
    products = (rows @ rows.T).double()
    products.diagonal().add_(1e-3)
    factor = torch.linalg.cholesky(products)
    return (
        factor.float(),
        lambda w: rows.T @ torch.linalg.solve_triangular(factor.T, w.double(), upper=True).float(),
    )
