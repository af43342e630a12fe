"""Passes over the training images, on several threads and in order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import TypeVar

from kinelens.ahead import each_in_lanes, in_lanes
from kinelens.backends.cpu import lanes_for
from kinelens.errors import DataError, MediaError
from kinelens.progress import progress_bar, say
from kinelens.training import TrainingOptions

_Image = TypeVar("_Image")
_Value = TypeVar("_Value")


def usable(
    images: Iterable[_Image], read: Callable[[_Image], _Value], options: TrainingOptions
) -> tuple[list[_Value], list[str]]:
    """What `read` gives for each, and why any was left out."""
    values, skipped = [], []
    with closing(in_lanes(images, read, lanes_for(options.threads))) as outcomes:
        for outcome in outcomes:
            try:
                values.append(outcome())
            except (DataError, MediaError) as error:
                skipped.append(str(error))
                say(f"Left out: {error}")
    return values, skipped


def each_encoded(
    images: Sequence[_Image], encode: Callable[[_Image], _Value], lanes: int, options: TrainingOptions
) -> Iterator[_Value]:
    with (
        progress_bar("encoding", enabled=options.progress, unit="images") as advance,
        closing(each_in_lanes(images, encode, lanes)) as values,
    ):
        for done, value in enumerate(values, 1):
            yield value
            advance(done, len(images))
