"""The CUDA operators through the Python API, beside torchvision's."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from benchmarks.ops import cases, peers
from benchmarks.ops.measure import (
    Row,
    assert_agree,
    bandwidth_shares,
    compare,
    median_microseconds,
    seconds_of,
)
from benchmarks.ops.peers import Call
from kinelens import ops

_HEAD_START_CYCLES = 3_000_000
_cuda: Any = torch.cuda  # events and _sleep have no type annotations


def _device_microseconds(call: Call) -> float:
    """Between two events. The GPU is kept busy while the call is queued, so host time is left out."""

    def sample() -> float:
        start, end = _cuda.Event(enable_timing=True), _cuda.Event(enable_timing=True)
        _cuda._sleep(_HEAD_START_CYCLES)
        start.record()
        call()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3

    return median_microseconds(sample)


def _host_microseconds(call: Call, until_done: bool) -> float:
    """On the host's clock, from an idle GPU until the call returns, or until its result is ready."""

    def sample() -> float:
        _cuda.synchronize()
        return seconds_of((lambda: (call(), _cuda.synchronize())) if until_done else call)

    return median_microseconds(sample)


def _measure(name: str, ours: dict[str, Call], rivals: dict[str, Call]) -> Row:
    calls = ours | rivals
    for call in calls.values():
        call()
    return compare(
        name,
        {form: _device_microseconds(call) for form, call in ours.items()},
        {peer: _device_microseconds(call) for peer, call in rivals.items()},
        call_us={who: _host_microseconds(call, until_done=False) for who, call in calls.items()},
        call_and_wait_us={who: _host_microseconds(call, until_done=True) for who, call in calls.items()},
    )


def _box_rows(bandwidth: float) -> Iterator[Row]:
    # These two are far larger than the GPU's cache, so they show the share of the memory's own bandwidth.
    large = [
        cases.BoxCase(operator, 2048, (32, 256, 100, 152), box_scale=0.3)
        for operator in ("roi_pool", "roi_align")
    ]
    for case in cases.BOX_CASES + large:
        features, boxes = case.data()
        planar, regions = torch.from_numpy(features).cuda(), torch.from_numpy(boxes).cuda()
        layouts = {"channels_last": planar.contiguous(memory_format=torch.channels_last), "nchw": planar}
        ours: dict[str, Call] = {
            layout: functools.partial(getattr(ops, case.operator), maps, regions, *case.arguments)
            for layout, maps in layouts.items()
        }
        # In float16 torchvision also rounds its coordinates, so results are compared with its float32 ones.
        wanted = peers.torchvision_pooling(case, features.astype(np.float32, copy=False), boxes, "cuda")()
        for call in ours.values():
            tolerance = 0 if case.operator == "roi_pool" else 2e-4 if case.dtype == "float32" else 2e-3
            assert_agree(call(), wanted, tolerance)
        row = _measure(
            case.name, ours, {"torchvision": peers.torchvision_pooling(case, features, boxes, "cuda")}
        )
        yield row | {
            "bandwidth_share": bandwidth_shares(case.least_bytes(boxes), row["kinelens_us"], bandwidth)
        }


def _both_forms(operator: Any, case: cases.SegmentCase, *arguments: float) -> dict[str, Call]:
    segments, scores, labels = (
        None if array is None else torch.from_numpy(array).cuda() for array in case.data()
    )
    call = functools.partial(operator, segments, scores, *arguments, labels=labels, max_output=case.cap)
    return {"exact_length": call, "padded": functools.partial(call, padded=True)}


def _segment_rows() -> Iterator[Row]:
    for case in cases.HARD_CASES:
        ours, rival = (
            _both_forms(ops.temporal_nms, case, cases.IOU_THRESHOLD),
            peers.torchvision_nms(case, "cuda"),
        )
        assert_agree(ours["exact_length"](), rival(), 0)
        yield _measure(f"nms, {case.name}", ours, {"torchvision": rival})
    for case in cases.SOFT_CASES:
        ours = _both_forms(ops.soft_temporal_nms, case)
        assert_agree(ours["exact_length"](), peers.plain_soft_nms(case, stop_at_cap=True)(), 1e-5)
        yield _measure(f"soft-nms, {case.name}", ours, {})


def run() -> Row:
    source, target = torch.rand(2, 2**27, device="cuda")
    bandwidth = 2 * source.nbytes / (_device_microseconds(lambda: target.copy_(source)) * 1e-6)
    return {
        "gpu": _cuda.get_device_name(),
        "copy_bandwidth_gb_per_s": round(bandwidth / 1e9),
        "empty_interval_us": _device_microseconds(lambda: None),
        "rows": [*_box_rows(bandwidth), *_segment_rows()],
    }
