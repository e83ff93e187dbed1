"""Closed-form confidence intervals for proportions and areas, and critical values."""

import math
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import stdtr, stdtrit

from scaling.core.types import FloatArray
from scaling.roc.rates import expit, logit


class Interval(NamedTuple):
    """The bounds of a confidence interval."""

    low: float
    high: float


def compute_critical_value(level: float) -> float:
    """Return the z value of a two-sided normal interval: 1.96 for `level=0.95`."""
    return -NormalDist().inv_cdf((1 - level) / 2)


def compute_confidence_level(z: float) -> float:
    """Return the inverse of `compute_critical_value`, capped below 1."""
    return min(math.erf(z / math.sqrt(2)), 1 - 1e-15)


def adjust_level_for_student_t(level: float, degrees_of_freedom: float) -> float:
    """Return the level at which a normal interval is as wide as Student's is at `level`."""
    if degrees_of_freedom == math.inf:
        return level
    return compute_confidence_level(-float(stdtrit(max(degrees_of_freedom, 1), (1 - level) / 2)))


def convert_t_to_z(t_statistic: float, degrees_of_freedom: float) -> float:
    """Return the standard normal deviate that has the same tail probability as `t_statistic`."""
    if degrees_of_freedom == math.inf:
        return t_statistic
    tail_probability = max(float(stdtr(max(degrees_of_freedom, 1), -abs(t_statistic))), 1e-300)
    return math.copysign(NormalDist().inv_cdf(tail_probability), t_statistic)


def compute_wilson_interval(rate: float, size: float, z: float) -> Interval:
    """Return Wilson's interval, with continuity correction, for `rate` among `size` examples."""
    low, high = compute_wilson_bound(rate, size, np.array([-z, z])).tolist()
    return Interval(min(low, rate), max(high, rate))


def compute_wilson_bound(rate: Any, size: Any, z: Any, correction: Any = 1.0) -> FloatArray:
    """Return Wilson's upper bound where `z` > 0 and the lower bound where `z` < 0, elementwise.

    The continuity correction first shifts `rate` by `correction` / 2 of one example in `size`.
    """
    corrected = np.clip(rate + np.sign(z) * correction * 0.5 / size, 0, 1)
    half_width = z * np.sqrt(corrected * (1 - corrected) / size + (z / size) ** 2 / 4)
    bound = (corrected + z**2 / size / 2 + half_width) / (1 + z**2 / size)
    return np.asarray(np.where(corrected == (z > 0), corrected, bound).clip(0, 1))


def compute_area_interval(
    value: float, standard_error: float, degrees_of_freedom: float, size: float, level: float
) -> Interval:
    """Return a logit-scale interval for `value`, a mean of numbers in [0, 1].

    A sample of `size` examples can miss a small share of its class entirely, which its variance
    does not show. The interval is at least as wide as the effect of such a share.
    """
    sampled_share = ((1 - level) / 2) ** (1 / size)
    low = value * sampled_share
    high = 1 - (1 - value) * sampled_share
    if 0 < value < 1:
        z = compute_critical_value(adjust_level_for_student_t(level, degrees_of_freedom))
        half_width = z * standard_error / (value * (1 - value))
        logit_low, logit_high = expit(logit(value) + np.array([-half_width, half_width])).tolist()
        low = min(low, logit_low)
        high = max(high, logit_high)
    return Interval(low, high)
