"""The forecasting problems that the prior is learnt from.

A problem's `compute_errors(prior)` returns the estimate and the two bounds of its 90% interval,
each minus the truth, with shape [3, point]. They are on the working scale, where lower is better.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from scaling import Study
from scaling.io.metric_logs import read_metric_logs
from scaling.laws.curve_law import measure_curves
from scaling.laws.fits import Fit, TableFit, compute_run_std
from scaling.laws.inference.curve_fit import CurveFit, CurveMeasurements, MetricFit
from scaling.laws.inference.prior import CURVE_FIELDS, Prior
from scaling.laws.inference.samples import RandomStream, draw_normal
from scaling.laws.profiles import RunCurves
from scaling.laws.quantity import Quantity
from scaling.laws.runs import Runs
from scaling.laws.sizes import Sizes
from scaling.laws.tables import convert_log
from scaling.roc import Metric
from tuning import tails
from tuning.records import compute_clipped_logit, read_pilots

ROOT = Path(__file__).parent.parent
STUDY_NAMES = ["towns", "covertype"]
MAX_POINTS_PER_CURVE = 12
SIMULATIONS_PER_FAMILY = 6


@dataclass(frozen=True)
class TableProblem:
    """With `in_log_error`, errors are in the log of a rate's error, as RMSLE is."""

    suite: str
    source: str
    runs: Runs
    targets: Sizes
    truth: np.ndarray
    in_log_error: bool = False
    one_run: bool = False
    is_network: bool = False

    def compute_errors(self, prior: Prior) -> np.ndarray:
        fit = TableFit(self.runs, prior.adapt_to_model(self.is_network), try_both_forms=False)
        y = _forecast_quantiles(fit, self.targets, self.one_run)
        if self.in_log_error:
            return np.logaddexp(0, -self.truth) - np.logaddexp(0, -y)
        return y - self.truth


@dataclass(frozen=True)
class CurveProblem:
    """`truths` holds each metric's true values at `targets`, by name."""

    suite: str
    source: str
    measurements: CurveMeasurements
    targets: Sizes
    truths: dict[str, np.ndarray]
    one_run: bool = False
    _cache: dict = field(default_factory=dict)

    def compute_errors(self, prior: Prior) -> np.ndarray:
        area_prior = replace(prior, **dict.fromkeys(CURVE_FIELDS, 0))
        if self._cache.get("prior") != area_prior:
            self._cache.update(prior=area_prior, posterior=self.measurements.fit_area_law(prior))
        curve_fit = CurveFit(self.measurements, prior, posterior=self._cache["posterior"])
        errors = []
        for name, truth in self.truths.items():
            if name not in self._cache:
                self._cache[name] = _measure_metric(self.measurements, name)
            fit = MetricFit(curve_fit, self._cache[name])
            errors.append(_forecast_quantiles(fit, self.targets, self.one_run) - truth)
        return np.hstack(errors)

    def to_area_problem(self) -> TableProblem:
        return TableProblem(
            f"{self.suite}, AUC",
            self.source,
            self.measurements.areas,
            self.targets,
            self.truths["AUC"],
            one_run=self.one_run,
            is_network=self.measurements.is_network,
        )


def list_table_problems(reference: Path) -> Iterator[TableProblem]:
    """Yield problems without training errors. `reference` holds curves/ and grids/."""
    yield from _list_public_curves(reference / "curves")
    for path in sorted(reference.glob("grids/*.csv")):
        yield from _list_grid_problems("grids", path.stem, pd.read_csv(path), tails.TAIL_RATES)
    practice_grids = pd.read_parquet(ROOT / "tuning" / "grids.parquet").groupby(["source", "grid"])
    for index, ((source, _), grid) in enumerate(practice_grids):
        yield from _list_grid_problems(
            "practice tails", source, grid, [tails.TAIL_RATES[index % 4]]
        )
        yield from _list_grid_problems("practice AUC", source, grid, ["AUC"])
    yield from _list_noisy_laws()


def list_measured_curve_problems() -> Iterator[CurveProblem]:
    """Yield the pilots, and the 8× backtests of the stored studies."""
    for pilot in read_pilots():
        summary = pilot.summary
        curves = RunCurves.from_frame(pilot.curves)
        yield CurveProblem(
            f"{summary['collection']}, {summary['model']}",
            summary["source"],
            measure_curves(curves, pilot.get_counts("val"), 0.5, pilot.cells),
            Sizes.broadcast(*pilot.get_counts("all")),
            {name: -compute_clipped_logit([summary[f"truth {name}"]]) for name in pilot.metrics},
            one_run=True,
        )
    for study_name in STUDY_NAMES:
        study = Study(ROOT / "results" / study_name)
        curves = RunCurves.from_frame(study.curves)
        measurements = measure_curves(curves, study.manifest.validation_counts, 0.5, study.runs)
        sizes = curves.sizes
        held_out = measurements[sizes.total > 0.9 * sizes.total.max()]
        truths = {
            name: _measure_metric(held_out, name).cells.y for name in ["AUC", *tails.TAIL_RATES]
        }
        targets = held_out.areas.cells.sizes
        yield CurveProblem(
            "studies", study_name, measurements[sizes.select_below(8)], targets, truths
        )


def list_simulated_curve_problems() -> Iterator[CurveProblem]:
    """Yield the tuning families of `tails`. The benchmark uses other draws, and other families."""
    targets = Sizes.broadcast(tails.TARGET_CLASS_SIZE, tails.TARGET_CLASS_SIZE)
    for family in tails.TUNING_FAMILIES:
        for index in range(SIMULATIONS_PER_FAMILY):
            study = tails.SimulatedStudy.draw(family, index)
            curves = RunCurves.from_frame(study.measure_curves())
            measurements = measure_curves(curves, tails.VALIDATION, 0.5, None)
            truths = {name: -logit([study.compute_truth(name)]) for name in tails.TAIL_RATES}
            yield CurveProblem("simulated tails", family, measurements, targets, truths)


def _measure_metric(measurements: CurveMeasurements, name: str) -> Runs:
    values = Metric.parse(name).of_curves(*measurements.curves.rates)
    sizes = measurements.areas.sizes
    return Runs.from_values(Quantity.from_metric(name), sizes, values, measurements.validation)


def _forecast_quantiles(fit: Fit, targets: Sizes, one_run: bool) -> np.ndarray:
    """Forecast without the backtest's widening, which would double the time."""
    run_noise = draw_normal(RandomStream.RUN_NOISE, 1) * compute_run_std(fit, targets, one_run)
    y = fit.sample(targets, widening=1).add_noise(run_noise)
    return np.vstack([y.estimate, y.compute_bounds()])


def _read_runs(table: pd.DataFrame, metric: str) -> Runs:
    table = table.rename(columns={"value": metric})
    (log,) = read_metric_logs(table, metric, parse_metric=Metric.parse).values()
    return convert_log(log)


def _split_runs(
    suite, source, runs: Runs, is_training, is_test, in_log_error=False
) -> TableProblem:
    cells = runs[is_test].cells
    scored = slice(None, None, -(-len(cells.y) // MAX_POINTS_PER_CURVE))
    targets = cells.sizes[scored]
    return TableProblem(suite, source, runs[is_training], targets, cells.y[scored], in_log_error)


def _list_public_curves(directory: Path) -> Iterator[TableProblem]:
    for file_name in ("lcdb", "rnsl", "harvey"):
        curves = pd.read_csv(directory / f"{file_name}.csv").groupby("curve")
        for index, (name, curve) in enumerate(curves):
            group = name.split("|")[0]
            suite = {"lcdb": "LCDB", "harvey": f"Harvey, {group}"}.get(file_name, "IC")
            metric = "AUC" if file_name == "harvey" else "error"
            if group in ("NMT", "LM", "BB"):
                suite, metric = "language", "loss"
            runs = _read_runs(curve.filter(["n", "seed", "value", "stderr"]), metric)
            is_training = (curve["split"] == "train").to_numpy()
            yield _split_runs(suite, name, runs, is_training, ~is_training, metric != "loss")
            if file_name == "lcdb" and index % 6 == 0:
                totals = runs.sizes.total
                is_recent = is_training & (totals > totals[is_training].max() / 2.5)
                yield _split_runs("LCDB, three sizes", name, runs, is_recent, ~is_training, True)


def _list_grid_problems(
    suite: str, source: str, grid: pd.DataFrame, metrics: list[str]
) -> Iterator[TableProblem]:
    for metric in metrics:
        runs = _read_runs(grid[["n_pos", "n_neg", "seed", "val_pos", "val_neg", metric]], metric)
        is_largest = runs.sizes.total > 0.9 * runs.sizes.total.max()
        yield _split_runs(suite, source, runs, runs.sizes.select_below(8), is_largest)


def _list_noisy_laws() -> Iterator[TableProblem]:
    """Yield power laws under heavy noise. A third are flat, which public curves seldom are."""
    generator = np.random.default_rng(1)
    n = 500 * 2.0 ** np.arange(9)
    for index in range(60):
        floor = 1 if index % 3 == 0 else generator.uniform(0, 0.5)
        error = 0.3 * (floor + (1 - floor) * (n / n[0]) ** -generator.uniform(0.2, 0.7))
        noise = 10 ** generator.uniform(-2, -1) * generator.standard_normal(len(n))
        runs = _read_runs(pd.DataFrame({"n": n, "value": expit(logit(error) + noise)}), "error")
        yield _split_runs("noisy laws", f"noisy laws {index}", runs, n <= n[5], n > n[5], True)
