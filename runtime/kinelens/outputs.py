"""Saves results as they come, in the format that a file's suffix names."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from kinelens.defaults import EVENTS, LOCATE, PEOPLE, SALIENCY, TASKS
from kinelens.errors import MediaError, UsageError
from kinelens.files import staged_text, write_atomically
from kinelens.formats import csv_lines, inert, submission_keys, to_csv, to_json_lines, to_table, to_vtt
from kinelens.media.features import holds_features
from kinelens.media.folders import is_image, is_video
from kinelens.media.images import UNSAVED
from kinelens.media.thumbnails import thumbnails_at
from kinelens.report import timelines, to_html
from kinelens.report.images import ImageReport
from kinelens.results import Result, Segment
from kinelens.tasks.events import formats as events_formats
from kinelens.tasks.people import formats as people_formats
from kinelens.tasks.saliency import formats as saliency_formats

_MOST_THUMBNAILS = 200
REPORT_SUFFIXES = (".html", ".htm")
_JSON_SUFFIXES = (".json", ".jsonl")
_FORMATS = {PEOPLE: people_formats, EVENTS: events_formats, SALIENCY: saliency_formats}


class Writer(Protocol):
    """Each method gives the text that comes next in the file."""

    def add(self, result: Result) -> str: ...

    def end(self) -> str: ...


class AtTheEnd:
    """For what needs all the results at once."""

    def __init__(self, write: Callable[[Sequence[Result]], str]) -> None:
        self._write, self._results = write, list[Result]()

    def add(self, result: Result) -> str:
        self._results.append(result)
        return ""

    def end(self) -> str:
        return self._write(self._results)


class _EveryTask(ImageReport):
    """The page for a bundle that also locates."""

    def __init__(self, tasks: Collection[str], image: object) -> None:
        super().__init__(tasks, image)
        self._videos: list[Result] = []

    def add(self, result: Result) -> str:
        self._videos += [replace(result, frames=[])] * (LOCATE in result.tasks)
        return super().add(result)

    def end(self, _: str = "") -> str:
        return super().end(timelines([_illustrated(video) for video in self._videos]))


class _JsonLines:
    def add(self, result: Result) -> str:
        return to_json_lines([result])

    def end(self) -> str:
        return ""


class _Sheet:
    """An image task's rows. The header waits for the first one, which tells the labels."""

    def __init__(self, task: str, has_times: bool) -> None:
        self._formats, self._times = _FORMATS[task], int(has_times)
        self._header = ["image", *["time"] * self._times, *self._formats.COLUMNS]

    def add(self, result: Result) -> str:
        rows: list[list[object]] = []
        for time, seen in result.moments():
            for cells, scores in self._formats.rows_of(seen):
                if self._header:
                    rows, self._header = [[*self._header, *(inert(label) for label, _ in scores)]], []
                rows.append(
                    [inert(result.source), *[time] * self._times, *cells, *(score for _, score in scores)]
                )
        return csv_lines(rows)

    def end(self) -> str:
        return csv_lines([self._header] if self._header else [])


def table_of(result: Result) -> str:
    """For a terminal."""
    return "".join((to_table if task == LOCATE else _FORMATS[task].to_table)(result) for task in result.tasks)


def writer_for(
    path: Path, tasks: Collection[str], sources: Sequence[Path], image: object = None
) -> Writer | None:
    """Refuses a path that could not be saved to, so call it before the slow work. A video needs no writer."""
    writer = _writer(path, tasks, sources, image)
    check_writable(path, sources)
    return writer


def _writer(path: Path, tasks: Collection[str], sources: Sequence[Path], image: object) -> Writer | None:
    tasks = [task for task in TASKS if task in tasks]
    if (suffix := path.suffix.lower()) in _JSON_SUFFIXES:
        return _JsonLines()
    if suffix in REPORT_SUFFIXES:
        if tasks == [LOCATE]:
            return AtTheEnd(_timelines)
        return (_EveryTask if LOCATE in tasks else ImageReport)(tasks, image)
    if suffix == ".mp4":
        if (
            len(sources) != 1
            or is_image(sources[0])
            or holds_features(sources[0])
            or str(sources[0]) in UNSAVED
        ):
            raise UsageError(f"{path} is a copy of one video, with its results drawn on it. Give one video.")
        return None
    if suffix == ".csv":
        task, *others = tasks
        if others:
            raise UsageError(f"A .csv holds one task's rows, and this bundle has {len(tasks)}. Use .json.")
        return AtTheEnd(to_csv) if task == LOCATE else _Sheet(task, any(map(is_video, sources)))
    if suffix == ".png" and SALIENCY in tasks:
        raise UsageError(f"Maps go into a folder, with --maps DIR. In place of {path}, name a .json or .csv.")
    if suffix != ".vtt":
        raise UsageError(
            f"Cannot tell the format of {path}. End its name with .json, .csv, .vtt, .html or .mp4."
        )
    if LOCATE not in tasks:
        raise UsageError("Subtitles are for segments, and this model gives none. Use .json, .csv or .html.")
    if len(sources) > 1:
        raise UsageError(f"A .vtt file holds one video's subtitles, not {len(sources)}. Use .json or .csv.")
    return AtTheEnd(to_vtt)


def check_writable(path: Path, sources: Sequence[Path]) -> None:
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Name a file to write.")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise UsageError(f"Cannot write {path}: {path.parent} is not a writable folder.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
        raise UsageError(f"{path} is also an input. Choose another name for the output.")


def check_submission(path: Path, sources: Sequence[Path], other_outputs: Sequence[Path]) -> None:
    if path.suffix.lower() != ".json":
        raise UsageError(f"A submission is JSON: end {path} with .json.")
    if path.resolve() in [other.resolve() for other in other_outputs]:
        raise UsageError(f"{path} is named for two outputs. Give the submission another name.")
    check_writable(path, sources)
    submission_keys(sources)


@contextmanager
def saving(path: Path, writer: Writer | None) -> Iterator[Callable[[Result], object]]:
    """Gives the call that adds a result. The file is replaced only if the block ends without an error."""
    if writer is None:
        from kinelens.report.annotated import write_annotated

        yield lambda result: write_annotated(result, path)
        return
    with staged_text(path) as file:
        yield lambda result: file.write(writer.add(result))
        file.write(writer.end())


def save(result: Result, path: Path, image: object = None) -> None:
    if result.heat is not None and path.suffix.lower() == ".png":
        check_writable(path, [Path(result.source)])
        write_atomically(path, result.heat.to_png())
        return
    with saving(path, writer_for(path, result.tasks, [Path(result.source)], image)) as add:
        add(result)


def _timelines(results: Sequence[Result]) -> str:
    return to_html([_illustrated(result) for result in results])


def _illustrated(result: Result) -> Result:
    """A trained model keeps no frames, so the best segments' middle ones are read again."""

    def middle(segment: Segment) -> float:
        return (segment.start + segment.end) / 2

    bare = sorted((s for s in result.segments if not s.thumbnail), key=lambda segment: -segment.score)
    pictures: dict[float, bytes] = {}
    if bare and result.timeline.frames_encoded:
        with suppress(MediaError):  # the video has gone since it was run
            pictures.update(thumbnails_at(Path(result.source), list(map(middle, bare[:_MOST_THUMBNAILS]))))
    segments = [replace(s, thumbnail=s.thumbnail or pictures.get(middle(s), b"")) for s in result.segments]
    return replace(result, segments=segments)
