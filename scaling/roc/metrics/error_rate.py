"""FPR or FNR under a constraint, such as `FPR@95%TPR`: 1 minus the matching TNR or TPR metric."""

from dataclasses import dataclass, replace
from typing import Any

from scaling.core.types import FloatArray
from scaling.roc.confusion import Confusion
from scaling.roc.empirical import EmpiricalCurve
from scaling.roc.intervals import Interval
from scaling.roc.metric_name_parser import COMPLEMENTARY_RATES, ParsedName
from scaling.roc.metrics.families import ThresholdMetric
from scaling.roc.metrics.recall_at_precision import RecallAtPrecision
from scaling.roc.metrics.tail_rate import TailRate
from scaling.roc.polylines import Polylines, RatePair
from scaling.roc.rates import Rate


@dataclass(frozen=True, repr=False)
class ErrorRate(ThresholdMetric):
    complement: TailRate | RecallAtPrecision

    names = ("FPR@95%TPR", "FNR@1%FPR")
    higher_is_better = False

    @classmethod
    def from_parsed_name(cls, parsed: ParsedName) -> ErrorRate | None:
        if parsed.subject not in COMPLEMENTARY_RATES:
            return None
        name = replace(parsed, subject=COMPLEMENTARY_RATES[parsed.subject])
        complement = TailRate.from_parsed_name(name) or RecallAtPrecision.from_parsed_name(name)
        return cls(complement, level=complement.level) if complement else None

    @property
    def canonical(self) -> str:
        rate_name = "FPR" if self.constrained_rate == "TPR" else "FNR"
        return f"{rate_name}@{self.complement.canonical.partition('@')[2]}"

    @property
    def constrained_rate(self) -> Rate | None:
        return self.complement.constrained_rate

    @property
    def depends_on_prevalence(self) -> bool:
        return self.complement.depends_on_prevalence

    def evaluate_rates(self, tpr: Any, tnr: Any, prevalence: Any) -> Any:
        return 1 - self.complement.evaluate_rates(tpr, tnr, prevalence)

    def locate_on_polylines(self, polylines: Polylines) -> RatePair:
        return self.complement.locate_on_polylines(polylines)

    def find_operating_point(self, curve: EmpiricalCurve) -> Confusion:
        return self.complement.find_operating_point(curve)

    def compute_uncorrelated_interval(self, curve: EmpiricalCurve, level: float) -> Interval:
        low, high = self.complement.compute_uncorrelated_interval(curve, level)
        return Interval(1 - high, 1 - low)

    def compute_class_variances(self, curve: EmpiricalCurve) -> FloatArray:
        return self.complement.compute_class_variances(curve)

    def compute_tail_shares(self, value: float, prevalence: float) -> dict[Rate, float]:
        return self.complement.compute_tail_shares(1 - value, prevalence)
