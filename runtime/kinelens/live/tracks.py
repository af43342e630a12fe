"""A localizer on one unbroken stretch of a live source. Times count from the start of that."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import Generic, Protocol, TypeVar

import numpy as np

from kinelens.media.sampling import Sample
from kinelens.network import Floats
from kinelens.results import Segment
from kinelens.tasks.locate.localizer import Localizer
from kinelens.tasks.locate.moments import Moment, watch
from kinelens.tasks.locate.pipeline import Locator
from kinelens.tasks.locate.spans import Span
from kinelens.tasks.locate.tcn.encoding import changed_views
from kinelens.tasks.locate.tcn.window import Progress, Window
from kinelens.viewing import Eyes, View

_Seen = TypeVar("_Seen")


class Track(Protocol):
    look_ahead: float
    min_score: float

    def see(self, sample: Sample) -> None:
        """Starts encoding the next sample, on the pool."""

    def advance(self, *, hurry: bool) -> Progress:
        """Waits for those. Without `hurry`, it may put off work that is cheaper for many samples at once."""

    def flush(self, duration: float) -> Progress: ...


class _Fed(Generic[_Seen]):
    """Pushes samples through a generator that gives one item for each."""

    def __init__(self, generator: Callable[[Iterable[Sample]], Iterator[_Seen]]) -> None:
        self._waiting: deque[Sample] = deque()
        self._items = generator(iter(self._waiting.popleft, None))

    def __call__(self, sample: Sample) -> _Seen:
        self._waiting.append(sample)
        return next(self._items)


class TrainedTrack:
    def __init__(self, eyes: Eyes, window: Window, pool: Executor) -> None:
        self._eyes, self._window, self._pool, self.look_ahead = eyes, window, pool, window.look_ahead
        self.min_score = window.min_score
        self._views = _Fed(lambda samples: changed_views(samples, eyes.viewer(), eyes.encoder.views))
        self._rows: list[list[Future[Floats]]] = []
        self._latest: list[tuple[View, Future[Floats]]] = []

    def see(self, sample: Sample) -> None:
        known = {id(view): future for view, future in self._latest}
        views = self._views(sample)
        self._latest = [(v, known.get(id(v)) or self._pool.submit(self._eyes.embedding, v)) for v in views]
        self._rows.append([future for _, future in self._latest])

    def advance(self, *, hurry: bool) -> Progress:
        for futures in self._rows:
            self._window.push(np.concatenate([future.result() for future in futures]))
        self._rows.clear()
        return self._window.advance(hurry=hurry)

    def flush(self, duration: float) -> Progress:
        return self.advance(hurry=False).then(self._window.flush(duration))


class PhraseTrack:
    def __init__(self, locator: Locator, rate: float, min_score: float, pool: Executor) -> None:
        self._locator, self._rate, self.min_score, self._pool = locator, rate, min_score, pool
        self._localizer, self._rows = Localizer[Moment](len(locator.labels), rate), 0
        self.look_ahead = self._localizer.look_ahead
        self._moments = _Fed(lambda samples: watch(samples, locator.eyes.viewer(), locator.judge, 1))
        self._waiting: list[tuple[Moment, Future[Floats]]] = []

    def see(self, sample: Sample) -> None:
        moment = self._moments(sample)
        self._waiting.append((moment, self._pool.submit(moment.look.evidence)))

    def advance(self, *, hurry: bool) -> Progress:
        progress = Progress([], [])
        for moment, future in self._waiting:
            progress.evidence.append(
                (self._rows / self._rate, (self._rows + 1) / self._rate, future.result())
            )
            self._rows += 1
            progress.finals.extend(self._segments(self._localizer.push(future.result(), moment), 0))
        self._waiting.clear()
        return progress

    def flush(self, duration: float) -> Progress:
        progress = self.advance(hurry=True)
        progress.finals.extend(self._segments(self._localizer.flush(), duration))
        return progress

    def _segments(self, spans: list[Span[Moment]], duration: float) -> list[Segment]:
        wanted = (span for span in spans if span.score(self._rate) >= self.min_score)
        return [self._locator.segment(span, self._rate, duration) for span in wanted]
