"""What each command does. Each returns its exit status."""

import json
import shlex
import warnings
from argparse import Namespace
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from kinelens import api
from kinelens.addresses import is_live, named
from kinelens.ahead import in_lanes
from kinelens.backends import Request
from kinelens.backends.cpu import lanes_for
from kinelens.builtin import open_bundle
from kinelens.cli.terminal import complain, show
from kinelens.defaults import BUILT_IN, IMAGE_TASKS, LOCATE, SALIENCY
from kinelens.errors import DamagedVideoWarning, MediaError, UsageError
from kinelens.media.folders import IMAGE_SUFFIXES, VIDEO_SUFFIXES, files_in, is_video
from kinelens.model import suffixes_for
from kinelens.outputs import (
    REPORT_SUFFIXES,
    Writer,
    check_apart,
    check_writable,
    json_line,
    saving,
    submission_writer,
    table_of,
    writer_for,
)
from kinelens.progress import say
from kinelens.results import Result
from kinelens.tasks.locate.phrases import clean_phrases
from kinelens.tasks.observer import Outcome
from kinelens.tasks.saliency.map_files import MapFiles, without_maps
from kinelens.tasks.settings import Settings, refuse_foreign
from kinelens.training import TrainingOptions


def _find(arguments: Namespace) -> int:
    for phrase in arguments.phrases:
        # `kinelens find *.mp4 "a dog"` would otherwise search the first video for the others' names.
        if phrase.lower().endswith(VIDEO_SUFFIXES):
            raise UsageError(
                f"{phrase} is a video, not a phrase. The order is VIDEO PHRASE...; "
                "for several videos, use `kinelens describe` and `kinelens run`."
            )
    if _are_live([arguments.video]):
        return _follow(arguments.model, [arguments.video], arguments, clean_phrases(arguments.phrases))
    search = {"fps": arguments.fps, "min_score": arguments.min_score, "progress": True}
    outcome = partial(
        api.find,
        arguments.video,
        arguments.phrases,
        model=arguments.model,
        **search,
        **engine_options(arguments),
    )
    return _deliver([outcome], _writers(arguments, [LOCATE], [Path(arguments.video)]), arguments.json)


def _are_live(inputs: Sequence[str]) -> bool:
    return any(is_live(named(given)[1]) for given in inputs)


def _follow(bundle: str, inputs: Sequence[str], arguments: Namespace, phrases: Sequence[str] = ()) -> int:
    from kinelens.cli.live import follow, live_sources

    sources = live_sources(inputs, arguments)
    options: dict[str, Any] = {
        name: getattr(arguments, name, None) for name in ("crops", "fps", "feature_fps", "min_score")
    }
    Settings(**options)
    model = api.open_model(bundle, Request(**engine_options(arguments)), lazy=True)
    return follow(
        (model.with_phrases(phrases) if phrases else model).stream(sources, **options), arguments.json
    )


def _run(arguments: Namespace) -> int:
    from kinelens.tasks.people.boxes_file import read_boxes

    if _are_live(arguments.inputs):
        return _follow(arguments.bundle, arguments.inputs, arguments)
    names = ("crops", "fps", "feature_fps", "min_score")
    settings = Settings(**{name: getattr(arguments, name) for name in names}, progress=True)
    # A mistake must not cost the minutes that preparing a built-in takes.
    manifest = None if arguments.bundle in IMAGE_TASKS else open_bundle(arguments.bundle).manifest
    tasks = list(manifest.tasks) if manifest else [arguments.bundle]
    settings.check_for(tasks, arguments.boxes)
    refuse_foreign(vars(arguments), {"submission": [LOCATE], "maps": [SALIENCY]}, tasks)
    reads_features = manifest is not None and manifest.reads_features()
    suffixes = IMAGE_SUFFIXES if arguments.boxes else suffixes_for(tasks, reads_features)
    found = [(file, given) for given in map(Path, arguments.inputs) for file in files_in(given, suffixes)]
    found = without_maps(arguments.maps, found) if arguments.maps else found
    files, maps = [file for file, _ in found], arguments.maps and MapFiles(arguments.maps, dict(found))
    writers = _writers(arguments, tasks, files)
    for path in writers if arguments.boxes else ():
        check_writable(path, [arguments.boxes])
    if arguments.submission is not None:
        writers[arguments.submission] = submission_writer(arguments.submission, files)
    boxes = read_boxes(arguments.boxes, files) if arguments.boxes else [None] * len(files)
    if manifest is None and not any(file.exists() for file in files):
        raise MediaError(f"{files[0]} does not exist. Check the path.")
    model = api.open_model(arguments.bundle, Request(**engine_options(arguments)), lazy=True)
    with closing(model.outcomes(list(zip(files, boxes, strict=True)), settings)) as outcomes:
        if not maps:
            return _deliver(outcomes, writers, arguments.json)
        # Compressing a map takes as long as making it.
        lanes = 1 if any(map(is_video, files)) else lanes_for(arguments.threads)
        with closing(in_lanes(outcomes, lambda outcome: maps.write(outcome()), lanes)) as written:
            return _deliver(written, writers, arguments.json)


def _train(arguments: Namespace) -> int:
    names = {field.name for field in fields(TrainingOptions)} - {"progress"}
    options = {name: getattr(arguments, name) for name in names}
    training = api.train(arguments.task, arguments.data, arguments.output, progress=True, **options)
    _announce_folder(arguments.output)
    folder = f"./{arguments.output}" if str(arguments.output) in BUILT_IN else str(arguments.output)
    small = " --precision int8 --device cpu" if arguments.from_words else ""
    say(f"Next: kinelens export {shlex.quote(folder)} -o BUNDLE{small}")
    return 1 if training.skipped else 0


def _evaluate(arguments: Namespace) -> int:
    from kinelens.evaluation.evaluate import evaluate, is_predictions_file
    from kinelens.evaluation.outputs import check_evaluation_destination

    paths = output_paths(arguments)
    for path in paths:
        check_evaluation_destination(path, [Path(arguments.model), arguments.data])
    model, engine = arguments.model, engine_options(arguments)
    if not is_predictions_file(model):
        model = api.load(model, **engine)
    elif chosen := [name for name, value in engine.items() if value != getattr(Request, name)]:
        option = "no-build" if chosen[0] == "build" else chosen[0]
        raise UsageError(f"--{option} is for running a bundle, and {model} holds predictions.")
    names = (
        "media",
        "subset",
        "protocol",
        "people",
        "crops",
        "sigma",
        "task",
        "min_score",
        "label_fps",
        "feature_fps",
    )
    options = {name: getattr(arguments, name) for name in names}
    evaluation = evaluate(model, arguments.data, tious=arguments.tiou, progress=True, **options)
    show(json.dumps(evaluation.to_dict()) + "\n" if arguments.json else evaluation.to_table())
    for message in (*evaluation.notes, *evaluation.failures):
        complain(message)
    for path in paths:
        evaluation.save(path)
        say(f"Wrote {path}")
    return 1 if evaluation.failures else 0


def _describe(arguments: Namespace) -> int:
    options = {"attributes": arguments.attribute, "model": arguments.model, **_bundle_options(arguments)}
    api.describe(arguments.task, arguments.phrases, arguments.output, **options)
    return _announce_folder(arguments.output)


def _export(arguments: Namespace) -> int:
    api.export(arguments.model, arguments.output, **_bundle_options(arguments))
    return _announce_folder(arguments.output)


COMMANDS: dict[str, Callable[[Namespace], int]] = {
    "find": _find,
    "run": _run,
    "describe": _describe,
    "train": _train,
    "export": _export,
    "eval": _evaluate,
}


def engine_options(arguments: Namespace) -> dict[str, Any]:
    return {field.name: getattr(arguments, field.name) for field in fields(Request)}


def _bundle_options(arguments: Namespace) -> dict[str, Any]:
    names = ("precision", "device", "calibrate", "detector", "detector_size")
    return {name: getattr(arguments, name) for name in names} | {"progress": True}


def output_paths(arguments: Namespace) -> list[Path]:
    if arguments.report is not None and arguments.report.suffix.lower() not in REPORT_SUFFIXES:
        raise UsageError(f"The report is a web page: end {arguments.report} with .html.")
    named = (getattr(arguments, name, None) for name in ("output", "report", "submission", "maps"))
    check_apart([path for path in named if path is not None])
    return [path for path in (arguments.output, arguments.report) if path is not None]


def _writers(
    arguments: Namespace, tasks: Collection[str], sources: Sequence[Path]
) -> dict[Path, Writer | None]:
    return {path: writer_for(path, tasks, sources) for path in output_paths(arguments)}


def _deliver(outcomes: Iterable[Outcome], writers: dict[Path, Writer | None], as_json: bool) -> int:
    status, savers = 0, list[Callable[[Result], object]]()
    with ExitStack() as files, warnings.catch_warnings():
        warnings.simplefilter("ignore", DamagedVideoWarning)
        for outcome in outcomes:
            try:
                result = outcome()
            except MediaError as error:
                complain(str(error))
                status = 1
                continue
            show(json_line(result) if as_json else table_of(result))
            if result.damage:
                complain(f"{result.source}: {result.damage}.")
                status = 1
            # Without any result, an earlier file stays.
            savers = savers or [files.enter_context(saving(*pair)) for pair in writers.items()]
            for save in savers:
                save(result)
    for path in writers if savers else ():
        say(f"Wrote {path}")
    return status


def _announce_folder(folder: Path) -> int:
    megabytes = sum(file.stat().st_size for file in folder.expanduser().iterdir()) / 1e6
    say(f"Wrote {folder} ({megabytes:.{0 if megabytes > 10 else 1}f} MB)")
    return 0
