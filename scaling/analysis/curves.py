"""A cell's mean ROC curve, and the paired difference between two curves."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, logit, stdtrit

from scaling.analysis.comparisons import CellArm
from scaling.analysis.study_results import StudyResults, filter_cell
from scaling.core.errors import ParameterError
from scaling.core.types import FloatArray
from scaling.laws import DEFAULT_LEVEL
from scaling.roc import MIN_TAIL_EXAMPLES
from scaling.roc.rates import Rate

_LEVEL_COUNT = 41


def interpolate_rate(
    fixed_rates: ArrayLike, other_rates: ArrayLike, levels: FloatArray
) -> FloatArray:
    """Return the other rate at each of `levels` of the fixed rate, given a curve's vertices."""
    ascending = np.r_[0, np.sort(fixed_rates), 1]
    descending = np.r_[1, np.sort(other_rates)[::-1], 0]
    return np.asarray(np.interp(levels, ascending, descending))


def summarize_seeds(curves: pd.DataFrame, tprs: FloatArray) -> pd.DataFrame:
    """Return the mean (`tnr`), minimum (`low`) and maximum (`high`) over seeds at each `tpr`."""
    tnrs = _interpolate_by_seed(curves, "TPR", tprs)
    return pd.DataFrame({"tpr": tprs, "tnr": tnrs.mean(), "low": tnrs.min(), "high": tnrs.max()})


def compute_mean_curve(study: StudyResults, cell_arm: CellArm) -> pd.DataFrame:
    """Return the pooled folds' curve or, with several seeds, `summarize_seeds` of their curves."""
    curves = _filter_curves(study, study.pooled_curves, cell_arm)
    first_curve: pd.DataFrame = curves[curves["seed"] == curves["seed"].iloc[0]][["tpr", "tnr"]]
    if len(first_curve) == len(curves):
        return first_curve.sort_values(["tpr", "tnr"], ascending=[True, False])
    return summarize_seeds(curves, np.unique(np.r_[0, first_curve["tpr"], 1]))


def compute_curve_difference(
    study: StudyResults, before: CellArm, after: CellArm, fixed_rate: Rate
) -> pd.DataFrame:
    """Return the `gain` in the other rate at each resolved `level` of `fixed_rate`.

    `low` and `high` are Student's interval over the paired folds or seeds, and NaN with one seed.
    """
    n_pos, n_neg = study.manifest.validation_counts
    row_count = n_neg if fixed_rate == "TNR" else n_pos
    max_level = max(1 - MIN_TAIL_EXAMPLES / row_count, 0.8)
    levels = expit(np.linspace(0, logit(max_level), _LEVEL_COUNT))

    def subtract_curves(table: pd.DataFrame) -> pd.DataFrame:
        first, second = (
            _interpolate_by_seed(_filter_curves(study, table, cell_arm), fixed_rate, levels)
            for cell_arm in (before, after)
        )
        return (second - first).dropna()

    gain = subtract_curves(study.pooled_curves).mean().to_numpy()
    run_gains = subtract_curves(study.curves)
    margin = stdtrit(len(run_gains) - 1, (1 + DEFAULT_LEVEL) / 2) * run_gains.sem().to_numpy()
    return pd.DataFrame(
        {"level": levels, "gain": gain, "low": gain - margin, "high": gain + margin}
    )


def _filter_curves(study: StudyResults, table: pd.DataFrame, cell_arm: CellArm) -> pd.DataFrame:
    cell, arm = cell_arm
    curves = filter_cell(study.filter_arm(table, arm), cell)
    if curves.empty:
        raise ParameterError(
            f"Arm {study.resolve_arm(arm)!r} has no run of {cell}. See the study's `cells`."
        )
    return curves


def _interpolate_by_seed(
    curves: pd.DataFrame, fixed_rate: Rate, levels: FloatArray
) -> pd.DataFrame:
    """Return the other rate at `levels` of `fixed_rate`, with shape [seed_count, level_count]."""
    fixed_column, other_column = ("tpr", "tnr") if fixed_rate == "TPR" else ("tnr", "tpr")
    rates = {
        seed: interpolate_rate(curve[fixed_column], curve[other_column], levels)
        for seed, curve in curves.groupby("seed")
    }
    return pd.DataFrame(rates).T
