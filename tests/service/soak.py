"""Repeats a job in a process of its own, and tells how much more that holds afterwards."""

import ctypes
import gc
import itertools
import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

import kinelens
from kinelens import ops
from tests.locate.synthetic import timeline
from tests.service.released import ROOT, noise

STRETCHES = 5


class _Mallinfo(ctypes.Structure):
    _fields_ = tuple((f"field{number}", ctypes.c_size_t) for number in range(10))


def holdings():
    gc.collect()
    libc = ctypes.CDLL(None)
    libc.malloc_trim(0)
    libc.mallinfo2.restype = _Mallinfo
    heap = libc.mallinfo2()
    return {
        "resident": int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE"),
        "allocated": heap.field4 + heap.field7,  # hblkhd and uordblks: mapped, and in use in the arenas
        "objects": sys.getallocatedblocks(),
        "descriptors": len(list(Path("/proc/self/fd").iterdir())),
        "threads": len(list(Path("/proc/self/task").iterdir())),
    }


def operators(*_):
    chance = np.random.default_rng(0)
    maps, rows = chance.random((1, 8, 12, 12), np.float32), chance.random((40, 8), np.float32)
    boxes, segments = np.float32([[0, 1, 1, 9, 9]]), np.sort(40 * chance.random((20, 2), np.float32))
    scores = chance.random(20, np.float32)

    def call(_):
        # Copies, since a reference that is never given back would cost nothing on the same array.
        ops.roi_pool(maps.copy(), boxes.copy(), 2), ops.roi_align(maps.copy(), [boxes[:, 1:]], 2)
        ops.temporal_roi_pool(rows.copy(), segments.copy(), 3)
        ops.soft_temporal_nms(segments.copy(), scores.copy())
        ops.vote_boundaries(
            segments.copy(), scores.copy(), ops.temporal_nms(segments.copy(), scores.copy(), 0.5)
        )
        with suppress(ValueError):
            ops.temporal_nms(segments.copy(), scores[:3].copy(), 0.5)

    return call


def features(load, _):
    model, rows = load(), timeline(0, 60)[0]
    return lambda number: model(rows[: 40 + number % 8 * 20] + 1e-6 * number)


def images(load, _):
    model = load()

    def call(number):
        boxes = {"boxes": [[number % 30, 5, 60, 50]]} if number % 2 and "people" in model.choices else {}
        model(noise(number, 50 + number % 20), **boxes).saliency  # noqa: B018 (reading it draws it)

    return call


def videos(load, video):
    """Whole, refused, and abandoned as a stream."""
    model = load()

    def call(_):
        model(video)
        with suppress(kinelens.KinelensError):
            model(Path(video).with_name("missing.mp4"))
        with model.stream(video) as updates:
            next(updates)

    return call


def loads(load, video):
    return lambda _: load()(video)


def growth(job, calls, bundle="", backend="", video=""):
    """In each stretch of `calls` calls, after others have filled the caches."""
    command = [sys.executable, "-m", __name__, *map(str, (job.__name__, calls, bundle, backend, video))]
    return json.loads(subprocess.check_output(command, cwd=ROOT))


def assert_flat(grown):
    """A leak shows in every stretch. The back ends' own pools grow too, but in a few steps."""
    # A thread that has been joined may be listed for a moment longer.
    assert sum(grown["descriptors"]) == 0 and sum(grown["threads"]) <= 2, grown
    assert sum(grown["objects"]) < 600 and sum(grown["resident"]) < 64_000_000, grown
    assert min(grown["allocated"]) < 30_000 and min(grown["resident"]) < 2_000_000, grown


def _measure(job, calls, bundle, backend, video):
    call = globals()[job](lambda: kinelens.load(bundle, backend=backend, precision="fp32", threads=2), video)
    numbers, stretch, held = itertools.count(), int(calls) // STRETCHES, []
    for count in [min(2 * stretch, 2000), *[stretch] * STRETCHES]:
        for number in itertools.islice(numbers, count):
            call(number)
        held.append(holdings())
    print(json.dumps({name: np.diff([own[name] for own in held]).tolist() for name in held[0]}))


if __name__ == "__main__":
    _measure(*sys.argv[1:])
