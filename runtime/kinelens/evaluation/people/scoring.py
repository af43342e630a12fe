"""Runs a model of people on labelled images, and scores it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from kinelens.defaults import PARTS, PEOPLE
from kinelens.errors import DataError, UsageError
from kinelens.evaluation.people.dataset import PeopleSet, read_people
from kinelens.evaluation.people.figures import LabelScore, PartScore, PeopleEvaluation
from kinelens.evaluation.people.keypoints import part_boxes
from kinelens.evaluation.people.labels import LabelledImage
from kinelens.evaluation.people.metrics import MATCH_IOU, detection_ap, owners_of, truth_table
from kinelens.evaluation.ranking import average_precision, label_ap
from kinelens.evaluation.readers.listing import quoted, some_of
from kinelens.evaluation.running import notes_on_reuse, results_of
from kinelens.evaluation.spelling import label_key
from kinelens.evaluation.subsets import ToScore
from kinelens.manifest import Design
from kinelens.results import Person
from kinelens.tasks.observer import Observer
from kinelens.tasks.people.boxes import Boxes, iou
from kinelens.tasks.people.reader import PeopleReader, given_boxes
from kinelens.tasks.settings import Settings

_Found = list[list[Person] | None]
"""For each image. None if it could not be read."""


def evaluate_people(
    observer: Observer,
    data: Path,
    media: Path | None,
    subset: str | None,
    people: str | None,
    settings: Settings,
) -> PeopleEvaluation:
    if people not in (None, "given", "detected"):
        raise UsageError(f"people must be 'given' or 'detected', not {people!r}.")
    reader = observer.tasks[PEOPLE]
    assert isinstance(reader, PeopleReader)
    design, failures = reader.design, list[str]()
    known = read_people(data, media, chosen := ToScore(subset))
    truth = truth_table(known.people, design.actions, design.attributes)
    columns = np.flatnonzero(np.nansum(truth, axis=0))
    has_parts = design.parts != "none" and any(person.joints is not None for person in known.people)
    unknown = _unknown_labels(known, design)
    if not (len(columns) or (has_parts and people != "detected")):
        raise DataError(
            f"{data} has nothing that this model tells: it has {some_of(unknown) or 'no labels'}, and the "
            f"model has {some_of(map(quoted, design.actions + design.attributes))}."
        )
    detects = people == "detected" or (people is None and reader.detector_task and len(columns))
    if settings.min_score is not None and not detects:
        raise UsageError("The minimum score is the detector's, and that does not run here. Leave it out.")

    aps: dict[str, list[float]] = {}
    parts: list[PartScore] = []
    if people != "detected":
        found = _run(observer, known.images, replace(settings, min_score=None), failures, given=True)
        rows: list[Person | None] = []
        for image, own in zip(known.images, found, strict=True):
            rows += [None] * len(image.people) if own is None else own
        scores = _scores(rows, truth.shape[1])
        aps["given"] = [label_ap(scores[:, column], truth[:, column]) for column in columns]
        parts = list(_part_scores(known, rows)) if has_parts else []
    if detects:
        found = _run(observer, known.images, settings, failures, given=False)
        aps |= _detected_aps(known.images, found, truth, columns.tolist())
    labels = [
        LabelScore(
            (design.actions + design.attributes)[column],
            "action" if column < len(design.actions) else "attribute",
            int(np.nansum(truth[:, column])),
            {boxes: own[place] for boxes, own in aps.items()},
        )
        for place, column in enumerate(columns)
    ]
    notes = [f"Annotated labels that the model lacks are left out: {some_of(unknown)}."] * bool(unknown)
    notes += notes_on_reuse([image.path for image in known.images], design.images)
    failures = list(dict.fromkeys(failures))
    return PeopleEvaluation(
        chosen.name, len(known.images), failures, notes, known.files, len(known.people), labels, parts
    )


def _unknown_labels(known: PeopleSet, design: Design) -> list[str]:
    actions = {action for person in known.people for action in person.actions or ()}
    attributes = {attribute for person in known.people for attribute in person.attributes}
    pairs = (
        (actions, set(map(label_key, design.actions))),
        (attributes, set(map(label_key, design.attributes))),
    )
    return [
        quoted(label) for labels, keys in pairs for label in sorted(labels) if label_key(label) not in keys
    ]


def _run(
    observer: Observer,
    images: Sequence[LabelledImage],
    settings: Settings,
    failures: list[str],
    *,
    given: bool,
) -> _Found:
    jobs = [(image.path, given_boxes(image.boxes if given else None)) for image in images]
    return [result.people if result else None for result in results_of(observer, jobs, settings, failures)]


def _scores(people: Sequence[Person | None], labels: int) -> Boxes:
    rows = [[*p.actions.values(), *p.attributes.values()] if p else [np.nan] * labels for p in people]
    return np.array(rows, np.float64).reshape(len(people), labels)


def _detected_aps(
    images: Sequence[LabelledImage], found: _Found, truth: Boxes, columns: list[int]
) -> dict[str, list[float]]:
    people, owners, overlaps, first = list[Person](), list[int](), list[float](), 0
    for image, own in zip(images, found, strict=True):
        places, best = owners_of(np.array([person.box for person in own or ()]).reshape(-1, 4), image.boxes)
        people += own or ()
        owners += np.where(places < 0, -1, first + places).tolist()
        overlaps += best.tolist()
        first += len(image.people)
    closest = {owners[row]: people[row] for row in np.argsort(overlaps)}
    matched = _scores([closest.get(row) for row in range(len(truth))], truth.shape[1])
    ranks = _scores(people, truth.shape[1]) * np.array([person.score for person in people])[:, None]
    return {
        "matched": [label_ap(matched[:, c], truth[:, c]) for c in columns],
        "detected": [detection_ap(ranks[:, c], np.array(owners, np.intp), truth[:, c]) for c in columns],
    }


def _part_scores(known: PeopleSet, found: Sequence[Person | None]) -> Iterator[PartScore]:
    pairs = [(part_boxes(p), own) for p, own in zip(known.people, found, strict=True) if p.joints is not None]
    for part, name in enumerate(PARTS):
        answers = [(true[part], own) for true, own in pairs if own and own.parts[name]]
        overlaps = np.nan_to_num([iou(true, np.array(own.parts[name])) for true, own in answers])
        if positives := sum(not np.isnan(true[part, 0]) for true, _ in pairs):
            ap = average_precision(
                [own.part_scores[name] for _, own in answers], overlaps >= MATCH_IOU, positives
            )
            yield PartScore(name, positives, ap, float(overlaps.sum() / positives))
