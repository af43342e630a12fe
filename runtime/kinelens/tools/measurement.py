"""Measures one back end at one precision. It expects a process of its own."""

import itertools
import re
import resource
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from av.video.frame import VideoFrame

from kinelens import timing
from kinelens.backends import Request
from kinelens.backends.cuda.device import CudaDevice
from kinelens.bundle import Bundle
from kinelens.choice import Choice, choose
from kinelens.errors import DamagedVideoWarning
from kinelens.manifest import DetectorTask
from kinelens.media.folders import is_video
from kinelens.media.images import Photo
from kinelens.media.scaling import Picture, as_displayed
from kinelens.media.video import Video
from kinelens.model import Model
from kinelens.parts import task_of
from kinelens.results import Result
from kinelens.tasks.people.boxes_file import read_boxes
from kinelens.tools.pacing import back_to_back, paced
from kinelens.viewing import Eyes

_LEAST_SECONDS_OF_RUNS = 1.0
_ANY_PHRASE = "a person"


@dataclass(frozen=True)
class Load:
    fps: float | None
    duration: float
    budget_ms: float | None


@dataclass(frozen=True)
class Latency:
    count: int
    p50_ms: float
    p90_ms: float
    p99_ms: float

    @classmethod
    def of(cls, seconds: Sequence[float]) -> "Latency":
        """Each percentile is a time that was measured."""
        return cls(
            len(seconds), *(1000 * np.percentile(seconds, (50, 90, 99), method="higher")).round(4).tolist()
        )


@dataclass(frozen=True)
class Measurement:
    backend: str
    device: str
    precision: str
    library: str
    threads: int
    load_ms: float
    first_call_ms: float
    stages: dict[str, Latency]
    """Within whole runs of the input."""
    run_seconds: float
    times_real_time: float
    """0 for an image."""
    samples_per_second: float
    unit: str
    """What `latency` times: a "frame" or, for a model of features, a "call" on the whole file."""
    latency: Latency
    dropped: int
    late: int | None
    peak_memory_mb: float
    gpu_memory_mb: float | None

    @property
    def within_budget(self) -> bool:
        return self.late is None or self.late + self.dropped <= 0.01 * (self.latency.count + self.dropped)


def settle(folder: Path, request: Request, detects: bool) -> tuple[str, str, str]:
    """Does what happens only once on a machine: timing `auto`, and building engines."""
    bundle = Bundle.open(folder)
    model = Model(bundle, choose(bundle, request), request)
    if detects and model.observer:
        model(np.zeros((1, 1, 3), np.uint8))
    return model.device, model.backend, model.precision


def measure(
    folder: Path,
    source: Path,
    request: Request,
    load: Load,
    boxes: Path | None = None,
    asked: Request | None = None,
) -> Measurement:
    """`request` has no `auto` left. A detector makes its own choice, within what was `asked`."""
    warnings.simplefilter("ignore", DamagedVideoWarning)
    start, bundle = time.perf_counter(), Bundle.open(folder)
    choice = choose(bundle, request)
    gpu_memory_before = _gpu_memory(choice)
    model = Model(bundle, choice, asked or request)
    load_seconds, device = time.perf_counter() - start, choice.backend.device

    given = boxes and read_boxes(boxes, [source])[0](Photo(source))
    items, workers = _work(model, source, given, device.lanes if device.is_host else 1)
    first_call = back_to_back(items, workers[0], 0).seconds[0]
    for worker in workers * 2:
        worker(next(items))
    sent = (
        back_to_back(items, workers[0], load.duration)
        if load.fps is None
        else paced(items, workers, load.fps, load.duration)
    )

    model = model.with_phrases(_ANY_PHRASE) if model.eyes and not model.labels else model
    results: list[Result] = []
    with timing.recording() as stages:
        runs = back_to_back(
            itertools.repeat(source),
            lambda path: results.append(model(path, boxes=given)),
            _LEAST_SECONDS_OF_RUNS,
        )
    run_seconds, gpu_memory = float(np.median(runs.seconds)), _gpu_memory(choice)
    duration, task = results[0].duration, task_of(bundle)
    assert not isinstance(task, DetectorTask)
    return Measurement(
        backend=model.backend,
        device=model.device,
        precision=model.precision,
        library=choice.backend.describe(),
        threads=device.lanes,
        load_ms=round(1000 * load_seconds, 1),
        first_call_ms=round(1000 * first_call, 3),
        stages={name: Latency.of(seconds) for name, seconds in stages.items() if seconds},
        run_seconds=round(run_seconds, 4),
        times_real_time=round(duration / run_seconds, 2),
        samples_per_second=round((duration * task.rate or 1) / run_seconds, 1),
        unit="call" if bundle.manifest.reads_features() else "frame",
        latency=Latency.of(sent.seconds),
        dropped=sent.dropped,
        late=None if load.budget_ms is None else sum(1000 * s > load.budget_ms for s in sent.seconds),
        peak_memory_mb=round(_peak_memory() / 1e6, 1),
        gpu_memory_mb=None if device.is_host else round((gpu_memory - gpu_memory_before) / 1e6, 1),
    )


def _work(
    model: Model, source: Path, boxes: Any, lanes: int
) -> tuple[Iterator[Any], list[Callable[[Any], object]]]:
    """Decoded inputs without end, and as many workers as can take one at a time."""
    if model.eyes:
        return _frames(model.eyes.open, source), [frame_worker(model.eyes) for _ in range(lanes)]
    if model.observer is None:
        return itertools.repeat(source), [model] * lanes
    if not is_video(source):
        return itertools.repeat(Photo(source).pixels()), [partial(model, boxes=boxes)]
    return _frames(partial(Video, threads=1), source), [lambda frame: model(as_displayed(frame, 1))]


def _frames(opened: Callable[[Path], Video], path: Path) -> Iterator[VideoFrame]:
    while True:
        with opened(path) as video:
            yield from (frame for _, frame in video.frames())


def frame_worker(eyes: Eyes) -> Callable[[VideoFrame], None]:
    """The worst case: every view is encoded, changed or not."""
    viewer = eyes.viewer()
    previous: Picture = np.zeros(eyes.encoder.input_shape, np.uint8)

    def see(frame: VideoFrame) -> None:
        nonlocal previous
        views = viewer.views(frame, previous)
        previous = views["frames"].picture
        for name in eyes.encoder.views:
            eyes.embedding(views[name])

    return see


def _gpu_memory(choice: Choice) -> int:
    device = choice.backend.device
    return device.gpu.memory_in_use() if isinstance(device, CudaDevice) else 0


def _peak_memory() -> int:
    """In bytes. Linux's getrusage would include the parent process's peak."""
    status = Path("/proc/self/status")
    if status.exists() and (peak := re.search(r"VmHWM:\s*(\d+) kB", status.read_text())):
        return 1024 * int(peak[1])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
