"""Turns decoded frames into upright RGB pictures of an encoder's size."""

import numpy as np
from av.sidedata.sidedata import Type
from av.video.frame import VideoFrame
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

Picture = NDArray[np.uint8]
"""(height, width, 3), RGB."""


class Scaler:
    """Stretches the whole frame to a fixed size, as SigLIP's own preprocessing does."""

    def __init__(self, height: int, width: int) -> None:
        self._height, self._width = height, width
        self._reformatter = VideoReformatter()

    def __call__(self, frame: VideoFrame) -> Picture:
        transposed, row_step, column_step = orientation(frame)
        width, height = (self._height, self._width) if transposed else (self._width, self._height)
        scaled = self._reformatter.reformat(frame, width, height, "rgb24", interpolation="BICUBIC", threads=1)
        pixels = scaled.to_ndarray()
        if transposed:
            pixels = pixels.swapaxes(0, 1)
        return np.ascontiguousarray(pixels[::row_step, ::column_step], np.uint8)


def as_displayed(frame: VideoFrame, pixel_aspect: float, size: tuple[int, int] | None = None) -> Picture:
    """Upright, with square pixels. `size` is another height and width to give it."""
    return Scaler(*size or displayed_size(frame, pixel_aspect))(frame)


def displayed_size(frame: VideoFrame, pixel_aspect: float) -> tuple[int, int]:
    """The height and the width."""
    stored = frame.height, max(1, round(frame.width * pixel_aspect))
    return stored[::-1] if orientation(frame)[0] else stored


def displayed_aspect(frame: VideoFrame, pixel_aspect: float) -> float:
    """Width over height, as a player shows the frame."""
    stored = frame.width * pixel_aspect / frame.height
    return 1 / stored if orientation(frame)[0] else stored


def orientation(frame: VideoFrame) -> tuple[bool, int, int]:
    """Whether to transpose, then the direction of rows and of columns. Covers mirroring as well as turns."""
    stored = frame.side_data.get(Type.DISPLAYMATRIX)
    if stored is None:
        return False, 1, 1
    # The matrix shows the stored pixel (x, y) at (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(bytes(stored), np.int32)[:5].tolist()
    transposed = abs(b) > abs(a)
    down, across = (b, c) if transposed else (d, a)
    return transposed, -1 if down < 0 else 1, -1 if across < 0 else 1
