"""The MIT saliency benchmark's metrics (Bylinskii et al. 2019), as its MATLAB code defines them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kinelens.evaluation.saliency.truth import Points, Truth

_Values = NDArray[np.float64]
NAMES = {
    "auc_judd": "AUC-Judd",
    "auc_borji": "AUC-Borji",
    "sauc": "sAUC",
    "nss": "NSS",
    "cc": "CC",
    "sim": "SIM",
    "kl": "KL",
}
_EPSILON = 2.220446049250313e-16
_SPLITS, _STEP, _JITTER = 100, 0.1, 1e-7
_CENTRE_SPREAD = 0.23


def centre_prior(height: int, width: int) -> _Values:
    """A Gaussian that is stretched with the image."""
    down, across = (
        np.exp(-0.5 * (((np.arange(n) + 0.5) / n - 0.5) / _CENTRE_SPREAD) ** 2) for n in (height, width)
    )
    return np.outer(down, across)


def measure(
    predicted: NDArray[np.floating], truth: Truth, others: Sequence[Points], seed: int
) -> dict[str, float]:
    """All that the truth allows. `others` are the fixations on some other images, for the shuffled AUC."""
    values, density = (np.asarray(array, np.float64).ravel() for array in (predicted, truth.density))
    figures, scaled, standard = {}, _unit_range(values), _standardised(values)
    if truth.fixations is not None:
        chance, fixated = np.random.default_rng(seed), _pixels(truth.fixations, predicted.shape)
        figures["auc_judd"] = _judd(scaled + _JITTER * chance.random(len(values)), fixated)
        figures["auc_borji"] = _stepped_auc(scaled[fixated], chance.choice(scaled, (_SPLITS, len(fixated))))
        if others:
            elsewhere = scaled[_pixels(np.concatenate(others), predicted.shape)]
            drawn = chance.permuted(np.tile(elsewhere, (_SPLITS, 1)), axis=1)[:, : len(fixated)]
            figures["sauc"] = _stepped_auc(scaled[fixated], drawn)
        figures["nss"] = standard[fixated].mean()
    shares, wanted = _shares(values), _shares(density)
    figures["cc"] = (standard * _standardised(density)).sum() / max(len(values) - 1, 1)
    figures["sim"] = np.minimum(_shares(scaled), _shares(_unit_range(density))).sum()
    figures["kl"] = (wanted * np.log(_EPSILON + wanted / (shares + _EPSILON))).sum()
    return {name: float(value) for name, value in figures.items()}


def _pixels(fractions: Points, shape: tuple[int, ...]) -> NDArray[np.intp]:
    """A pixel counts once, however often it was fixated."""
    columns, rows = (fractions * shape[::-1]).astype(np.intp).T
    return np.unique(rows * shape[1] + columns)


def _unit_range(values: _Values) -> _Values:
    return np.asarray((values - values.min()) / (np.ptp(values) or 1))


def _standardised(values: _Values) -> _Values:
    return np.asarray((values - values.mean()) / values.std(ddof=1)) if np.ptp(values) else 0 * values


def _shares(values: _Values) -> _Values:
    return values / values.sum() if values.any() else np.full_like(values, 1 / len(values))


def _area(false_rates: _Values, true_rates: _Values) -> float:
    """The mean under each row's curve, from (0, 0) to (1, 1)."""
    ends = ((0, 0), (1, 1))
    across, up = (np.pad(np.atleast_2d(r), ends, constant_values=(0, 1)) for r in (false_rates, true_rates))
    return float((np.diff(across) * (up[:, 1:] + up[:, :-1]) / 2).sum(axis=1).mean())


def _judd(values: _Values, fixated: NDArray[np.intp]) -> float:
    hits, count = np.arange(1, len(fixated) + 1), len(values)
    above = count - np.searchsorted(np.sort(values), np.sort(values[fixated])[::-1])
    return _area((above - hits) / max(count - len(fixated), 1), hits / len(fixated))


def _stepped_auc(positives: _Values, negatives: _Values) -> float:
    """`negatives` has a row for each draw."""
    thresholds = _STEP * np.arange(10, -1, -1)
    return _area(
        (negatives[:, :, None] >= thresholds).mean(axis=1), (positives[:, None] >= thresholds).mean(axis=0)
    )
