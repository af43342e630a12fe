"""Labelled videos, from annotations in any format and the media that they name."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from kinelens.errors import DataError, UsageError
from kinelens.evaluation.library import Library, check_media_folder, stated_duration, stated_frame_rate
from kinelens.evaluation.locate.label_studio import USUAL_FRAME_RATES
from kinelens.evaluation.locate.labels import Event
from kinelens.evaluation.locate.sources import find_source
from kinelens.evaluation.names import Name, rightful_names
from kinelens.evaluation.readers.listing import LARGEST, Listing, Mark, Mistake, Problems, quoted, some_of
from kinelens.evaluation.spelling import folded
from kinelens.evaluation.subsets import subset_name
from kinelens.formats import clock
from kinelens.media.features import Features

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class LabelledVideo:
    name: str
    where: str
    """The file and row that first name it."""
    events: list[Event]
    ignored: list[tuple[float, float]] = field(default_factory=list)
    """Stretches that THUMOS calls ambiguous."""
    subset: str | None = None
    duration: float | None = None
    feature_rate: float | None = None
    path: Path | None = None

    def rows_per_second(self, feature_fps: float | None) -> float | None:
        """Of its .npy file: as annotated, else as the user says, else from the annotated duration."""
        rate = self.feature_rate or feature_fps
        if rate is None and self.duration and self.path:
            return round(Features(self.path).rows / self.duration, 3)
        return rate


def read_dataset(
    data: Path,
    *,
    media: Path | None = None,
    label_fps: float | None = None,
    choose: Callable[[list[LabelledVideo]], list[LabelledVideo]] | None = None,
    need_media: bool = True,
) -> list[LabelledVideo]:
    """Reads an annotation file or a data set's folder. All mistakes are raised in one DataError.

    Only the videos that `choose` keeps need their media. It sees them before any file is opened, so a
    duration may still be unknown, and events that were given in frames still count frames.
    """
    check_media_folder(media)
    source, problems = find_source(data), Problems()
    listings = source.read(problems)
    _check_label_fps(label_fps, listings)
    _unify_labels(listings, problems)
    library = Library(media or source.media, follow_absolute_names=media is None)
    groups = {group.listings[0].name: group for group in _groups(listings, library)}
    videos = [_video(group, problems) for group in groups.values()]
    if not videos:
        problems.raise_any()
        raise DataError(f"{data} lists no videos. Add a row for each event.")

    finished = []
    for video in choose(videos) if choose else videos:
        with problems.at(video.where):
            if need_media and video.path is None:
                raise library.not_one_file(video.name, groups[video.name].files)
            finished.append(_timed(video, groups[video.name].listings, label_fps, problems))
    problems.raise_any()
    return finished


@dataclass(frozen=True)
class _Group:
    """Every mention of one video, and the files that its name fits."""

    files: list[Path]
    path: Path | None
    listings: list[Listing] = field(default_factory=list)


def _check_label_fps(label_fps: float | None, listings: list[Listing]) -> None:
    if label_fps is not None and not 1 / LARGEST < label_fps < LARGEST:
        raise UsageError(f"--label-fps must be a frame rate, such as 25, not {label_fps}.")
    if label_fps is not None and listings and not any(listing.frame_marks for listing in listings):
        raise UsageError("--label-fps is for Label Studio's frame numbers, but these times are seconds.")


def _unify_labels(listings: list[Listing], problems: Problems) -> None:
    """Gives each label its most common spelling."""
    lists = [marks for listing in listings for marks in (listing.marks, listing.frame_marks)]
    counts = Counter(mark.label for marks in lists for mark in marks)
    spellings = {folded(label): label for label, _ in reversed(counts.most_common())}
    for marks in lists:
        marks[:] = [mark._replace(label=spellings[folded(mark.label)]) for mark in marks]
        for mark in marks:
            if not mark.label:
                problems.add(mark.where, "the label is empty. Say what happens.")
            if mark.start < 0:
                problems.add(mark.where, f"the start is {mark.start:g}. Times count from zero.")


def _groups(listings: list[Listing], library: Library) -> list[_Group]:
    """Names are of one video if they lead to one file or, with no file, differ only in their spelling."""
    rated = {listing.name: listing.feature_rate is not None for listing in listings}
    files = {name: library.find(name, prefer_features=has_rate) for name, has_rate in rated.items()}
    claims, suffixes = defaultdict(list), defaultdict(set)
    for name, fits in files.items():
        if len(fits) == 1:
            claims[fits[0]].append(name)
        parsed = Name.parse(name)
        suffixes[parsed[:2]].add(parsed.suffix)
    paths = {name: path for path, names in claims.items() for name in rightful_names(str(path), names)}

    def identity(name: str) -> object:
        parsed = Name.parse(name)
        return paths.get(name) or (parsed if len(suffixes[parsed[:2]] - {""}) > 1 else parsed[:2])

    identities = {name: identity(name) for name in files}
    groups: dict[object, _Group] = {}
    for listing in listings:
        group = _Group(files[listing.name], paths.get(listing.name))
        groups.setdefault(identities[listing.name], group).listings.append(listing)
    return list(groups.values())


def _video(group: _Group, problems: Problems) -> LabelledVideo:
    def agreed(what: str, value_of: Callable[[Listing], _Value | None]) -> _Value | None:
        places = {value_of(listing): listing.where for listing in reversed(group.listings)}
        values = [value for value in places if value is not None]
        if len(values) > 1:
            problems.add(places[values[0]], f"{quoted(name)} has the {what} {some_of(values)}. Give it one.")
        return values[0] if values else None

    name = group.listings[0].name
    marks = [mark for listing in group.listings for mark in (*listing.marks, *listing.frame_marks)]
    return LabelledVideo(
        name,
        group.listings[0].where,
        [Event(name, mark.label, mark.start, mark.end) for mark in marks],
        [stretch for listing in group.listings for stretch in listing.ignored],
        agreed("subsets", lambda listing: subset_name(listing.subset)),
        agreed("durations", lambda listing: listing.duration),
        agreed("feature rates", lambda listing: listing.feature_rate),
        group.path,
    )


def _timed(
    video: LabelledVideo, listings: list[Listing], label_fps: float | None, problems: Problems
) -> LabelledVideo:
    """With all times in seconds, and checked against the video's length."""
    duration = video.duration or (stated_duration(video.path, video.feature_rate) if video.path else None)
    marks: list[Mark] = []
    for listing in listings:
        marks += listing.marks
        if listing.frame_marks:
            rate = label_fps or listing.frame_rate or _evident_frame_rate(video)
            marks += [m._replace(start=m.start / rate, end=m.end / rate) for m in listing.frame_marks]
    for mark in marks:
        if duration and mark.start > duration:
            problems.add(
                mark.where,
                f"it starts at {clock(mark.start)}, but {quoted(video.name)} ends at {clock(duration)}. "
                "Check the time and its unit.",
            )
    return replace(video, duration=duration, events=[Event(video.name, *mark[1:]) for mark in marks])


def _evident_frame_rate(video: LabelledVideo) -> float:
    """Label Studio numbers frames by the project's setting, whatever the video's own rate is."""
    own = stated_frame_rate(video.path) if video.path else None
    for usual in USUAL_FRAME_RATES:
        if own and math.isclose(own, usual, abs_tol=0.01):
            return usual
    known = f"the video's own rate is {own:.5g}" if own else "the video's own rate is unknown"
    raise Mistake(
        f"the export counts frames but omits the project's frameRate, and {known}. Give --label-fps the "
        "frameRate of the project's <Video> tag: 25 in Label Studio's template, 24 if it has none."
    )
