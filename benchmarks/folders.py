"""Folders of photos, and what a user would write to run a network on one."""

import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps
from torch.utils.data import DataLoader, Dataset

from benchmarks.models import DATA, SCRATCH
from benchmarks.ops.measure import seconds_of

BATCH = 16
_REST_SECONDS = 0.3
_TWELVE_MEGAPIXELS = (4000, 3000)
Calls = Mapping[str, Callable[[], object]]


def small_photos(count: int) -> list[Path]:
    """Of about 400 pixels. No model of events or saliency was tuned to them."""
    return sorted((DATA / "stanford40").rglob("*.jpg"))[::5][:count]


def large_photos(count: int) -> list[Path]:
    """Enlarged, with a sensor's noise, so that each is about as large a file as a phone's."""
    paths = [SCRATCH / "photos" / source.name for source in small_photos(count)]
    grain = np.random.default_rng(0).integers(-9, 10, (*_TWELVE_MEGAPIXELS[::-1], 1), np.int16)
    for source, path in zip(small_photos(count), paths, strict=True):
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            pixels = np.asarray(Image.open(source).convert("RGB").resize(_TWELVE_MEGAPIXELS)) + grain
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=90)
    return paths


class Photos(Dataset[NDArray[np.uint8]]):
    def __init__(self, paths: Sequence[Path], size: tuple[int, int], draft: bool = False) -> None:
        """With `draft`, JPEGs are decoded at a reduced size, as kinelens does."""
        self._paths, self._size, self._draft = paths, size, draft

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> NDArray[np.uint8]:
        with Image.open(self._paths[index]) as image:
            if self._draft:
                image.draft("RGB", self._size)
            ImageOps.exif_transpose(image, in_place=True)
            upright = image if image.mode == "RGB" else image.convert("RGB")
            return np.array(upright.resize(self._size, Image.Resampling.BILINEAR))


def loaded_batches(photos: Photos, threads: int) -> Iterator[torch.Tensor]:
    return iter(DataLoader(photos, BATCH, num_workers=threads))


def threaded_batches(photos: Photos, threads: int) -> Iterator[NDArray[np.uint8]]:
    with ThreadPoolExecutor(threads) as pool:
        pictures = pool.map(photos.__getitem__, range(len(photos)))
        for first in range(0, len(photos), BATCH):
            yield np.stack([next(pictures) for _ in range(min(BATCH, len(photos) - first))])


class PlainSessions:
    """ONNX Runtime with its defaults, on graphs that are each fed from the one before."""

    def __init__(self, paths: Sequence[Path], threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self._sessions = [onnxruntime.InferenceSession(path, options) for path in paths]

    def __call__(self, values: NDArray[Any]) -> NDArray[Any]:
        outputs = [values]
        for session in self._sessions:
            names = [own.name for own in session.get_inputs()]
            outputs = session.run(None, dict(zip(names, outputs[-len(names) :], strict=True)))
        return outputs[0]


def milliseconds_each(calls: Calls, items: int, turns: int) -> dict[str, float]:
    """The calls take turns, and each gives its median."""

    def rested(call: Callable[[], object]) -> float:
        time.sleep(_REST_SECONDS if items > 1 else 0)  # until the last call's threads have stopped spinning
        return seconds_of(call)

    times = [[rested(call) for call in calls.values()] for _ in range(turns)]
    return {
        name: round(1000 * statistics.median(own) / items, 2)
        for name, own in zip(calls, zip(*times, strict=True), strict=True)
    }
