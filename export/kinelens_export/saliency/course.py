"""From images and fixations to what training needs: views of each, with where viewers looked in it."""

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from kinelens.cache import digest
from kinelens.errors import DataError
from kinelens.evaluation.saliency.dataset import marked_subset, read_gaze
from kinelens.evaluation.saliency.truth import Points, Viewing, check_sigma, fixations_of, truth_of
from kinelens.evaluation.subsets import subsets_to_train_on
from kinelens.media.images import Photo
from kinelens.media.scaling import Picture
from kinelens.network import Floats
from kinelens.progress import say
from kinelens.training import TrainingOptions
from kinelens_export.footage import readable_images
from kinelens_export.passes import usable

_STORED_SIDE = 128
# The others are crops, whose shapes run from upright to wide.
_WHOLE_SHARE, _LEAST_WIDTH, _LEAST_HEIGHT = 0.4, 0.5, 0.7


class Example(NamedTuple):
    pixels: Picture
    density: Floats
    """Its peak is 1."""
    fixations: Floats
    """The share in each cell, or zeros if they are not known."""


class _Known(NamedTuple):
    content: str
    path: Path
    density: NDArray[np.float16]
    fixations: Points


@dataclass(frozen=True)
class Course:
    images: list[_Known]
    skipped: list[str]

    @property
    def contents(self) -> list[str]:
        return list(dict.fromkeys(own.content for own in self.images))

    @property
    def identity(self) -> str:
        return digest(
            [
                (own.content, zlib.crc32(own.density.tobytes() + own.fixations.tobytes()))
                for own in self.images
            ]
        )

    def __len__(self) -> int:
        return len(self.images)

    def draw(self, seed: int, size: tuple[int, int], map_size: tuple[int, int], *, crops: bool) -> Example:
        """Sizes are height and width. Half of the views are mirrored."""
        chance = np.random.default_rng(seed)
        known, spans = self.images[chance.integers(len(self))], np.ones(2)
        if crops and chance.random() > _WHOLE_SHARE:
            spans = chance.uniform([_LEAST_WIDTH, _LEAST_HEIGHT], 1)
        corner, photo = chance.uniform(0, 1 - spans), Photo(known.path)
        box = np.concatenate([corner, corner + spans]).clip(0, 1)
        pixels = photo.view((box * ([photo.width, photo.height] * 2)).tolist(), *size)
        stored = Image.fromarray(known.density.astype(np.float32))
        density = np.asarray(
            stored.resize(map_size[::-1], Image.Resampling.BILINEAR, tuple(_STORED_SIDE * box))
        )
        across, down = known.fixations.T
        counts = np.histogram2d(down, across, map_size, [box[1::2], box[::2]])[0].astype(np.float32)
        arrays = pixels, density / max(density.max(), 1e-3), counts / max(counts.sum(), 1)
        step = chance.choice([1, -1])
        return Example(*(np.ascontiguousarray(array[:, ::step]) for array in arrays))


def prepare_course(data: Path, options: TrainingOptions) -> Course:
    marked = marked_subset(options.subset)
    gaze = read_gaze(
        data, options.media_folder, options.subset, lambda marks: subsets_to_train_on(marks, marked, "image")
    )
    check_sigma(options.sigma, gaze.viewings)
    for note in gaze.notes:
        say(note)
    contents, unreadable = readable_images([viewing.image for viewing in gaze.viewings], options)

    def known(viewing: Viewing) -> _Known:
        points = fixations_of(viewing, photo := Photo(viewing.image))
        density = truth_of(viewing, photo, points, options.sigma, (_STORED_SIDE, _STORED_SIDE)).density
        stored = (density / density.max()).astype(np.float16)
        return _Known(
            contents[viewing.image], viewing.image, stored, np.empty((0, 2)) if points is None else points
        )

    images, unusable = usable((own for own in gaze.viewings if own.image in contents), known, options)
    if not images:
        raise DataError(f"No image in {data} can be used.")
    # By content, so that neither the order of the images nor their names change the model.
    return Course(sorted(images, key=lambda own: own.content), unreadable + unusable)
