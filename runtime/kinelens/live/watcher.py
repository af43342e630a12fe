"""Turns one source's ticks into updates. It lives on the thread that iterates."""

import itertools
import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from kinelens.errors import MediaError
from kinelens.live.feeds import Feed
from kinelens.live.inbox import Dropped, Item, Lost, Resumed, Tick
from kinelens.live.ledger import Change, Ledger
from kinelens.live.tracks import Track
from kinelens.live.updates import State, Update, utc_text
from kinelens.media.sampling import Sample
from kinelens.media.thinning import ticks_before
from kinelens.tasks.locate.tcn.window import Progress

# An outage that lasts is reported in pieces of this length.
_GAP_SECONDS = 10.0


class Watcher:
    def __init__(
        self, name: str, feed: Feed, labels: list[str], new_track: Callable[[], Track] | None
    ) -> None:
        self.name, self.feed, self._labels, self._new_track = name, feed, labels, new_track
        self.updates: list[Update] = []
        self.pictures: list[Tick] = []
        """For the image tasks."""
        self.size: tuple[int, int] | None = None
        self.ending: Lost | None = None
        self.trouble: str | None = None
        self._ids = itertools.count(1)
        self._open: tuple[Track, Ledger] | None = None
        self._origin, self._samples, self._held = 0.0, 0, list[Sample]()
        self._told: float | None = None
        """Up to here, every moment has been looked at or reported as a gap."""
        self._in_outage, self._heard = False, time.monotonic()

    def take(self, items: list[Item]) -> None:
        for item in items:
            if isinstance(item, Tick):
                self._tick(item)
            elif isinstance(item, Dropped):
                self._dropped(item)
            elif isinstance(item, Resumed):
                self._resume(item.time)
            else:
                self._lose(item)
        if not any(isinstance(item, Tick | Dropped) for item in items) and self.feed.is_camera:
            self._mind_silence()

    def advance(self, *, hurry: bool) -> None:
        if self._open is not None:
            self._note(self._open[0].advance(hurry=hurry))

    def stop(self) -> None:
        self._close(self._told or 0.0)
        if self._in_outage and self.feed.is_camera:
            self._outage((self._told or 0.0) + time.monotonic() - self._heard)

    def update(self, state: State, start: float, end: float | None = None, **fields: Any) -> Update:
        utc = None if self.feed.epoch is None else utc_text(self.feed.epoch + start)
        return Update(state, self.name, start=round(start, 3), end=end and round(end, 3), utc=utc, **fields)

    def _tick(self, tick: Tick) -> None:
        if self._in_outage:
            # Frames that were held up have been reported as a gap already.
            if self._told is not None and tick.time < self._told:
                return
            self._resume(tick.time)
        self._told, self._heard = tick.time + self.feed.rates.period, time.monotonic()
        if tick.picture is not None:
            self.pictures.append(tick)
        if tick.sample is None or self._new_track is None:
            return
        if self._open is None:
            track = self._new_track()
            self._open, self._origin, self._samples = (
                (track, Ledger(self._labels, track.look_ahead, self._ids)),
                tick.time,
                0,
            )
        # In the place of dropped samples, the localizer sees the last one again.
        missing = ticks_before(tick.time - self._origin, self.feed.rates.locate) - self._samples
        for sample in (*self._held * missing, tick.sample):
            self._open[0].see(sample)
        self._samples, self._held = self._samples + missing + 1, [replace(tick.sample, between=[])]

    def _dropped(self, dropped: Dropped) -> None:
        end = dropped.last + self.feed.rates.period
        if end - dropped.first > self.feed.hole:
            self._close(dropped.first)
        if not self._in_outage:
            self.updates.append(
                self.update("gap", dropped.first, end, reason="dropped", dropped=dropped.ticks)
            )
            self._told, self._heard = end, time.monotonic()

    def _resume(self, seconds: float) -> None:
        if self._in_outage and self._told is not None:
            self._outage(seconds)
        self._in_outage, self.trouble, self._told = False, None, seconds
        self._heard = time.monotonic()

    def _lose(self, lost: Lost) -> None:
        self._close(lost.time, is_cut=not lost.for_good)
        if not self._in_outage and self._told is not None:
            self._told = lost.time
        self._in_outage, self.trouble = not lost.for_good, lost.detail or self.trouble
        if isinstance(lost.error, MediaError):
            self.updates.append(
                self.update("gap", lost.time, lost.time, reason="outage", detail=str(lost.error))
            )
        self.ending = lost if lost.for_good else None

    def _mind_silence(self) -> None:
        silence = time.monotonic() - self._heard
        if (
            silence > self.feed.hole + self.feed.rates.period
            and self._told is not None
            and not self._in_outage
        ):
            self._lose(Lost(self._told, "it has stalled"))
        if silence > _GAP_SECONDS and self._in_outage:
            self._outage((self._told or 0.0) + silence)

    def _outage(self, end: float) -> None:
        """A source that has never given a frame has no clock yet, so its gaps have no length."""
        start = self._told or 0.0
        end = start if self._told is None else max(start, end)
        self.updates.append(self.update("gap", start, end, reason="outage", detail=self.trouble))
        self._told, self._heard = None if self._told is None else end, time.monotonic()

    def _close(self, end: float, *, is_cut: bool = True) -> None:
        if self._open is not None:
            track, ledger = self._open
            self._note(track.flush(end := end - self._origin))
            self._tell(ledger.cut_short(end, track.min_score) if is_cut else ledger.settle([]))
            self._open, self._held = None, []

    def _note(self, progress: Progress) -> None:
        """Each final segment is put where it would have come, had the steps come one at a time."""
        assert self._open is not None
        (track, ledger), finals, changes = self._open, list(progress.finals), list[Change]()
        for start, end, log_odds in progress.evidence:
            changes += ledger.observe(start, end, log_odds)
            due = [segment for segment in finals if segment.end + track.look_ahead <= end]
            finals = [segment for segment in finals if segment.end + track.look_ahead > end]
            changes += ledger.settle(due, end)
        self._tell(changes + ledger.settle(finals, -math.inf))

    def _tell(self, changes: list[Change]) -> None:
        self.updates += [
            self.update(
                state,
                self._origin + start,
                None if end is None else self._origin + end,
                id=number,
                label=label,
                score=score,
            )
            for state, number, start, end, label, score in changes
        ]
