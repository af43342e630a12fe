"""The tiny released bundles, and inputs for them. Nothing here imports torch."""

import json
import shutil
from pathlib import Path

import numpy as np

import kinelens

TESTS = Path(__file__).resolve().parents[1]
ROOT = TESTS.parent
BUNDLES = {
    "find": TESTS / "find/released/format-1",
    "locate": TESTS / "locate/released/bundle-format-2",
    "people": TESTS / "people/released/bundle-format-3",
    "events": TESTS / "events/released/bundle-format-4",
    "saliency": TESTS / "saliency/released/bundle-format-4",
}
IMAGE_TASKS = ("people", "events", "saliency")
BACKENDS = ("onnxruntime", "openvino")


def write_bundles(folder):
    """Gives them all, fit for both CPU back ends, and "merged", in which two tasks share an encoder."""
    manifest_path = shutil.copytree(BUNDLES["find"], folder / "find") / "manifest.json"
    manifest = json.loads(manifest_path.read_text())
    for graph in manifest["encoders"]["colours"]["graphs"].values():
        graph["variants"][0]["backends"] = BACKENDS
    manifest_path.write_text(json.dumps(manifest))
    kinelens.export([folder / "find", *(BUNDLES[task] for task in IMAGE_TASKS)], folder / "merged")
    return {**BUNDLES, "find": folder / "find", "merged": folder / "merged"}


def noise(seed, height=60, width=80):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def everything_in(result):
    """With what `==` on results leaves out."""
    maps = [seen.heat.grid.tobytes() for _, seen in result.moments() if seen.heat]
    thumbnails = [segment.thumbnail for segment in result.segments]
    return result, maps, thumbnails, result.timeline.log_odds.tobytes()
