"""Scores forecasts on public learning curves, measured grids, model sizes and studies.

    python -m benchmarks.forecasts REFERENCE_DIRECTORY [STUDY_DIRECTORY ...]

Each is forecast under the prior that was learnt without its own source.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.markdown import format_markdown
from scaling import Study, laws
from scaling.io.metric_logs import read_metric_logs
from scaling.roc import Metric
from tuning.sources import load_held_out_prior
from tuning.tails import TAIL_RATES

HEADER = ["Data", "Measure", "Measured", "Baselines", "Coverage", "Mean width"]


class Row(NamedTuple):
    data: str
    measure: str
    measured: str
    baselines: str = ""
    coverage: str = ""
    width: str = ""


def fit_held_out(table: pd.DataFrame, metric: str, source_name: str) -> laws.Law:
    (log,) = read_metric_logs(table, metric, parse_metric=Metric.parse).values()
    return laws.fit_log(log, prior=load_held_out_prior(source_name))


def score_curves(points: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Return each curve's errors, coverage and width on its test sizes, and its CPU time."""
    scores = {}
    axes = [axis for axis in ("n", "parameters") if axis in points]
    for name, curve in points.rename(columns={"value": metric}).groupby("curve"):
        train = curve[curve["split"] == "train"].filter([*axes, "seed", metric, "stderr"])
        test = curve[curve["split"] == "test"].groupby(axes, as_index=False)[metric].mean()
        start = time.process_time()
        forecast = fit_held_out(train, metric, name).predict(**test[axes])
        seconds = time.process_time() - start
        observed = test[metric]
        estimate, low, high = forecast[["estimate", "low", "high"]].to_numpy().T
        scores[name] = {
            "rmsle": np.sqrt(np.mean(np.log(estimate / observed) ** 2)),
            "rmse": 100 * np.sqrt(np.mean((estimate - observed) ** 2)),
            "coverage": observed.between(low, high).mean(),
            "log_width": np.mean(np.log(high / low)),
            "width": 100 * np.mean(high - low),
            "seconds": seconds,
        }
    return pd.DataFrame(scores).T


def list_curve_rows(directory: Path) -> Iterator[Row]:
    file_names = ("rnsl", "lcdb", "harvey", "model_size")
    rnsl, lcdb, harvey, model_sizes = (
        pd.read_csv(directory / f"{name}.csv") for name in file_names
    )
    baselines = pd.read_csv(directory / "baselines.csv", index_col="curve")

    def build_row(data: str, scores: pd.DataFrame, published: str = "") -> Row:
        means = scores.mean()
        if data.startswith("Harvey"):
            measure, digits, error = "RMSE, AUC points", 3, means["rmse"]
            width = f"{means['width']:.1f} points"
        else:
            measure, digits, error = "RMSLE", 4, means["rmsle"]
            width = f"{means['log_width']:.3f} ln"
        others = baselines.reindex(scores.index)[["last", "pow3", "M1", "M4"]].mean().dropna()
        texts = [f"{name} {value:.{digits}f}" for name, value in others.items()]
        listed = "; ".join(filter(None, [*texts, published]))
        return Row(data, measure, f"{error:.{digits}f}", listed, f"{means['coverage']:.1%}", width)

    image_scores = score_curves(rnsl[rnsl["domain"] == "IC"], "error")
    yield build_row("RNSL, IC", image_scores, "NSL-PFN 0.0280, as published")
    for domain in ("NMT", "LM", "BB"):
        yield build_row(f"RNSL, {domain}", score_curves(rnsl[rnsl["domain"] == domain], "loss"))
    lcdb_scores = score_curves(lcdb, "error")
    yield build_row("LCDB", lcdb_scores)
    for reach, published_error in (("short", 0.91), ("long", 1.71)):
        scores = score_curves(harvey[harvey["range"] == reach], "AUC")
        yield build_row(f"Harvey, {reach}", scores, f"their Gaussian process {published_error}")
    yield build_row(
        "Model size, four ladders", score_curves(model_sizes, "loss"), "Huber fit 0.0183"
    )
    milliseconds = 1000 * pd.concat([image_scores, lcdb_scores])["seconds"].median()
    published_times = "M4 8 s; NSL-PFN 20 ms, as published"
    yield Row("One table, with intervals", "Median time", f"{milliseconds:.1f} ms", published_times)


def build_backtest_row(data: str, fitted_laws: list[laws.Law]) -> Row:
    points = pd.concat(law.backtests.points for law in fitted_laws).query("holdout == '8× ahead'")
    means = points[["error", "last_error", "pow3_error", "coverage", "width"]].mean()
    return Row(
        data,
        "Mean absolute logit error, 8× ahead",
        f"{means['error']:.3f}",
        f"last {means['last_error']:.3f}; pow3 {means['pow3_error']:.3f}",
        f"{means['coverage']:.1%}",
        f"{means['width']:.2f} logit",
    )


def build_plan_row(data: str, grids: dict[str, pd.DataFrame]) -> Row:
    """From an eighth of each grid, plan for the best value measured at 1, 2, 4 and 8 times that."""
    is_accurate = []
    is_covered = []
    out_of_reach_count = 0
    for name, grid in grids.items():
        totals = grid["n_pos"] + grid["n_neg"]
        fitted_size = totals[totals <= 1.02 * totals.max() / 8].max()
        for metric in TAIL_RATES:
            law = fit_held_out(grid[totals <= fitted_size], metric, name)
            for size in fitted_size * np.array([1, 2, 4, 8]):
                cells = grid[np.isclose(totals, size, rtol=0.05)].groupby("n_pos")[metric]
                plan = law.plan(cells.mean().max())
                low, high = (bound.n if bound else np.inf for bound in (plan.low, plan.high))
                is_accurate.append(plan.n is not None and size / 2 < plan.n < size * 2)
                is_covered.append(low <= size <= high)
                out_of_reach_count += plan.verdict == "out of reach"
    accuracy = f"{np.mean(is_accurate):.1%} of {len(is_accurate)}"
    measured = f"{accuracy}; {out_of_reach_count} called out of reach"
    return Row(data, "Planned size within 2×", measured, coverage=f"{np.mean(is_covered):.1%}")


def list_grid_rows(directory: Path) -> Iterator[Row]:
    grids = {path.stem: pd.read_csv(path) for path in sorted(directory.glob("*.csv"))}
    grid_laws = {
        name: [fit_held_out(grid, metric, name) for metric in TAIL_RATES]
        for name, grid in grids.items()
    }
    all_laws = [law for fitted_laws in grid_laws.values() for law in fitted_laws]
    yield build_backtest_row("Grids, four tail rates", all_laws)
    for name, fitted_laws in grid_laws.items():
        yield build_backtest_row(f"Grid {name}", fitted_laws)
    yield build_plan_row("Grids, four tail rates", grids)


def list_study_rows(directory: Path) -> Iterator[Row]:
    study = Study(directory)
    curves = study.filter_arm(study.pooled_curves)
    runs = study.filter_arm(study.runs)
    prior = load_held_out_prior(directory.name)
    start = time.process_time()
    curve_law = laws.fit_curves(curves, study.effective_validation_counts, runs=runs, prior=prior)
    for metric in study.metrics:
        curve_law.law(metric).gain()
    seconds = time.process_time() - start
    tail_laws = [curve_law.law(metric) for metric in TAIL_RATES]
    yield build_backtest_row(f"Study {directory.name}, four tail rates", tail_laws)
    measure = f"Time to fit {len(runs)} runs, and forecast {len(study.metrics)} metrics"
    yield Row(f"Study {directory.name}", measure, f"{seconds:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("reference", type=Path, help="the directory that holds curves/ and grids/")
    parser.add_argument("studies", type=Path, nargs="*", help="directories of finished studies")
    arguments = parser.parse_args()
    rows = [*list_curve_rows(arguments.reference / "curves")]
    rows += list_grid_rows(arguments.reference / "grids")
    for directory in arguments.studies:
        rows += list_study_rows(directory)
    print(format_markdown(pd.DataFrame(rows, columns=HEADER).set_index("Data")))


if __name__ == "__main__":
    main()
