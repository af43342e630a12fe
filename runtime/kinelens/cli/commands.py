"""What each command does. Each returns its exit status."""

import sys
import warnings
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from kinelens import api
from kinelens.errors import DamagedVideoWarning, MediaError, UsageError
from kinelens.formats import printable, to_json_lines, to_table
from kinelens.media.folders import VIDEO_SUFFIXES, videos_in
from kinelens.model import check_search
from kinelens.outputs import REPORT_SUFFIXES, check_destination, save
from kinelens.results import Result


def complain(message: str) -> None:
    print(f"kinelens: {printable(message)}", file=sys.stderr)


def _find(arguments: Namespace) -> int:
    for phrase in arguments.phrases:
        # `kinelens find *.mp4 "a dog"` would otherwise search the first video for the others' names.
        if phrase.lower().endswith(VIDEO_SUFFIXES):
            raise UsageError(
                f"{phrase} is a video, not a phrase. The order is VIDEO PHRASE...; "
                "for several videos, use `kinelens describe` and `kinelens run`."
            )
    options = {"model": arguments.model, **_search_options(arguments), **_engine_options(arguments)}
    destinations = _destinations(arguments, [arguments.video])
    return _search(
        [arguments.video],
        lambda video: api.find(video, arguments.phrases, **options),
        destinations,
        arguments.json,
    )


def _run(arguments: Namespace) -> int:
    videos = [video for given in arguments.inputs for video in videos_in(given)]
    options, destinations = _search_options(arguments), _destinations(arguments, videos)
    model = api.load(arguments.bundle, **_engine_options(arguments))
    return _search(videos, lambda video: model(video, **options), destinations, arguments.json)


def _describe(arguments: Namespace) -> int:
    api.describe(
        arguments.task,
        arguments.phrases,
        arguments.output,
        precision=arguments.precision,
        model=arguments.model,
    )
    return _announce_bundle(arguments.output)


def _export(arguments: Namespace) -> int:
    api.export(arguments.model, arguments.output, precision=arguments.precision)
    return _announce_bundle(arguments.output)


COMMANDS: dict[str, Callable[[Namespace], int]] = {
    "find": _find,
    "run": _run,
    "describe": _describe,
    "export": _export,
}


def _search_options(arguments: Namespace) -> dict[str, Any]:
    check_search(arguments.fps, arguments.min_score)
    return {"fps": arguments.fps, "min_score": arguments.min_score, "progress": True}


def _engine_options(arguments: Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("device", "backend", "precision", "threads")}


def _destinations(arguments: Namespace, videos: Sequence[Path]) -> list[Path]:
    if arguments.report is not None and arguments.report.suffix.lower() not in REPORT_SUFFIXES:
        raise UsageError(f"The report is a web page: end {arguments.report} with .html.")
    destinations = [path for path in (arguments.output, arguments.report) if path is not None]
    for path in destinations:
        check_destination(path, videos)
    return destinations


def _search(
    videos: Sequence[Path], search: Callable[[Path], Result], destinations: Sequence[Path], as_json: bool
) -> int:
    results, status = [], 0
    for video in videos:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DamagedVideoWarning)
                result = search(video)
        except MediaError as error:
            complain(str(error))
            status = 1
            continue
        print(to_json_lines([result]) if as_json else to_table(result), end="", flush=True)
        if result.damage:
            complain(f"{video}: {result.damage}.")
            status = 1
        if destinations:
            results.append(result)
    for path in destinations if results else ():
        save(results, path)
        print(f"Wrote {printable(str(path))}", file=sys.stderr)
    return status


def _announce_bundle(folder: Path) -> int:
    megabytes = sum(file.stat().st_size for file in folder.expanduser().iterdir()) / 1e6
    print(f"Wrote {printable(str(folder))} ({megabytes:.0f} MB)", file=sys.stderr)
    return 0
