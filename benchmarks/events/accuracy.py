"""`make accuracy-events`: the recipes, the choice of a scene stream, few examples, and the paper's table."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from statistics import fmean
from typing import Any, get_args

import torch
from torch import Tensor, nn

import kinelens
from benchmarks.events.data import SCENE15, WIDER, recipe
from benchmarks.models import record, training_seconds
from benchmarks.places import SCRATCH
from kinelens.defaults import ENCODER, OBJECT_ENCODER, SCENE_ENCODER, Fusion, Scenario
from kinelens.evaluation.events.figures import EventsEvaluation
from kinelens.evaluation.events.labels import BACKGROUND, words_in
from kinelens.evaluation.ranking import mean_ap
from kinelens.training import TrainingOptions
from kinelens_export.events.course import Course, prepare_course
from kinelens_export.events.encoders import exported_stream
from kinelens_export.events.extraction import encoded
from kinelens_export.events.fitting import fit_head
from kinelens_export.events.streams import Stream
from kinelens_export.events.train import prepare_streams
from kinelens_export.folds import FOLDS
from kinelens_export.quiet import borrowed_torch

_DRAWS = 3


def _percent(fraction: float | None) -> float:
    return round(100 * (fraction or 0), 1)


def _scored(model: kinelens.Model, crops: int = 1) -> dict[str, float]:
    figures = kinelens.evaluate(model, WIDER, crops=crops)
    assert isinstance(figures, EventsEvaluation)
    return {"mAP": _percent(figures.mean_ap), "top-1": _percent(figures.top1)}


def recipes() -> dict[str, Any]:
    figures: dict[str, Any] = {}
    for name in ("default", "light"):
        model = kinelens.load(bundle := recipe(name))
        figures[name] = {
            "choice": f"{model.backend} {model.precision}",
            "training seconds": training_seconds(bundle),
            **{f"{crops} crops": _scored(model, crops) for crops in (1, 10, 30)[: 2 + (name == "light")]},
        }
    names = [words_in(folder.name) for folder in sorted((WIDER / "test").iterdir())]
    kinelens.describe("events", names, words := SCRATCH / "events" / "words", precision="int8", device="cpu")
    figures["words"], built_in = _scored(kinelens.load(words)), kinelens.load("events")
    figures["built-in, % taken for background"] = {
        folder.name: _percent(
            fmean(max(r.events, key=r.events.__getitem__) == BACKGROUND for r in built_in.each(folder))
        )
        for folder in (WIDER / "test", SCENE15)
    }
    return figures


def scene_streams() -> dict[str, Any]:
    """Cross-validated on training photos, without the labels' names."""
    figures: dict[str, Any] = {}
    for encoder in (SCENE_ENCODER, OBJECT_ENCODER, "resnet50.a1_in1k", ENCODER):
        options, figures[encoder] = TrainingOptions(encoder=encoder, fusion="equal"), {}
        for data in (SCENE15, WIDER):
            streams, _ = prepare_streams(course := prepare_course(data, options), options)
            figures[encoder][data.name] = _percent(fit_head(streams, course, "frozen", "equal", print)[1])
    return figures


@cache
def _prepared(scenario: Scenario) -> tuple[Course, list[Stream], dict[str, Tensor], Tensor]:
    """With the inputs that a head would get for the test photos, and their truth."""
    options = TrainingOptions(scenario=scenario, progress=True)
    course, test = (prepare_course(WIDER, replace(options, subset=name)) for name in ("training", "test"))
    streams, inputs = prepare_streams(course, options)[0], dict[str, Tensor]()
    for stream in streams:
        bundle = exported_stream(stream.role, stream.encoder, "local" in scenario, print)
        outputs = [own for (own,) in encoded(bundle, test.paths, False, options)]
        inputs |= {f"{stream.role}_{name}": torch.cat([own[name] for own in outputs]) for name in outputs[0]}
    return course, streams, inputs, nn.functional.one_hot(test.truth)


@torch.no_grad()
def _test_map(streams: Sequence[Stream], course: Course, scenario: Scenario, fusion: Fusion) -> float:
    *_, inputs, truth = _prepared("frozen" if scenario == "frozen" else "global-local")
    head, _ = fit_head(streams, course, scenario, fusion, print)
    return _percent(mean_ap(head(*(inputs[term.name] for term in head.terms))[0].softmax(dim=1), truth))


def few_examples() -> dict[str, Any]:
    course, streams, *_ = _prepared("frozen")
    figures: dict[str, Any] = {}
    for count in (1, 2, 5, 10):
        scores: dict[str, list[float]] = {"with the names": [], "without": []}
        for draw in range(min(_DRAWS, 22 // count)):
            by_label = (torch.nonzero(course.truth == label)[:, 0] for label in range(len(course.labels)))
            rows = torch.cat([own[draw * count : (draw + 1) * count] for own in by_label])
            folds = torch.arange(len(rows)) % FOLDS if count > 1 else torch.full_like(rows, -1)
            few = replace(course, truth=course.truth[rows], folds=folds)
            named = [replace(s, vectors={term: v[:, rows] for term, v in s.vectors.items()}) for s in streams]
            for own, title in zip((named, [replace(s, names=None) for s in named]), scores, strict=True):
                scores[title].append(_test_map(own, few, "frozen", "learned"))
        figures[f"{count} an event"] = {title: round(fmean(own), 1) for title, own in scores.items()}
    return figures


def papers_table() -> dict[str, Any]:
    """The tuned scenarios share one fine-tuning of each stream."""
    figures: dict[str, Any] = {}
    for scenario in get_args(Scenario):
        course, both, *_ = _prepared("frozen" if scenario == "frozen" else "global-local")
        scene, objects = both
        columns: dict[str, tuple[list[Stream], Fusion]] = {
            "object": ([objects], "equal"),
            "scene": ([scene], "equal"),
            "both, equal": (both, "equal"),
            "scene, learned": ([scene], "learned"),
            "both, learned": (both, "learned"),
        }
        figures[scenario] = {
            k: _test_map(own, course, scenario, fusion) for k, (own, fusion) in columns.items()
        }
    return figures


if __name__ == "__main__":
    for section in (recipes, few_examples, papers_table, scene_streams):
        if section.__name__ in (sys.argv[1:] or [section.__name__]):
            with borrowed_torch():
                record("events-accuracy", {section.__name__: section()})
