"""The introductions and tables of the report's sections."""

import pandas as pd

from scaling.analysis.findings import Findings
from scaling.analysis.forecast_summary import ForecastSummary
from scaling.analysis.recorded_forecasts import RecordedForecast
from scaling.laws.formatting import NumberFormat, format_percent
from scaling.report.formatting import Table, TableCell
from scaling.report.text import glossary
from scaling.report.text.answers import choose_study_formats
from scaling.report.text.forecast_summary import choose_number_formats, format_power_law

ROC_INTRODUCTION = (
    "A ROC curve shows the trade-off between TPR (recall) and TNR (specificity) at every score "
    "threshold. The top right is better."
)
POWER_LAW_INTRODUCTION = (
    "The forecasts follow a power law: each tenfold increase in rows divides the reducible error "
    "by the same factor."
)


def format_recorded_caption(forecast: RecordedForecast) -> str:
    return f"The ROC curve that was forecast on {forecast.date[:10]} for {forecast.cell}."


def build_check_table(checks: pd.DataFrame, model_name: str | None = None) -> Table:
    """Return one recorded forecast's rows of `Study.check`, with the model's name if given.

    While its cell is untrained, the table has the nearest trained cell's values, and no verdict.
    """
    records = checks.to_dict("records")
    header = ["Metric", f"Forecast for {model_name}" if model_name else "Forecast"]
    columns = []
    if records[0]["trained"]:
        header += ["Observed", "Within the interval"]
        columns = ["observed"]
    elif pd.notna(records[0]["nearest_observed"]):
        nearest = "{nearest_n_pos:,.0f} + {nearest_n_neg:,.0f}".format_map(records[0])
        header.append(f"Nearest trained cell, {nearest}")
        columns = ["nearest_observed"]
    rows = []
    for check in records:
        number_format = NumberFormat.for_values(check["low"], check["high"])
        row = [
            check["metric"],
            number_format.format_estimate(check["estimate"], check["low"], check["high"]),
            *(number_format.format_value(check[column]) for column in columns),
        ]
        if check["trained"]:
            row.append("yes" if check["held"] else "no")
        rows.append(row)
    caption = "" if records[0]["trained"] else "Unchecked: the forecast's own cell is not trained."
    return Table.from_rows(header, rows, caption)


def build_recorded_table(findings: Findings, forecast: RecordedForecast) -> Table:
    model_name = findings.arm_labels.get(forecast.arm) if len(findings.arm_labels) > 1 else None
    return build_check_table(forecast.filter_rows(findings.forecast_checks), model_name)


def build_backtest_table(summary: ForecastSummary) -> Table:
    number_formats = choose_number_formats(summary)
    rows = [
        [
            name,
            f"{backtest.size_factor} times fewer",
            number_formats[name].format_value(backtest.absolute_error),
            number_formats[name].format_value(backtest.baseline_error),
            f"{backtest.coverage.covered_count} of {backtest.coverage.total_count}",
        ]
        for name, backtest in summary.backtests.items()
    ]
    header = ["Metric", "Rows used", "Absolute error", "Error of the constant baseline", "Coverage"]
    caption = "The largest cells were held out, and forecast from the smaller ones."
    return Table.from_rows(header, rows, caption)


def build_power_law_table(summary: ForecastSummary) -> Table:
    number_formats = choose_number_formats(summary)
    rows = [
        [
            TableCell(name, str(law.power_law)),
            *format_power_law(law.power_law, number_formats[name]),
        ]
        for name, law in summary.laws.items()
    ]
    caption = "n counts rows, n_pos positives and n_neg negatives. The odds of x are x / (1 − x)."
    return Table.from_rows(["Metric and formula", "Exponent", "Asymptote"], rows, caption)


def build_arm_table(findings: Findings) -> Table:
    """Return each arm's measured target metrics. `findings.arm_comparison` must be set."""
    comparison = findings.arm_comparison
    assert comparison is not None
    header = ["Arm", *findings.target_metrics]
    if comparison.relabel_precision:
        header.append("Relabelled rows that were wrong")
    rows = []
    for arm, values in comparison.values.items():
        label = TableCell(findings.arm_labels[arm], glossary.describe_arm(findings, arm))
        row = [label, *_format_values(findings, values)]
        if comparison.relabel_precision:
            precision = comparison.relabel_precision.get(arm)
            row.append("–" if precision is None else format_percent(precision))
        rows.append(row)
    return Table.from_rows(header, rows, f"Each arm was trained on {comparison.cell}.")


def build_class_ratio_table(findings: Findings) -> Table:
    rows = [
        [
            f"{cell.n_pos:,} + {cell.n_neg:,} ({format_percent(cell.positive_share)})",
            *_format_values(findings, values),
        ]
        for cell, values in findings.class_ratio_values.items()
    ]
    header = ["Positives + negatives", *findings.target_metrics]
    return Table.from_rows(header, rows, "Measured values. The share of positives is in brackets.")


def build_segment_table(findings: Findings) -> Table:
    """Return each segment's values, weakest first. `findings.segments` must be set."""
    segments = findings.segments
    assert segments is not None
    metric = findings.target_metrics[0]
    number_format = choose_study_formats(findings)[metric]
    rows = []
    for row in segments.table.to_dict("records"):
        note = f"{row['n_pos']:,} positives, {row['n_neg']:,} negatives."
        if row["lags"]:
            note += " Significantly worse than the other rows."
        if row["gains_most"]:
            note += " Gains most."
        rows.append(
            [
                TableCell(row["segment"], note),
                number_format.format_estimate(row["value"], row["value_low"], row["value_high"]),
                number_format.format_gain(row["gain"], row["gain_low"], row["gain_high"]),
                NumberFormat(2).format_estimate(row["tpr"], row["tpr_low"], row["tpr_high"]),
                NumberFormat(2).format_estimate(row["tnr"], row["tnr_low"], row["tnr_high"]),
            ]
        )
    header = [
        "Segment",
        metric,
        "Gain from ten times the data",
        "TPR (recall)",
        "TNR (specificity)",
    ]
    caption = (
        f"The weakest in {metric} is first. TPR and TNR are at one threshold for all segments, set "
        f"for {segments.measured.threshold_metric}."
    )
    return Table.from_rows(header, rows, caption)


def _format_values(findings: Findings, values: dict[str, float]) -> list[str]:
    number_formats = choose_study_formats(findings)
    return [number_formats[metric].format_value(value) for metric, value in values.items()]
