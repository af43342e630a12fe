"""`make accuracy-locate`: trains each model with three seeds, and scores its bundle on validation videos."""

import json
import multiprocessing
import os
import shutil
import statistics
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

import kinelens
from benchmarks import places
from benchmarks.locate.data import DATA_SETS, FIR, GTEA, SALADS, SCRATCH, bundle_of, checkpoint_of
from benchmarks.locate.peers import Eager
from benchmarks.ops.measure import command_seconds
from kinelens.evaluation.locate.dataset import read_dataset
from kinelens.evaluation.locate.labels import Event
from kinelens.evaluation.locate.metrics import mean_average_precision
from kinelens.evaluation.locate.segments import evaluate_segments
from kinelens.training import TrainingOptions
from kinelens_export.locate.course import prepare_course
from kinelens_export.locate.paper import Ranker
from kinelens_export.locate.train import fit, fresh_networks

RESULTS = places.RESULTS / "locate-accuracy.json"
_SEEDS = (0, 1, 2)
_NO_CONTEXT = "paper, no context"
_VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "delay of 1 s": {"max_delay": 1},
    "paper": {"arch": "paper"},
    "fine-tuned": {"fine_tune": True},
}
_Job = tuple[str, str, int]
_TIMED: _Job = (FIR, "default", 0)


class _RankerWithoutContext(Ranker):
    """Both branches see the anchor, so it has as many weights as the published one."""

    def logits(self, pairs: torch.Tensor) -> torch.Tensor:
        return super().logits(pairs[:, [0, 0]])


def _without_context(name: str, seed: int) -> float:
    options = TrainingOptions(arch="paper", seed=seed)
    course = prepare_course(DATA_SETS[name].folder, options)
    course = replace(course, progress_folder=checkpoint_of(name, _NO_CONTEXT, seed))
    course.progress_folder.mkdir()
    networks = fresh_networks(course, options)
    networks["ranker"].__class__ = _RankerWithoutContext
    return fit(networks, course, options)[1] or 0.0


def _in_pytorch(name: str, checkpoint: Path) -> float:
    eager, found, truth = Eager(checkpoint), [], []
    for video in read_dataset(DATA_SETS[name].folder):
        if video.subset == "validation" and video.path:
            if name == FIR:
                segments = eager.on_video(video.path, 0)
            else:
                segments = eager.on_features(np.load(video.path).astype(np.float32), 0)
            found += [Event(video.name, s.label, s.start, s.end, s.score) for s in segments]
            truth += video.events
    return statistics.mean(mean_average_precision(found, truth, DATA_SETS[name].tious))


def _score(job: _Job) -> dict[str, float]:
    name, variant, seed = job
    torch.set_num_threads(1)
    if variant == _NO_CONTEXT:
        return {"mAP": 100 * _without_context(name, seed)}
    data, checkpoint, figures = DATA_SETS[name], checkpoint_of(*job), {}
    if job != _TIMED:
        training = kinelens.train(
            "locate", data.folder, checkpoint, seed=seed, threads=1, **_VARIANTS[variant]
        )
    kinelens.export(checkpoint, bundle_of(checkpoint))
    model = kinelens.load(bundle_of(checkpoint), threads=1)
    evaluation = evaluate_segments(model, data.folder, tious=data.tious)
    assert evaluation.tally is not None
    figures["mAP"] = 100 * (evaluation.mean_ap or 0)
    figures["recall"] = 100 * (evaluation.tally.recall or 0)
    figures["precision"] = 100 * (evaluation.tally.precision or 0)
    if variant == "paper":
        figures["mAP in PyTorch"] = 100 * (training.validation_map or 0)
    elif variant == "default":
        figures["mAP in PyTorch"] = 100 * _in_pytorch(name, checkpoint)
    print(job, figures, flush=True)
    return figures


def main() -> None:
    shutil.rmtree(SCRATCH, ignore_errors=True)
    os.environ["KINELENS_CACHE"] = str(SCRATCH / "cache")
    # Alone on the machine, and with an empty cache.
    seconds = command_seconds("train", "locate", DATA_SETS[FIR].folder, "-o", checkpoint_of(*_TIMED))
    rows: dict[str, Any] = {"seconds to train from pixels": round(seconds)}
    # A process for each core, so no library should start threads of its own.
    os.environ["OMP_NUM_THREADS"] = "1"
    cases = [(name, variant) for variant in ("default", "delay of 1 s") for name in DATA_SETS]
    cases += [(name, variant) for variant in ("paper", _NO_CONTEXT) for name in (SALADS, GTEA)]
    jobs = [(FIR, "fine-tuned", 0), *((name, variant, seed) for name, variant in cases for seed in _SEEDS)]
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        for (name, variant, _), figures in zip(jobs, pool.map(_score, jobs), strict=True):
            for figure, value in figures.items():
                rows.setdefault(f"{name}, {variant}", {}).setdefault(figure, []).append(round(value, 2))
    RESULTS.write_text(json.dumps(rows, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
