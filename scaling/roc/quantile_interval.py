"""A distribution-free interval for one class's rate at a quantile of the other class."""

import math

import numpy as np
lazy from scipy.special import bdtr, ndtr

from scaling.core.types import FloatArray
from scaling.roc.intervals import Interval, compute_critical_value, compute_wilson_interval
from scaling.roc.variance import IndependentSampling

_MIXTURE_COMPONENT_COUNT = 256
_MIN_LONG_TIE_PROBABILITY = 0.05  # that the tie contains the true quantile
_BISECTION_STEPS = 34


def compute_quantile_interval(
    sampling: IndependentSampling, positive: bool, quantile: float, level: float
) -> Interval:
    """Return an interval for the share of the other class below `quantile` of class `positive`.

    For any distribution, the number K of examples below the true quantile is binomial, and the
    quantile lies between order statistics K and K + 1. Each such threshold gives the other class
    a Wilson interval. The result is their mixture, weighted by the distribution of K.
    """
    constrained_class = sampling.get_class(positive)
    measured_class = sampling.get_class(not positive)
    size = int(sampling.get_size_at_quantile(positive, quantile))
    half_range = 7 * math.sqrt(size * quantile * (1 - quantile)) + 7
    min_count = max(int(size * quantile - half_range), 0)
    max_count = min(int(size * quantile + half_range), size)
    counts = np.linspace(min_count, max_count + 1, _MIXTURE_COMPONENT_COUNT)
    counts = np.unique(counts.round().astype(np.intp))
    count_cdf = np.where(counts > 0, bdtr(np.maximum(counts - 1, 0), size, quantile), 0.0)

    scores = constrained_class.scores
    indices = constrained_class.count_lowest_reaching(counts / size) - 1
    thresholds = scores[np.clip(indices, 0, len(scores) - 1)]
    rates = measured_class.compute_share_below(thresholds, "left" if positive else "right")
    rates[counts == 0] = 0.0
    rates[counts > size] = 1.0

    # The rate is interpolated between order statistics. Next to a tie and beyond the sample's
    # extremes it may be discontinuous, so there each bound takes the worst case.
    is_tied = scores.searchsorted(thresholds, "right") - scores.searchsorted(thresholds) > 1
    is_jump = is_tied | (counts == 0) | (counts > size)
    subdivisions = max(_MIXTURE_COMPONENT_COUNT // len(counts), 1)
    is_jump = np.repeat(is_jump[:-1] | is_jump[1:], subdivisions)
    start_rates = np.repeat(rates[:-1], subdivisions)
    stop_rates = np.repeat(rates[1:], subdivisions)
    steps = np.arange(len(start_rates)) % subdivisions + 0.5
    interpolated_rates = start_rates + (stop_rates - start_rates) * steps / subdivisions
    probabilities = np.repeat(np.diff(count_cdf) / subdivisions, subdivisions)

    mean_rate = float(probabilities @ interpolated_rates)
    measured_size = sampling.get_size_at_quantile(not positive, mean_rate)
    low_rates = np.where(is_jump, start_rates, interpolated_rates)
    high_rates = np.where(is_jump, stop_rates, interpolated_rates)
    return Interval(
        _find_lower_bound(low_rates, probabilities, measured_size, level),
        1 - _find_lower_bound(1 - high_rates[::-1], probabilities[::-1], measured_size, level),
    )


def _find_lower_bound(
    rates: FloatArray, probabilities: FloatArray, size: float, level: float
) -> float:
    """Bisect for the lower bound of a mixture of Wilson intervals around ascending `rates`."""
    tail_probability = (1 - level) / 2
    corrected_rates = rates - 0.5 / size
    bound = 0.0
    for step in range(1, _BISECTION_STEPS + 1):
        candidate = bound + 0.5**step
        standard_error = math.sqrt(candidate * (1 - candidate) / size)
        if ndtr((candidate - corrected_rates) / standard_error) @ probabilities < tail_probability:
            bound = candidate
    # A long tie either contains the true threshold or not, so mixing must not narrow its interval.
    tail_index = min(int(np.cumsum(probabilities).searchsorted(tail_probability)), len(rates) - 1)
    tail_rate = float(rates[tail_index])
    tie_probability = probabilities[rates == tail_rate].sum()
    if tail_rate == 0 or tie_probability > max(2 * tail_probability, _MIN_LONG_TIE_PROBABILITY):
        tie_interval = compute_wilson_interval(tail_rate, size, compute_critical_value(level))
        return min(bound, tie_interval.low)
    return bound
