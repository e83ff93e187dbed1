import subprocess
import sys
from fractions import Fraction
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn

from scaling.core.errors import (
    DataValueError,
    InsufficientDataError,
)
from scaling.roc import Metric, roc_curve

INF = np.inf
METRICS = [
    *("AUC", "AP", "balanced_accuracy", "EER", "pAUC@35-80%TNR", "McClish@60%TPR"),
    *("TNR@70%TPR", "TPR@90%TNR", "TNR@100%TPR", "TPR@100%TNR", "TNR@0%TPR", "TPR@0%TNR"),
    *("F1", "FPR@95%TPR", "precision@0%recall", "precision@100%recall", "precision@60%recall"),
    *("recall@0%precision", "recall@100%precision", "FNR@70%precision"),
]


def build_curve(positives, negatives, dtype=None):
    labels = [1] * len(positives) + [0] * len(negatives)
    return roc_curve(labels, np.array([*positives, *negatives], dtype))


@st.composite
def generate_examples(draw, values=(-INF, -1.5, 0.0, 1e-300, 1.0, 2.0, 7.0, INF)):
    scores = st.sampled_from(values) | st.floats(-9, 9)
    rows = draw(st.lists(st.tuples(st.booleans(), scores, st.integers(0, 4)), max_size=25))
    rows += [(label, draw(scores), draw(st.integers(1, 4))) for label in (True, False)]
    return tuple(map(np.array, zip(*rows, strict=True)))


@pytest.mark.parametrize(
    ("positives", "negatives", "dtype", "name", "expected"),
    [
        ([40, 60], [20, 30], "float32", "AUC", 1),
        ([3e-12, 4e-12], [1e-12, 2e-12], None, "AUC", 1),
        ([2**60 + 1], [2**60], None, "AUC", 1),
        ([INF, 1], [INF, -INF], None, "AUC", 5 / 8),
        ([1, 3], [2, 4], None, "AUC", 1 / 4),
        ([2, 4, 6], [1, 3, 5, 7], None, "TNR@95%TPR", 1 / 4),
        ([2, 1], [1, 0], None, "TNR@75%TPR", 1 / 2),
        ([1.0, 0.6], [1.0, 0.2], None, "AUC", 5 / 8),
        ([4, 2], [3, 1], None, "pAUC@50%TNR", 1 / 4),
        ([4, 2], [3, 1], None, "McClish@50%TNR", 2 / 3),
        (range(10), [0.5], None, "TNR@90%TPR", 1),
    ],
)
def test_extreme_and_tied_scores_give_exact_values(positives, negatives, dtype, name, expected):
    assert build_curve(positives, negatives, dtype).metric(name) == pytest.approx(
        expected, abs=1e-15
    )


def test_ties_ignore_row_order():
    for rows in permutations([(1, 2), (1, 1), (0, 1), (0, 0)]):
        curve = roc_curve(*zip(*rows, strict=True))
        assert (curve.metric("AUC"), curve.metric("AP")) == pytest.approx((7 / 8, 5 / 6))


def test_counts_do_not_overflow():
    result = build_curve([1, 3] * 50_000, [0, 2] * 50_000).delong()
    assert (result.auc, result.variance) == pytest.approx((3 / 4, 1 / (8 * 99_999)), rel=1e-12)


def test_operating_point_is_a_real_threshold():
    point = build_curve([2, 4, 6], [1, 3, 5, 7]).operating_point("TNR@95%TPR")
    assert (point.threshold, point.tpr, point.tnr) == (2, 1, 1 / 4)


@pytest.mark.parametrize(
    ("arguments", "error_type", "pattern"),
    [
        (([1, 1], [0.2, 0.7]), InsufficientDataError, "negative"),
        (([], []), InsufficientDataError, "positive"),
        (([1, 1, 0], [1, np.nan, 0]), DataValueError, "row 1"),
        (([1, 0], [1, None]), DataValueError, "row 1"),
        (([1, 0], ["1", "high"]), DataValueError, "row 1 .* 'high'"),
        (([1, 0], [1, 2, 3]), DataValueError, "2 .* 3 scores"),
        (([1, 0], [[0.1, 0.9], [0.8, 0.2]]), DataValueError, r"\[:, 1\]"),
        (([1, 0], [1j, 2]), DataValueError, "complex"),
        (([1, 0], [1, 0], [1, -1]), DataValueError, "weight in row 1"),
        (([1, 0], [1, 0], [0, 1]), InsufficientDataError, "positive.*weight"),
    ],
)
def test_invalid_input_raises_with_the_offending_value(arguments, error_type, pattern):
    with pytest.raises(error_type, match=pattern):
        roc_curve(*arguments)


@given(generate_examples(), st.integers(0, 100))
def test_metrics_match_brute_force(data, percent):
    labels, scores, weights = data
    curve = roc_curve(labels, scores, weights)
    positives, negatives = (np.repeat(scores[side], weights[side]) for side in (labels, ~labels))
    vertices = [(Fraction(0), Fraction(1))] + [
        (
            Fraction(int(sum(positives >= t)), len(positives)),
            Fraction(int(sum(negatives < t)), len(negatives)),
        )
        for t in np.unique([*positives, *negatives])[::-1]
    ]
    tpr, tnr = np.array(vertices, float).T
    level = Fraction(percent, 100)
    expected = {
        "AUC": np.mean((positives[:, None] > negatives) + (positives[:, None] == negatives) / 2),
        "balanced_accuracy": max(tpr + tnr) / 2,
        "EER": 1 - np.interp(0, tpr - tnr, tpr),
        f"TNR@{percent}%TPR": max(n for p, n in vertices if p >= level),
        f"TPR@{percent}%TNR": max(p for p, n in vertices if n >= level),
    }
    np.testing.assert_allclose([curve.tpr, curve.tnr], [tpr, tnr], atol=1e-12)
    for candidate in (curve, build_curve(positives, negatives)):
        for name, value in expected.items():
            assert candidate.metric(name) == pytest.approx(float(value), abs=1e-12), name
            if name != "AUC":
                point = candidate.operating_point(name)
                assert (point.tp, point.fp) == (
                    sum(positives >= point.threshold),
                    sum(negatives >= point.threshold),
                )


@given(generate_examples(values=(0.0, 1.0, 2.0)), st.integers(1, 99))
def test_areas_match_scikit_learn(data, percent):
    labels, scores, weights = data
    weights = weights / 7
    curve = roc_curve(labels, scores, weights)
    options = {"sample_weight": weights, "max_fpr": 1 - percent / 100}
    rebalanced = weights / np.where(labels, 9 * weights[labels].sum(), weights[~labels].sum())
    pairs = [
        (
            curve.metric("AP"),
            sklearn.average_precision_score(labels, scores, sample_weight=weights),
        ),
        (
            curve.at_prevalence(0.1).metric("AP"),
            sklearn.average_precision_score(labels, scores, sample_weight=rebalanced),
        ),
        (curve.metric(f"McClish@{percent}%TNR"), sklearn.roc_auc_score(labels, scores, **options)),
        (
            curve.metric(f"McClish@{percent}%TPR"),
            sklearn.roc_auc_score(~labels, -scores, **options),
        ),
    ]
    np.testing.assert_allclose(*zip(*pairs, strict=True), atol=1e-9)


@given(generate_examples(), st.integers(0, 100), st.sampled_from([None, Fraction(1, 10)]))
def test_metrics_of_precision_against_brute_force(data, percent, fixed_prevalence):
    labels, scores, weights = data
    positives, negatives = (np.repeat(scores[side], weights[side]) for side in (labels, ~labels))
    prevalence = fixed_prevalence or Fraction(len(positives), len(positives) + len(negatives))
    level = Fraction(percent, 100)

    def compute_recall_and_precision(threshold):
        tpr, fpr = (
            Fraction(int(sum(side >= threshold)), len(side)) for side in (positives, negatives)
        )
        return tpr, prevalence * tpr / (prevalence * tpr + (1 - prevalence) * fpr)

    points = [
        compute_recall_and_precision(threshold) for threshold in np.unique([*positives, *negatives])
    ]
    expected = {
        "F1": max(2 * r * p / (r + p) for r, p in points if r),
        f"precision@{percent}%recall": max(p for r, p in points if r >= level),
        f"recall@{percent}%precision": max([0, *(r for r, p in points if p >= level)]),
    }
    for curve in (roc_curve(labels, scores, weights / 7), build_curve(positives, negatives)):
        curve = curve.at_prevalence(float(fixed_prevalence)) if fixed_prevalence else curve
        for name, value in expected.items():
            assert curve.metric(name) == pytest.approx(float(value), abs=1e-12), name


@pytest.mark.parametrize("decimals", [1, 6])
@pytest.mark.parametrize("weighted", [False, True])
def test_metrics_of_precision_against_scikit_learn(sample_binormal, decimals, weighted):
    labels, scores = sample_binormal(20_000, 50_000)
    scores = scores.round(decimals)
    weights = 1 + np.arange(70_000) % 7 / 3 if weighted else None
    curve = roc_curve(labels, scores, weights)
    p, r, _ = sklearn.precision_recall_curve(labels, scores, sample_weight=weights)
    assert curve.metric("F1") == pytest.approx(max(2 * p * r / (p + r)), abs=1e-10)
    assert curve.metric("precision@80%recall") == pytest.approx(max(p[r >= 0.8]), abs=1e-10)
    assert curve.metric("recall@90%precision") == pytest.approx(max(r[p >= 0.9]), abs=1e-10)


@given(generate_examples())
def test_delong_against_all_pairs(data):
    labels, scores, _ = (np.tile(column, 2) for column in data)
    positives, negatives = scores[labels][:, None], scores[~labels]
    wins = (positives > negatives) + (positives == negatives) / 2
    expected = wins.mean(1).var(ddof=1) / len(positives) + wins.mean(0).var(ddof=1) / len(negatives)
    for weights in (None, np.full(len(labels), 0.3)):
        assert roc_curve(labels, scores, weights).delong().variance == pytest.approx(expected)


@given(generate_examples(), st.booleans(), st.sampled_from([1, 2, 3, 7, 100]))
def test_interval_contains_the_value_and_lies_in_the_metric_range(data, weighted, cluster_count):
    curve = roc_curve(*data[: 2 + weighted], groups=np.arange(len(data[0])) % cluster_count)
    for metric in map(Metric.parse, METRICS):
        low, high = curve.interval(metric)
        assert (
            metric.min_value - 1e-12
            <= low
            <= curve.metric(metric)
            <= high
            <= metric.max_value + 1e-12
        )


@pytest.mark.parametrize("decimals", [1, 4])
def test_ties_across_blocks(sample_binormal, decimals):
    labels, scores = sample_binormal(70_000, 40_000)
    scores = scores.round(decimals)
    curve = roc_curve(labels, scores)
    assert curve.metric("AUC") == pytest.approx(sklearn.roc_auc_score(labels, scores), abs=1e-12)
    assert curve.metric("AP") == pytest.approx(sklearn.average_precision_score(labels, scores))
    assert curve.metric("balanced_accuracy") == pytest.approx(max(curve.tpr + curve.tnr) / 2)
    weighted = roc_curve(labels, scores, np.ones(len(labels)))
    assert curve.delong().variance == pytest.approx(weighted.delong().variance, rel=1e-9)


def test_confusion_matrix_against_scikit_learn(sample_binormal):
    labels, scores = sample_binormal(80, 200)
    point = roc_curve(labels, scores).at_threshold(0.7)
    predictions = scores >= 0.7
    counts = sklearn.confusion_matrix(labels, predictions).ravel().tolist()
    assert [point.tn, point.fp, point.fn, point.tp] == counts
    assert point.precision == pytest.approx(sklearn.precision_score(labels, predictions))
    assert point.npv == pytest.approx(sklearn.precision_score(~labels, ~predictions))
    assert point.accuracy == pytest.approx(sklearn.accuracy_score(labels, predictions))
    assert point.f1 == pytest.approx(sklearn.f1_score(labels, predictions))


def test_threshold_compares_as_numpy_does():
    assert build_curve([0.7], [0.1], "float32").at_threshold(0.7).tpr == 1
    assert build_curve([100], [1], "int8").at_threshold(1000).tpr == 0


def test_array_types_give_equal_results_and_are_not_mutated():
    jnp = pytest.importorskip("jax.numpy")
    labels, scores = [1, 0, 1, 0], [2.0, 1.0, 1.0, 0.0]
    for wrap in (np.array, pd.Series, jnp.array, lambda values: jnp.array(values, jnp.bfloat16)):
        wrapped_scores = wrap(scores)
        assert roc_curve(wrap(labels), wrapped_scores).metric("AUC") == 7 / 8
        assert list(wrapped_scores) == scores


def test_thinning_keeps_real_vertices_and_both_tails(sample_binormal):
    curve = roc_curve(*sample_binormal(60_000, 60_000, separation=3))
    thinned = curve.thinned()
    assert 120 < len(thinned.tpr) < 170
    assert set(zip(thinned.tpr, thinned.tnr, strict=True)) <= set(
        zip(curve.tpr, curve.tnr, strict=True)
    )
    for name in ("TNR@99.9%TPR", "TPR@99.9%TNR"):
        assert thinned.metric(name) == pytest.approx(curve.metric(name), abs=0.015)
    for name in ("AUC", "AP"):
        assert thinned.metric(name) == pytest.approx(curve.metric(name), abs=3e-4)


@given(generate_examples())
def test_thinning_a_small_curve_preserves_its_metrics(data):
    curve = roc_curve(*data)
    for name in ("AUC", "EER", "pAUC@35-80%TNR", "McClish@60%TPR"):
        assert curve.thinned().metric(name) == pytest.approx(curve.metric(name), abs=1e-12)


def test_import_loads_no_large_dependency():
    code = "import sys, scaling.roc; print({'jax', 'pandas', 'scipy', 'altair'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
