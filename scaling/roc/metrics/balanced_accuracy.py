"""The mean of TPR and TNR, at the threshold that maximizes it."""

import math
from dataclasses import dataclass
from typing import Any

from scaling.roc.empirical import EmpiricalCurve
from scaling.roc.intervals import Interval, compute_critical_value, compute_wilson_interval
from scaling.roc.metrics.families import BestThresholdMetric
from scaling.roc.polylines import Polylines


@dataclass(frozen=True, repr=False)
class BalancedAccuracy(BestThresholdMetric):
    names = ("balanced_accuracy",)

    @property
    def min_value(self) -> float:
        return 0.5

    def evaluate_rates(self, tpr: Any, tnr: Any, prevalence: Any) -> Any:
        return (tpr + tnr) / 2

    def estimate_slope(self, polyline: Polylines) -> float:
        return 1.0

    def compute_uncorrelated_interval(self, curve: EmpiricalCurve, level: float) -> Interval:
        """Combine the Wilson intervals of TPR and TNR, since the metric is linear in them."""
        point = self.get_operating_point(curve)
        sizes = curve.sampling.get_sizes_at_point(point)
        lower_z = self.compute_lower_critical_value(level)
        upper_z = compute_critical_value(level)
        lower_errors = []
        upper_errors = []
        for rate, size in zip((point.tpr, point.tnr), sizes, strict=True):
            lower_errors.append(rate - compute_wilson_interval(rate, size, lower_z).low)
            upper_errors.append(compute_wilson_interval(rate, size, upper_z).high - rate)
        low = point.balanced_accuracy - math.hypot(*lower_errors) / 2
        high = point.balanced_accuracy + math.hypot(*upper_errors) / 2
        return Interval(max(low, self.min_value), min(high, self.max_value))
