"""A scaling law for one metric. Its forecasts, formula, gains and plans are views of one fit."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit

from scaling.core.display import render_html
from scaling.core.errors import ParameterError
from scaling.core.types import FloatArray
from scaling.io.metric_logs import MetricLog
from scaling.laws import formatting
from scaling.laws.answers import Amount, Bottleneck, Diagnosis
from scaling.laws.backtest import Backtests, run_backtests
from scaling.laws.diagnostics import compare_scaling_axes, diagnose_fit
from scaling.laws.fits import Fit, sample_outcomes
from scaling.laws.gain import Gain, compute_gain
from scaling.laws.inference.samples import DEFAULT_LEVEL
from scaling.laws.plan import Plan
from scaling.laws.planner import Planner
from scaling.laws.power_law import PowerLaw, derive_power_law
from scaling.laws.runs import Runs
from scaling.laws.sizes import DEFAULT_SCALE_FACTOR, MAX_SIZE, SizeColumns, Sizes, validate_sizes
from scaling.laws.square_root import validate_prices
from scaling.roc import Metric

_BATCH_SIZE = 2_000  # sizes forecast at once, which bounds the memory


class Law:
    """Returned by `fit` or a study. Rates are returned as fractions.

    Args:
        fit: The fitted model.
        log: The measurements, and how their values were read.
        arm: The name of the experiment variant or model.
        owned: The (n_pos, n_neg) that the user can train on. By default, the most of each class
            that was measured.
        is_near_chance: Whether the model is within validation noise of a random ranking.
        load_exact_runs: Returns the runs to report as observed, if not those of `fit`.
        compute_slope: Returns the ROC curve's dTPR/dFPR at the operating point, or None.
    """

    def __init__(
        self,
        fit: Fit,
        log: MetricLog[Metric],
        arm: str | None,
        *,
        owned: tuple[float, float] | None = None,
        is_near_chance: bool = False,
        load_exact_runs: Callable[[], Runs] | None = None,
        compute_slope: Callable[[], float | None] = lambda: None,
    ) -> None:
        self.fit = fit
        self.log = log
        self.arm = arm
        self.quantity = fit.runs.quantity
        self.metric = log.name
        self.by_class = log.by_class
        self.higher_is_better = log.higher_is_better
        self._is_near_chance = is_near_chance
        self._load_exact_runs = load_exact_runs or (lambda: fit.runs)
        self._compute_slope = compute_slope
        self._is_owned_known = owned is not None
        parameter_count = fit.posterior.anchor.parameters.item()
        self._columns = SizeColumns(
            log.by_class,
            default_parameters=parameter_count if "parameters" in log.runs else None,
            full_size=float(fit.runs.sizes.total.max()) if log.has_relative_sizes else None,
        )
        n_pos, n_neg = owned or fit.runs.sizes.class_counts.max(axis=1)
        self._owned = Sizes.broadcast(n_pos, n_neg, parameter_count)
        self.owned = Amount.from_sizes(self._owned, self._columns)

    def predict(
        self,
        n: ArrayLike | None = None,
        *,
        n_pos: ArrayLike | None = None,
        n_neg: ArrayLike | None = None,
        parameters: ArrayLike | None = None,
        level: float = DEFAULT_LEVEL,
        one_run: bool = False,
    ) -> pd.DataFrame:
        """Return a row for each size, with `estimate`, `low`, `high` and `reach`.

        Pass `n_pos` and `n_neg` if the law was fitted to class counts, and `n` otherwise. `reach`
        is the ratio of the size to the largest measured one, or 1 within the data. The interval at
        `level` includes seed noise, validation noise and model uncertainty. It is for the mean
        over the measured seeds or, with `one_run`, for a single run with a new seed.

        Raises:
            ParameterError: A size or `level` is invalid.
        """
        sizes = self._columns.parse_sizes(n, n_pos, n_neg, parameters)
        frames = []
        for start in range(0, max(len(sizes), 1), _BATCH_SIZE):
            batch = sizes[start : start + _BATCH_SIZE]
            outcomes = sample_outcomes(self.fit, batch, one_run)
            columns = self._columns.to_columns(batch)
            columns |= outcomes.summarize(self.quantity.from_working, level)
            frames.append(
                pd.DataFrame(columns | {"reach": self.fit.runs.sizes.compute_reach(batch)})
            )
        return frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)

    def estimate(
        self,
        n: ArrayLike | None = None,
        *,
        n_pos: ArrayLike | None = None,
        n_neg: ArrayLike | None = None,
        parameters: ArrayLike | None = None,
    ) -> FloatArray:
        """Return the forecast at each size without its interval, which is faster than `predict`."""
        sizes = self._columns.parse_sizes(n, n_pos, n_neg, parameters)
        return self.quantity.from_working(self.fit.estimate(sizes))

    def draws(
        self,
        n: ArrayLike | None = None,
        *,
        n_pos: ArrayLike | None = None,
        n_neg: ArrayLike | None = None,
        parameters: ArrayLike | None = None,
    ) -> FloatArray:
        """Return posterior draws of the mean run, with shape [sample, size]. A row is one law."""
        sizes = self._columns.parse_sizes(n, n_pos, n_neg, parameters)
        return self.quantity.from_working(self.fit.sample(sizes, self.fit.posterior.widening).draws)

    def gain(
        self,
        add: float | None = None,
        *,
        add_pos: float | None = None,
        add_neg: float | None = None,
        total: tuple[float, float] | None = None,
        level: float = DEFAULT_LEVEL,
    ) -> Gain:
        """Forecast the gain from added data. With no count, it is for ten times the owned rows.

        Args:
            add: The number of rows to add at the current class ratio.
            add_pos, add_neg: The number of examples of each class to add instead.
            total: Any (n_pos, n_neg) to train on instead, which may be smaller than the owned set.
            level: The level of the intervals.

        Raises:
            ParameterError: A count is negative, or the arguments conflict.
        """
        for name, count in {"add": add, "add_pos": add_pos, "add_neg": add_neg}.items():
            if count is not None and not 0 <= count <= MAX_SIZE:
                raise ParameterError(f"`{name}` must be a count of 0 or more, got {count}.")
        owned = self._owned
        if total is not None:
            after = owned.with_class_counts(self._columns.parse_sizes(None, *total).class_counts)
        elif add_pos is None and add_neg is None:
            after = owned.scale(DEFAULT_SCALE_FACTOR if add is None else 1 + add / owned.total)
        elif add is not None:
            raise ParameterError("Pass either `add`, or `add_pos` and `add_neg`, but not both.")
        elif not self.by_class:
            raise ParameterError("This law was fitted to one size column. Pass `add` alone.")
        else:
            added = np.array([[add_pos or 0], [add_neg or 0]])
            after = owned.with_class_counts(owned.class_counts + added)
        return compute_gain(self.fit, owned, after, self._columns, level, self.diagnosis)

    def plan(
        self,
        target: float | str | None = None,
        *,
        budget: float | None = None,
        cost_pos: float | None = None,
        cost_neg: float | None = None,
        have: float | tuple[float, float] | None = None,
        slope: float | None = None,
    ) -> Plan:
        """Find the cheapest training set that meets `target`, or the best that `budget` buys.

        Args:
            target: A value of the metric, as a fraction or a percentage.
            budget: The money for the whole set or, with `have`, for the added examples.
            cost_pos, cost_neg: The price of an example, 1 by default. A study's plan keeps its
                class ratio unless a price is given.
            have: The (n_pos, n_neg), or n, that are free and are all used.
            slope: The ROC curve's dTPR/dFPR at the operating point, for the square-root rule.

        Raises:
            ParameterError: An argument is out of range, or there is no target and no budget.
        """
        if target is None and budget is None:
            raise ParameterError("A plan needs a `target` for the metric, or a `budget`.")
        has_price = cost_pos is not None or cost_neg is not None
        planner = Planner(
            self.fit,
            self._columns,
            have=self._parse_have(have),
            have_is_free=have is not None,
            chooses_mix=self.diagnosis.mix_varied and (has_price or not self._is_owned_known),
            prices=self._parse_prices(cost_pos, cost_neg),
        )
        arguments = (
            None if target is None else self.log.parse_target(target),
            None if budget is None else float(budget),
            self._compute_slope() if slope is None and self.by_class else slope,
            self.diagnosis,
        )
        plan = planner.build_plan(*arguments)
        needs_data = plan.add is None or plan.add.n > 0
        is_whole_set = have is None and budget is None
        if self._is_owned_known and planner.chooses_mix and needs_data and is_whole_set:
            # The cheapest whole set may omit rows that a study owns, although they cost nothing.
            return replace(planner, have_is_free=True).build_plan(*arguments)
        return plan

    def format_size(self, n: float) -> str:
        """Format a total as "1,200 examples", or as "1.32 times the data" for relative sizes."""
        columns = replace(self._columns, by_class=False)
        return str(Amount.from_sizes(Sizes.broadcast(n / 2, n / 2), columns))

    def find_best_share(self, total: float) -> float | None:
        """Return the best positive share for `total` rows, or None if the runs cannot show it."""
        if self._is_near_chance or not self.fit.runs.sizes.balance_varies:
            return None
        planner = Planner(self.fit, self._columns, have=self._owned)
        return float(expit(planner.find_best_sizes(validate_sizes([total], "total")).balance[0]))

    def find_bottleneck(self, parameters: float) -> Bottleneck:
        """Return whether 4× the rows or 4× the parameters gain more, for a model of this size."""
        owned = replace(self._owned, parameters=np.array([parameters]))
        return compare_scaling_axes(self.fit, owned)

    @property
    def cell_sizes(self) -> pd.DataFrame:
        """The size columns of `observed`. Unlike its values, they need no stored scores."""
        return pd.DataFrame(self._columns.to_columns(self.fit.runs.cells.sizes))

    @cached_property
    def observed(self) -> pd.DataFrame:
        """The cells that the law was fitted to: their sizes, mean `value` and number of `runs`."""
        run_counts = self.fit.runs.cells.run_count.astype(int)
        return self.cell_sizes.assign(value=self._load_exact_runs().cell_means, runs=run_counts)

    @cached_property
    def power_law(self) -> PowerLaw:
        return derive_power_law(self.fit, self._columns)

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return diagnose_fit(self.fit, self._owned, self._is_near_chance)

    @cached_property
    def backtests(self) -> Backtests:
        return run_backtests(self.fit, self._load_exact_runs(), self._columns)

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.list_warnings(), *formatting.describe_unidentified(self.power_law))

    def list_warnings(self) -> list[str]:
        """Return the sentences that qualify this law's forecasts, the most serious first."""
        messages = [
            *formatting.list_warnings(self.diagnosis),
            *formatting.describe_trend(self.metric, self.diagnosis),
            *formatting.describe_thinning(self.quantity, self.diagnosis),
            *formatting.describe_table(self.log),
            *formatting.describe_imprecise_values(self.fit.runs),
            *formatting.describe_size_span(self.diagnosis),
        ]
        if self.by_class:
            messages += formatting.describe_class_ratio(self.diagnosis)
        return messages

    def to_dict(self) -> dict[str, object]:
        return {
            "metric": self.metric,
            "arm": self.arm,
            "runs": len(self.log.runs),
            "power_law": self.power_law.to_dict(),
            "best_share": self.find_best_share(self.fit.runs.sizes.total.max()),
            "diagnosis": asdict(self.diagnosis),
            "notes": list(self.notes),
            "backtests": self.backtests.to_dict(),
        }

    def _repr_html_(self) -> str | None:
        return render_html(self)

    def __repr__(self) -> str:
        totals = self.fit.runs.sizes.total
        runs = f"{len(totals)} runs of up to {self.format_size(totals.max())}"
        return f"<Law from {runs}: {self.power_law}>"

    def _parse_have(self, have: float | tuple[float, float] | None) -> Sizes:
        if have is None:
            return self._owned
        counts = np.atleast_1d(np.asarray(have, dtype=float))
        expected_shape = (2,) if self.by_class else (1,)
        if counts.shape != expected_shape or not np.all(np.isfinite(counts) & (counts >= 0)):
            expected = "two counts, (n_pos, n_neg)" if self.by_class else "one count, n"
            raise ParameterError(f"`have` must be {expected}, got {have}.")
        n_pos, n_neg = counts if self.by_class else np.repeat(counts / 2, 2)
        return Sizes.broadcast(n_pos, n_neg, self._owned.parameters)

    def _parse_prices(self, cost_pos: float | None, cost_neg: float | None) -> tuple[float, float]:
        """Fill in the default of 1. A law with one size column takes one price for both classes."""
        prices = (1 if cost_pos is None else cost_pos, 1 if cost_neg is None else cost_neg)
        validate_prices(*prices)
        if self.by_class:
            return prices
        stated_prices = set(prices) - {1}
        if len(stated_prices) > 1:
            raise ParameterError("Two prices need a table with n_pos and n_neg. Give one price.")
        price = max(stated_prices, default=1)
        return price, price
