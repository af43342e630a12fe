"""ActivityNet's JSON for annotations and submissions, and the JSON lines that kinelens writes."""

import re
from pathlib import Path
from typing import Any

from kinelens.errors import DataError
from kinelens.evaluation.readers.listing import Listing, Mark, Mistake, Problems, checked_mark, quoted
from kinelens.evaluation.readers.text import number, optional_positive, parse_json
from kinelens.evaluation.readers.times import seconds


def read_database(content: Any, path: Path, problems: Problems) -> list[Listing]:
    videos = content.get("database", content) if isinstance(content, dict) else None
    if not isinstance(videos, dict) or not any(_is_annotated(video) for video in videos.values()):
        hint = (
            "It holds predictions, which go first. "
            if isinstance(videos, dict) and "results" in videos
            else ""
        )
        raise DataError(
            f"{path} is neither ActivityNet's annotations nor a Label Studio export. {hint}The layout is "
            '{"database": {"VIDEO": {"annotations": [{"segment": [START, END], "label": "LABEL"}]}}}.'
        )
    listings = []
    for name, video in videos.items():
        if videos is content and not isinstance(video, dict):
            continue  # a version or a list of classes, beside the videos
        with problems.at(where := f"{path}, video {quoted(name)}"):
            if not _is_annotated(video):
                raise Mistake('it has no "annotations". Give it a list, empty if nothing happens.')
            listings.append(
                Listing(
                    name,
                    where,
                    _marks(video["annotations"], where, problems, scored=False),
                    subset=str(video.get("subset") or ""),
                    duration=optional_positive(video.get("duration") or None, '"duration"'),
                    feature_rate=optional_positive(
                        video.get("feature_fps", content.get("feature_fps")), '"feature_fps"'
                    ),
                )
            )
    return listings


def read_submission(content: Any, path: Path, problems: Problems) -> list[Listing]:
    videos = content.get("results", content) if isinstance(content, dict) else None
    if not isinstance(videos, dict) or not any(isinstance(found, list) for found in videos.values()):
        raise DataError(
            f"{path} holds no predictions. The layout is "
            '{"results": {"VIDEO": [{"segment": [START, END], "label": "LABEL", "score": 0.9}]}}.'
        )
    if "database" in videos:
        raise DataError(f"{path} holds annotations. Give the model or the predictions first.")
    listings = []
    for name, found in videos.items():
        with problems.at(where := f"{path}, video {quoted(name)}"):
            listings.append(Listing(name, where, _marks(found, where, problems, scored=True)))
    return listings


def holds_result_lines(text: str) -> bool:
    return bool(re.match(r"\s*\{.*\}[^\S\n]*\n\s*\{", text))


def read_result_lines(text: str, path: Path, problems: Problems) -> list[Listing]:
    listings = []
    for line, content in enumerate(text.split("\n"), 1):
        if content.strip():
            listings += read_results([parse_json(content, path, line)], f"{path} line {line}", problems)
    return listings


def read_results(results: list[Any], where: str, problems: Problems) -> list[Listing]:
    listings = []
    for result in results:
        with problems.at(where):
            if not is_result(result):
                raise Mistake(f'{quoted(result)} needs "source" and "segments", as `kinelens run` writes.')
            place = f"{where}, video {quoted(result['source'])}"
            marks = _marks(result["segments"], place, problems, scored=True)
            duration = optional_positive(result.get("duration"), '"duration"')
            listings.append(Listing(result["source"], place, marks, duration=duration))
    return listings


def is_result(content: object) -> bool:
    return isinstance(content, dict) and isinstance(content.get("source"), str) and "segments" in content


def _is_annotated(video: object) -> bool:
    return isinstance(video, dict) and "annotations" in video


def _marks(entries: object, where: str, problems: Problems, *, scored: bool) -> list[Mark]:
    if not isinstance(entries, list):
        raise Mistake(f"its segments are {quoted(entries)}. Give a list, empty if nothing happens.")
    if scored and len({"score" in entry for entry in entries if isinstance(entry, dict)}) > 1:
        raise Mistake('only some of its segments have a "score". Give one to each.')
    marks = []
    for count, entry in enumerate(entries, 1):
        with problems.at(place := f"{where}, segment {count}"):
            marks.append(_mark(entry, place, scored))
    return marks


def _mark(entry: object, where: str, scored: bool) -> Mark:
    if not isinstance(entry, dict):
        raise Mistake(f'it is {quoted(entry)}. Write {{"segment": [START, END], "label": "LABEL"}}.')
    times = [entry["start"], entry["end"]] if "start" in entry and "end" in entry else entry.get("segment")
    if not isinstance(times, list) or len(times) != 2:
        raise Mistake(f'its "segment" is {quoted(times)}. Write [START, END], in seconds.')
    label = entry.get("label", "")
    if not isinstance(label, str | int):
        raise Mistake(f'its "label" is {quoted(label)}. Give one label, as text.')
    score = number(entry.get("score", 1.0), "the score") if scored else 1.0
    return checked_mark(where, str(label), _time(times[0], "start"), _time(times[1], "end"), score)


def _time(value: object, what: str) -> float:
    return seconds(value.strip(), what, set()) if isinstance(value, str) else number(value, f"the {what}")
