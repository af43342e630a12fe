"""`kinelens bench`: measures each back end and precision that was asked for, in a process of its own."""

import platform
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import av
import numpy as np

import kinelens
from kinelens import machine, ops
from kinelens.backends import Request
from kinelens.bundle import Bundle
from kinelens.choice import choices
from kinelens.defaults import LOCATE, PEOPLE
from kinelens.errors import BackendError, UsageError
from kinelens.media.container import check_video
from kinelens.media.folders import is_video
from kinelens.media.images import Photo
from kinelens.tools.isolated import isolated
from kinelens.tools.measurement import Load, Measurement, measure, settle

_LIMITS = {"--fps": 1000, "--duration": 3600, "--budget-ms": 3_600_000}


@dataclass(frozen=True)
class Benchmark:
    bundle: str
    input: str
    machine: dict[str, str]
    load: Load
    measurements: list[Measurement]
    failures: list[str]

    def to_dict(self) -> dict[str, Any]:
        rows = [{**asdict(row), "within_budget": row.within_budget} for row in self.measurements]
        return {**asdict(self), "measurements": rows}


def load_of(fps: float | None, duration: float | None, budget_ms: float | None) -> Load:
    for (option, most), value in zip(_LIMITS.items(), (fps, duration, budget_ms), strict=True):
        if value is not None and not 0 < value <= most:
            raise UsageError(f"{option} must be above 0 and at most {most:,}, not {value:g}.")
    return Load(fps, duration or (3 if fps is None else 10), budget_ms)


def requests_for(
    bundle: Bundle, common: Request, backends: Sequence[str], precisions: Sequence[str]
) -> list[Request]:
    """Every pair that the bundle allows. A name that is in none of them is an error."""
    offered = choices(bundle, common)
    for backend in {*backends} - {"auto", "all"}:
        choices(bundle, replace(common, backend=backend))
    for precision in {*precisions} - {"auto", "all"}:
        choices(bundle, replace(common, precision=precision))
    requests = [
        replace(
            common,
            device=common.device if backend == "auto" else choice.backend.device.name,
            backend=choice.backend.name if backend == "all" else backend,
            precision=choice.precision if precision == "all" else precision,
        )
        for backend in backends
        for precision in precisions
        for choice in offered
        if backend in ("auto", "all", choice.backend.name) and precision in ("auto", "all", choice.precision)
    ]
    if not requests:
        choices(bundle, replace(common, backend=backends[0], precision=precisions[0]))
    return list(dict.fromkeys(requests))


def run_benchmark(
    bundle: Bundle,
    source: Path,
    boxes: Path | None,
    requests: Sequence[Request],
    load: Load,
    report: Callable[[str], None],
) -> Benchmark:
    if boxes is not None and (PEOPLE not in bundle.manifest.tasks or is_video(source)):
        raise UsageError("--boxes is for a model of people, on an image. Leave it out.")
    if LOCATE not in bundle.manifest.tasks and not is_video(source):
        Photo(source)
    elif not bundle.manifest.reads_features():
        check_video(source)
    measurements, failures, done = [], [], set()
    for request in requests:
        try:
            if (settled := isolated(settle, bundle.folder, request, boxes is None)) not in done:
                done.add(settled)
                device, backend, precision = settled
                report(f"Timing {backend} {precision} on {device}")
                exact = replace(request, device=device, backend=backend, precision=precision)
                measurements.append(isolated(measure, bundle.folder, source, exact, load, boxes, request))
        except BackendError as error:
            failures.append(str(error))
    return Benchmark(str(bundle.folder), str(source), _machine(), load, measurements, failures)


def _machine() -> dict[str, str]:
    return {
        "cpu": f"{machine.cpu_name()}, {machine.usable_cores()} cores, {ops.build_info().instruction_set}",
        "system": f"{platform.system()} {platform.machine()}",
        "Python": platform.python_version(),
        "kinelens": str(kinelens.__version__),
        "numpy": np.__version__,
        "PyAV": av.__version__,
    }
