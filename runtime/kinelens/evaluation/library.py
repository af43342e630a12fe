"""The files that annotations may refer to."""

import os
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

from kinelens.errors import MediaError, UsageError
from kinelens.evaluation.names import MEDIA_SUFFIXES, NameIndex
from kinelens.evaluation.readers.listing import Mistake, quoted, some_of
from kinelens.evaluation.subsets import subset_name
from kinelens.media.container import open_video
from kinelens.media.features import Features, holds_features
from kinelens.media.video import Video


class Library:
    def __init__(
        self, folder: Path, suffixes: tuple[str, ...] = MEDIA_SUFFIXES, *, follow_absolute_names: bool
    ) -> None:
        self.folder, self._suffixes = folder.resolve(), suffixes
        self._follow_absolute_names = follow_absolute_names
        self._paths: dict[tuple[str, ...], list[Path]] = {}

    def find(self, name: str, *, prefer_features: bool = False) -> list[Path]:
        """No file, one, or several if the name is ambiguous."""
        spelled = Path(os.path.normpath(self.folder / name.replace("\\", "/")))
        in_reach = self._follow_absolute_names or not Path(name).is_absolute()
        # Path.is_file raises on a name that is too long.
        if in_reach and os.path.isfile(spelled):  # noqa: PTH113
            return [spelled]
        if (fits := tuple(self._index.closest(name, prefer_features=prefer_features))) not in self._paths:
            self._paths[fits] = [self.folder / fit for fit in fits]
        return self._paths[fits]

    def only(self, name: str, subset: str | None = None) -> Path:
        """Of several files that fit, it is the one in its subset's folder."""
        if len(files := self.find(name)) == 1:
            return files[0]
        depth = len(self.folder.parts)
        own = (f for f in files if subset in map(subset_name, f.parent.parts[depth:])) if subset else ()
        if len(first_two := list(islice(own, 2))) != 1:
            raise self.not_one_file(name, files)
        return first_two[0]

    def not_one_file(self, name: str, files: list[Path]) -> Mistake:
        """Why a name that fits these files has none of its own."""
        if len(files) == 1:
            return Mistake(
                f"{quoted(name)} and another name both lead to {files[0]}. Give each its own file."
            )
        if files:
            choices = some_of(files, lambda file: file.relative_to(self.folder))
            return Mistake(f"{quoted(name)} could be {choices}. Write its path, or narrow --media.")
        return Mistake(f"{quoted(name)} is not in {self.folder}. Correct the name, or give --media.")

    @cached_property
    def _index(self) -> NameIndex:
        return NameIndex(self.names())

    def names(self) -> Iterator[str]:
        """Of every file, from the folder on."""
        # Data sets often link to their videos; a link may also lead back up.
        visited = set()
        for place, folders, files in os.walk(self.folder, followlinks=True):
            if (real := Path(place).resolve()) in visited:
                folders.clear()
                continue
            visited.add(real)
            folders[:] = sorted(folder for folder in folders if not folder.startswith("."))
            for file in files:
                if file.lower().endswith(self._suffixes) and not file.startswith("."):
                    yield str(Path(place, file).relative_to(self.folder))


def check_media_folder(media: Path | None) -> None:
    if media is not None and not media.is_dir():
        raise UsageError(f"The media folder {media} is not a folder. Check the path.")


def stated_duration(path: Path, feature_rate: float | None) -> float | None:
    """From the file's header. A file that does not open gives None, and its error when it is run."""
    try:
        if holds_features(path):
            return Features(path).rows / feature_rate if feature_rate else None
        with Video(path, threads=1) as video:
            return video.stated_duration
    except MediaError:
        return None


def stated_frame_rate(path: Path) -> float | None:
    try:
        container, stream = open_video(path)
    except MediaError:
        return None
    with container:
        return float(stream.average_rate or stream.guessed_rate or 0) or None
