"""F1, the harmonic mean of precision and recall, at the threshold that maximizes it."""

from dataclasses import dataclass
from typing import Any

from scaling.roc.metrics.families import BestThresholdMetric


@dataclass(frozen=True, repr=False)
class F1(BestThresholdMetric):
    names = ("F1", "f1_score", "best_f1", "max_f1")

    @property
    def depends_on_prevalence(self) -> bool:
        return True

    def evaluate_rates(self, tpr: Any, tnr: Any, prevalence: Any) -> Any:
        return 2 * prevalence * tpr / (prevalence * (1 + tpr) + (1 - prevalence) * (1 - tnr))
