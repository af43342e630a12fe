import itertools
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kinelens.evaluation.locate.labels import Event
from kinelens.evaluation.locate.matching import match_thumos
from kinelens.evaluation.locate.metrics import best_ious, matches, mean_average_precision
from kinelens.evaluation.locate.overlaps import overlaps
from kinelens.evaluation.locate.proposals import area_under, average_recalls
from tests.evaluation import naive

SEEDED = settings(derandomize=True, max_examples=80, deadline=None, database=None)
# A coarse grid gives ties, shared ends, events of no length and IoUs that sit on a threshold.
EVENTS = st.lists(
    st.builds(
        lambda video, label, start, length, score: Event(
            video, label, start / 10, (start + length) / 10, score
        ),
        *(
            st.sampled_from("ab"),
            st.sampled_from("xy"),
            st.integers(0, 8),
            st.integers(0, 6),
            st.integers(0, 4),
        ),
    ),
    max_size=25,
)


@SEEDED
@given(EVENTS, EVENTS, st.sampled_from([0.1, 0.25, 0.5, 1.0]))
def test_matches_and_map_are_the_naive_ones(found, truth, tiou):
    assert matches(found, truth, tiou).tolist() == naive.matches(found, truth, tiou)
    aps = [naive.average_precision(found, truth, tiou, label) for label in {event.label for event in truth}]
    assert mean_average_precision(found, truth, [tiou]) == [pytest.approx(np.mean(aps or 0))]


@SEEDED
@given(EVENTS, EVENTS)
def test_best_ious_are_the_naive_ones(found, truth):
    assert best_ious(found, truth) == [
        max((naive.iou(a, b) for b in truth if a[:2] == b[:2]), default=0) for a in found
    ]


def test_a_long_video_costs_only_its_overlaps():
    truth = [Event("day", "x", 10 * n, 10 * n + 5) for n in range(3600)]
    found = [Event("day", "x", 10 * n + shift, 10 * n + 5, -shift) for n in range(3600) for shift in (0, 1)]
    assert len(overlaps(found, truth).iou) == len(found)
    assert mean_average_precision(found, truth, [0.5, 0.95]) == [1, 1]


@pytest.mark.parametrize("most_proposals", [8, 400])
def test_average_recall_is_the_naive_one_under_and_over_the_budget(most_proposals):
    chance = random.Random(most_proposals)

    def some(video, count):
        starts = [chance.uniform(0, 30) for _ in range(count)]
        return [
            Event(video, chance.choice("xy"), s, s + chance.uniform(2, 9), chance.random()) for s in starts
        ]

    truth = [event for video in "abcd" for event in some(video, 4)]
    found = [event for video in "abce" for event in some(video, chance.randint(2, most_proposals))]
    found += some("a", most_proposals)
    curve = list(naive.recall_curve(found, truth, [0.3, 0.5, 0.7]))
    recalls = average_recalls(found, truth, [0.3, 0.5, 0.7])
    np.testing.assert_allclose(list(enumerate(recalls, 1)), curve)
    area = sum((x1 - x0) * (y0 + y1) / 2 for (x0, y0), (x1, y1) in itertools.pairwise(curve))
    assert 0 < area_under(recalls) == pytest.approx(area / curve[-1][0])


def test_perfect_proposals_have_an_auc_of_99():
    truth = [Event("a", "x", 0, 1)]
    assert area_under(average_recalls(truth, truth, [0.5])) == pytest.approx(0.99)
    assert area_under(average_recalls([], truth, [0.5])) == 0


def test_thumos_prefers_overlap_to_score_and_forgives_ambiguous_stretches():
    truth = [Event("a", "x", 0, 10), Event("a", "x", 40, 44)]
    found = [Event("a", "x", *row) for row in [(0, 8, 0.9), (0, 9, 0.5), (20, 22, 0.4), (40, 42, 0.3)]]
    matching = match_thumos(found, truth, [0.5], [Event("a", "", 21, 30)])
    assert matching.right.tolist() == [[False, True, False, False]]
    assert matching.wrong.tolist() == [[True, False, False, True]]
