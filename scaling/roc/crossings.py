"""Statistically significant crossings of two ROC curves."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from scaling.roc.measured import RocCurve
from scaling.roc.metrics import MIN_TAIL_EXAMPLES, Metric, TailRate
from scaling.roc.paired import ScoredExamples
from scaling.roc.rates import expit, logit

_GRID_SPACING = 0.6  # between the tested operating points, in logits


@dataclass(frozen=True)
class Crossing:
    """The approximate point at which two curves cross, and the better model on each side.

    `clear_at` names the nearest metric on each side at which the difference is significant.
    """

    tpr: float
    tnr: float
    better_at_higher_tnr: str
    better_at_higher_tpr: str
    clear_at: tuple[str, str]


def find_crossings(models: dict[str, ScoredExamples[RocCurve]], level: float) -> list[Crossing]:
    """Return each sign change between significant differences of two `models`, by ascending TPR.

    The differences are tested on a grid of tail rates, at `level` with Bonferroni's correction.
    """
    (first_name, first), (second_name, second) = models.items()
    if first.curve.is_point or second.curve.is_point:
        return []
    grid = _build_metric_grid(first.curve, second.curve)
    differences = np.array(
        [first.curve.metric(metric) - second.curve.metric(metric) for metric in grid]
    )
    if not ((differences > 0).any() and (differences < 0).any()):
        return []

    def is_significant(metric: Metric) -> bool:
        difference = metric.compute_difference(first, second, 1 - (1 - level) / len(grid))
        return difference.low > 0 or difference.high < 0

    crossings = []
    is_first_better = differences > 0
    significant_indices = [index for index, metric in enumerate(grid) if is_significant(metric)]
    for start, stop in pairwise(significant_indices):
        if differences[start] * differences[stop] > 0:
            continue
        sign_changes = start + np.flatnonzero(np.diff(is_first_better[start : stop + 1]))
        index = int(sign_changes[len(sign_changes) // 2])
        mean_rates = [
            _compute_mean_rates(metric, first.curve, second.curve)
            for metric in grid[index : index + 2]
        ]
        interpolation_weights = np.abs(differences[[index + 1, index]])
        tpr, tnr = np.average(mean_rates, axis=0, weights=interpolation_weights).tolist()
        names = (first_name, second_name) if is_first_better[start] else (second_name, first_name)
        crossings.append(Crossing(tpr, tnr, *names, (grid[start].name, grid[stop].name)))
    return crossings


def _compute_mean_rates(metric: Metric, first: RocCurve, second: RocCurve) -> tuple[float, float]:
    """Return the mean TPR and TNR of the two curves' operating points for `metric`."""
    first_point = first.operating_point(metric)
    second_point = second.operating_point(metric)
    return (first_point.tpr + second_point.tpr) / 2, (first_point.tnr + second_point.tnr) / 2


def _build_metric_grid(first: RocCurve, second: RocCurve) -> list[TailRate]:
    """Return resolved tail rates from the highest TNR, through the EER, to the highest TPR."""
    mean_eer = (first.metric("EER") + second.metric("EER")) / 2
    center_logit = float(logit(1 - min(max(mean_eer, 1e-9), 0.9)))

    def list_levels(class_size: float) -> list[float]:
        exact_tails = expit(-np.arange(center_logit, math.log(class_size), _GRID_SPACING))
        tails = [float(f"{tail:.2g}") for tail in exact_tails]
        return [round(1 - tail, 12) for tail in tails if tail * class_size >= MIN_TAIL_EXAMPLES]

    tnr_levels = reversed(list_levels(first.negatives.effective_size))
    tpr_levels = list_levels(first.positives.effective_size)
    return [
        *(TailRate("TNR", level=level) for level in tnr_levels),
        *(TailRate("TPR", level=level) for level in tpr_levels),
    ]
