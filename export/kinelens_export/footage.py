"""Where each training video or image was last seen, for export to calibrate on.

That is kept in the cache, so that a checkpoint can be shared without giving file names away.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from kinelens.baking import Order
from kinelens.cache import cache_folder, cache_path, digest
from kinelens.errors import DataError
from kinelens.files import fingerprint, sha256_of, write_atomically
from kinelens.media.images import Photo
from kinelens.training import TrainingOptions
from kinelens_export.passes import usable

MOST_VIDEOS, MOST_IMAGES = 12, 48


def note_media(path: Path, content: str) -> None:
    write_atomically(cache_folder("videos") / digest(content), os.fsencode(path.resolve()))


def videos_to_calibrate_on(contents: Sequence[str], order: Order, *, needed: bool) -> list[Path]:
    return _to_calibrate_on(contents, MOST_VIDEOS, "videos", order, needed)


def images_to_calibrate_on(contents: Sequence[str], order: Order, *, needed: bool) -> list[Path]:
    return _to_calibrate_on(contents[:MOST_IMAGES], MOST_IMAGES, "images", order, needed)


def _to_calibrate_on(contents: Sequence[str], most: int, noun: str, order: Order, needed: bool) -> list[Path]:
    """Training media, unless the user named others. They are `needed` if int8 is to be calibrated."""
    media = [] if order.calibration else _media_with(contents, most)
    if needed and order.names_int8 and not (media or order.calibration):
        raise DataError(
            f"int8 is calibrated on real pictures, and the training {noun} are not where this machine "
            f"last saw them. Name some {noun} with --calibrate."
        )
    return media


def _media_with(contents: Iterable[str], most: int) -> list[Path]:
    """Some of those whose hash, or its start, is among `contents`, and is still the same."""
    found: list[Path] = []
    for content in sorted(contents):
        with suppress(OSError, ValueError):
            path = Path(os.fsdecode(cache_path("videos", digest(content)).read_bytes()))
            if len(found) < most and path.is_file() and sha256_of(path).startswith(content):
                found.append(path)
    return found


def readable_images(paths: Sequence[Path], options: TrainingOptions) -> tuple[dict[Path, str], list[str]]:
    """The fingerprint of each image that can be read, and why the others cannot. It notes where some are."""

    def checked(path: Path) -> tuple[Path, str]:
        (photo := Photo(path)).view(photo.box, 1, 1)
        return path, fingerprint(path)

    pairs, skipped = usable(paths, checked, options)
    contents = dict(pairs)
    for content, path in sorted({content: path for path, content in contents.items()}.items())[:MOST_IMAGES]:
        note_media(path, content)
    return contents, skipped
