"""`make backend-check`: each installed GPU back end against PyTorch, and its speed beside two scripts."""

import argparse
import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from av.video.frame import VideoFrame

import kinelens
from benchmarks import places
from benchmarks.deploy import peers
from benchmarks.deploy.gpu_images import check_images
from benchmarks.deploy.random_models import MODELS
from benchmarks.locate.peers import Eager
from benchmarks.ops.measure import wall_microseconds
from kinelens.backends import EXTRAS, Request, is_installed, usable_backends
from kinelens.backends.cuda.device import CudaDevice
from kinelens.bundle import Bundle
from kinelens.choice import choices
from kinelens.defaults import LOCATE, PEOPLE
from kinelens.errors import BackendError, BundleError
from kinelens.network import variant_for
from kinelens.precision import LOSS_BUDGETS, losses
from kinelens.tools.measurement import frame_worker
from kinelens.tools.verify import compare
from kinelens_export.locate.checkpoint import Checkpoint
from kinelens_export.sample_media import sample_clip, sample_clips, sample_pictures

SCRATCH = places.SCRATCH / "backends"
TARGETS = {"PyTorch eager fp16": 5, "plain onnxruntime-gpu": 2}
_SIZES = {"480p": (640, 480), "1080p": (1920, 1080)}
_STEPS = 10
# A GPU adds in another order than the CPU, so a few levels of its pictures round the other way.
_SCALING_LOSS = 2e-3


def prepared(name: str, folder: Path) -> tuple[Path, Bundle]:
    checkpoint, bundle = folder / name, folder / f"{name}.kinelens"
    if not bundle.exists():
        MODELS[name](checkpoint)
        export = partial(kinelens.export, checkpoint, bundle, detector="none" if name == PEOPLE else None)
        try:
            export(precision=["fp32", "fp16", "int8"], device="cuda", calibrate=sample_clips())
        except BundleError as refusal:
            print(f"Not run: int8. {refusal}")
            export()
    return checkpoint, Bundle.open(bundle)


def _frame(width: int, height: int) -> VideoFrame:
    return VideoFrame.from_ndarray(sample_pictures(480)[0], "rgb24").reformat(width, height, "yuv420p")


def check(checkpoint: Path, bundle: Bundle, backend: str) -> Iterator[tuple[kinelens.Model, dict[str, Any]]]:
    """For each precision, the model and what was found. `passed` leaves speed out."""
    clip = sample_clip("bikes")
    expected = Eager(checkpoint).log_odds(clip)
    for choice in choices(bundle, Request("cuda", backend)):
        stored = list(compare(bundle, Request("cuda", backend, choice.precision)))
        model = kinelens.load(bundle.folder, device="cuda", backend=backend, precision=choice.precision)
        found = model(clip).timeline.log_odds
        # Around each label's own mean, which is most of the value and the same whatever the video.
        loss = float(losses((found - expected.mean(0))[None], (expected - expected.mean(0))[None])[0])
        device = model.eyes and model.eyes.encoder.device
        assert model.eyes is not None and isinstance(device, CudaDevice)
        see, frame = frame_worker(model.eyes), _frame(*_SIZES["480p"])
        see(frame)
        waits, replays = device.gpu.waits, device.replays
        for _ in range(_STEPS):
            see(frame)
        waits, replays = device.gpu.waits - waits, device.replays - replays
        yield (
            model,
            {
                "library": choice.backend.describe(),
                "precision": choice.precision,
                "losses on the stored inputs": {row.network: row.error or row.loss for row in stored},
                "loss on a video": loss,
                "waits a step": waits / _STEPS,
                "replays a step": replays / _STEPS,
                "passed": all(row.passed for row in stored)
                and loss < 10 * (LOSS_BUDGETS[choice.precision].mean + _SCALING_LOSS)
                and (waits, replays) == (_STEPS, 0 if backend == "onnxruntime" else _STEPS),
            },
        )


def scripts(checkpoint: Path, bundle: Bundle, device: str, provider: str | None) -> dict[str, peers.PerFrame]:
    encoder, (record,) = Checkpoint.open(checkpoint).encoder, bundle.manifest.encoders.values()
    assert encoder is not None
    found = {"PyTorch eager fp16": peers.pytorch_fp16(encoder, device)}
    if provider is not None:
        variants = [
            variant_for(graph, "onnxruntime", "fp16") or graph.variants[0] for graph in record.graphs.values()
        ]
        paths = [bundle.path_of(variant.file) for variant in variants]
        found["plain onnxruntime-gpu"] = peers.plain_onnxruntime(paths, encoder.spec.size, provider)
    return found


def speed(model: kinelens.Model, rivals: dict[str, peers.PerFrame]) -> dict[str, Any]:
    assert model.eyes is not None
    rows = {}
    for title, size in _SIZES.items():
        frame, times = _frame(*size), {}
        for name, run in {"kinelens": frame_worker(model.eyes), **rivals}.items():
            for _ in range(3):
                run(frame)
            times[name] = wall_microseconds(lambda run=run, frame=frame: run(frame))  # type: ignore[misc]
        leads = {name: round(times[name] / times["kinelens"], 2) for name in rivals}
        missed = [name for name, lead in leads.items() if lead < TARGETS[name]]
        rows[title] = {"microseconds": times, "times faster": leads, "targets missed": missed}
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=Path("benchmarks/results"))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    arguments = parser.parse_args()
    backends, rows = [], []
    for name in EXTRAS["cuda"]:
        try:
            print("Checking", usable_backends(Request("cuda", name))[0].describe())
            backends.append(name)
        except BackendError as error:
            print(f"Not run: {name}. {error}")
    for title in arguments.models if backends else ():
        checkpoint, bundle = prepared(title, SCRATCH)
        if LOCATE not in bundle.manifest.tasks:
            for row in (row for backend in backends for row in check_images(bundle, backend)):
                rows.append({"model": title, **row})
                print(json.dumps(rows[-1]), flush=True)
            continue
        checked = [pair for backend in backends for pair in check(checkpoint, bundle, backend)]
        provider = "CUDAExecutionProvider" if is_installed("onnxruntime", "cuda") else None
        rivals = scripts(checkpoint, bundle, "cuda", provider)
        for model, row in checked:
            rows.append({"model": title, **row, "speed": speed(model, rivals)})
            print(json.dumps(rows[-1]), flush=True)
    if rows:
        (arguments.results / "backends-gpu.json").write_text(json.dumps(rows, indent=1) + "\n", "utf-8")
    return int(not rows or not all(row["passed"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
