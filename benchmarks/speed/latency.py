"""Batch-1 latency of each model on each back end, from `kinelens bench`."""

import json
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

from benchmarks.speed import inputs
from benchmarks.speed.cases import SUBJECTS
from kinelens.backends import Request, usable_backends
from kinelens.builtin import open_bundle

_SECONDS = 4


def _runs() -> Iterator[tuple[str, list[object]]]:
    photo = inputs.album(100, (640, 480))
    picture: list[object] = [photo.files[0]]
    for title, subject in SUBJECTS.items():
        given = picture
        if subject.script in ("find", "locate"):
            given = [inputs.features(10).path if "features" in title else inputs.clip().path]
        yield (
            title,
            [subject.bundle(), *given, *["--boxes", photo.boxes_file()] * (subject.script == "people")],
        )
    yield "people, from words", [open_bundle("people").folder, *picture, "--boxes", photo.boxes_file()]


def _bench(words: list[object], backend: str, threads: int) -> dict[str, Any]:
    options = ["--backend", backend, "--threads", threads, "--duration", _SECONDS, "--json"]
    line = [sys.executable, "-m", "kinelens", "bench", *map(str, [*words, *options])]
    (row,) = json.loads(subprocess.check_output(line))["measurements"]
    return {"precision": row["precision"], **row["latency"]}


def measure(threads: int) -> dict[str, Any]:
    """Each back end is at the precision that `auto` gives it."""
    names = [backend.name for backend in usable_backends(Request("cpu"))]
    return {title: {name: _bench(words, name, threads) for name in names} for title, words in _runs()}
