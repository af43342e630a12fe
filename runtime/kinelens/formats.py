"""Results as text: a table for people, and JSON, CSV and WebVTT for programs."""

import csv
import html
import io
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import PurePath

from kinelens.errors import UsageError
from kinelens.files import PathLike
from kinelens.results import Result

Rows = list[list[str]]


def clock(seconds: float) -> str:
    """As a player shows it: 1:05.3, or 2:01:05.3."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    lead = f"{hours}:{minutes:02}" if hours else str(minutes)
    return f"{lead}:{tenths / 10:04.1f}"


def printable(text: str) -> str:
    """Spells out control characters, which a terminal would otherwise obey."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def aligned(rows: Rows) -> list[str]:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip() for name, *cells in rows]


def missing_labels(result: Result) -> list[str]:
    found = {segment.label for segment in result.segments}
    return [label for label in result.timeline.labels if label not in found]


def to_table(result: Result) -> str:
    lines = [f"{printable(result.source)} ({clock(result.duration)})"]
    if result.segments:
        width = len(clock(result.duration)) + 2
        lines.append(f"{'start':>{width}}{'end':>{width}}  score  label")
        lines += [
            f"{clock(s.start):>{width}}{clock(s.end):>{width}}  {s.score:5.2f}  {printable(s.label)}"
            for s in result.segments
        ]
    lines += [f"  not found: {printable(label)}" for label in missing_labels(result)]
    return "\n".join(lines) + "\n"


def to_json_lines(results: Sequence[Result]) -> str:
    return "".join(json.dumps(result.to_dict()) + "\n" for result in results)


def csv_lines(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def to_csv(results: Sequence[Result]) -> str:
    rows = [[inert(r.source), s.start, s.end, inert(s.label), s.score] for r in results for s in r.segments]
    return csv_lines([["video", "start", "end", "label", "score"], *rows])


def to_submission(results: Sequence[Result]) -> str:
    """As ActivityNet's evaluator and its server read it."""
    keys = submission_keys([result.source for result in results])
    videos = {
        key: [{"label": s.label, "score": s.score, "segment": [s.start, s.end]} for s in result.segments]
        for key, result in zip(keys, results, strict=True)
    }
    external_data = {"used": True, "details": "The encoder's weights were trained on other data."}
    return json.dumps({"version": "VERSION 1.3", "results": videos, "external_data": external_data}) + "\n"


def submission_keys(sources: Sequence[PathLike]) -> list[str]:
    """Each file's stem. ActivityNet's videos are called v_ID, and its annotations have only the ID."""
    owners: dict[str, PathLike] = {}
    for source in sources:
        key = re.sub(r"^v_(?=[\w-]{11}$)", "", PurePath(source).stem)
        if key in owners:
            raise UsageError(
                f"{owners[key]} and {source} would both be {key!r} in a submission. Rename or leave out one."
            )
        owners[key] = source
    return list(owners)


def to_vtt(results: Sequence[Result]) -> str:
    (result,) = results
    cues = [
        f"{_cue_time(s.start)} --> {_cue_time(s.end)}\n{html.escape(printable(s.label), quote=False)}\n"
        for s in result.segments
    ]
    return "\n".join(["WEBVTT\n", *cues])


def inert(cell: str) -> str:
    """Spreadsheets run a cell that starts like a formula, unless a quote marks it as text."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _cue_time(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
