"""A loaded bundle, ready to be called on videos or images."""

import copy
import os
import warnings
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypedDict, overload

from PIL import Image

from kinelens.addresses import scheme_of
from kinelens.backends import Request, usable_backends
from kinelens.builtin import open_bundle
from kinelens.bundle import Bundle
from kinelens.choice import Choice, choose, for_each_task
from kinelens.defaults import BUILT_IN, LOCATE, MIN_SCORE
from kinelens.errors import BackendError, DamagedVideoWarning, MediaError, SkippedInputWarning, UsageError
from kinelens.files import PathLike, sha256_of
from kinelens.manifest import DetectorTask, PhraseTask, TrainedTask, VideoUse
from kinelens.media.features import FEATURES_SUFFIX
from kinelens.media.folders import IMAGE_SUFFIXES, VIDEO_SUFFIXES, files_in
from kinelens.parts import task_of
from kinelens.results import Result
from kinelens.tasks.locate.finder import Finder
from kinelens.tasks.locate.reader import cannot_read_phrases
from kinelens.tasks.observer import Job, Observer, Outcome
from kinelens.tasks.people.reader import given_boxes
from kinelens.tasks.settings import Settings
from kinelens.viewing import Eyes

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from kinelens.live.stream import Stream


class _Array(Protocol):
    @property
    def __dlpack__(self) -> Any: ...


Source = PathLike | Image.Image | _Array


class Options(TypedDict, total=False):
    color: str
    crops: int | None
    fps: float | None
    feature_fps: float | None
    min_score: float | None
    progress: bool


@dataclass(frozen=True)
class Origin:
    """All that it takes to load a model again, in any working folder. This is what a pickle holds."""

    bundle: str
    """An absolute path, or the name of a built-in."""
    request: Request
    task: str | None = None
    phrases: tuple[str, ...] = ()

    @classmethod
    def of(cls, bundle: PathLike, request: Request) -> "Origin":
        engines = request.engines and _absolute(request.engines)
        return cls(
            str(bundle) if bundle in BUILT_IN else _absolute(bundle), replace(request, engines=engines)
        )

    def load(self, lazy: bool = False) -> "Model":
        request = self.request
        first = usable_backends(request)[0]
        bundle = open_bundle(self.bundle)
        if self.task:
            parts = bundle.by_task()
            bundle = parts[_checked_task(self.task, parts)]
        try:
            model = Model(bundle, choose(bundle, request), request, lazy=lazy)
        except BackendError as error:
            if request.device == request.backend == "auto" and not first.device.is_host:
                raise BackendError(f"{error}\nTo leave the GPU out, choose the cpu device.") from None
            raise
        model._origin = self
        return model.with_phrases(self.phrases) if self.phrases else model


class Model:
    """Call it on one input, or on a list. One model may be called from several threads at once.

    A pickle holds its path and options, and loads it again where it is opened.
    """

    def __init__(self, bundle: Bundle, choice: Choice, request: Request, *, lazy: bool = False) -> None:
        """If `lazy`, an image task loads its graphs in the first call, in the one way that this needs."""
        self.bundle, self._origin = bundle, Origin.of(bundle.folder, request)
        self.choices = for_each_task(bundle, choice, request)
        """The back end and the precision of each task. The attributes of those names are the first one's."""
        self.device, self.backend, self.precision = (
            choice.backend.device.name,
            choice.backend.name,
            choice.precision,
        )
        task = bundle.manifest.tasks.get(LOCATE)
        for_images = {name: own for name, own in self.choices.items() if name != LOCATE}
        self.finder = (
            Finder(bundle, task, self.choices[LOCATE]) if isinstance(task, PhraseTask | TrainedTask) else None
        )
        self.observer = Observer(bundle, for_images, request) if for_images else None
        for own in self.observer.tasks.values() if self.observer and not lazy else ():
            own.load()

    def __reduce__(self) -> tuple[Any, ...]:
        return Origin.load, (self._origin,)

    def __copy__(self) -> "Model":
        """It shares the loaded graphs."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    @property
    def labels(self) -> list[str]:
        """Task by task. For people, the actions and then the attributes."""
        tasks = self.observer.tasks.values() if self.observer else ()
        return [
            *(self.finder.labels if self.finder else ()),
            *(label for task in tasks for label in task.labels),
        ]

    @property
    def min_score(self) -> float:
        if self.finder:
            return self.finder.min_score
        tasks = self.bundle.manifest.tasks.values()
        return next((task.min_score for task in tasks if isinstance(task, DetectorTask)), MIN_SCORE)

    @property
    def eyes(self) -> Eyes | None:
        return self.finder.eyes if self.finder else None

    def only(self, task: str) -> "Model":
        """A model of just one of this one's tasks."""
        choice = self.choices[_checked_task(task, self.choices)]
        if len(self.choices) == 1:
            return self
        one = Model(self.bundle.by_task()[task], choice, self._origin.request, lazy=True)
        one._origin = replace(self._origin, task=task, phrases=self._origin.phrases if task == LOCATE else ())
        one.finder = self.finder if task == LOCATE else None
        return one

    def with_phrases(self, phrases: str | Sequence[str]) -> "Model":
        """A model that looks for these phrases, sharing this one's loaded graphs."""
        if self.finder is None:
            raise cannot_read_phrases(self.bundle)
        described = copy.copy(self)
        described.finder = self.finder.with_phrases(phrases)
        described._origin = replace(self._origin, phrases=tuple(described.finder.labels))
        return described

    def use_of(self, path: PathLike) -> VideoUse | None:
        """Whether a video with this content trained the model, or chose its threshold."""
        if isinstance(task := task_of(self.bundle), TrainedTask):
            return task.learned.videos.get(sha256_of(Path(path)))
        return None

    @overload
    def __call__(self, source: Source, *, boxes: Any = ..., **options: "Unpack[Options]") -> Result: ...

    @overload
    def __call__(
        self, source: list[Any], *, boxes: Any = ..., **options: "Unpack[Options]"
    ) -> list[Result]: ...

    def __call__(
        self, source: Source | list[Any], *, boxes: Any = None, **options: "Unpack[Options]"
    ) -> Result | list[Result]:
        """A localizer takes a video or, if it was trained on features, an .npy file or an array. The other
        models take an image's path, a PIL image, an array of bytes in `color` order, or a video.

        `boxes`, [[x0, y0, x1, y1], ...], replace the detector; for a list of images, give a list of those.
        `crops`, 10 or 30, judges an event by that many crops and not by the whole picture.
        `fps` is how many frames are sampled each second, and `feature_fps` how many rows of features make
        one; both default to the bundle's rate. Segments and detected people that score under `min_score`, by
        default the model's own, are left out. `progress` shows a bar if standard error is a terminal.
        """
        (settings := Settings(**options)).check_for(self.bundle.manifest.tasks, boxes)
        if isinstance(source, str | os.PathLike) and os.path.isdir(source):  # noqa: PTH112 (a long name)
            raise MediaError(f"{source} is a folder. Name a file, or go through it with model.each.")
        is_list = isinstance(source, list | tuple)
        sources = list(source) if isinstance(source, list | tuple) else [source]
        if any(map(scheme_of, sources)):
            raise MediaError("An address is a live source. Follow it with model.stream.")
        each = _for_each(boxes, len(sources)) if is_list else [boxes]
        jobs = list(zip(sources, map(given_boxes, each), strict=True))
        with closing(self.outcomes(jobs, settings)) as outcomes:
            results = [outcome() for outcome in outcomes]
        for result in results:
            _warn_of_damage(result)
        return results if is_list else results[0]

    def each(self, paths: PathLike | Sequence[PathLike], **options: "Unpack[Options]") -> Iterator[Result]:
        """Goes through files and folders by name, and keeps no result. The options are those of a call.

        A file that cannot be read is passed over, with a `SkippedInputWarning`.
        """
        (settings := Settings(**options)).check_for(tasks := self.bundle.manifest.tasks)
        given = [paths] if isinstance(paths, str | os.PathLike) else paths
        suffixes = suffixes_for(tasks, self.bundle.manifest.reads_features())
        jobs = [(file, None) for path in given for file in files_in(Path(path).expanduser(), suffixes)]
        with closing(self.outcomes(jobs, settings)) as outcomes:
            for outcome in outcomes:
                try:
                    result = outcome()
                except MediaError as error:
                    warnings.warn(str(error), SkippedInputWarning, stacklevel=2)
                else:
                    _warn_of_damage(result)
                    yield result

    def stream(
        self, source: Any, *, boxes: Any = None, drop: bool | None = None, **options: "Unpack[Options]"
    ) -> "Stream":
        """Follows a URL, a camera, a pipe, a file or an iterator of (seconds, frame); or several, by name.

        When the model falls behind a live source, the oldest samples are dropped; a recording waits. `drop`
        overrules that. `boxes` hold for every frame, and the other options are those of a call.
        """
        from kinelens.live.stream import Stream, named_sources

        replace(settings := Settings(**options), color="rgb").check_for(self.bundle.manifest.tasks, boxes)
        lanes = next(iter(self.choices.values())).backend.device.lanes
        return Stream(
            named_sources(source), self.finder, self.observer, lanes, settings, given_boxes(boxes), drop
        )

    def outcomes(self, jobs: Sequence[Job], settings: Settings) -> Generator[Outcome, None, None]:
        if self.observer:
            return self.observer.each(jobs, settings, self.finder)
        assert self.finder is not None
        return (partial(self.finder.find, source, settings) for source, _ in jobs)


def suffixes_for(tasks: Collection[str], reads_features: bool) -> tuple[str, ...]:
    """Of the files that a model takes from a folder."""
    if set(tasks) == {LOCATE}:
        return (FEATURES_SUFFIX,) if reads_features else VIDEO_SUFFIXES
    return IMAGE_SUFFIXES + VIDEO_SUFFIXES


def _absolute(path: PathLike) -> str:
    return str(Path(path).expanduser().absolute())


def _checked_task(task: str, tasks: Collection[str]) -> str:
    if task not in tasks:
        raise UsageError(f"This model has no task called {task!r}. It has: {', '.join(tasks)}.")
    return task


def _warn_of_damage(result: Result) -> None:
    if result.damage:
        warnings.warn(f"{result.source}: {result.damage}.", DamagedVideoWarning, stacklevel=3)


def _for_each(boxes: Any, images: int) -> list[Any]:
    if boxes is not None and not (hasattr(boxes, "__len__") and len(boxes) == images):
        raise UsageError(f"For a list of {images} images, give a list of {images} lists of boxes.")
    return [None] * images if boxes is None else list(boxes)
