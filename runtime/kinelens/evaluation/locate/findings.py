"""What is to be scored: a model's findings on the labelled videos, or those in a predictions file."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kinelens.errors import DamagedVideoWarning, DataError, MediaError
from kinelens.evaluation.locate import activitynet, thumos
from kinelens.evaluation.locate.dataset import LabelledVideo
from kinelens.evaluation.locate.labels import Event, events_of
from kinelens.evaluation.locate.sources import Source
from kinelens.evaluation.locate.table import read_table
from kinelens.evaluation.names import NameIndex, rightful_names
from kinelens.evaluation.readers.listing import Listing, Problems, quoted, some_of
from kinelens.evaluation.readers.text import is_json, parse_json, read_text
from kinelens.formats import counted
from kinelens.media.features import holds_features
from kinelens.model import Model

_USES = {
    "training": ("was trained on", "all these figures"),
    "threshold": ("had its threshold chosen on", "recall and false alarms"),
}


@dataclass
class Findings:
    events: list[Event] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    """All that could have been found."""
    seconds: dict[str, float | None] = field(default_factory=dict)
    """How much of each video was searched."""
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def run_model(
    model: Model, videos: Sequence[LabelledVideo], feature_fps: float | None, progress: bool
) -> Findings:
    findings, uses = Findings(labels=list(model.labels)), Counter[str | None]()
    reads_features = model.bundle.manifest.reads_features()
    for video in videos:
        assert video.path is not None
        try:
            rate = (
                video.rows_per_second(feature_fps) if reads_features and holds_features(video.path) else None
            )
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DamagedVideoWarning)
                result = model(video.path, min_score=0, progress=progress, feature_fps=rate)
        except (MediaError, DataError) as error:
            findings.failures.append(str(error))
            findings.seconds[video.name] = 0.0
            continue
        if result.damage:
            findings.failures.append(f"{video.path}: {result.damage}.")
        findings.events += events_of(result, video.name)
        findings.seconds[video.name] = result.duration
        uses[model.use_of(video.path)] += 1
    findings.notes += [
        f"The model {phrase} {uses[use]:,} of the {counted(len(videos), 'video')} scored here, "
        f"so {figures} flatter it. Score footage that it has never seen."
        for use, (phrase, figures) in _USES.items()
        if uses[use]
    ]
    return findings


def read_predictions(
    path: Path, source: Source, videos: Sequence[LabelledVideo], every_video: Sequence[LabelledVideo]
) -> Findings:
    """`videos` are those to score, out of `every_video` in the annotations."""
    problems = Problems()
    listings = _read(path, source, problems)
    marks = [mark for listing in listings for mark in listing.marks]
    if labels := sorted({mark.label for mark in marks} - {""}):
        for mark in marks:
            if not mark.label:
                problems.add(mark.where, "the label is empty. Give every prediction one, or none of them.")
    owners = _owners(listings, every_video, problems)
    problems.raise_any()

    findings = Findings(labels=labels, seconds={video.name: video.duration for video in videos})
    unmentioned = sorted(findings.seconds.keys() - owners.values())
    if listings and len(unmentioned) == len(videos):
        advice = "Choose their subset with --subset" if any(owners.values()) else "Use the same names in both"
        raise DataError(
            f"{path} has predictions for {some_of(map(quoted, owners))}, but the videos to score are "
            f"{some_of(map(quoted, unmentioned))}. {advice}."
        )
    # THUMOS's files do not list the videos where nothing happens, and its rules count findings in them.
    strangers = [name for name, owner in owners.items() if owner is None]
    findings.seconds.update(dict.fromkeys(strangers if source.is_thumos else ()))
    for listing in listings:
        if (video := owners[listing.name] or listing.name) in findings.seconds:
            findings.events += [Event(video, *mark[1:]) for mark in listing.marks]
            findings.seconds[video] = listing.duration or findings.seconds[video]

    if strangers:
        fate = "count as false alarms" if source.is_thumos else "are left out"
        findings.notes.append(f"Predictions for videos that are not annotated {fate}: {some_of(strangers)}.")
    if unmentioned:
        findings.notes.append(f"There are no predictions for {some_of(unmentioned)}.")
    if len(marks) > 1 and len({mark.score for mark in marks}) == 1:
        findings.notes.append("The predictions have no scores that differ, so they rank in the file's order.")
    return findings


def _read(path: Path, source: Source, problems: Problems) -> list[Listing]:
    if not is_json(path, text := read_text(path)):
        if thumos.holds_detections(text):
            folders = [path.parent, *(file.parent for file in source.files)]
            return thumos.read_detections(text, path, folders, problems)
        return read_table(text, path, problems, scored=True)
    if activitynet.holds_result_lines(text):
        return activitynet.read_result_lines(text, path, problems)
    content = parse_json(text, path)
    if isinstance(content, list) or activitynet.is_result(content):
        return activitynet.read_results(
            content if isinstance(content, list) else [content], str(path), problems
        )
    return activitynet.read_submission(content, path, problems)


def _owners(
    listings: Iterable[Listing], videos: Iterable[LabelledVideo], problems: Problems
) -> dict[str, str | None]:
    """For each name in the predictions, the annotations' name for that video."""
    places = {listing.name: listing.where for listing in listings}
    owners: dict[str, str | None] = dict.fromkeys(places)
    index, claims = NameIndex(video.name for video in videos), defaultdict(list)
    for name, where in places.items():
        if len(fits := index.closest(name)) > 1:
            problems.add(where, f"{quoted(name)} could be {some_of(fits)}. Write its path.")
        elif fits:
            claims[fits[0]].append(name)
    for video, names in claims.items():
        owners.update(dict.fromkeys(rightful := rightful_names(video, names), video))
        if not rightful:
            problems.add(places[names[0]], f"{some_of(names)} could each be {quoted(video)}. Keep one.")
    return owners
