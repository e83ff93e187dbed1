import numpy as np
import pytest
from scipy import stats

from scaling.core.errors import (
    ParameterError,
)
from scaling.roc import Metric, roc_curve
from scaling.roc.intervals import compute_critical_value, compute_wilson_interval

NORMAL = stats.norm()


def compute_coverage(curves, name, truth):
    return np.mean(
        [low <= truth <= high for low, high in (curve.interval(name) for curve in curves)]
    )


def test_perfect_separation_of_a_small_sample_has_wide_intervals():
    curve = roc_curve([1] * 7 + [0] * 3, [*range(11, 18), 1, 2, 3])
    assert curve.metric("AUC") == 1
    for name in ("AUC", "AP", "balanced_accuracy", "TNR@90%TPR", "McClish@90%TNR"):
        low, high = curve.interval(name)
        assert low < 0.8
        assert high == 1


def test_wilson_against_scipy():
    for success_count in (0, 3, 40):
        expected = stats.binomtest(success_count, 40).proportion_ci(method="wilsoncc")
        assert tuple(
            compute_wilson_interval(success_count / 40, 40, compute_critical_value(0.95))
        ) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["TNR@99%TPR", "TPR@99%TNR"])
@pytest.mark.parametrize("size", [100, 1_000])
def test_tail_intervals_cover(sample_binormal, name, size):
    curves = (roc_curve(*sample_binormal(size, size)) for _ in range(300))
    assert compute_coverage(curves, name, NORMAL.cdf(2 + NORMAL.ppf(0.01))) >= 0.93


def test_tail_intervals_cover_where_a_tie_nearly_meets_the_constraint(sample_binormal):
    edge = 2 + NORMAL.ppf(0.0101)
    samples = (sample_binormal(1_000, 1_000) for _ in range(300))
    curves = (roc_curve(labels, np.floor(scores - edge)) for labels, scores in samples)
    assert compute_coverage(curves, "TNR@99%TPR", NORMAL.cdf(edge - 1)) >= 0.93


def test_weighted_intervals_cover(sample_binormal):
    """Low scores are subsampled, and weighted up again."""
    rng = np.random.default_rng(1)
    curves = []
    for _ in range(200):
        labels, scores = sample_binormal(2_000, 2_000)
        weights = np.where(scores < 1, 8, 1)
        is_sampled = rng.random(len(labels)) < 1 / weights
        curves.append(roc_curve(labels[is_sampled], scores[is_sampled], weights[is_sampled]))
    assert compute_coverage(curves, "AUC", NORMAL.cdf(2**0.5)) >= 0.92
    assert compute_coverage(curves, "TNR@95%TPR", NORMAL.cdf(2 + NORMAL.ppf(0.05))) >= 0.92


def test_intervals_are_invariant_to_the_scale_of_weights(sample_binormal):
    labels, scores = sample_binormal(300, 300)
    unweighted = roc_curve(labels, scores)
    weighted = roc_curve(labels, scores, np.full(600, 1e6 / 3))
    for name in ("AUC", "AP", "EER", "balanced_accuracy", "TNR@95%TPR", "pAUC@90%TPR"):
        assert tuple(weighted.interval(name)) == pytest.approx(
            tuple(unweighted.interval(name)), abs=1e-6
        )


@pytest.mark.parametrize("name", ["AP", "pAUC@70-90%TNR", "pAUC@80%TPR"])
def test_influence_predicts_the_effect_of_reweighting(sample_binormal, name):
    labels, scores = sample_binormal(3_000, 3_000, separation=1)
    order = np.lexsort((scores, ~labels))
    labels = labels[order]
    scores = scores[order]
    metric = Metric.parse(name)
    curve = roc_curve(labels, scores).at_prevalence(0.2)
    perturbations = 1e-4 * np.sin(scores + labels)
    influence = np.r_[
        metric.compute_influences(curve, True), metric.compute_influences(curve, False)
    ]
    perturbed_curve = roc_curve(labels, scores, 1 + perturbations).at_prevalence(0.2)
    change = perturbed_curve.metric(name) - curve.metric(name)
    assert influence @ perturbations / 3_000 == pytest.approx(change, rel=0.03)


@pytest.mark.parametrize("name", ["F1", "precision@80%recall", "recall@80%precision"])
def test_precision_intervals_have_nominal_coverage_and_bounded_width(name):
    rng = np.random.default_rng(0)
    thresholds = np.linspace(-5, 7, 4_001)
    truth = Metric.parse(name).of_curves(NORMAL.sf(thresholds - 2), NORMAL.cdf(thresholds), 0.3)
    curves = [roc_curve(y, rng.normal(2 * y)) for y in rng.random((200, 1_500)) < 0.3]
    low, high = np.transpose([curve.interval(name) for curve in curves])
    assert np.mean((low <= truth) & (truth <= high)) >= 0.93
    assert np.mean(high - low) < 1.5 * 3.92 * np.std([curve.metric(name) for curve in curves])


def test_interval_is_a_pair(sample_binormal):
    interval = roc_curve(*sample_binormal(50, 50)).interval("AUC")
    assert (interval[0], interval[-1], len(interval)) == (interval.low, interval.high, 2)
    assert np.array([interval, interval]).shape == (2, 2)


def test_level_outside_the_unit_interval_raises(sample_binormal):
    with pytest.raises(ParameterError, match="95"):
        roc_curve(*sample_binormal(5, 5)).interval("AUC", level=95)
