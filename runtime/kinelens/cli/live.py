"""`find` and `run` on live sources."""

import json
import signal
from argparse import Namespace
from collections.abc import Sequence

from kinelens.addresses import named
from kinelens.cli.terminal import show
from kinelens.errors import UsageError
from kinelens.live.formats import to_line
from kinelens.live.stream import Stream, named_sources

_FOR_FILES = {
    "output": "-o",
    "report": "--report",
    "maps": "--maps",
    "boxes": "--boxes",
    "submission": "--submission",
}


def live_sources(inputs: Sequence[str], arguments: Namespace) -> dict[str, object]:
    pairs = [named(given) for given in inputs]
    if given := [option for name, option in _FOR_FILES.items() if getattr(arguments, name, None)]:
        raise UsageError(f"{given[0]} is for files. To keep a live source's updates, use --json >> FILE.")
    usual = named_sources([source for _, source in pairs])
    sources = {name or own: source for (name, _), (own, source) in zip(pairs, usual.items(), strict=True)}
    if len(sources) < len(pairs):
        raise UsageError("Two sources have the same name. Rename one.")
    return sources


def follow(stream: Stream, as_json: bool) -> int:
    """A first Ctrl-C or SIGTERM closes the open segments, and a second one ends at once."""
    earlier = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def restore() -> None:
        for number, handler in earlier.items():
            signal.signal(number, handler)

    def stop(*_: object) -> None:
        stream.stop()
        restore()

    for number in earlier:
        signal.signal(number, stop)
    try:
        with stream:
            for update in stream:
                show(json.dumps(update.to_dict()) + "\n" if as_json else to_line(update))
    finally:
        restore()
    return 0
