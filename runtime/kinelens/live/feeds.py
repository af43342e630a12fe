"""Reads one source on a thread of its own, into an inbox."""

import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from av.video.frame import VideoFrame

from kinelens.errors import MediaError, UsageError
from kinelens.live.inbox import MAX_LAG_SECONDS, Dropped, Inbox, Item, Lost, Resumed
from kinelens.live.ticker import Rates, Ticker
from kinelens.media.images import Photo
from kinelens.media.video import BRIEFEST_SECONDS, Video

HOLE_SECONDS = 2.0
"""A longer time without frames is an outage. So is one of two samples, if that is longer."""
# How fast the estimate of the source's clock may drift from this machine's.
_DRIFT = 1e-3


class Feed(ABC):
    """The reader calls `show` for each frame, and `lose` when they stop."""

    is_camera = False
    """Whether it is sure to be live, so that silence is an outage."""
    is_file = False
    _READ_AHEAD_SECONDS = 0.45

    def __init__(self, rates: Rates, inbox: Inbox, stopping: threading.Event, drop: bool | None) -> None:
        self.rates, self.inbox, self.stopping, self._drop = rates, inbox, stopping, drop
        self.hole = max(HOLE_SECONDS, 2 * rates.period)
        self.pixel_aspect = 1.0
        self.has_shown = False
        self.epoch: float | None = None
        """The UTC, in seconds, at which its clock read zero."""
        self._ticker: Ticker | None = None
        self.last, self._step, self._held = -math.inf, 0.0, list[Callable[[], VideoFrame]]()
        self._waited = self._elapsed = self.until = 0.0
        self._idle_since = time.monotonic()

    def run(self) -> None:
        try:
            self.read()
            self.lose(for_good=True)
        except BaseException as error:  # the caller's own iterator may raise anything
            self.lose(for_good=True, error=error)

    @abstractmethod
    def read(self) -> None: ...

    def show(self, seconds: float, frame: Callable[[], VideoFrame], until: float | None = None) -> None:
        """Unless `until` tells, the frame is taken to last as long as the two before it both did."""
        step = seconds - self.last
        if self._ticker is not None and step > self.hole and until is None:
            self.lose()
        self._waited += (time.monotonic() - self._idle_since) * self.has_shown
        if self._ticker is None:
            self._ticker, step, self._step = Ticker(self.rates, seconds), 0.0, math.inf
            self._put(Resumed(seconds))
        self._elapsed, self.last, self.has_shown = self._elapsed + step, seconds, True
        self._set_epoch(seconds, step)
        frame, length, self._step = cache(frame), min(step, self._step), step or self._step
        # Ticks that the last frame outlasted see the last one that was kept.
        ticks = self._ticker.ticks(seconds, self._held[0]) if self._held else []
        before = frame.cache_info().misses
        ticks += self._ticker.ticks(
            seconds + max(length, BRIEFEST_SECONDS) if until is None else until, frame
        )
        if frame.cache_info().misses > before:
            self._held = [frame]
        for tick in ticks:
            self._put(tick)
        self.until = seconds + length if until is None else until
        self._idle_since = time.monotonic()

    def skip(self, until: float) -> None:
        """The frames before this time were not decoded."""
        if self._ticker is not None and self._held and (ticks := self._ticker.ticks(until, self._held[0])):
            self._put(Dropped(ticks[0].time, ticks[-1].time, len(ticks)))
        self.last = self.until = max(self.last, until)

    def lose(
        self, detail: str | None = None, *, for_good: bool = False, error: BaseException | None = None
    ) -> None:
        self._put(Lost(self.until, detail, for_good, error))
        self._ticker, self._held = None, []

    def _put(self, item: Item) -> None:
        # A live source keeps its reader waiting for most of the time, and a recording does not.
        is_paced = self.is_camera or self._waited > self._elapsed / 2
        may_drop = is_paced if self._drop is None else self._drop
        self.inbox.put(item, MAX_LAG_SECONDS if may_drop else self._READ_AHEAD_SECONDS, may_drop=may_drop)

    def _set_epoch(self, seconds: float, step: float) -> None:
        """A frame can come late but never early, so the earliest arrivals tell the most."""
        arrived = time.time() - seconds
        self.epoch = arrived if self.epoch is None or not step else min(arrived, self.epoch + _DRIFT * step)


class FileFeed(Feed):
    is_file = True
    _READ_AHEAD_SECONDS = 3

    def __init__(self, path: Path, threads: int, *common: Any) -> None:
        super().__init__(*common)
        self._video, self._drop = Video(path, threads), bool(self._drop)
        self.pixel_aspect = self._video.pixel_aspect

    def read(self) -> None:
        rates = [rate for rate in (self.rates.locate * self.rates.steps, self.rates.images) if rate]
        with self._video as video:
            for start, end, frame in video.showings(*rates):
                if self.stopping.is_set():
                    return
                self.show(start, lambda frame=frame: frame, end)  # type: ignore[misc]
        if video.damage:
            raise MediaError(f"{video.path}: {video.damage}.")

    def _set_epoch(self, seconds: float, step: float) -> None:
        self.epoch = None


class CallersFeed(Feed):
    def __init__(self, frames: Iterable[Any], color: str, *common: Any) -> None:
        super().__init__(*common)
        self._frames, self._color = frames, color

    def read(self) -> None:
        for pair in self._frames:
            if self.stopping.is_set():
                return
            seconds, picture = _checked(pair, self.last)
            self.show(seconds, lambda picture=picture: self._frame_of(picture))  # type: ignore[misc]

    def _frame_of(self, picture: Any) -> VideoFrame:
        """A copy, since capture code often reuses its buffer."""
        if isinstance(picture, VideoFrame):
            return picture
        return VideoFrame.from_ndarray(
            np.ascontiguousarray(Photo(picture, self._color).pixels()), f"{self._color}24"
        )


def _checked(pair: Any, last: float) -> tuple[float, Any]:
    try:
        stamp, picture = pair if isinstance(pair, tuple | list) else ()
        seconds = float(stamp)
    except (TypeError, ValueError):
        raise UsageError(f"Each item must be a pair of seconds and a frame, not {pair!r:.60}.") from None
    if not (last <= seconds and abs(seconds) < 1e11):
        raise UsageError(f"A frame's time is {seconds}, after {last}. Give seconds that never go back.")
    return seconds, picture
