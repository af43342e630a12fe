"""A spreadsheet's CSV: a row for each event, or only a video's name if nothing happens in it."""

import re
from pathlib import Path

from kinelens.errors import DataError
from kinelens.evaluation.readers.listing import Listing, Mistake, Problems, checked_mark, quoted
from kinelens.evaluation.readers.sheet import SUBSET_HEADINGS, check_width, opening_rows, rows_below
from kinelens.evaluation.readers.times import decimal, decimal_marks, seconds
from kinelens.evaluation.subsets import USUAL_SUBSETS, subset_name

# If two headings fit a column, the one that is earlier here wins.
_HEADINGS = {
    "video": "video videofile videopath videoname filename file filepath path videoid clip source name",
    "start": "start begin tstart from onset in",
    "end": "end stop tend to finish offset until out",
    "label": "label labels labelname activity action classname class event category behavior behaviour type",
    "subset": SUBSET_HEADINGS,
    "score": "score confidence conf probability prob",
}
_UNITS = re.compile(r"\b(times?(tamp)?|(in )?(s|secs?|seconds)|(h?h )?m?m ss)\b")


def read_table(text: str, path: Path, problems: Problems, *, scored: bool) -> list[Listing]:
    """`scored` rows are predictions: they may have a score, and need no label."""
    separator, header_line, columns, width = _layout(text, path, scored)
    rows = rows_below(header_line, text, separator, path)
    numeric = [columns[role] for role in ("start", "end", "score") if role in columns]
    marks = decimal_marks(cells[column] for _, cells in rows for column in numeric if column < len(cells))
    listings = []
    for line, cells in rows:
        with problems.at(where := f"{path} line {line}"):
            check_width(cells, width, separator)
            row = {role: cells[column] if column < len(cells) else "" for role, column in columns.items()}
            listings.append(listing := _listing(row, where))
            if row["start"] or row["end"] or row.get("label"):
                _add_mark(listing, row, marks, scored)
    return listings


def _listing(row: dict[str, str], where: str) -> Listing:
    if not row["video"]:
        raise Mistake("the video's name is empty. Repeat it on every row.")
    return Listing(row["video"], where, subset=row.get("subset"))


def _add_mark(listing: Listing, row: dict[str, str], marks: set[str], scored: bool) -> None:
    start, end = seconds(row["start"], "start", marks), seconds(row["end"], "end", marks)
    if start == end and not scored:
        raise Mistake(f"the start and the end are both {quoted(row['end'])}. Give the event a length.")
    score = decimal(row["score"], {",", "."} & set(row["score"])) if scored and "score" in row else 1.0
    if score is None:
        raise Mistake(f"the score is {quoted(row['score'])}. It must be a number.")
    listing.marks.append(checked_mark(listing.where, row.get("label", ""), start, end, score))


def _layout(text: str, path: Path, scored: bool) -> tuple[str, int, dict[str, int], int]:
    """The separator, the header's line (0 if there is none), each role's column, and how many there are."""
    needed = ["video", "start", "end"] + ["label"] * (not scored)
    openings = opening_rows(text, path)
    headers = [(s, line, cells, _columns(cells)) for s, rows in openings.items() for line, cells in rows]
    if best := max(headers, key=lambda header: (len(header[3]), -header[1]), default=None):
        separator, line, cells, columns = best
        missing = [role for role in needed if role not in columns]
        if not missing:
            headings = [_heading(cell) for cell in cells]
            if repeated := [cells[c] for c in columns.values() if headings.count(headings[c]) > 1]:
                raise DataError(f"{path} line {line}: two columns are {quoted(repeated[0])}. Rename one.")
            return separator, line, columns, len(cells)
        if len(columns) > 1:
            raise DataError(
                f"{path} line {line}: the header {quoted(separator.join(cells))} has no column called "
                f"{' or '.join(missing)}. It needs {', '.join(needed)}, with times in seconds or h:mm:ss."
            )
    for separator, rows in openings.items():
        if width := max((_bare_event_width(cells, scored) for _, cells in rows), default=0):
            roles = ["video", "start", "end", "label", "score" if scored else "subset"][:width]
            return separator, 0, {role: column for column, role in enumerate(roles)}, len(roles)
    raise DataError(
        f"{path}: cannot tell the columns from {quoted(text.strip().splitlines()[0])}. "
        f"Begin the file with a header, such as video,start,end,label{',score' * scored}."
    )


def _heading(cell: str) -> str:
    words = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell).lower())
    return _UNITS.sub("", words).replace(" ", "").removesuffix("time")


def _columns(cells: list[str]) -> dict[str, int]:
    headings = [_heading(cell) for cell in cells]
    fits = {role: [h for h in names.split() if h in headings] for role, names in _HEADINGS.items()}
    return {role: headings.index(names[0]) for role, names in fits.items() if names}


def _bare_event_width(cells: list[str], scored: bool) -> int:
    """How many cells the row fills, if it can be read with no header, or else zero."""
    width = max(column for column, cell in enumerate(cells, 1) if cell)
    if width not in (4, 5) or not all(re.match(r"[-.]?\d", cell) for cell in cells[1:3]):
        return 0
    # In predictions, a fourth and last column might hold labels or scores.
    is_clear = width == 5 if scored else width == 4 or subset_name(cells[4]) in USUAL_SUBSETS
    return width if is_clear else 0
