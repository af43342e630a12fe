"""One contender in a process of its own, so that no library's threads or memory affect another's."""

import statistics
import time
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from benchmarks.speed import scripts
from benchmarks.speed.inputs import Input

if TYPE_CHECKING:
    from kinelens import Model

OURS = "kinelens"
_TURN_SECONDS = 0.15

Job = tuple[str, str, Path, int]
"""The contender, the script, the bundle and the threads."""


@cache
def model_of(job: Job) -> "Model":
    import kinelens

    return kinelens.load(job[2], threads=job[3])


def _ours(job: Job, given: Input) -> scripts.Scores:
    model, script = model_of(job), job[1]
    if script in ("find", "locate"):
        return (model.with_phrases(scripts.PHRASES) if script == "find" else model)(
            given.path
        ).timeline.log_odds
    results = model(given.files, boxes=[given.boxes] * len(given.files) if script == "people" else None)
    seen = [own for result in results for _, own in result.moments()]
    if script == "events":
        return np.array([list(own.events.values()) for own in seen])
    if script == "saliency":
        assert not given.is_picture or results[0].saliency is not None
        return np.array([own.heat.grid for own in seen if own.heat])
    actions = np.array([list(person.actions.values()) for own in seen for person in own.people])
    return scripts.in_any_order(actions) if script == "detect" else actions


@cache
def _theirs(job: Job) -> scripts.Run:
    peer, name, bundle, threads = job
    script = scripts.Script(bundle, peer, threads)
    run: scripts.Run = (
        scripts.people(script, detects=True) if name == "detect" else getattr(scripts, name)(script)
    )
    return run


def run(job: Job, given: Input) -> scripts.Scores:
    return _ours(job, given) if job[0] == OURS else _theirs(job)(given)


def turn(job: Job, given: Input) -> float:
    """Seconds. A quick call is repeated, and gives its median."""
    times: list[float] = []
    while sum(times) < _TURN_SECONDS:
        start = time.perf_counter()
        run(job, given)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def peak_megabytes(process: int | str = "self") -> int:
    return round(1024e-6 * int(Path(f"/proc/{process}/status").read_text().split("VmHWM:")[1].split()[0]))


def details(job: Job, given: Input) -> dict[str, Any]:
    from benchmarks.speed.floor import floor_of

    model = model_of(job)
    return {"choice": f"{model.backend} {model.precision}", **floor_of(lambda: run(job, given), job[3])}
