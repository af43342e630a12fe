"""Files that list every image's fixations: a spreadsheet's CSV, or OSIE's .mat."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kinelens.errors import DataError
from kinelens.evaluation.readers.listing import Mistake, Problems, quoted
from kinelens.evaluation.readers.matlab import read_matlab
from kinelens.evaluation.readers.sheet import IMAGE_HEADINGS, SUBSET_HEADINGS, Header, find_header, named_rows
from kinelens.evaluation.readers.times import decimal, decimal_marks
from kinelens.evaluation.saliency.truth import Points, as_list
from kinelens.evaluation.spelling import folded
from kinelens.evaluation.subsets import subset_name

_AXIS = (
    "{0} fix{0} fixation{0} {0}px {0}pixels {0}pos {0}position gaze{0} fixationpoint{0} location{0} pos{0}"
)
_HEADINGS = {
    "image": f"stimulus {IMAGE_HEADINGS}",
    "x": _AXIS.format("x"),
    "y": _AXIS.format("y"),
    "subset": SUBSET_HEADINGS,
}
_LOST = ("", ".", "-", "nan", "na", "n/a", "null")


class Listed(NamedTuple):
    name: str
    where: str
    subset: str | None
    points: Points


def table_header(text: str, path: Path) -> Header | None:
    return find_header(text, path, _HEADINGS, ["image", "x", "y"])


def read_table(text: str, path: Path, problems: Problems) -> list[Listed]:
    if (header := table_header(text, path)) is None:
        raise DataError(
            f"{path}: cannot tell the image and the fixation from {quoted(text.strip().splitlines()[0])}. "
            "Begin the file with a header, such as image,x,y."
        )
    rows = list(named_rows(header, text, path, problems))
    marks = decimal_marks(row[axis] for _, row in rows for axis in "xy")
    # No picture is 100,000 pixels wide, so 123.456 has a decimal mark, and tells what the others are.
    marks = marks or {
        c[-4] for _, row in rows for c in (row["x"], row["y"]) if re.fullmatch(r"\d{3}[.,]\d{3}", c)
    }
    points, places, subsets = defaultdict[str, list[list[float]]](list), dict[str, str](), dict[str, str]()
    for where, row in rows:
        with problems.at(where):
            if not (name := row["image"]):
                raise Mistake("the image's name is empty. Repeat it on every row.")
            if (subset := subset_name(row.get("subset"))) and subsets.setdefault(name, subset) != subset:
                raise Mistake(f"{quoted(name)} is in {subset} and in {subsets[name]}. Choose one.")
            # An eye tracker writes such a row when it has lost the eye.
            if row["x"].lower() not in _LOST and row["y"].lower() not in _LOST:
                x, y = (decimal(folded(row[axis]).removesuffix("px").strip(), marks) for axis in "xy")
                if x is None or y is None:
                    raise Mistake(
                        f"the fixation is {quoted(row['x'])}, {quoted(row['y'])}. Write two numbers."
                    )
                points[name].append([x, y])
                places.setdefault(name, where)
    if not points:
        problems.raise_any()
        raise DataError(f"{path} has no row with both an x and a y. Add one for each fixation.")
    return [Listed(name, places[name], subsets.get(name), np.array(own)) for name, own in points.items()]


def read_osie(path: Path) -> list[Listed]:
    """Its pixels count from 1."""
    _, stored = read_matlab(path, ["fixations"], simplified=True)
    try:
        return [
            Listed(
                str(image["img"]),
                f"{path} image {number}",
                None,
                np.vstack([np.c_[viewer["fix_x"], viewer["fix_y"]] for viewer in as_list(image["subjects"])])
                - 1.0,
            )
            for number, image in enumerate(as_list(stored), 1)
        ]
    except (KeyError, IndexError, TypeError, ValueError):
        raise DataError(f"{path}: fixations is not laid out like OSIE's, with img and subjects.") from None
