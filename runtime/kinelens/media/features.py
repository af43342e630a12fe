"""Reads features that another tool extracted: one row for each moment, in an array or an .npy file."""

from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinelens import ops
from kinelens.errors import MediaError
from kinelens.media.container import MAX_SECONDS

FEATURES_SUFFIX = ".npy"
_VALUES_AT_ONCE = 1 << 21
# Sums of squares of anything larger overflow float32.
_LARGEST = 1e15


def holds_features(path: Path) -> bool:
    return path.suffix.lower() == FEATURES_SUFFIX


class Features:
    """A file is mapped, not loaded."""

    def __init__(self, source: Path | NDArray[Any]) -> None:
        self.name = str(source) if isinstance(source, Path) else "the array"
        array = _mapped(source) if isinstance(source, Path) else source
        if array.ndim > 2:  # extractors often leave axes of length one
            array = array.squeeze()
        if array.ndim != 2 or not array.size or array.dtype.kind not in "fiub":
            raise MediaError(
                f"{self.name} holds {array.dtype} values in the shape {array.shape}. "
                "Features are a table of numbers with a row for each moment: (rows, channels)."
            )
        self._array = array
        self.rows, self.channels = len(array), int(array.shape[1])

    def chunks(self, channels: int, own_rate: float, rate: float) -> Iterator[NDArray[np.float32]]:
        """The rows in order, as if they had been extracted at `rate`."""
        if self.channels != channels:
            cure = "Transpose it" if self.rows == channels else "Use the same extractor for every video"
            raise MediaError(f"{self.name} has {self.channels} values in a row, not {channels}. {cure}.")
        if self.rows / own_rate > MAX_SECONDS:
            raise MediaError(f"{self.name} runs past the limit of 7 days. Check its rate, or split it.")
        scale = own_rate / rate
        total = max(1, round(self.rows / scale))
        at_once = max(1, int(_VALUES_AT_ONCE / channels / max(1.0, scale)))
        for first in range(0, total, at_once):
            last = min(first + at_once, total)
            if scale == 1:
                yield self._checked(first, last)
                continue
            start, end = first * scale, min(last * scale, self.rows)
            rows = self._checked(int(start), int(np.ceil(end)))
            edges = np.linspace(start, end, last - first + 1) - int(start)
            yield ops.temporal_roi_pool(rows, np.stack([edges[:-1], edges[1:]], axis=1), 1, "mean")[:, 0]

    def _checked(self, first: int, last: int) -> NDArray[np.float32]:
        with np.errstate(over="ignore"):
            rows = np.ascontiguousarray(self._array[first:last], np.float32)
        if not -_LARGEST < rows.min() <= rows.max() < _LARGEST:
            row = first + int(np.argmin((np.abs(rows) < _LARGEST).all(axis=1)))
            raise MediaError(f"{self.name} holds NaN or a huge value in row {row}. Extract it again.")
        return rows


def _mapped(path: Path) -> NDArray[Any]:
    try:
        if path.exists() and not path.is_file():  # opening a pipe would wait for ever
            raise MediaError(f"{path} is not a regular file. Save the features with numpy.save.")
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except OSError as error:
        raise MediaError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, EOFError, OverflowError, TypeError, SyntaxError, TokenError):
        raise MediaError(f"{path} is not a whole array of numbers. Write it with numpy.save.") from None
