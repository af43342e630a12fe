"""Label Studio's JSON and JSON-MIN exports of video timelines."""

from collections import defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote

from kinelens.errors import DataError
from kinelens.evaluation.names import Name
from kinelens.evaluation.readers.listing import Listing, Mistake, Problems, checked_mark, quoted
from kinelens.evaluation.readers.text import number, optional_positive

# The frameRate of a project that sets none, and that of the template for timelines.
USUAL_FRAME_RATES = (24.0, 25.0)
MAX_REGION_LABELS = 100
_RATE_KEYS = ("fps", "framerate", "frame_rate")
_SUBSET_KEYS = ("subset", "split")

Json = dict[str, Any]


def read_tasks(content: list[Any], path: Path, problems: Problems) -> list[Listing]:
    """A task that nobody annotated is left out: that is not the same as a video where nothing happens."""
    listings = []
    for count, task in enumerate(_tasks(_objects(content)), 1):
        annotations = [a for a in _objects(task.get("annotations")) if not a.get("was_cancelled")]
        if not annotations:
            continue
        # Joining several people's annotations would count each event several times.
        chosen = max(
            annotations[::-1], key=lambda a: (bool(a.get("ground_truth")), str(a.get("updated_at") or ""))
        )
        with problems.at(where := f"{path}, task {task.get('id', count)!s:.80}"):
            listings.append(listing := _listing(task.get("data"), where))
            for place, region in enumerate(_objects(chosen.get("result")), 1):
                with problems.at(region_where := f"{where}, region {place}"):
                    for value in _objects(region.get("value")):
                        _add_region(listing, value, region_where)
    if not any(listing.marks or listing.frame_marks for listing in listings):
        problems.raise_any()
        raise DataError(
            f"{path} has no submitted annotation with timeline labels. If it is from Label Studio, "
            "label the videos with TimelineLabels, submit them, and export JSON."
        )
    return listings


def _objects(value: object) -> list[Json]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def _tasks(records: list[Json]) -> list[Json]:
    """JSON-MIN has a flat record for each annotation; this gives them the full export's shape."""
    if any(isinstance(record.get("data"), dict) for record in records):
        return records
    tasks: dict[str, Json] = defaultdict(lambda: {"annotations": []})
    for count, record in enumerate(records, 1):
        task = tasks[str(record.get("id", f"number {count}"))]
        task.update(id=record.get("id", count), data=record)
        regions = [{"value": value} for field in record.values() for value in _objects(field)]
        if record.get("annotation_id") or any("ranges" in region["value"] for region in regions):
            task["annotations"].append({**record, "result": regions})
    return list(tasks.values())


def _listing(data: object, where: str) -> Listing:
    fields = {key.lower(): value for content in _objects(data) for key, value in content.items()}
    texts = {key: _file_name(value) for key, value in fields.items() if isinstance(value, str)}
    name = texts.get("video") or next((text for text in texts.values() if Name.parse(text).suffix), None)
    if not name:
        raise Mistake('it names no video. Its data needs a "video".')
    rate = next((fields[key] for key in _RATE_KEYS if key in fields), None)
    subset = next((texts[key] for key in _SUBSET_KEYS if key in texts), None)
    return Listing(name, where, subset=subset, frame_rate=optional_positive(rate, "the frame rate"))


def _file_name(address: str) -> str:
    """Only the path: the rest of an address may hold a password."""
    place, _, query = address.partition("?")
    if "/local-files" in place:
        return parse_qs(query).get("d", [place])[0]
    return unquote(place.partition("://")[2].partition("/")[2] if "://" in place else place)


def _add_region(listing: Listing, value: Json, where: str) -> None:
    if "ranges" in value:
        if not (ranges := _objects(value["ranges"])):
            raise Mistake(f'its "ranges" are {quoted(value["ranges"])}. Export the project again.')
        for frames in ranges:
            first, last = number(frames.get("start"), "the start"), number(frames.get("end"), "the end")
            # Frames count from one, and the last one is included.
            listing.frame_marks += [
                checked_mark(where, label, first, last)._replace(start=max(0.0, first - 1))
                for label in _labels(value.get("timelinelabels"))
            ]
    elif "start" in value and "labels" in value:  # drawn on the sound's waveform, in seconds
        start, end = number(value["start"], "the start"), number(value.get("end"), "the end")
        listing.marks += [checked_mark(where, label, start, end) for label in _labels(value["labels"])]
    elif listing.frame_rate is None and value.get("framesCount") and value.get("duration"):
        # A box's track records the video's length both ways.
        frames_count, duration = (
            optional_positive(value[key], key) or 1 for key in ("framesCount", "duration")
        )
        listing.frame_rate = frames_count / duration


def _labels(value: object) -> list[str]:
    """A region with no label gives an empty one, which is refused with all other empty labels."""
    if isinstance(value, list) and len(value) > MAX_REGION_LABELS:
        raise Mistake(f"it has {len(value):,} labels, over the limit of {MAX_REGION_LABELS}. Split it.")
    return [str(label or "") for label in (value if isinstance(value, list) else [value])] or [""]
