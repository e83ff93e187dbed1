"""Vega-Lite specifications for the page, where each panel is a responsive chart of its own."""

from dataclasses import asdict, replace

from scaling.report.charts.chart import Chart, Layer, Panel, Spec
from scaling.report.charts.theme import CATEGORICAL, CONFIG, GUIDE_COLOR

LIVE_CONFIG = CONFIG | {"background": None, "padding": 6}

_IS_SELECTED = "!selectedSeries || datum.series === selectedSeries"
_RESPONSIVE_WIDTH = {"width": "container", "autosize": {"type": "fit-x", "contains": "padding"}}


def build_live_panel(chart: Chart, panel: Panel) -> Spec:
    """Return the `spec` and `readouts` of `panel`. The page adds titles and legends as HTML."""
    spec = {
        "layer": [_adapt_layer(layer, bool(panel.readouts)).to_dict() for layer in panel.layers],
        "params": [{"name": "selectedSeries", "value": None}],
        "height": chart.size_spec["height"],
        **_RESPONSIVE_WIDTH,
    }
    return {"spec": spec, "readouts": list(map(asdict, panel.readouts))}


def build_explorer_specs() -> dict[str, Spec]:
    """Return the explorer's charts. The page supplies their data, with one point `isSelected`."""
    by_size = {
        "field": "rows",
        "type": "quantitative",
        "title": "Training rows",
        "scale": {"type": "log", "nice": False},
        "axis": {"format": "~s", "tickCount": 4},
    }
    by_operating_point = {
        "field": "level",
        "type": "ordinal",
        "title": "Operating point",
        "sort": None,
        "scale": {"type": "point"},
        "axis": {"labelAngle": 0, "labelOverlap": "greedy"},
    }
    return {
        "size": _build_explorer_spec(by_size),
        "point": _build_explorer_spec(by_operating_point),
    }


def _adapt_layer(layer: Layer, has_readouts: bool) -> Layer:
    """Remove the legend, fade unselected series, and drop line tooltips if readouts exist."""
    encoding = dict(layer.encoding)
    if "color" in encoding:
        encoding["color"] = encoding["color"] | {"legend": None}
    if encoding.get("color", {}).get("field") == "series":
        selected = {"test": _IS_SELECTED, "value": layer.mark.get("opacity", 1)}
        encoding["opacity"] = {"condition": selected, "value": 0.1}
    if has_readouts and layer.mark["type"] == "line":
        encoding.pop("tooltip", None)
    return replace(layer, encoding=encoding)


def _build_explorer_spec(x: Spec) -> Spec:
    def encode_y(field: str) -> Spec:
        scale = {"zero": False}
        axis = {"tickCount": 5, "format": "~g"}
        return {"field": field, "type": "quantitative", "title": None, "scale": scale, "axis": axis}

    titles = {"estimate": "Forecast", "low": "Low", "high": "High", "current": "Current"}
    tooltip = [{"field": "rows", "title": "Rows", "format": ","}]
    tooltip += [{"field": name, "title": title, "format": ".4~g"} for name, title in titles.items()]
    point_encoding = {
        "y": encode_y("estimate"),
        "size": {"condition": {"test": "datum.isSelected", "value": 130}, "value": 16},
        "color": {
            "condition": {"test": "datum.isSelected", "value": CATEGORICAL[1]},
            "value": CATEGORICAL[0],
        },
        "tooltip": tooltip,
    }
    dotted_line = {"type": "line", "color": GUIDE_COLOR, "strokeDash": [2, 3], "strokeWidth": 1.25}
    band_encoding = {"y": encode_y("low"), "y2": {"field": "high"}}
    layers = [
        {"mark": {"type": "area", "opacity": 0.18}, "encoding": band_encoding},
        {"mark": dotted_line, "encoding": {"y": encode_y("current")}},
        {"mark": "line", "encoding": {"y": encode_y("estimate")}},
        {"mark": {"type": "circle", "opacity": 1}, "encoding": point_encoding},
    ]
    spec = {"data": {"name": "points"}, "encoding": {"x": x}, "layer": layers, "height": 200}
    return spec | _RESPONSIVE_WIDTH
