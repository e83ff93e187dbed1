"""Laws as functions of the number of training rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from scaling.analysis.law_fitting import FittedStudy
from scaling.analysis.model_comparison import ModelComparison
from scaling.analysis.size_series import SizeSeries, group_size_series, predict_at_sizes
from scaling.core.errors import ParameterError
from scaling.core.types import FloatArray
from scaling.laws import DEFAULT_SCALE_FACTOR, Law
from scaling.laws.formatting import NumberFormat, format_percent
from scaling.report.charts.axes import Axis, encode_log_field
from scaling.report.charts.chart import (
    Chart,
    Legend,
    Panel,
    Readout,
    Size,
    Spec,
    build_layer,
    format_metric_value,
    subsample_evenly,
)
from scaling.report.charts.theme import GUIDE_COLOR, GUIDE_STYLE, TEXT_COLOR, Palette
from scaling.report.law_selection import LawSources, Metrics, group_by_metric, select_laws

LawView = Literal["linear", "logit", "log-log"]

_LINE_POINT_COUNT = 24
_MAX_SERIES_COUNT = 5
_MAX_SUBTITLE_LAW_COUNT = 4
_READOUT_SCALE_FACTORS = (1, 2, 5, DEFAULT_SCALE_FACTOR)


class _LawTables(NamedTuple):
    """What one panel draws. Each table has the training size `n` and the `series`."""

    cells: pd.DataFrame
    lines: pd.DataFrame
    bands: pd.DataFrame


def plot_laws(
    source: LawSources,
    metrics: Metrics = None,
    *,
    arms: Sequence[str] | None = None,
    view: LawView = "linear",
    size: Size = (300, 220),
) -> Chart:
    """Plot measured values and laws up to ten times the current data, in one panel per metric.

    Each study or arm is a series. A single law has one series per class ratio or model size.

    Args:
        source: A study, its directory or a law; a list of them; or a dictionary by display name.
        metrics: The default is the target metrics of all the studies.
        arms: The default is each model of each study.
        view: "log-log" plots the error. It subtracts the floor only if the panel has one law and
            that floor is identified, since different floors could reverse the ranking of laws.
        size: The size of each panel, or a preset for the whole figure.
    """
    if view not in get_args(LawView):
        raise ParameterError(f"`view` must be one of {', '.join(get_args(LawView))}, got {view!r}.")
    selected = select_laws(source, metrics, arms)
    has_one_label = len({item.label for item in selected}) == 1
    laws_by_metric = group_by_metric(selected)
    tables = {
        metric: _tabulate_laws(laws, show_all_series=has_one_label)
        for metric, laws in laws_by_metric.items()
    }
    series = [name for table in tables.values() for name in table.lines["series"].unique()]
    palette: Palette = "diverging" if has_one_label and len(set(series)) > 1 else "categorical"
    legend = Legend.from_series(None, series, palette)
    panels = [_build_panel(laws, tables[m], legend, view) for m, laws in laws_by_metric.items()]
    return Chart(panels, size, legend)


def plot_model_comparison(study: FittedStudy, comparison: ModelComparison) -> Chart:
    """Plot each model's law, with the crossover of the best two and its interval."""
    chart = plot_laws(study, comparison.metric, size=(480, 280))
    (panel,) = chart.panels
    crossover = comparison.crossing
    x = panel.layers[0].encoding["x"]
    x_min, x_max = x["scale"]["domain"]
    if crossover is None or not x_min < crossover.rows < x_max:
        return chart
    low, high = np.clip([crossover.low or x_min, crossover.high or x_max], x_min, x_max)
    interval = pd.DataFrame({"n": [low], "to": high})
    style = {"color": GUIDE_COLOR, "fillOpacity": 0.12}
    location = pd.DataFrame({"n": [crossover.rows]})
    layers = [
        build_layer(interval, "rect", style, "Interval of the crossover", x=x, x2={"field": "to"}),
        *panel.layers,
        build_layer(location, "rule", {"color": TEXT_COLOR}, "Crossover", x=x),
    ]
    return replace(chart, panels=[replace(panel, layers=layers)])


def _tabulate_laws(laws: Mapping[str, Law], show_all_series: bool) -> _LawTables:
    """Only the series nearest to the current class ratio is extrapolated, with a band."""
    parts = []
    for label, law in laws.items():
        all_series = group_size_series(law)
        current = min(all_series, key=lambda series: series.distance)
        others = subsample_evenly(all_series, _MAX_SERIES_COUNT) if show_all_series else []
        for series in all_series:
            if series is current or series in others:
                name = _format_series_label(series) if len(others) > 1 else label
                tables = _tabulate_series(law, series, extrapolate=series is current)
                parts.append([table.assign(series=name) for table in tables])
    return _LawTables(*(pd.concat(part, ignore_index=True) for part in zip(*parts, strict=True)))


def _tabulate_series(law: Law, series: SizeSeries, extrapolate: bool) -> _LawTables:
    min_size, max_size = series.cells["n"].agg(["min", "max"])
    round_sizes = [law.owned.n * factor for factor in _READOUT_SCALE_FACTORS if extrapolate]
    grid = np.geomspace(min_size, max([max_size, *round_sizes]), _LINE_POINT_COUNT)
    sizes = np.unique(np.r_[grid, max_size, round_sizes])
    line = predict_at_sizes(law, sizes, series.positive_share, series.parameter_count)
    line["has_readout"] = line["n"].isin(round_sizes) & (line["n"] > max_size)
    return _LawTables(series.cells, line, line[(line["n"] >= max_size) & extrapolate])


def _format_series_label(series: SizeSeries) -> str:
    if series.parameter_count:
        return f"{series.parameter_count:,.0f} parameters"
    return f"{format_percent(series.positive_share or 0)} positive"


def _build_panel(
    laws: Mapping[str, Law], tables: _LawTables, legend: Legend, view: LawView
) -> Panel:
    first_law = next(iter(laws.values()))
    current_sizes = {law.owned.n for law in laws.values()}
    x = encode_log_field(
        "n", "Training rows", np.r_[tables.cells["n"], tables.lines["n"], [*current_sizes]]
    )
    if view == "log-log":
        y, (cells, lines, bands) = _position_on_log_axis(list(laws.values()), tables)
    else:
        is_logit = view == "logit" and first_law.quantity.is_rate
        y, (cells, lines, bands) = _position_on_value_axis(tables, is_logit)
    encoding = {"x": x, "y": y, "color": legend.channel}
    layers = [
        build_layer(cells, "circle", {"size": 36, "opacity": 1}, "Measured", **encoding),
        build_layer(lines, "line", {"strokeWidth": 1.5}, "Law", **encoding),
        build_layer(
            bands, "area", {"fillOpacity": 0.18}, "90% interval", **encoding, y2={"field": "y2"}
        ),
    ]
    if len(current_sizes) == 1:
        current = pd.DataFrame({"n": [*current_sizes]})
        rule = build_layer(current, "rule", GUIDE_STYLE, "Current size", x=x)
        layers.insert(0, replace(rule, is_screen_only=True))
    readouts = _build_readouts(first_law.metric, tables)
    return Panel(layers, first_law.metric, _format_exponents(laws), readouts=readouts)


def _format_exponents(laws: Mapping[str, Law]) -> str:
    """Return one law's exponent with its interval, or one line for each of a few laws."""
    number_format = NumberFormat(2)
    exponents = {label: law.power_law.exponent for label, law in laws.items()}
    if len(laws) > _MAX_SUBTITLE_LAW_COUNT:
        return ""
    if len(laws) == 1:
        (exponent,) = exponents.values()
        text = number_format.format_estimate(exponent.value, exponent.low, exponent.high)
        return f"Exponent {text}" if exponent.identified else f"Exponent {text}, not identified"
    are_identified = all(exponent.identified for exponent in exponents.values())
    lines = ["Exponent" if are_identified else "Exponent († not identified)"]
    for label, exponent in exponents.items():
        marker = "" if exponent.identified else "†"
        lines.append(f"{label}: {number_format.format_value(exponent.value)}{marker}")
    return "\n".join(lines)


def _build_readouts(metric: str, tables: _LawTables) -> list[Readout]:
    """Return every series' measured value at each size, and its forecast at a few larger sizes."""
    rows_by_size: dict[float, list[tuple[str, str]]] = {}
    for cell in tables.cells.to_dict("records"):
        text = f"{format_metric_value(cell['value'])} measured"
        rows_by_size.setdefault(cell["n"], []).append((cell["series"], text))
    for point in tables.lines[tables.lines["has_readout"]].to_dict("records"):
        value, low, high = (format_metric_value(point[k]) for k in ("estimate", "low", "high"))
        text = f"{value} forecast ({low} to {high})"
        rows_by_size.setdefault(point["n"], []).append((point["series"], text))
    return [
        Readout("x", float(size), f"{metric} at {size:,.10g} rows", rows)
        for size, rows in sorted(rows_by_size.items())
    ]


def _position_on_value_axis(tables: _LawTables, is_logit: bool) -> tuple[Spec, _LawTables]:
    """The axis spans the measurements and the bands. A line's steep left end may be cut off."""
    cells, lines, bands = tables
    values = np.r_[cells["value"], bands["low"], bands["high"]]
    axis = Axis.fit_logit("", values) if is_logit else Axis.fit_linear("", values, "~g")
    lines = lines[lines["estimate"].between(axis.low, axis.high)]
    positioned = _add_positions(_LawTables(cells, lines, bands), axis.to_clipped_positions)
    return axis.encode_field("y"), positioned


def _position_on_log_axis(laws: Sequence[Law], tables: _LawTables) -> tuple[Spec, _LawTables]:
    """Plot the error. After a floor is subtracted there is no band, and no point below it."""
    power_law, quantity = laws[0].power_law, laws[0].quantity
    if len(laws) == 1 and power_law.floor.identified:
        title = f"{power_law.subject} − floor"
        cells, lines, bands = _add_positions(tables, power_law.compute_excess)
        tables = _LawTables(cells[cells["y"] > 0], lines[lines["y"] > 0], bands[:0])
    else:
        title = quantity.error_name
        tables = _add_positions(tables, quantity.to_error)
    values = [*tables.cells["y"], *tables.lines["y"], *tables.bands["y"], *tables.bands["y2"]]
    return encode_log_field("y", title, values or [1.0], "~g"), tables


def _add_positions(tables: _LawTables, transform: Callable[[ArrayLike], FloatArray]) -> _LawTables:
    cells, lines, bands = tables
    return _LawTables(
        cells.assign(y=transform(cells["value"])),
        lines.assign(y=transform(lines["estimate"])),
        bands.assign(y=transform(bands["low"]), y2=transform(bands["high"])),
    )
