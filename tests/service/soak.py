"""Repeats a job in a process of its own, and tells how much more that holds afterwards."""

import ctypes
import gc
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
    def call(_):
        load()(video)
        gc.collect()

    return call


def growth(job, calls, bundle="", backend="", video=""):
    """Over `calls` calls, after others have filled the caches."""
    command = [sys.executable, "-m", __name__, *map(str, (job.__name__, calls, bundle, backend, video))]
    return json.loads(subprocess.check_output(command, cwd=ROOT))


def assert_flat(grown):
    """The bounds are what caches and allocators take, however many calls there were."""
    assert (grown["descriptors"], grown["threads"]) == (0, 0), grown
    assert grown["objects"] < 600 and grown["allocated"] < 200_000 and grown["resident"] < 16_000_000, grown


def _measure(job, calls, bundle, backend, video):
    call = globals()[job](lambda: kinelens.load(bundle, backend=backend, precision="fp32", threads=2), video)
    for number in range(warming := min(int(calls) // 2 + 1, 2000)):
        call(number)
    before = holdings()
    for number in range(warming, warming + int(calls)):
        call(number)
    print(json.dumps({name: held - before[name] for name, held in holdings().items()}))


if __name__ == "__main__":
    _measure(*sys.argv[1:])
