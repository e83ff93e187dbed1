"""Measured differences between arms or class ratios, paired by seed and by validation row."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import logit, ndtri, stdtrit

from scaling import laws
from scaling.analysis.law_fitting import FittedStudy
from scaling.analysis.study_results import StudyResults, filter_cell
from scaling.core.types import ClassCounts, Estimate
from scaling.roc import Difference, Metric, compare
from scaling.study.grid import is_same_size

type CellArm = tuple[ClassCounts, str | None]
"""A cell and an arm. None is the baseline arm."""


def measure_gain(
    study: StudyResults, metric: str, before: CellArm, after: CellArm, comparison_count: int = 1
) -> Estimate:
    """Return the improvement in `metric` from `before` to `after`. Positive is better.

    The interval includes seed variance and validation sampling error, with a Bonferroni
    correction for `comparison_count` comparisons. With one seed its bounds are infinite.
    """
    parsed = Metric.parse(metric)
    level = 1 - (1 - laws.DEFAULT_LEVEL) / max(comparison_count, 1)
    differences = _get_seed_values(study, parsed, *after) - _get_seed_values(study, parsed, *before)
    differences = differences.dropna()
    seed_margin = np.inf
    if len(differences) > 1:
        standard_error = differences.std() / math.sqrt(len(differences))
        seed_margin = stdtrit(len(differences) - 1, (1 + level) / 2) * standard_error

    change = study.get_measured_value(metric, *after) - study.get_measured_value(metric, *before)
    gain = parsed.sign * float(change if study.manifest.is_cross_validated else differences.mean())
    validation_margin = _compute_validation_margin(study, parsed, before, after, gain, level)
    if study.manifest.is_cross_validated:
        # Folds have different validation rows, so their variance includes the sampling error.
        margin = max(seed_margin, validation_margin)
    else:
        margin = math.hypot(seed_margin, validation_margin)
    return Estimate(gain, float(gain - margin), float(gain + margin))


def measure_gain_on_shared_rows(
    study: StudyResults, metric: Metric, before: CellArm, after: CellArm
) -> Estimate | None:
    """Return the improvement on the validation rows that both cells scored, or None if none did.

    It is the mean over seeds, with the interval of a paired test.
    """
    differences = [
        _compute_paired_difference(study, metric, rows, laws.DEFAULT_LEVEL)
        for rows in _iter_paired_scores(study, before, after)
    ]
    if not differences:
        return None
    means = np.mean([(change.value, change.low, change.high) for change in differences], axis=0)
    value, *bounds = (metric.sign * means).tolist()
    return Estimate(value, min(bounds), max(bounds))


def select_equal_size_cells(study: StudyResults) -> list[ClassCounts]:
    """Return the largest set of equal-size cells with several class ratios.

    A set with both a positive and a negative majority is preferred.
    """
    cells = study.list_cells()
    groups = [[other for other in cells if is_same_size(cell.total, other.total)] for cell in cells]
    min_length = min(3, max(map(len, groups)))
    groups = [group for group in groups if len(group) >= min_length]
    spanning = [
        group for group in groups if group[0].positive_share < 0.5 < group[-1].positive_share
    ]
    return (spanning or groups)[-1]


def select_class_ratio_cells(study: FittedStudy) -> list[ClassCounts]:
    """Return the default arm's cells that compare class ratios, by ascending positive share.

    They have one size or else share one class count with the largest cell. The result is empty if
    the class ratio varies only by sampling.
    """
    cells = study.list_cells(study.default_arm)
    largest = study.get_largest_cell(study.default_arm)
    equal_size = [cell for cell in select_equal_size_cells(study) if cell in cells]
    undersampled = [cell for cell in cells if any(map(is_same_size, cell, largest, strict=True))]
    for candidates in (equal_size, undersampled):
        log_odds = logit([cell.positive_share for cell in candidates])
        if len(candidates) > 1 and np.ptp(log_odds) > laws.BALANCE_TOLERANCE:
            if study.has_law() and not study.law(study.target_metrics[0]).diagnosis.mix_varied:
                return []
            return sorted(candidates, key=lambda cell: cell.positive_share)
    return []


def _get_seed_values(
    study: StudyResults, metric: Metric, cell: ClassCounts, arm: str | None
) -> pd.Series[float]:
    runs = filter_cell(study.filter_arm(study.get_run_metrics([metric.name]), arm), cell)
    return runs.set_index("seed")[metric.name]


def _iter_paired_scores(
    study: StudyResults, before: CellArm, after: CellArm
) -> Iterator[pd.DataFrame]:
    """Yield each seed's shared validation rows, with the columns `score` and `after`."""
    scores_before = study.load_pooled_scores(*before)
    scores_after = study.load_pooled_scores(*after)
    for seed in scores_before.keys() & scores_after.keys():
        first, second = (
            table[~table.index.duplicated()] for table in (scores_before[seed], scores_after[seed])
        )
        rows = first.join(second["score"].rename("after"), how="inner")
        if rows["label"].nunique() == 2:
            yield rows


def _compute_paired_difference(
    study: StudyResults, metric: Metric, rows: pd.DataFrame, level: float
) -> Difference:
    pair = compare(rows["label"], rows[["score", "after"]], groups=rows.get("cluster"))
    return pair.at_prevalence(study.manifest.prevalence).difference("after", "score", metric, level)


def _compute_validation_margin(
    study: StudyResults, metric: Metric, before: CellArm, after: CellArm, gain: float, level: float
) -> float:
    """Return the half-width of the paired difference's interval over validation samples."""
    for rows in _iter_paired_scores(study, before, after):
        difference = _compute_paired_difference(study, metric, rows, level)
        return (difference.high - difference.low) / 2
    # Without scores, use McNemar's lower bound: at least the share `gain` of rows is discordant.
    n_pos, n_neg = study.effective_validation_counts
    row_counts = {"TNR": n_pos, "TPR": n_neg}
    row_count = row_counts.get(str(metric.constrained_rate), 2 * min(n_pos, n_neg))
    return float(ndtri((1 + level) / 2) * np.sqrt(abs(gain) / row_count))
