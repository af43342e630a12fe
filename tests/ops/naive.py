"""Slow, obvious versions of the operators, written from the manual and sharing nothing with the kernels."""

import math
from fractions import Fraction

import numpy as np


def temporal_roi_pool(features, segments, samples, mode):
    """In exact fractions, on a timeline that is really padded with zeros."""
    rows = features.astype(np.float64)

    def row(index):
        return rows[index] if 0 <= index < len(rows) else np.zeros(rows.shape[1])

    def pool(begin, end):
        centre = (begin + end) / 2
        if mode == "nearest" or (mode != "linear" and begin == end):
            return row(math.floor(centre))
        if mode == "linear":
            before = math.floor(centre - Fraction(1, 2))
            share = float(centre - Fraction(1, 2) - before)
            return (1 - share) * row(before) + share * row(before + 1)
        covered = range(math.floor(begin), math.ceil(end))
        if mode == "max":
            return np.max([row(index) for index in covered], axis=0)
        return sum(row(i) * float((min(end, i + 1) - max(begin, i)) / (end - begin)) for i in covered)

    pooled = np.zeros((len(segments), samples, rows.shape[1]))
    for index, (start, end) in enumerate(segments.tolist()):
        step = (Fraction(end) - Fraction(start)) / samples
        for sample in range(samples):
            pooled[index, sample] = pool(
                Fraction(start) + sample * step, Fraction(start) + (sample + 1) * step
            )
    return pooled


def _in_arithmetic_type(segments, scores):
    single = segments.dtype == np.float32 and scores.dtype != np.float64
    dtype = np.float32 if single else np.float64
    return segments.astype(dtype), scores.astype(dtype), dtype


def _ious(segments, index, labels=None, groups=None):
    starts, ends = segments.T
    shared = np.minimum(ends, ends[index]) - np.maximum(starts, starts[index])
    union = (ends[index] - starts[index]) + (ends - starts) - shared
    related = shared > 0
    for ids in (labels, groups):
        if ids is not None:
            related &= ids == ids[index]
    return np.divide(shared, union, out=np.zeros_like(shared), where=related)


def _each_video(count, groups):
    return [np.ones(count, bool)] if groups is None else [groups == group for group in np.unique(groups)]


def temporal_nms(segments, scores, iou_threshold, labels=None, groups=None, max_output=None):
    segments, scores, dtype = _in_arithmetic_type(segments, scores)
    kept = []
    for alive in _each_video(len(scores), groups):
        picks = []
        for index in np.argsort(-scores, kind="stable"):
            if alive[index]:
                picks.append(index)
                alive &= ~(_ious(segments, index, labels) > dtype(iou_threshold))
        kept += picks[:max_output]
    return np.array(kept, np.int64)


def soft_temporal_nms(
    segments,
    scores,
    method="gaussian",
    sigma=0.5,
    iou_threshold=None,
    min_score=0.001,
    labels=None,
    groups=None,
    max_output=None,
):
    segments, scores, dtype = _in_arithmetic_type(segments, scores)
    picks = []
    for alive in _each_video(len(scores), groups):
        current, found = scores.copy(), []
        while (alive := alive & (current >= dtype(min_score))).any() and len(found) != max_output:
            index = np.argmax(np.where(alive, current, -np.inf))
            found.append((index, current[index]))
            alive[index] = False
            ious = _ious(segments, index, labels)
            weights = np.exp(-(ious**2) / dtype(sigma)) if method == "gaussian" else 1 - ious
            current = np.where(ious > dtype(iou_threshold or 0), current * weights, current)
        picks += found
    return np.array([index for index, _ in picks], np.int64), np.array([score for _, score in picks], dtype)


def vote_boundaries(segments, scores, kept, iou_threshold=0.75, labels=None, groups=None):
    segments, scores, dtype = _in_arithmetic_type(segments, scores)
    voted = np.zeros((len(kept), 2), dtype)
    for place, index in enumerate(kept):
        if index >= 0:
            ious = _ious(segments, index, labels, groups)
            weights = np.where(ious >= dtype(iou_threshold), ious.astype(np.float64) * scores.clip(0), 0)
            voted[place] = weights @ segments / weights.sum() if weights.any() else segments[index]
    return voted
