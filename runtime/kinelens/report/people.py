"""People on a picture: their boxes, parts and labels."""

from collections.abc import Sequence

from kinelens.report.page import COLOURS, text
from kinelens.report.pictures import Shot
from kinelens.results import Person
from kinelens.tasks.people.formats import head_count, likely_actions, likely_attributes

LEGEND = "dashed boxes are the head, torso and legs"


def drawn(shot: Shot) -> tuple[str, str, str]:
    """What goes on the picture, in its caption, and below that."""
    people, unit = shot.seen.people, max(shot.width, shot.height) / 26
    shapes = "".join(_shapes(number, person, unit) for number, person in enumerate(people, 1))
    entries = "".join(_entry(number, person) for number, person in enumerate(people, 1))
    return (
        f'<g font-size="{unit:.1f}">{shapes}</g>',
        f"<span>{head_count(people)}</span>",
        f"<ol>{entries}</ol>",
    )


def _colour(number: int) -> str:
    return f'style="--colour:{COLOURS[(number - 1) % len(COLOURS)]}"'


def _rectangle(box: Sequence[float], kind: str, title: str) -> str:
    x0, y0, x1, y1 = box
    return (
        f'<rect class="{kind}" x="{x0:g}" y="{y0:g}" width="{x1 - x0:g}" height="{y1 - y0:g}">'
        f"<title>{title}</title></rect>"
    )


def _part(name: str, box: Sequence[float], unit: float) -> str:
    place = f'x="{box[0] + 0.15 * unit:.1f}" y="{box[3] - 0.2 * unit:.1f}"'
    has_room = box[2] - box[0] > 4 * unit
    return _rectangle(box, "part", name) + (f'<text class="name" {place}>{name}</text>' if has_room else "")


def _shapes(number: int, person: Person, unit: float) -> str:
    parts = "".join(_part(name, box, unit) for name, box in person.parts.items() if box)
    # Above the box, so that it does not hide a small person.
    left, top = max(person.box[0], 0), max(person.box[1] - 1.2 * unit, 0)
    tag = _rectangle([left, top, left + unit * (0.4 + 0.62 * len(str(number))), top + 1.2 * unit], "tag", "")
    return (
        f"<g {_colour(number)}>{_rectangle(person.box, 'whole', f'score {person.score:.2f}')}{parts}{tag}"
        f'<text x="{left + 0.2 * unit:.1f}" y="{top + 0.95 * unit:.1f}">{number}</text></g>'
    )


def _entry(number: int, person: Person) -> str:
    labels = [f"<b>{text(label)}</b> {score:.2f}" for label, score in likely_actions(person).items()]
    labels += [f"{text(label)} {score:.2f}" for label, score in likely_attributes(person).items()]
    return (
        f"<li {_colour(number)}><i>{number}</i><span>{' · '.join(labels) or 'none of the labels'}</span></li>"
    )
