"""A user's script, for `mypy --strict`. It is never run. An ignore that is not needed is an error there."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from typing_extensions import assert_type

import kinelens
from kinelens import Model, Result, Segment, Update, ops


def models(video: Path, frame: NDArray[np.uint8]) -> None:
    model = assert_type(kinelens.load("hall.kinelens", device="cpu", threads=2), Model)
    result = assert_type(model(video, fps=2), Result)
    assert_type(model(frame, color="bgr", boxes=[[0, 0, 8, 8]]), Result)
    assert_type(model([video, frame]), list[Result])
    assert_type(model.only("locate").with_phrases("a dog").each("archive"), Iterator[Result])
    assert_type(kinelens.find(video, ["a dog"]).segments, list[Segment])
    assert_type(result.segments[0].start, float)
    assert_type(result.frames[0].people[0].actions, dict[str, float])
    assert_type(result.saliency, NDArray[np.float32] | None)
    assert_type(next(iter(model.stream("rtsp://camera/1"))), Update)
    assert_type(kinelens.__version__, str)


def operators(features: NDArray[np.float32], segments: NDArray[np.float32]) -> None:
    ops.temporal_roi_pool(features, segments, 4, "mean", threads=1)
    assert_type(ops.build_info().cuda_architectures, tuple[str, ...])


def mistakes(model: Model, features: NDArray[np.float32]) -> None:
    kinelens.lode("hall.kinelens")  # type: ignore[attr-defined]
    kinelens.load("hall.kinelens", threads="2")  # type: ignore[arg-type]
    model("hall.mp4", rate=2)  # type: ignore[call-overload]
    ops.temporal_roi_pool(features, features, 4, "cubic")  # type: ignore[arg-type]
