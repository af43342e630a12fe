"""Picks frames at equal intervals of presentation time."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from av.video.frame import VideoFrame

from kinelens.media.thinning import ticks_before
from kinelens.media.video import Video


@dataclass(frozen=True)
class Sample:
    frame: VideoFrame
    between: list[VideoFrame]
    """What was on screen at equal steps since the previous sample; empty for the first."""


def sample_frames(video: Video, rate: float, steps: int = 1) -> Iterator[Sample]:
    """The frame on screen at 0, 1/rate, 2/rate... seconds, with `steps - 1` frames from each interval."""
    between: list[VideoFrame] = []
    for tick, frame in enumerate(_on_screen(video, rate * steps)):
        if tick % steps:
            between.append(frame)
        else:
            yield Sample(frame, between)
            between = []


def _on_screen(video: Video, rate: float) -> Iterator[VideoFrame]:
    given = 0
    for _, end, frame in video.showings(rate):
        due = max(given, ticks_before(end, rate))
        yield from itertools.repeat(frame, due - given)
        given = due
