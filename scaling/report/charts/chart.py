"""The chart model: panels of layers with a shared legend, serialisable to Vega-Lite.

Building Altair objects takes longer than rendering them, so the report uses this model instead.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from scaling.laws.formatting import NumberFormat
from scaling.report.charts.keys import MarkKey, encode_keys
from scaling.report.charts.theme import CONFIG, Palette, sample_palette

type Spec = dict[str, Any]
"""A fragment of a Vega-Lite specification."""
type Size = tuple[int, int] | Literal["column", "page"]
"""The width and height of each panel's plotting area in pixels, or a preset for a paper."""

_LEGEND_CHANNELS = ("color", "opacity")


@dataclass(frozen=True)
class Legend:
    """The colour of each series. A layer names its series in the column `series`."""

    title: str | None
    colors: dict[str, str]

    @classmethod
    def from_series(
        cls,
        title: str | None,
        series: Iterable[object],
        palette: Palette = "categorical",
        fixed_colors: Mapping[str, str] | None = None,
    ) -> Legend:
        """Colour `series` from `palette` in order of appearance, except those in `fixed_colors`."""
        fixed_colors = fixed_colors or {}
        names = list(dict.fromkeys(map(str, series)))
        unassigned = [name for name in names if name not in fixed_colors]
        colors = dict(zip(unassigned, sample_palette(len(unassigned), palette), strict=True))
        colors.update(fixed_colors)
        return cls(title, {name: colors[name] for name in names})

    def select_series(self, series: Iterable[str]) -> Legend:
        """Return a legend of only `series`, which keep their colours."""
        return Legend(self.title, {name: self.colors[name] for name in series})

    @property
    def is_visible(self) -> bool:
        return len(self.colors) > 1 or self.title is not None

    @property
    def channel(self) -> Spec:
        """The `color` encoding of a layer."""
        scale = {"domain": list(self.colors), "range": list(self.colors.values())}
        legend = {"title": self.title, "symbolOpacity": 1} if self.is_visible else None
        return {"field": "series", "type": "nominal", "scale": scale, "legend": legend}


@dataclass(frozen=True)
class Layer:
    """One Vega-Lite mark with its data and encoding. `label` explains the mark in the legend."""

    data: pd.DataFrame
    mark: Spec
    encoding: Spec
    label: str = ""
    is_screen_only: bool = False

    def to_dict(self) -> Spec:
        """Serialise the layer with only its encoded columns, to six significant digits."""
        channels = [*self.encoding.values(), *self.encoding.get("tooltip", ())]
        names = dict.fromkeys(channel["field"] for channel in channels if "field" in channel)
        columns = [_to_json_values(self.data[name]) for name in names]
        values = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
        return {"data": {"values": values}, "mark": self.mark, "encoding": self.encoding}


@dataclass(frozen=True)
class Readout:
    """The values that the page shows when the pointer is nearest to `position` on `channel`.

    Each of `rows` is a series and its formatted value.
    """

    channel: str
    position: float
    title: str
    rows: list[tuple[str, str]]


@dataclass(frozen=True)
class Panel:
    """Layers on one pair of axes. `legend` is set only if the chart has no shared legend."""

    layers: list[Layer]
    title: str = ""
    subtitle: str = ""
    legend: Legend | None = None
    readouts: Sequence[Readout] = ()

    @property
    def title_spec(self) -> Spec:
        if not self.title:
            return {}
        subtitle = {"subtitle": _split_lines(self.subtitle)} if self.subtitle else {}
        return {"title": {"text": _split_lines(self.title), "frame": "group"} | subtitle}


@dataclass(frozen=True)
class Chart:
    """A grid of panels of equal size. `presets.apply_preset` resolves a `size` that is a name."""

    panels: list[Panel]
    size: Size
    legend: Legend | None = None
    _: KW_ONLY
    title: str = ""
    column_count: int | None = None
    min_character_count: int = 0
    """The number of characters that must fit across a panel."""
    config: Spec = field(default_factory=lambda: CONFIG)
    restyle_legend: Callable[[Spec, list[str]], Spec | None] = lambda legend, _: legend
    """Maps a legend's specification and its labels to the one to draw, or to None to hide it."""

    @property
    def keys(self) -> list[MarkKey]:
        """The legend entry of each labelled mark that is drawn."""
        layers = (layer for panel in self.panels for layer in panel.layers)
        keys = {
            layer.label: MarkKey.from_mark(layer.label, layer.mark, layer.encoding)
            for layer in layers
            if layer.label and len(layer.data)
        }
        return list(keys.values())

    @property
    def size_spec(self) -> Spec:
        assert not isinstance(self.size, str)
        return {"width": self.size[0], "height": self.size[1]}

    @property
    def top_level_spec(self) -> Spec:
        """The properties outside the panels: the title, the grid and the scale resolution."""
        spec: Spec = {"title": _split_lines(self.title)} if self.title else {}
        if len(self.panels) > 1:
            spec["columns"] = self.column_count or (2 if len(self.panels) == 4 else 3)
            spec["resolve"] = {"scale": {"color": "shared" if self.legend else "independent"}}
        return spec

    def list_export_panels(self) -> list[Panel]:
        """Return the panels with styled legends, and with an empty layer that carries `keys`."""
        first, *others = self.panels
        if keys := self.keys:
            key_layer = Layer(pd.DataFrame({"key": []}, dtype=str), *encode_keys(keys))
            first = replace(first, layers=[*first.layers, key_layer])
        return [
            replace(panel, layers=list(map(self._style_legends, panel.layers)))
            for panel in (first, *others)
        ]

    def to_dict(self) -> Spec:
        """Return the complete Vega-Lite specification."""
        panels = [
            {"layer": list(map(Layer.to_dict, panel.layers))} | panel.title_spec | self.size_spec
            for panel in self.list_export_panels()
        ]
        spec = {"concat": panels} if len(panels) > 1 else panels[0]
        return spec | self.top_level_spec | {"config": self.config}

    def _style_legends(self, layer: Layer) -> Layer:
        encoding = dict(layer.encoding)
        for name in _LEGEND_CHANNELS:
            if legend := encoding.get(name, {}).get("legend"):
                restyled = self.restyle_legend(legend, encoding[name]["scale"]["domain"])
                encoding[name] = encoding[name] | {"legend": restyled}
        return replace(layer, encoding=encoding)


def build_layer(
    data: pd.DataFrame, mark: str, style: Spec | None = None, label: str = "", /, **encoding: Any
) -> Layer:
    """Return a layer of the type `mark`, with the properties `style` and the legend `label`."""
    return Layer(data, {"type": mark} | (style or {}), encoding, label)


def build_tooltip(*fields: tuple[str, str, str | None]) -> list[Spec]:
    """Return a `tooltip` encoding. Each field is (column, title, d3 format or None for text).

    Vega-Lite compiles titles into expressions, so a title must not contain a user's text.
    """
    channels = []
    for column, title, number_format in fields:
        channel = {"field": column, "title": title, "type": "nominal"}
        if number_format:
            channel |= {"type": "quantitative", "format": number_format}
        channels.append(channel)
    return channels


def format_metric_value(value: float) -> str:
    """Format a metric's value for a readout: to four decimals, or more digits near 0 and 1."""
    return NumberFormat(
        NumberFormat.for_values(value, is_rate=value <= 1).decimals + 1
    ).format_value(value)


def subsample_evenly[T](items: Sequence[T], max_count: int) -> list[T]:
    """Return at most `max_count` evenly spaced `items`, including the first and the last."""
    if not len(items):
        return []
    indices = np.unique(np.linspace(0, len(items) - 1, max_count).round().astype(int))
    return [items[index] for index in indices]


def _split_lines(text: str) -> str | list[str]:
    return text.split("\n") if "\n" in text else text


def _to_json_values(column: pd.Series[Any]) -> list[Any]:
    if column.dtype.kind != "f":
        return column.tolist()
    return [float(f"{value:.6g}") if np.isfinite(value) else None for value in column.tolist()]
