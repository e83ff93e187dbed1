"""Elementwise arithmetic on rates. All functions accept scalars and broadcast arrays."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from scaling.core.types import FloatArray

type Rate = Literal["TPR", "TNR"]


def logit(rate: ArrayLike) -> FloatArray:
    """Return log(rate / (1 − rate)), which is infinite at 0 and 1."""
    rate = np.asarray(rate, dtype=float)
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(rate) - np.log1p(-rate))


def expit(log_odds: ArrayLike) -> FloatArray:
    """Return 1 / (1 + exp(−log_odds)), the inverse of `logit`."""
    return np.asarray(np.exp(-np.logaddexp(0, -np.asarray(log_odds, dtype=float))))


def compute_precision(tpr: Any, tnr: Any, prevalence: Any) -> FloatArray:
    """Return TP / (TP + FP) at `prevalence`, or NaN where nothing is predicted positive."""
    true_positive_share = prevalence * np.asarray(tpr)
    false_positive_share = (1 - prevalence) * (1 - tnr)
    with np.errstate(invalid="ignore"):
        return np.asarray(true_positive_share / (true_positive_share + false_positive_share))


def compute_fpr_at_precision(precision: float, tpr: float, prevalence: float) -> float:
    """Return the FPR at which `tpr` has the given `precision`, or 1 if `precision` is 0."""
    if not precision:
        return 1.0
    return tpr * prevalence / (1 - prevalence) * (1 - precision) / precision


def compute_tail_share(rate: float) -> float:
    """Return the share of a class on the smaller side of a threshold that has this `rate`."""
    return min(rate, 1 - rate)


def divide_or_zero(numerator: Any, denominator: Any) -> FloatArray:
    """Return `numerator / denominator`, or 0 where `denominator` is 0."""
    return np.asarray(numerator / np.where(denominator == 0, np.inf, denominator))
