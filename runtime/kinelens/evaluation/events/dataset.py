"""Labelled photos, from a folder for each event or from a spreadsheet's CSV."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from kinelens.errors import DataError, UsageError
from kinelens.evaluation.library import Library, check_media_folder
from kinelens.evaluation.readers.listing import Mistake, Problems, quoted, some_of
from kinelens.evaluation.readers.sheet import (
    IMAGE_HEADINGS,
    SUBSET_HEADINGS,
    Header,
    find_header,
    named_rows,
    opening_rows,
    tables_in,
)
from kinelens.evaluation.readers.text import read_text
from kinelens.evaluation.spelling import usual_spellings
from kinelens.evaluation.subsets import USUAL_SUBSETS, Chooser, subset_in, subset_name
from kinelens.formats import counted
from kinelens.media.folders import IMAGE_SUFFIXES, files_in, is_image, visible_in

_HEADINGS = {
    "image": IMAGE_HEADINGS,
    "event": "event eventname occasion label labelname classname class category scene choice labels tag",
    "subset": SUBSET_HEADINGS,
}


@dataclass(frozen=True)
class LabelledPhoto:
    path: Path
    label: str
    subset: str | None
    where: str = ""


@dataclass(frozen=True)
class PhotoSet:
    photos: list[LabelledPhoto]
    files: list[Path]
    """The annotations."""
    notes: list[str]


def read_photos(data: Path, media: Path | None = None, choose: Chooser = set) -> PhotoSet:
    """`choose` picks among the subsets that are marked. Only those images must exist."""
    check_media_folder(media)
    photos, strays = _in_folders(data) if data.is_dir() else ([], [])
    tables = tables_in(data, _header) if data.is_dir() else {data: read_text(data)}
    if len({photo.label for photo in photos}) > 1 and tables and data.is_dir():
        raise DataError(
            f"Both the folders in {data} and {min(tables).name} give labels. Name that file, or move it away."
        )
    if tables:
        photos, strays = _in_tables(tables, media, choose), []
    elif not photos:
        raise DataError(
            f"{data} has no labelled images. Put them in a folder for each event, "
            "or give a CSV of image,event."
        )
    elif media is not None:
        raise UsageError(f"--media is for a CSV, and the images are in {data} itself. Leave it out.")
    else:
        chosen = choose({photo.subset for photo in photos})
        photos = [photo for photo in photos if photo.subset in chosen]
    spellings = usual_spellings(photo.label for photo in photos)
    notes = (
        [f"Left out, as not in an event's folder: {counted(len(strays), 'image')}, such as {strays[0]}."]
        if strays
        else []
    )
    return PhotoSet([replace(photo, label=spellings[photo.label]) for photo in photos], list(tables), notes)


def _images_in(folder: Path) -> list[Path]:
    return [file for file in files_in(folder, IMAGE_SUFFIXES) if file != folder]


def _in_folders(root: Path) -> tuple[list[LabelledPhoto], list[Path]]:
    """With the images that have no label. An event may be called "train": a subset's folder holds folders."""
    groups = {
        entry: {
            folder: found for folder in visible_in(entry) if folder.is_dir() and (found := _images_in(folder))
        }
        for entry in [
            root,
            *(e for e in visible_in(root) if e.is_dir() and subset_name(e.name) in USUAL_SUBSETS),
        ]
    }
    subsets = {folder: subset_name(folder.name) for folder, own in groups.items() if own and folder != root}
    if not subsets and len(groups[root]) > 1 and set(groups[root]) <= set(groups):
        return [], []  # train and test, with the labels elsewhere
    photos = [
        LabelledPhoto(path, " ".join(folder.name.split()), subset)
        for parent, subset in (subsets or {root: None}).items()
        for folder, paths in groups[parent].items()
        for path in paths
    ]
    every = [
        *filter(is_image, visible_in(root)),
        *(path for paths in groups[root].values() for path in paths),
    ]
    return photos, sorted(set(every) - {photo.path for photo in photos})


def _header(text: str, path: Path) -> Header | None:
    if header := find_header(text, path, _HEADINGS, ["image", "event"]):
        return header
    for separator, rows in opening_rows(text, path).items():
        for _, cells in rows[:1]:
            filled = [cell for cell in cells if cell]
            is_bare = len(filled) == 2 or (len(filled) == 3 and subset_name(filled[2]) in USUAL_SUBSETS)
            if is_bare and filled == cells[: len(filled)] and is_image(Path(cells[0])):
                return Header(separator, 0, {"image": 0, "event": 1, "subset": 2}, 3)
    return None


def _in_tables(tables: Mapping[Path, str], media: Path | None, choose: Chooser) -> list[LabelledPhoto]:
    files = list(tables)
    marks = {file: subset_in(file.stem) if len(files) > 1 else None for file in files}
    if len(files) > 1 and not all(marks.values()):
        raise DataError(
            f"{files[0].parent} holds several tables: {some_of(f.name for f in files)}. Name one."
        )
    problems, rows = Problems(), list[tuple[str, dict[str, str], str | None]]()
    for file, text in tables.items():
        if (header := _header(text, file)) is None:
            raise DataError(
                f"{file}: cannot tell the image and the event from {quoted(text.strip().splitlines()[0])}. "
                "Begin the file with a header, such as image,event."
            )
        named = named_rows(header, text, file, problems)
        rows += [(where, row, subset_name(row.get("subset")) or marks[file]) for where, row in named]
    if not rows:
        problems.raise_any()
        raise DataError(f"{files[0]} has no rows below its header. Add one for each image.")
    chosen, photos = choose({subset for _, _, subset in rows}), dict[Path, LabelledPhoto]()
    library = Library(media or files[0].parent, IMAGE_SUFFIXES, follow_absolute_names=media is None)
    spellings = usual_spellings(row["event"] for _, row, _ in rows)
    for where, row, subset in (entry for entry in rows if entry[2] in chosen):
        with problems.at(where):
            if not (row["image"] and row["event"]):
                raise Mistake("a row needs an image and its event. Write background if it shows none.")
            label = " ".join(spellings[row["event"]].split())
            path = library.only(row["image"], subset)
            if (first := photos.setdefault(path, LabelledPhoto(path, label, subset, where))).label != label:
                raise Mistake(
                    f"{path.name} is {quoted(label)} here and {quoted(first.label)} in {first.where}. "
                    "Choose one."
                )
    problems.raise_any()
    return list(photos.values())
