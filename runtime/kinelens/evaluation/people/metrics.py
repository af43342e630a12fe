"""The truth about people as a table, and how detections are matched with it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kinelens.evaluation.people.labels import LabelledPerson
from kinelens.evaluation.ranking import average_precision
from kinelens.evaluation.spelling import label_key
from kinelens.tasks.people.boxes import Boxes, iou

MATCH_IOU = 0.5


def truth_table(people: Sequence[LabelledPerson], actions: Sequence[str], attributes: Sequence[str]) -> Boxes:
    """(people, labels): 1, 0, or NaN where it is unspecified."""
    table = np.full((len(people), len(actions) + len(attributes)), np.nan)
    spelled = {label for person in people for label in (*(person.actions or ()), *person.attributes)}
    keys = {label: label_key(label) for label in (*spelled, *actions, *attributes)}
    for row, person in zip(table, people, strict=True):
        if person.actions is not None:
            doing = {keys[action] for action in person.actions}
            row[: len(actions)] = [keys[action] in doing for action in actions]
        stated = {keys[attribute]: holds for attribute, holds in person.attributes.items()}
        row[len(actions) :] = [stated.get(keys[attribute], np.nan) for attribute in attributes]
    return table


def owners_of(found: Boxes, people: Boxes) -> tuple[NDArray[np.intp], Boxes]:
    """For each box, the person whom it overlaps most, or -1 if that is too little; and the overlap."""
    overlaps = np.hstack([np.zeros((len(found), 1)), iou(found[:, None], people)])
    best = overlaps.max(axis=1)
    return np.where(best >= MATCH_IOU, overlaps.argmax(axis=1) - 1, -1), best


def detection_ap(scores: Boxes, owners: NDArray[np.intp], truth: Boxes) -> float:
    """Only a person's best detection can be right. Those of someone who is unspecified do not count."""
    order = np.argsort(-scores, kind="stable")
    holds, is_first = np.append(truth, 0)[owners[order]], np.zeros(len(scores), bool)
    is_first[np.unique(owners[order], return_index=True)[1]] = True
    ranked = ~np.isnan(holds)
    return average_precision(scores[order][ranked], (is_first & (holds == 1))[ranked], int(np.nansum(truth)))
