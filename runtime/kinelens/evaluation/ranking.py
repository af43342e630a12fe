"""PASCAL VOC's average precision, from 2010 on. All figures are fractions."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def average_precision(scores: ArrayLike, right: ArrayLike, positives: int) -> float:
    """The area under the envelope of precision. Tied scores are taken together, so their order is no help."""
    order = np.argsort(-np.asarray(scores, np.float64))
    ranked, hits = np.asarray(scores)[order], np.cumsum(np.asarray(right, bool)[order])
    ends = np.flatnonzero(np.append(ranked[1:] != ranked[:-1], True)[: len(ranked)])
    envelope = np.maximum.accumulate((hits[ends] / (ends + 1))[::-1])[::-1]
    return float(np.diff(hits[ends], prepend=0) @ envelope / positives)


def label_ap(scores: NDArray[np.float64], truth: NDArray[np.float64]) -> float:
    """Of one label. A NaN truth is unspecified, and a NaN score is that of something that was not found."""
    ranked = ~np.isnan(truth + scores)
    return average_precision(scores[ranked], truth[ranked], int(np.nansum(truth)))


def mean_ap(scores: ArrayLike, truth: ArrayLike) -> float | None:
    """Over the columns that hold for some row."""
    pairs = zip(np.asarray(scores, np.float64).T, np.asarray(truth, np.float64).T, strict=True)
    aps = [label_ap(own, wanted) for own, wanted in pairs if np.nansum(wanted)]
    return float(np.mean(aps)) if aps else None
