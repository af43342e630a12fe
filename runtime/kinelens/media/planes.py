"""A decoded frame as the scaling kernel takes it: 8-bit planes, and how to read them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from av.video.frame import VideoFrame
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange, Colorspace
from numpy.typing import NDArray

from kinelens import _kernels
from kinelens.media.scaling import Picture, Scaler, orientation

_READABLE = {f"{kind}{chroma}p" for kind in ("yuv", "yuvj") for chroma in (420, 422, 444)} | {"nv12"}
# The shares of red and blue in luma, by FFmpeg's number for the colour space. 2 is "not stated".
_WEIGHTS = {
    1: (0.2126, 0.0722),
    **dict.fromkeys((2, 5, 6), (0.299, 0.114)),
    9: (0.2627, 0.0593),
}


class Layout(NamedTuple):
    transposed: bool
    flip_rows: bool
    flip_columns: bool
    red_weight: float
    blue_weight: float
    full_range: bool
    coarse: bool


class EncoderScaler(Scaler):
    """The same picture to within a level, by our own kernel. FFmpeg is left with the rarer formats."""

    def __call__(self, frame: VideoFrame) -> Picture:
        if not _is_readable(frame):
            return super().__call__(frame)
        picture = np.empty((self._height, self._width, 3), np.uint8)
        (luma, u, *v), layout = planes_of(frame, picture.shape)
        _kernels.scale_frame(luma, u, v[0] if v else None, picture, *layout)
        return picture


def _is_readable(frame: VideoFrame) -> bool:
    return frame.format.name in _READABLE and frame.colorspace in _WEIGHTS


def planes_of(frame: VideoFrame, size: Sequence[int]) -> tuple[list[NDArray[np.uint8]], Layout]:
    """Views of the frame's memory. A rarer format is first scaled on the host, to `size`, (height, width)."""
    if not _is_readable(frame):
        frame = VideoFrame.from_ndarray(Scaler(*size[:2])(frame), "rgb24").reformat(
            format="yuv444p", dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.JPEG, threads=1
        )
    transposed, row_step, column_step = orientation(frame)
    coarse = size[0 if transposed else 1] % 2 == 0 and frame.format.chroma_width(2) == 1
    luma, *chroma = frame.planes
    planes = [_rows(luma, 1), *(_rows(plane, 3 - len(chroma)) for plane in chroma)]
    full_range = frame.color_range == ColorRange.JPEG or frame.format.name.startswith("yuvj")
    return planes, Layout(
        transposed, row_step < 0, column_step < 0, *_WEIGHTS[frame.colorspace], full_range, coarse
    )


def _rows(plane: VideoPlane, channels: int) -> NDArray[np.uint8]:
    memory = np.frombuffer(memoryview(plane), np.uint8)
    rows = memory.reshape(plane.height, -1)[:, : plane.width * channels]
    return rows if channels == 1 else rows.reshape(plane.height, plane.width, channels)
