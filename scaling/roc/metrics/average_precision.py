"""Average precision: the mean over positives of the precision at their score."""

import math
from dataclasses import dataclass

import numpy as np

from scaling.core.types import FloatArray
from scaling.roc.empirical import EmpiricalCurve
from scaling.roc.metrics.families import AreaMetric
from scaling.roc.polylines import Polylines, RatePair
from scaling.roc.ranking import Ranking, iterate_blocks
from scaling.roc.rates import compute_precision, divide_or_zero

_FINITE_DIFFERENCE_STEP = 1e-4  # in the logit of the prevalence


@dataclass(frozen=True, repr=False)
class AveragePrecision(AreaMetric):
    """On scores it is a step sum without interpolation, and on polylines an exact integral."""

    names = (
        "AP",
        "average_precision",
        "average_precision_score",
        "AUPRC",
        "AUPR",
        "PR_AUC",
        "AUC_PR",
    )

    @property
    def depends_on_prevalence(self) -> bool:
        return True

    def evaluate_polylines(self, polylines: Polylines) -> FloatArray:
        """Integrate in closed form: on a segment, precision = slope + intercept / (TP + FP)."""
        true_positives = polylines.prevalence * polylines.tpr
        predicted = true_positives + (1 - polylines.prevalence) * (1 - polylines.tnr)
        starts = predicted[..., :-1]
        widths = np.diff(predicted)
        slopes = divide_or_zero(np.diff(true_positives), widths)
        intercepts = true_positives[..., :-1] - slopes * starts
        log_ratios = np.log1p(divide_or_zero(widths, np.maximum(starts, 1e-300)))
        mean_precisions = slopes + intercepts * divide_or_zero(log_ratios, widths)
        return np.asarray((np.diff(polylines.tpr) * mean_precisions).sum(axis=-1).clip(0, 1))

    def compute_value(self, curve: EmpiricalCurve) -> float:
        return _compute_average_precision(curve.sampling.positive_ranks, curve.prevalence)

    def compute_influences(self, curve: EmpiricalCurve, positive: bool) -> FloatArray:
        """An example changes the precision at every positive whose score is at most its own."""
        positives = curve.positives
        prevalence = curve.prevalence
        tpr, tnr = _compute_rates_at_positives(curve.sampling.positive_ranks, slice(0, curve.n_pos))
        predicted = prevalence * tpr + (1 - prevalence) * (1 - tnr)
        gradients = prevalence * (1 - prevalence) * (1 - tnr if positive else -tpr) / predicted**2
        gradients *= (
            1 if positives.weights is None else positives.weights
        ) / positives.total_weight
        sample = curve.sampling.get_class(positive)
        affected_counts = positives.scores.searchsorted(sample.scores, "right")
        influences = np.r_[0.0, np.cumsum(gradients)][affected_counts]
        if positive:
            influences += prevalence * tpr / predicted
        return sample.center_in_place(influences)

    def compute_prevalence_derivative(self, curve: EmpiricalCurve) -> float:
        if curve.has_fixed_prevalence:
            return 0.0
        odds = curve.prevalence / (1 - curve.prevalence) * math.exp(_FINITE_DIFFERENCE_STEP)
        shifted_value = _compute_average_precision(curve.sampling.positive_ranks, odds / (1 + odds))
        return (shifted_value - self.get_value(curve)) / _FINITE_DIFFERENCE_STEP


def _compute_average_precision(positive_ranks: Ranking, prevalence: float) -> float:
    positives = positive_ranks.query

    def compute_block_term(block: slice) -> float:
        tpr, tnr = _compute_rates_at_positives(positive_ranks, block)
        return positives.compute_partial_mean(compute_precision(tpr, tnr, prevalence), block)

    return min(sum(map(compute_block_term, iterate_blocks(len(positives)))), 1.0)


def _compute_rates_at_positives(positive_ranks: Ranking, block: slice) -> RatePair:
    """Return TPR and TNR with the threshold at the score of each positive in `block`."""
    positives = positive_ranks.query
    scores = positives.scores[block]
    tie_starts = np.arange(block.start, block.stop)
    tie_starts[1:][scores[1:] == scores[:-1]] = 0
    tie_starts[0] = positives.scores.searchsorted(scores[0])
    tpr = 1 - positives.compute_share_of_lowest(np.maximum.accumulate(tie_starts))
    tnr = positive_ranks.reference.compute_share_of_lowest(positive_ranks.below[block])
    # TPR is above 0 at a positive's own score, even if its weight underflows in the sum.
    return np.maximum(tpr, 1e-100), tnr
