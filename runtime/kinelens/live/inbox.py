"""The samples that wait between a source's reader and the model. It is bounded, so lag cannot grow."""

import threading
from collections import deque
from typing import NamedTuple

from av.video.frame import VideoFrame

from kinelens.media.sampling import Sample

MAX_LAG_SECONDS = 1.0
_PATIENCE_SECONDS = 0.1


class Tick(NamedTuple):
    """What was on screen at `time`, for the localizer, for the image tasks or for both."""

    time: float
    sample: Sample | None
    picture: VideoFrame | None


class Resumed(NamedTuple):
    """An unbroken stretch begins."""

    time: float


class Lost(NamedTuple):
    """It ends. Unless it is `for_good`, the source may resume."""

    time: float
    detail: str | None = None
    for_good: bool = False
    error: BaseException | None = None


class Dropped(NamedTuple):
    first: float
    last: float
    ticks: int


Item = Tick | Resumed | Lost | Dropped


class Inbox:
    def __init__(self, changed: threading.Condition, stopping: threading.Event) -> None:
        self._changed, self._stopping = changed, stopping
        self._items: deque[Item] = deque()

    def __bool__(self) -> bool:
        return bool(self._items)

    def put(self, item: Item, seconds: float, *, may_drop: bool) -> None:
        """When over so many `seconds` of ticks are waiting, it drops the oldest or waits for the model."""
        with self._changed:
            while isinstance(item, Tick) and (place := self._stale(item.time - seconds)) is not None:
                if may_drop:
                    self._drop(place)
                elif self._stopping.is_set():
                    return
                else:
                    self._changed.wait(_PATIENCE_SECONDS)
            self._items.append(item)
            self._changed.notify_all()

    def take(self) -> list[Item]:
        with self._changed:
            items = list(self._items)
            self._items.clear()
            self._changed.notify_all()
        return items

    def _stale(self, oldest: float) -> int | None:
        """One tick may always wait beside the new one, however far apart they are."""
        ticks = [place for place, item in enumerate(self._items) if isinstance(item, Tick)]
        return ticks[0] if len(ticks) > 1 and self._items[ticks[0]][0] < oldest else None

    def _drop(self, place: int) -> None:
        time = self._items[place][0]
        if place and isinstance(earlier := self._items[place - 1], Dropped):
            self._items[place - 1] = Dropped(earlier.first, time, earlier.ticks + 1)
            del self._items[place]
        else:
            self._items[place] = Dropped(time, time, 1)
