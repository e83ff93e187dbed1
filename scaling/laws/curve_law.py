"""The law of a study's whole ROC curve, from which every metric's law is derived."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from scaling.core.errors import ParameterError
from scaling.core.types import ClassCounts, FloatArray
from scaling.io.metric_logs import MetricLog
from scaling.laws.diagnostics import has_too_few_examples, is_near_chance
from scaling.laws.inference.curve_fit import CurveFit, CurveMeasurements, MetricFit
from scaling.laws.inference.prior import Prior, load_prior
from scaling.laws.inference.samples import DEFAULT_LEVEL
from scaling.laws.law import Law
from scaling.laws.profiles import RunCurves, convert_to_rates
from scaling.laws.quantity import Quantity
from scaling.laws.runs import Runs
from scaling.laws.sizes import SizeColumns, TooFewSizesError, require_enough_sizes, validate_sizes
from scaling.laws.square_root import compute_roc_slope
from scaling.roc import Curve, Interval, Metric

type CellMeasurer = Callable[[Metric], pd.DataFrame | None]


@dataclass(frozen=True, eq=False, kw_only=True)
class ForecastCurve(Curve):
    """A forecast ROC curve. The curves `low` and `high` bound a pointwise band at `level`."""

    n_pos: float
    n_neg: float
    level: float
    reach: float
    low: Curve = field(repr=False)
    high: Curve = field(repr=False)
    _law: CurveLaw = field(repr=False)

    def interval(self, name: str | Metric) -> Interval:
        """Return the interval that the metric's own law gives at this size."""
        law = self._law.at_prevalence(self.prevalence).law(name)
        forecast = law.predict(n_pos=self.n_pos, n_neg=self.n_neg, level=self.level)
        return Interval(forecast["low"].item(), forecast["high"].item())

    def __repr__(self) -> str:
        sizes = f"{self.n_pos:,.0f} positives and {self.n_neg:,.0f} negatives"
        return f"<ForecastCurve for {sizes}: AUC {self.metric('AUC'):.4f}>"


class CurveLaw:
    """Returned by `fit_curves`, which describes the arguments."""

    def __init__(
        self,
        fit: CurveFit,
        owned: tuple[float, float] | None,
        arm: str | None,
        measure: CellMeasurer | None = None,
    ) -> None:
        self.fit = fit
        self._is_near_chance = is_near_chance(fit.measurements.areas)
        has_too_few = has_too_few_examples(fit.measurements.validation, self._is_near_chance)
        self.at_chance = self._is_near_chance and not has_too_few
        self._owned = owned
        self._arm = arm
        self._measure = measure
        self._laws: dict[str, Law] = {}

    def law(self, metric: str | Metric) -> Law:
        metric = Metric.parse(metric)
        if metric.name not in self._laws:
            self._laws[metric.name] = self._build_law(metric)
        return self._laws[metric.name]

    def forecast(self, n_pos: float, n_neg: float, level: float = DEFAULT_LEVEL) -> ForecastCurve:
        """Forecast the mean ROC curve of runs of one size, with a band at `level`."""
        counts = SizeColumns(by_class=True).parse_sizes(None, n_pos, n_neg).class_counts
        if counts.shape[1] != 1:
            raise ParameterError(
                f"A curve is forecast for one n_pos and one n_neg, got {counts.shape[1]} of each."
            )
        posterior = self.fit.posterior
        prevalence = self.fit.measurements.prevalence
        size = posterior.anchor.with_class_counts(counts)
        profiles = self.fit.sample(size, posterior.sample(size, posterior.widening))
        low, high = profiles.compute_bounds(level)[:, 0]
        return ForecastCurve(
            *convert_to_rates(profiles.estimate[0]),
            prevalence,
            n_pos=size.n_pos.item(),
            n_neg=size.n_neg.item(),
            level=level,
            reach=self.fit.measurements.areas.sizes.compute_reach(size).item(),
            low=Curve(*convert_to_rates(low), prevalence),
            high=Curve(*convert_to_rates(high), prevalence),
            _law=self,
        )

    def at_prevalence(self, prevalence: float) -> CurveLaw:
        """Return the same law at another positive share, which changes metrics such as AP."""
        if prevalence == self.fit.measurements.prevalence:
            return self
        return CurveLaw(self.fit.at_prevalence(prevalence), self._owned, self._arm)

    def refit_below(self, factor: float) -> CurveLaw:
        """Fit only the runs that are at least `factor` times below the largest, as backtests do."""
        sizes = self.fit.measurements.areas.sizes
        is_training = sizes.select_below(factor)
        if not is_training.any():
            raise TooFewSizesError(f"No run is {factor:g} times smaller than the largest.")
        require_enough_sizes(sizes[is_training])
        return CurveLaw(self.fit.refit(is_training), self._owned, self._arm, self._measure)

    def __repr__(self) -> str:
        totals = self.fit.measurements.areas.sizes.total
        return f"<CurveLaw from {len(totals)} curves of up to {totals.max():,.0f} examples>"

    def _build_law(self, metric: Metric) -> Law:
        measurements = self.fit.measurements
        curves = measurements.curves
        sizes = measurements.areas.sizes
        values = metric.of_curves(curves.rates[0], curves.rates[1], measurements.prevalence)
        columns = SizeColumns(by_class=True, default_parameters=1 if sizes.model_varies else None)
        table = pd.DataFrame(columns.to_columns(sizes) | {"n": sizes.total, "value": values})
        table["val_pos"], table["val_neg"] = measurements.validation
        quantity = Quantity.from_metric(metric)
        runs = Runs.from_values(quantity, sizes, values, measurements.validation)
        return Law(
            MetricFit(self.fit, runs),
            MetricLog(table, metric.name, metric, metric.higher_is_better, is_rate=True),
            self._arm,
            owned=self._owned,
            is_near_chance=self._is_near_chance,
            load_exact_runs=lambda: self._load_exact_runs(runs, metric),
            compute_slope=lambda: compute_roc_slope(curves, metric, measurements.prevalence),
        )

    def _load_exact_runs(self, runs: Runs, metric: Metric) -> Runs:
        """Replace values from thinned curves with their cells' exact values, where those exist."""
        cells = self._measure(metric) if self._measure else None
        if cells is None:
            return runs
        keys = self.fit.measurements.curves.keys
        cell_columns = _list_cell_columns(keys)
        exact = keys.join(cells.groupby(cell_columns)["value"].mean(), on=cell_columns)["value"]
        return replace(runs, values=np.where(exact.isna(), runs.values, exact))


def fit_curves(
    curves: pd.DataFrame,
    validation: tuple[float, float],
    prevalence: float = 0.5,
    *,
    runs: pd.DataFrame | None = None,
    owned: tuple[float, float] | None = None,
    bridges: pd.DataFrame | None = None,
    arm: str | None = None,
    whole: CurveLaw | None = None,
    measure: CellMeasurer | None = None,
    prior: Prior | None = None,
) -> CurveLaw:
    """Fit the law of the whole ROC curve to one arm's runs.

    Args:
        curves: A row for each vertex, with `n_pos`, `n_neg`, `seed`, `tpr` and `tnr`. A column
            `parameters` makes model size an axis. After rows were appended, a column `split` says
            which validation rows scored each curve.
        validation: The number of independent positives and negatives behind each curve.
        prevalence: The positive share at which metrics such as AP are stated.
        runs: A row for each run, with its `training_auc` and, for a network, its `steps`.
        owned: The (n_pos, n_neg) that the user can train on.
        bridges: The newest split's largest cell, scored on each earlier split's validation rows.
        arm: The arm's name.
        whole: For a segment's curves, the law of the whole study.
        measure: Returns a metric's exact `value` beside `n_pos`, `n_neg` and any `parameters`, or
            None. The laws report those as observed, in place of values from thinned curves.
        prior: Hyperparameters to use in place of the learnt ones.

    Raises:
        TooFewSizesError: The curves have fewer than three training sizes.
    """
    counts = validate_sizes(validation, "validation")
    validation_counts = ClassCounts(*(max(int(count), 2) for count in counts))
    measurements = measure_curves(RunCurves.from_frame(curves), validation_counts, prevalence, runs)
    if bridges is not None and len(bridges):
        measurements = _align_splits(measurements, RunCurves.from_frame(bridges))
    require_enough_sizes(measurements.areas.sizes)
    fit = CurveFit(measurements, prior or load_prior(), whole.fit if whole else None)
    return CurveLaw(fit, owned, arm, measure)


def measure_curves(
    curves: RunCurves, validation: ClassCounts, prevalence: float, runs: pd.DataFrame | None
) -> CurveMeasurements:
    """Compute each run's AUC and profile. The arguments are as for `fit_curves`."""
    auc = Quantity.from_metric("AUC")
    areas = Runs.from_values(auc, curves.sizes, _compute_areas(curves), validation)
    if runs is not None and "training_auc" in runs:
        cell_columns = _list_cell_columns(curves.keys)
        cell_means = runs.groupby(cell_columns)["training_auc"].mean()
        training_areas = curves.keys.join(cell_means, on=cell_columns)["training_auc"]
        areas = replace(areas, training_values=training_areas.to_numpy(float))
    is_network = runs is not None and "steps" in runs and bool(runs["steps"].notna().all())
    profiles = curves.compute_profiles(validation)
    return CurveMeasurements(areas, curves, profiles, validation, prevalence, is_network)


def _list_cell_columns(keys: pd.DataFrame) -> list[str]:
    return [name for name in ("n_pos", "n_neg", "parameters") if name in keys]


def _compute_areas(curves: RunCurves) -> FloatArray:
    return Metric.parse("AUC").of_curves(curves.rates[0], curves.rates[1])


def _align_splits(measurements: CurveMeasurements, bridges: RunCurves) -> CurveMeasurements:
    """Shift each earlier split's cells by as much as its rows shift the newest largest cell."""
    splits = measurements.curves.keys["split"].to_numpy()
    bridge_splits = bridges.keys["split"].to_numpy()
    coordinates = measurements.areas.sizes.coordinates
    is_bridged = (coordinates == bridges.sizes.coordinates[:, :1]).all(axis=0)
    is_bridged &= splits == splits.max()
    if not is_bridged.any():
        return measurements

    def align(values: FloatArray, bridge_values: FloatArray) -> FloatArray:
        aligned = values.copy()
        for split in np.unique(bridge_splits):
            bridge_mean = bridge_values[bridge_splits == split].mean(axis=0)
            aligned[splits == split] += values[is_bridged].mean(axis=0) - bridge_mean
        return aligned

    probits, bridge_probits = (
        ndtri(areas.clip(1e-9, 1 - 1e-9))
        for areas in (measurements.areas.values, _compute_areas(bridges))
    )
    return replace(
        measurements,
        areas=replace(measurements.areas, values=ndtr(align(probits, bridge_probits))),
        profiles=align(measurements.profiles, bridges.compute_profiles(measurements.validation)),
    )
