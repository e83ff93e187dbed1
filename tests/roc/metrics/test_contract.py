"""The contract of `Metric`, tested for every registered type."""

import numpy as np
import pytest
from scipy import stats

from scaling.roc import Curve, Metric, compare, roc_curve
from scaling.roc.metrics.base import METRIC_TYPES

METRIC_NAMES = [
    *(metric_type.names[0] for metric_type in METRIC_TYPES),
    "TPR@95%TNR",
    "pAUC@70-90%TPR",
    "FNR@80%precision",
]
pytestmark = pytest.mark.parametrize(
    "metric", [Metric.parse(n) for n in METRIC_NAMES], ids=METRIC_NAMES
)
THRESHOLDS = np.linspace(-5, 8, 2_001)


def test_batched_evaluation_matches_single_curves(metric):
    rng = np.random.default_rng(0)
    tpr, fpr = np.sort(rng.random((2, 3, 4, 9)).round(1))
    prevalences = rng.uniform(0.1, 0.9, (3, 4))
    expected = [Curve(tpr[i], 1 - fpr[i], prevalences[i]).metric(metric) for i in np.ndindex(3, 4)]
    assert metric.of_curves(tpr, 1 - fpr, prevalences).ravel() == pytest.approx(expected)


def test_value_is_invariant_to_collinear_vertices(metric):
    rng = np.random.default_rng(1)
    for _ in range(20):
        tpr, fpr = (np.r_[0, np.sort(rng.random(6) ** power).round(1), 1] for power in (0.4, 3))
        dense = [np.interp(np.arange(351) / 50, np.arange(8), rate) for rate in (tpr, fpr)]
        expected = metric.of_curves(dense[0], 1 - dense[1], 0.37)
        assert metric.of_curves(tpr, 1 - fpr, 0.37) == pytest.approx(expected, abs=1e-9)


def test_large_sample_interval_contains_the_true_value(metric, sample_binormal):
    truth = metric.of_curves(stats.norm.sf(THRESHOLDS - 2), stats.norm.cdf(THRESHOLDS), 0.25)
    low, high = roc_curve(*sample_binormal(20_000, 60_000)).interval(metric, 0.999)
    assert low < truth < high < low + 0.1


def test_range_and_direction(metric):
    perfect, chance = float(metric.of_curves([1], [1], 0.3)), metric.chance(0.3)
    assert perfect == pytest.approx(
        metric.max_value if metric.higher_is_better else metric.min_value
    )
    assert metric.min_value <= chance <= metric.max_value
    assert (perfect > chance) == metric.higher_is_better


def test_depends_on_prevalence_matches_behavior(metric, sample_binormal):
    curve = roc_curve(*sample_binormal(500, 500))
    changes = curve.metric(metric) != curve.at_prevalence(0.2).metric(metric)
    assert changes == metric.depends_on_prevalence


def test_paired_test_detects_a_better_model(metric, sample_binormal):
    labels, scores = sample_binormal(3_000, 3_000, separation=1.5)
    difference = compare(labels, {"a": scores + labels, "b": scores}).difference("a", "b", metric)
    assert difference.low < difference.value < difference.high
    assert (difference.low > 0) if metric.higher_is_better else (difference.high < 0)
    assert difference.p_value < 0.001
