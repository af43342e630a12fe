"""Runs a bundle's image tasks on images, and on the frames of videos."""

import os
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from kinelens import timing
from kinelens.ahead import in_lanes
from kinelens.backends import Request
from kinelens.bundle import Bundle
from kinelens.choice import Choice
from kinelens.errors import MediaError, UsageError
from kinelens.manifest import EventsTask, PeopleTask, SaliencyTask
from kinelens.media.folders import is_video
from kinelens.media.images import Photo
from kinelens.media.video import Video
from kinelens.progress import progress_bar
from kinelens.results import Frame, Result
from kinelens.tasks.events.recogniser import Recogniser
from kinelens.tasks.listener import Listener, Shot
from kinelens.tasks.loading import PICTURES_A_LANE, batch_for, lanes_for_many
from kinelens.tasks.locate.finder import Finder
from kinelens.tasks.people.reader import BoxesFor, PeopleReader
from kinelens.tasks.saliency.mapper import Mapper
from kinelens.tasks.settings import Settings

Job = tuple[Any, BoxesFor | None]
"""A source, and any boxes for it."""
Outcome = Callable[[], Result]
"""Gives a result, or raises its error."""


class ImageTask(Protocol):
    """Safe to call from several threads. If `wide`, one call may take all of a CPU's lanes."""

    field: str
    """Of a result."""
    labels: list[str]
    rate: float

    def load(self) -> None:
        """Does now what the first call would."""

    def see(self, photo: Photo, boxes: BoxesFor | None, settings: Settings, wide: bool, /) -> Any:
        """All that needs the photo. What it gives is small, and may wait for a batch."""

    def tell(self, seen: Sequence[Any], wide: bool) -> Sequence[Any]:
        """For each, the value of its field."""


class _Glimpse(NamedTuple):
    name: str
    width: int
    height: int
    seen: dict[str, Any]


class Observer:
    def __init__(self, bundle: Bundle, choices: Mapping[str, Choice], request: Request) -> None:
        device = next(iter(choices.values())).backend.device
        self.lanes, self._batch = device.lanes, batch_for(device)
        self._backends = [choice.backend for choice in choices.values()]
        self.tasks: dict[str, ImageTask] = {}
        for name, choice in choices.items():
            if isinstance(task := bundle.manifest.tasks[name], PeopleTask):
                self.tasks[name] = PeopleReader(bundle, task, choice, request)
            elif isinstance(task, EventsTask):
                self.tasks[name] = Recogniser(bundle, task, choice)
            elif isinstance(task, SaliencyTask):
                self.tasks[name] = Mapper(bundle, task, choice)

    def rate_for(self, settings: Settings) -> float:
        return settings.fps or min(task.rate for task in self.tasks.values())

    def each(
        self, jobs: Sequence[Job], settings: Settings, finder: Finder | None = None
    ) -> Generator[Outcome, None, None]:
        """A `finder` locates in the videos, in the same pass."""
        if (
            settings.min_score is not None
            and jobs
            and not finder
            and all(boxes is not None for _, boxes in jobs)
        ):
            raise UsageError("The minimum score is the detector's, and boxes replace that. Leave one out.")
        if settings.fps is not None and jobs and not any(_is_video(source) for source, _ in jobs):
            raise UsageError("fps is for videos, and these are images. Leave it out.")
        shows = settings.progress and len(jobs) > 1
        with progress_bar("files", enabled=shows, unit="files") as advance:
            for done, outcome in enumerate(self._outcomes(jobs, settings, finder), 1):
                yield outcome
                advance(done, len(jobs))

    def frames(
        self, shots: Sequence[Shot], boxes: BoxesFor | None, settings: Settings, pool: Executor
    ) -> list[Frame]:
        """Spread over the pool's lanes."""
        batches = (shots[first : first + self._batch] for first in range(0, len(shots), self._batch))
        done = pool.map(partial(self._frames, boxes=boxes, settings=settings, wide=False), batches)
        return [frame for frames in done for frame in frames]

    def _outcomes(
        self, jobs: Sequence[Job], settings: Settings, finder: Finder | None
    ) -> Generator[Outcome, None, None]:
        """A video takes every lane, so the images between two videos go together."""
        for are_videos, group in groupby(jobs, lambda job: _is_video(job[0])):
            if are_videos:
                yield from (partial(self._watch, *job, settings, finder) for job in group)
                continue
            images, size = list(group), self._batch
            lanes = min(lanes_for_many(backend, len(images)) for backend in self._backends)
            batches = (images[first : first + size] for first in range(0, len(images), size))
            observe = partial(self._observe, settings=settings, wide=lanes == 1)
            with closing(in_lanes(batches, observe, lanes)) as calls:
                yield from (partial(_unless_failed, one) for call in calls for one in call())

    def _observe(self, jobs: Sequence[Job], settings: Settings, wide: bool) -> list[Result | MediaError]:
        glimpses: list[_Glimpse | MediaError] = []
        for source, boxes in jobs:
            try:
                photo = Photo(source, settings.color, self.lanes if wide else 1)
                glimpses.append(self._see(photo, boxes, settings, wide))
            except MediaError as error:
                glimpses.append(error)
        told = iter(self._tell([one for one in glimpses if isinstance(one, _Glimpse)], wide))
        return [
            Result(one.name, width=one.width, height=one.height, **next(told))
            if isinstance(one, _Glimpse)
            else one
            for one in glimpses
        ]

    def _watch(
        self, source: Any, boxes: BoxesFor | None, settings: Settings, finder: Finder | None
    ) -> Result:
        if settings.color != "rgb":
            raise UsageError(f"{source} is a video, and color is for arrays. Leave it out.")
        look = partial(self._frames, boxes=boxes, settings=settings)
        path, rate = Path(source).expanduser(), self.rate_for(settings)
        with closing(Listener(look, rate, self.lanes, PICTURES_A_LANE * self.lanes)) as listener:
            if finder:
                result = finder.find(path, settings, listener.attach)
            else:
                with (
                    Video(path, self.lanes) as video,
                    progress_bar(path.name, enabled=settings.progress) as bar,
                ):
                    listener.attach(video)
                    for _, end, _ in timing.each_as_stage("decode", video.showings()):
                        bar(end, video.stated_duration)
                result = Result(str(path), round(video.duration, 3), damage=video.damage, tasks=())
            frames, (height, width) = listener.frames(), listener.size
        return replace(
            result, width=width, height=height, frames=frames, fps=rate, tasks=(*result.tasks, *self.tasks)
        )

    def _frames(
        self, shots: Sequence[Shot], wide: bool, boxes: BoxesFor | None, settings: Settings
    ) -> list[Frame]:
        seen = [self._see(Photo(picture()), boxes, settings, wide) for _, picture in shots]
        return [
            Frame(round(time, 3), **told)
            for (time, _), told in zip(shots, self._tell(seen, wide), strict=True)
        ]

    def _see(self, photo: Photo, boxes: BoxesFor | None, settings: Settings, wide: bool) -> _Glimpse:
        seen = {name: task.see(photo, boxes, settings, wide) for name, task in self.tasks.items()}
        return _Glimpse(photo.name, photo.width, photo.height, seen)

    def _tell(self, glimpses: Sequence[_Glimpse], wide: bool) -> list[dict[str, Any]]:
        if not glimpses:
            return []
        fields = [task.field for task in self.tasks.values()]
        columns = [task.tell([one.seen[name] for one in glimpses], wide) for name, task in self.tasks.items()]
        return [
            dict(zip(fields, row, strict=True), tasks=(*self.tasks,)) for row in zip(*columns, strict=True)
        ]


def _unless_failed(outcome: Result | MediaError) -> Result:
    if isinstance(outcome, MediaError):
        raise outcome
    return outcome


def _is_video(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and is_video(Path(source))
