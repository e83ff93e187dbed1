"""Sampling models of a validation set: independent rows, or independent clusters of rows.

Every interval takes its effective sizes and variances from here, and so accounts for weights and
clusters. A parameter `positive` selects the positive class if true, and otherwise the negative.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy from scipy.special import ndtri, owens_t

from scaling.core.types import FloatArray
from scaling.roc.confusion import Confusion
from scaling.roc.intervals import (
    Interval,
    adjust_level_for_student_t,
    compute_critical_value,
    compute_wilson_interval,
)
from scaling.roc.ranking import ClassScores, Ranking
from scaling.roc.rates import divide_or_zero

BOTH_CLASSES = (True, False)
"""The values of `positive`, in the order of every per-class pair."""


class Variance(NamedTuple):
    """An estimated variance with its degrees of freedom."""

    value: float
    degrees_of_freedom: float = math.inf


def create_sampling(positives: ClassScores, negatives: ClassScores) -> IndependentSampling:
    """Return the clustered sampling model if the scores have groups, or else the independent."""
    sampling_type = IndependentSampling if positives.groups is None else ClusteredSampling
    return sampling_type(positives, negatives)


@dataclass(frozen=True, eq=False)
class IndependentSampling:
    """Each row is an independent sample."""

    positives: ClassScores
    negatives: ClassScores
    _size_cache: dict[tuple[bool, float], float] = field(default_factory=dict, init=False)

    def get_class(self, positive: bool) -> ClassScores:
        return self.positives if positive else self.negatives

    @cached_property
    def positive_ranks(self) -> Ranking:
        """The rank of each positive among the negatives."""
        return Ranking.from_scores(self.positives, self.negatives)

    def rank_class(self, positive: bool) -> Ranking:
        """Return the ranks of one class among the other. Only the positives' ranks are cached."""
        if positive:
            return self.positive_ranks
        return Ranking.from_scores(self.negatives, self.positives)

    @property
    def effective_sizes(self) -> tuple[float, float]:
        """The effective numbers of positives and of negatives, for an area under the curve."""
        return self.positives.effective_size, self.negatives.effective_size

    def get_size_at_quantile(self, positive: bool, quantile: float) -> float:
        """Return a class's effective size for estimating its rate at `quantile`, in [0, 1]."""
        key = positive, quantile
        if key not in self._size_cache:
            self._size_cache[key] = self._compute_size_at_quantile(positive, quantile)
        return self._size_cache[key]

    def _compute_size_at_quantile(self, positive: bool, quantile: float) -> float:
        """Return at most Kish's size: less if the tail beyond `quantile` has large weights."""
        sample = self.get_class(positive)
        if sample.weights is None or not 0 < quantile < 1:
            return sample.effective_size
        count = int(sample.count_lowest_within(quantile))
        share = float(sample.compute_share_of_lowest(count))
        squares = (sample.weights / sample.total_weight) ** 2
        variance = squares[:count].sum() * (1 - share) ** 2 + squares[count:].sum() * share**2
        if variance == 0:
            return sample.effective_size
        binomial_size = round(float(share * (1 - share) / variance), 6)
        return max(min(sample.effective_size, binomial_size), 1)

    def get_sizes_at_point(self, point: Confusion) -> tuple[float, float]:
        """Return the effective sizes for the TPR and the TNR of `point`."""
        return (
            self.get_size_at_quantile(True, point.fnr),
            self.get_size_at_quantile(False, point.tnr),
        )

    def compute_rate_interval(self, positive: bool, rate: float, level: float) -> Interval:
        """Return an interval for `rate`, the TPR or the TNR observed at a fixed threshold."""
        if not self.degrees_of_freedom:
            return Interval(0.0, 1.0)
        size = self.get_size_at_quantile(positive, 1 - rate if positive else rate)
        z = compute_critical_value(adjust_level_for_student_t(level, self.degrees_of_freedom))
        return compute_wilson_interval(rate, size, z)

    def compute_rate_variances(self, point: Confusion) -> FloatArray:
        """Return the variances of the TPR and the TNR of `point`, smoothed to stay above 0."""
        sizes = np.array(self.get_sizes_at_point(point))
        return np.asarray(([point.tpr * point.fnr, point.tnr * point.fpr] + 1 / sizes) / sizes)

    def compute_error_correlations(self, point: Confusion) -> FloatArray | None:
        """Return the [3, 3] correlations of TPR, TNR and prevalence, or None if uncorrelated."""
        return None

    @property
    def log_odds_variance(self) -> float:
        """The variance of the logit of the observed prevalence."""
        return 1 / self.positives.effective_size + 1 / self.negatives.effective_size

    @property
    def observed_prevalence(self) -> float:
        positive_weight = self.positives.total_weight
        return positive_weight / (positive_weight + self.negatives.total_weight)

    @property
    def prevalence_size(self) -> float:
        """The size of a binomial sample that estimates the prevalence with the same variance."""
        prevalence = self.observed_prevalence
        return 1 / (prevalence * (1 - prevalence) * max(self.log_odds_variance, 1e-30))

    def compute_variance(
        self, influences: Iterable[FloatArray], prevalence_derivative: float = 0.0
    ) -> Variance:
        """Return a metric's variance by the delta method.

        Args:
            influences: The centered influence of each positive, then of each negative.
            prevalence_derivative: The metric's derivative by the logit of the prevalence.
        """
        pairs = zip((self.positives, self.negatives), influences, strict=True)
        within_classes = sum(sample.compute_variance_of_mean(values) for sample, values in pairs)
        return Variance(within_classes + prevalence_derivative**2 * self.log_odds_variance)

    def compute_variance_of_sum(self, error_terms: FloatArray) -> Variance:
        """Return the variance of the sum of independent, centered `error_terms`."""
        return Variance(float(error_terms @ error_terms))

    @property
    def degrees_of_freedom(self) -> float:
        """The degrees of freedom of the variances; 0 if they cannot be estimated."""
        return math.inf


class ClusteredSampling(IndependentSampling):
    """Each cluster is an independent sample, so errors are summed by cluster (Obuchowski, 1997)."""

    @property
    def cluster_count(self) -> int:
        return int(np.count_nonzero(self._cluster_shares[True] + self._cluster_shares[False]))

    def compute_error_terms(
        self, influences: Iterable[FloatArray], prevalence_derivative: float = 0.0
    ) -> FloatArray:
        """Return each cluster's term of a metric's error. See `compute_variance`."""
        class_terms = map(self._sum_by_cluster, BOTH_CLASSES, influences, strict=True)
        return np.asarray(sum(class_terms) + prevalence_derivative * self._prevalence_influences)

    def compute_variance(
        self, influences: Iterable[FloatArray], prevalence_derivative: float = 0.0
    ) -> Variance:
        error_terms = self.compute_error_terms(influences, prevalence_derivative)
        return self.compute_variance_of_sum(error_terms)

    def compute_variance_of_sum(self, error_terms: FloatArray) -> Variance:
        """Return the variance with Satterthwaite's (1946) degrees of freedom."""
        squares = error_terms**2
        variance = float(squares.sum())
        variance_of_variance = float(squares.var()) * len(squares)
        satterthwaite = 2 * variance**2 / variance_of_variance if variance_of_variance else math.inf
        return Variance(variance, min(satterthwaite, self.degrees_of_freedom))

    @cached_property
    def effective_sizes(self) -> tuple[float, float]:
        """Class sizes over their design effects on AUC, scaled to give AUC's total variance."""
        placements = {
            positive: self.rank_class(positive).compute_centered_placements(0, 1)
            for positive in BOTH_CLASSES
        }
        sums = {
            positive: self._sum_by_cluster(positive, placements[positive])
            for positive in BOTH_CLASSES
        }
        auc_errors = sums[True] - sums[False]
        uncorrelated_variance = sums[True] @ sums[True] + sums[False] @ sums[False]
        covariance_factor = float(divide_or_zero(auc_errors @ auc_errors, uncorrelated_variance))
        covariance_factor = covariance_factor or 1.0

        def compute_size(positive: bool) -> float:
            design_effect = self._compute_design_effect(positive, placements[positive])
            if design_effect > 1e-9 and np.ptp(placements[positive]) > 0:
                design_effect *= covariance_factor
            else:  # Constant placements reveal no correlation: count each cluster as one row.
                design_effect = math.inf
            return max(
                self.get_class(positive).effective_size / max(design_effect, 1),
                self._count_effective_clusters(positive) / max(covariance_factor, 1),
                1,
            )

        return compute_size(True), compute_size(False)

    def _compute_size_at_quantile(self, positive: bool, quantile: float) -> float:
        """Divide the size by the larger of the observed and the model-based design effect.

        A tail has few clusters, which can appear uncorrelated by chance. So the correlation of
        two rows' tail indicators is also derived from the rank correlation, for normal scores.
        """
        sample = self.get_class(positive)
        count = min(max(int(sample.count_lowest_within(quantile)), 1), len(sample) - 1)
        share = float(sample.compute_share_of_lowest(count))
        if not 0 < share < 1 or not self.degrees_of_freedom:
            return 1.0
        cutoff = sample.scores[count - 1]
        is_below = sample.scores <= cutoff if cutoff < sample.scores[-1] else sample.scores < cutoff
        indicators = sample.center_in_place(is_below.astype(float))
        observed_effect = self._compute_design_effect(positive, indicators)

        pearson = 2 * math.sin(math.pi / 6 * self._rank_correlations[positive])
        # The probability that the first of two rows is below the quantile and the second is not.
        discordance = 2 * owens_t(
            float(ndtri(share)), math.sqrt(max(1 - pearson, 0) / (1 + pearson))
        )
        indicator_correlation = 1 - discordance / (share * (1 - share))
        model_effect = 1 + (self._compute_mean_cluster_size(positive) - 1) * indicator_correlation
        independent_size = super()._compute_size_at_quantile(positive, quantile)
        return max(independent_size / max(observed_effect, float(model_effect), 1), 1.0)

    def compute_error_correlations(self, point: Confusion) -> FloatArray:
        """A cluster with high scores raises TPR and lowers TNR; a difficult one lowers both."""

        def compute_rate_errors(positive: bool) -> FloatArray:
            sample = self.get_class(positive)
            is_correct = (sample.scores >= point.threshold) == positive
            return self._sum_by_cluster(positive, sample.center_in_place(is_correct.astype(float)))

        errors = np.array([*map(compute_rate_errors, BOTH_CLASSES), self._prevalence_influences])
        errors = divide_or_zero(errors, np.linalg.norm(errors, axis=1, keepdims=True))
        correlations = errors @ errors.T
        # A negative correlation narrows the interval, so shrink it by two standard errors.
        shrinkage = 2 * np.sqrt((errors**2) @ (errors**2).T) * (1 - correlations**2)
        shrunk = np.where(correlations < 0, np.minimum(correlations + shrinkage, 0), correlations)
        np.fill_diagonal(shrunk, 1)
        return np.asarray(shrunk)

    @cached_property
    def log_odds_variance(self) -> float:
        return float(self._prevalence_influences @ self._prevalence_influences)

    @cached_property
    def degrees_of_freedom(self) -> float:
        cluster_counts = [
            self._count_effective_clusters(positive)
            for positive in BOTH_CLASSES
            if self._compute_mean_cluster_size(positive) > 1 + 1e-9
        ]
        min_count = min(cluster_counts, default=math.inf)
        return min_count - 1 if min_count > 1 + 1e-9 else 0.0

    @cached_property
    def _cluster_shares(self) -> dict[bool, FloatArray]:
        """For each class, the share of its weight in each cluster."""
        samples = {positive: self.get_class(positive) for positive in BOTH_CLASSES}
        groups = {positive: np.asarray(sample.groups) for positive, sample in samples.items()}
        length = 1 + max(int(indices.max()) for indices in groups.values())
        return {
            positive: np.bincount(groups[positive], sample.weights, length) / sample.total_weight
            for positive, sample in samples.items()
        }

    @property
    def _prevalence_influences(self) -> FloatArray:
        """Each cluster's influence on the logit of the prevalence."""
        return self._cluster_shares[True] - self._cluster_shares[False]

    def _count_effective_clusters(self, positive: bool) -> float:
        """Return Kish's effective number of clusters in a class."""
        return 1 / float(self._cluster_shares[positive] @ self._cluster_shares[positive])

    def _compute_mean_cluster_size(self, positive: bool) -> float:
        return self.get_class(positive).effective_size / self._count_effective_clusters(positive)

    def _sum_by_cluster(self, positive: bool, centered_values: FloatArray) -> FloatArray:
        """Return each cluster's term of the class mean of `centered_values`, bias-corrected."""
        sample = self.get_class(positive)
        shares = self._cluster_shares[positive]
        weighted = centered_values if sample.weights is None else centered_values * sample.weights
        sums = np.bincount(np.asarray(sample.groups), weighted, len(shares)) / sample.total_weight
        # Centering removes more variance from a larger cluster (MacKinnon and White's HC2).
        return divide_or_zero(sums, np.sqrt(np.maximum(1 - shares, 0)))

    def _compute_design_effect(self, positive: bool, centered_values: FloatArray) -> float:
        """Return the variance of a class mean divided by its variance for independent rows."""
        sums = self._sum_by_cluster(positive, centered_values)
        independent_variance = self.get_class(positive).compute_variance_of_mean(centered_values)
        return float(divide_or_zero(sums @ sums, independent_variance))

    @cached_property
    def _rank_correlations(self) -> dict[bool, float]:
        """For each class, Spearman's correlation of two rows in a cluster; 1 for equal scores."""

        def compute_correlation(positive: bool) -> float:
            sample = self.get_class(positive)
            other_row_count = self._compute_mean_cluster_size(positive) - 1
            if sample.scores[0] == sample.scores[-1] or other_row_count < 1e-9:
                return 1.0
            ranks = Ranking.from_scores(sample, sample).compute_centered_placements(0, 1)
            correlation = (self._compute_design_effect(positive, ranks) - 1) / other_row_count
            return min(max(correlation, 0.0), 1.0)

        return {positive: compute_correlation(positive) for positive in BOTH_CLASSES}
