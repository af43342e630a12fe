"""The people, models and composed pictures that the benchmarks share."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy.io import loadmat, savemat

from benchmarks import models, places
from benchmarks.places import DATA
from kinelens.evaluation.people.dataset import read_people
from kinelens.evaluation.people.labels import LabelledImage
from kinelens.media.images import Photo
from kinelens.media.scaling import Picture
from kinelens.tasks.people.boxes import Boxes

STANFORD, COCO = DATA / "stanford40", DATA / "coco-keypoints"
SCRATCH = places.SCRATCH / "people"
_LSPET_TRAINING = 800
_SMALL_PERSON = 100

Scene = tuple[Picture, Boxes]


def stanford(subset: str) -> list[LabelledImage]:
    """In a seeded order, so that neighbours have different actions."""
    images = read_people(STANFORD, choose=lambda _: {subset}).images
    return [images[place] for place in np.random.default_rng(0).permutation(len(images))]


def lspet(held_out: bool) -> Path:
    """A folder with the first 800 people, or the last 200."""
    folder = SCRATCH / ("lspet-test" if held_out else "lspet-training")
    if not (folder / "joints.mat").exists():
        joints = loadmat(DATA / "lspet" / "joints.mat")["joints"]
        # People with no visible joint are passed over, so the others keep their images' numbers.
        joints[:, 2, slice(_LSPET_TRAINING) if held_out else slice(_LSPET_TRAINING, None)] = 0
        folder.mkdir(parents=True)
        (folder / "images").symlink_to(DATA / "lspet" / "images")
        savemat(folder / "joints.mat", {"joints": joints})
    return folder


def trained(name: str, data: Path = STANFORD, detector: str | None = "none", **options: Any) -> Path:
    return models.trained("people", name, data, detector, **options)


def light() -> Path:
    return trained("default", detector=None)


def light_with_parts() -> Path:
    return trained("default, detected", tuning="none", keypoints=lspet(held_out=False))


def _scaled(image: LabelledImage, scale: float) -> tuple[Image.Image, Boxes]:
    photo = Photo(image.path)
    size = round(scale * photo.width), round(scale * photo.height)
    return Image.fromarray(photo.pixels()).resize(size, Image.Resampling.LANCZOS), scale * image.people[0].box


def side_by_side(images: Sequence[LabelledImage], height: int = 384) -> Iterator[Scene]:
    for pair in zip(images[::2], images[1::2], strict=True):
        (left, first), (right, second) = (_scaled(own, height / Photo(own.path).height) for own in pair)
        yield (
            np.hstack([np.asarray(left), np.asarray(right)]),
            np.array([first, second + [left.width, 0] * 2]),
        )


def pasted_small(images: Sequence[LabelledImage], columns: int, rows: int) -> Iterator[Scene]:
    """1080p frames with a grid of photos, each shrunk until its person is 100 pixels high."""
    cell = np.array([1920 // columns, 1080 // rows])
    for first in range(0, len(images), columns * rows):
        frame, boxes = Image.new("RGB", (1920, 1080), "grey"), []
        for place, image in enumerate(images[first : first + columns * rows]):
            photo, box = _scaled(image, _SMALL_PERSON / (image.people[0].box[3] - image.people[0].box[1]))
            shift, corner = np.rint(cell / 2 - (box[:2] + box[2:]) / 2), cell * divmod(place, columns)[::-1]
            tile = Image.new("RGB", (int(cell[0]), int(cell[1])), "grey")
            tile.paste(photo, (int(shift[0]), int(shift[1])))
            frame.paste(tile, (int(corner[0]), int(corner[1])))
            boxes.append((box + np.tile(shift, 2)).clip(0, np.tile(cell, 2)) + np.tile(corner, 2))
        yield np.asarray(frame), np.array(boxes)
