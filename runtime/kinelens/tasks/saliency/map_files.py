"""Saves maps as PNGs in a folder. No two inputs share a file, and only an earlier map is ever replaced."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from PIL import Image

from kinelens.errors import KinelensError, MediaError, UsageError
from kinelens.files import real_path, write_atomically
from kinelens.heat import PNG_MARK
from kinelens.media.folders import is_video
from kinelens.results import Result, Seen

_Seen = TypeVar("_Seen", bound=Seen)


def is_map(path: Path) -> bool:
    with (
        suppress(OSError, ValueError, SyntaxError, Image.DecompressionBombError),
        Image.open(path, formats=["PNG"]) as image,
    ):
        return PNG_MARK in image.info.items()
    return False


def without_maps(folder: Path, found: list[tuple[Path, Path]]) -> list[tuple[Path, Path]]:
    """Maps from an earlier run may lie inside a folder of inputs."""
    inside = real_path(folder)

    def is_earlier(file: Path) -> bool:
        return file.suffix == ".png" and real_path(file).is_relative_to(inside) and is_map(file)

    return [(file, given) for file, given in found if file == given or not is_earlier(file)] or found


class MapFiles:
    def __init__(self, folder: Path, found: Mapping[Path, Path]) -> None:
        """`found` has each input file with what the user gave for it: itself, or a folder above it."""
        parent = next(place for place in (folder, *folder.absolute().parents) if place.exists())
        if not (parent.is_dir() and os.access(parent, os.W_OK)):
            raise UsageError(f"Cannot write maps into {folder}: {parent} is not a writable folder.")
        self._targets = {str(file.expanduser()): folder / name for file, name in _names(found).items()}
        self._inputs = {_identity(file) for file in map(Path.expanduser, found) if file.exists()}
        for target in self._targets.values():
            if target.suffix == ".png" or not target.is_dir():
                self._check_free(target, UsageError)

    def write(self, result: Result) -> Result:
        """The result, with where each map went. A video's go into a folder, named for their times."""
        target = self._targets[result.source]
        if not result.frames:
            return self._written(result, target)
        frames = [self._written(frame, target / f"{frame.time:010.3f}.png") for frame in result.frames]
        return replace(result, frames=frames)

    def _written(self, seen: _Seen, path: Path) -> _Seen:
        assert seen.heat is not None
        self._check_free(path, MediaError)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, seen.heat.to_png(), durable=False)
        return replace(seen, heat=replace(seen.heat, file=str(path)))

    def _check_free(self, path: Path, refusal: type[KinelensError]) -> None:
        if path.exists() and (_identity(path) in self._inputs or not is_map(path)):
            raise refusal(f"{path} is there already, and is not a map to replace. Choose another --maps.")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _absolute(file: Path) -> Path:
    """Links keep their names, except before "..", which leads out of where they point."""
    return (real_path(file.parent) if ".." in file.parts else file.parent.absolute()) / file.name


def _names(found: Mapping[Path, Path]) -> dict[Path, Path]:
    """A file's stem, below its folder as given. If that clashes, its whole name; and then its folders too."""
    absolute = {file: _absolute(file) for file in found}
    top, levels = (
        Path(os.path.commonpath([path.parent for path in absolute.values()])),
        dict.fromkeys(found, 0),
    )

    def name(file: Path) -> Path:
        own = Path(absolute[file].name) if file == found[file] else file.relative_to(found[file])
        stem = (own.parent / own.stem, own, absolute[file].relative_to(top))[levels[file]]
        return Path(f"{stem}{'.maps' if is_video(file) else '.png'}")

    while clashing := [file for file in _clashing(found, absolute, name) if levels[file] < 2]:
        levels |= {file: levels[file] + 1 for file in clashing}
    if same := _clashing(found, absolute, name):
        raise UsageError(
            f"{same[0]} and {same[1]} are named so alike that their maps would clash. Rename one."
        )
    return {file: name(file) for file in found}


def _clashing(
    files: Iterable[Path], absolute: Mapping[Path, Path], name: Callable[[Path], Path]
) -> list[Path]:
    """Some file systems ignore letter case and how accents are coded. A video's name holds its frames'."""
    keys = {
        file: tuple(unicodedata.normalize("NFD", str(name(file)).casefold()).split("/")) for file in files
    }
    owners = defaultdict(set)
    for file, key in keys.items():
        owners[key].add(absolute[file])
    contested = {key for key, own in owners.items() if len(own) > 1}
    for key in owners:
        if above := [key[:depth] for depth in range(1, len(key)) if key[:depth] in owners]:
            contested.update([key, *above])
    return [file for file, key in keys.items() if key in contested]
