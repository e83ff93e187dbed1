"""Abstract metric families, each with the interval and the paired test that its members share."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scaling.core.types import FloatArray
from scaling.roc.confusion import Confusion
from scaling.roc.empirical import EmpiricalCurve
from scaling.roc.intervals import (
    Interval,
    adjust_level_for_student_t,
    compute_area_interval,
    compute_confidence_level,
    compute_critical_value,
    compute_wilson_bound,
    convert_t_to_z,
)
from scaling.roc.metrics.base import Metric
from scaling.roc.paired import (
    Difference,
    ScoredExamples,
    compute_error_terms,
    compute_mover_difference,
    compute_prediction_correlation,
)
from scaling.roc.polylines import Polylines, RatePair
from scaling.roc.ranking import iterate_blocks
from scaling.roc.variance import BOTH_CLASSES, Variance

_MIN_VARIANCE_SCALE = 0.25  # The variance shares are too approximate to justify less.
_THRESHOLD_STEP_RATIO = 1.05  # between successive rank distances from the best threshold
_DIRECTION_RESOLUTION = 8


@dataclass(frozen=True, repr=False)
class AreaMetric(Metric):
    """An integral over the curve, whose variance is that of the examples' influences."""

    @abstractmethod
    def compute_influences(self, curve: EmpiricalCurve, positive: bool) -> FloatArray:
        """Return the centered influence of each example of a class, by ascending score."""

    def compute_prevalence_derivative(self, curve: EmpiricalCurve) -> float:
        """Return the derivative by the logit of the prevalence; 0 if the prevalence is fixed."""
        return 0.0

    def compute_variance(self, curve: EmpiricalCurve) -> Variance:
        """Return the sampling variance of the value on `curve`."""
        derivative = self.compute_prevalence_derivative(curve)
        return curve.sampling.compute_variance(self._iterate_influences(curve), derivative)

    def compute_support_size(self, curve: EmpiricalCurve) -> float:
        """Return the effective number of examples under the area, in the class that has fewer."""
        return min(curve.effective_sizes)

    def compute_raw_interval(self, curve: EmpiricalCurve, level: float) -> Interval:
        value_range = self.max_value - self.min_value
        variance, degrees_of_freedom = self.compute_variance(curve)
        low, high = compute_area_interval(
            (self.get_value(curve) - self.min_value) / value_range,
            math.sqrt(variance) / value_range,
            degrees_of_freedom,
            self.compute_support_size(curve),
            level,
        )
        return Interval(self.min_value + value_range * low, self.min_value + value_range * high)

    def compute_difference(
        self,
        first: ScoredExamples[EmpiricalCurve],
        second: ScoredExamples[EmpiricalCurve],
        level: float,
    ) -> Difference:
        """Use a normal test on the paired influences. For AUC this is DeLong's test."""
        error_terms = self._compute_error_terms(first)
        error_terms -= self._compute_error_terms(second)
        variance, degrees_of_freedom = first.curve.sampling.compute_variance_of_sum(error_terms)
        standard_error = math.sqrt(variance)
        # Zero sample variance, as when both models separate a small sample, is not certainty.
        if standard_error <= 1e-15 or not degrees_of_freedom:
            return compute_mover_difference(
                self.get_statistic(first.curve), self.get_statistic(second.curve), 0.0, level
            )
        value = self.get_value(first.curve) - self.get_value(second.curve)
        z = compute_critical_value(adjust_level_for_student_t(level, degrees_of_freedom))
        return Difference(
            value,
            value - z * standard_error,
            value + z * standard_error,
            lambda: convert_t_to_z(value / standard_error, degrees_of_freedom),
        )

    def _iterate_influences(self, curve: EmpiricalCurve) -> Iterator[FloatArray]:
        """Yield one class's influences at a time, to limit peak memory."""
        return (self.compute_influences(curve, positive) for positive in BOTH_CLASSES)

    def _compute_error_terms(self, model: ScoredExamples[EmpiricalCurve]) -> FloatArray:
        derivative = self.compute_prevalence_derivative(model.curve)
        return compute_error_terms(model, self._iterate_influences(model.curve), derivative)


@dataclass(frozen=True, repr=False)
class ThresholdMetric(Metric):
    """A function of TPR, TNR and the prevalence at one threshold."""

    has_operating_point = True

    @abstractmethod
    def evaluate_rates(self, tpr: Any, tnr: Any, prevalence: Any) -> Any:
        """Return the value at a threshold that has these rates, elementwise."""

    def evaluate_polylines(self, polylines: Polylines) -> FloatArray:
        tpr, tnr = self.locate_on_polylines(polylines)
        return np.asarray(self.evaluate_rates(tpr, tnr, polylines.prevalence[..., 0]))

    def compute_value(self, curve: EmpiricalCurve) -> float:
        point = self.get_operating_point(curve)
        return float(self.evaluate_rates(point.tpr, point.tnr, point.prevalence))

    @abstractmethod
    def compute_uncorrelated_interval(self, curve: EmpiricalCurve, level: float) -> Interval:
        """Return the interval for uncorrelated errors in TPR, TNR and the prevalence."""

    def compute_raw_interval(self, curve: EmpiricalCurve, level: float) -> Interval:
        """Scale the critical value for the correlations that clusters cause among those errors."""
        level = adjust_level_for_student_t(level, curve.sampling.degrees_of_freedom)
        correlations = curve.sampling.compute_error_correlations(self.get_operating_point(curve))
        if correlations is not None:
            deviations = np.sqrt(self.compute_variance_shares(curve))
            variance_scale = max(float(deviations @ correlations @ deviations), _MIN_VARIANCE_SCALE)
            z = compute_critical_value(level) * math.sqrt(variance_scale)
            level = compute_confidence_level(z)
        return self.compute_uncorrelated_interval(curve, level)

    def compute_variance_shares(self, curve: EmpiricalCurve) -> FloatArray:
        """Return the shares of the variance due to positives, negatives and the prevalence."""
        class_variances = self.compute_class_variances(curve)
        rate_share = 1.0
        if self.depends_on_prevalence and not curve.has_fixed_prevalence:
            fixed_curve = curve.at_prevalence(curve.prevalence)
            fixed_width = np.ptp(self.compute_uncorrelated_interval(fixed_curve, 0.95))
            full_width = np.ptp(self.compute_uncorrelated_interval(curve, 0.95))
            if full_width:
                rate_share = min(fixed_width / full_width, 1.0) ** 2
        return np.append(rate_share * class_variances / class_variances.sum(), 1 - rate_share)

    def compute_class_variances(self, curve: EmpiricalCurve) -> FloatArray:
        """Return the variance due to positives and due to negatives, up to a common factor."""
        variances = curve.sampling.compute_rate_variances(self.get_operating_point(curve))
        return variances * [1, self.estimate_slope(curve.thinned_polyline) ** 2]

    def compute_difference(
        self,
        first: ScoredExamples[EmpiricalCurve],
        second: ScoredExamples[EmpiricalCurve],
        level: float,
    ) -> Difference:
        """Combine both models' intervals, with a correlation estimated from their predictions."""
        first_predictions, second_predictions = (
            model.examples.scores >= self.get_operating_point(model.curve).threshold
            for model in (first, second)
        )
        correlations = [
            compute_prediction_correlation(first, first_predictions, second_predictions, positive)
            for positive in BOTH_CLASSES
        ]
        correlations.append(1.0)  # Both models have the same observed prevalence.
        shares = self.compute_variance_shares(first.curve)
        shares = shares * self.compute_variance_shares(second.curve)
        return compute_mover_difference(
            self.get_statistic(first.curve),
            self.get_statistic(second.curve),
            float(np.sqrt(shares) @ correlations),
            level,
        )


@dataclass(frozen=True, repr=False)
class BestThresholdMetric(ThresholdMetric):
    """The maximum over thresholds of `evaluate_rates`, which must increase in every argument."""

    def locate_on_polylines(self, polylines: Polylines) -> RatePair:
        values = self.evaluate_rates(polylines.tpr, polylines.tnr, polylines.prevalence)
        return polylines.get_vertex(values.argmax(axis=-1))

    def find_operating_point(self, curve: EmpiricalCurve) -> Confusion:
        """Search only the positives' scores: raising any other threshold costs no TPR."""
        best_value = float(self.evaluate_rates(0.0, 1.0, curve.prevalence))
        false_negative_count = curve.n_pos
        ranks = curve.sampling.positive_ranks
        for block in iterate_blocks(curve.n_pos):
            # Within a tie this overcounts false negatives, so the maximum is at its first index.
            tpr = 1 - curve.positives.compute_share_of_lowest(np.arange(block.start, block.stop))
            tnr = curve.negatives.compute_share_of_lowest(ranks.below[block])
            values = self.evaluate_rates(tpr, tnr, curve.prevalence)
            best_index = int(values.argmax())
            if values[best_index] > best_value:
                best_value = values[best_index]
                false_negative_count = block.start + best_index
        return curve.find_point_by_false_negatives(false_negative_count)

    def compute_lower_critical_value(self, level: float) -> float:
        """Return Smirnov's bound, which accounts for the maximization over thresholds."""
        return math.sqrt(-2 * math.log((1 - level) / 2))

    def compute_uncorrelated_interval(self, curve: EmpiricalCurve, level: float) -> Interval:
        """Return the range of the value as the whole curve moves within its sampling error.

        TPR, TNR and an observed prevalence move to their Wilson bounds, with z values whose
        squares sum to the square of the critical value.
        """
        point = self.get_operating_point(curve)
        thresholds = _list_candidate_thresholds(curve, point.threshold)
        tpr = np.r_[1 - curve.positives.compute_share_below(thresholds), 0]
        tnr = np.r_[curve.negatives.compute_share_below(thresholds), 1]
        estimates = list(zip((tpr, tnr), curve.sampling.get_sizes_at_point(point), strict=True))
        if self.depends_on_prevalence and not curve.has_fixed_prevalence:
            estimates.append((np.array([curve.prevalence]), curve.sampling.prevalence_size))
        directions = _list_unit_directions(len(estimates))

        def evaluate_shifted(z: float) -> FloatArray:
            tpr, tnr, *prevalence = (
                compute_wilson_bound(rates, size, z * component[:, None], component[:, None])
                for (rates, size), component in zip(estimates, directions, strict=True)
            )
            values = self.evaluate_rates(
                tpr, tnr, prevalence[0] if prevalence else curve.prevalence
            )
            return np.asarray(values.max(axis=-1))

        low = float(evaluate_shifted(-self.compute_lower_critical_value(level)).min())
        high = float(evaluate_shifted(compute_critical_value(level)).max())
        return Interval(max(low, self.min_value), min(high, self.max_value))


@cache
def _list_unit_directions(dimension_count: int) -> FloatArray:
    """Return unit vectors that span the non-negative orthant, as [dimension_count, count]."""
    lattice = product(range(_DIRECTION_RESOLUTION + 1), repeat=dimension_count)
    simplex = np.array([point for point in lattice if sum(point) == _DIRECTION_RESOLUTION]).T
    return np.asarray(simplex / np.linalg.norm(simplex, axis=0))


def _list_candidate_thresholds(curve: EmpiricalCurve, threshold: float) -> NDArray[Any]:
    """Return positives' scores at geometric rank distances from `threshold` and both extremes."""
    scores = curve.positives.scores
    exponents = np.arange(math.log(len(scores), _THRESHOLD_STEP_RATIO) + 1)
    offsets = np.r_[0, _THRESHOLD_STEP_RATIO**exponents].astype(np.intp)
    edge_offsets = offsets[::4]
    center = scores.searchsorted(threshold)
    indices = np.r_[
        center - offsets, center + offsets, edge_offsets, len(scores) - 1 - edge_offsets
    ]
    return scores[np.unique(indices.clip(0, len(scores) - 1))]
