"""Picks, from frames as they come, those that the tasks look at."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from av.video.frame import VideoFrame

from kinelens.live.inbox import Tick
from kinelens.media.sampling import Sample
from kinelens.media.thinning import Ticks


class Rates(NamedTuple):
    """Samples a second. Each is 0 if the bundle has no such task."""

    locate: float
    steps: int
    """The localizer also sees `steps - 1` frames between its samples."""
    images: float

    @property
    def period(self) -> float:
        return 1 / max(self.locate, self.images)


@dataclass
class Ticker:
    """For one unbroken stretch, which starts at `origin`."""

    rates: Rates
    origin: float

    def __post_init__(self) -> None:
        self._fine, self._pictures = Ticks(self.rates.locate * self.rates.steps), Ticks(self.rates.images)
        self._between: list[VideoFrame] = []

    def ticks(self, until: float, frame: Callable[[], VideoFrame]) -> list[Tick]:
        """Those before `until` that are still to come. `frame` gives what is on screen at them."""
        (rate, steps, image_rate), found = self.rates, dict[float, Tick]()
        for tick in self._fine.before(until - self.origin):
            if tick % steps:
                self._between.append(frame())
            else:
                time = round(self.origin + tick // steps / rate, 6)
                found[time], self._between = Tick(time, Sample(frame(), self._between), None), []
        for tick in self._pictures.before(until - self.origin):
            time = round(self.origin + tick / image_rate, 6)
            found[time] = Tick(time, found[time].sample if time in found else None, frame())
        return [found[time] for time in sorted(found)]
