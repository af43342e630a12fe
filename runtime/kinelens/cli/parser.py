"""The command line's arguments and help."""

import argparse
from pathlib import Path
from typing import Any

import kinelens
from kinelens.defaults import FIND, LOCATE, MIN_SCORE, PRECISIONS

_PHRASES_HELP = 'what to look for, in English; quote each phrase, as in "a dog"'


class _CommandParser(argparse.ArgumentParser):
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
    parser = argparse.ArgumentParser(prog="kinelens", description="Find when things happen in a video.")
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(
        dest="command", required=True, metavar="COMMAND", parser_class=_CommandParser
    )

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")

    find = command("find", "tell when each phrase happens in a video, with no training")
    find.add_argument("video", metavar="VIDEO", type=Path, help="a video file")
    find.add_argument("phrases", metavar="PHRASE", nargs="+", help=_PHRASES_HELP)
    _add_model(find)
    _add_search_options(find)

    run = command("run", "run a bundle on videos")
    run.add_argument("bundle", metavar="BUNDLE", help="a folder made by `kinelens describe`")
    run.add_argument("inputs", metavar="INPUT", nargs="+", type=Path, help="video files, or folders of them")
    _add_search_options(run)

    describe = command("describe", "bake phrases into a bundle for a device")
    describe.add_argument("task", metavar="TASK", choices=[LOCATE], help=f"the task: {LOCATE}")
    describe.add_argument("phrases", metavar="PHRASE", nargs="+", help=_PHRASES_HELP)
    _add_model(describe)
    _add_bundle_options(describe)

    export = command("export", "copy the find model, for a machine that cannot prepare it")
    export.add_argument("model", metavar="MODEL", help=f"{FIND}, or a bundle")
    _add_bundle_options(export)
    return parser


def _add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        default=FIND,
        metavar="BUNDLE",
        help="a copy made by `kinelens export find` (default: the cached one)",
    )


def _add_search_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--fps", type=float, help="frames sampled each second; an event must last 1/FPS seconds (default: 2)")
    add(
        "--min-score",
        type=float,
        default=MIN_SCORE,
        metavar="SCORE",
        help="0 gives the whole ranking (default: %(default)s)",
    )
    add("--json", action="store_true", help="print one JSON object for each video, not a table")
    add("-o", "--output", type=Path, metavar="FILE", help="also save the segments as .json, .csv or .vtt")
    add("--report", type=Path, metavar="FILE.html", help="also save a page with a timeline and thumbnails")
    add("--device", default="auto", help="auto or cpu")
    add("--backend", default="auto", help="auto or onnxruntime")
    add(
        "--precision", default="auto", choices=["auto", *PRECISIONS], help="auto is int8 if the bundle has it"
    )
    add("--threads", type=int, metavar="N", help="default: one for each core, up to 16")


def _add_bundle_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="BUNDLE", help="the folder to write"
    )
    parser.add_argument("--precision", choices=PRECISIONS, help="keep only this variant (default: both)")
