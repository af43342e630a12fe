"""Saliency as text: where each map peaks, and where it was saved."""

from collections.abc import Iterator

from kinelens.formats import clock, inert, printable
from kinelens.results import Result, Seen

COLUMNS = ("peak_x", "peak_y", "map")


def to_table(result: Result) -> str:
    length = clock(result.duration)
    lines = [f"{result.source} ({length})"] if result.frames else []
    for time, seen in result.moments():
        assert seen.heat is not None
        lead = (
            f"{result.source} ({result.width} x {result.height})"
            if time is None
            else clock(time).rjust(len(length) + 2)
        )
        lines.append("{}  peak at {}, {}  {}".format(lead, *seen.heat.peak, seen.heat.file or "").rstrip())
    return "".join(f"{printable(line)}\n" for line in lines)


def rows_of(seen: Seen) -> Iterator[tuple[list[object], list[tuple[str, float]]]]:
    assert seen.heat is not None
    yield [*seen.heat.peak, inert(seen.heat.file or "")], []
