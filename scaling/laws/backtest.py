"""Backtests: hold out the largest size or a class ratio, forecast it, and score the forecast."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from scaling.core.types import BoolArray
from scaling.laws.baselines import forecast_baselines
from scaling.laws.fits import Fit, sample_outcomes
from scaling.laws.runs import Runs
from scaling.laws.sizes import BALANCE_TOLERANCE, MIN_SIZE_COUNT, SizeColumns, Sizes, assign_groups

BACKTEST_FACTORS = (2, 4, 8)
BALANCE_HOLDOUT = "unseen balance"

_MAX_BALANCE_HOLDOUTS = 7
_SCORE_COLUMNS = ["error", "coverage", "width", "last_error", "pow3_error"]


class _Holdout(NamedTuple):
    name: str
    is_training: BoolArray
    is_test: BoolArray


@dataclass(frozen=True)
class Backtests:
    """`points` has a row for each held-out cell, and none if the grid is too small.

    Errors and widths are on the working scale: in logit, or for a loss in its log. `observed` is
    the mean over seeds, and `low` and `high` bound a 90% interval.
    """

    points: pd.DataFrame

    @classmethod
    def concatenate(cls, parts: list[pd.DataFrame]) -> Backtests:
        if parts:
            return cls(pd.concat(parts, ignore_index=True))
        value_columns = ["observed", "estimate", "low", "high", "last", "pow3"]
        return cls(pd.DataFrame(columns=["metric", "holdout", *value_columns, *_SCORE_COLUMNS]))

    @property
    def summary(self) -> pd.DataFrame:
        """The mean absolute errors, coverage and width, for each metric and holdout."""
        groups = self.points.groupby(["metric", "holdout"], sort=False)
        return groups[_SCORE_COLUMNS].mean().assign(cells=groups.size()).reset_index()

    def to_dict(self) -> dict[str, object]:
        return {"summary": _to_records(self.summary), "points": _to_records(self.points)}


def run_backtests(fit: Fit, runs: Runs, columns: SizeColumns) -> Backtests:
    """Score refits of `fit` against `runs`, which are its runs with their exact values."""
    sizes = fit.runs.sizes
    holdouts = [*_list_size_holdouts(sizes), *_list_balance_holdouts(sizes)]
    return Backtests.concatenate(
        [_score_holdout(fit, runs, columns, holdout) for holdout in holdouts]
    )


def _list_size_holdouts(sizes: Sizes) -> Iterator[_Holdout]:
    """Hold out the largest size, and train on runs at least 2, 4 and 8 times smaller."""
    is_test = sizes.total > 0.9 * sizes.total.max()
    for factor in BACKTEST_FACTORS:
        is_training = sizes.select_below(factor)
        # On a sparse grid two factors can select the same runs. The larger factor names them.
        is_duplicate = is_training.sum() == sizes.select_below(2 * factor).sum()
        if is_duplicate and factor != BACKTEST_FACTORS[-1]:
            continue
        if sizes[is_training].count_distinct_totals() >= MIN_SIZE_COUNT:
            yield _Holdout(f"{factor}× ahead", is_training, is_test)


def _list_balance_holdouts(sizes: Sizes) -> Iterator[_Holdout]:
    """Hold out each class ratio that has enough sizes of its own, if there are three or more."""
    group_indices = assign_groups(sizes.balance, BALANCE_TOLERANCE)
    masks = [group_indices == index for index in np.unique(group_indices)]
    masks = [mask for mask in masks if sizes[mask].count_distinct_totals() >= MIN_SIZE_COUNT]
    if len(masks) >= 3 and sizes.balance_varies:
        for mask in masks[:: math.ceil(len(masks) / _MAX_BALANCE_HOLDOUTS)]:
            yield _Holdout(BALANCE_HOLDOUT, ~mask, mask)


def _score_holdout(fit: Fit, runs: Runs, columns: SizeColumns, holdout: _Holdout) -> pd.DataFrame:
    quantity = fit.runs.quantity
    observed = runs[holdout.is_test].cells
    forecast = sample_outcomes(fit.refit(holdout.is_training), observed.sizes)
    lower_bound, upper_bound = forecast.compute_bounds()
    baselines = forecast_baselines(runs[holdout.is_training], observed.sizes)
    return pd.DataFrame(
        {
            "metric": quantity.name,
            "holdout": holdout.name,
            **columns.to_columns(observed.sizes),
            "observed": runs[holdout.is_test].cell_means,
            **forecast.summarize(quantity.from_working),
            "last": quantity.from_working(baselines.last),
            "pow3": quantity.from_working(baselines.pow3),
            "error": np.abs(forecast.estimate - observed.y),
            "coverage": (lower_bound - 1e-6 <= observed.y) & (observed.y <= upper_bound + 1e-6),
            "width": upper_bound - lower_bound,
            "last_error": np.abs(baselines.last - observed.y),
            "pow3_error": np.abs(baselines.pow3 - observed.y),
        }
    )


def _to_records(frame: pd.DataFrame) -> list[dict[str, object]]:
    """Return the rows as dictionaries for strict JSON, with None for a missing value."""
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    return [{str(name): value for name, value in row.items()} for row in rows]
