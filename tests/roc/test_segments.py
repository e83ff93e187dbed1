import numpy as np
import pandas as pd
import pytest
from scipy import stats

from scaling.roc import by_segment, pool_segments, roc_curve


def test_rates_use_the_threshold_of_the_overall_curve(sample_binormal):
    labels, scores = sample_binormal(3_000, 6_000)
    regions = np.array(["north", "south", "south"] * 3_000)
    result = by_segment(labels, scores, regions, ["AUC", "recall@5%FPR"])
    assert result.point == roc_curve(labels, scores).operating_point("TPR@95%TNR")
    assert list(result.segments) == ["south", "north"]
    for name, segment in result.segments.items():
        segment_labels = labels[regions == name]
        segment_scores = scores[regions == name]
        for rate, is_correct in (
            (segment.tpr, segment_scores[segment_labels] >= result.threshold),
            (segment.tnr, segment_scores[~segment_labels] < result.threshold),
        ):
            wilson = stats.binomtest(is_correct.sum(), len(is_correct)).proportion_ci(
                method="wilsoncc"
            )
            assert rate == pytest.approx((is_correct.mean(), *wilson))
        segment_curve = roc_curve(segment_labels, segment_scores)
        assert segment.metrics["recall@5%FPR"] == (
            segment_curve.metric("TPR@95%TNR"),
            *segment_curve.interval("TPR@95%TNR"),
        )


def test_shifted_segment_lags_in_one_rate_and_a_weak_one_in_its_curve(sample_binormal):
    labels, scores = sample_binormal(8_000, 8_000)
    segments = np.arange(16_000) % 20
    scores += 0.8 * (segments == 3) - 0.8 * (segments == 7) * labels
    result = by_segment(labels, scores, segments, ["AUC", "EER"], threshold=1)
    assert result.lagging == {"3": ("TNR",), "7": ("TPR", "AUC", "EER")}


def test_false_positive_rate_of_the_lag_test_is_bounded(sample_binormal):
    results = [by_segment(*sample_binormal(600, 600), np.arange(1_200) % 12) for _ in range(60)]
    assert sum(bool(result.lagging) for result in results) <= 4


def test_different_prevalences_cause_no_lag_in_auc():
    rng = np.random.default_rng(0)
    is_high_risk = rng.random(20_000) < 0.5
    labels = rng.random(20_000) < np.where(is_high_risk, 0.8, 0.2)
    result = by_segment(labels, rng.normal(size=20_000) + labels + 3 * is_high_risk, is_high_risk)
    assert not any("AUC" in lags for lags in result.lagging.values())


@pytest.mark.parametrize("wrap", [list, pd.Series, pd.Categorical])
def test_small_segments_are_pooled_and_missing_ones_named(wrap):
    segments = ["a"] * 40 + [None] * 20 + ["b"] * 18 + ["c"] * 2
    assignment = pool_segments([0, 1] * 40, wrap(segments))
    assert (assignment.names, assignment.pooled) == (
        ("a", "(missing)", "(small segments)"),
        ("b", "c"),
    )
    assert assignment.group_row_indices()["(small segments)"].tolist() == list(range(60, 80))


def test_pool_of_one_class_still_has_its_rate():
    labels, segments = [0, 1] * 20 + [0] * 4, [1.0] * 40 + [2.0] * 4
    result = by_segment(labels, [*labels[:-1], 1], segments, threshold=1)
    pool = result["(small segments)"]
    assert (result.pooled, pool.curve, pool.tpr, pool.tnr.value) == (("2",), None, None, 0.75)


def test_clusters_widen_a_segments_intervals(sample_binormal):
    labels, scores = (np.repeat(column, 10) for column in sample_binormal(200, 200))
    groups = np.arange(4_000) // 10
    duplicated = by_segment(labels, scores, groups % 2, groups=groups, threshold=1)["0"]
    original = by_segment(labels[::10], scores[::10], groups[::10] % 2, threshold=1)["0"]
    assert duplicated.tpr == pytest.approx(original.tpr, abs=0.005)
    assert duplicated.metrics["AUC"] == pytest.approx(original.metrics["AUC"], abs=0.005)
