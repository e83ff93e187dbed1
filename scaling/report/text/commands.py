"""The output of `fit`, `forecast`, `plan` and `check`, for a study or a table of metrics."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from scaling.analysis.findings import collect_backtests
from scaling.analysis.law_fitting import FittedStudy
from scaling.analysis.recorded_forecasts import check_curves, check_metrics, load_forecasts
from scaling.core.types import ClassCounts
from scaling.laws import Amount, Law, Plan, formatting
from scaling.laws.formatting import NumberFormat
from scaling.report.formatting import Answer, Table
from scaling.report.text.evidence import build_check_table
from scaling.report.text.warnings import build_warning_answer, describe_run_status

type Row = Mapping[Any, Any]
"""The fields of a `Gain`, or a row of `Law.predict` or of `Study.check`."""

_SIZE_UNITS = {"n": "rows", "n_pos": "positives", "n_neg": "negatives", "parameters": "parameters"}
_FORECAST_FORMAT = NumberFormat(4)


def list_study_warnings(study: FittedStudy | None) -> list[str]:
    """Return the warnings about unfinished runs and missing scores. A table has none."""
    return list(describe_run_status(study.run_status)) if study else []


def build_fit_answers(
    study: FittedStudy | None, laws_by_model: Mapping[str, Sequence[Law]]
) -> Iterator[Answer]:
    yield build_warning_answer(list_study_warnings(study))
    for model, laws in laws_by_model.items():
        prefix = f"{model}: " if len(laws_by_model) > 1 else ""
        for law in laws:
            parameters = (f"{name}: {value}" for name, value in law.power_law.parameters.items())
            sentences = [*parameters, *law.notes, *formatting.describe_bottleneck(law.diagnosis)]
            yield Answer(f"{prefix}{law.power_law}", sentences)
            yield from _build_backtest_answers(law.backtests.summary)


def annotate_forecast(
    study: FittedStudy | None, law: Law, row: Row, recorded_path: Path | None
) -> dict[str, Any]:
    """Return the forecast `row` with its `metric`, `backtest` and `notes`."""
    notes = [
        *list_study_warnings(study),
        *law.list_warnings(),
        *formatting.describe_reach(row["reach"]),
    ]
    if recorded_path:
        notes.insert(0, f"Recorded in {recorded_path}. Train that cell, then run `scaling check`.")
    backtest = formatting.format_backtest(law.backtests)
    return {"metric": law.metric, **row, "backtest": backtest, "notes": notes}


def build_forecast_answers(
    study: FittedStudy | None,
    laws: Sequence[Law],
    rows: Sequence[Row],
    model_name: str | None,
    level: float,
) -> Iterator[Answer]:
    """Yield one model's forecasts. `rows` has `annotate_forecast` of each of `laws`."""
    if study and model_name:
        model_name = study.get_arm_label(model_name)
    prefix = f"{model_name}: " if model_name else ""
    warnings = list_study_warnings(study)
    warnings += [warning for law in laws for warning in formatting.list_warnings(law.diagnosis)]
    yield Answer(f"{prefix}Warnings", list(dict.fromkeys(warnings)))

    first_row = rows[0]
    if "gain" in first_row:
        added, owned = Amount(**first_row["add"]), Amount(**first_row["have"])
        title = f"Adding {added}" if owned.is_relative else f"Adding {added} to your {owned}"
        table = _build_table(map(_format_gain_row, laws, rows, strict=True))
    else:
        sizes = (
            f"{first_row[key]:,.0f} {unit}" for key, unit in _SIZE_UNITS.items() if key in first_row
        )
        title = f"Forecast for {' and '.join(sizes)}"
        if laws[0].owned.is_relative:
            title = f"Forecast for {laws[0].format_size(first_row['n'])}"
        table = _build_table(
            _format_forecast_row(row) | {"Backtest error": row["backtest"]} for row in rows
        )
    yield Answer(f"{prefix}{title}, with {100 * level:g}% intervals", table=table)
    notes = (note for row in rows for note in row["notes"] if note not in warnings)
    yield Answer("Notes", list(dict.fromkeys(notes)))


def build_plan_answers(
    study: FittedStudy | None, plans: Mapping[str, Plan], is_new_money: bool
) -> Iterator[Answer]:
    """Yield each model's plan. `is_new_money` says that a budget excludes the owned rows."""
    for model, plan in plans.items():
        sentences = [*list_study_warnings(study), *plan.describe()]
        if plan.budget is not None and not is_new_money and plan.have.n_pos is not None:
            sentences.append(
                "That budget also pays for the rows that you have. To spend it on new rows alone, "
                f"add --have {plan.have.n_pos} {plan.have.n_neg}."
            )
        yield Answer(f"{model}: Plan" if len(plans) > 1 else "Plan", sentences)


def build_check_answers(study: FittedStudy) -> Iterator[Answer]:
    """Yield the check of each recorded forecast or, if there is none, the backtests."""
    yield build_warning_answer(list_study_warnings(study))
    metric_checks = check_metrics(study)
    curve_checks = check_curves(study)
    for forecast in load_forecasts(study):
        checks = forecast.filter_rows(metric_checks)
        sentences = [
            f"The ROC curve's mean absolute error is {row['logit_error']:.2f} in logit TNR, and "
            f"its band's coverage is {row['held']:.0%}."
            for row in forecast.filter_rows(curve_checks).to_dict("records")
        ]
        if not checks["trained"].all():
            sentences.append(_describe_untrained_cell(study, forecast.cell))
        title = (
            f"Recorded at {forecast.date[:19]} UTC for {forecast.cell} "
            f"({study.get_arm_label(forecast.arm)})"
        )
        yield Answer(title, sentences, build_check_table(checks))
    if superseded := load_forecasts(study, superseded=True):
        yield Answer("Superseded", [f"{len(superseded)} were for other data or another model."])
    if metric_checks.empty:
        yield Answer("No forecast is recorded", ["Record one with `scaling forecast --record`."])
        yield from _build_backtest_answers(collect_backtests(study).summary)


def _describe_untrained_cell(study: FittedStudy, cell: ClassCounts) -> str:
    data = study.manifest.data_summary
    if data is None:
        action = "Collect its runs to check the forecast."
    elif cell.fits_within(data.capacity):
        action = f"To train it, add {list(cell)} to `cells` in the study's experiment.toml."
    else:
        action = f"After validation, the data can train at most {data.capacity}."
    return f"Unchecked: this cell is not trained. {action}"


def _build_backtest_answers(summary: pd.DataFrame) -> Iterator[Answer]:
    format_error = NumberFormat(3).format_value
    rows = [
        {
            "Metric": row["metric"],
            "Held out": row["holdout"],
            "Law": format_error(row["error"]),
            "Constant baseline": format_error(row["last_error"]),
            "pow3": format_error(row["pow3_error"]),
            "Coverage": f"{row['coverage']:.0%}",
            "Width": NumberFormat(2).format_value(row["width"]),
        }
        for row in summary.to_dict("records")
    ]
    if rows:
        title = "Backtests: mean absolute error in logit (log for a loss). pow3 is a plain fit."
        yield Answer(title, table=_build_table(rows))


def _format_gain_row(law: Law, row: Row) -> dict[str, str]:
    is_rate = law.quantity.is_rate
    validation_share = row["validation_share"]
    number_format = NumberFormat.for_values(row["now_low"], row["now_high"], is_rate=is_rate)
    return {
        "Metric": law.metric,
        "Current": number_format.format_estimate(row["now"], row["now_low"], row["now_high"]),
        "Forecast": number_format.format_estimate(row["estimate"], row["low"], row["high"]),
        "Gain": number_format.format_gain(row["gain"], row["gain_low"], row["gain_high"]),
        "Chance of a gain": formatting.format_chance(row["chance"]),
        "Validation noise": "" if validation_share is None else f"{validation_share:.0%}",
    }


def _format_forecast_row(row: Row) -> dict[str, str]:
    return {
        "Metric": row["metric"],
        "Forecast": _FORECAST_FORMAT.format_value(row["estimate"]),
        "Interval": _FORECAST_FORMAT.format_interval(row["low"], row["high"]),
        "Extrapolation": f"{row['reach']:,.1f}×",
    }


def _build_table(rows: Iterable[dict[str, str]]) -> Table:
    """Return a table whose header is the keys of `rows`."""
    records = list(rows)
    return Table.from_rows(records[0], (record.values() for record in records))
