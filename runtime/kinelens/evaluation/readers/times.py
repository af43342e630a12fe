"""Times as people type them: 65.5, 65,5, 1:05.5, 0:01:05.5 or 1m 5.5s."""

import math
import re
from collections.abc import Iterable

from kinelens.evaluation.readers.listing import Mistake, quoted
from kinelens.evaluation.spelling import folded

_PLAIN = re.compile(r"[-+]?(\d+(?:[.,]\d*)?|[.,]\d+)(e[-+]?\d{1,2})?")
_GROUPED = re.compile(r"\d{1,3}([.,\s'\u2019])\d{3}(?:\1\d{3})*(?!\1)(?:[.,]\d+)?")
_EITHER = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_DECIMAL_MARK = re.compile(r"([.,])\d+$")
_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:[.,]\d+)?)")
_WITH_UNITS = re.compile(r"(?:(\d+) ?h ?)?(?:(\d+) ?m(?:in)? ?)?(?:([\d.,]+) ?s(?:ecs?|econds?)?)?")


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some cell shows to be decimal, which 1,234 alone does not."""
    marked = (_DECIMAL_MARK.search(cell) for cell in cells if not _EITHER.fullmatch(cell))
    return {mark[1] for mark in marked if mark}


def decimal(cell: str, marks: set[str]) -> float | None:
    """`marks` are the decimal marks of the cell's file. None if the cell is not a number."""
    if (either := _EITHER.fullmatch(cell)) and (marks or {"."}) != {either[1]}:
        raise Mistake(
            f"{quoted(cell)} could have a decimal mark or a thousands mark. "
            f"Write {cell.replace(either[1], '')}, or {cell}0 for the decimal."
        )
    if not _PLAIN.fullmatch(cell.lower()):
        if not (grouped := _GROUPED.fullmatch(cell)):
            return None
        cell = cell.replace(grouped[1], "")
    value = float(cell.replace(",", "."))
    return value if math.isfinite(value) else None


def seconds(cell: str, what: str, marks: set[str]) -> float:
    cell = cell if cell.isascii() else folded(cell)
    if (plain := decimal(cell, marks)) is not None:
        return plain
    if cell and (parts := _CLOCK.fullmatch(cell) or _WITH_UNITS.fullmatch(cell.lower())):
        hours, minutes, rest = parts.groups("0")
        if (last := decimal(rest, {",", "."} & set(rest))) is not None:
            # Rounded so that 1:05.3 is the very number that 65.3 is.
            return round(3600 * float(hours) + 60 * float(minutes) + last, 9)
    raise Mistake(
        f"the {what} is {quoted(cell) if cell else 'empty'}. Write seconds, m:ss or h:mm:ss, as in 1:05.5."
    )
