"""From annotations and media to all that a localizer learns from."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from kinelens.cache import cache_folder
from kinelens.defaults import ENCODER, INPUT_KIND, InputKind
from kinelens.errors import DataError, MediaError, UsageError
from kinelens.evaluation.locate.dataset import LabelledVideo, read_dataset
from kinelens.evaluation.readers.listing import Mistake, Problems, quoted, some_of
from kinelens.files import sha256_of
from kinelens.formats import clock, counted
from kinelens.manifest import Anchors, VideoUse
from kinelens.media.container import check_video
from kinelens.media.features import Features, holds_features
from kinelens.network import Floats
from kinelens.tasks.locate.tcn.stream import steps_of
from kinelens.training import TrainingOptions
from kinelens_export.encoder_export import exported_encoder
from kinelens_export.image_encoders import ImageEncoder, load_encoder
from kinelens_export.locate.extraction import Reader, features_reader, path_of, video_reader
from kinelens_export.locate.fine_tuning import FineTuning, draw_samples
from kinelens_export.locate.networks import projected_channels
from kinelens_export.locate.plan import plan_anchors, sampling_rate
from kinelens_export.locate.projection import Projection, fit_projection, tolerance_of
from kinelens_export.locate.split import Videos, hold_out, labels_of, marked_split
from kinelens_export.locate.tracks import Track
from kinelens_export.training_loop import choose_device, descend

# Raise this when training changes, so that an unfinished run is not resumed under other rules.
_RECIPE = 1


@dataclass(frozen=True)
class Course:
    labels: list[str]
    rate: float
    anchors: Anchors
    projection: Projection
    training: list[Track]
    held_out: list[Track]
    uses: dict[str, VideoUse]
    encoder: ImageEncoder | None
    input_kind: InputKind | None
    progress_folder: Path
    """For unfinished work. Its name depends on every video, label and setting."""
    tolerance: float | None


def prepare_course(data: Path, options: TrainingOptions) -> Course:
    training, held_out = _read(data, options)
    contents = {video.path: sha256_of(path_of(video)) for video in (*training, *held_out)}
    if not any(video.events for video in held_out):
        training, chosen = hold_out(training, contents, options.seed)
        held_out += chosen
    videos, labels = training + held_out, labels_of(training)
    _introduce(training, held_out, labels, options)
    seconds = [event.end - event.start for video in training for event in video.events]

    encoder, kind = None, None
    if holds_features(path_of(videos[0])):
        options.refuse_video_options()
        read, rate = features_reader(videos, options.feature_fps)
    else:
        if options.feature_fps is not None:
            raise UsageError("--feature-fps is for .npy features, but these annotations name videos.")
        kind, rate = (
            options.input_kind or INPUT_KIND,
            options.fps or sampling_rate(seconds, options.max_delay),
        )
        encoder = load_encoder(str(options.encoder or ENCODER), options.image_size)
    anchors = plan_anchors(seconds, rate, options.temporal_arch, options.max_delay)

    settings = [options.temporal_arch, options.seed, options.updates, options.fine_tune, anchors, rate, kind]
    groups = [
        [(contents[v.path], v.feature_rate, v.duration, [event[1:] for event in v.events]) for v in group]
        for group in (training, held_out)
    ]
    everything = json.dumps([_RECIPE, settings, encoder and encoder.identity(), groups], default=repr)
    folder = cache_folder("training", hashlib.sha256(everything.encode()).hexdigest()[:24])
    if encoder is not None and kind is not None:
        if options.fine_tune:
            _fine_tune(encoder, training, labels, rate, kind, folder, options)
        exported = exported_encoder(encoder, kind, "fp32", options.report)
        read = video_reader(exported, rate, options)

    steps = _read_steps(videos, read, contents, rate, anchors.step_rows)
    projection = fit_projection(
        steps[: len(training)], projected_channels(options.temporal_arch, len(labels))
    )
    tracks = [
        _track(video, projection(rows), labels, rate / anchors.step_rows)
        for video, rows in zip(videos, steps, strict=True)
    ]
    uses: dict[str, VideoUse] = {contents[video.path]: "threshold" for video in held_out}
    uses |= {contents[video.path]: "training" for video in training}
    split = len(training)
    return Course(
        labels,
        rate,
        anchors,
        projection,
        tracks[:split],
        tracks[split:],
        uses,
        encoder,
        kind,
        folder,
        tolerance_of(steps[:split]) if encoder else None,
    )


def _read(data: Path, options: TrainingOptions) -> tuple[Videos, Videos]:
    """Finds every mistake that can be found without decoding."""
    validation_names: set[str] = set()

    def choose(videos: Videos) -> Videos:
        training, validation = marked_split(videos, options.subset)
        validation_names.update(video.name for video in validation)
        return training + validation

    videos = read_dataset(data, media=options.media_folder, label_fps=options.label_fps, choose=choose)
    if len(kinds := {holds_features(path_of(video)): path_of(video).name for video in videos}) > 1:
        raise DataError(f"{kinds[True]} holds features but {kinds[False]} is a video. Train on one kind.")
    problems = Problems()
    for video in videos:
        with problems.at(video.where):
            try:
                Features(path_of(video)) if True in kinds else check_video(path_of(video))
            except MediaError as error:
                raise Mistake(str(error)) from None
    problems.raise_any()
    # Copies of a row teach nothing more, and an instant has no span to learn.
    videos = [replace(v, events=sorted({e for e in v.events if e.start < e.end})) for v in videos]
    return (
        [video for video in videos if video.name not in validation_names],
        [video for video in videos if video.name in validation_names],
    )


def _introduce(training: Videos, held_out: Videos, labels: list[str], options: TrainingOptions) -> None:
    events = sum(len(video.events) for video in training)
    options.report(
        f"Training on {counted(len(training), 'video')}, with {counted(events, 'event')} of "
        f"{counted(len(labels), 'label')}."
    )
    if any(video.events for video in held_out):
        options.report(f"Held out for the score and the threshold: {some_of(v.name for v in held_out)}.")
    else:
        options.report("No video can be held out, so the threshold comes from the training videos.")
    if unknown := {event.label for video in held_out for event in video.events} - set(labels):
        options.report(f"Not in any training video, so never found: {some_of(map(quoted, sorted(unknown)))}.")


def _fine_tune(
    encoder: ImageEncoder,
    videos: Videos,
    labels: list[str],
    rate: float,
    kind: InputKind,
    folder: Path,
    options: TrainingOptions,
) -> None:
    device = choose_device(options.device)
    options.report(f"Fine-tuning {encoder.spec.name} on {device.type}")
    recipe = FineTuning(
        encoder, *draw_samples(videos, labels, rate, encoder.spec.size, kind, options.seed), device
    )
    recipe.updates = min(recipe.updates, options.updates or recipe.updates)
    descend(recipe, folder / "encoder", options)
    encoder.cpu().eval().requires_grad_(False)


def _read_steps(
    videos: Sequence[LabelledVideo],
    read: Reader,
    contents: dict[Path | None, str],
    rate: float,
    step_rows: int,
) -> list[Floats]:
    problems, steps = Problems(), []
    for video in videos:
        with problems.at(video.where):
            try:
                rows = read(video, contents[video.path])
            except MediaError as error:
                raise Mistake(str(error)) from None
            if (latest := max((event.start for event in video.events), default=0)) > (len(rows) + 1) / rate:
                raise Mistake(
                    f"an event starts at {clock(latest)}, but {quoted(video.name)} ends at "
                    f"{clock(len(rows) / rate)}. Check the times, and the rate of any features."
                )
            steps.append(steps_of(rows, step_rows))
    problems.raise_any()
    return steps


def _track(video: LabelledVideo, steps: Floats, labels: list[str], steps_per_second: float) -> Track:
    """A label that training never sees gets a number of its own, so that it counts as missed."""
    spans = np.array([(event.start, event.end) for event in video.events]).reshape(-1, 2) * steps_per_second
    numbers = [labels.index(e.label) if e.label in labels else len(labels) for e in video.events]
    return Track(steps, spans.clip(0, len(steps)).astype(np.float32), np.array(numbers, np.intp))
