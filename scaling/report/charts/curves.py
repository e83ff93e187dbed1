"""A study's measured ROC curves, and their differences, by size, class ratio and arm."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import starmap

import numpy as np
import pandas as pd

from scaling.analysis.comparisons import (
    CellArm,
    select_class_ratio_cells,
    select_equal_size_cells,
)
from scaling.analysis.curves import compute_curve_difference, compute_mean_curve
from scaling.analysis.law_fitting import FittedStudy
from scaling.analysis.study_results import filter_cell
from scaling.core.errors import InsufficientDataError, ParameterError
from scaling.core.types import ClassCounts
from scaling.laws.formatting import format_percent
from scaling.report.charts.axes import Axis
from scaling.report.charts.chart import (
    Chart,
    Legend,
    Panel,
    Size,
    build_layer,
    build_tooltip,
    format_metric_value,
    subsample_evenly,
)
from scaling.report.charts.theme import GUIDE_COLOR, GUIDE_STYLE, Palette
from scaling.report.charts.views import (
    TNR_TITLE,
    TPR_TITLE,
    Views,
    build_rate_readouts,
    build_roc_panels,
)
from scaling.report.law_selection import Metrics, resolve_metrics
from scaling.roc import Metric
from scaling.roc.rates import Rate
from scaling.study.grid import compute_nominal_shares

type Series = Mapping[str, CellArm]
"""The cell and arm of each curve, by legend label."""

CURVE_PANEL_SIZE = (260, 260)
CELL_LEGEND_TITLE = "Positives + negatives"

_DIFFERENCE_PANEL_SIZE = (340, 240)
_MARK_LABELS = {"solid": "Measured", "band": "Range over seeds", "dots": "Default threshold"}
_MAX_BAND_COUNT = 3  # more bands would hide each other
_MAX_SIZE_COUNT = 8
_MAX_CLASS_RATIO_COUNT = 7
_MAX_ZOOMED_VIEW_COUNT = 4
_DIFFERENCE_AXIS_TITLES: dict[Rate, tuple[str, str]] = {
    "TPR": (TPR_TITLE, "Change in TNR"),
    "TNR": (TNR_TITLE, "Change in TPR"),
}


def plot_curves_by_size(
    study: FittedStudy,
    share: float | None = None,
    *,
    arm: str | None = None,
    metrics: Metrics = None,
    view: Views | None = None,
    size: Size = CURVE_PANEL_SIZE,
) -> Chart:
    """Plot the curves of the cells whose positive share is nearest to `share`.

    By default, `share` is that of the largest cell.
    """
    arm = study.resolve_arm_or_best(arm)
    cells = study.list_cells(arm)
    requested_share = share or study.get_largest_cell(arm).positive_share
    shares = compute_nominal_shares(
        [cell.positive_share for cell in cells], [cell.total for cell in cells]
    )
    nearest_share = min(shares, key=lambda candidate: abs(candidate - requested_share))
    cells = [cell for cell, value in zip(cells, shares, strict=True) if value == nearest_share]
    series = {f"{cell.total:,}": (cell, arm) for cell in subsample_evenly(cells, _MAX_SIZE_COUNT)}
    title = f"Training rows, {format_percent(nearest_share)} positive"
    legend = Legend.from_series(title, series, "sequential")
    return _plot_measured_curves(study, series, legend, metrics, view, size)


def plot_curves_by_balance(
    study: FittedStudy,
    *,
    arm: str | None = None,
    metrics: Metrics = None,
    view: Views | None = None,
    size: Size = CURVE_PANEL_SIZE,
) -> Chart:
    """Plot the curves of the largest cells that differ in class ratio."""
    series, legend = _select_class_ratio_series(study, arm)
    return _plot_measured_curves(study, series, legend, metrics, view, size)


def plot_curves_by_cell(
    study: FittedStudy,
    cells: Sequence[tuple[int, int]],
    *,
    arm: str | None = None,
    metrics: Metrics = None,
    view: Views | None = None,
    size: Size = CURVE_PANEL_SIZE,
) -> Chart:
    """Plot the curves of `cells`, each given as (n_pos, n_neg)."""
    series, legend = _select_cell_series(study, cells, arm)
    return _plot_measured_curves(study, series, legend, metrics, view, size)


def plot_curves_by_arm(
    study: FittedStudy,
    *,
    arms: Sequence[str] | None = None,
    metrics: Metrics = None,
    view: Views | None = None,
    size: Size = CURVE_PANEL_SIZE,
) -> Chart:
    """Plot the curve of each of `arms`, by default all, at the largest cell that all arms have."""
    series, legend = _select_arm_series(study, arms)
    return _plot_measured_curves(study, series, legend, metrics, view, size)


def plot_curve_differences(
    study: FittedStudy,
    cells: Sequence[tuple[int, int]] | None = None,
    *,
    arm: str | None = None,
    metrics: Metrics = None,
    size: Size = _DIFFERENCE_PANEL_SIZE,
) -> Chart:
    """Plot the curve of each of `cells` minus that of the first.

    By default, plot each class ratio minus the one nearest to the current class ratio.
    """
    if cells:
        series, legend = _select_cell_series(study, cells, arm)
        reference = next(iter(series))
    else:
        series, legend = _select_class_ratio_series(study, arm)
        current_share = study.owned.positive_share
        reference = min(
            series, key=lambda name: abs(series[name][0].positive_share - current_share)
        )
    if len(series) < 2:
        raise ParameterError("`cells` must have two or more distinct (n_pos, n_neg) pairs.")
    labels = [label for label in series if label != reference]
    legend = legend.select_series(labels)
    panels = _build_difference_panels(study, series, reference, labels, legend, metrics)
    return Chart(panels, size, legend)


def plot_arm_gains(
    study: FittedStudy,
    *,
    arms: Sequence[str] | None = None,
    metrics: Metrics = None,
    size: Size = _DIFFERENCE_PANEL_SIZE,
) -> Chart:
    """Plot the curve of each of `arms`, by default all, minus that of its reference arm."""
    series, legend = _select_arm_series(study, None)
    selected_arms = [study.resolve_arm(arm) for arm in arms or study.arms]
    labels_by_reference: dict[str, list[str]] = {}
    for arm, reference in study.reference_arms.items():
        if arm in selected_arms:
            labels = labels_by_reference.setdefault(study.get_arm_label(reference), [])
            labels.append(study.get_arm_label(arm))
    if not labels_by_reference:
        raise ParameterError(f"None of the arms {selected_arms} has a reference arm to subtract.")
    legend = legend.select_series(
        label for labels in labels_by_reference.values() for label in labels
    )
    panels = []
    for reference, labels in labels_by_reference.items():
        panels += _build_difference_panels(study, series, reference, labels, legend, metrics)
    return Chart(panels, size, legend)


def plot_curve_table(
    studies: Sequence[FittedStudy],
    table: pd.DataFrame,
    legend: Legend,
    mark_labels: Mapping[str, str],
    values: Mapping[str, Mapping[str, str]],
    metrics: Metrics,
    view: Views | None,
    size: Size,
) -> Chart:
    """Return a chart of `build_roc_panels`, whose arguments default to those of `studies`."""
    names = resolve_metrics(studies, metrics)
    view = view or _choose_default_views(names, size)
    prevalence = studies[0].manifest.prevalence
    panels = build_roc_panels(
        table, view, legend, names, prevalence, mark_labels=mark_labels, values=values
    )
    return Chart(panels, size, legend)


def format_cell_values(study: FittedStudy, cell_arm: CellArm) -> dict[str, str]:
    """Return the measured value of each stored metric, as `study.cells` has it."""
    values = _get_cell_values(study, cell_arm)
    return {str(metric): format_metric_value(value) for metric, value in values.items()}


def select_zoomed_views(metrics: Sequence[str]) -> list[str]:
    """Return the first few of `metrics` that have an operating point to zoom in on."""
    names = [name for name in metrics if Metric.parse(name).has_operating_point]
    return names[:_MAX_ZOOMED_VIEW_COUNT]


def format_cell_label(cell: ClassCounts) -> str:
    return f"{cell.n_pos:,} + {cell.n_neg:,}"


def _choose_default_views(metrics: Sequence[str], size: Size) -> list[str]:
    """Return as many views as `size` has room for, with zooms on the operating points."""
    zoomed_views = select_zoomed_views(metrics) or ["top-right"]
    match size:
        case "column":
            return ["logit"]
        case "page":
            return ["logit", *zoomed_views[:2]]
        case _:
            return ["whole", "logit", *zoomed_views]


def _get_cell_values(study: FittedStudy, cell_arm: CellArm) -> pd.Series[float]:
    cell, arm = cell_arm
    return filter_cell(study.filter_arm(study.cells, arm), cell)[study.metrics].mean()


def _plot_measured_curves(
    study: FittedStudy,
    series: Series,
    legend: Legend,
    metrics: Metrics,
    view: Views | None,
    size: Size,
) -> Chart:
    """Plot the mean curve of each of `series`, with a dot at the model's default threshold."""
    parts = []
    for label, (cell, arm) in series.items():
        curve = compute_mean_curve(study, (cell, arm))
        if len(series) > _MAX_BAND_COUNT:
            curve = curve[["tpr", "tnr"]]
        runs = filter_cell(study.filter_arm(study.features, arm), cell)
        default_point = {"tpr": [runs["default_TPR"].mean()], "tnr": [runs["default_TNR"].mean()]}
        parts.append(curve.assign(series=label))
        parts.append(pd.DataFrame(default_point).assign(style="dots", series=label))
    values = {label: format_cell_values(study, cell_arm) for label, cell_arm in series.items()}
    table = pd.concat(parts)
    return plot_curve_table([study], table, legend, _MARK_LABELS, values, metrics, view, size)


def _build_difference_panels(
    study: FittedStudy,
    series: Series,
    reference: str,
    labels: Sequence[str],
    legend: Legend,
    metrics: Metrics,
) -> list[Panel]:
    """Return two panels of each of `labels` minus `reference`: at equal TPR and at equal TNR."""
    target_metrics = [Metric.parse(name) for name in resolve_metrics([study], metrics)]
    reference_values = _get_cell_values(study, series[reference])
    values = {}
    for label in labels:
        changes = _get_cell_values(study, series[label]) - reference_values
        values[label] = {str(metric): f"{change:+.4f}" for metric, change in changes.items()}
    panels = []
    for rate, (x_title, y_title) in _DIFFERENCE_AXIS_TITLES.items():
        table = pd.concat(
            compute_curve_difference(study, series[reference], series[label], rate).assign(
                series=label
            )
            for label in labels
        )
        levels = [metric.level for metric in target_metrics if metric.constrained_rate == rate]
        x = Axis(x_title, 0.5, max([table["level"].max(), *levels]), is_logit=True)
        table = table.assign(x=x.to_positions(table["level"]))
        bands = table.dropna() if len(labels) <= _MAX_BAND_COUNT + 1 else table[:0]
        y = Axis.fit_linear(y_title, np.r_[0, table["gain"], bands["low"], bands["high"]])
        encoding = {"x": x.encode_field("x"), "color": legend.channel}
        band_bounds = {"y": y.encode_field("low"), "y2": {"field": "high"}}
        tooltip = build_tooltip(
            ("series", "Curve", None), ("level", rate, ".2%"), ("gain", "Gain", "+.2%")
        )
        guides = pd.DataFrame({"x": x.to_clipped_positions(levels)})
        zero = pd.DataFrame({"y": [0]})
        layers = [
            build_layer(guides, "rule", GUIDE_STYLE, "Target rate", x=x.encode_field("x")),
            build_layer(zero, "rule", {"color": GUIDE_COLOR}, "No change", y=y.encode_field("y")),
            build_layer(
                bands, "area", {"fillOpacity": 0.15}, "90% interval", **encoding, **band_bounds
            ),
            build_layer(
                table,
                "line",
                None,
                "Measured change",
                **encoding,
                y=y.encode_field("gain"),
                tooltip=tooltip,
            ),
        ]
        readouts = [
            replace(readout, title=f"Change in {readout.title}")
            for readout in build_rate_readouts(values, rate, x, "x")
        ]
        subtitle = f"Relative to {reference}"
        panels.append(Panel(layers, f"At equal {rate}", subtitle, readouts=readouts))
    return panels


def _select_class_ratio_series(study: FittedStudy, arm: str | None) -> tuple[Series, Legend]:
    cells = select_class_ratio_cells(study) or select_equal_size_cells(study)
    cells = subsample_evenly(cells, _MAX_CLASS_RATIO_COUNT)
    if cells[0].total != cells[-1].total:
        return _select_cell_series(study, cells, arm, "diverging")
    arm = study.resolve_arm_or_best(arm)
    series = {format_percent(cell.positive_share): (cell, arm) for cell in cells}
    title = f"Positive share of {cells[0].total:,} rows"
    return series, Legend.from_series(title, series, "diverging")


def _select_cell_series(
    study: FittedStudy,
    cells: Sequence[tuple[int, int]],
    arm: str | None,
    palette: Palette = "categorical",
) -> tuple[Series, Legend]:
    arm = study.resolve_arm_or_best(arm)
    series = {format_cell_label(cell): (cell, arm) for cell in starmap(ClassCounts, cells)}
    return series, Legend.from_series(CELL_LEGEND_TITLE, series, palette)


def _select_arm_series(study: FittedStudy, arms: Sequence[str] | None) -> tuple[Series, Legend]:
    cell = study.comparison_cell
    if cell is None:
        raise InsufficientDataError(
            "The study has no two arms with a cell in common. Add an arm under [arms]."
        )
    selected_arms = map(study.resolve_arm, arms or study.arms)
    series = {study.get_arm_label(arm): (cell, arm) for arm in selected_arms}
    return series, Legend.from_series(f"Trained on {cell.total:,} rows", series)
