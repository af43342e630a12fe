"""Events as text: lines for a terminal, and rows for a spreadsheet."""

from collections.abc import Iterator

from kinelens.formats import clock, inert, printable
from kinelens.results import Result, Seen

_MOST_SHOWN, _WORTH_SHOWING = 3, 0.1


def likeliest(seen: Seen) -> dict[str, float]:
    """The best, and any that come near."""
    best, *others = sorted(seen.events, key=lambda label: -seen.events[label])[:_MOST_SHOWN]
    return {
        label: seen.events[label]
        for label in (best, *(o for o in others if seen.events[o] >= _WORTH_SHOWING))
    }


def scored_labels(seen: Seen) -> str:
    return ", ".join(f"{label} {score:.2f}" for label, score in likeliest(seen).items())


def to_table(result: Result) -> str:
    length = clock(result.duration)
    lines = [f"{result.source} ({length})"] if result.frames else []
    for time, seen in result.moments():
        labels = scored_labels(seen)
        lines.append(f"{result.source if time is None else clock(time).rjust(len(length) + 2)}  {labels}")
    return "".join(f"{printable(line)}\n" for line in lines)


COLUMNS = ("event", "score")


def rows_of(seen: Seen) -> Iterator[tuple[list[object], list[tuple[str, float]]]]:
    label, score = next(iter(likeliest(seen).items()))
    yield [inert(label), score], list(seen.events.items())
