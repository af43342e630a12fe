"""Keeps the benchmarks' models, each trained once, and their figures."""

import json
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import kinelens
from benchmarks.ops.measure import processor_name
from benchmarks.places import RESULTS, SCRATCH


def trained(task: str, name: str, data: Path, detector: str | None = None, **options: Any) -> Path:
    """The bundle, beside its checkpoint."""
    if not (bundle := SCRATCH / task / f"{name}.kinelens").exists():
        bundle.parent.mkdir(parents=True, exist_ok=True)
        start = time.perf_counter()
        kinelens.train(task, data, bundle.with_suffix(""), **options)
        bundle.with_suffix(".seconds").write_text(str(round(time.perf_counter() - start)), "utf-8")
        kinelens.export(bundle.with_suffix(""), bundle, detector=detector, device="cpu")
    return bundle


def training_seconds(bundle: Path) -> int:
    return int(bundle.with_suffix(".seconds").read_text("utf-8"))


def recorded(name: str) -> dict[str, Any]:
    path = RESULTS / f"{name}.json"
    return dict(json.loads(path.read_text("utf-8"))) if path.exists() else {}


def record(name: str, figures: dict[str, Any]) -> None:
    """Sections that were not measured again stay as they are."""
    packages = ("torch", "transformers", "timm", "onnxruntime", "openvino", "av")
    setting = {"cpu": processor_name(), "versions": {package: version(package) for package in packages}}
    content = setting | recorded(name) | figures | setting
    (RESULTS / f"{name}.json").write_text(json.dumps(content, indent=1) + "\n", "utf-8")
    print(json.dumps(figures), flush=True)
