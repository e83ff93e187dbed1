"""Lays a chart out at its printed size in a two-column paper. One pixel is one point."""

import json
import math
import re
import textwrap
from dataclasses import replace

from scaling.core.errors import ParameterError
from scaling.core.text import escape_control_characters
from scaling.report.charts.chart import Chart, Layer, Panel, Spec
from scaling.report.charts.export import render_svg
from scaling.report.charts.theme import CONFIG, TEXT_COLOR, merge_configs

PRESET_WIDTHS = {"column": 234, "page": 486}
"""3.25 and 6.75 inches. The 8-point text stays above 7 points down to 88% of these widths."""

_FONT_SIZE = 8
_CHARACTER_WIDTH = 0.53 * _FONT_SIZE  # a typical mean, for wrapping
_MIN_LINE_LENGTH = 14  # keeps a name such as TNR@99.99%TPR on one line
_LEGEND_SYMBOL_WIDTH = 22
_MARK_SCALE = 0.65  # of the screen's line widths and symbol diameters
_MAX_PANEL_HEIGHTS = {1: 150, 2: 130}  # by the number of rows, so that the figure fits on a page
_MAX_STACKED_PANEL_HEIGHT = 105
_AXIS_WIDTH = 40  # a first guess, which measuring corrects
_MAX_FIT_ATTEMPTS = 5
_TEXT_STYLE = {"labelFontSize": _FONT_SIZE, "titleFontSize": _FONT_SIZE}
_PAPER_CONFIG = merge_configs(
    CONFIG,
    {
        "padding": 2,
        "axis": _TEXT_STYLE
        | {"titlePadding": 3, "tickSize": 3, "gridWidth": 0.5, "labelSeparation": 3}
        | {"domainWidth": 0.6, "tickWidth": 0.6},
        "legend": _TEXT_STYLE
        | {
            "orient": "bottom",
            "direction": "horizontal",
            "titleOrient": "top",
            "offset": 6,
            "columnPadding": 8,
        }
        | {"symbolSize": 70, "symbolStrokeWidth": 1.5, "labelOffset": 3, "rowPadding": 1}
        | {"labelLimit": 0, "titleLimit": 0, "titlePadding": 2, "titleFontWeight": "normal"}
        | {"layout": {"expr": "{bottom: {direction: 'vertical', margin: 3}}"}},
        "title": {"fontSize": _FONT_SIZE + 1, "offset": 3}
        | {"subtitleFontSize": _FONT_SIZE, "subtitleColor": TEXT_COLOR},
        "concat": {"spacing": 10},
        "line": {"strokeWidth": 1.1},
        "text": {"fontSize": _FONT_SIZE},
    },
)


def apply_preset(chart: Chart) -> Chart:
    """Return `chart` with a size in pixels, laid out for print if its `size` names a preset.

    Vega-Lite cannot fit concatenated panels to a width, so the chart is rendered and measured:
    first to size the panels, then to check the wrapping of its title and legends.

    Raises:
        ParameterError: The preset is unknown, or the chart cannot be made narrow enough.
    """
    if not isinstance(chart.size, str):
        return chart
    if chart.size not in PRESET_WIDTHS:
        raise ParameterError(
            f'`size` must be (width, height), "column" or "page", got {chart.size!r}.'
        )
    target_width = PRESET_WIDTHS[chart.size]
    column_count = _choose_column_count(chart)
    panel_width = target_width // column_count - _AXIS_WIDTH
    panels_only = replace(
        _lay_out(chart, column_count, panel_width, target_width),
        title="",
        restyle_legend=lambda *_: None,
    )
    panel_width += (target_width - _measure_width(panels_only)) // column_count
    text_width = target_width - _AXIS_WIDTH
    for _ in range(_MAX_FIT_ATTEMPTS):
        fitted = _lay_out(chart, column_count, panel_width, text_width)
        if _measure_width(fitted) <= target_width:
            return fitted
        panel_width -= 1
        text_width = round(0.85 * text_width)
    raise ParameterError(
        f"The chart is too wide for size={chart.size!r}. Use shorter names or fewer panels."
    )


def _choose_column_count(chart: Chart) -> int:
    panel_count = len(chart.panels)
    if chart.size == "column":
        preferred_count = 1 if panel_count < 4 else 2
    else:
        preferred_count = panel_count if panel_count <= 4 else 3
    min_width = chart.min_character_count * _CHARACTER_WIDTH + _AXIS_WIDTH
    return max(min(preferred_count, int(PRESET_WIDTHS[str(chart.size)] // min_width)), 1)


def _lay_out(chart: Chart, column_count: int, panel_width: int, text_width: int) -> Chart:
    panels = []
    for panel in chart.panels:
        layers = [_scale_mark(layer) for layer in panel.layers if not layer.is_screen_only]
        title = _wrap_text(panel.title, 0.85 * panel_width)  # bold, and a point larger
        panels.append(Panel(layers, title, _wrap_text(panel.subtitle, panel_width), panel.legend))
    row_count = math.ceil(len(panels) / column_count)
    max_height = _MAX_PANEL_HEIGHTS.get(row_count, _MAX_STACKED_PANEL_HEIGHT)
    aspect_ratio = 0.65 if column_count == 1 else 0.85
    return replace(
        chart,
        panels=panels,
        size=(panel_width, min(round(aspect_ratio * panel_width), max_height)),
        title=_wrap_text(chart.title, 0.85 * text_width),
        column_count=column_count,
        config=_PAPER_CONFIG,
        restyle_legend=lambda legend, labels: _wrap_legend(legend, labels, text_width),
    )


def _scale_mark(layer: Layer) -> Layer:
    mark = dict(layer.mark)
    if "size" in mark:
        mark["size"] *= _MARK_SCALE**2
    if "strokeWidth" in mark:
        mark["strokeWidth"] *= _MARK_SCALE
    return replace(layer, mark=mark)


def _wrap_legend(legend: Spec, labels: list[str], width: float) -> Spec:
    """Return the specification `legend`, which has `labels`, wrapped to `width` points."""
    label_width = width - _LEGEND_SYMBOL_WIDTH
    wrapped = [_wrap_text(label, label_width).split("\n") for label in labels]
    widths = [max(map(len, lines)) * _CHARACTER_WIDTH + _LEGEND_SYMBOL_WIDTH for lines in wrapped]
    column_count = next(
        count
        for count in range(len(labels), 0, -1)
        if count == 1 or sum(max(widths[start::count]) for start in range(count)) <= width
    )
    title = legend["title"] and _wrap_text(legend["title"], width).split("\n")
    return legend | {
        "title": title,
        "columns": column_count,
        "labelExpr": f"{json.dumps(wrapped)}[datum.index]",
    }


def _wrap_text(text: str, width: float) -> str:
    max_length = int(width / _CHARACTER_WIDTH)
    lines = escape_control_characters(text).split("\n")
    return "\n".join(textwrap.fill(line, max(max_length, _MIN_LINE_LENGTH)) for line in lines)


def _measure_width(chart: Chart) -> int:
    return int(re.findall(r'<svg[^>]* width="(\d+)', render_svg(chart))[0])
