"""The command line's arguments and help."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn, get_args

import kinelens
from kinelens.addresses import redacted
from kinelens.defaults import (
    BACKENDS,
    CROPS,
    DETECTOR_NAME,
    DETECTOR_SIZE,
    ENCODER,
    FIND,
    IMAGE_TASKS,
    INPUT_KIND,
    MIN_SCORE,
    OBJECT_ENCODER,
    PRECISIONS,
    RUN_PRECISIONS,
    SCENE_ENCODER,
    TASKS,
    AnyArch,
    Fusion,
    InputKind,
    Parts,
    Scenario,
    Tuning,
)
from kinelens.formats import printable

_PHRASES_HELP = 'what to look for, in English; quote each phrase, as in "a dog"'
_BUNDLE_HELP = f"{', '.join(IMAGE_TASKS)}, or a folder made by `kinelens describe` or `export`"
_DATA_HELP = "an annotation file, or a data set's folder"
_LIVE_HELP = "a live source: [NAME=]rtsp://..., /dev/video0, or - for a pipe"
_TASK_HELP = ", ".join(TASKS)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(redacted(message)))


class _CommandParser(_Parser):
    """Lets options stand between phrases, which plain argparse refuses."""

    _intermixing = False

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self._intermixing or "--" in args:
            return super().parse_known_args(args, namespace)
        self._intermixing = True
        return self.parse_known_intermixed_args(args, namespace)


class _PrintVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> None:
        print(f"kinelens {kinelens.__version__}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="kinelens",
        description="Find when things happen in a video, what each person does and wears, "
        "what occasion a picture shows and where a viewer will look.",
    )
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(
        dest="command", required=True, metavar="COMMAND", parser_class=_CommandParser
    )

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")

    find = command("find", "tell when each phrase happens in a video, with no training")
    find.add_argument("video", metavar="VIDEO", help=f"a video file, or {_LIVE_HELP}")
    find.add_argument("phrases", metavar="PHRASE", nargs="+", help=_PHRASES_HELP)
    _add_model(find)
    _add_search_options(find, fps="2", min_score=str(MIN_SCORE))

    run = command("run", "run a bundle on videos, images, features or cameras")
    run.add_argument("bundle", metavar="BUNDLE", help=_BUNDLE_HELP)
    run.add_argument("inputs", metavar="INPUT", nargs="+", help=f"files, folders or {_LIVE_HELP}")
    _add_boxes(run)
    _add_crops(run)
    run.add_argument("--maps", type=Path, metavar="DIR", help="for saliency: save each map there as a PNG")
    _add_search_options(run, fps="the bundle's", min_score="the bundle's")
    _add_feature_rate(run)
    run.add_argument(
        "--submission", type=Path, metavar="FILE.json", help="also save as ActivityNet's server takes it"
    )

    describe = command("describe", "make a bundle for a device from words alone")
    describe.add_argument("task", metavar="TASK", choices=TASKS, help=_TASK_HELP)
    describe.add_argument(
        "phrases",
        metavar="PHRASE",
        nargs="*",
        help=f"{_PHRASES_HELP}; for people, actions; for events, occasions",
    )
    describe.add_argument(
        "--attribute",
        action="append",
        default=[],
        metavar="TEXT",
        help='for people, and repeatable: as in "wearing a hard hat"',
    )
    _add_model(describe)
    _add_bundle_options(describe)

    _add_training(command("train", "train a model on labelled videos, features or images"))

    export = command("export", "turn checkpoints or built-in models into one bundle for a device")
    export.add_argument(
        "model",
        metavar="MODEL",
        nargs="+",
        help=f"a checkpoint made by `kinelens train`, a bundle, {FIND} or {' or '.join(IMAGE_TASKS)}",
    )
    _add_bundle_options(export)

    _add_evaluation(command("eval", "score a bundle, or another tool's predictions, against annotations"))

    _add_build(command("build", "build TensorRT engines ahead of time, for this and identical devices"))

    verify = command("verify", "compare each installed back end with the PyTorch outputs in a bundle")
    verify.add_argument("bundle", metavar="BUNDLE", help=_BUNDLE_HELP)
    _add_engine_options(verify, auto="all")

    _add_bench(command("bench", "time each stage of a bundle on this machine"))

    doctor = command("doctor", "tell what works on this machine, and how to mend what does not")
    for checker in (verify, doctor):
        checker.add_argument("--json", action="store_true", help="print one JSON object, not a table")
    return parser


def _add_training(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("task", metavar="TASK", choices=TASKS, help=_TASK_HELP)
    add("data", metavar="DATA", type=Path, nargs="?", help=_DATA_HELP)
    _add_data(parser, subset="what to train on, or all (default: what is marked training, else the unmarked)")
    add("-o", "--output", type=Path, required=True, metavar="CHECKPOINT", help="the folder to write")
    add(
        "--arch",
        choices=get_args(AnyArch),
        default="modern",
        help="the network as published is paper or, for saliency, shallow or deep",
    )
    add(
        "--encoder",
        metavar="NAME",
        help=f"a timm model, siglip, or a folder with either (default: {ENCODER}); "
        "for events, the only stream",
    )
    add(
        "--image-size",
        type=int,
        metavar="PIXELS",
        help="default: 160, for people and saliency 384, and for events the encoder's own",
    )
    add("--fine-tune", action="store_true", help="train the encoder too")
    add(
        "--device",
        default="auto",
        help="for fine-tuning and the paper's saliency networks: auto, cpu or cuda",
    )
    add("--updates", type=int, metavar="N", help="steps of gradient descent (default: by the amount of data)")
    add("--seed", type=int, default=0, help="default: %(default)s")
    _add_threads(parser)
    add = parser.add_argument_group("locate").add_argument
    add("--from-words", nargs="+", metavar="PHRASE", help="in place of DATA: let find label the --media")
    add("--model", metavar="BUNDLE", help="for that, a copy made by `kinelens export find`")
    add("--max-delay", type=float, metavar="SECONDS", help="decide on each segment this soon after it ends")
    add("--input-kind", choices=get_args(InputKind), help=f"what the encoder sees (default: {INPUT_KIND})")
    add("--fps", type=float, help="frames sampled each second (default: 5, or more for brief events)")
    add = parser.add_argument_group("people").add_argument
    add(
        "--keypoints", type=Path, metavar="DATA", help="COCO keypoints or joints.mat, to learn the parts from"
    )
    add("--parts", choices=get_args(Parts), help="default: detected with --keypoints, else strips")
    add("--part-encoder", metavar="NAME", help=f"for the paper's pyramid (default: {ENCODER})")
    add(
        "--tuning",
        choices=get_args(Tuning),
        help="fine-tune on the whole box or on all (default: joint for the default encoder, else none)",
    )
    add("--rescore", action="store_true", help="score actions again, knowing the scene and the other people")
    add = parser.add_argument_group("events").add_argument
    add("--light", action="store_true", help="use the object stream alone: four times as fast, less accurate")
    add("--object-encoder", metavar="NAME", help=f"like --encoder, or none (default: {OBJECT_ENCODER})")
    add("--scene-encoder", metavar="NAME", help=f"like --encoder, or none (default: {SCENE_ENCODER})")
    add("--scenario", choices=get_args(Scenario), help="all but the first fine-tune (default: frozen)")
    add("--fusion", choices=get_args(Fusion), help="learned on held-out folds (the default), or the paper's")


def _add_evaluation(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="BUNDLE", help="a bundle, or a file of predictions")
    add("data", metavar="DATA", type=Path, help=_DATA_HELP)
    add("--task", choices=TASKS, help="of a bundle that has several")
    _add_data(parser, subset="what to score, or all (default: validation, else test, else all)")
    add("--protocol", choices=["activitynet", "thumos"], help="default: thumos for its own files")
    add("--tiou", type=float, nargs="+", metavar="T", help="average over these, not the protocol's own")
    add("--people", choices=["given", "detected"], help="score only with these boxes (default: with both)")
    _add_crops(parser)
    add("--min-score", type=float, metavar="SCORE", help="of a segment or a person (default: the bundle's)")
    add("--json", action="store_true", help="print one JSON object, not tables")
    add("-o", "--output", type=Path, metavar="FILE", help="also save the figures as .json or .csv")
    add("--report", type=Path, metavar="FILE.html", help="also save a page with curves and timelines")
    _add_engine_options(parser)


def _add_data(parser: argparse.ArgumentParser, subset: str) -> None:
    add = parser.add_argument
    add("--media", type=Path, metavar="DIR", help="where the files that DATA names are (default: beside it)")
    add("--subset", metavar="NAME", help=f"{subset}; for saliency, also first:N or last:N")
    add("--label-fps", type=float, metavar="FPS", help="the frameRate of a Label Studio project")
    _add_feature_rate(parser)
    add(
        "--sigma",
        type=float,
        metavar="PIXELS",
        help="the blur of fixations (default: 3%% of the longer side)",
    )


def _add_boxes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--boxes",
        type=Path,
        metavar="FILE",
        help='the people, in place of the detector: {"photo.jpg": [[x0, y0, x1, y1], ...]}',
    )


def _add_crops(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--crops", type=int, choices=CROPS, help="for events: average this many crops (default: 1, the whole)"
    )


def _add_feature_rate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--feature-fps", type=float, metavar="FPS", help="rows of .npy features in a second")


def _add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        default=FIND,
        metavar="BUNDLE",
        help="a copy made by `kinelens export find` (default: the cached one)",
    )


def _add_search_options(parser: argparse.ArgumentParser, fps: str, min_score: str) -> None:
    add = parser.add_argument
    add(
        "--fps",
        type=float,
        help=f"frames sampled each second; an event must last 1/FPS seconds (default: {fps})",
    )
    add(
        "--min-score",
        type=float,
        metavar="SCORE",
        help=f"0 gives the whole ranking (default: {min_score})",
    )
    add("--json", action="store_true", help="print one JSON object for each input, not a table")
    add(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="also save the results as .json, .csv or .vtt, or draw them on an .mp4",
    )
    add("--report", type=Path, metavar="FILE.html", help="also save a page that shows them")
    _add_engine_options(parser)


def _add_engine_options(
    parser: argparse.ArgumentParser, auto: str = "the fastest that is accurate here"
) -> None:
    add = parser.add_argument
    _add_device(parser)
    add("--backend", default="auto", type=str.lower, help=f"{', '.join(BACKENDS)} (default: {auto})")
    add("--precision", default="auto", type=str.lower, choices=["auto", *RUN_PRECISIONS], help="likewise")
    _add_threads(parser)
    _add_engine_folder(parser)


def _add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        default="auto",
        type=str.lower,
        help="cpu, cuda or cuda:N (default: a GPU, if one has a back end)",
    )


def _add_engine_folder(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--engines", type=Path, metavar="DIR", help="where TensorRT's engines are kept (default: the cache)")
    add("--no-build", dest="build", action="store_false", help="fail rather than build an engine")


def _add_threads(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=int, metavar="N", help="default: one for each core, up to 16")


def _add_list(parser: argparse.ArgumentParser, option: str, names: Sequence[str], purpose: str) -> None:
    """Several are separated by commas, or given by repeating the option."""

    def parse(text: str) -> list[str]:
        given = [name.strip() for name in text.lower().split(",")]
        if unknown := [name for name in given if name not in names]:
            raise argparse.ArgumentTypeError(
                f"invalid choice: {unknown[0]!r} (choose from {', '.join(names)})"
            )
        return given

    parser.add_argument(
        option, type=parse, action="extend", metavar="NAME,...", help=f"{', '.join(names)}: {purpose}"
    )


def _add_bundle_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="BUNDLE", help="the folder to write")
    _add_list(parser, "--precision", PRECISIONS, "keep or make only these variants")
    add(
        "--device",
        type=str.lower,
        choices=["cpu", "cuda"],
        help="keep only the variants for this kind of device",
    )
    add(
        "--calibrate",
        type=Path,
        action="append",
        metavar="MEDIA",
        help="a typical video or image, or a folder (default: the training media, or sample clips)",
    )
    add(
        "--detector",
        metavar="NAME",
        help=f"for people: a transformers model or its folder, a bundle, or none (default: {DETECTOR_NAME})",
    )
    add(
        "--detector-size",
        type=int,
        metavar="PIXELS",
        help=f"more finds smaller people (default: {DETECTOR_SIZE})",
    )


def _add_build(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("bundle", metavar="BUNDLE", help=_BUNDLE_HELP)
    add("-o", "--output", type=Path, metavar="DIR", help="the folder for the engines (default: the cache)")
    add("--device", default="cuda", type=str.lower, help="cuda or cuda:N")
    add("--backend", default="auto", type=str.lower, choices=["auto", "tensorrt", "tensorrt-rtx"])
    _add_list(parser, "--precision", PRECISIONS, "by default, all that `auto` would try")
    add(
        "--compute-capability",
        metavar="X.Y",
        help="build for such a GPU without having one, as in 8.6; only tensorrt-rtx can",
    )


def _add_bench(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("bundle", metavar="BUNDLE", help=_BUNDLE_HELP)
    add("input", metavar="INPUT", type=Path, help="a video, an image, or .npy features")
    _add_boxes(parser)
    _add_device(parser)
    _add_list(parser, "--backend", ["auto", "all", *BACKENDS], "several are compared")
    _add_list(parser, "--precision", ["auto", "all", *RUN_PRECISIONS], "several are compared")
    _add_threads(parser)
    _add_engine_folder(parser)
    add("--fps", type=float, help="send frames at this rate, and drop those that find every thread busy")
    add(
        "--duration",
        type=float,
        metavar="SECONDS",
        help="how long to send frames (default: 3, or 10 with --fps)",
    )
    add(
        "--budget-ms",
        type=float,
        metavar="MS",
        help="exit 1 if over 1%% of frames are later than this, or dropped",
    )
    add("--json", action="store_true", help="print one JSON object, not tables")
    add(
        "-o", "--output", type=Path, metavar="FILE", help="also save the figures as .json, or a chart as .svg"
    )
    add("--report", type=Path, metavar="FILE.html", help="also save a page with the chart and the tables")
