"""Anchors over several scales, ranked from their own and a wider window, then thinned by NMS."""

import numpy as np
from numpy.typing import NDArray

from kinelens import ops

ANCHOR_SECONDS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
CONTEXT_SCALE = 2
_SAMPLES = 8
_CONTRAST_WEIGHT = 0.25

# Beyond these, more evidence does not move a boundary: plainly there, or plainly not.
_ABSENT, _PRESENT = -6.0, 2.0
# Evidence in one frame is off by about this much, and frames closer in time than this err together.
_FRAME_NOISE = 1.5
_INDEPENDENT_RATE = 2.0


def saturate(evidence: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.clip(evidence, _ABSENT, _PRESENT)


def uncertainty(rows: int, rate: float) -> float:
    """How far the mean evidence of so many rows may be off."""
    return float(_FRAME_NOISE / max(1.0, rows * min(1.0, _INDEPENDENT_RATE / rate)) ** 0.5)


def anchor_lengths(rate: float) -> list[int]:
    """In rows. One-row anchors are always there, so that NMS leaves no row uncovered."""
    return sorted({1, *(max(1, round(seconds * rate)) for seconds in ANCHOR_SECONDS)})


def best_anchors(
    levels: NDArray[np.float32], first_rows: NDArray[np.int64], rate: float
) -> list[tuple[int, int, int]]:
    """Covers each track, from its first row on, with the best anchors that do not overlap.

    `levels` is saturated evidence, (rows, tracks). Returns (track, start, end), sorted.
    """
    lengths = [length for length in anchor_lengths(rate) if length <= len(levels)]
    counts = [len(levels) - length + 1 for length in lengths]
    starts = np.concatenate([np.arange(count) for count in counts])
    anchors = np.stack([starts, starts + np.repeat(lengths, counts)], axis=1)
    doubt = np.repeat([uncertainty(length, rate) for length in lengths], counts)
    ranks = _rank(levels, anchors.astype(np.float64)) - doubt[:, None]

    anchor_ids, tracks = np.nonzero(starts[:, None] >= first_rows)
    candidates = anchors[anchor_ids]
    kept = ops.temporal_nms(candidates.astype(np.float64), ranks[anchor_ids, tracks], 0.0, labels=tracks)
    return sorted(zip(tracks[kept].tolist(), *candidates[kept].T.tolist(), strict=True))


def _rank(levels: NDArray[np.float32], anchors: NDArray[np.float64]) -> NDArray[np.float32]:
    """An anchor is as good as its weakest part, and better the more it stands out from its context."""
    # Pooling gives zeros outside the timeline; after this shift they read as "absent".
    features = levels - np.float32(_ABSENT)
    centres = anchors.mean(axis=1, keepdims=True)
    inside = ops.temporal_roi_pool(features, anchors, _SAMPLES, "mean")
    context = ops.temporal_roi_pool(features, centres + CONTEXT_SCALE * (anchors - centres), _SAMPLES, "mean")
    # The context window holds the anchor too, which dilutes the difference by this factor.
    contrast = (inside.mean(axis=1) - context.mean(axis=1)) * CONTEXT_SCALE / (CONTEXT_SCALE - 1)
    ranks: NDArray[np.float32] = inside.min(axis=1) + _CONTRAST_WEIGHT * contrast
    return ranks
