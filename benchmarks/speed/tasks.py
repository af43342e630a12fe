"""Times one model on its inputs. The contenders take turns, once their results agree."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.places import SCRATCH
from benchmarks.speed import worker
from benchmarks.speed.cases import HOUR, INPUTS, Subject
from benchmarks.speed.engines import PEERS
from benchmarks.speed.inputs import Input
from benchmarks.speed.scripts import PHRASES, Scores
from benchmarks.speed.worker import OURS

Row = dict[str, Any]
_LEAST_CORRELATION = 0.8
_FEWEST_TURNS, _MOST_TURNS, _SECONDS_A_ROW = 2, 9, 12
# Until the last contender's threads have stopped spinning.
_REST_SECONDS = 0.1


def command(subject: Subject, given: Input, threads: int, cache: str | None = None) -> Row:
    """One whole `kinelens` process."""
    bundle = subject.bundle()
    words: list[object] = ["run", bundle, given.path]
    if subject.script == "find":
        words = ["find", given.path, *PHRASES, "--model", bundle]
    elif subject.script == "people":
        words += ["--boxes", given.boxes_file()]
    elif subject.script == "saliency" and given.is_picture:
        words += ["--maps", SCRATCH / "maps"]
    line = [sys.executable, "-m", "kinelens", *map(str, words), "--json", "--threads", str(threads)]
    environment = {**os.environ, **({"KINELENS_CACHE": cache} if cache else {})}
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(line, stdout=subprocess.DEVNULL, env=environment) as process:
        while process.poll() is None:
            with suppress(OSError, IndexError):  # it has just ended
                peak = worker.peak_megabytes(process.pid)
            time.sleep(0.01)
    assert process.returncode == 0, line
    return {"seconds": time.perf_counter() - start, "MB": peak}


def _correlation(ours: Scores, theirs: Scores) -> float | None:
    if not theirs.size:
        return None
    correlation = float(np.corrcoef(ours.ravel(), theirs.ravel())[0, 1])
    assert correlation >= _LEAST_CORRELATION, f"the results correlate by {correlation}, so times do not count"
    return correlation


class _Contender:
    def __init__(self, job: worker.Job) -> None:
        self._job, self.pool = job, ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    def call(self, function: Any, given: Input) -> Any:
        time.sleep(_REST_SECONDS)
        return self.pool.submit(function, self._job, given).result()

    def cold(self, given: Input) -> Row:
        start = time.perf_counter()
        self.pool.submit(worker.run, self._job, given).result()
        return {
            "seconds": time.perf_counter() - start,
            "MB": self.pool.submit(worker.peak_megabytes).result(),
        }


def _warm(contenders: dict[str, _Contender], given: Input) -> Row:
    deadline = time.monotonic() + _SECONDS_A_ROW
    scores = {name: own.call(worker.run, given) for name, own in contenders.items()}
    correlations = {peer: _correlation(scores[OURS], scores[peer]) for peer in PEERS}
    turns: list[dict[str, float]] = []
    while len(turns) < _FEWEST_TURNS or (len(turns) < _MOST_TURNS and time.monotonic() < deadline):
        turns.append({name: own.call(worker.turn, given) for name, own in contenders.items()})
    return {
        "warm": {name: min(turn[name] for turn in turns) for name in contenders},
        "correlation": correlations,
        **contenders[OURS].call(worker.details, given),
    }


def _start(names: tuple[str, ...], job: tuple[str, Path, int], stack: ExitStack) -> dict[str, _Contender]:
    contenders = {name: _Contender((name, *job)) for name in names}
    for own in contenders.values():
        stack.enter_context(own.pool)
    return contenders


def measure(subject: Subject, titles: list[str], threads: int) -> Iterator[tuple[str, Row]]:
    job, smallest = (subject.script, subject.bundle(), threads), INPUTS[subject.inputs[0]]()
    command(subject, smallest, threads)
    with ExitStack() as stack:
        # This fills OpenVINO's model cache, as the command has filled ours.
        _start(PEERS[-1:], job, stack)[PEERS[-1]].cold(smallest)
    with ExitStack() as stack:
        contenders = _start((OURS, *PEERS), job, stack)
        for title in titles:
            given, row = INPUTS[title](), Row()
            if title == subject.inputs[0]:
                row["cold"] = {name: own.cold(given) for name, own in contenders.items()}
                with tempfile.TemporaryDirectory() as empty:
                    row["first command"] = command(subject, given, threads, empty)
            if title != HOUR:
                row |= _warm(contenders, given)
            yield title, row | {"command": command(subject, given, threads)}
