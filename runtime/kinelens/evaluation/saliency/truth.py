"""Where viewers looked in one image: their fixations, and the density of those."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from kinelens.errors import DataError, UsageError
from kinelens.evaluation.readers.matlab import read_matlab
from kinelens.media.images import MAX_SIDE, Photo

Points = NDArray[np.float64]
"""(fixations, 2): x and y, in pixels from 0."""

# Of the longer side: about a degree of visual angle in OSIE and MIT1003.
SIGMA_SHARE = 0.03
_POINTS_AT_ONCE = 1024
_MOST_SKEW = 0.02


@dataclass(frozen=True)
class Viewing:
    """An image, with points or a file of them, a file with their density, or both."""

    image: Path
    subset: str | None = None
    fixations: Points | Path | None = None
    density: Path | None = None


class Truth(NamedTuple):
    fixations: Points | None
    """In fractions of the image."""
    density: NDArray[np.float32]


class _Sized(Protocol):
    @property
    def width(self) -> int: ...

    @property
    def height(self) -> int: ...


def check_sigma(sigma: float | None, viewings: Sequence[Viewing]) -> None:
    if sigma is not None and not 0 < sigma <= MAX_SIDE:
        raise UsageError(f"sigma must be a number of pixels above 0, not {sigma}.")
    if sigma is not None and all(viewing.density for viewing in viewings):
        raise UsageError(
            "--sigma blurs fixations into a map, and these images have their maps. Leave it out."
        )


def truth_of(
    viewing: Viewing,
    photo: _Sized,
    fixations: Points | None,
    sigma: float | None,
    size: tuple[int, int] | None = None,
) -> Truth:
    """The density has the photo's width and height, or those in `size`."""
    shown, (width, height) = np.array([photo.width, photo.height]), size or (photo.width, photo.height)
    if viewing.density is not None:
        grey = Image.fromarray(_grey(viewing.density, photo).astype(np.float32))
        density = np.asarray(grey.resize((width, height), Image.Resampling.BILINEAR))
        if not density.any():
            raise DataError(f"{viewing.density} is all black. Replace it, or remove it with its image.")
        return Truth(fixations, density)
    assert fixations is not None
    spreads, density = (sigma or SIGMA_SHARE * shown.max()) / shown, np.zeros((height, width), np.float32)
    for first in range(0, len(fixations), _POINTS_AT_ONCE):
        across, down = (
            np.exp(
                -0.5 * (((np.arange(count) + 0.5) / count - places[:, None]) / max(spread, 0.5 / count)) ** 2
            )
            for count, places, spread in zip(
                (width, height), fixations[first:][:_POINTS_AT_ONCE].T, spreads, strict=True
            )
        )
        density += np.einsum("pr,pc->rc", down, across)  # BLAS would wake threads beside the encoder's
    return Truth(fixations, density)


def fixations_of(viewing: Viewing, photo: _Sized) -> Points | None:
    """In fractions of the image. Those that are off the image are dropped, as blinks and glances away."""
    points, size = viewing.fixations, np.array([photo.width, photo.height])
    if points is None:
        return None
    if isinstance(points, Path):
        points, size = _points_in(points, photo)
    elif len(points) and ((points > 0) & (points < 1)).mean() > 0.5:
        points = points * size - 0.5
    places = (np.rint(points) + 0.5) / size
    inside = places[((places > 0) & (places < 1)).all(axis=1)]
    if 2 * len(inside) <= len(places):
        raise DataError(
            f"{viewing.image} is {photo.width} x {photo.height} as displayed, and only {len(inside)} of its "
            f"{len(places)} fixations are on it. Give them in pixels of the image."
        )
    return np.asarray(inside)


def _points_in(path: Path, photo: _Sized) -> tuple[Points, NDArray[Any]]:
    """With the width and height that they refer to."""
    if path.suffix.lower() != ".mat":
        marks = _grey(path, photo) > 127
    else:
        name, stored = read_matlab(path, ["gaze", "fixLocs"], simplified=True)
        try:
            if name == "gaze":
                every = [np.reshape(viewer["fixations"], (-1, 2)) for viewer in as_list(stored)]
                return np.concatenate(every, dtype=np.float64) - 1, np.array([photo.width, photo.height])
            marks = _fitting(np.asarray(stored) > 0, path, photo)
        except (KeyError, IndexError, TypeError, ValueError):
            raise DataError(
                f"{path} is laid out like neither SALICON's gaze nor CAT2000's fixLocs."
            ) from None
    return np.argwhere(marks)[:, ::-1].astype(np.float64), np.array(marks.shape[::-1])


def as_list(stored: Any) -> list[Any]:
    """MATLAB's array of one struct is read as that struct."""
    return [stored] if isinstance(stored, dict) else list(stored)


def _grey(path: Path, photo: _Sized) -> NDArray[np.uint8]:
    pixels = Photo(path).pixels()
    if np.abs(pixels[::4, ::4, 0].astype(int) - pixels[::4, ::4, 2]).max() > 40:
        raise DataError(f"{path} is in colour, and a map must be grey. Give the map itself, not an overlay.")
    return _fitting(pixels[:, :, 1], path, photo)


def _fitting(values: NDArray[Any], path: Path, photo: _Sized) -> NDArray[Any]:
    height, width = values.shape
    if abs(width / height * photo.height / photo.width - 1) > _MOST_SKEW:
        raise DataError(
            f"{path} is {width} x {height}, but its image is {photo.width} x {photo.height} as displayed. "
            "Give them the same shape."
        )
    return values
