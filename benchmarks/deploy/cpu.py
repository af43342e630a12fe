"""`make bench-backends`: every back end and precision on this CPU, and how near `auto` comes to the best."""

import json
import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import kinelens
from benchmarks import places
from benchmarks.locate.data import DATA_SETS, FIR
from benchmarks.ops.measure import processor_name, seconds_of
from kinelens.backends import Request
from kinelens.bundle import Bundle
from kinelens.choice import choices
from kinelens.defaults import ENCODER
from kinelens.evaluation.locate.segments import evaluate_segments
from kinelens_export.sample_media import sample_clip

SCRATCH = places.SCRATCH / "cpu-backends"
RESULTS = places.RESULTS / "backends-cpu.json"
_TURNS, _FRESH_CHOICES = 7, 3
Score = Callable[[kinelens.Model], dict[str, float]]


def trained(title: str, encoder: str) -> Path:
    bundle = SCRATCH / f"{title}.kinelens"
    if not bundle.exists():
        kinelens.train("locate", DATA_SETS[FIR].folder, SCRATCH / title, encoder=encoder)
        kinelens.export(SCRATCH / title, bundle, precision=["fp32", "int8"], device="cpu")
    return bundle


def on_fir(model: kinelens.Model) -> dict[str, float]:
    evaluation = evaluate_segments(model, DATA_SETS[FIR].folder, tious=DATA_SETS[FIR].tious)
    return {FIR: round(100 * (evaluation.mean_ap or 0), 1)}


def measure(bundle: Path, phrases: list[str], score: Score | None) -> dict[str, Any]:
    models = {
        f"{c.backend.name} {c.precision}": kinelens.load(
            bundle, backend=c.backend.name, precision=c.precision
        )
        for c in choices(Bundle.open(bundle), Request("cpu"))
    }
    picks, choosing = [], []
    for _ in range(_FRESH_CHOICES):
        shutil.rmtree(SCRATCH / "cache", ignore_errors=True)
        choosing.append(seconds_of(partial(kinelens.load, bundle, device="cpu")))
        model = kinelens.load(bundle, device="cpu")
        picks.append(f"{model.backend} {model.precision}")
    # Moving footage, so that no frame is skipped. They take turns.
    runs = {
        n: partial(m.with_phrases(phrases) if phrases else m, sample_clip("bikes")) for n, m in models.items()
    }
    turns = [{name: seconds_of(run) for name, run in runs.items()} for _ in range(_TURNS)]
    seconds = {name: round(min(turn[name] for turn in turns), 3) for name in runs}
    return {
        "seconds": seconds,
        "auto chose": picks,
        "auto over the fastest": [round(seconds[pick] / min(seconds.values()), 3) for pick in picks],
        "seconds to choose and load": round(min(choosing), 1),
        "mAP": {name: score(model) for name, model in models.items()} if score else None,
    }


def main() -> None:
    bundles = {
        "MobileNetV3": trained("MobileNetV3", ENCODER),
        "ResNet-18": trained("ResNet-18", "resnet18.a1_in1k"),
    }
    find = kinelens.load("find", backend="onnxruntime", precision="int8").bundle.folder
    os.environ["KINELENS_CACHE"] = str(SCRATCH / "cache")
    rows: dict[str, Any] = {"cpu": processor_name(), "threads": os.cpu_count()}
    for title, bundle in bundles.items():
        rows[title] = measure(bundle, [], on_fir)
        print(title, rows[title], flush=True)
    # `make accuracy` scores its two precisions.
    rows["SigLIP"] = measure(find, ["a man in a suit"], None)
    print("SigLIP", rows["SigLIP"], flush=True)
    RESULTS.write_text(json.dumps(rows, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
