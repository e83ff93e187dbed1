"""The area under the curve: P(positive score > negative score), with ties counted as half."""

from dataclasses import dataclass

import numpy as np

from scaling.core.types import FloatArray
from scaling.roc.empirical import EmpiricalCurve
from scaling.roc.metrics.families import AreaMetric
from scaling.roc.polylines import Polylines
from scaling.roc.ranking import Ranking, iterate_blocks
from scaling.roc.variance import Variance


@dataclass(frozen=True, repr=False)
class Auc(AreaMetric):
    """The mean placement of the positives among the negatives.

    Its variance follows from that of the placements (DeLong, DeLong and Clarke-Pearson, 1988).
    """

    names = ("AUC", "AUROC", "roc_auc", "auc_roc", "roc_auc_score")

    def evaluate_polylines(self, polylines: Polylines) -> FloatArray:
        return np.asarray(np.trapezoid(polylines.tnr, polylines.tpr))

    def compute_value(self, curve: EmpiricalCurve) -> float:
        ranks = curve.sampling.positive_ranks
        if curve.positives.weights is not None:
            return ranks.compute_mean_placement(0, 1)
        # Integer sums leave the division as the only rounding step.
        rank_sum = int(ranks.below.sum()) + int(ranks.at_or_below.sum())
        return rank_sum / (2 * curve.n_pos * curve.n_neg)

    def compute_influences(self, curve: EmpiricalCurve, positive: bool) -> FloatArray:
        ranks = curve.sampling.rank_class(positive)
        return ranks.compute_centered_placements(0, 1, scale=1 if positive else -1)

    def compute_variance(self, curve: EmpiricalCurve) -> Variance:
        if curve.positives.weights is None and curve.positives.groups is None:
            ranks = curve.sampling.positive_ranks
            return Variance(_compute_unweighted_variance(ranks, self.get_value(curve)))
        return super().compute_variance(curve)


def _compute_unweighted_variance(positive_ranks: Ranking, auc: float) -> float:
    """Return DeLong's variance from `positive_ranks` alone, with no pass over the negatives.

    All negatives between the positives of rank i − 1 and i have placement i. Midranks split a tied
    negative between the two ends of its tie, which overstates its square by a known term.
    """
    n_pos = len(positive_ranks.query)
    n_neg = len(positive_ranks.reference)
    mean_negative_rank = n_pos * (1 - auc)
    positive_squares = 0.0
    negative_squares = 0.0
    previous_midrank = 0.0
    for block in iterate_blocks(n_pos):
        below = positive_ranks.below[block]
        midranks = np.add(below, positive_ranks.at_or_below[block], dtype=float) / 2
        deviations = midranks - n_neg * auc
        positive_squares += float(deviations @ deviations)
        deviations = np.arange(block.start, block.stop, dtype=float) - mean_negative_rank
        negative_squares += float(np.diff(midranks, prepend=previous_midrank) @ deviations**2)
        previous_midrank = midranks[-1]
    negative_squares += (n_neg - previous_midrank) * (n_pos - mean_negative_rank) ** 2

    is_tied = positive_ranks.at_or_below != positive_ranks.below
    below = positive_ranks.below[is_tied]
    at_or_below = positive_ranks.at_or_below[is_tied]
    tie_starts = np.flatnonzero(np.r_[True, below[1:] != below[:-1]][: len(below)])
    positives_per_tie = np.diff(tie_starts, append=len(below)).astype(float)
    negatives_per_tie = at_or_below[tie_starts] - below[tie_starts]
    negative_squares = max(negative_squares - (positives_per_tie / 2) ** 2 @ negatives_per_tie, 0)
    return float(
        positive_squares / (n_neg**2 * n_pos * max(n_pos - 1, 1))
        + negative_squares / (n_pos**2 * n_neg * max(n_neg - 1, 1))
    )
