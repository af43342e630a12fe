"""Picks frames at equal intervals of presentation time."""

from collections.abc import Iterator
from dataclasses import dataclass

from av.video.frame import VideoFrame

from kinelens.media.video import Video

# Millisecond time bases round a frame that is due exactly on a tick to just after it.
_TICK_TOLERANCE_SECONDS = 0.001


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
    tick = 0
    shown: VideoFrame | None = None
    for time, frame in video.frames():
        while shown is not None and tick / rate + _TICK_TOLERANCE_SECONDS < time:
            yield shown
            tick += 1
        shown = frame
    while shown is not None and (tick == 0 or tick / rate + _TICK_TOLERANCE_SECONDS < video.duration):
        yield shown
        tick += 1
