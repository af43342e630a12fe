"""People as text: lines for a terminal, and rows for a spreadsheet."""

from collections.abc import Iterator, Sequence

from kinelens.formats import clock, counted, printable
from kinelens.results import Person, Result, Seen

_LIKELY, _WORTH_A_GUESS = 0.5, 0.2


def likely_actions(person: Person) -> dict[str, float]:
    """Those that are likelier than not or else, unless it is far-fetched, the best."""
    best = max(person.actions.values(), default=0)
    return _at_least(person.actions, max(min(best, _LIKELY), _WORTH_A_GUESS))


def likely_attributes(person: Person) -> dict[str, float]:
    return _at_least(person.attributes, _LIKELY)


def _at_least(scores: dict[str, float], least: float) -> dict[str, float]:
    return {
        label: scores[label] for label in sorted(scores, key=lambda k: -scores[k]) if scores[label] >= least
    }


def head_count(people: Sequence[Person]) -> str:
    return counted(1, "person") if len(people) == 1 else f"{len(people) or 'no'} people"


def to_table(result: Result) -> str:
    about = clock(result.duration) if result.frames else head_count(result.people)
    lines = [f"{printable(result.source)} ({result.width} x {result.height}, {about})"]
    digits = len(str(max(result.width, result.height)))
    for time, seen in result.moments():
        for person in seen.people:
            box = " ".join(f"{round(side):{digits}}" for side in person.box)
            groups = (likely_actions(person), likely_attributes(person))
            labels = "; ".join(", ".join(f"{k} {score:.2f}" for k, score in g.items()) for g in groups if g)
            lead = "" if time is None else clock(time).rjust(len(about) + 2)
            lines.append(f"{lead}  [{box}]  {printable(labels) or 'none of the labels'}")
    if result.frames and len(lines) == 1:
        lines.append("  no people")
    return "\n".join(lines) + "\n"


COLUMNS = ("x0", "y0", "x1", "y1", "score")


def rows_of(seen: Seen) -> Iterator[tuple[list[object], list[tuple[str, float]]]]:
    for person in seen.people:
        yield [*person.box, person.score], [*person.actions.items(), *person.attributes.items()]
