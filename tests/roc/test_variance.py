import numpy as np
import pandas as pd
import pytest
from scipy import stats

from scaling.roc import compare, roc_curve
from scaling.roc.guarantee import DeclineReason, NoGuaranteeError

NORMAL = stats.norm()
GROUPS = np.arange(2_000) // 20
METRIC_NAMES = ["AUC", "AP", "pAUC@80%TNR", "EER", "balanced_accuracy", "TNR@90%TPR", "F1"]


def sample_clusters(rng, design="one label each"):
    """Sample 100 clusters of 20 rows, whose scores have a correlation of 0.7 within a cluster."""
    labels = GROUPS < 50 if design == "one label each" else rng.random(2_000) < 0.5
    shared = rng.standard_normal(100)[GROUPS] * (2 * labels - 1 if design == "hard or easy" else 1)
    return labels, 1.5 * labels + 0.7**0.5 * shared + 0.3**0.5 * rng.standard_normal(2_000)


@pytest.mark.parametrize("design", ["one label each", "high or low", "hard or easy"])
def test_clustered_intervals_have_nominal_coverage_and_bounded_width(design):
    rng = np.random.default_rng(0)
    curves = [roc_curve(*sample_clusters(rng, design), groups=GROUPS) for _ in range(200)]
    truths = {"AUC": NORMAL.cdf(1.5 / 2**0.5), "TNR@95%TPR": NORMAL.cdf(1.5 + NORMAL.ppf(0.05))}
    for name, truth in truths.items():
        low, high = np.transpose([curve.interval(name) for curve in curves])
        assert np.mean((low <= truth) & (truth <= high)) >= 0.92
        assert np.mean(high - low) < 1.4 * 3.92 * np.std([curve.metric(name) for curve in curves])


def test_clustered_paired_test_has_a_bounded_false_positive_rate():
    rng = np.random.default_rng(0)
    rejections = []
    for _ in range(100):
        (labels, a), (_, b) = sample_clusters(rng), sample_clusters(rng)
        models = compare(labels, {"a": a, "b": b}, groups=GROUPS)
        differences = [models.difference("a", "b", name) for name in ("AUC", "TPR@90%TNR")]
        rejections.append([not result.low <= 0 <= result.high for result in differences])
    assert (np.sum(rejections, axis=0) <= 8).all()


def test_groups_remove_spurious_crossings():
    rng = np.random.default_rng(0)
    groups = np.arange(20_000) // 100
    labels = groups < 100
    pairs = [{name: (labels + rng.normal(size=200)[groups]) for name in "ab"} for _ in range(5)]
    assert sum(bool(compare(labels, pair).crossings("a", "b")) for pair in pairs) >= 2
    assert not any(compare(labels, pair, groups=groups).crossings("a", "b") for pair in pairs)


def test_variance_of_auc_is_obuchowskis():
    labels = np.arange(2_000) % 2 == 0
    scores = sample_clusters(np.random.default_rng(0))[1].round(1) + labels
    pos, neg = scores[labels][:, None], scores[~labels]
    wins = (pos > neg) + (pos == neg) / 2
    a, b = ((wins.mean(axis) - wins.mean()).reshape(100, 10).sum(1) / 1_000 for axis in (1, 0))
    expected = 100 / 99 * (a @ a + b @ b + 2 * a @ b)
    assert roc_curve(labels, scores, groups=GROUPS).delong().variance == pytest.approx(expected)


@pytest.mark.parametrize("groups", [np.arange(400)[::-1] * 10**15, [None] * 400, [np.nan] * 400])
def test_singletons_are_independent_rows(sample_binormal, groups):
    labels, scores = sample_binormal(200, 200)
    ungrouped = roc_curve(labels, scores)
    grouped = roc_curve(labels, scores, groups=groups)
    assert [grouped.interval(name) for name in METRIC_NAMES] == [
        ungrouped.interval(name) for name in METRIC_NAMES
    ]
    assert grouped.guarantee("TNR@90%TPR") == ungrouped.guarantee("TNR@90%TPR")


def test_one_pair_among_singletons_changes_little(sample_binormal):
    labels, scores = sample_binormal(500, 500)
    ungrouped = roc_curve(labels, scores)
    grouped = roc_curve(labels, scores, groups=np.r_[1, 1:1_000])
    for name in METRIC_NAMES:
        assert np.ptp(grouped.interval(name)) == pytest.approx(
            np.ptp(ungrouped.interval(name)), rel=0.05
        )


@pytest.mark.parametrize("weighted", [False, True])
def test_duplicates_in_one_group_do_not_narrow_intervals(sample_binormal, weighted):
    labels, scores = sample_binormal(300, 200)
    weights = 1 + np.arange(500) % 3 * weighted
    original = roc_curve(labels, scores, weights)
    duplicated = roc_curve(
        *(np.tile(c, 6) for c in (labels, scores, weights)), groups=[*range(500)] * 6
    )
    assert duplicated.effective_sizes == pytest.approx(original.effective_sizes, rel=0.02)
    for name in METRIC_NAMES:
        assert np.ptp(duplicated.interval(name)) == pytest.approx(
            np.ptp(original.interval(name)), rel=0.15
        )


@pytest.mark.parametrize(
    "convert_ids",
    [
        lambda groups: [f"patient {group}" for group in groups],
        lambda groups: pd.Series(groups + 2**62, dtype="Int64"),
        lambda groups: (2 * groups - 99).astype(np.int8),
        lambda groups: groups.astype("datetime64[D]"),
        lambda groups: groups / 3,
    ],
)
def test_group_ids_can_have_any_dtype(convert_ids):
    labels, scores = sample_clusters(np.random.default_rng(0))
    expected = roc_curve(labels, scores, groups=GROUPS).interval("AUC")
    assert roc_curve(labels, scores, groups=convert_ids(GROUPS)).interval("AUC") == pytest.approx(
        expected
    )


def test_clusters_prevent_guarantees_and_a_single_cluster_gives_the_full_range():
    labels, scores = sample_clusters(np.random.default_rng(0))
    with pytest.raises(NoGuaranteeError) as error:
        roc_curve(labels, scores, groups=GROUPS).guarantee("TNR@90%TPR")
    assert error.value.reason is DeclineReason.CLUSTERS
    models = compare(labels, {"a": scores, "b": -scores}, groups=labels)
    assert models.curves["a"].interval("AUC") == (0, 1)
    assert models.difference("a", "b").p_value == models.difference("a", "b", "EER").p_value == 1
