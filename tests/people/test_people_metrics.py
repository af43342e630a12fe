import numpy as np
import pytest
from hypothesis import given, settings, strategies

from kinelens.evaluation.people.labels import LabelledImage, LabelledPerson
from kinelens.evaluation.people.metrics import truth_table
from kinelens.evaluation.people.scoring import _detected_aps
from kinelens.evaluation.ranking import average_precision, label_ap
from kinelens.results import Person


def naive_ap(scores, right, positives):
    """For each step of recall, the best precision of any threshold that reaches it."""
    points = [(right[scores >= least].sum(), right[scores >= least].mean()) for least in scores]
    return (
        sum(max((p for hits, p in points if hits >= n), default=0) for n in range(1, positives + 1))
        / positives
    )


@settings(max_examples=100, derandomize=True, deadline=None)
@given(strategies.lists(strategies.tuples(strategies.integers(0, 6), strategies.booleans()), max_size=20))
def test_ap_matches_a_naive_one_with_ties(rows):
    scores, right = np.array([row[0] for row in rows], float), np.array([row[1] for row in rows], bool)
    positives = int(right.sum()) + 1
    assert average_precision(scores, right, positives) == pytest.approx(naive_ap(scores, right, positives))


def test_unspecified_people_do_not_count_and_lost_ones_are_missed():
    assert label_ap(np.array([0.9, 0.8, 0.1]), np.array([np.nan, 1, 0])) == 1
    assert label_ap(np.array([np.nan, 0.8, 0.1]), np.array([1.0, 1, 0])) == 0.5


def test_detected_boxes_by_both_protocols():
    boxes = np.array([[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10], [60, 0, 70, 10.0]])
    doing = [frozenset(["Riding_A_Bike"]), frozenset(["ridingbike"]), None, frozenset(["riding bike"])]
    people = [LabelledPerson("", box, actions) for box, actions in zip(boxes, doing, strict=True)]
    found = [
        (boxes[2], 0.99),  # unspecified
        (boxes[0], 0.9),
        (boxes[0] + 1, 0.8),  # a second of the same person
        (boxes[0] + 100, 0.7),  # nobody
        (boxes[1], 0.6),
    ]
    detections = [Person(box.tolist(), 1, {}, {"riding bike": score}, {}, {}) for box, score in found]
    truth = truth_table(people, ["riding bike"], [])
    aps = _detected_aps([LabelledImage(("a",), "", people)], [detections], truth, [0])
    assert aps == {"matched": [pytest.approx(2 / 3)], "detected": [pytest.approx((1 + 2 / 4) / 3)]}
