"""Saves results as they come, in the format that a file's suffix names."""

import json
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from kinelens.bundle import MANIFEST_NAME, checkpoint_task
from kinelens.defaults import CHECKPOINT_CONFIG, EVENTS, LOCATE, PEOPLE, SALIENCY, TASKS
from kinelens.errors import UsageError
from kinelens.files import encoded, is_same, real_path, staged_file, write_atomically
from kinelens.formats import csv_lines, inert
from kinelens.media.features import holds_features
from kinelens.media.folders import is_image, is_video
from kinelens.media.images import UNSAVED
from kinelens.report.run import Report
from kinelens.results import Result
from kinelens.tasks.events import formats as events_formats
from kinelens.tasks.locate import formats as locate_formats
from kinelens.tasks.people import formats as people_formats
from kinelens.tasks.saliency import formats as saliency_formats

REPORT_SUFFIXES = (".html", ".htm")
_JSON_SUFFIXES = (".json", ".jsonl")
_FORMATS = {
    LOCATE: locate_formats,
    PEOPLE: people_formats,
    EVENTS: events_formats,
    SALIENCY: saliency_formats,
}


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


class _JsonLines:
    def add(self, result: Result) -> str:
        return json_line(result)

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


def json_line(result: Result) -> str:
    return json.dumps(result.to_dict()) + "\n"


def table_of(result: Result) -> str:
    """For a terminal."""
    return "".join(_FORMATS[task].to_table(result) for task in result.tasks)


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
        return Report(tasks, image)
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
        return (
            AtTheEnd(locate_formats.to_csv) if task == LOCATE else _Sheet(task, any(map(is_video, sources)))
        )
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
    return AtTheEnd(locate_formats.to_vtt)


def check_writable(path: Path, sources: Sequence[Path]) -> None:
    target = real_path(path)
    if target.is_dir():
        raise UsageError(f"{path} is a folder. Name a file to write.")
    if not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
        folder = target.parent if path.is_symlink() else path.parent
        raise UsageError(f"Cannot write {path}: {folder} is not a writable folder.")
    if target.exists() and (loss := _loss(path, target, sources)):
        raise UsageError(f"{path} {loss}. Choose another name for the output.")


def check_apart(outputs: Sequence[Path]) -> None:
    """Some file systems ignore letter case."""
    places = [str(real_path(path)).casefold() for path in outputs]
    for path, place in zip(outputs, places, strict=True):
        if places.count(place) > 1:
            raise UsageError(f"{path} is named for two outputs. Give each its own name.")


def _loss(path: Path, target: Path, sources: Sequence[Path]) -> str | None:
    if any(is_same(target, source.expanduser()) for source in sources):
        return "is also an input"
    if not target.is_file():
        return "is not a plain file"
    # No output has the suffix of a graph or of weights, and none of an evaluation's has that of its media.
    if target.suffix.lower() != path.suffix.lower():
        return f"is a link to {target}, which is another kind of file"
    if any(is_same(target, own) for folder in (path.parent, target.parent) for own in _model_records(folder)):
        return "belongs to a bundle or a checkpoint"
    return None


def _model_records(folder: Path) -> list[Path]:
    """The file that describes any model in `folder`, even one that is too new or damaged to open."""
    if checkpoint_task(folder) in TASKS:
        return [folder / CHECKPOINT_CONFIG]
    return (
        [folder / MANIFEST_NAME] if (folder / MANIFEST_NAME).exists() and any(folder.glob("*.onnx")) else []
    )


def submission_writer(path: Path, sources: Sequence[Path]) -> Writer:
    if path.suffix.lower() != ".json":
        raise UsageError(f"A submission is JSON: end {path} with .json.")
    check_writable(path, sources)
    locate_formats.submission_keys(sources)
    return AtTheEnd(locate_formats.to_submission)


@contextmanager
def saving(path: Path, writer: Writer | None) -> Iterator[Callable[[Result], object]]:
    """Gives the call that adds a result. The file is replaced only if the block ends without an error."""
    if writer is None:
        from kinelens.report.annotated import write_annotated

        yield lambda result: write_annotated(result, path)
        return
    with staged_file(path) as file:
        yield lambda result: file.write(encoded(writer.add(result)))
        file.write(encoded(writer.end()))


def save(result: Result, path: Path, image: object = None) -> None:
    if result.heat is not None and path.suffix.lower() == ".png":
        check_writable(path, [Path(result.source)])
        write_atomically(path, result.heat.to_png())
        return
    with saving(path, writer_for(path, result.tasks, [Path(result.source)], image)) as add:
        add(result)
