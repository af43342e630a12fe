"""Runs a bundle's image tasks on images, and on the frames of videos."""

import os
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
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
from kinelens.media.sampling import sample_frames
from kinelens.media.scaling import as_displayed
from kinelens.media.video import Video
from kinelens.progress import progress_bar
from kinelens.results import Frame, Result, Timeline
from kinelens.tasks.events.recogniser import Recogniser
from kinelens.tasks.loading import batch_for
from kinelens.tasks.people.reader import BoxesFor, PeopleReader
from kinelens.tasks.saliency.mapper import Mapper
from kinelens.tasks.settings import Settings

# Fewer images do not repay loading the graphs a second time.
_IMAGES_A_LANE = 8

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
    def __init__(self, bundle: Bundle, choice: Choice, request: Request) -> None:
        self.lanes, self._batch = choice.backend.device.lanes, batch_for(choice.backend.device)
        self.tasks: dict[str, ImageTask] = {}
        for name, task in bundle.manifest.tasks.items():
            if isinstance(task, PeopleTask):
                self.tasks[name] = PeopleReader(bundle, task, choice, request)
            elif isinstance(task, EventsTask):
                self.tasks[name] = Recogniser(bundle, task, choice)
            elif isinstance(task, SaliencyTask):
                self.tasks[name] = Mapper(bundle, task, choice)

    def each(self, jobs: Sequence[Job], settings: Settings) -> Generator[Outcome, None, None]:
        videos = sum(_is_video(source) for source, _ in jobs)
        if settings.min_score is not None and jobs and all(boxes is not None for _, boxes in jobs):
            raise UsageError("The minimum score is the detector's, and boxes replace that. Leave one out.")
        if settings.fps is not None and jobs and not videos:
            raise UsageError("fps is for videos, and these are images. Leave it out.")
        shows = settings.progress and len(jobs) > 1
        with progress_bar("files", enabled=shows, unit="files") as advance:
            for done, outcome in enumerate(self._outcomes(jobs, settings), 1):
                yield outcome
                advance(done, len(jobs))

    def _outcomes(self, jobs: Sequence[Job], settings: Settings) -> Generator[Outcome, None, None]:
        """A video takes every lane, so the images between two videos go together."""
        for are_videos, group in groupby(jobs, lambda job: _is_video(job[0])):
            if are_videos:
                yield from (partial(self._watch, *job, settings) for job in group)
                continue
            images, size = list(group), self._batch
            lanes = self.lanes if len(images) >= _IMAGES_A_LANE * self.lanes else 1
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

    def _watch(self, source: Any, boxes: BoxesFor | None, settings: Settings) -> Result:
        if boxes is not None or settings.color != "rgb":
            raise UsageError(f"{source} is a video, and boxes and color are for images. Leave them out.")
        path, frames, size = Path(source).expanduser(), list[Frame](), (0, 0)
        rate = settings.fps or min(task.rate for task in self.tasks.values())
        with (
            Video(path, self.lanes) as video,
            progress_bar(path.name, enabled=settings.progress) as bar,
        ):
            for tick, sample in enumerate(timing.each_as_stage("decode", sample_frames(video, rate))):
                # A stream may change its size. Boxes stay in pixels of its first frame.
                photo = Photo(as_displayed(sample.frame, video.pixel_aspect, size if frames else None))
                size = photo.height, photo.width
                (told,) = self._tell([self._see(photo, None, settings, wide=True)], wide=True)
                frames.append(Frame(round(tick / rate, 3), **told))
                bar(tick / rate, video.stated_duration)
        timeline, (height, width) = Timeline.unlabelled(rate, len(frames)), size
        duration = round(video.duration, 3)
        return Result(
            str(path), duration, [], video.damage, timeline, width, height, frames, tasks=(*self.tasks,)
        )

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
