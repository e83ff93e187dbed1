"""The maximum recall subject to a lower bound on precision: `recall@90%precision`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from scaling.roc.metric_name_parser import ParsedName, format_percent
from scaling.roc.metrics.families import BestThresholdMetric
from scaling.roc.polylines import Polylines, RatePair
from scaling.roc.rates import Rate, compute_fpr_at_precision, compute_tail_share

_TOLERANCE = 1e-14  # as a share of all examples


@dataclass(frozen=True, repr=False)
class RecallAtPrecision(BestThresholdMetric):
    """The value is 0, with no predicted positives, if no threshold reaches the precision."""

    names = ("recall@90%precision",)

    @classmethod
    def from_parsed_name(cls, parsed: ParsedName) -> RecallAtPrecision | None:
        is_match = parsed == ParsedName("tpr", "precision", parsed.level)
        return cls(level=parsed.level) if is_match else None

    @property
    def canonical(self) -> str:
        return f"recall@{format_percent(self.level)}%precision"

    @property
    def depends_on_prevalence(self) -> bool:
        return True

    def evaluate_rates(self, tpr: Any, tnr: Any, prevalence: Any) -> Any:
        return tpr * (self._compute_slack(tpr, tnr, prevalence) >= -_TOLERANCE)

    def locate_on_polylines(self, polylines: Polylines) -> RatePair:
        slack = self._compute_slack(polylines.tpr, polylines.tnr, polylines.prevalence)
        is_feasible = slack >= -_TOLERANCE
        last_feasible_index = slack.shape[-1] - 1 - is_feasible[..., ::-1].argmax(axis=-1)
        tpr, tnr = polylines.interpolate_root(slack, last_feasible_index)
        vertex_tpr, vertex_tnr = polylines.get_vertex(last_feasible_index)
        return np.maximum(tpr, vertex_tpr), np.minimum(tnr, vertex_tnr)

    def compute_tail_shares(self, value: float, prevalence: float) -> dict[Rate, float]:
        fpr = compute_fpr_at_precision(self.level, value, prevalence)
        return {"TPR": compute_tail_share(value), "TNR": min(fpr, 0.5)}

    def _compute_slack(self, tpr: Any, tnr: Any, prevalence: Any) -> Any:
        """Return TP − level × (TP + FP), which unlike precision is linear along a segment."""
        return (1 - self.level) * prevalence * tpr - self.level * (1 - prevalence) * (1 - tnr)
