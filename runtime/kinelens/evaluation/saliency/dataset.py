"""Images with where viewers looked, from any layout."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kinelens.errors import DataError, UsageError
from kinelens.evaluation.library import Library, check_media_folder
from kinelens.evaluation.names import rightful_names
from kinelens.evaluation.readers.listing import Problems, some_of
from kinelens.evaluation.readers.sheet import tables_in
from kinelens.evaluation.readers.text import read_text
from kinelens.evaluation.saliency.folders import read_folders
from kinelens.evaluation.saliency.lists import Listed, read_osie, read_table, table_header
from kinelens.evaluation.saliency.truth import Viewing
from kinelens.evaluation.subsets import ALL, Chooser
from kinelens.formats import counted
from kinelens.media.folders import IMAGE_SUFFIXES

_RANGE = re.compile(r"(first|last)[ :-]?([1-9]\d{0,8})", re.IGNORECASE)


@dataclass(frozen=True)
class GazeSet:
    viewings: list[Viewing]
    """In the order of their names."""
    files: list[Path]
    notes: list[str]


def marked_subset(subset: str | None) -> str | None:
    """A range, such as first:400, is taken from all the images."""
    return ALL if _RANGE.fullmatch(subset or "") else subset


def read_gaze(
    data: Path, media: Path | None = None, subset: str | None = None, choose: Chooser = set
) -> GazeSet:
    """`choose` picks among the subsets that are marked, and then `subset` may name a range."""
    check_media_folder(media)
    problems, notes = Problems(), list[str]()
    file, text = _list_in(data) if data.is_dir() else (data, "")
    if file is not None:
        root = data if data.is_dir() else file.resolve().parents[file.resolve().parent.name == "eye"]
        is_osie = file.suffix.lower() == ".mat"
        listed = read_osie(file) if is_osie else read_table(text or read_text(file), file, problems)
        chosen = choose({entry.subset for entry in listed})
        library = Library(media or root, IMAGE_SUFFIXES, follow_absolute_names=media is None)
        viewings = _located([entry for entry in listed if entry.subset in chosen], library, problems)
    elif media is not None:
        raise UsageError(f"--media is for a file of fixations, and {data} is a folder of maps. Leave it out.")
    else:
        viewings, bare = read_folders(data, problems)
        chosen = choose({viewing.subset for viewing in viewings})
        viewings = [viewing for viewing in viewings if viewing.subset in chosen]
        notes += [
            f"Left out, with no map or fixations: {counted(len(bare), 'image')}, such as {p}."
            for p in bare[:1]
        ]
    problems.raise_any()
    if not viewings:
        raise DataError(
            f"{data} has no images with maps or fixations. Put files of the same names in images/ and maps/, "
            "or give a CSV of image,x,y."
        )
    viewings.sort(key=lambda viewing: viewing.image)
    if wanted := _RANGE.fullmatch(subset or ""):
        if (count := int(wanted[2])) > len(viewings):
            raise UsageError(f"There is no {subset}: {data} has {counted(len(viewings), 'image')}.")
        viewings = viewings[:count] if wanted[1].lower() == "first" else viewings[-count:]
    return GazeSet(viewings, [file] if file else [], notes)


def _list_in(folder: Path) -> tuple[Path | None, str]:
    """With its text, if that had to be read."""
    if osie := [
        file for file in (folder / "eye" / "fixations.mat", folder / "fixations.mat") if file.is_file()
    ]:
        return osie[0], ""
    if len(tables := tables_in(folder, table_header)) > 1:
        raise DataError(f"{folder} holds several tables: {some_of(file.name for file in tables)}. Name one.")
    return next(iter(tables.items()), (None, ""))


def _located(listed: Sequence[Listed], library: Library, problems: Problems) -> list[Viewing]:
    by_file: dict[Path, list[Listed]] = {}
    for entry in listed:
        with problems.at(entry.where):
            by_file.setdefault(library.only(entry.name, entry.subset), []).append(entry)
    for path, own in by_file.items():
        if len(rightful_names(str(path), [entry.name for entry in own])) < len(own):
            problems.add(own[-1].where, str(library.not_one_file(own[-1].name, [path])))
    return [Viewing(path, own[0].subset, np.vstack([e.points for e in own])) for path, own in by_file.items()]
