"""Measure how far a quick model's AUC falls when a split separates related rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scaling.core.types import BoolArray, ClassCounts, FloatArray, IndexArray
from scaling.data.column_types import Column
from scaling.data.quick_model import RankMatrix, encode_features, predict_out_of_bag

MIN_AUC_GAP = 0.05
MIN_Z_SCORE = 3.0

_FOLD_COUNT = 3
_REPEAT_COUNT = 8
_SAMPLE_ROW_COUNT = 2_500
_SAMPLE_MINORITY_COUNT = 500
_SAMPLE_UNIT_COUNT = 40
_TIME_CUTOFFS = (0.4, 0.6, 0.8)
_UNIT_PRIOR_WEIGHT = 3.0  # In rows. A unit's mean residual is shrunk toward zero.


@dataclass(frozen=True)
class AucGap:
    """The quick model's AUC under a random split, and under a split along a candidate.

    `standard_error` is that of the difference, if rows are independent.
    """

    random_auc: float
    split_auc: float
    standard_error: float

    def __str__(self) -> str:
        return (
            f"a quick model's AUC is {self.split_auc:.2f}, "
            f"and {self.random_auc:.2f} under a random split"
        )

    @property
    def difference(self) -> float:
        """The gap, without the part below chance, which is noise."""
        return self.random_auc - max(self.split_auc, 0.5)

    @property
    def is_significant(self) -> bool:
        return self.difference > MIN_Z_SCORE * self.standard_error

    @property
    def is_large(self) -> bool:
        return self.is_significant and self.difference > MIN_AUC_GAP


@dataclass(frozen=True)
class Probe:
    """The rows and features on which splits are measured.

    Attributes:
        features: The model's inputs, in an order that does not depend on the file's.
        labels: The labels of the whole table. Shape [row_count], like `clusters`.
        rows: The rows to sample from, in a pseudo-random order that depends only on their content.
        clusters: Equal for rows that every split keeps together, the random one included.
    """

    features: Sequence[Column]
    labels: BoolArray
    rows: IndexArray
    clusters: IndexArray

    def has_feature(self, name: str) -> bool:
        return any(column.name == name for column in self.features)

    def drop_features(self, *names: str) -> Probe:
        """Return a probe without the features `names`."""
        return replace(self, features=[item for item in self.features if item.name not in names])

    def select_representatives(self) -> Probe:
        """Return a probe with one row of each cluster."""
        return replace(self, rows=self.rows[~pd.Index(self.clusters[self.rows]).duplicated()])


def measure_unit_gap(
    probe: Probe, units: IndexArray, sampling_units: IndexArray | None = None
) -> tuple[AucGap, AucGap]:
    """Compare a random split with one that holds out whole `units`.

    Args:
        probe: The rows and features.
        units: An integer for each row of the table, equal for related rows.
        sampling_units: Smaller sets of rows to sample whole, if `units` are too large for that.

    Returns:
        The gap for a model that reads only the features, and for one that also reads the unit.
    """
    rows = _sample_rows(probe, units if sampling_units is None else sampling_units)
    labels = probe.labels[rows]
    features = encode_features(probe.features, rows)
    random_scores = _cross_validate(features, labels, probe.clusters[rows])
    split_scores = _cross_validate(features, labels, units[rows])
    unit_indices = pd.factorize(units[rows])[0]
    residuals = labels - split_scores
    other_residuals = np.bincount(unit_indices, residuals)[unit_indices] - residuals
    other_counts = np.bincount(unit_indices)[unit_indices] - 1
    unit_scores = split_scores + other_residuals / (other_counts + _UNIT_PRIOR_WEIGHT)
    feature_gap = _compare_scores(labels, random_scores, split_scores)
    unit_gap = _compare_scores(labels, unit_scores, split_scores)
    return feature_gap, max(feature_gap, unit_gap, key=lambda gap: gap.difference)


def measure_time_gap(probe: Probe, column: Column, times: FloatArray) -> AucGap:
    """Compare a random split with one that predicts later from earlier `times`, without `column`.

    Each of the last three fifths is scored by trees of all earlier rows. The result is for their
    mean AUC, or for the last fifth if only that gap is large.
    """
    rows = _sample_rows(probe, probe.clusters)
    labels = probe.labels[rows]
    clusters = probe.clusters[rows]
    sample_times = np.nan_to_num(times[rows], nan=-np.inf)
    features = encode_features(probe.drop_features(column.name).features, rows)
    time_ranks = np.unique(sample_times, return_inverse=True)[1].astype(np.int16)
    with_time = _add_feature(features, time_ranks) if probe.has_feature(column.name) else features
    random_auc, random_terms = compute_auc(labels, _cross_validate(with_time, labels, clusters))

    cutoffs = np.quantile(time_ranks, _TIME_CUTOFFS, method="higher")
    periods = np.searchsorted(cutoffs, time_ranks, side="right")
    tree_periods = np.arange(1, len(cutoffs) + 1).repeat(_REPEAT_COUNT)[:, None]
    is_scored = periods == tree_periods
    is_training = periods < tree_periods
    for tree_training, tree_scored in zip(is_training, is_scored, strict=True):
        tree_training &= ~np.isin(clusters, clusters[tree_scored])
    scores = predict_out_of_bag(features, labels, is_training, is_scored)
    estimates = [
        _estimate_period_auc(labels[periods == period], scores[periods == period])
        for period in np.unique(periods[periods > periods.min()])
        if labels[periods == period].var() > 0
    ]
    aucs, variances = np.transpose(estimates or [(0.5, 0.0)])  # Or time determines the label.
    random_variance = np.sum(random_terms**2)
    mean_variance = variances.mean() / len(variances)
    mean_gap = AucGap(random_auc, aucs.mean(), np.sqrt(random_variance + mean_variance))
    last_gap = AucGap(random_auc, aucs[-1], np.sqrt(random_variance + variances[-1]))
    return last_gap if last_gap.is_large and not mean_gap.is_large else mean_gap


def measure_feature_gap(probe: Probe, column: Column) -> AucGap:
    """Compare random splits with and without the numeric feature `column`."""
    rows = _sample_rows(probe, probe.clusters)
    labels = probe.labels[rows]
    others = encode_features(probe.drop_features(column.name).features, rows)
    features = _add_feature(others, encode_features([column], rows))
    scores = _cross_validate(features, labels, probe.clusters[rows])
    return _compare_scores(labels, scores, _cross_validate(others, labels, probe.clusters[rows]))


def measure_auc(probe: Probe) -> float:
    """Return the quick model's AUC on `probe.rows` under a random split."""
    rows = _sample_rows(probe, probe.clusters)
    labels = probe.labels[rows]
    features = encode_features(probe.features, rows)
    return compute_auc(labels, _cross_validate(features, labels, probe.clusters[rows]))[0]


def _add_feature(features: RankMatrix, ranks: NDArray[np.int16]) -> RankMatrix:
    """Append `ranks` often enough that a random choice among many `features` finds it."""
    return np.vstack([features, np.tile(ranks, (1 + len(features) // 5, 1))])


def _estimate_period_auc(labels: BoolArray, scores: FloatArray) -> tuple[float, float]:
    """Return the AUC, and its variance at chance, which unlike DeLong's holds for a few rows."""
    n_pos, n_neg = ClassCounts.from_labels(labels)
    return compute_auc(labels, scores)[0], (1 / n_pos + 1 / n_neg) / 12


def _sample_rows(probe: Probe, units: IndexArray) -> IndexArray:
    """Sample whole `units` until there are enough rows of both classes, then thin each class."""
    if len(probe.rows) <= _SAMPLE_ROW_COUNT:
        return probe.rows
    labels = probe.labels[probe.rows]
    unit_indices = pd.factorize(units[probe.rows])[0]
    # Order of first appearance would favour large units.
    unit_ranks = np.random.default_rng(0).permutation(unit_indices.max() + 1)[unit_indices]
    totals = np.cumsum(np.bincount(unit_ranks))
    positive_counts = np.cumsum(np.bincount(unit_ranks, labels))
    minority_counts = np.minimum(positive_counts, totals - positive_counts)
    last_rank = max(
        _SAMPLE_UNIT_COUNT,
        int(np.searchsorted(totals, _SAMPLE_ROW_COUNT)),
        int(np.searchsorted(minority_counts, _SAMPLE_MINORITY_COUNT)),
    )
    is_sampled = unit_ranks <= last_rank
    minority, majority = sorted(
        (np.flatnonzero(is_sampled & labels), np.flatnonzero(is_sampled & ~labels)), key=len
    )
    minority = minority[: _SAMPLE_ROW_COUNT // 2]
    majority = majority[: _SAMPLE_ROW_COUNT - len(minority)]
    return probe.rows[np.sort(np.concatenate([minority, majority]))]


def _cross_validate(features: RankMatrix, labels: BoolArray, units: IndexArray) -> FloatArray:
    """Return out-of-fold scores from repeated cross-validation over `units`."""
    rng = np.random.default_rng(0)
    unit_indices, unique_units = pd.factorize(units)
    unit_folds = np.tile(np.arange(len(unique_units)) % _FOLD_COUNT, (_REPEAT_COUNT, 1))
    folds = rng.permuted(unit_folds, axis=1)[:, unit_indices]
    is_scored = np.concatenate([folds == fold for fold in range(_FOLD_COUNT)])
    return predict_out_of_bag(features, labels, ~is_scored, is_scored)


def _compare_scores(
    labels: BoolArray, random_scores: FloatArray, split_scores: FloatArray
) -> AucGap:
    random_auc, random_terms = compute_auc(labels, random_scores)
    split_auc, split_terms = compute_auc(labels, split_scores)
    return AucGap(random_auc, split_auc, float(np.linalg.norm(random_terms - split_terms)))


def compute_auc(labels: BoolArray, scores: NDArray[np.number]) -> tuple[float, FloatArray]:
    """Return the AUC, and a term for each row whose sum of squares is its variance (DeLong)."""
    if labels.all() or not labels.any():
        return 0.5, np.zeros(len(labels))
    _, ranks = np.unique(scores, return_inverse=True)
    positive_shares = np.bincount(ranks, labels) / np.count_nonzero(labels)
    negative_shares = np.bincount(ranks, ~labels) / np.count_nonzero(~labels)
    negatives_below = np.cumsum(negative_shares) - negative_shares / 2
    positives_above = 1 - np.cumsum(positive_shares) + positive_shares / 2
    auc = float(positive_shares @ negatives_below)
    positive_terms = (negatives_below - auc) / np.count_nonzero(labels)
    negative_terms = (positives_above - auc) / np.count_nonzero(~labels)
    return auc, np.where(labels, positive_terms[ranks], negative_terms[ranks])
