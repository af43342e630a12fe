"""Runs a model on live sources, in rounds: whatever has come from all of them is encoded together."""

import os
import threading
from collections.abc import Generator, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from kinelens.addresses import is_live, scheme_of, without_secrets
from kinelens.errors import MediaError, UsageError
from kinelens.live.cameras import CameraFeed
from kinelens.live.feeds import CallersFeed, Feed, FileFeed
from kinelens.live.inbox import Inbox
from kinelens.live.ticker import Rates
from kinelens.live.updates import Update
from kinelens.live.watcher import Watcher
from kinelens.media.scaling import as_displayed, displayed_size
from kinelens.tasks.locate.finder import Finder
from kinelens.tasks.observer import Observer
from kinelens.tasks.people.reader import BoxesFor
from kinelens.tasks.settings import Settings

MAX_SOURCES = 256
_WAKE_SECONDS = 0.1


def named_sources(source: object) -> dict[str, object]:
    """Each goes by its key, or else by its address without any password."""
    if isinstance(source, Mapping):
        return {without_secrets(str(name)): own for name, own in source.items()}
    sources: dict[str, object] = {}
    is_list = isinstance(source, list | tuple) and all(isinstance(own, str | os.PathLike) for own in source)
    for own in source if is_list and isinstance(source, Iterable) else [source]:
        name = without_secrets(os.fspath(own)) if isinstance(own, str | os.PathLike) else "<frames>"
        sources[f"{name} #{len(sources) + 1}" if name in sources else name] = own
    return sources


class Stream:
    """Iterate over it once. After `stop`, it closes any open segments, gives those, and ends."""

    def __init__(
        self,
        sources: Mapping[str, object],
        finder: Finder | None,
        observer: Observer | None,
        lanes: int,
        settings: Settings,
        boxes: BoxesFor | None,
        drop: bool | None,
    ) -> None:
        if not 1 <= len(sources) <= MAX_SOURCES:
            raise UsageError(f"Give from 1 to {MAX_SOURCES} sources, not {len(sources)}.")
        self._observer, self._boxes, self._drop = observer, boxes, drop
        self._settings = settings
        self._changed, self._stopping = threading.Condition(), threading.Event()
        self._pool, self._asked_to_stop = ThreadPoolExecutor(lanes, thread_name_prefix="kinelens"), False
        rate, steps, new_track = (
            finder.live(settings, observer is not None, self._pool) if finder else (0, 1, None)
        )
        rates = Rates(rate, steps, observer.rate_for(settings) if observer else 0)
        threads, labels = max(1, lanes // len(sources)), finder.labels if finder else []
        self._watchers = [
            Watcher(name, self._feed(name, source, rates, threads), labels, new_track)
            for name, source in sources.items()
        ]
        self._updates = self._run()

    def __iter__(self) -> "Stream":
        return self

    def __next__(self) -> Update:
        return next(self._updates)

    def stop(self) -> None:
        """It takes no lock, so any thread or a signal handler may call it."""
        self._asked_to_stop = True

    def close(self) -> None:
        """Ends it at once, without the last updates."""
        self._updates.close()

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _feed(self, name: str, source: Any, rates: Rates, threads: int) -> Feed:
        common = rates, Inbox(self._changed, self._stopping), self._stopping, self._drop
        if isinstance(source, str | os.PathLike) and self._settings.color != "rgb":
            raise UsageError("color is for frames that you capture yourself. Leave it out.")
        if is_live(source):
            address = source if scheme_of(source) else os.path.expanduser(source)  # noqa: PTH111 (keeps "-")
            return CameraFeed(address, name, threads, *common)
        if isinstance(source, str | os.PathLike):
            return FileFeed(Path(source).expanduser(), threads, *common)
        if not isinstance(source, Iterable) or hasattr(source, "shape"):
            raise UsageError(
                f"A source is an address, a path or pairs of time and frame, not {type(source).__name__}."
            )
        return CallersFeed(source, self._settings.color, *common)

    def _run(self) -> Generator[Update, None, None]:
        active, errors = list(self._watchers), list[BaseException]()
        for watcher in active:
            threading.Thread(target=watcher.feed.run, name="kinelens-feed", daemon=True).start()
        try:
            while active and not self._asked_to_stop:
                try:
                    with self._changed:
                        self._changed.wait_for(lambda: any(w.feed.inbox for w in active), _WAKE_SECONDS)
                except KeyboardInterrupt as interruption:
                    errors.insert(0, interruption)
                    break
                yield from self._round(active)
                errors += [w.ending.error for w in active if w.ending and w.ending.error]
                active[:] = [watcher for watcher in active if watcher.ending is None]
                if all(watcher.trouble and not watcher.feed.has_shown for watcher in self._watchers):
                    first = self._watchers[0]
                    raise MediaError(
                        f"{first.name} cannot be opened: {first.trouble}. Check the address and any password."
                    )
            self._stopping.set()
            for watcher in active:
                watcher.stop()
                yield from watcher.updates
            if errors:
                raise errors[0]
        finally:
            self._stopping.set()
            self._pool.shutdown(cancel_futures=True)

    def _round(self, watchers: list[Watcher]) -> Iterator[Update]:
        for watcher in watchers:
            watcher.take(watcher.feed.inbox.take())
        if self._observer is not None:
            self._look(self._observer, watchers)
        for watcher in watchers:
            watcher.advance(hurry=not watcher.feed.is_file)
            updates, watcher.updates = watcher.updates, []
            yield from updates

    def _look(self, observer: Observer, watchers: list[Watcher]) -> None:
        shots = []
        for watcher in watchers:
            for tick in watcher.pictures:
                assert tick.picture is not None
                # A stream may change its size. Boxes stay in pixels of its first frame.
                watcher.size = watcher.size or displayed_size(tick.picture, watcher.feed.pixel_aspect)
                shots.append(
                    (
                        watcher,
                        tick.time,
                        partial(as_displayed, tick.picture, watcher.feed.pixel_aspect, watcher.size),
                    )
                )
            watcher.pictures.clear()
        frames = observer.frames(
            [(time, picture) for _, time, picture in shots], self._boxes, self._settings, self._pool
        )
        for (watcher, time, _), frame in zip(shots, frames, strict=True):
            watcher.updates.append(watcher.update("frame", time, frame=frame))
