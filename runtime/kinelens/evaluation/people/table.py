"""A spreadsheet's CSV: a row for each person, with the image, the box, the actions and the attributes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kinelens.errors import DataError
from kinelens.evaluation.people.labels import LabelledImage, LabelledPerson, check_box
from kinelens.evaluation.readers.listing import Mistake, Problems, quoted
from kinelens.evaluation.readers.sheet import (
    IMAGE_HEADINGS,
    SUBSET_HEADINGS,
    Header,
    Row,
    as_header,
    check_width,
    possible_headers,
    rows_below,
)
from kinelens.evaluation.readers.times import decimal, decimal_marks
from kinelens.evaluation.spelling import folded, heading_key
from kinelens.evaluation.subsets import subset_name
from kinelens.tasks.people.boxes import Boxes

MAX_CELLS = 50_000_000
# If two headings fit, the one that is earlier here wins.
_HEADINGS = {
    "image": IMAGE_HEADINGS,
    "actions": "action actions activity label labels class category",
    "subset": SUBSET_HEADINGS,
}
_CORNERS = ("x0 y0 x1 y1", "x1 y1 x2 y2", "xmin ymin xmax ymax", "left top right bottom", "box")
_CORNER_AND_SIZE = ("x y w h", "x y width height", "left top width height")
_NOT_ATTRIBUTES = "id index unnamed0 person personid score confidence difficult truncated occluded iscrowd"
_YES, _NO = ("1", "yes", "y", "true", "x"), ("0", "-1", "no", "n", "false")
_UNSPECIFIED = ("", "?", "-", "na", "n/a", "nan", "null", "none", "unknown", "unspecified")


@dataclass(frozen=True)
class _Layout:
    header: Header
    headings: list[str]
    box: list[int]
    box_has_size: bool


def read_people_table(text: str, path: Path, problems: Problems) -> list[LabelledImage]:
    layout = _layout(text, path)
    separator, header_line, columns, width = layout.header
    if len(rows := rows_below(header_line, text, separator, path)) * width > MAX_CELLS:
        raise DataError(f"{path} is over the limit of {MAX_CELLS:,} cells. Drop some columns, or split it.")
    rows = [(line, cells + [""] * (width - len(cells))) for line, cells in rows]
    marks = decimal_marks(cells[column] for _, cells in rows for column in layout.box)
    attributes, images = _attribute_columns(layout, rows, path), []
    for line, cells in rows:
        with problems.at(where := f"{path} line {line}"):
            check_width(cells, width, separator)
            row = {role: cells[column] for role, column in columns.items()}
            if not row["image"]:
                raise Mistake("the image's name is empty. Repeat it on every row.")
            images.append(
                image := LabelledImage((row["image"],), where, subset=subset_name(row.get("subset")))
            )
            stated = {name: _holds(cells[column], name) for name, column in attributes.items()}
            known = {name: holds for name, holds in stated.items() if holds is not None}
            actions = _actions(row.get("actions", ""))
            if known or actions or any(cells[column] for column in layout.box):
                image.people.append(LabelledPerson(where, _box(cells, layout, marks), actions, known))
    return images


def _actions(cell: str) -> frozenset[str] | None:
    if folded(cell) != "none" and folded(cell) in _UNSPECIFIED:
        return None
    return frozenset(" ".join(action.split()) for action in re.split(r"[;|,+]", cell)) - {""}


def _flag(cell: str) -> str:
    return re.sub(r"^\+|(?<=\d)[.,]0+$", "", folded(cell))


def _holds(cell: str, attribute: str) -> bool | None:
    if (flag := _flag(cell)) not in (*_YES, *_NO, *_UNSPECIFIED):
        raise Mistake(
            f"{quoted(attribute)} is {quoted(cell)}. Write yes or no, or nothing if it is not known."
        )
    return None if flag in _UNSPECIFIED else flag in _YES


def _box(cells: list[str], layout: _Layout, marks: set[str]) -> Boxes:
    texts = [cells[column] for column in layout.box]
    if len(texts) == 1:
        texts, marks = re.split(r"[\s,;]+", texts[0].strip("[]() ")), {"."}
    sides = [decimal(text.removesuffix("px").strip(), marks) for text in texts]
    if len(sides) != 4 or None in sides:
        raise Mistake(f"the box is {quoted(', '.join(texts))}. Write four numbers, in pixels.")
    box = np.array(sides, np.float64)
    box[2:] += box[:2] * layout.box_has_size
    return check_box(box)


def _attribute_columns(layout: _Layout, rows: Sequence[Row], path: Path) -> dict[str, int]:
    """Those that mostly say yes or no. Any others, such as notes, are passed over."""
    found: dict[str, int] = {}
    for column, heading in enumerate(layout.headings):
        if column in layout.header.columns.values() or _key(heading) in ("", *_NOT_ATTRIBUTES.split()):
            continue
        flags = [flag for _, cells in rows if (flag := _flag(cells[column])) not in _UNSPECIFIED]
        at, name = (
            f"{path} line {layout.header.line}: the column {quoted(heading)}",
            " ".join(heading.split()),
        )
        if 2 * sum(flag in _YES + _NO for flag in flags) <= len(flags):
            if flags and _key(heading) in ("attribute", "attributes"):
                raise DataError(
                    f"{at} cannot tell no from unknown. Give each attribute a column of yes and no."
                )
        elif {"0", "-1"} <= set(flags):
            raise DataError(
                f"{at} has both 0 and -1, and either could mean no. Leave the unknown ones empty."
            )
        elif found.setdefault(name, column) != column:
            raise DataError(f"{at} is there twice. Rename one.")
    return found


def _key(heading: str) -> str:
    return re.sub(r"^b?box(?=.)|(px|pixels)$", "", heading_key(heading))


def _layout(text: str, path: Path) -> _Layout:
    for row in possible_headers(text, path):
        keys = set(map(_key, cells := row[2]))
        box = next((names for names in _CORNERS + _CORNER_AND_SIZE if set(names.split()) <= keys), "")
        sides = {side: side for side in box.split()}
        if sides and (header := as_header(row, path, _HEADINGS | sides, ["image"], _key)):
            return _Layout(header, cells, [header.columns[side] for side in sides], box in _CORNER_AND_SIZE)
    raise DataError(
        f"{path}: cannot tell the image and the box from {quoted(text.strip().splitlines()[0])}. "
        "Begin the file with a header, such as image,x0,y0,x1,y1,action or image,x,y,width,height,action."
    )
