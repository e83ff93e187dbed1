"""One rate, maximized subject to a lower bound on the other: `TNR@99%TPR`."""

from dataclasses import dataclass
from typing import Any

from scaling.core.types import FloatArray
from scaling.roc.confusion import Confusion
from scaling.roc.empirical import EmpiricalCurve
from scaling.roc.intervals import Interval, compute_critical_value
from scaling.roc.metric_name_parser import ParsedName, format_percent
from scaling.roc.metrics.families import ThresholdMetric
from scaling.roc.polylines import Polylines, RatePair
from scaling.roc.quantile_interval import compute_quantile_interval
from scaling.roc.rates import Rate, compute_tail_share


@dataclass(frozen=True, repr=False)
class TailRate(ThresholdMetric):
    """`TailRate("TPR", level=0.99)` is TNR at the highest threshold whose TPR is at least 99%."""

    constraint: Rate

    names = ("TNR@99%TPR", "TPR@99%TNR", "recall@1%FPR", "sensitivity@95%specificity")

    @classmethod
    def from_parsed_name(cls, parsed: ParsedName) -> TailRate | None:
        if {parsed.subject, parsed.constraint} != {"tpr", "tnr"} or parsed.upper_level is not None:
            return None
        return cls("TPR" if parsed.constraint == "tpr" else "TNR", level=parsed.level)

    @property
    def canonical(self) -> str:
        return f"{self._measured_rate}@{format_percent(self.level)}%{self.constraint}"

    @property
    def constrained_rate(self) -> Rate:
        return self.constraint

    @property
    def _measured_rate(self) -> Rate:
        return "TNR" if self.constraint == "TPR" else "TPR"

    def evaluate_rates(self, tpr: Any, tnr: Any, prevalence: Any) -> Any:
        return tnr if self.constraint == "TPR" else tpr

    def locate_on_polylines(self, polylines: Polylines) -> RatePair:
        return polylines.find_constrained_point(self.constraint, self.level)

    def find_operating_point(self, curve: EmpiricalCurve) -> Confusion:
        if self.constraint == "TPR":
            max_count = int(curve.positives.count_lowest_within(1 - self.level))
            return curve.find_point_by_false_negatives(max_count)
        min_count = int(curve.negatives.count_lowest_reaching(self.level))
        return curve.find_point_by_true_negatives(min_count)

    def compute_uncorrelated_interval(self, curve: EmpiricalCurve, level: float) -> Interval:
        if self.level == 0:
            return Interval(self.get_value(curve), 1.0)
        if self.constraint == "TPR":
            return compute_quantile_interval(curve.sampling, True, 1 - self.level, level)
        fnr_interval = compute_quantile_interval(curve.sampling, False, self.level, level)
        return Interval(1 - fnr_interval.high, 1 - fnr_interval.low)

    def compute_class_variances(self, curve: EmpiricalCurve) -> FloatArray:
        """Assign the constrained class the total variance minus that of the measured rate."""
        variances = curve.sampling.compute_rate_variances(self.get_operating_point(curve))
        low, high = self.compute_uncorrelated_interval(curve, 0.95)
        total_variance = ((high - low) / (2 * compute_critical_value(0.95))) ** 2
        constrained_index = int(self.constraint == "TNR")
        variances[constrained_index] = max(total_variance - variances[1 - constrained_index], 0)
        return variances

    def compute_tail_shares(self, value: float, prevalence: float) -> dict[Rate, float]:
        return {
            self.constraint: compute_tail_share(self.level),
            self._measured_rate: compute_tail_share(value),
        }
