"""The forecasts and backtests of several laws, from a study or from a table of metrics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd
from scipy.special import bdtr

from scaling.analysis.recommendations import Recommendation, rank_recommendations, recommend_data
from scaling.laws import BACKTEST_FACTORS, DEFAULT_LEVEL, Backtests, Gain, Law

_SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class Coverage:
    """The number of intervals that contained the observed value, out of `total_count`."""

    covered_count: int
    total_count: int

    @classmethod
    def from_flags(cls, is_covered: pd.Series[bool]) -> Self:
        return cls(int(is_covered.sum()), len(is_covered))

    @property
    def is_low(self) -> bool:
        """Whether a one-sided binomial test rejects the nominal coverage."""
        p_value = bdtr(self.covered_count, self.total_count, DEFAULT_LEVEL)
        return bool(p_value < _SIGNIFICANCE_LEVEL)


@dataclass(frozen=True, eq=False)
class Backtest:
    """Forecasts of the largest cells from cells `size_factor` times smaller.

    `points` has the columns of `Law.backtests.points`. Errors are in the metric's units.
    """

    size_factor: int
    points: pd.DataFrame

    @property
    def absolute_error(self) -> float:
        return float((self.points["estimate"] - self.points["observed"]).abs().mean())

    @property
    def baseline_error(self) -> float:
        """The mean absolute error of the constant baseline, which repeats the last value."""
        return float((self.points["last"] - self.points["observed"]).abs().mean())

    @property
    def coverage(self) -> Coverage:
        return Coverage.from_flags(self.points["coverage"])


@dataclass(frozen=True, eq=False)
class ForecastSummary:
    """What several laws forecast. Every dictionary is keyed by display name, primary law first.

    Attributes:
        gains: The gain from ten times the current rows.
        recommendations: The ranked changes to the data. Empty at chance.
        backtests: The longest-range backtest of each law that has one.
    """

    laws: dict[str, Law]
    gains: dict[str, Gain]
    recommendations: list[Recommendation]
    backtests: dict[str, Backtest]
    at_chance: bool

    @property
    def primary_law(self) -> Law:
        return next(iter(self.laws.values()))

    @property
    def backtest_points(self) -> pd.DataFrame:
        """The points of all `backtests`, with the display name in `metric`."""
        tables = [
            backtest.points.assign(metric=name, is_rate=self.laws[name].quantity.is_rate)
            for name, backtest in self.backtests.items()
        ]
        return Backtests.concatenate(tables).points

    @property
    def coverage(self) -> Coverage:
        return Coverage.from_flags(self.backtest_points["coverage"])


def summarize_forecasts(laws_by_name: Mapping[str, Law]) -> ForecastSummary:
    """Compute the gains, recommendations and backtests of `laws_by_name`, primary law first."""
    at_chance = all(law.diagnosis.at_chance for law in laws_by_name.values())
    backtests = {name: select_longest_backtest(law) for name, law in laws_by_name.items()}
    return ForecastSummary(
        laws=dict(laws_by_name),
        gains={name: law.gain() for name, law in laws_by_name.items()},
        recommendations=[] if at_chance else rank_recommendations(recommend_data(laws_by_name)),
        backtests={name: backtest for name, backtest in backtests.items() if backtest},
        at_chance=at_chance,
    )


def sort_best_first(fitted_laws: Sequence[Law]) -> list[Law]:
    """Sort by metric in the given order, then by current value with the best model first."""
    metrics = [law.metric for law in fitted_laws]

    def get_sort_key(law: Law) -> tuple[int, float]:
        return metrics.index(law.metric), law.gain().now * (-1 if law.higher_is_better else 1)

    return sorted(fitted_laws, key=get_sort_key)


def select_longest_backtest(law: Law) -> Backtest | None:
    """Return the size backtest of `law` with the largest factor, or None if it has none."""
    points = law.backtests.points
    for factor in sorted(BACKTEST_FACTORS, reverse=True):
        selected = points[points["holdout"] == f"{factor}× ahead"]
        if len(selected):
            return Backtest(factor, selected)
    return None
