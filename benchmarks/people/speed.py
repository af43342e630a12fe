"""`make bench-people`: from a decoded picture to its result, beside PyTorch eager, taking turns."""

import json
import os
import statistics
from collections.abc import Callable, Mapping
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from PIL import Image

import kinelens
from benchmarks.models import ROOT
from benchmarks.ops.measure import command_seconds, processor_name, seconds_of
from benchmarks.people.data import COCO, SCRATCH, Scene, light, light_with_parts, pasted_small, stanford
from benchmarks.people.peers import EagerCrops, EagerDetr, EagerSiglip
from kinelens.backends import Request
from kinelens.choice import choose, for_detector
from kinelens.defaults import DETECTOR, DETECTOR_SIZE
from kinelens.machine import cpu_features
from kinelens.manifest import DetectorTask
from kinelens.media.images import Photo
from kinelens.tasks.people.loading import load_detector

RESULTS = ROOT / "benchmarks" / "results" / "people-speed.json"
_TURNS, _SECONDS_A_TURN = 3, 0.4
Calls = Mapping[str, Callable[[], object]]


def _milliseconds(calls: Calls) -> dict[str, float]:
    """Medians. A turn starts with a call that does not count, while the last one's threads go to sleep."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(_TURNS):
        for name, call in calls.items():
            count = max(1, round(_SECONDS_A_TURN / seconds_of(call)))
            times[name] += [seconds_of(call) for _ in range(count)]
    return {name: round(1000 * statistics.median(own), 2) for name, own in times.items()}


def _eager(call: Callable[..., object], name: str = "PyTorch") -> Calls:
    lower = {f"{name}, bf16": partial(call, bf16=True)} if "avx512_bf16" in cpu_features() else {}
    return {name: call, **lower}


def _crowd(size: tuple[int, int], people: int) -> Scene:
    """A photo that was not trained on, with boxes that are large enough for the shared map."""
    picture = np.asarray(Image.open(sorted(COCO.rglob("*.jpg"))[0]).convert("RGB").resize(size))
    corners = np.array([(0.11 * (place % 8) + 0.02, 0.48 * (place // 8) + 0.02) for place in range(people)])
    return picture, np.hstack([corners, corners + np.array([0.18, 0.46])]) * np.tile(size, 2)


def given_boxes(threads: int) -> dict[str, Any]:
    models = {
        "kinelens": kinelens.load(light(), threads=threads),
        "kinelens, fp32": kinelens.load(light(), threads=threads, precision="fp32"),
        "kinelens, ONNX Runtime": kinelens.load(light(), threads=threads, backend="onnxruntime"),
        "kinelens, detected parts": kinelens.load(light_with_parts(), threads=threads),
    }
    scenes = {
        f"{count} in {size[0]} x {size[1]}": _crowd(size, count)
        for size in ((640, 480), (1920, 1080))
        for count in (1, 16)
    }
    for columns, rows in ((1, 1), (4, 4), (16, 8)):
        title = f"{columns * rows} of 100 px in 1920 x 1080"
        scenes[title] = next(pasted_small(stanford("test"), columns, rows))
    eager, figures = (
        EagerCrops(),
        dict[str, Any](choice=f"{models['kinelens'].backend} {models['kinelens'].precision}"),
    )
    for title, (picture, boxes) in scenes.items():
        ours = {name: partial(model, picture, boxes=boxes) for name, model in models.items()}
        figures[title] = _milliseconds({**ours, **_eager(partial(eager, picture, boxes))})
        print(title, figures[title], flush=True)
    return figures


def from_words(threads: int) -> dict[str, Any]:
    model, eager = kinelens.load("people", threads=threads), EagerSiglip()
    figures = dict[str, Any](choice=f"{model.backend} {model.precision}")
    for count in (1, 16):
        picture, boxes = _crowd((640, 480), count)
        calls: Calls = {
            "kinelens": partial(model, picture, boxes=boxes),
            **_eager(partial(eager, picture, boxes)),
        }
        figures[f"{count} in 640 x 480"] = _milliseconds(calls)
    return figures


def detector(threads: int) -> dict[str, Any]:
    model, eager, (picture, _) = kinelens.load(light(), threads=threads), EagerDetr(), _crowd((640, 480), 1)
    task = model.bundle.manifest.tasks[DETECTOR]
    assert isinstance(task, DetectorTask)
    choice = choose(*for_detector(model.bundle, Request(threads=threads)))
    ours = load_detector(model.bundle, task, choice.backend, choice.precision, wide=True)
    calls: Calls = {
        "kinelens": partial(ours.find, Photo(picture), model.min_score),
        **_eager(partial(eager, picture, None), "transformers"),
        **_eager(partial(eager, picture, DETECTOR_SIZE), "transformers at our size"),
    }
    return {"choice": str(choice), "640 x 480": _milliseconds(calls)}


def commands(threads: int) -> dict[str, float]:
    """Whole processes, once the back ends are chosen."""
    images, boxes = stanford("test"), SCRATCH / "boxes.json"
    boxes.write_text(json.dumps({i.path.name: [i.people[0].box.tolist()] for i in images}), "utf-8")
    runs = {
        "light, 1 photo, given boxes": (light(), images[0].path, "--boxes", boxes),
        "light, 400 photos, given boxes": (light(), *(i.path for i in images), "--boxes", boxes),
        "light, 1 photo, detected": (light(), images[0].path),
        "people, 1 photo, detected": ("people", images[0].path),
    }
    return {
        title: round(min(command_seconds("run", *arguments, "--threads", threads) for _ in range(2)), 2)
        for title, arguments in runs.items()
    }


def main() -> None:
    torch.set_num_threads(threads := os.cpu_count() or 1)
    figures = {
        "cpu": processor_name(),
        "threads": threads,
        "versions": {
            name: version(name) for name in ("torch", "timm", "transformers", "onnxruntime", "openvino")
        },
        "light model, given boxes, ms": given_boxes(threads),
        "words, given boxes, ms": from_words(threads),
        "detector, ms": detector(threads),
        "commands, s": commands(threads),
    }
    RESULTS.write_text(json.dumps(figures, indent=1) + "\n", encoding="utf-8")
    print(RESULTS.read_text(encoding="utf-8"))


if __name__ == "__main__":
    main()
