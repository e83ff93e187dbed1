"""Metrics over size and class ratio together: heat maps of measurements, contours of forecasts."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from scaling.analysis.law_fitting import FittedStudy
from scaling.core.types import FloatArray
from scaling.laws import DEFAULT_SCALE_FACTOR, Law, Plan
from scaling.laws.formatting import NumberFormat, format_percent
from scaling.report.charts.axes import encode_log_field
from scaling.report.charts.chart import (
    Chart,
    Legend,
    Panel,
    Size,
    build_layer,
    build_tooltip,
    subsample_evenly,
)
from scaling.report.charts.theme import CATEGORICAL, HEAT_MAP, TEXT_COLOR
from scaling.report.law_selection import Metrics, resolve_metrics
from scaling.roc import Metric
from scaling.study.grid import compute_nominal_shares

_MAX_ROW_COUNT = 12
_MAX_COLUMN_COUNT = 7
_CHARACTERS_PER_TILE = 6
_CONTOUR_GRID_SIZE = 32
_CONTOUR_LEVEL_COUNT = 7
_ROUND_STEPS = np.outer(10.0 ** np.arange(-5, 9), [1, 2, 2.5, 5]).ravel()


def plot_heat_maps(
    study: FittedStudy,
    metrics: Metrics = None,
    *,
    arm: str | None = None,
    size: Size = (280, 240),
) -> Chart:
    """Plot each metric's measured values by size and class ratio, and outline each size's best."""
    names = resolve_metrics([study], metrics)
    cells = study.filter_arm(study.get_cell_metrics(names), study.resolve_arm_or_best(arm))
    totals = cells["n_pos"] + cells["n_neg"]
    cells = cells[names].assign(
        rows=totals, share=compute_nominal_shares(cells["n_pos"] / totals, totals)
    )
    cells = cells.groupby(["share", "rows"], as_index=False).mean()
    for column, max_count in (("rows", _MAX_ROW_COUNT), ("share", _MAX_COLUMN_COUNT)):
        kept_values = subsample_evenly(sorted(cells[column].unique()), max_count)
        cells = cells[cells[column].isin(kept_values)]
    cells["share_label"] = cells["share"].map(format_percent)
    panels = [_build_heat_map_panel(cells, name) for name in names]
    return Chart(panels, size, min_character_count=_CHARACTERS_PER_TILE * cells["share"].nunique())


def plot_forecast_maps(
    laws: Sequence[Law], plans: Sequence[Plan] = (), *, size: Size = (240, 240)
) -> Chart:
    """Plot contours of each law over (n_pos, n_neg), with its cells and its metric's `plans`."""
    panels = [
        _build_contour_panel(law, [plan for plan in plans if plan.metric == law.metric])
        for law in laws
    ]
    return Chart(panels, size)


def _build_heat_map_panel(cells: pd.DataFrame, metric: str) -> Panel:
    table = cells.assign(value=cells[metric])
    position = {
        "x": {
            "field": "share_label",
            "type": "ordinal",
            "title": "Positive share",
            "axis": {"labelAngle": 0},
            "sort": list(cells["share_label"].unique()),
        },
        "y": {
            "field": "rows",
            "type": "ordinal",
            "title": "Training rows",
            "axis": {"format": ",", "labelFlush": False},
            "sort": "descending",
        },
    }
    value = {"field": "value", "type": "quantitative"}
    fill = value | {"scale": {"range": list(HEAT_MAP)}, "legend": None}
    text = value | {"format": f".{NumberFormat.for_values(*table['value']).decimals}f"}
    signed_values = table["value"] * Metric.parse(metric).sign
    best_cells = table[signed_values == signed_values.groupby(table["rows"]).transform("max")]
    outline = {"filled": False, "color": CATEGORICAL[1], "strokeWidth": 2}
    layers = [
        build_layer(table, "rect", {"stroke": "white"}, **position, color=fill),
        build_layer(best_cells, "rect", outline, "Best of each size", **position),
        build_layer(table, "text", {"color": "black"}, **position, text=text),
    ]
    return Panel(layers, metric)


def _build_contour_panel(law: Law, plans: Sequence[Plan]) -> Panel:
    columns = ["n_pos", "n_neg"]
    measured = law.observed[columns]
    planned = pd.DataFrame([(p.n_pos, p.n_neg) for p in plans if p.total], columns=columns)
    current = pd.DataFrame([(law.owned.n_pos, law.owned.n_neg)], columns=columns)
    # Omit cells far smaller than the current data: no plan would choose them.
    min_counts = np.minimum(measured.max() / 16, planned.min().fillna(np.inf))
    max_counts = np.maximum(DEFAULT_SCALE_FACTOR * current.max(), planned.max().fillna(0))
    measured = measured[(measured >= min_counts).all(axis=1)]
    x = encode_log_field("n_pos", "Positives", [min_counts["n_pos"], max_counts["n_pos"]])
    y = encode_log_field("n_neg", "Negatives", [min_counts["n_neg"], max_counts["n_neg"]])
    domains = np.array([x["scale"]["domain"], y["scale"]["domain"]])
    positive_grid, negative_grid = np.geomspace(domains[:, 0], domains[:, 1], _CONTOUR_GRID_SIZE).T
    regions = _compute_level_sets(law, positive_grid, negative_grid)
    legend_title = "At least" if law.higher_is_better else "At most"
    legend = Legend.from_series(legend_title, regions["series"], "sequential")
    region_encoding = {
        "x": x,
        "y": y | {"stack": None},
        "y2": {"field": "max_n_neg"},
        "color": legend.channel,
        "order": {"field": "order", "type": "quantitative"},
        "tooltip": build_tooltip(("series", legend_title, None)),
    }
    tooltip = build_tooltip(("n_pos", "Positives", ",.0f"), ("n_neg", "Negatives", ",.0f"))
    point_encoding = {"x": x, "y": y, "tooltip": tooltip}
    marker = {"filled": True, "color": CATEGORICAL[4], "stroke": "white", "opacity": 1, "size": 130}
    layers = [
        build_layer(regions, "area", None, **region_encoding),
        build_layer(
            measured,
            "circle",
            {"size": 24, "color": TEXT_COLOR, "stroke": "white", "opacity": 1},
            "Measured cell",
            **point_encoding,
        ),
        build_layer(current, "point", marker, "Current data", **point_encoding),
        build_layer(planned, "point", marker | {"shape": "diamond"}, "Plan", **point_encoding),
    ]
    return Panel(layers, law.metric, legend=legend)


def _compute_level_sets(
    law: Law, positive_grid: FloatArray, negative_grid: FloatArray
) -> pd.DataFrame:
    """Return the regions of the grid where the forecast is at least as good as each round level.

    There is one row per level and `n_pos`, at which the region spans `n_neg` to `max_n_neg`.
    """
    n_pos, n_neg = np.meshgrid(positive_grid, negative_grid, indexing="ij")
    sign = 1 if law.higher_is_better else -1
    forecasts = law.estimate(n_pos=n_pos.ravel(), n_neg=n_neg.ravel())
    signed_values = sign * forecasts.reshape(n_pos.shape)  # [n_pos, n_neg], higher is better
    log_negatives = np.log(negative_grid)
    rows = []
    for level in _choose_contour_levels(signed_values):
        reaches_level = signed_values.max(axis=1) >= level
        # One empty column on each side tapers the region. More would draw a hairline.
        for index in np.flatnonzero(np.convolve(reaches_level, [1, 1, 1], "same")):
            column = signed_values[index]
            peak = int(column.argmax())
            below_peak = np.maximum.accumulate(column[: peak + 1])
            above_peak = np.maximum.accumulate(column[peak:][::-1])
            log_min = np.interp(level, below_peak, log_negatives[: peak + 1])
            log_max = np.interp(level, above_peak, log_negatives[peak:][::-1])
            label = f"{sign * level:z.6g}"
            rows.append((label, level, positive_grid[index], np.exp(log_min), np.exp(log_max)))
    return pd.DataFrame(rows, columns=["series", "order", "n_pos", "n_neg", "max_n_neg"])


def _choose_contour_levels(values: FloatArray) -> FloatArray:
    """Return round levels. The lowest 30% of `values`, where the surface is steep, share one."""
    start = np.quantile(values, 0.3)
    min_step = max(values.max() - start, 1e-4) / _CONTOUR_LEVEL_COUNT
    step = _ROUND_STEPS[min_step <= _ROUND_STEPS].min()
    multiples = np.arange(np.floor(start / step), values.max() / step)
    return np.asarray(np.unique(np.r_[np.floor(values.min() / step), multiples]) * step)
