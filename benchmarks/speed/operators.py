"""Each operator on a small and a large job, on one thread. `make bench-ops` has many more shapes."""

import functools
from collections.abc import Iterator

import numpy as np
import torch

from benchmarks.ops import cpu, peers
from benchmarks.ops.cases import BoxCase, SegmentCase
from benchmarks.ops.measure import Row
from kinelens import ops

_MAPS = ((1, (1, 96, 8, 10)), (100, (1, 256, 135, 240)))
_BOXES = [
    BoxCase(operator, boxes, shape, box_scale=1 if boxes == 1 else 0.3)
    for operator in ("roi_pool", "roi_align")
    for boxes, shape in _MAPS
]
_BINS = 4


def _other_rows() -> Iterator[Row]:
    for count in (30, 5000):
        segments, scores, _ = SegmentCase(count).data()
        rows = np.random.default_rng(0).standard_normal((count // 5 + 64, 96), np.float32)
        pool = functools.partial(ops.temporal_roi_pool, rows, segments, _BINS, "mean", threads=1)
        rivals = {"PyTorch": peers.pytorch_means(rows, segments, _BINS)}
        yield cpu.row_of(f"temporal_roi_pool, {count} segments", {"numpy": pool}, rivals, 2e-3)
        kept = ops.temporal_nms(segments, scores, 0.5)
        vote = functools.partial(ops.vote_boundaries, segments, scores, kept, 0.7, threads=1)
        rivals = {"PyTorch": peers.pytorch_votes(segments, scores, kept, 0.7)}
        yield cpu.row_of(f"vote_boundaries, {count} segments", {"numpy": vote}, rivals, 1e-3)


@torch.inference_mode()
def measure() -> list[Row]:
    torch.set_num_threads(1)
    return [
        *cpu.box_rows(_BOXES, 1, cpu.copy_bandwidth()),
        *cpu.hard_rows([SegmentCase(30), SegmentCase(30_000)]),
        *cpu.soft_rows([SegmentCase(30), SegmentCase(5000, cap=200)]),
        *_other_rows(),
    ]
