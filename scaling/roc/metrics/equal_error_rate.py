"""The error rate at which the curve has FPR = FNR."""

import bisect
from dataclasses import dataclass
from typing import Any

import numpy as np

from scaling.roc.confusion import Confusion
from scaling.roc.empirical import EmpiricalCurve
from scaling.roc.intervals import Interval, compute_critical_value, compute_wilson_interval
from scaling.roc.metrics.families import ThresholdMetric
from scaling.roc.polylines import Polylines, RatePair


@dataclass(frozen=True, repr=False)
class EqualErrorRate(ThresholdMetric):
    """Interpolated between two vertices. The one with the lower max(FPR, FNR) is the threshold."""

    names = ("EER", "equal_error_rate")
    higher_is_better = False

    def evaluate_rates(self, tpr: Any, tnr: Any, prevalence: Any) -> Any:
        return 1 - np.minimum(tpr, tnr)

    def locate_on_polylines(self, polylines: Polylines) -> RatePair:
        differences = polylines.tpr - polylines.tnr
        return polylines.interpolate_root(differences, (differences < 0).sum(axis=-1) - 1)

    def compute_value(self, curve: EmpiricalCurve) -> float:
        points = _find_bracketing_points(curve)
        differences = [point.fnr - point.fpr for point in points]
        return float(np.interp(0, differences, [point.fpr for point in points]))

    def find_operating_point(self, curve: EmpiricalCurve) -> Confusion:
        return min(_find_bracketing_points(curve), key=lambda point: max(point.fpr, point.fnr))

    def compute_uncorrelated_interval(self, curve: EmpiricalCurve, level: float) -> Interval:
        """Return Wilson's interval, with the class sizes weighted by the curve's slope."""
        n_pos, n_neg = curve.sampling.get_sizes_at_point(self.get_operating_point(curve))
        slope = self.estimate_slope(curve.thinned_polyline)
        size = (1 + slope) ** 2 / (1 / n_pos + slope**2 / n_neg)
        return compute_wilson_interval(self.get_value(curve), size, compute_critical_value(level))


def _find_bracketing_points(curve: EmpiricalCurve) -> list[Confusion]:
    """Return the highest threshold with FNR < FPR, and the next higher threshold."""

    def has_fnr_at_least_fpr(threshold: Any) -> bool:
        fnr = curve.positives.compute_share_below(threshold)
        tnr = curve.negatives.compute_share_below(threshold)
        return bool(fnr + tnr >= 1)

    lower_threshold = max(
        sample.scores[count - 1]
        for sample in (curve.positives, curve.negatives)
        if (count := bisect.bisect_left(sample.scores, True, key=has_fnr_at_least_fpr))
    )
    return [curve.at_threshold(lower_threshold.item()), curve.find_point_above(lower_threshold)]
