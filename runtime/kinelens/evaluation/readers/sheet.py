"""The rows of a spreadsheet's CSV, whatever its columns mean."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from kinelens.errors import DataError
from kinelens.evaluation.readers.listing import Mistake, Problems, quoted
from kinelens.evaluation.readers.text import read_text
from kinelens.evaluation.spelling import heading_key
from kinelens.media.folders import visible_in

IMAGE_HEADINGS = (
    "image imagefile imagepath imagename filename file filepath path photo picture img imageid name"
)
SUBSET_HEADINGS = "subset split set partition"
_SEPARATORS = ",;\t|"
_MOST_TITLE_ROWS = 20

Row = tuple[int, list[str]]


class Header(NamedTuple):
    separator: str
    line: int
    """0 if the file has none."""
    columns: dict[str, int]
    width: int


def tables_in(folder: Path, header_of: Callable[[str, Path], Header | None]) -> dict[Path, str]:
    """The text of each that has such a header. A data set may hold others, such as a list of classes."""
    files = (f for f in visible_in(folder) if f.suffix.lower() in (".csv", ".tsv") and f.is_file())
    return {file: text for file in files if header_of(text := read_text(file, may_be_empty=True), file)}


def find_header(text: str, path: Path, headings: Mapping[str, str], needed: Sequence[str]) -> Header | None:
    """The first row with a heading for each `needed` role."""
    headers = (as_header(row, path, headings, needed) for row in possible_headers(text, path))
    return next(filter(None, headers), None)


def possible_headers(text: str, path: Path) -> list[tuple[int, str, list[str]]]:
    """Each opening row's line, separator and cells, the earliest first."""
    return sorted((line, s, cells) for s, rows in opening_rows(text, path).items() for line, cells in rows)


def as_header(
    row: tuple[int, str, list[str]],
    path: Path,
    headings: Mapping[str, str],
    needed: Sequence[str],
    key_of: Callable[[str], str] = heading_key,
) -> Header | None:
    """Of a role's `headings`, the earlier wins."""
    line, separator, cells = row
    keys = list(map(key_of, cells))
    fits = {role: [key for key in names.split() if key in keys] for role, names in headings.items()}
    if not all(fits[role] for role in needed):
        return None
    if repeated := [own[0] for own in fits.values() if own and keys.count(own[0]) > 1]:
        raise DataError(f"{path} line {line}: two columns are {quoted(repeated[0])}. Rename one.")
    return Header(separator, line, {r: keys.index(own[0]) for r, own in fits.items() if own}, len(cells))


def named_rows(
    header: Header, text: str, path: Path, problems: Problems
) -> Iterator[tuple[str, dict[str, str]]]:
    """Where each row is, and its cells by role."""
    for line, cells in rows_below(header.line, text, header.separator, path):
        with problems.at(where := f"{path} line {line}"):
            check_width(cells, header.width, header.separator)
            yield where, {role: "".join(cells[at : at + 1]) for role, at in header.columns.items()}


def opening_rows(text: str, path: Path) -> dict[str, list[Row]]:
    """For each possible separator, the rows among which the header should be."""
    return {s: list(islice(_rows(text, s, path, strict=False), _MOST_TITLE_ROWS)) for s in _SEPARATORS}


def rows_below(header_line: int, text: str, separator: str, path: Path) -> list[Row]:
    rows = list(_rows(text, separator, path))
    header = next((cells for line, cells in rows if line == header_line), None)
    # A header comes again where two files were joined.
    return [(line, cells) for line, cells in rows if line > header_line and cells != header]


def check_width(cells: list[str], width: int, separator: str) -> None:
    if stray := next(filter(None, cells[width:]), ""):
        raise Mistake(
            f"{quoted(stray)} is in a column with no heading. "
            f"Give it one, or put quotes around cells that hold {quoted(separator)}."
        )


def _rows(text: str, separator: str, path: Path, *, strict: bool = True) -> Iterator[Row]:
    """The rows that hold something, each with the number of its first line."""
    # A strict reader would also refuse a space after a closing quote.
    reader, line = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True), 1
    try:
        for raw in reader:
            if strict and any("\n" in cell for cell in raw) and _swallows_rows(raw, separator):
                raise csv.Error
            cells = [re.sub(r"^'(?=[\t\r]|\s*[-=+@])", "", cell).strip() for cell in raw]
            is_comment = cells and cells[0].startswith("#") and not any(cells[1:])
            if re.search(r"\w", "".join(cells)) and not is_comment:
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        if strict:
            raise DataError(f'{path} line {line}: a quote (") is never closed. Close or remove it.') from None


def _swallows_rows(cells: list[str], separator: str) -> bool:
    """A note may run over lines, but one that holds an event's row began with a stray quote."""
    between = re.escape(separator)
    return any(re.search(rf"\n.*{between} *\d[\d:.,]* *{between} *\d", cell) for cell in cells)
