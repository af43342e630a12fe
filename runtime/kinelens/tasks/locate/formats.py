"""Segments as text: lines for a terminal, rows for a spreadsheet, subtitles and ActivityNet's submission."""

import html
import json
import re
from collections.abc import Sequence
from pathlib import PurePath

from kinelens.errors import UsageError
from kinelens.files import PathLike
from kinelens.formats import clock, csv_lines, inert, printable
from kinelens.results import Result


def to_table(result: Result) -> str:
    lines = [f"{printable(result.source)} ({clock(result.duration)})"]
    if result.segments:
        width = len(clock(result.duration)) + 2
        lines.append(f"{'start':>{width}}{'end':>{width}}  score  label")
        lines += [
            f"{clock(s.start):>{width}}{clock(s.end):>{width}}  {s.score:5.2f}  {printable(s.label)}"
            for s in result.segments
        ]
    found = {segment.label for segment in result.segments}
    lines += [f"  not found: {printable(label)}" for label in result.timeline.labels if label not in found]
    return "\n".join(lines) + "\n"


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


def _cue_time(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
