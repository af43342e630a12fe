"""Saves maps as PNGs in a folder. No two inputs share a file, and only an earlier map is ever replaced."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from PIL import Image

from kinelens.errors import MediaError, UsageError
from kinelens.files import write_atomically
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
    inside = folder.resolve()

    def is_earlier(file: Path) -> bool:
        return file.suffix == ".png" and file.resolve().is_relative_to(inside) and is_map(file)

    return [(file, given) for file, given in found if file == given or not is_earlier(file)] or found


class MapFiles:
    def __init__(self, folder: Path, found: Mapping[Path, Path]) -> None:
        """`found` has each input file with what the user gave for it: itself, or a folder above it."""
        parent = next(place for place in (folder, *folder.absolute().parents) if place.exists())
        if not (parent.is_dir() and os.access(parent, os.W_OK)):
            raise UsageError(f"Cannot write maps into {folder}: {parent} is not a writable folder.")
        self._targets = {str(file.expanduser()): folder / name for file, name in _names(found).items()}
        inputs = {file.resolve() for file in found}
        for target in filter(Path.exists, self._targets.values()):
            if target.resolve() in inputs or not (
                is_map(target) if target.suffix == ".png" else target.is_dir()
            ):
                raise UsageError(
                    f"{target} is there already, and is not a map to replace. Choose another --maps."
                )

    def write(self, result: Result) -> Result:
        """The result, with where each map went. A video's go into a folder, named for their times."""
        target = self._targets[result.source]
        if not result.frames:
            return _written(result, target)
        return replace(result, frames=[_written(f, target / f"{f.time:010.3f}.png") for f in result.frames])


def _written(seen: _Seen, path: Path) -> _Seen:
    assert seen.heat is not None
    if path.exists() and not is_map(path):
        raise MediaError(f"{path} is there already, and is not a map to replace. Choose another --maps.")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, seen.heat.to_png(), durable=False)
    return replace(seen, heat=replace(seen.heat, file=str(path)))


def _names(found: Mapping[Path, Path]) -> dict[Path, Path]:
    """A file's stem, below its folder as given. If that clashes, its whole name; and then its folders too."""
    absolute = {file: Path(os.path.abspath(file)) for file in found}  # noqa: PTH100 (links keep their names)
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
            f"{same[0]} and {same[1]} differ only in letter case, and so would their maps. Rename one."
        )
    return {file: name(file) for file in found}


def _clashing(
    files: Iterable[Path], absolute: Mapping[Path, Path], name: Callable[[Path], Path]
) -> list[Path]:
    """Some file systems ignore letter case."""
    keys = {file: str(name(file)).casefold() for file in files}
    claims = Counter(key for key, _ in {(key, absolute[file]) for file, key in keys.items()})
    return [file for file, key in keys.items() if claims[key] > 1]
