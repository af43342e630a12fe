"""A saliency map, kept as the network's small grid until it is wanted at the picture's size."""

import io
import zlib
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

from kinelens.defaults import SaliencyArch

_Floats = NDArray[np.float32]
PNG_MARK = ("Software", "kinelens saliency")
_BAND_PIXELS = 30_000
_FIVE_TAPS = np.array([1, 4, 6, 4, 1], np.float32) / 16
# Rounding must not carry the peak above 1.
_PEAK = np.float32(1 - 1e-6)


@dataclass(frozen=True, eq=False)
class Heat:
    grid: _Floats = field(repr=False)
    width: int
    height: int
    arch: SaliencyArch
    file: str | None = None
    """Where it was saved."""

    @property
    def peak(self) -> tuple[int, int]:
        """The x and y that draw the eye most."""
        (rows, columns), (row, column) = self.grid.shape, divmod(int(self.grid.argmax()), self.grid.shape[1])
        return int((column + 0.5) / columns * self.width), int((row + 0.5) / rows * self.height)

    def drawn(self, top: float = 1) -> _Floats:
        """(height, width), from 0 to `top`. Each network has its own finish."""
        if self.arch == "deep":
            rows, columns = self.grid.shape
            blurred = _resizing(self.height, rows) @ (self.grid @ _resizing(self.width, columns).T)
            blurred.clip(0, 1, out=blurred)
            return np.multiply(blurred, top * _PEAK / max(blurred.max(), np.float32(1e-30)), out=blurred)
        return _enlarged(self.grid, self.height, self.width, top, from_zero=self.arch == "shallow")

    def to_png(self) -> bytes:
        """In 8-bit grey."""
        levels, content, notes = self.drawn(255), io.BytesIO(), PngImagePlugin.PngInfo()
        notes.add_text(*PNG_MARK)
        picture = Image.fromarray(np.rint(levels, out=levels).astype(np.uint8))
        picture.save(content, "png", pnginfo=notes, compress_type=zlib.Z_RLE)
        return content.getvalue()


def _resizing(outputs: int, inputs: int) -> _Floats:
    """The matrix that resizes one axis bicubically, and then blurs it."""
    resized = Image.fromarray(np.eye(inputs, dtype=np.float32)).resize(
        (inputs, outputs), Image.Resampling.BICUBIC
    )
    padded = np.pad(np.asarray(resized), ((2, 2), (0, 0)), "reflect")
    return np.asarray(sum(tap * padded[at : at + outputs] for at, tap in enumerate(_FIVE_TAPS)))


def _taps(outputs: int, inputs: int) -> tuple[NDArray[np.intp], _Floats]:
    """For each output, the input before it and how far it is towards the next."""
    places = ((np.arange(outputs) + 0.5) * (inputs / outputs) - 0.5).clip(0, inputs - 1)
    before = np.minimum(places.astype(np.intp), inputs - 2)
    return before, (places - before).astype(np.float32)


def _enlarged(grid: _Floats, height: int, width: int, top: float, *, from_zero: bool) -> _Floats:
    """Bilinear. It writes each pixel while that is in the cache, and wakes no BLAS threads."""
    (left, across), (above, down) = _taps(width, grid.shape[1]), _taps(height, len(grid))
    lines, down = grid.take(left, 1) * (1 - across) + grid.take(left + 1, 1) * across, down[:, None]
    edges = np.flatnonzero(np.diff(above, prepend=-1, append=len(grid)))
    # Between two lines of the grid the map is linear, so its extremes lie in the first or last row there.
    ends = np.concatenate([edges[:-1], edges[1:] - 1])
    extremes = lines[above[ends]] * (1 - down[ends]) + lines[above[ends] + 1] * down[ends]
    floor = extremes.min() if from_zero else 0
    lines = (lines - floor) * (top * _PEAK / max(extremes.max() - floor, np.float32(1e-30)))
    rises, enlarged = lines[1:] - lines[:-1], np.empty((height, width), np.float32)
    # Where a line's rows fill a band, they need not look it up one by one.
    by_line = height * width >= _BAND_PIXELS * len(grid) // 4
    for first, last in pairwise(edges if by_line else [*range(0, height, 1 + _BAND_PIXELS // width), height]):
        line = above[first] if by_line else above[first:last]
        band = np.multiply(down[first:last], rises[line], out=enlarged[first:last])
        band += lines[line]
    return enlarged.clip(0, top, out=enlarged) if from_zero else enlarged
