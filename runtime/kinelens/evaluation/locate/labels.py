"""What is scored: a label that holds for a stretch of one video."""

from typing import NamedTuple

from kinelens.results import Result


class Event(NamedTuple):
    video: str
    label: str
    start: float
    end: float
    score: float = 1.0


def events_of(result: Result, video: str) -> list[Event]:
    return [Event(video, s.label, s.start, s.end, s.score) for s in result.segments]
