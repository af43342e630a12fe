"""Picks, from frames as they come, those that the tasks look at."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from av.video.frame import VideoFrame

from kinelens.live.inbox import Tick
from kinelens.media.sampling import Sample
from kinelens.media.thinning import ticks_before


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
        self._fine = self._pictures = 0
        self._between: list[VideoFrame] = []

    def ticks(self, until: float, frame: Callable[[], VideoFrame]) -> list[Tick]:
        """Those before `until` that are still to come. `frame` gives what is on screen at them."""
        (rate, steps, image_rate), found = self.rates, dict[float, Tick]()
        while self._fine < ticks_before(until - self.origin, rate * steps):
            if self._fine % steps:
                self._between.append(frame())
            else:
                time = round(self.origin + self._fine // steps / rate, 6)
                found[time], self._between = Tick(time, Sample(frame(), self._between), None), []
            self._fine += 1
        while self._pictures < ticks_before(until - self.origin, image_rate):
            time = round(self.origin + self._pictures / image_rate, 6)
            found[time] = Tick(time, found[time].sample if time in found else None, frame())
            self._pictures += 1
        return [found[time] for time in sorted(found)]
