"""Finds the annotation files that a path stands for, and the reader that suits them."""

from dataclasses import dataclass
from pathlib import Path

from kinelens.errors import DataError
from kinelens.evaluation.locate import activitynet, label_studio, thumos
from kinelens.evaluation.locate.table import read_table
from kinelens.evaluation.readers.listing import Listing, Problems, some_of
from kinelens.evaluation.readers.text import is_json, parse_json, read_text

_SUFFIXES = (".json", ".csv", ".tsv")


@dataclass(frozen=True)
class Source:
    files: list[Path]
    media: Path
    """Where the videos are looked for, unless the user says."""
    is_thumos: bool = False

    def read(self, problems: Problems) -> list[Listing]:
        if self.is_thumos:
            return thumos.read_class_files(self.files, problems)
        (path,) = self.files
        if not is_json(path, text := read_text(path)):
            return read_table(text, path, problems, scored=False)
        if isinstance(content := parse_json(text, path), list):
            return label_studio.read_tasks(content, path, problems)
        return activitynet.read_database(content, path, problems)


def find_source(data: Path) -> Source:
    try:
        if data.is_dir():
            return _source_in(data)
    except OSError as error:
        raise DataError(f"{data} cannot be read: {error.strerror}.") from None
    if thumos.is_class_file(data):
        return Source([data], _above_annotations(data.parent), is_thumos=True)
    return Source([data], data.parent)


def _source_in(folder: Path) -> Source:
    entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    files = [entry for entry in entries if entry.suffix.lower() in _SUFFIXES]
    if not (named := [file for file in files if file.stem.lower() == "annotations"]):
        for pattern in ("*", "annotation*/*", "*/annotation*/*"):
            if class_files := sorted(filter(thumos.is_class_file, folder.glob(pattern))):
                return Source(class_files, _above_annotations(folder), is_thumos=True)
    if len(files := named or files) == 1:
        return Source(files, folder)
    if files:
        raise DataError(f"{folder} holds {some_of(file.name for file in files)}. Name the annotation file.")
    inner = [str(file.parent) for file in sorted(folder.glob("*/annotations.*"))]
    advice = f"Name one of {some_of(inner)}" if inner else "Name a JSON or CSV file, or THUMOS's folder"
    raise DataError(f"{folder} holds no annotations. {advice}.")


def _above_annotations(folder: Path) -> Path:
    return folder.resolve().parent if folder.resolve().name.startswith("annotation") else folder
