"""The quantity that a law describes, and its working scale.

The working scale y is the logit of a rate's error, or the log of a loss. Lower y is always better.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from scaling.core.types import ClassCounts, FloatArray
from scaling.roc import Metric

_TAIL_SLOPE = 0.6  # −d logit(one rate) / d logit(the other), in the tail of a typical ROC curve
_MIN_ERROR = 1e-12


@dataclass(frozen=True)
class Quantity:
    """A ROC metric, or any other column of a table, for which `metric` is None.

    A rate lies in [0, `max_value`]. Any other quantity, such as a loss, is non-negative.
    """

    name: str
    higher_is_better: bool
    is_rate: bool = True
    metric: Metric | None = None

    @classmethod
    def from_metric(cls, name: str | Metric) -> Quantity:
        metric = Metric.parse(name)
        return cls(metric.name, metric.higher_is_better, is_rate=True, metric=metric)

    @property
    def max_value(self) -> float:
        """The upper end of a rate's range: 1, but less for a raw partial area."""
        return self.metric.max_value if self.metric else 1.0

    @property
    def error_name(self) -> str:
        """The error as an expression in the quantity, such as `1 − AUC`."""
        if not self.is_rate:
            return f"1 / {self.name}" if self.higher_is_better else self.name
        share = self.name if self.max_value >= 1 else f"{self.name} / {self.max_value:.6g}"
        return f"1 − {share}" if self.higher_is_better else share

    def to_error(self, values: ArrayLike) -> FloatArray:
        """Convert values to what falls with more data: a share of a rate's range, or a loss."""
        share = np.asarray(values, dtype=float) / self.max_value
        if not self.is_rate:
            return np.asarray(np.maximum(share, 1e-100) ** (-1 if self.higher_is_better else 1))
        error = 1 - share if self.higher_is_better else share
        return np.asarray(np.clip(error, _MIN_ERROR, 1 - _MIN_ERROR))

    def to_working(self, values: ArrayLike) -> FloatArray:
        error = self.to_error(values)
        return np.asarray(logit(error) if self.is_rate else np.log(error))

    def from_working(self, y: ArrayLike) -> FloatArray:
        signed = np.asarray(y, dtype=float) * (-1 if self.higher_is_better else 1)
        if self.is_rate:
            return np.asarray(self.max_value * expit(signed))
        return np.asarray(np.exp(signed.clip(max=230)))

    def compute_validation_variance(
        self, y: FloatArray, validation: ClassCounts | None
    ) -> FloatArray:
        """Approximate the variance of `y` across validation sets. It is 0 for unknown counts."""
        if validation is None or not self.is_rate:
            return np.zeros_like(y)
        if self.metric is None or self.metric.constrained_rate is None:
            return _compute_logit_variance(y, 4 / (1 / validation.n_pos + 1 / validation.n_neg))
        constrained_count, free_count = validation
        if self.metric.constrained_rate == "TNR":
            constrained_count, free_count = free_count, constrained_count
        level_logit = logit(np.array(self.metric.level))
        threshold_variance = _compute_logit_variance(level_logit, constrained_count)
        return _compute_logit_variance(y, free_count) + _TAIL_SLOPE**2 * threshold_variance


def _compute_logit_variance(log_odds: FloatArray, count: float) -> FloatArray:
    """Return the variance of an empirical logit on `count` examples (Haldane's correction)."""
    return 1 / (count * expit(log_odds) + 0.5) + 1 / (count * expit(-log_odds) + 0.5)
