"""Reads `--boxes`: JSON that gives each image's people, by its file name or relative path."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from kinelens.errors import DataError, MediaError, UsageError
from kinelens.evaluation.names import NameIndex
from kinelens.evaluation.readers.listing import quoted, some_of
from kinelens.evaluation.readers.text import parse_json, read_text
from kinelens.media.images import Photo
from kinelens.tasks.people.boxes import Boxes, checked_boxes
from kinelens.tasks.people.reader import BoxesFor


def read_boxes(path: Path, images: Sequence[Path]) -> list[BoxesFor]:
    """One for each image. It raises MediaError if the file has no clear and usable entry for that image."""
    entries = parse_json(read_text(path), path)
    if not isinstance(entries, dict):
        raise DataError(f'{path} must hold one object, as in {{"photo.jpg": [[x0, y0, x1, y1]]}}.')
    index, places = NameIndex(entries), [os.path.abspath(image) for image in images]  # noqa: PTH100
    exact = {key.replace("\\", "/").removeprefix("./"): key for key in entries}

    def keys_for(place: str) -> list[str]:
        names = Path(place).parts
        endings = (Path(*names[first:]).as_posix() for first in range(len(names)))
        loose = index.closest(place, agreeing=True)
        found = next(([exact[ending]] for ending in endings if ending in exact), [])
        return found if found and (not loose or found[0] in loose) else loose

    keys, claims = {place: keys_for(place) for place in places}, defaultdict(list)
    for place, own in keys.items():
        claims[tuple(own)].append(place)

    def boxes_for(place: str, photo: Photo) -> Boxes:
        if not (own := keys[place]):
            raise MediaError(f"{path} has no key for {photo.name}. Add one; [] means no people.")
        if len(own) > 1:
            raise MediaError(f"{photo.name} could be {some_of(own, quoted)} in {path}. Keep one.")
        if len(rivals := claims[tuple(own)]) > 1:
            raise MediaError(
                f"The key {quoted(own[0])} in {path} is ambiguous: it fits {some_of(rivals)}. "
                "Write each image's path."
            )
        try:
            return checked_boxes(entries[own[0]], photo.width, photo.height)
        except UsageError as error:
            raise MediaError(f"{path}, {quoted(own[0])}: {error}") from None

    return [partial(boxes_for, place) for place in places]
