"""Picks frames at equal intervals of presentation time."""

from collections.abc import Iterator
from dataclasses import dataclass

from av.video.frame import VideoFrame

from kinelens.media.thinning import Ticks
from kinelens.media.video import Video


@dataclass(frozen=True)
class Sample:
    frame: VideoFrame
    between: list[VideoFrame]
    """What was on screen at equal steps since the previous sample; empty for the first."""


def sample_frames(video: Video, rate: float, steps: int = 1) -> Iterator[Sample]:
    """The frame on screen at 0, 1/rate, 2/rate... seconds, with `steps - 1` frames from each interval."""
    between, ticks = list[VideoFrame](), Ticks(rate * steps)
    for _, end, frame in video.showings(ticks.rate):
        for tick in ticks.before(end):
            if tick % steps:
                between.append(frame)
            else:
                yield Sample(frame, between)
                between = []
