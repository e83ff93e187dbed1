"""Inverts a forecast: the cheapest training set for a target, or the best one for a budget."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from scaling.core.errors import ParameterError
from scaling.core.types import FloatArray
from scaling.laws.answers import Amount, Diagnosis
from scaling.laws.fits import Fit, sample_outcomes
from scaling.laws.inference.samples import compute_probability
from scaling.laws.plan import Forecast, Plan, UncertaintySource, Verdict
from scaling.laws.sizes import DEFAULT_SCALE_FACTOR, MAX_REACH, MAX_SIZE, SizeColumns, Sizes
from scaling.laws.square_root import compute_square_root_share

_PRACTICAL_REACH = 1e3  # A target is out of reach if it is so at this multiple of the data.
_EXACT_LAW_REACH = 1e6
_BALANCE_MARGIN = 0.7  # A plan stays within this of the measured class ratios, in logit.
_EXACT_LAW_BALANCE_MARGIN = 4.0
_OUT_OF_REACH_PROBABILITY = 0.02
_FIRST_STEP_FACTOR = 4.0  # Forecasts are accurate up to this multiple of the data.
_WIDE_INTERVAL_RATIO = 4.0


class _Solution(NamedTuple):
    verdict: Verdict
    total: Sizes | None
    low: Sizes | None
    high: Sizes | None
    probability: float


@dataclass(frozen=True)
class Planner:
    """Searches training sets under one fit.

    Attributes:
        have: The owned training set.
        have_is_free: Whether every candidate contains `have`, and only the rest is paid for.
        chooses_mix: Whether the class ratio is optimised, or stays that of `have`.
        prices: The cost of a positive and of a negative.
    """

    fit: Fit
    columns: SizeColumns
    have: Sizes
    have_is_free: bool = False
    chooses_mix: bool = True
    prices: tuple[float, float] = (1, 1)

    def find_best_sizes(self, budgets: FloatArray) -> Sizes:
        """Return the set with the best forecast for each budget, by a coarse-to-fine search."""
        if not self.chooses_mix:
            reference = self._reference_size
            positive_cost = self.prices[0] * reference.n_pos
            return self._spend_budgets(budgets, positive_cost / self._compute_cost(reference))
        measured = self.fit.runs.sizes.balance
        margin = _EXACT_LAW_BALANCE_MARGIN if self.fit.posterior.is_exact else _BALANCE_MARGIN
        # The logit of the share of each budget that is spent on positives: [budget, candidate].
        logits = np.tile(np.r_[-30, np.linspace(-8, 8, 17), 30], (len(budgets), 1))
        for radius in (0.75, 0.15, 0.03):
            candidates = self._spend_budgets(budgets[:, None], expit(logits))
            allowed = np.clip(candidates.balance, measured.min() - margin, measured.max() + margin)
            losses = self.fit.estimate(candidates) + 10 * np.abs(candidates.balance - allowed)
            best = logits[np.arange(len(budgets)), losses.reshape(logits.shape).argmin(axis=1)]
            logits = best[:, None] + radius * np.linspace(-1, 1, 7)
        return self._spend_budgets(budgets, expit(best))

    def build_plan(
        self, target: float | None, budget: float | None, slope: float | None, diagnosis: Diagnosis
    ) -> Plan:
        """Plan for `budget` if there is one, and otherwise for `target`.

        `slope` is the ROC curve's dTPR/dFPR, for the square-root rule. Raises ParameterError for a
        budget that is out of range.
        """
        runs = self.fit.runs
        path = self._build_search_path()
        target_y = math.nan if target is None else float(runs.quantity.to_working(target))
        if budget is None:
            solution = self._solve_for_target(target_y, path)
        else:
            solution = self._solve_for_budget(budget, target_y)
        horizon = self._round_counts(path[[-2]], 2, np.ceil)
        final = solution.total or horizon
        outcome = sample_outcomes(self.fit, final, one_run=True)
        total, low, high = (
            self._to_amount(sizes) if sizes else None
            for sizes in (solution.total, solution.low, solution.high)
        )
        is_precise = budget is not None or (low and high and high.n < _WIDE_INTERVAL_RATIO * low.n)
        is_futile = (
            solution.verdict == "out of reach"
            or diagnosis.at_chance
            or (diagnosis.stopped and not total)
        )
        square_root_share = None
        if slope is not None:
            square_root_share = compute_square_root_share(slope, *self.prices)
        return Plan(
            runs.quantity,
            target,
            budget,
            solution.verdict,
            total=total,
            low=low,
            high=high,
            have=self._to_amount(self.have),
            add=self._to_amount(self._subtract_owned(final)) if total else None,
            first=None if is_futile else self._choose_first_step(final),
            horizon=self._to_amount(horizon),
            chance=None if target is None else solution.probability,
            outcome=Forecast(
                *outcome.to_estimate(runs.quantity.from_working),
                reach=runs.sizes.compute_reach(final).item(),
            ),
            chooses_mix=self.chooses_mix,
            share=expit(final.balance).item() if self.columns.by_class else None,
            square_root_share=square_root_share if self.columns.by_class else None,
            needs=() if is_precise or is_futile else self._list_uncertainty_sources(final),
            diagnosis=diagnosis,
            parameters=final.parameters.item() if runs.sizes.model_varies else None,
        )

    @property
    def _reference_size(self) -> Sizes:
        """The owned set, or the largest cell if a class is missing from that."""
        return self.have if self.have.coordinates.all() else self.fit.posterior.anchor

    @property
    def _resolution(self) -> float:
        """The smallest step of a class count: one example, unless sizes are relative."""
        return (
            10.0 ** math.floor(math.log10(self.columns.full_size) - 4)
            if self.columns.full_size
            else 1
        )

    @property
    def _free_counts(self) -> FloatArray:
        """The class counts that cost nothing, with shape [2, 1]."""
        return self.have.class_counts * self.have_is_free

    def _solve_for_target(self, target_y: float, path: Sizes) -> _Solution:
        y = sample_outcomes(self.fit, path, one_run=True)
        lower_bound, upper_bound = y.compute_bounds()
        # Tiny sets are too noisy to rule out, but they do no better than larger ones.
        is_beyond_data = path.total >= self.fit.runs.sizes.total.max()
        start = int(np.argmax(is_beyond_data | (y.estimate <= target_y)))
        lower_bound[start::-1] = np.maximum.accumulate(lower_bound[start::-1])
        required, low, high = (
            _find_crossing(path, curve[:-1], target_y)
            for curve in (y.estimate, lower_bound, upper_bound)
        )
        probability = compute_probability(y.draws[:, start:].min(axis=1) <= target_y)
        verdict: Verdict = "reachable" if high else "uncertain"
        if probability < _OUT_OF_REACH_PROBABILITY and not required:
            verdict = "out of reach"

        digit_count = 3 if low and high and high.total < 1.2 * low.total else 2
        total = self._round_addition(required, digit_count) if required else None
        if high and total:
            rounded_high = self._round_counts(high, digit_count, np.ceil)
            high = max(rounded_high, total, key=lambda sizes: sizes.total.item())
        if low:
            low_counts = self._round_counts(low, digit_count, np.floor).class_counts
            low = low.with_class_counts(np.maximum(low_counts, self._free_counts))
        return _Solution(verdict, total, low, high, probability)

    def _solve_for_budget(self, budget: float, target_y: float) -> _Solution:
        min_budget = 0 if self.have_is_free or self.columns.full_size else sum(self.prices)
        if not min_budget < budget <= MAX_SIZE * min(self.prices):
            raise ParameterError(
                f"`budget` must be finite and above {min_budget:g}, got {budget:g}."
            )
        best = self.find_best_sizes(np.array([budget]))
        total = best
        if not self.columns.full_size:
            unit = 1 if self.columns.by_class else 0.5
            unit_counts = np.maximum(np.floor(best.class_counts / unit + 1e-6), 1)
            total = best.with_class_counts(unit_counts * unit)
        y = sample_outcomes(self.fit, total, one_run=True)
        return _Solution("budget", total, None, None, compute_probability(y.draws <= target_y))

    def _build_search_path(self) -> Sizes:
        """Return the best sets for rising budgets up to the horizon, then one far beyond it."""
        run_costs = self._compute_cost(self.fit.runs.sizes)
        owned_cost = self._compute_cost(self.have).item()
        max_budget = max(MAX_REACH * run_costs.max(), DEFAULT_SCALE_FACTOR * owned_cost)
        if self.fit.posterior.is_exact:
            max_budget *= _EXACT_LAW_REACH / MAX_REACH
        min_budget = float(run_costs.min())
        if self.have_is_free and owned_cost:
            class_costs = self.have.class_counts[:, 0] * self.prices
            min_budget = max(class_costs.min() / 20, owned_cost / 1e4)
        step_count = int(2 * np.log2(max_budget / min_budget)) + 2
        budgets = np.geomspace(min_budget, max_budget, step_count)
        if self._free_counts.all():
            budgets = np.r_[0, budgets]
        return self.find_best_sizes(np.r_[budgets, max_budget * _PRACTICAL_REACH / MAX_REACH])

    def _compute_cost(self, sizes: Sizes) -> FloatArray:
        return self.prices[0] * sizes.n_pos + self.prices[1] * sizes.n_neg

    def _spend_budgets(self, budgets: FloatArray, positive_shares: FloatArray) -> Sizes:
        """Return the sets that result from spending these shares of `budgets` on positives."""
        free_pos, free_neg = self._free_counts
        n_pos = free_pos + budgets * positive_shares / self.prices[0]
        n_neg = free_neg + budgets * (1 - positive_shares) / self.prices[1]
        return Sizes.broadcast(
            np.maximum(n_pos, 1e-9), np.maximum(n_neg, 1e-9), self.have.parameters
        )

    def _to_amount(self, sizes: Sizes) -> Amount:
        return Amount.from_sizes(sizes, self.columns, self.prices)

    def _subtract_owned(self, total: Sizes) -> Sizes:
        return total.with_class_counts(np.maximum(total.class_counts - self.have.class_counts, 0))

    def _round_counts(self, sizes: Sizes, digit_count: int, round_to_integer: np.ufunc) -> Sizes:
        """Round each class count to `digit_count` significant digits, and to `_resolution`."""
        counts = sizes.class_counts / self._resolution
        magnitudes = np.floor(np.log10(np.maximum(counts, 1)))
        steps = 10 ** np.maximum(magnitudes + 1 - digit_count, 0)
        rounded = round_to_integer(np.round(counts / steps, 12)) * steps
        return sizes.with_class_counts(rounded * self._resolution)

    def _round_addition(self, total: Sizes, digit_count: int) -> Sizes:
        """Return `total` with its added part rounded up, since that is what the user acts on."""
        owned = self.have.class_counts
        added = self._subtract_owned(total)
        grown = owned + self._round_counts(added, digit_count, np.ceil).class_counts
        kept = np.minimum(self._round_counts(total, digit_count, np.ceil).class_counts, owned)
        return total.with_class_counts(
            np.where(added.class_counts > 1e-3 * self._resolution, grown, kept)
        )

    def _choose_first_step(self, total: Sizes) -> Amount | None:
        """Return the addition, capped at `_FIRST_STEP_FACTOR` times the owned count of a class."""
        cap = self._subtract_owned(self._reference_size.scale(_FIRST_STEP_FACTOR))
        cap = self._round_counts(cap, 2, np.floor)
        counts = np.minimum(self._subtract_owned(total).class_counts, cap.class_counts)
        first_step = self._to_amount(total.with_class_counts(counts))
        return first_step if first_step.n else None

    def _list_uncertainty_sources(self, sizes: Sizes) -> tuple[UncertaintySource, ...]:
        """Return the sources of uncertainty that are large beside the gain of one doubling."""
        runs = self.fit.runs
        largest = runs.cells[[runs.cells.sizes.largest_index]]
        doubling_gain = -np.diff(self.fit.estimate(self.fit.posterior.anchor.scale([1, 2]))).item()
        has_noise_estimate = runs.validation or largest.run_count > 1
        sources: list[UncertaintySource] = []
        if runs.sizes.compute_reach(sizes) > 1.05:
            sources.append("sizes")
        if 2 * np.sqrt(largest.seed_variance) > doubling_gain > 0 or not has_noise_estimate:
            sources.append("seeds")
        if 2 * np.sqrt(largest.validation_variance) > doubling_gain > 0:
            sources.append("validation")
        return tuple(sources)


def _find_crossing(path: Sizes, y: FloatArray, target_y: float) -> Sizes | None:
    """Return the first point of `path` at which `y` falls to `target_y`, interpolated in logs."""
    if not np.any(y <= target_y):
        return None
    index = int(np.argmax(y <= target_y))
    if index == 0:
        return path[[0]]
    fraction = (y[index - 1] - target_y) / (y[index - 1] - y[index])
    before = path[[index - 1]].coordinates
    after = path[[index]].coordinates
    return Sizes(*(before ** (1 - fraction) * after**fraction))
