"""Saves results in the format that a file's suffix names."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from kinelens.errors import UsageError
from kinelens.files import write_atomically
from kinelens.formats import to_csv, to_json_lines, to_vtt
from kinelens.report import to_html
from kinelens.results import Result

REPORT_SUFFIXES = (".html", ".htm")
_WRITERS: dict[str, Callable[[Sequence[Result]], str]] = {
    ".json": to_json_lines,
    ".jsonl": to_json_lines,
    ".csv": to_csv,
    ".vtt": to_vtt,
    **dict.fromkeys(REPORT_SUFFIXES, to_html),
}


def check_destination(path: Path, sources: Sequence[Path]) -> None:
    """Finds what would stop `save`, so that callers can refuse before the slow work."""
    suffix = path.suffix.lower()
    if suffix not in _WRITERS:
        raise UsageError(f"Cannot tell the format of {path}. End its name with .json, .csv, .vtt or .html.")
    if suffix == ".vtt" and len(sources) > 1:
        raise UsageError(f"A .vtt file holds one video's subtitles, not {len(sources)}. Use .json or .csv.")
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Name a file to write.")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise UsageError(f"Cannot write {path}: {path.parent} is not a writable folder.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
        raise UsageError(f"{path} is also an input. Choose another name for the output.")


def save(results: Sequence[Result], path: Path) -> None:
    check_destination(path, [Path(result.source) for result in results])
    write_atomically(path, _WRITERS[path.suffix.lower()](results))
