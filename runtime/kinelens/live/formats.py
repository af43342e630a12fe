"""An update as a line for a terminal."""

from kinelens.formats import clock, counted, printable
from kinelens.live.updates import Update
from kinelens.results import Frame
from kinelens.tasks.events.formats import scored_labels
from kinelens.tasks.people.formats import head_count, likely_actions


def to_line(update: Update) -> str:
    when = clock(update.start) + ("" if update.end is None else f" to {clock(update.end)}")
    if update.frame is not None:
        what = _seen(update.frame)
    elif update.state == "gap":
        what = f"{counted(update.dropped, 'sample')} dropped" if update.dropped else update.detail or "outage"
    else:
        what = f"#{update.id} {update.label}" + ("" if update.score is None else f" {update.score:.2f}")
    return printable(f"{update.source}  {update.state:9}  {when}  {what}") + "\n"


def _seen(frame: Frame) -> str:
    parts = []
    if "people" in frame.tasks:
        actions = [action for person in frame.people for action in likely_actions(person)]
        parts.append(head_count(frame.people) + (f": {', '.join(actions)}" if actions else ""))
    if frame.events:
        parts.append(scored_labels(frame))
    if frame.heat:
        parts.append("peak at {}, {}".format(*frame.heat.peak))
    return "; ".join(parts)
