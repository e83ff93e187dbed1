"""Building blocks of paired tests between two models that scored the same examples."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scaling.core.types import BoolArray, FloatArray
from scaling.roc.empirical import EmpiricalCurve
from scaling.roc.intervals import Interval
from scaling.roc.rates import divide_or_zero
from scaling.roc.validation import Examples
from scaling.roc.variance import BOTH_CLASSES, ClusteredSampling

_MAX_Z = 7.0
_BISECTION_STEPS = 12


@dataclass(frozen=True)
class Difference:
    """The first model's metric minus the second's, with an interval and a two-sided test."""

    value: float
    low: float
    high: float
    _compute_z: Callable[[], float] = field(repr=False, compare=False)

    @cached_property
    def z(self) -> float:
        """The test statistic, on the standard normal scale."""
        return self._compute_z()

    @property
    def p_value(self) -> float:
        return _compute_two_sided_p_value(self.z)


class Statistic(NamedTuple):
    """A value, and the function from a confidence level to its interval."""

    value: float
    compute_interval: Callable[[float], Interval]


@dataclass(frozen=True, eq=False)
class ScoredExamples[CurveT: EmpiricalCurve]:
    """A model's curve, with its examples in input order so that two models can be paired."""

    curve: CurveT
    examples: Examples


def compute_error_terms(
    model: ScoredExamples[EmpiricalCurve],
    influences: Iterable[FloatArray],
    prevalence_derivative: float,
) -> FloatArray:
    """Return one error term per independent unit, in an order that all paired models share.

    The sum of their squares is the metric's variance. `influences` and `prevalence_derivative`
    are as in `IndependentSampling.compute_variance`.
    """
    sampling = model.curve.sampling
    if isinstance(sampling, ClusteredSampling):
        return sampling.compute_error_terms(influences, prevalence_derivative)
    examples = model.examples
    class_terms = []
    for positive, sorted_influences in zip(BOTH_CLASSES, influences, strict=True):
        mask = examples.get_class_mask(positive)
        terms = np.empty(len(sorted_influences))
        # Tied examples have equal influences, so the sort need not be stable.
        terms[np.argsort(np.compress(mask, examples.scores))] = sorted_influences
        weights = 1 if examples.weights is None else examples.weights[mask]
        bessel_correction = math.sqrt(len(terms) / max(len(terms) - 1, 1))
        terms *= weights / sampling.get_class(positive).total_weight * bessel_correction
        class_terms.append(terms)
    prevalence_term = prevalence_derivative * sampling.log_odds_variance**0.5
    return np.concatenate([*class_terms, [prevalence_term]])


def compute_mover_difference(
    first: Statistic, second: Statistic, correlation: float, level: float
) -> Difference:
    """Return `first` minus `second` by the method of variance estimates recovery (MOVER).

    It combines the two intervals at the given `correlation`, and so keeps their skew.
    """
    value = first.value - second.value

    def combine_errors(a: float, b: float) -> float:
        return math.sqrt(max(a**2 + b**2 - 2 * correlation * a * b, 0))

    def compute_interval(level: float) -> Interval:
        first_low, first_high = first.compute_interval(level)
        second_low, second_high = second.compute_interval(level)
        return Interval(
            value - combine_errors(first.value - first_low, second_high - second.value),
            value + combine_errors(first_high - first.value, second.value - second_low),
        )

    def compute_z() -> float:
        """Bisect for the largest critical value at which the interval excludes 0."""
        z = 0.0
        for exponent in range(1, _BISECTION_STEPS + 1):
            candidate = z + _MAX_Z * 0.5**exponent
            low, high = compute_interval(1 - _compute_two_sided_p_value(candidate))
            if low > 0 or high < 0:
                z = candidate
        return math.copysign(z, value)

    return Difference(value, *compute_interval(level), compute_z)


def compute_prediction_correlation(
    model: ScoredExamples[EmpiricalCurve],
    first_predictions: BoolArray,
    second_predictions: BoolArray,
    positive: bool,
) -> float:
    """Return the correlation of two models' predictions on one class of `model`'s examples.

    With groups, it is the smaller of the correlations by row and by cluster.
    """
    examples = model.examples
    mask = examples.get_class_mask(positive)
    weights = None if examples.weights is None else examples.weights[mask]
    outcomes = np.compress(mask, 2 * first_predictions.astype(np.uint8) + second_predictions)
    table = np.bincount(outcomes, weights, 4)
    size = model.curve.sampling.get_class(positive).effective_size
    # Add one pseudocount to each discordant outcome: a small sample can agree fully by chance.
    neither, only_second, only_first, both = table / table.sum() * size + np.array([0, 1, 1, 0])
    margin_product = (neither + only_second) * (neither + only_first)
    margin_product *= (both + only_second) * (both + only_first)
    row_correlation = float(neither * both - only_first * only_second) / math.sqrt(margin_product)
    if examples.groups is None:
        return row_correlation
    multipliers = 1 if weights is None else weights
    first_sums, second_sums = (
        np.bincount(examples.groups[mask], multipliers * (bits - np.average(bits, None, weights)))
        for bits in (outcomes >> 1, outcomes & 1)
    )
    norm_product = math.sqrt((first_sums @ first_sums) * (second_sums @ second_sums))
    return min(row_correlation, float(divide_or_zero(first_sums @ second_sums, norm_product)))


def _compute_two_sided_p_value(z: float) -> float:
    return math.erfc(abs(z) / math.sqrt(2))
