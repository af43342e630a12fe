"""One name for each part of a data set."""

import re
from collections.abc import Callable

from kinelens.errors import UsageError
from kinelens.evaluation.readers.listing import some_of
from kinelens.evaluation.spelling import folded

ALL = "all"
USUAL_SUBSETS = ("training", "validation", "test")
_SPELLINGS = {
    "train": "training",
    **dict.fromkeys(("val", "valid", "validate", "dev"), "validation"),
    "testing": "test",
}

Chooser = Callable[[set[str | None]], set[str | None]]
"""Picks among the subsets that images are marked with."""


def subset_name(text: str | None) -> str | None:
    name = folded(text or "").rstrip(".")
    return _SPELLINGS.get(name, name) or None


def subset_in(file_name: str) -> str | None:
    """As in "train_labels"."""
    named = {subset_name(word) for word in re.split(r"[\W_]+", file_name)} & set(USUAL_SUBSETS)
    return named.pop() if len(named) == 1 else None


class ToScore:
    """Picks among the subsets that images are marked with, and remembers the name."""

    def __init__(self, wanted: str | None) -> None:
        self._wanted, self.name = wanted, ALL

    def __call__(self, marks: set[str | None]) -> set[str | None]:
        self.name = subset_to_score(marks, self._wanted, "image")
        return marks if self.name == ALL else {self.name}


def subset_to_score(marks: set[str | None], wanted: str | None, noun: str) -> str:
    name = subset_name(wanted) or next((name for name in ("validation", "test") if name in marks), ALL)
    if name not in {*marks, ALL}:
        known = some_of([ALL, *sorted(filter(None, marks))])
        raise UsageError(f"No {noun} is in the subset {wanted!r}. Choose from: {known}.")
    return name


def subsets_to_train_on(marks: set[str | None], wanted: str | None, noun: str) -> set[str | None]:
    if subset_name(wanted) is None:
        # People often mark only what is to be kept apart. THUMOS14 trains on its validation videos.
        return marks & {"training"} or marks - {"validation", "test"} or marks & {"validation"} or marks
    return marks if (name := subset_to_score(marks, wanted, noun)) == ALL else {name}
