"""The maximum precision subject to a lower bound on recall: `precision@80%recall`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from scaling.roc.intervals import compute_critical_value
from scaling.roc.metric_name_parser import ParsedName, format_percent
from scaling.roc.metrics.families import BestThresholdMetric
from scaling.roc.polylines import Polylines, RatePair
from scaling.roc.rates import Rate, compute_fpr_at_precision, compute_precision, compute_tail_share

_TOLERANCE = 1e-13


@dataclass(frozen=True, repr=False)
class PrecisionAtRecall(BestThresholdMetric):
    names = ("precision@80%recall",)

    @classmethod
    def from_parsed_name(cls, parsed: ParsedName) -> PrecisionAtRecall | None:
        is_match = parsed == ParsedName("precision", "tpr", parsed.level)
        return cls(level=parsed.level) if is_match else None

    @property
    def canonical(self) -> str:
        return f"precision@{format_percent(self.level)}%recall"

    @property
    def depends_on_prevalence(self) -> bool:
        return True

    def evaluate_rates(self, tpr: Any, tnr: Any, prevalence: Any) -> Any:
        is_feasible = np.greater(tpr, max(self.level - _TOLERANCE, 0))
        return np.where(is_feasible, compute_precision(tpr, tnr, prevalence), 0.0)

    def locate_on_polylines(self, polylines: Polylines) -> RatePair:
        """Precision is monotone along a segment, so its maximum is at a vertex or at `level`."""
        vertex = super().locate_on_polylines(polylines)
        boundary = polylines.find_constrained_point("TPR", self.level)
        prevalence = polylines.prevalence[..., 0]
        boundary_value = self.evaluate_rates(*boundary, prevalence)
        is_at_boundary = boundary_value > self.evaluate_rates(*vertex, prevalence)
        return (
            np.where(is_at_boundary, boundary[0], vertex[0]),
            np.where(is_at_boundary, boundary[1], vertex[1]),
        )

    def compute_lower_critical_value(self, level: float) -> float:
        """Apply no correction for maximization: the constraint almost fixes the threshold."""
        return compute_critical_value(level)

    def compute_tail_shares(self, value: float, prevalence: float) -> dict[Rate, float]:
        fpr = compute_fpr_at_precision(value, self.level, prevalence)
        return {"TPR": compute_tail_share(self.level), "TNR": min(fpr, 0.5)}
