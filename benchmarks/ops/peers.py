"""The peers, each as a call with its input already in the form that it likes best."""

import ctypes
import functools
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
from numpy.typing import NDArray

from benchmarks.ops.cases import BINS, IOU_THRESHOLD, BoxCase, Floats, SegmentCase
from benchmarks.speed.engines import openvino_core

Call = Callable[[], Any]
ENGINES = ("onnxruntime", "openvino")


def torchvision_pooling(case: BoxCase, features: NDArray[Any], boxes: Floats, device: str) -> Call:
    maps = torch.from_numpy(features).to(device)
    return functools.partial(
        getattr(torchvision.ops, case.operator), maps, torch.from_numpy(boxes).to(maps), *case.arguments
    )


def _unit_height_boxes(segments: Floats) -> Floats:
    return np.insert(segments, [1, 2], [0, 1], axis=1)


def torchvision_nms(case: SegmentCase, device: str) -> Call:
    segments, scores, labels = case.data()
    tensors = [torch.from_numpy(array).to(device) for array in (_unit_height_boxes(segments), scores)]
    if labels is None:
        call = functools.partial(torchvision.ops.nms, *tensors, IOU_THRESHOLD)
    else:
        classes = torch.from_numpy(labels).to(device)
        call = functools.partial(torchvision.ops.batched_nms, *tensors, classes, IOU_THRESHOLD)
    return (lambda: call()[: case.cap]) if case.cap else call


def _onnx_node(
    engine: str, operator: str, inputs: dict[str, NDArray[Any]], result: type, threads: int, **attributes: Any
) -> Call:
    import onnxruntime
    from onnx import helper

    def value(name: str, dtype: Any, shape: tuple[int, ...] | None) -> Any:
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)

    graph = helper.make_graph(
        [helper.make_node(operator, list(inputs), ["result"], **attributes)],
        operator,
        [value(name, array.dtype, array.shape) for name, array in inputs.items()],
        [value("result", result, None)],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    if engine == "openvino":
        settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
        compiled = openvino_core().compile_model(
            openvino_core().read_model(model.SerializeToString()), "CPU", settings
        )
        request, values = (
            compiled.create_infer_request(),
            {own.any_name: inputs[own.any_name] for own in compiled.inputs},
        )
        return lambda: request.infer(values, share_inputs=True, share_outputs=True)[0]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return lambda: session.run(["result"], inputs)[0]


def onnx_pooling(engine: str, case: BoxCase, features: Floats, boxes: Floats, threads: int) -> Call:
    if case.operator == "roi_pool":
        return _onnx_node(
            engine,
            "MaxRoiPool",
            {"x": features, "boxes": boxes},
            np.float32,
            threads,
            pooled_shape=[BINS] * 2,
        )
    return _onnx_node(
        engine,
        "RoiAlign",
        {"x": features, "boxes": boxes[:, 1:].copy(), "images": boxes[:, 0].astype(np.int64)},
        np.float32,
        threads,
        output_height=BINS,
        output_width=BINS,
        sampling_ratio=max(case.sampling_ratio, 0),
        coordinate_transformation_mode="output_half_pixel",
    )


def onnx_nms(engine: str, case: SegmentCase) -> Call:
    segments, scores, _ = case.data()
    inputs: dict[str, NDArray[Any]] = {
        "boxes": _unit_height_boxes(segments)[None],
        "scores": scores[None, None],
        "cap": np.array([case.cap or case.count], np.int64),
        "threshold": np.array([IOU_THRESHOLD], np.float32),
    }
    call = _onnx_node(engine, "NonMaxSuppression", inputs, np.int64, 1)
    return lambda: call()[:, 2]


def pytorch_means(rows: Floats, segments: Floats, bins: int) -> Call:
    """From running sums, for segments inside the timeline."""
    features, spans = torch.from_numpy(rows), torch.from_numpy(segments)

    def call() -> torch.Tensor:
        edges = spans[:, :1].lerp(spans[:, 1:], torch.linspace(0, 1, bins + 1))
        before, under = features.cumsum(dim=0) - features, edges.long()
        areas = before[under].addcmul_(features[under], (edges - under)[..., None])
        return areas.diff(dim=1).div_(edges.diff(dim=1)[..., None])

    return call


def pytorch_votes(segments: Floats, scores: Floats, kept: NDArray[np.int64], least_iou: float) -> Call:
    spans, weights = torch.from_numpy(segments), torch.from_numpy(scores)

    def call() -> torch.Tensor:
        own = spans[kept, None]
        shared = (own[..., 1].minimum(spans[:, 1]) - own[..., 0].maximum(spans[:, 0])).clamp_(min=0)
        ious = shared / (own.diff()[..., 0] + spans.diff()[:, 0] - shared)
        votes = ious * weights * (ious >= least_iou)
        return votes @ spans / votes.sum(dim=1, keepdim=True)

    return call


@functools.cache
def _plain_loop() -> Any:
    with tempfile.TemporaryDirectory() as folder:
        library, source = Path(folder) / "plain.so", Path(__file__).with_name("plain_soft_nms.cpp")
        subprocess.run(["c++", "-O3", "-march=native", "-shared", "-fPIC", source, "-o", library], check=True)
        function = ctypes.CDLL(str(library)).plain_soft_nms
    pointer, integer, number = ctypes.c_void_p, ctypes.c_int64, ctypes.c_float
    function.argtypes = [pointer, pointer, integer, number, number, integer, pointer, pointer]
    function.restype = integer
    return function


def plain_soft_nms(case: SegmentCase, stop_at_cap: bool) -> Call:
    """ActionFormer runs such a loop to the end and applies the cap afterwards."""
    segments, scores, _ = case.data()
    cap = case.cap or case.count

    def call() -> tuple[NDArray[np.int64], Floats]:
        indices, decayed = np.empty(case.count, np.int64), np.empty(case.count, np.float32)
        settings = (case.count, 0.5, 0.001, cap if stop_at_cap else case.count)
        picks = _plain_loop()(
            segments.ctypes.data, scores.ctypes.data, *settings, indices.ctypes.data, decayed.ctypes.data
        )
        return indices[: min(picks, cap)], decayed[: min(picks, cap)]

    return call
