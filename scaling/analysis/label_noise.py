"""The cost of simulated label noise, and the gain of each remedy."""

from dataclasses import dataclass

import numpy as np

from scaling import laws
from scaling.analysis.law_fitting import FittedStudy
from scaling.analysis.recommendations import (
    Recommendation,
    classify_arm,
    has_label_noise,
    measure_arms,
    measure_target_gains,
    rank_recommendations,
)
from scaling.core.types import ClassCounts, Estimate

_LABEL_COUNT_TOLERANCE = 1.1
"""Two remedies have an equal cost if their label counts differ by less than this factor."""


@dataclass(frozen=True)
class LabelNoiseAnalysis:
    """One arm with simulated label noise, and the arms that remedy it.

    Attributes:
        noise_effect: The gain from clean labels to `noisy_arm`, by metric. Empty if no arm differs
            from a clean one in the noise alone.
        remedies: Ranked, with gains relative to `noisy_arm`.
        best_relabelling: The best of the remedies that relabel.
        lead_over_new_rows: Its lead over an arm that labels as many new rows, if there is one.
    """

    noisy_arm: str
    noise_effect: dict[str, Estimate]
    remedies: list[Recommendation]
    best_relabelling: Recommendation | None
    lead_over_new_rows: dict[str, Estimate]


def analyze_label_noise(study: FittedStudy) -> list[LabelNoiseAnalysis]:
    """Return an analysis for each arm that adds label noise or that a noisy arm refers to."""
    cell = study.comparison_cell
    if cell is None:
        return []
    remedy_arms: dict[str, list[str]] = {}
    for arm, reference in study.reference_arms.items():
        if not has_label_noise(study, arm):
            continue
        if classify_arm(study, arm) == "unknown" and not has_label_noise(study, reference):
            remedy_arms.setdefault(arm, [])
        else:
            remedy_arms.setdefault(reference, []).append(arm)
    return [_analyze_arm(study, cell, noisy_arm, arms) for noisy_arm, arms in remedy_arms.items()]


def _analyze_arm(
    study: FittedStudy, cell: ClassCounts, noisy_arm: str, remedy_arms: list[str]
) -> LabelNoiseAnalysis:
    effect = {}
    if clean_arm := study.reference_arms.get(noisy_arm):
        effect = measure_target_gains(study, (cell, clean_arm), (cell, noisy_arm))
    remedies = rank_recommendations(measure_arms(study, dict.fromkeys(remedy_arms, noisy_arm)))
    relabellings = [remedy for remedy in remedies if remedy.action == "relabel"]
    if not relabellings:
        return LabelNoiseAnalysis(noisy_arm, effect, remedies, None, {})

    best = relabellings[0]
    row_count = best.row_count or 1
    for remedy in remedies:
        cost_ratio = (remedy.row_count or 0) / row_count
        is_equal_cost = 1 / _LABEL_COUNT_TOLERANCE < cost_ratio < _LABEL_COUNT_TOLERANCE
        if remedy.action == "label_new_rows" and is_equal_cost:
            lead = measure_target_gains(
                study, (cell, remedy.arm), (cell, best.arm), len(relabellings)
            )
            return LabelNoiseAnalysis(noisy_arm, effect, remedies, best, lead)

    if study.has_law(noisy_arm):
        enlarged_cell = cell.scale(1 + row_count / cell.total)
        gains = {
            metric: _forecast_gain(study.law(metric, noisy_arm), cell, enlarged_cell)
            for metric in study.target_metrics
        }
        new_rows = Recommendation("label_new_rows", gains, row_count)
        remedies = rank_recommendations([*remedies, new_rows])
    return LabelNoiseAnalysis(noisy_arm, effect, remedies, best, {})


def _forecast_gain(law: laws.Law, before: ClassCounts, after: ClassCounts) -> Estimate:
    n_pos, n_neg = np.array([before, after]).T
    sign = 1 if law.higher_is_better else -1
    gains = sign * np.diff(law.draws(n_pos=n_pos, n_neg=n_neg))
    tail = (1 - laws.DEFAULT_LEVEL) / 2
    return Estimate(*np.quantile(gains, [0.5, tail, 1 - tail]).tolist())
