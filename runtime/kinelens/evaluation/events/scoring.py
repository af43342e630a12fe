"""Runs a model of events on labelled photos, and scores it."""

from collections import Counter
from pathlib import Path

import numpy as np

from kinelens.errors import DataError
from kinelens.evaluation.events.dataset import read_photos
from kinelens.evaluation.events.figures import EventScore, EventsEvaluation
from kinelens.evaluation.events.labels import matching_labels
from kinelens.evaluation.ranking import label_ap
from kinelens.evaluation.readers.listing import quoted, some_of
from kinelens.evaluation.running import notes_on_reuse, results_of
from kinelens.evaluation.subsets import ToScore
from kinelens.manifest import EventsTask
from kinelens.tasks.observer import Observer
from kinelens.tasks.settings import Settings


def evaluate_events(
    observer: Observer,
    task: EventsTask,
    data: Path,
    media: Path | None,
    subset: str | None,
    settings: Settings,
) -> EventsEvaluation:
    known = read_photos(data, media, chosen := ToScore(subset))
    annotated, paths = sorted({photo.label for photo in known.photos}), [photo.path for photo in known.photos]
    if not (matches := matching_labels(annotated, task.labels)):
        raise DataError(
            f"{data} has none of this model's events: it has {some_of(map(quoted, annotated))}, and the "
            f"model has {some_of(map(quoted, task.labels))}."
        )
    failures, scores = list[str](), np.full((len(paths), len(task.labels)), np.nan)
    for place, result in enumerate(
        results_of(observer, [(path, None) for path in paths], settings, failures)
    ):
        if result is not None:
            scores[place] = list(result.events.values())
    columns = {annotation: task.labels.index(label) for annotation, label in matches.items()}
    truth = np.array([columns.get(photo.label, -1) for photo in known.photos])
    guesses = np.where(np.isnan(scores[:, 0]), -1, scores.argmax(axis=1))
    labels = [
        EventScore(
            task.labels[column],
            int((holds := truth == column).sum()),
            label_ap(scores[:, column], holds.astype(np.float64)),
            {task.labels[guess]: n for guess, n in Counter(guesses[holds]).most_common() if guess >= 0},
        )
        for column in sorted(columns.values())
    ]
    notes = known.notes + notes_on_reuse(paths, task.images)
    if unknown := [quoted(label) for label in annotated if label not in matches]:
        notes.append(f"The model lacks {some_of(unknown)}. Those images count only as negatives, in the AP.")
    return EventsEvaluation(chosen.name, len(paths), failures, notes, known.files, labels)
