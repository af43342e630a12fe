"""`make bench-saliency`: from a JPEG to a float map of its size, beside the same networks in PyTorch."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

import kinelens
from benchmarks.folders import Photos, large_photos, milliseconds_each, small_photos
from benchmarks.models import SCRATCH, record
from benchmarks.ops.measure import command_seconds
from benchmarks.saliency.data import deep, default, shallow
from kinelens.network import Floats
from kinelens_export.map_encoder import MapEncoder
from kinelens_export.saliency.checkpoint import Checkpoint
from kinelens_export.saliency.readout import Readout

_PHOTOS = {"default": (100, 6), "shallow": (100, 6), "deep": (2, 2)}
_TURNS = 3
_LEAST_CC = 0.98


def _eager(bundle: Path) -> Callable[[Path], Floats]:
    checkpoint = Checkpoint.open(bundle.with_suffix(""))
    network: Any = checkpoint.network.to(memory_format=torch.channels_last)
    if isinstance(network, Readout):
        assert checkpoint.encoder is not None
        encoder = MapEncoder(checkpoint.encoder).to(memory_format=torch.channels_last)
    size = (checkpoint.encoder.spec.size,) * 2 if checkpoint.encoder else network.size[::-1]

    @torch.inference_mode()
    def run(path: Path) -> Floats:
        pixels = torch.from_numpy(Photos([path], size)[0])[None]
        grid: Tensor = network(*encoder(pixels)[1:])[0] if checkpoint.encoder else network(pixels)
        with Image.open(path) as image:
            return torch.nn.functional.interpolate(
                grid[None] / grid.max(), image.size[::-1], mode="bilinear"
            )[0, 0].numpy()

    return run


def _in_turn(run: Callable[[Path], object], paths: list[Path]) -> None:
    for path in paths:
        run(path)


def measure(name: str, bundle: Path, threads: int) -> dict[str, Any]:
    model, exact = (kinelens.load(bundle, threads=threads, precision=own) for own in ("auto", "fp32"))
    runners: dict[str, Callable[[Path], Any]] = {
        "kinelens": lambda path: model(path).saliency,
        "kinelens, fp32": lambda path: exact(path).saliency,
        "PyTorch": _eager(bundle),
    }
    assert np.corrcoef([run(small_photos(1)[0]).ravel() for run in runners.values()]).min() > _LEAST_CC
    figures: dict[str, Any] = {"choice": f"{model.backend} {model.precision}"}
    small, large = _PHOTOS[name]
    for title, paths in {"small": small_photos(small), "12 megapixels": large_photos(large)}.items():
        calls = {who: partial(_in_turn, run, paths) for who, run in runners.items()}
        figures[f"{title}, ms an image"] = milliseconds_each(calls, len(paths), _TURNS)
    return figures


def commands(threads: int) -> dict[str, float]:
    """Whole processes that write the maps."""
    inputs = {
        "1 small": small_photos(1),
        "250 small": small_photos(250),
        "16 of 12 megapixels": large_photos(16),
    }
    options = "--maps", SCRATCH / "saliency" / "maps", "--threads", threads
    return {
        title: round(command_seconds("run", default(), *own, *options), 2) for title, own in inputs.items()
    }


if __name__ == "__main__":
    torch.set_num_threads(cores := os.cpu_count() or 1)
    bundles = {"default": default(), "shallow": shallow(), "deep": deep()}
    rows = {name: measure(name, bundle, cores) for name, bundle in bundles.items()}
    record("saliency-speed", {"threads": cores, **rows, "commands, s": commands(cores)})
