"""`make bench-events`: from a folder of photos to its results, beside two scripts that run the same model."""

import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import kinelens
from benchmarks.events.data import recipe
from benchmarks.folders import (
    Photos,
    PlainSessions,
    large_photos,
    loaded_batches,
    milliseconds_each,
    small_photos,
    threaded_batches,
)
from benchmarks.models import record
from benchmarks.ops.measure import command_seconds
from kinelens.defaults import EVENTS
from kinelens.machine import cpu_features
from kinelens.media.images import Photo
from kinelens_export.events.checkpoint import Checkpoint
from kinelens_export.events.encoders import StreamNetwork

_PHOTOS = {"default": (48, 32), "light": (192, 48)}
_TURNS = 2
_LEAST_AGREEMENT = 0.7

Runner = Callable[[Sequence[Path]], list[int]]


def _runners(model: kinelens.Model, threads: int) -> dict[str, Runner]:
    """Each gives the likeliest label of every photo. Both recipes end up with one stream."""
    checkpoint, manifest = Checkpoint.open(model.bundle.folder.with_suffix("")), model.bundle.manifest
    (encoder,), (record,) = checkpoint.encoders.values(), manifest.encoders.values()
    network, size = StreamNetwork(encoder, with_maps=False), (encoder.spec.size, encoder.spec.size)
    graphs = [*record.graphs.values(), *manifest.tasks[EVENTS].graphs.values()]
    sessions = PlainSessions([model.bundle.path_of(graph.variants[0].file) for graph in graphs], threads)

    @torch.inference_mode()
    def eager(paths: Sequence[Path], tuned: bool = False) -> list[int]:
        with torch.autocast("cpu", torch.bfloat16, enabled=tuned and "avx512_bf16" in cpu_features()):
            batches = loaded_batches(Photos(paths, size, draft=tuned), threads)
            return [int(row.argmax()) for batch in batches for row in checkpoint.head(*network(batch))[0]]

    def plain(paths: Sequence[Path]) -> list[int]:
        return [
            int(row.argmax()) for b in threaded_batches(Photos(paths, size), threads) for row in sessions(b)
        ]

    return {
        "kinelens": lambda paths: [int(np.argmax([*r.events.values()])) for r in model.each(paths)],
        "PyTorch": eager,
        "ONNX Runtime": plain,
        "PyTorch, bf16 and reduced decoding": partial(eager, tuned=True),
    }


def measure(name: str, threads: int) -> dict[str, Any]:
    model = kinelens.load(bundle := recipe(name), threads=threads)
    runners, (small, large) = _runners(model, threads), _PHOTOS[name]
    ours, *theirs = (np.array(run(small_photos(16))) for run in runners.values())
    assert all((ours == own).mean() >= _LEAST_AGREEMENT for own in theirs)
    figures: dict[str, Any] = {"choice": f"{model.backend} {model.precision}"}
    for title, paths in {"small": small_photos(small), "12 megapixels": large_photos(large)}.items():
        calls = {who: partial(run, paths) for who, run in runners.items()}
        figures[f"{title}, ms a photo"] = milliseconds_each(calls, len(paths), _TURNS)
    one = {"file": partial(model, path := small_photos(1)[0]), "array": partial(model, Photo(path).pixels())}
    figures["one call, ms"] = milliseconds_each(one, 1, 30)
    figures["command, s"] = {
        f"{count} small": round(command_seconds("run", bundle, *small_photos(count), "--threads", threads), 2)
        for count in (1, 250)
    }
    return figures


if __name__ == "__main__":
    torch.set_num_threads(cores := os.cpu_count() or 1)
    record(
        "events-speed", {"threads": cores, **{name: measure(name, cores) for name in sys.argv[1:] or _PHOTOS}}
    )
