"""Forecast ROC curves, drawn over measured ones."""

import math
from collections.abc import Mapping

import pandas as pd

from scaling.analysis.curves import compute_mean_curve
from scaling.analysis.law_fitting import FittedStudy
from scaling.analysis.recorded_forecasts import (
    RecordedForecast,
    build_backtest_forecast,
    build_forecast,
)
from scaling.core.errors import InsufficientDataError
from scaling.core.types import ClassCounts
from scaling.report.charts.chart import Chart, Legend, Size, format_metric_value
from scaling.report.charts.curves import (
    CELL_LEGEND_TITLE,
    CURVE_PANEL_SIZE,
    format_cell_label,
    format_cell_values,
    plot_curve_table,
)
from scaling.report.charts.views import Views
from scaling.report.law_selection import Metrics, StudySources, open_studies

type _Overlay = tuple[FittedStudy, RecordedForecast]
"""A study, and a forecast that is drawn over the study's nearest measured curve."""


def plot_forecast_curve(
    source: StudySources,
    n_pos: int,
    n_neg: int,
    arm: str | None = None,
    *,
    metrics: Metrics = None,
    view: Views | None = None,
    size: Size = CURVE_PANEL_SIZE,
) -> Chart:
    """Plot each study's forecast curve for (`n_pos`, `n_neg`) over its nearest measured curve."""
    overlays = {
        name: (study, build_forecast(study, ClassCounts(n_pos, n_neg), arm))
        for name, study in open_studies(source).items()
    }
    return _plot_overlays(overlays, metrics, view, size)


def plot_backtest_curve(
    source: StudySources,
    *,
    arm: str | None = None,
    metrics: Metrics = None,
    view: Views | None = None,
    size: Size = CURVE_PANEL_SIZE,
) -> Chart:
    """Plot each study's largest cell, under the curve that was forecast from smaller cells alone.

    Raises:
        InsufficientDataError: A study has too few sizes for a backtest.
    """
    overlays = {}
    for name, study in open_studies(source).items():
        forecast = build_backtest_forecast(study, arm)
        if forecast is None:
            raise InsufficientDataError(f"{study.directory} has too few sizes for a backtest.")
        overlays[name] = study, forecast
    return _plot_overlays(overlays, metrics, view, size)


def plot_recorded_curve(
    study: FittedStudy, forecast: RecordedForecast, view: Views | None = None
) -> Chart:
    """Plot `forecast` over the measured curve of the nearest cell."""
    return _plot_overlays({"": (study, forecast)}, None, view, CURVE_PANEL_SIZE)


def _find_nearest_cell(study: FittedStudy, forecast: RecordedForecast) -> ClassCounts:
    """Return the trained cell nearest to that of `forecast`, in log size and log class ratio."""

    def to_coordinates(cell: ClassCounts) -> tuple[float, float]:
        return math.log(cell.total), math.log(cell.n_pos / cell.n_neg)

    target = to_coordinates(forecast.cell)
    return min(study.list_cells(forecast.arm), key=lambda c: math.dist(to_coordinates(c), target))


def _plot_overlays(
    overlays: Mapping[str, _Overlay], metrics: Metrics, view: Views | None, size: Size
) -> Chart:
    parts = []
    values = {}
    for name, (study, forecast) in overlays.items():
        prefix = f"{name}: " if len(overlays) > 1 else ""
        if study.model_arms or forecast.arm != study.default_arm:
            prefix += f"{study.get_arm_label(forecast.arm)}, "
        cell = _find_nearest_cell(study, forecast)
        label = f"{prefix}{format_cell_label(cell)}, measured"
        curve = compute_mean_curve(study, (cell, forecast.arm))
        parts.append(curve[["tpr", "tnr"]].assign(series=label))
        values[label] = format_cell_values(study, (cell, forecast.arm))
        label = f"{prefix}{format_cell_label(forecast.cell)}, forecast"
        parts.append(forecast.curve.assign(series=label, style="dashed"))
        estimates = map(format_metric_value, forecast.metrics["estimate"])
        values[label] = dict(zip(forecast.metrics["metric"], estimates, strict=True))
    legend = Legend.from_series(CELL_LEGEND_TITLE, values)
    studies, forecasts = zip(*overlays.values(), strict=True)
    band_label = f"{100 * forecasts[0].level:g}% interval"
    mark_labels = {"solid": "Measured", "dashed": "Forecast", "band": band_label}
    return plot_curve_table(
        studies, pd.concat(parts), legend, mark_labels, values, metrics, view, size
    )
