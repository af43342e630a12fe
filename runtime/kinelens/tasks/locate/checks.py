"""Refuses a localizer whose graphs and arrays were not made for each other."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinelens.bundle import Bundle, damaged
from kinelens.manifest import PhraseTask, TrainedTask
from kinelens.tasks.locate.phrases import SUBJECTS, Background, Probes

MAX_BACKGROUND = 4096


def embedding_width(bundle: Bundle, encoder: str) -> int:
    if (width := bundle.manifest.encoders[encoder].width) is None:
        raise damaged(bundle.folder, f"its encoder {encoder} gives no vector")
    return width


def checked_probes(bundle: Bundle, task: PhraseTask) -> Probes:
    layout = {
        "weights": ("float32", "tests", embedding_width(bundle, task.encoder)),
        "biases": ("float32", "tests"),
        "first_tests": ("int64", "cases"),
        "first_cases": ("int64", "phrases"),
    }
    probes = Probes(**bundle.fitting_arrays(task.arrays, layout))
    if (phrases := len(probes.first_cases)) != len(task.labels):
        raise damaged(bundle.folder, f"it lists {len(task.labels)} labels for {phrases} phrases")
    if not (_divides(probes.first_tests, probes.biases) and _divides(probes.first_cases, probes.first_tests)):
        raise damaged(bundle.folder, f"{task.arrays.name} does not give each phrase its own tests")
    return probes


def _divides(firsts: NDArray[np.int64], items: NDArray[Any]) -> bool:
    return bool(firsts[0] == 0 and (firsts[1:] > firsts[:-1]).all() and firsts[-1] < len(items))


def checked_background(bundle: Bundle, task: PhraseTask, text_encoder: str) -> Background:
    if (width := embedding_width(bundle, text_encoder)) != embedding_width(bundle, task.encoder):
        raise damaged(bundle.folder, "its text tower was not made for its image encoder")
    layout = {
        "vocabulary": ("float32", "phrases", width),
        "kinds": ("str", "phrases"),
        "subjects": ("float32", len(SUBJECTS), width),
        "typical_photo": ("float32", width),
        "logit_scale": ("float32",),
    }
    background = Background(**bundle.fitting_arrays(task.arrays, layout))
    # Each phrase costs a square matrix with a row for each of these.
    if not 0 < np.count_nonzero(background.kinds == "person") < len(background.kinds) <= MAX_BACKGROUND:
        raise damaged(bundle.folder, f"{task.arrays.name} does not hold a list of everyday descriptions")
    return background


def check_localizer(bundle: Bundle, task: TrainedTask) -> None:
    """`localizer_parts` has seen that these are the graphs of its architecture."""
    if task.encoder is not None:
        embedding_width(bundle, task.encoder)
    timeline, graphs, labels = task.graphs["timeline"], task.graphs, len(task.labels)
    features, *others = timeline.output_shapes
    if task.learned.arch == "paper":
        takes_one = all(len(graph.inputs) == 1 for graph in graphs.values())
        fits = takes_one and graphs["ranker"].output_shapes == [[]]
    else:
        head = graphs["head"]
        fits = others == [[labels]] and len(head.inputs) == 2 and head.output_shapes == [[labels], [2]]
    vectors = [*timeline.input_shapes, features]
    if not (fits and labels and len(vectors) == 2 and all(len(shape) == 1 and shape[0] for shape in vectors)):
        raise damaged(bundle.folder, "its localizer's graphs were not made for each other")
