"""What every reader gives, and how it reports mistakes."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from kinelens.errors import DataError
from kinelens.formats import printable

# No time or rate comes near this, and arithmetic on numbers below it stays finite.
LARGEST = 1e9
_MOST_PROBLEMS = 10
_MOST_NAMES = 5
_LONGEST_QUOTE = 80

_Named = TypeVar("_Named")


class Mark(NamedTuple):
    where: str
    label: str
    """Empty for a proposal."""
    start: float
    end: float
    score: float = 1.0


@dataclass(slots=True)
class Listing:
    """One mention of a video in a file."""

    name: str
    where: str
    marks: list[Mark] = field(default_factory=list)
    ignored: list[tuple[float, float]] = field(default_factory=list)
    subset: str | None = None
    duration: float | None = None
    feature_rate: float | None = None
    frame_marks: list[Mark] = field(default_factory=list)
    """Marks that count frames from zero, not seconds."""
    frame_rate: float | None = None


class Mistake(Exception):
    """What is wrong with one row. `Problems.at` adds where."""


class Problems:
    """Collects mistakes, so that the user can mend them all at once."""

    def __init__(self) -> None:
        self._lines: list[str] = []

    def add(self, where: str, problem: str) -> None:
        self._lines.append(f"{where}: {problem}")

    @contextmanager
    def at(self, where: str) -> Iterator[None]:
        try:
            yield
        except Mistake as mistake:
            self.add(where, str(mistake))

    def raise_any(self) -> None:
        lines = [printable(line) for line in dict.fromkeys(self._lines)]
        if len(lines) == 1:
            raise DataError(lines[0])
        if lines:
            rest = [f"and {len(lines) - _MOST_PROBLEMS:,} more"] if len(lines) > _MOST_PROBLEMS else []
            raise DataError("\n  ".join([f"{len(lines):,} problems:", *lines[:_MOST_PROBLEMS], *rest]))


def checked_mark(where: str, label: str, start: float, end: float, score: float = 1.0) -> Mark:
    if max(abs(start), abs(end)) > LARGEST:
        raise Mistake(f"{start:g} to {end:g} lies in no video. Count seconds from the video's first frame.")
    if end < start:
        raise Mistake(f"the end, {end:g}, is before the start, {start:g}. Correct one, or swap them.")
    return Mark(where, " ".join(label.split()), start, end, score)


def quoted(value: object) -> str:
    text = repr(value)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."


def some_of(names: Iterable[_Named], spell: Callable[[_Named], object] = str) -> str:
    every = names if isinstance(names, list) else list(names)
    rest = f" and {len(every) - _MOST_NAMES:,} more" if len(every) > _MOST_NAMES else ""
    return ", ".join(str(spell(name)) for name in every[:_MOST_NAMES]) + rest
