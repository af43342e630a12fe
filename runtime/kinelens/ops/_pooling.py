"""Pooling of boxes from feature maps, and of segments from timelines."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from kinelens import _kernels
from kinelens.ops._libraries import Array, Stream, as_numpy, launch, library_of

_MOST_BOXES = 1 << 24  # as in the kernels, which see a list only once it is joined


def roi_pool(
    features: Array,
    boxes: Array | Sequence[Array],
    output_size: int | tuple[int, int],
    spatial_scale: float = 1.0,
    *,
    threads: int | None = None,
    stream: Stream = None,
) -> Array:
    """Max-pool each box into a grid of bins, bit for bit as ``torchvision.ops.roi_pool`` does in float32.

    Corners are scaled and rounded half away from zero, and both are inside the box. A bin outside the map
    gives 0, and NaN features are skipped.

    Args:
        features: (N, C, H, W), float32 or float16, with any strides. Channels-last is the fastest.
        boxes: (K, 5) rows of (batch index, x0, y0, x1, y1), or a list with one (L, 4) array for each image.
            On a GPU, a box that the CPU would refuse gives zeros.
        output_size: the bins along each side, or (height, width).
        spatial_scale: feature pixels for each unit of the boxes.

    Returns:
        (K, C, height, width), with the type and the memory order of ``features``.
    """
    if isinstance(boxes, (list, tuple)):
        boxes = _join_boxes(boxes, features, stream)
    return launch(_kernels.roi_pool, stream, features, boxes, output_size, spatial_scale, threads)


def roi_align(
    features: Array,
    boxes: Array | Sequence[Array],
    output_size: int | tuple[int, int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
    *,
    threads: int | None = None,
    stream: Stream = None,
) -> Array:
    """Average bilinear samples in each bin of each box, as ``torchvision.ops.roi_align`` does.

    A sample more than a pixel outside the map counts as 0. The result and the other arguments are those of
    :func:`roi_pool`.

    Args:
        sampling_ratio: samples along each side of a bin. At 0 or less, the bin's size in pixels, rounded up.
        aligned: put pixel centres at half-integer coordinates. Otherwise they are at whole ones, and a box is
            at least one pixel wide and high.
    """
    if isinstance(boxes, (list, tuple)):
        boxes = _join_boxes(boxes, features, stream)
    return launch(
        _kernels.roi_align,
        stream,
        features,
        boxes,
        output_size,
        spatial_scale,
        sampling_ratio,
        aligned,
        threads,
    )


def temporal_roi_pool(
    features: Array,
    segments: Array,
    samples: int,
    mode: Literal["nearest", "linear", "mean", "max"] = "nearest",
    *,
    threads: int | None = None,
    stream: Stream = None,
) -> Array:
    """Cut each segment into ``samples`` equal bins, and give one row of features for each bin.

    Row i of the features covers the time [i, i + 1), and rows of zeros extend the timeline both ways.

    Args:
        features: (T, C), float32 or float16, with any strides.
        segments: (N, 2) rows of (start, end), in rows of ``features``. On a GPU, a segment that the CPU would
            refuse gives zeros.
        samples: the number of bins.
        mode: "nearest" takes the row under the bin's centre, and "linear" interpolates there between the
            centres of two rows. "mean" weighs each row by its share of the bin, and "max" covers every row
            that the bin overlaps; for both, a bin of no length takes the row that it lies in.

    Returns:
        (N, samples, C), with the type of ``features``.
    """
    return launch(_kernels.temporal_roi_pool, stream, features, segments, samples, mode, threads)


def _join_boxes(boxes: Sequence[Array], features: Array, stream: Stream) -> Array:
    """Turn one (L, 4) array for each image into (K, 5) rows. A list of rows passes through."""
    if not any(map(_is_table, boxes)):
        return boxes
    return launch(_number_boxes, stream, features, boxes)


def _is_table(entry: Array) -> bool:
    if isinstance(entry, (list, tuple)):
        return bool(entry) and hasattr(entry[0], "__len__")
    return getattr(entry, "ndim", None) == 2


def _number_boxes(_features: Array, boxes: Sequence[Array], _stream: int | None) -> Array:
    arrays = [entry if hasattr(entry, "__dlpack__") else as_numpy("boxes", entry) for entry in boxes]
    first = arrays[0]
    for image, array in enumerate(arrays):
        if array.ndim != 2 or array.shape[1] != 4:
            raise ValueError(f"boxes[{image}] must have shape (L, 4), got {tuple(array.shape)}")
        if type(array) is not type(first):
            raise ValueError(f"boxes[{image}] is a {type(array).__name__}, unlike boxes[0]: use one library")
    shape = (sum(len(array) for array in arrays), 5)
    if shape[0] > _MOST_BOXES:
        raise ValueError(f"boxes has {shape[0]} rows, over the limit of {_MOST_BOXES}: split the call")
    if isinstance(first, np.ndarray):
        rows: Array = np.empty(shape, np.float32)
    else:
        rows = library_of(type(first)).empty(first, shape, "float32", False)  # type: ignore[arg-type]
    end = 0
    for image, array in enumerate(arrays):
        begin, end = end, end + len(array)
        rows[begin:end, 0] = image
        try:
            rows[begin:end, 1:] = array
        except (TypeError, ValueError) as error:
            raise ValueError(f"boxes[{image}] must hold numbers: {error}") from error
    return rows
