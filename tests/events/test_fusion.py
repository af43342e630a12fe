"""The SVMs and their fusion, on made-up vectors."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.svm import LinearSVC
from torch.nn.functional import normalize

from kinelens_export.events.course import Course
from kinelens_export.events.fitting import fit_head
from kinelens_export.events.head import Term
from kinelens_export.events.streams import Stream
from kinelens_export.events.svm import applied, fit_svm

LABELS = 4
CENTRES = torch.randn(2, LABELS, 24, generator=torch.Generator().manual_seed(0))


def course(count):
    rows = torch.arange(count * LABELS)
    folds = rows // LABELS % 5 if count > 1 else torch.full_like(rows, -1)
    return Course([], [], list("abcd"), rows % LABELS, folds, [])


def stream(role, strength, truth, seed=0):
    side = role == "scene"
    noise = torch.randn(1, len(truth), 24, generator=torch.Generator().manual_seed(2 * seed + side + 1))
    return Stream(
        role,
        None,
        vectors={Term(role, 24, None): normalize(strength * CENTRES[int(side)][truth] + noise, dim=2)},
    )


def accuracy(head, strengths):
    truth = course(300).truth
    inputs = [next(iter(stream(t.role, strengths[t.role], truth, 9).vectors.values()))[0] for t in head.terms]
    return float((head(*inputs)[0].argmax(dim=1) == truth).float().mean())


def fitted(strengths, count=40, fusion="learned"):
    own = course(count)
    streams = [stream(role, strength, own.truth) for role, strength in strengths.items()]
    return fit_head(streams, own, "frozen", fusion, lambda _: None)[0]


@pytest.mark.parametrize("weak", ["scene", "object"])
def test_a_useless_stream_is_left_out_where_concatenation_would_lose(weak):
    strengths = {"scene": 0.45, "object": 0.45, weak: 0}
    learned, equal = fitted(strengths), fitted(strengths, fusion="equal")
    assert [term.role for term in learned.terms] == [role for role in strengths if role != weak]
    assert len(equal.terms) == 2
    assert accuracy(learned, strengths) > accuracy(equal, strengths)


def test_two_good_streams_beat_either():
    strengths = {"scene": 0.35, "object": 0.35}
    alone = max(accuracy(fitted({role: 0.35}), strengths) for role in strengths)
    assert accuracy(fitted(strengths), strengths) > alone + 0.05


def test_good_names_help_one_example_and_misleading_ones_are_overruled_by_many():
    def with_names(count, centres):
        names = torch.vstack([20 * normalize(centres, dim=1).T, torch.zeros(LABELS)])
        named = replace(stream("scene", 0.5, course(count).truth), names=names)
        return accuracy(fit_head([named], course(count), "frozen", "learned", print)[0], {"scene": 0.5})

    without = {count: accuracy(fitted({"scene": 0.5}, count), {"scene": 0.5}) for count in (1, 40)}
    assert with_names(1, CENTRES[1]) > without[1] + 0.15
    assert with_names(40, CENTRES[1].roll(1, 0)) > without[40] - 0.01


@pytest.mark.parametrize(("labels", "width"), [(2, 10), (3, 10), (3, 500)])
def test_the_svm_is_scikit_learns_on_centred_and_scaled_vectors(labels, width):
    truth, vectors = (
        torch.arange(30) % labels,
        torch.randn(2, 30, width, generator=torch.Generator().manual_seed(0)),
    )
    vectors[:, :, 0] += 2 * truth
    weights = fit_svm(vectors[:1], truth, torch.full((30,), -1), [0]).weights
    mean = vectors[0].mean(dim=0)
    rows = ((vectors - mean) / (vectors[0] - mean).square().sum(dim=1).mean().sqrt()).numpy()
    theirs = LinearSVC(C=0.25).fit(rows[0], truth).decision_function(rows[1])
    np.testing.assert_allclose(applied(weights, vectors[1])[:, -1], theirs.reshape(30, -1)[:, -1], atol=0.01)


def test_the_papers_late_fusion_adds_the_two_softmax_outputs():
    own = course(5)
    streams = [
        replace(stream(role, 1, own.truth), softmax=torch.randn(25, LABELS)) for role in ("scene", "object")
    ]
    vectors = [next(iter(one.vectors.values()))[0] for one in streams]
    wanted = sum(applied(s.softmax, v).softmax(dim=1) for s, v in zip(streams, vectors, strict=True)) / 2
    head, _ = fit_head(streams, own, "softmax", "equal", print)
    torch.testing.assert_close(head(*vectors)[0].softmax(dim=1), wanted)
