"""Forecasts that are recorded before their runs exist, and checked against those runs later."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from scaling.analysis.curves import interpolate_rate, summarize_seeds
from scaling.analysis.forecast_summary import select_longest_backtest
from scaling.analysis.law_fitting import FittedStudy
from scaling.analysis.study_results import StudyResults
from scaling.core.errors import FileFormatError, ParameterError
from scaling.core.types import ClassCounts
from scaling.laws import DEFAULT_LEVEL, CurveLaw
from scaling.roc import MIN_TAIL_EXAMPLES
from scaling.study.storage.store import make_safe_file_name

_TPR_GRID = expit(np.linspace(-9, 9, 73))
_KEY_COLUMNS = ["date", "arm", "n_pos", "n_neg"]
_VALUE_COLUMNS = ["estimate", "low", "high", "reach"]
_OBSERVATION_COLUMNS = ["observed", "trained", "nearest_n_pos", "nearest_n_neg", "nearest_observed"]


@dataclass(frozen=True, eq=False)
class RecordedForecast:
    """The contents of one file in a study's `forecasts/`.

    Attributes:
        date: The UTC time of the forecast, in ISO 8601.
        level: The nominal coverage of its intervals.
        based_on: The hashes of the runs that the law was fitted to.
        metrics: One row per `metric`, with `estimate`, `low`, `high` and `reach`.
        curve: `tnr`, `low` and `high` at each `tpr`.
    """

    date: str
    arm: str
    cell: ClassCounts
    level: float
    based_on: list[str]
    metrics: pd.DataFrame
    curve: pd.DataFrame

    @property
    def keys(self) -> dict[str, object]:
        """The column values that identify this forecast in a table."""
        return dict(zip(_KEY_COLUMNS, (self.date, self.arm, *self.cell), strict=True))

    def filter_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the rows of `table` with this arm and cell, and this date if it has the column."""
        keys = {column: value for column, value in self.keys.items() if column in table}
        return table[(table[list(keys)] == list(keys.values())).all(axis=1)]

    def to_json(self) -> str:
        content = {
            "date": self.date,
            "arm": self.arm,
            "cell": self.cell,
            "level": self.level,
            "based_on": self.based_on,
            "metrics": self.metrics.to_dict("list"),
            "curve": self.curve.to_dict("list"),
        }
        return json.dumps(content, indent=1)

    @classmethod
    def from_json(cls, text: str) -> Self:
        content = json.loads(text)
        return cls(
            date=content["date"],
            arm=content["arm"],
            cell=ClassCounts(*content["cell"]),
            level=content["level"],
            based_on=content["based_on"],
            metrics=pd.DataFrame(content["metrics"]),
            curve=pd.DataFrame(content["curve"]),
        )


def build_forecast(
    study: FittedStudy,
    cell: ClassCounts,
    arm: str | None = None,
    metrics: Sequence[str] = (),
    level: float = 0.9,
) -> RecordedForecast:
    """Forecast the ROC curve and `metrics` (by default all of the study's) at `cell`."""
    arm = study.resolve_arm_or_best(arm)
    run_keys = study.filter_arm(study.runs, arm)["file"].str.removesuffix(".parquet").tolist()
    return _evaluate_law(
        study.get_curve_law(arm), cell, arm, metrics or study.metrics, level, run_keys
    )


def build_backtest_forecast(study: FittedStudy, arm: str | None = None) -> RecordedForecast | None:
    """Forecast the largest cell from the training cells of the longest backtest, if there is one.

    The result has the target metrics, and is not stored.
    """
    arm = study.resolve_arm_or_best(arm)
    backtest = select_longest_backtest(study.law("AUC", arm)) if study.has_law(arm) else None
    if backtest is None:
        return None
    curve_law = study.get_curve_law(arm).refit_below(backtest.size_factor)
    training_cells = curve_law.law("AUC").observed[["n_pos", "n_neg"]].round().astype(int)
    runs = study.filter_arm(study.runs, arm).merge(training_cells)
    run_keys = runs["file"].str.removesuffix(".parquet").tolist()
    cell = study.get_largest_cell(arm)
    return _evaluate_law(curve_law, cell, arm, study.target_metrics, DEFAULT_LEVEL, run_keys)


def save_forecast(study: StudyResults, forecast: RecordedForecast) -> Path:
    """Write `forecast` to a new file in the study, and return its path.

    Raises:
        ParameterError: The forecast's cell is already trained.
    """
    cell = forecast.cell
    if len(forecast.filter_rows(study.features)):
        raise ParameterError(
            f"The study already has runs of {cell}. Record a forecast for an untrained cell."
        )
    timestamp = forecast.date.removesuffix("+00:00").replace(":", "")
    arm = make_safe_file_name(forecast.arm)
    name = f"forecasts/{timestamp}-{arm}-pos{cell.n_pos}_neg{cell.n_neg}.json"
    with study.store.lock():
        study.store.root_files.write(name, forecast.to_json())
    return study.directory / name


def record_append_forecasts(directory: Path, cell: ClassCounts) -> None:
    """Record each arm's forecast for `cell`, before appended rows are trained on.

    The caller holds the study's lock.
    """
    study = FittedStudy(directory)
    for arm in filter(study.has_law, study.arms):
        forecast = build_forecast(study, cell, arm)
        if forecast.filter_rows(study.features).empty:
            name = f"forecasts/round-{study.manifest.round_number}-{make_safe_file_name(arm)}.json"
            study.store.root_files.write(name, forecast.to_json())


def load_forecasts(study: StudyResults, superseded: bool = False) -> list[RecordedForecast]:
    """Return the current (or the `superseded`) recorded forecasts, oldest first.

    A forecast is superseded once the study has none of the runs that it was based on.

    Raises:
        FileFormatError: A file in `forecasts/` is invalid.
    """
    forecasts = []
    for path in sorted(study.store.root_files.path.glob("forecasts/*.json")):
        try:
            forecasts.append(RecordedForecast.from_json(path.read_text("utf-8")))
        except ValueError, KeyError, TypeError:
            raise FileFormatError(
                f"{path} is not a recorded forecast. Restore or delete it."
            ) from None
    forecasts.sort(key=lambda forecast: forecast.date)
    run_keys = {run.key for run in study.manifest.runs}
    return [
        forecast for forecast in forecasts if run_keys.isdisjoint(forecast.based_on) == superseded
    ]


def check_metrics(study: StudyResults) -> pd.DataFrame:
    """Return one row per recorded metric, with `observed`, `held` and `logit_error`.

    These three are missing until the forecast's own cell is `trained`. Until then,
    `nearest_observed` is the value at (`nearest_n_pos`, `nearest_n_neg`): the nearest cell that was
    trained after the forecast, if there is one.
    """
    rows = []
    for forecast in load_forecasts(study):
        nearest_cell = _find_nearest_new_cell(study, forecast)
        is_trained = nearest_cell == forecast.cell
        for values in forecast.metrics.to_dict("records"):
            row = values | forecast.keys | {"trained": is_trained}
            if nearest_cell:
                value = study.get_measured_value(values["metric"], nearest_cell, forecast.arm)
                row["nearest_n_pos"], row["nearest_n_neg"] = nearest_cell
                row["nearest_observed"] = value
                row["observed"] = value if is_trained else np.nan
            rows.append(row)
    columns = [*_KEY_COLUMNS, "metric", *_VALUE_COLUMNS, *_OBSERVATION_COLUMNS]
    table = pd.DataFrame(rows, columns=columns)
    checked = table.dropna(subset="observed")
    return table.assign(
        held=checked["observed"].between(checked["low"], checked["high"]),
        logit_error=_compute_logit_error(table["estimate"], table["observed"]),
    )


def check_curves(study: StudyResults) -> pd.DataFrame:
    """Return the `logit_error` and band coverage (`held`) of each recorded curve that is trained.

    Both are means over the TPRs at which the validation set resolves the observed curve.
    """
    rows = []
    for forecast in load_forecasts(study):
        curves = forecast.filter_rows(study.pooled_curves)
        if curves.empty:
            continue
        predicted = forecast.curve
        observed = summarize_seeds(curves, predicted["tpr"].to_numpy())
        tail_shares = 0.5 - (observed[["tpr", "tnr"]] - 0.5).abs()
        tail_counts = tail_shares * list(study.manifest.validation_counts)
        is_resolved = (tail_counts >= MIN_TAIL_EXAMPLES).all(axis=1)
        errors = _compute_logit_error(predicted["tnr"], observed["tnr"])
        is_covered = observed["tnr"].between(predicted["low"], predicted["high"])
        rows.append(
            forecast.keys
            | {"logit_error": errors[is_resolved].mean(), "held": is_covered[is_resolved].mean()}
        )
    return pd.DataFrame(rows, columns=[*_KEY_COLUMNS, "logit_error", "held"])


def _evaluate_law(
    curve_law: CurveLaw,
    cell: ClassCounts,
    arm: str,
    metrics: Sequence[str],
    level: float,
    run_keys: list[str],
) -> RecordedForecast:
    metric_rows = []
    for law in map(curve_law.law, metrics):
        prediction = law.predict(n_pos=cell.n_pos, n_neg=cell.n_neg, level=level).iloc[0]
        metric_rows.append({"metric": law.metric, **prediction[_VALUE_COLUMNS]})
    forecast = curve_law.forecast(*cell, level=level)
    curve = pd.DataFrame({"tpr": _TPR_GRID})
    for column, bound in {"tnr": forecast, "low": forecast.low, "high": forecast.high}.items():
        curve[column] = interpolate_rate(bound.tpr, bound.tnr, _TPR_GRID)
    date = datetime.now(UTC).isoformat(timespec="microseconds")
    return RecordedForecast(date, arm, cell, level, run_keys, pd.DataFrame(metric_rows), curve)


def _find_nearest_new_cell(study: StudyResults, forecast: RecordedForecast) -> ClassCounts | None:
    """Return the cell nearest `forecast.cell` in log counts, among those trained after it."""
    runs = study.runs[study.runs["arm"] == forecast.arm]
    is_new = ~runs["file"].str.removesuffix(".parquet").isin(forecast.based_on)
    cells = {ClassCounts(*pair) for pair in runs[is_new][["n_pos", "n_neg"]].to_numpy().tolist()}
    return min(
        sorted(cells),
        key=lambda cell: np.linalg.norm(np.log1p(cell) - np.log1p(forecast.cell)),
        default=None,
    )


def _compute_logit_error(first: pd.Series[float], second: pd.Series[float]) -> pd.Series[float]:
    first, second = (rates.astype(float).clip(1e-9, 1 - 1e-9) for rates in (first, second))
    return pd.Series(np.abs(logit(first) - logit(second)), first.index)
