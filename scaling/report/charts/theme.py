"""Colour-blind-safe palettes and the Vega-Lite configuration that all charts share."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

type Palette = Literal["categorical", "sequential", "diverging"]

TEXT_COLOR = "#1f2328"
GUIDE_COLOR = "#6a737d"
HIGHLIGHT_COLOR = "#f0e442"
GRID_COLOR = "#e6e8eb"

# Okabe and Ito's colours, without the yellow, which has low contrast on white, then three of Tol's.
CATEGORICAL = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#000000",
    "#882255",
    "#999933",
    "#332288",
)
# Viridis from light to dark, so that more data is darker, again without the yellow.
SEQUENTIAL = ("#a0da39", "#4ac16d", "#1fa187", "#277f8e", "#365c8d", "#46327e", "#440154")
# Light enough for black numbers at a contrast of 4.5:1, also when the dark page inverts both.
HEAT_MAP = ("#f7fbff", "#74b3db")
# The midpoint is a dark grey, because it colours the line of balanced classes.
DIVERGING = ("#08519c", "#56b4e9", "#6a737d", "#e69f00", "#b33c00")

_LABEL_STYLE = {
    "labelColor": TEXT_COLOR,
    "labelFontSize": 11,
    "titleColor": TEXT_COLOR,
    "titleFontSize": 12,
}
CONFIG: dict[str, Any] = {
    # ARIA attributes on each mark double the size of an SVG. The page labels whole charts instead.
    "aria": False,
    "background": "white",
    "font": "Liberation Sans, Helvetica, Arial, sans-serif",
    "padding": 10,
    "view": {"stroke": None, "continuousWidth": 320, "continuousHeight": 260},
    "axis": _LABEL_STYLE
    | {
        "domainColor": GUIDE_COLOR,
        "tickColor": GUIDE_COLOR,
        "gridColor": GRID_COLOR,
        "titleFontWeight": "normal",
        "titlePadding": 8,
    },
    "axisX": {"labelFlush": False},
    "axisY": {"labelFlush": 5},  # A label above the plot would misalign the titles of panels.
    "legend": _LABEL_STYLE | {"labelLimit": 280, "titleLimit": 280, "symbolStrokeWidth": 2.5},
    "header": _LABEL_STYLE,
    "title": {"anchor": "start", "color": TEXT_COLOR, "fontSize": 13, "subtitleColor": GUIDE_COLOR},
    "concat": {"spacing": 28},
    "line": {"strokeWidth": 1.75, "strokeJoin": "round"},
    "mark": {"color": CATEGORICAL[0]},
    "text": {"color": TEXT_COLOR, "fontSize": 11},
    "range": {
        "category": list(CATEGORICAL),
        "ordinal": list(SEQUENTIAL),
        "ramp": list(SEQUENTIAL),
        "heatmap": list(SEQUENTIAL),
        "diverging": list(DIVERGING),
    },
}
GUIDE_STYLE = {"color": GUIDE_COLOR, "strokeWidth": 0.75, "strokeDash": [2, 3]}


def merge_configs(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return the Vega-Lite configuration `base`, with `overrides` applied recursively."""
    merged = dict(base)
    for key, value in overrides.items():
        is_section = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = merge_configs(base[key], value) if is_section else value
    return merged


def sample_palette(count: int, palette: Palette = "categorical") -> list[str]:
    """Return `count` distinct colours as "#rrggbb".

    More than ten categorical colours are interpolated along the sequential palette.
    """
    if palette == "categorical" and count <= len(CATEGORICAL):
        return list(CATEGORICAL[:count])
    stops = DIVERGING if palette == "diverging" else SEQUENTIAL
    return interpolate_colors(stops, np.linspace(0, 1, count) if count > 1 else [0.5])


def interpolate_colors(stops: Sequence[str], fractions: ArrayLike) -> list[str]:
    """Return the colour at each of `fractions`, in [0, 1], along the evenly spaced `stops`."""
    channels = np.array([list(bytes.fromhex(stop[1:])) for stop in stops]).T
    stop_fractions = np.linspace(0, 1, len(stops))
    positions = np.asarray(fractions, dtype=float)
    mixed = np.array([np.interp(positions, stop_fractions, channel) for channel in channels])
    return ["#" + bytes(map(round, color)).hex() for color in mixed.T]
