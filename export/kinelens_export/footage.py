"""Where each training video or image was last seen, for export to calibrate on.

That is kept in the cache, so that a checkpoint can be shared without giving file names away.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from kinelens.ahead import in_lanes
from kinelens.backends.cpu import lanes_for
from kinelens.baking import Order
from kinelens.cache import cache_folder, cache_path, digest
from kinelens.errors import DataError, MediaError
from kinelens.files import fingerprint, sha256_of, write_atomically
from kinelens.media.images import Photo
from kinelens.progress import say
from kinelens.training import TrainingOptions

MOST_VIDEOS, MOST_IMAGES = 12, 48


def note_media(path: Path, content: str) -> None:
    write_atomically(cache_folder("videos") / digest(content), os.fsencode(path.resolve()))


def media_with(contents: Iterable[str], most: int) -> list[Path]:
    """Some of those whose hash, or its start, is among `contents`, and is still the same."""
    found: list[Path] = []
    for content in sorted(contents):
        with suppress(OSError, ValueError):
            path = Path(os.fsdecode(cache_path("videos", digest(content)).read_bytes()))
            if len(found) < most and path.is_file() and sha256_of(path).startswith(content):
                found.append(path)
    return found


def images_to_calibrate_on(contents: Sequence[str], order: Order, *, needed: bool) -> list[Path]:
    """Training images, unless the user named others. They are `needed` if int8 is to be calibrated."""
    images = [] if order.calibration else media_with(contents[:MOST_IMAGES], MOST_IMAGES)
    if needed and "int8" in (order.selection.precisions or ()) and not (images or order.calibration):
        raise DataError(
            "int8 is calibrated on real pictures, and the training images are not where this machine "
            "last saw them. Name some images with --calibrate."
        )
    return images


def readable_images(paths: Sequence[Path], options: TrainingOptions) -> tuple[dict[Path, str], list[str]]:
    """The fingerprint of each image that can be read, and why the others cannot. It notes where some are."""

    def checked(path: Path) -> str:
        (photo := Photo(path)).view(photo.box, 1, 1)
        return fingerprint(path)

    contents, skipped = {}, []
    with closing(in_lanes(paths, checked, lanes_for(options.threads))) as outcomes:
        for path, outcome in zip(paths, outcomes, strict=True):
            try:
                contents[path] = outcome()
            except MediaError as error:
                skipped.append(str(error))
                say(f"Left out: {error}")
    for content, path in sorted({content: path for path, content in contents.items()}.items())[:MOST_IMAGES]:
        note_media(path, content)
    return contents, skipped
