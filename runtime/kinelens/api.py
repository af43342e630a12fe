"""The verbs that `kinelens` exports."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from kinelens.backends import Request, usable_backends
from kinelens.baking import Order, bake
from kinelens.builtin import open_bundle, require_export_extra
from kinelens.bundle import check_replaceable
from kinelens.defaults import EVENTS, FIND, LOCATE, PEOPLE, SALIENCY, TASKS
from kinelens.errors import UsageError
from kinelens.exporting import export_models, refuse_unless_people
from kinelens.files import PathLike
from kinelens.media.container import check_video
from kinelens.media.folders import IMAGE_SUFFIXES, VIDEO_SUFFIXES, files_in, is_image, video_path
from kinelens.media.images import Photo
from kinelens.model import Model, Origin
from kinelens.progress import say
from kinelens.results import Result
from kinelens.tasks.locate.phrases import clean_phrases
from kinelens.tasks.settings import Settings
from kinelens.training import Training, TrainingOptions
from kinelens.variants import Selection


def load(
    bundle: PathLike,
    *,
    device: str = "auto",
    backend: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
    engines: PathLike | None = None,
    build: bool = True,
) -> Model:
    """Loads a bundle's folder, or a built-in such as "people". What is asked for is used, or it fails.

    `auto` is the fastest choice that is accurate on this machine, timed on first use. TensorRT keeps its
    engines in the cache or in the folder `engines`; without `build`, a missing one is an error.
    """
    return open_model(bundle, Request(device, backend, precision, threads, engines, build))


def open_model(bundle: PathLike, request: Request, *, lazy: bool = False) -> Model:
    return Origin.of(bundle, request).load(lazy)


def find(
    video: PathLike,
    phrases: str | Sequence[str],
    *,
    fps: float | None = None,
    min_score: float | None = None,
    progress: bool = False,
    model: PathLike = FIND,
    device: str = "auto",
    backend: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
    engines: PathLike | None = None,
    build: bool = True,
) -> Result:
    """Finds when each phrase describes the video.

    The first call ever prepares the model, and it then stays loaded for the next call. The options are
    those of `load` and of calling a `Model`.
    """
    # A mistake must not cost the minutes that preparing takes.
    phrases = clean_phrases(phrases)
    Settings(fps=fps, min_score=min_score)
    request = Request(device, backend, precision, threads, engines, build)
    usable_backends(request)
    check_video(video_path(video))
    bundle = open_bundle(model)
    loaded = _last_loaded(bundle.folder.resolve(), bundle.manifest.to_json(), request)
    return loaded.with_phrases(phrases)(video, fps=fps, min_score=min_score, progress=progress)


@lru_cache(maxsize=1)
def _last_loaded(folder: Path, _manifest: str, request: Request) -> Model:
    """The manifest is part of the key, so that a rewritten bundle is loaded afresh."""
    return open_model(folder, request)


def describe(
    task: str,
    labels: str | Sequence[str],
    output: PathLike,
    *,
    attributes: str | Sequence[str] = (),
    model: PathLike = FIND,
    detector: PathLike | None = None,
    detector_size: int | None = None,
    precision: str | Sequence[str] | None = None,
    device: str | None = None,
    calibrate: PathLike | Sequence[PathLike] | None = None,
    progress: bool = False,
) -> None:
    """Writes a bundle that looks for `labels`: for "people", those are actions, beside any `attributes`.

    The other options are those of `export`.
    """
    _check_task(task)
    if task == SALIENCY:
        raise UsageError("Saliency has no labels to describe. Use the built-in: kinelens run saliency IMAGE.")
    refuse_unless_people([task], attribute=attributes or None, detector=detector, detector_size=detector_size)
    if task != PEOPLE:
        labels, order = clean_phrases(labels), _order(output, precision, device, calibrate, progress)
        if task == LOCATE:
            bake(open_bundle(model), labels, order)
            return
        require_export_extra("Describing events")
        from kinelens_export.events.words import bake_events

        bake_events(open_bundle(model), {label: label for label in labels}, order)
        return
    if not (labels or attributes):
        raise UsageError('Give an action, as in "phoning", or an attribute, as in "wearing a hat".')
    actions, worn = (
        {own: own for own in clean_phrases(words)} if words else {} for words in (labels, attributes)
    )
    order = _order(output, precision, device, calibrate, progress)
    require_export_extra("Describing people")
    from kinelens_export.people.detector import chosen_detector
    from kinelens_export.people.words import bake_people

    bake_people(open_bundle(model), actions, worn, chosen_detector(detector, detector_size, order), order)


def train(task: str, data: PathLike | None, output: PathLike, **options: Any) -> Training:
    """Trains on the annotations in `data`, and writes a checkpoint for `export`.

    The options are the fields of `kinelens.training.TrainingOptions`. After a kill, the same call resumes.
    With `from_words`, `data` is None, and `find` labels the videos in `media`.
    """
    _check_task(task)
    settings = TrainingOptions(**options)
    settings.check_for(task)
    if (data is None) == (settings.from_words is None):
        raise UsageError("Give either the annotations as DATA or, for locate, --from-words with --media.")
    require_export_extra("Training", *["sklearn"] * (task == EVENTS))
    if data is None:
        from kinelens_export.locate.teaching import taught_labels

        # The teacher judges each frame alone, so motion would add nothing to learn from.
        settings = replace(settings, input_kind=settings.input_kind or "frames")
        data = taught_labels(Path(output).expanduser(), settings)
    if task == PEOPLE:
        from kinelens_export.people.train import train_people as train_task
    elif task == EVENTS:
        from kinelens_export.events.train import train_events as train_task
    elif task == SALIENCY:
        from kinelens_export.saliency.train import train_saliency as train_task
    else:
        from kinelens_export.locate.train import train_locate as train_task

    return train_task(Path(data).expanduser(), Path(output).expanduser(), settings)


def export(
    model: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    detector: PathLike | None = None,
    detector_size: int | None = None,
    precision: str | Sequence[str] | None = None,
    device: str | None = None,
    calibrate: PathLike | Sequence[PathLike] | None = None,
    progress: bool = False,
) -> None:
    """Writes a checkpoint as a bundle, or copies a bundle or a built-in. Several tasks' become one.

    `precision` names the variants to keep or make, and `device`, "cpu" or "cuda", leaves out those for the
    other. New ones are calibrated on `calibrate`, videos, images or folders, or else on the training media.
    `detector` finds the people: a transformers model's name or folder, a bundle that has one, or "none".
    """
    order = _order(output, precision, device, calibrate, progress)
    export_models([model] if isinstance(model, str | os.PathLike) else model, order, detector, detector_size)


def _order(
    output: PathLike,
    precision: str | Sequence[str] | None,
    device: str | None,
    calibrate: PathLike | Sequence[PathLike] | None,
    progress: bool,
) -> Order:
    folder = Path(output).expanduser()
    check_replaceable(folder)
    named = [calibrate] if isinstance(calibrate, str | os.PathLike) else calibrate or ()
    media = [file for given in named for file in files_in(video_path(given), VIDEO_SUFFIXES + IMAGE_SUFFIXES)]
    for file in media:
        (Photo if is_image(file) else check_video)(file)
    return Order(folder, Selection.of(precision, device), media, say if progress else lambda _: None)


def _check_task(task: str) -> None:
    if task not in TASKS:
        raise UsageError(f"There is no task called {task!r}. Use one of {', '.join(TASKS)}.")
