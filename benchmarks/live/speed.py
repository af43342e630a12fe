"""`make bench-live`: many cameras, four tasks in one pass, a day of frames, and a server that keeps dying."""

import itertools
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import kinelens
from benchmarks.events.data import recipe
from benchmarks.live.data import LOBBY, SCRATCH, converted, light_localizer
from benchmarks.live.rtsp import Camera
from benchmarks.models import record
from benchmarks.ops.measure import seconds_of
from benchmarks.people.data import trained
from benchmarks.saliency.data import default
from kinelens.media.sampling import sample_frames
from kinelens.media.scaling import Picture, Scaler
from kinelens.media.video import Video
from kinelens_export.sample_media import sample_clip

_SIZES = {"320x240": (16,), "1920x1080": (8, 10, 12)}
_SECONDS = 15
_DAY = 24 * 3600


def _street(size: str) -> Path:
    """Everything in it moves, so no sample can be skipped."""
    return converted(
        f"street {size}.mp4", sample_clip("bikes"), "-t", "30", "-s", size, "-r", "25", "-g", "25", "-bf", "0"
    )


def cameras() -> dict[str, Any]:
    """The server shares the two cores."""
    model, figures = kinelens.load(light_localizer()), dict[str, Any]()
    for size, count in ((size, count) for size, counts in _SIZES.items() for count in counts):
        camera = Camera(_street(size))
        threading.Timer(
            _SECONDS, (stream := model.stream({str(n): camera.url for n in range(count)})).stop
        ).start()
        used = time.process_time()
        gaps = [update for update in stream if update.state == "gap"]
        figures[f"{count} of {size}"] = {
            "samples dropped": sum(gap.dropped or 0 for gap in gaps),
            "outages": sum(gap.reason == "outage" for gap in gaps),
            "cores used": round((time.process_time() - used) / _SECONDS, 2),
        }
        camera.kill()
    return figures


def _scores(results: list[kinelens.Result]) -> list[float]:
    scores = [segment.score for result in results for segment in result.segments]
    frames = [frame for result in results for frame in result.frames]
    scores += [score for frame in frames for person in frame.people for score in person.actions.values()]
    scores += [score for frame in frames for score in frame.events.values()]
    return scores + [
        value for frame in frames if frame.heat for value in (frame.heat.grid / frame.heat.grid.max()).flat
    ]


def one_pass() -> dict[str, Any]:
    parts = [light_localizer(), trained("default, strips", tuning="none"), recipe("light"), default()]
    kinelens.export(parts, merged := SCRATCH / "four.kinelens", progress=True)
    together, alone, figures = kinelens.load(merged), list(map(kinelens.load, parts)), dict[str, Any]()
    for title, video in {
        "street 1080p": _street("1920x1080"),
        "lobby": LOBBY,
        "street 320x240": _street("320x240"),
    }.items():
        boxes = [[40, 20, 200, 230]]

        def apart(video: Path = video, boxes: Any = boxes) -> list[kinelens.Result]:
            return [model(video, boxes=boxes if "people" in model.choices else None) for model in alone]

        difference = np.abs(np.subtract(_scores([together(video, boxes=boxes)]), _scores(apart()))).max()
        calls: dict[str, Callable[[], object]] = {
            "one pass": partial(together, video, boxes=boxes),
            "apart": apart,
        }
        turns = [{name: seconds_of(call) for name, call in calls.items()} for _ in range(2)]
        times = {name: round(1000 * min(turn[name] for turn in turns)) for name in calls}
        figures[title] = {**times, "greatest difference": round(float(difference), 6)}
    return figures


def _resident_megabytes() -> float:
    return round(int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6, 1)


def a_day() -> dict[str, Any]:
    """The room is empty but for the same visit every 320 seconds."""
    model, scale, memory = kinelens.load(light_localizer()), Scaler(90, 160), dict[str, float]()
    with Video(LOBBY, 0) as video:
        visit = [scale(sample.frame) for sample in itertools.islice(sample_frames(video, 5), 365, 445)]

    def frames() -> Iterator[tuple[float, Picture]]:
        for count in range(5 * _DAY):
            if count % (5 * _DAY // 4) == 5 * 3600:
                memory[f"hour {count // (5 * 3600)}"] = _resident_megabytes()
            yield count / 5, visit[place if (place := count % 1600) < len(visit) else 0]

    began, finals = time.perf_counter(), [u for u in model.stream(frames(), drop=False) if u.state == "final"]
    phases = Counter((round(u.start % 320, 3), round((u.end or 0) % 320, 3)) for u in finals)
    return {
        "seconds": round(time.perf_counter() - began),
        "MB": memory | {"hour 24": _resident_megabytes()},
        "finals, by their times within the cycle": {str(phase): count for phase, count in phases.items()},
    }


def restarts() -> dict[str, Any]:
    """Each connection shows one visit, and the server is killed during it."""
    camera = Camera(converted("visit.mp4", LOBBY, "-ss", "94", "-t", "25", "-g", "10", "-bf", "0"))
    states, kills = Counter[str](), 0
    with kinelens.load(light_localizer()).stream(camera.url) as stream:
        for update in stream:
            states[update.state] += 1
            if update.state == "started" and kills == states["gap"]:
                time.sleep(0.8)
                if (kills := kills + 1) > 10:
                    stream.stop()
                else:
                    camera.kill()
                    camera.start()
    camera.kill()
    return dict(states)


if __name__ == "__main__":
    for section in (cameras, one_pass, restarts, a_day):
        if section.__name__ in (sys.argv[1:] or [section.__name__]):
            record("live-speed", {section.__name__: section()})
