"""THUMOS14's text files: annotations in a file for each class, and detections with class numbers."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from kinelens.errors import DataError
from kinelens.evaluation.readers.listing import Listing, Mistake, Problems, checked_mark, quoted
from kinelens.evaluation.readers.text import number, read_text
from kinelens.evaluation.readers.times import seconds

CLASS_LIST = "detclasslist.txt"
_CLASS_FILE = re.compile(r"([^.].*)_(val|validation|test|train|training)\.txt", re.IGNORECASE)
_DETECTION = re.compile(r"[^\s,;|]+(\s+[-\d.]+){2}\s+\d+\s+[-+\d.eE]+")


def is_class_file(path: Path) -> bool:
    return bool(_CLASS_FILE.fullmatch(path.name))


def read_class_files(paths: Sequence[Path], problems: Problems) -> list[Listing]:
    listings = []
    for path in paths:
        label, subset = path.stem.rsplit("_", 1)
        for where, fields in _lines(path, read_text(path, may_be_empty=True)):
            with problems.at(where):
                if len(fields) != 3:
                    raise Mistake(f"it is {quoted(' '.join(fields))}. Write VIDEO START END.")
                start, end = seconds(fields[1], "start", set()), seconds(fields[2], "end", set())
                mark, listing = (
                    checked_mark(where, label, start, end),
                    Listing(fields[0], where, subset=subset),
                )
                if label.lower() == "ambiguous":
                    listing.ignored.append((start, end))
                else:
                    listing.marks.append(mark)
                listings.append(listing)
    return listings


def holds_detections(text: str) -> bool:
    return bool(_DETECTION.fullmatch(text.lstrip().partition("\n")[0].strip()))


def read_detections(text: str, path: Path, folders: Sequence[Path], problems: Problems) -> list[Listing]:
    """`folders` are where the list of class numbers may be."""
    class_list = next((folder / CLASS_LIST for folder in folders if (folder / CLASS_LIST).is_file()), None)
    if class_list is None:
        raise DataError(
            f"{path} gives classes by number. Put THUMOS's {CLASS_LIST} beside it or the annotations, "
            "or add the header video,start,end,label,score if the numbers are the labels."
        )
    rows = (line.split(maxsplit=1) for line in read_text(class_list).splitlines())
    labels = {row[0].lstrip("0"): row[1] for row in rows if len(row) == 2}
    listings = []
    for where, fields in _lines(path, text):
        with problems.at(where):
            if len(fields) != 5:
                raise Mistake(f"it is {quoted(' '.join(fields))}. Write VIDEO START END CLASS SCORE.")
            name, start, end, label, score = fields
            if label.lstrip("0") not in labels:
                raise Mistake(f"class {quoted(label)} is not in {class_list}. Use the numbers in that file.")
            times = number(start, "the start"), number(end, "the end")
            mark = checked_mark(where, labels[label.lstrip("0")], *times, number(score, "the score"))
            listings.append(Listing(name, where, [mark]))
    return listings


def _lines(path: Path, text: str) -> Iterator[tuple[str, list[str]]]:
    for count, line in enumerate(text.split("\n"), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            yield f"{path} line {count}", line.split()
