"""The legend that explains each type of mark, beside the legend of colours."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from scaling.report.charts.theme import TEXT_COLOR, interpolate_colors

# Filled SVG paths in the square from -1 to 1, which both Vega and the page can draw.
_LINE = "M-1,-.14h2v.28h-2Z"
_DASHED_LINE = "M-1,-.14h.8v.28h-.8ZM.2,-.14h.8v.28h-.8Z"
_DOTTED_LINE = "M-1,-.1h.3v.2h-.3ZM-.15,-.1h.3v.2h-.3ZM.7,-.1h.3v.2h-.3Z"
_VERTICAL_LINE = "M-.1,-1h.2v2h-.2Z"
_BAND = "M-1,-.7h2v1.4h-2Z"
_OUTLINE = "M-1,-.7h2v1.4h-2ZM-.75,-.45v.9h1.5v-.9Z"
_POINT_SHAPES = {
    "circle": "M-.55,0a.55,.55 0 1 0 1.1,0a.55,.55 0 1 0 -1.1,0Z",
    "square": "M-.5,-.5h1v1h-1Z",
    "diamond": "M0,-.7L.7,0L0,.7L-.7,0Z",
    "triangle-up": "M0,-.6L.65,.55H-.65Z",
    "stroke": "M-.6,-.1h1.2v.2h-1.2Z",
}
POINT_SHAPES = ("circle", "square", "triangle-up", "diamond")


@dataclass(frozen=True)
class MarkKey:
    """One legend entry: a symbol, as an SVG path, and its meaning."""

    label: str
    path: str
    color: str

    @classmethod
    def from_mark(cls, label: str, mark: Mapping[str, Any], encoding: Mapping[str, Any]) -> MarkKey:
        """Return the entry that resembles `mark`. A mark that is coloured by series is black."""
        match mark:
            case {"type": "circle" | "point"}:
                path = _POINT_SHAPES[mark.get("shape", "circle")]
            case {"filled": False}:
                path = _OUTLINE
            case {"type": "area" | "rect"}:
                path = _BAND
            case {"strokeDash": [dash_length, gap_length]}:
                path = _DASHED_LINE if dash_length > gap_length else _DOTTED_LINE
            case {"type": "rule"} if "x" in encoding:
                path = _VERTICAL_LINE
            case _:
                path = _LINE
        background_to_mark = "#ffffff", mark.get("color", TEXT_COLOR)
        (color,) = interpolate_colors(background_to_mark, [mark.get("fillOpacity", 1)])
        return cls(label, path, color)


def encode_keys(keys: Sequence[MarkKey]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the mark and the encoding of a layer without rows whose legend shows `keys`.

    The legend is that of `opacity`, which no chart encodes. Its symbols inherit from the mark.
    """

    def look_up(attribute: str) -> dict[str, str]:
        return {"expr": f"{json.dumps([getattr(key, attribute) for key in keys])}[datum.index]"}

    mark = {"type": "circle", "color": look_up("color")}
    opacity = {
        "field": "key",
        "type": "nominal",
        "scale": {"domain": [key.label for key in keys], "range": [1, 1]},
        "legend": {"title": None, "symbolType": look_up("path"), "symbolStrokeWidth": 0},
    }
    return mark, {"opacity": opacity}
