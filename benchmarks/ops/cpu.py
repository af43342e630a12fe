"""The CPU operators through the Python API, with as many threads as the peers get."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnxruntime
import torch

from benchmarks.ops import cases, peers
from benchmarks.ops.measure import Row, assert_agree, bandwidth_shares, compare, wall_microseconds
from benchmarks.ops.peers import Call
from kinelens import ops


def _time_agreeing(calls: Mapping[str, Call], wanted: Any, tolerance: float) -> dict[str, float]:
    times = {}
    for name, call in calls.items():
        assert_agree(call(), wanted, tolerance)  # also the warm-up
        times[name] = wall_microseconds(call)
    return times


def row_of(name: str, ours: Mapping[str, Call], rivals: Mapping[str, Call], tolerance: float) -> Row:
    wanted = ours["numpy"]()
    return compare(name, _time_agreeing(ours, wanted, 0), _time_agreeing(rivals, wanted, tolerance))


def copy_bandwidth() -> float:
    source, target = torch.rand(2**27), torch.rand(2**27)
    return 2 * source.nbytes / (wall_microseconds(lambda: target.copy_(source)) * 1e-6)


def box_rows(every: Sequence[cases.BoxCase], threads: int, bandwidth: float) -> Iterator[Row]:
    for case in every:
        features, boxes = case.data()
        operator = getattr(ops, case.operator)
        ours: dict[str, Call] = {
            layout: functools.partial(operator, maps, boxes, *case.arguments, threads=threads)
            for layout, maps in (("channels_last", cases.channels_last(features)), ("nchw", features))
        }
        wanted = ours["nchw"]()
        tolerance = 0 if case.operator == "roi_pool" else 1e-4 if case.dtype == "float32" else 2e-3
        own_times = _time_agreeing(ours, wanted, tolerance)
        # On the CPU the peers are faster and more exact in float32, so they always get that.
        features = features.astype(np.float32, copy=False)
        rivals = {
            "torchvision": peers.torchvision_pooling(case, features, boxes, "cpu"),
            **{
                engine: peers.onnx_pooling(engine, case, features, boxes, threads) for engine in peers.ENGINES
            },
        }
        peer_times = _time_agreeing(rivals, wanted, tolerance)
        del rivals  # ONNX Runtime's threads spin until its session is closed
        shares = bandwidth_shares(case.least_bytes(boxes), own_times, bandwidth)
        yield compare(case.name, own_times, peer_times, bandwidth_share=shares)


def hard_rows(every: Sequence[cases.SegmentCase]) -> Iterator[Row]:
    for case in every:
        segments, scores, labels = case.data()
        options: dict[str, Any] = {
            "iou_threshold": cases.IOU_THRESHOLD,
            "labels": labels,
            "max_output": case.cap,
        }
        ours: dict[str, Call] = {
            form: functools.partial(
                ops.temporal_nms, convert(segments), convert(scores), **options, threads=1
            )
            for form, convert in (("numpy", np.asarray), ("torch", torch.as_tensor))
        }
        rivals = (
            {} if labels is not None else {engine: peers.onnx_nms(engine, case) for engine in peers.ENGINES}
        )
        if not case.cap:  # torchvision has no cap: it takes as long as in the case without one
            rivals["torchvision"] = peers.torchvision_nms(case, "cpu")
        wanted, loose = ours["numpy"](), {}
        if openvino := rivals.pop("openvino", None):
            # It rounds otherwise at the threshold, so a few segments in ten thousand differ.
            assert len(np.setxor1d(openvino(), wanted)) <= len(wanted) / 500
            loose["openvino"] = wall_microseconds(openvino)
        own_times, peer_times = _time_agreeing(ours, wanted, 0), _time_agreeing(rivals, wanted, 0)
        yield compare(f"nms, {case.name}", own_times, peer_times | loose)


def soft_rows(every: Sequence[cases.SegmentCase]) -> Iterator[Row]:
    for case in every:
        segments, scores, _ = case.data()
        call = functools.partial(ops.soft_temporal_nms, segments, scores, max_output=case.cap, threads=1)
        rivals = {"plain loop": peers.plain_soft_nms(case, stop_at_cap=False)}
        if case.cap:
            rivals["plain loop stopped at the cap"] = peers.plain_soft_nms(case, stop_at_cap=True)
        yield row_of(f"soft-nms, {case.name}", {"numpy": call}, rivals, 1e-5)


def run(threads: int) -> Row:
    torch.set_num_threads(threads)
    bandwidth = copy_bandwidth()
    rows = list(box_rows(cases.BOX_CASES, threads, bandwidth))
    if threads == 1:  # on one video no NMS here, ours or a peer's, uses a second thread
        rows += [*hard_rows(cases.HARD_CASES), *soft_rows(cases.SOFT_CASES)]
    return {
        "onnxruntime": onnxruntime.__version__,
        "instruction_set": ops.build_info().instruction_set,
        "threads": threads,
        "copy_bandwidth_gb_per_s": round(bandwidth / 1e9, 1),
        "rows": rows,
    }
