"""Against the MIT benchmark's definitions written out naively, and against scipy and scikit-learn."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, ndimage, stats
from sklearn.metrics import roc_auc_score

from kinelens.evaluation.saliency.metrics import measure
from kinelens.evaluation.saliency.truth import Truth

SHAPE = (30, 40)


def case(seed):
    chance = np.random.default_rng(seed)
    predicted = ndimage.gaussian_filter(chance.random(SHAPE), 3) ** 8
    drawn = chance.choice(predicted.size, 60, p=(predicted / predicted.sum()).ravel())
    fixated = np.isin(np.arange(predicted.size), drawn).reshape(SHAPE)
    fractions = (np.column_stack(np.unravel_index(drawn, SHAPE))[:, ::-1] + 0.5) / SHAPE[::-1]
    return predicted, fixated, Truth(fractions, ndimage.gaussian_filter(fixated.astype(np.float32), 2))


def unit(values):
    return (values - values.min()) / (values.max() - values.min())


def stepped(positives, negatives):
    """What infinitely many draws of negatives average to."""
    thresholds = np.arange(11)[::-1] * 0.1
    hits, alarms = ([0, *((own >= t).mean() for t in thresholds), 1] for own in (positives, negatives))
    return integrate.trapezoid(hits, alarms)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_every_metric_matches_its_reference(seed):
    (predicted, fixated, truth), others = case(seed), [case(seed + n) for n in (1, 2, 3)]
    figures = measure(predicted, truth, [other.fixations for *_, other in others], 0)
    density, scaled, count = truth.density.astype(np.float64), unit(predicted), fixated.sum()
    hits, alarms = [0], [0]
    for rank, threshold in enumerate(np.sort(scaled[fixated])[::-1], 1):
        hits.append(rank / count)
        alarms.append(((scaled >= threshold).sum() - rank) / (scaled.size - count))
    assert figures["auc_judd"] == pytest.approx(integrate.trapezoid([*hits, 1], [*alarms, 1]), abs=1e-4)
    assert figures["auc_judd"] == pytest.approx(roc_auc_score(fixated.ravel(), predicted.ravel()), abs=0.02)
    assert figures["auc_borji"] == pytest.approx(stepped(scaled[fixated], scaled), abs=0.012)
    elsewhere = np.any([marks for _, marks, _ in others], axis=0)
    assert figures["sauc"] == pytest.approx(stepped(scaled[fixated], scaled[elsewhere]), abs=0.012)
    assert figures["nss"] == pytest.approx(stats.zscore(predicted, axis=None, ddof=1)[fixated].mean())
    assert figures["cc"] == pytest.approx(stats.pearsonr(predicted.ravel(), density.ravel())[0])
    assert figures["kl"] == pytest.approx(stats.entropy(density.ravel(), predicted.ravel()), abs=1e-6)
    shares = [unit(own) / unit(own).sum() for own in (predicted, density)]
    assert figures["sim"] == pytest.approx(1 - np.abs(shares[0] - shares[1]).sum() / 2)


def test_a_flat_map_scores_as_chance_and_the_truth_as_perfect():
    _, _, truth = case(0)
    flat, perfect = (
        measure(own, truth, [case(1)[2].fixations], 0) for own in (np.zeros(SHAPE), truth.density)
    )
    assert (flat["cc"], flat["nss"], flat["auc_borji"], flat["sauc"]) == (0, 0, 0.5, 0.5)
    assert flat["auc_judd"] == pytest.approx(0.5, abs=0.12) and np.isfinite(flat["kl"])
    assert (perfect["cc"], perfect["sim"], perfect["kl"]) == pytest.approx((1, 1, 0), abs=1e-9)


def test_a_density_alone_gives_three_metrics():
    predicted, _, truth = case(0)
    assert list(measure(predicted, truth._replace(fixations=None), [], 0)) == ["cc", "sim", "kl"]
