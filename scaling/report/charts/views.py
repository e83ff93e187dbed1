"""Panels of labelled ROC curves, in each of the supported views.

The input is a long table with one row per vertex, ordered along each curve:

| Column | Content |
|---|---|
| `series` | The label, which determines the colour. |
| `tpr`, `tnr` | The vertex. |
| `low`, `high` | Optional: the interval for TNR at that TPR. |
| `style` | Optional: "solid" (the default), "dashed", "dots", or "halo" (wide, underneath). |
| `part` | Optional: distinguishes lines that have the same `series` and `style`. |
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from scaling.core.errors import ParameterError
from scaling.core.types import FloatArray
from scaling.report.charts.axes import MAX_LOGIT, Axis
from scaling.report.charts.chart import (
    Layer,
    Legend,
    Panel,
    Readout,
    Spec,
    build_layer,
    build_tooltip,
)
from scaling.report.charts.theme import GUIDE_STYLE
from scaling.roc import Metric, TailRate, UnknownMetricError
from scaling.roc.polylines import Polylines
from scaling.roc.rates import Rate, expit

type Views = str | Sequence[str]
"""Keys of `VIEW_TITLES`, or metric names, each of which zooms in on its operating point."""

VIEW_TITLES = {
    "whole": "Whole curve",
    "top-right": "Top-right quarter",
    "logit": "Logit axes",
    "fpr": "ROC",
}
TPR_TITLE = "TPR (recall)"
TNR_TITLE = "TNR (specificity)"

_LINE_STYLES: dict[str, Spec] = {
    "halo": {"strokeWidth": 6},
    "solid": {},
    "dashed": {"strokeDash": [5, 3]},
}
_DOT_STYLE = {"size": 60, "opacity": 1, "stroke": "white", "strokeWidth": 1}
_TOOLTIP = build_tooltip(("series", "Curve", None), ("TPR", "TPR", ".2%"), ("TNR", "TNR", ".2%"))
_LINE_KEYS = ["series", "style", "part"]
_DETAIL = {"field": "line", "type": "nominal"}


class _Line(NamedTuple):
    """The rows of one line of the input table, as arrays of rates with NaN where one is missing.

    Per-line pandas operations would take most of the time of building a report.
    """

    series: str
    style: str
    tpr: FloatArray
    tnr: FloatArray
    low: FloatArray
    high: FloatArray


@dataclass(frozen=True)
class _RocAxes:
    """The axes of one view. If `is_fpr`, `tnr` is horizontal and shows 1 − TNR."""

    tpr: Axis
    tnr: Axis
    is_fpr: bool = False

    @property
    def tpr_channel(self) -> str:
        return "y" if self.is_fpr else "x"

    @property
    def tnr_channel(self) -> str:
        return "x" if self.is_fpr else "y"

    @property
    def encoding(self) -> Spec:
        return {
            self.tpr_channel: self.tpr.encode_field("tpr"),
            self.tnr_channel: self.tnr.encode_field("tnr"),
        }

    def to_tnr_positions(self, tnr: ArrayLike) -> FloatArray:
        rates = np.asarray(tnr, dtype=float)
        return self.tnr.to_positions(1 - rates if self.is_fpr else rates)

    def tabulate_lines(self, lines: Sequence[_Line], clip: bool = True) -> pd.DataFrame:
        """Return the visible vertices of `lines`: positions `tpr`, `tnr` and rates `TPR`, `TNR`.

        With `clip`, each line gets a vertex wherever it leaves the axes.
        """
        parts = []
        for line in lines:
            tpr, tnr = self.tpr.to_positions(line.tpr), self.to_tnr_positions(line.tnr)
            # A rate of 0 or 1 has no finite position on a logit axis.
            is_finite = (np.abs(tpr) < MAX_LOGIT) & (np.abs(tnr) < MAX_LOGIT)
            tpr, tnr = tpr[is_finite], tnr[is_finite]
            if clip:
                tpr, tnr = _insert_boundary_vertices((tpr, self.tpr), (tnr, self.tnr))
            is_visible = self.tpr.contains(tpr) & self.tnr.contains(tnr)
            tpr, tnr = tpr[is_visible], tnr[is_visible]
            if self.tpr.is_logit:
                rates = {"TPR": expit(tpr), "TNR": expit(tnr)}
            else:
                rates = {"TPR": tpr, "TNR": 1 - tnr if self.is_fpr else tnr}
            parts.append({"tpr": tpr, "tnr": tnr, **rates})
        return _concatenate_lines(lines, parts)

    def tabulate_bands(self, lines: Sequence[_Line]) -> pd.DataFrame:
        """Return the positions `tpr`, `low` and `high` of the bands of `lines`, clipped."""
        parts = []
        for line in lines:
            has_band = np.isfinite(line.low) & np.isfinite(line.high)
            tpr, low, high = _insert_boundary_vertices(
                (self.tpr.to_positions(line.tpr[has_band]), self.tpr),
                (self.to_tnr_positions(line.low[has_band]), self.tnr),
                (self.to_tnr_positions(line.high[has_band]), self.tnr),
            )
            is_visible = self.tpr.contains(tpr)
            start, stop = self.tnr.domain
            low, high = (bound[is_visible].clip(start, stop) for bound in (low, high))
            parts.append({"tpr": tpr[is_visible], "low": low, "high": high})
        return _concatenate_lines(lines, parts)


def build_roc_panels(
    table: pd.DataFrame,
    views: Views,
    legend: Legend,
    target_metrics: Sequence[str] = (),
    prevalence: float = 0.5,
    *,
    mark_labels: Mapping[str, str] = frozendict(),
    values: Mapping[str, Mapping[str, str]] = frozendict(),
) -> list[Panel]:
    """Return one panel per view. "fpr" plots TPR against FPR, and all others TNR against TPR.

    Args:
        table: The vertices, in the layout of this module's docstring.
        views: The views to draw.
        legend: The colour of each series.
        target_metrics: A guide line marks the rate that each of these constrains.
        prevalence: The positive share, which locates operating points such as that of F1.
        mark_labels: The legend entry of each `style`, and of "band".
        values: The formatted value of each metric, by series, for the page's readouts.

    Raises:
        ParameterError: A view is neither in `VIEW_TITLES` nor a metric with an operating point.
    """
    lines = _split_lines(table)
    constraints = [m for m in map(Metric.parse, target_metrics) if m.constrained_rate]
    panels = []
    for view in [views] if isinstance(views, str) else views:
        axes = _choose_axes(lines, view, constraints, prevalence)
        layers = [
            _build_guide_layer(axes, constraints),
            *_build_curve_layers(lines, axes, legend, mark_labels),
        ]
        readouts = build_rate_readouts(values, "TPR", axes.tpr, axes.tpr_channel)
        readouts += build_rate_readouts(values, "TNR", axes.tnr, axes.tnr_channel, axes.is_fpr)
        panels.append(Panel(layers, VIEW_TITLES.get(view, f"Near {view}"), readouts=readouts))
    return panels


def build_rate_readouts(
    values: Mapping[str, Mapping[str, str]],
    rate: Rate,
    axis: Axis,
    channel: str,
    is_complement: bool = False,
) -> list[Readout]:
    """Return a readout for each tail rate in `values` that fixes `rate` at a level on `axis`.

    `values` is keyed by series, then by metric. If `is_complement`, `axis` shows 1 − `rate`.
    """
    readouts = []
    for name in dict.fromkeys(name for by_metric in values.values() for name in by_metric):
        metric = Metric.parse(name)
        if metric != TailRate(rate, level=metric.level):
            continue
        position = float(axis.to_positions(1 - metric.level if is_complement else metric.level))
        if axis.contains(position):
            rows = [(series, texts[name]) for series, texts in values.items() if name in texts]
            readouts.append(Readout(channel, position, name, rows))
    return sorted(readouts, key=lambda readout: readout.position)


def _split_lines(table: pd.DataFrame) -> list[_Line]:
    """Return the lines of `table` in order of appearance."""
    keys = table.reindex(columns=_LINE_KEYS).astype(object).fillna({"style": "solid", "part": ""})
    rates = table.reindex(columns=["tpr", "tnr", "low", "high"]).to_numpy(float)
    rows_by_key: dict[tuple[object, ...], list[int]] = {}
    for row, key in enumerate(keys.itertuples(index=False, name=None)):
        rows_by_key.setdefault(key, []).append(row)
    return [
        _Line(str(series), str(style), *rates[rows].T)
        for (series, style, _), rows in rows_by_key.items()
    ]


def _concatenate_lines(lines: Sequence[_Line], parts: list[dict[str, FloatArray]]) -> pd.DataFrame:
    """Return the columns in `parts`, with the `series`, `line` index and `order` of each vertex."""
    lengths = [len(part["tpr"]) for part in parts]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    keys = {
        "series": np.repeat([line.series for line in lines], lengths),
        "line": np.repeat(np.arange(len(lines)), lengths),
        "order": np.arange(sum(lengths)),
    }
    return pd.DataFrame({**columns, **keys})


def _build_guide_layer(axes: _RocAxes, constraints: Sequence[Metric]) -> Layer:
    """Draw the chance diagonal, and a line at the rate that each of `constraints` fixes."""
    full_range = np.array([1e-9, 1 - 1e-9])
    segments = [(full_range, 1 - full_range)]
    for metric in constraints:
        level = np.full(2, metric.level)
        is_vertical = metric.constrained_rate == "TPR"
        segments.append((level, full_range) if is_vertical else (full_range, level))
    no_band = np.full(2, np.nan)
    vertices = axes.tabulate_lines([_Line("", "", *rates, no_band, no_band) for rates in segments])
    label = "Chance, target rates" if constraints else "Chance"
    return build_layer(vertices, "line", GUIDE_STYLE, label, **axes.encoding, detail=_DETAIL)


def _build_curve_layers(
    lines: Sequence[_Line], axes: _RocAxes, legend: Legend, labels: Mapping[str, str]
) -> list[Layer]:
    """Return the layers of bands, lines and dots, from bottom to top."""
    layers = []
    if banded_lines := [line for line in lines if np.isfinite(line.low).any()]:
        layers.append(_build_band_layer(banded_lines, axes, legend, labels.get("band", "")))
    encoding = axes.encoding | {"color": legend.channel, "tooltip": _TOOLTIP}
    line_encoding = encoding | {
        "detail": _DETAIL,
        "order": {"field": "order", "type": "quantitative"},
    }
    for name, style in _LINE_STYLES.items():
        if styled_lines := [line for line in lines if line.style == name]:
            vertices = axes.tabulate_lines(styled_lines)
            layers.append(
                build_layer(vertices, "line", style, labels.get(name, ""), **line_encoding)
            )
    dot_series = [line for line in lines if line.style == "dots"]
    if dot_series and len(dots := axes.tabulate_lines(dot_series, clip=False)):
        layers.append(build_layer(dots, "circle", _DOT_STYLE, labels.get("dots", ""), **encoding))
    return layers


def _build_band_layer(lines: Sequence[_Line], axes: _RocAxes, legend: Legend, label: str) -> Layer:
    encoding = axes.encoding | {
        axes.tnr_channel: axes.tnr.encode_field("low"),
        f"{axes.tnr_channel}2": {"field": "high"},
        "detail": _DETAIL,
        "color": legend.channel,
    }
    style = {"fillOpacity": 0.18, "orient": "horizontal" if axes.is_fpr else "vertical"}
    return build_layer(axes.tabulate_bands(lines), "area", style, label, **encoding)


def _choose_axes(
    lines: Sequence[_Line], view: str, constraints: Sequence[Metric], prevalence: float
) -> _RocAxes:
    match view:
        case "whole":
            return _RocAxes(Axis(TPR_TITLE), Axis(TNR_TITLE))
        case "top-right":
            return _RocAxes(Axis(TPR_TITLE, 0.5), Axis(TNR_TITLE, 0.5))
        case "fpr":
            tpr_axis = Axis("True positive rate (TPR)")
            return _RocAxes(tpr_axis, Axis("False positive rate (FPR)"), is_fpr=True)
        case "logit":
            return _fit_logit_axes(lines, constraints)
        case _:
            return _fit_zoomed_axes(lines, _parse_zoom_metric(view), prevalence)


def _fit_logit_axes(lines: Sequence[_Line], constraints: Sequence[Metric]) -> _RocAxes:
    """Return equal logit axes from 1% upwards: lower rates would crowd out the useful range."""
    rates = np.concatenate([np.c_[line.tpr, line.tnr] for line in lines])
    rates = rates[((rates > 0) & (rates < 1)).all(axis=1)]
    equal_error_rate = 1 - rates.min(axis=1).max(initial=0)
    rates = rates.clip(0.01, 1 - min(1e-4, equal_error_rate / 10))
    levels = [metric.level for metric in constraints]
    tpr_axis = Axis.fit_logit(TPR_TITLE, np.r_[rates.ravel(), levels, 0.1, 0.9])
    return _RocAxes(tpr_axis, replace(tpr_axis, title=TNR_TITLE))


def _parse_zoom_metric(view: str) -> Metric:
    try:
        if (metric := Metric.parse(view)).has_operating_point:
            return metric
    except UnknownMetricError:
        pass
    raise ParameterError(
        f"`view` must be one of {', '.join(VIEW_TITLES)}, or a metric with an operating point "
        f"such as TNR@99%TPR, got {view!r}."
    )


def _fit_zoomed_axes(lines: Sequence[_Line], metric: Metric, prevalence: float) -> _RocAxes:
    """Return axes that span the operating point of `metric` on every curve and band edge."""
    operating_points = []
    for line in [line for line in lines if line.style != "dots"] or lines:
        for tnr in (line.tnr, line.low, line.high):
            if (is_known := np.isfinite(tnr)).any():
                vertices = np.sort(line.tpr[is_known]), -np.sort(-tnr[is_known])
                polyline = Polylines.from_vertices(*vertices, prevalence)
                operating_points.append(metric.locate_on_polylines(polyline))

    def fit_axis(title: str, rates: FloatArray) -> Axis:
        margin = max(min(1 - rates.min(), 0.05), 0.2 * np.ptp(rates), 1e-6)
        return Axis(title, max(rates.min() - margin, 0), min(rates.max() + margin, 1))

    tprs, tnrs = np.array(operating_points).T
    return _RocAxes(fit_axis(TPR_TITLE, tprs), fit_axis(TNR_TITLE, tnrs))


def _insert_boundary_vertices(*coordinates: tuple[FloatArray, Axis]) -> list[FloatArray]:
    """Add a vertex to a line wherever one of its `coordinates` crosses a bound of its axis.

    Dropping the vertices outside the axes then clips the line exactly. SVG clipping would halve
    the width of a line along the 100% edge, and slows PNG export severalfold.
    """
    vertex_indices = np.arange(len(coordinates[0][0]), dtype=float)
    if not len(vertex_indices):
        return [positions for positions, _ in coordinates]
    crossings = []
    for positions, axis in coordinates:
        for bound in axis.domain:
            offsets = positions - bound
            starts = np.flatnonzero(offsets[:-1] * offsets[1:] < 0)
            crossings.append(starts + offsets[starts] / (offsets[starts] - offsets[starts + 1]))
    indices = np.sort(np.concatenate([vertex_indices, *crossings]))
    return [np.interp(indices, vertex_indices, positions) for positions, _ in coordinates]
