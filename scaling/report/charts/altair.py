"""Converts charts to Altair objects, which users can restyle and compose."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import altair as alt
from altair.utils.schemapi import debug_mode

from scaling.report.charts.chart import Chart, Layer, Spec
from scaling.report.charts.export import render_svg
from scaling.report.charts.presets import apply_preset
from scaling.report.charts.theme import CONFIG, merge_configs

type AltairChart = alt.LayerChart | alt.ConcatChart

_CONCAT_KEYS = ("concat", "hconcat", "vconcat")
_INDEPENDENT_LEGENDS: Spec = {"color": "independent", "opacity": "independent"}


def apply_theme[C: alt.TopLevelMixin](chart: C) -> C:
    """Return a copy of `chart` with the report's theme.

    A notebook displays the copy as SVG, whereas Altair's default renderer needs the network.
    """
    return _add_mixin(chart, CONFIG)


def wrap_for_altair[**P](plot: Callable[P, Chart]) -> Callable[P, AltairChart]:
    """Return a function with the arguments of `plot` that returns a themed Altair chart."""

    @wraps(plot)
    def plot_with_altair(*args: P.args, **kwargs: P.kwargs) -> AltairChart:
        return convert_to_altair(apply_preset(plot(*args, **kwargs)))

    return plot_with_altair


def convert_to_altair(chart: Chart) -> AltairChart:
    with debug_mode(False):  # Debug mode validates every object against the whole schema.
        panels = [
            alt.LayerChart(
                layer=list(map(_convert_layer, panel.layers)), **panel.title_spec, **chart.size_spec
            )
            for panel in chart.list_export_panels()
        ]
        converted = alt.ConcatChart(concat=panels) if len(panels) > 1 else panels[0]
        for name, value in chart.top_level_spec.items():
            converted[name] = value
        return _add_mixin(converted, chart.config)


class _ThemedMixin:
    """Overrides of Altair's methods for themed charts. Altair's copies keep the subclass."""

    def properties(self, **changes: Any) -> Any:
        """Set top-level properties. `width` and `height` apply to each concatenated panel."""
        concat_key = next((key for key in _CONCAT_KEYS if key in vars(self)["_kwds"]), None)
        panel_size = {}
        if concat_key:
            panel_size = {key: changes.pop(key) for key in ("width", "height") if key in changes}
        chart = super().properties(**changes)  # type: ignore[misc]
        if panel_size:
            chart[concat_key] = [panel.properties(**panel_size) for panel in chart[concat_key]]
        return chart

    def configure(self: Any, **changes: Any) -> Any:
        """Change these settings and keep the rest of the theme, which Altair would discard."""
        changes = alt.Config(**changes).to_dict(validate=False)
        return _add_mixin(self, merge_configs(_get_config(self), changes))

    def __or__(self, other: Any) -> Any:
        chart = alt.hconcat(_remove_config(self), _remove_config(other))
        return _add_mixin(chart.resolve_scale(**_INDEPENDENT_LEGENDS), _get_config(self))

    def __and__(self, other: Any) -> Any:
        chart = alt.vconcat(_remove_config(self), _remove_config(other))
        return _add_mixin(chart.resolve_scale(**_INDEPENDENT_LEGENDS), _get_config(self))

    def __add__(self, other: Any) -> Any:
        chart = alt.layer(_remove_config(self), _remove_config(other))
        return _add_mixin(chart, _get_config(self))

    def __reduce__(self) -> tuple[Any, ...]:
        altair_class = type(self).__bases__[1]
        return _add_mixin, (_copy_with_class(self, altair_class), _get_config(self))

    def _repr_mimebundle_(self: Any, *_: object, **__: object) -> dict[str, str]:
        return {"image/svg+xml": render_svg(self)}


def _add_mixin[C: alt.TopLevelMixin](chart: C, config: Spec) -> C:
    themed_class = _get_themed_class(type(chart))  # type: ignore[arg-type]
    themed_chart: C = _copy_with_class(chart, themed_class)
    themed_chart.config = alt.Config(**config)
    return themed_chart


def _get_config(chart: Any) -> Spec:
    return dict(chart.config.to_dict(validate=False))


@cache
def _get_themed_class(chart_class: type) -> type:
    if issubclass(chart_class, _ThemedMixin):
        return chart_class
    return type(chart_class.__name__, (_ThemedMixin, chart_class), {})


def _copy_with_class(chart: Any, chart_class: type) -> Any:
    copy = chart.copy(deep=False)
    object.__setattr__(copy, "__class__", chart_class)
    return copy


def _remove_config(chart: Any) -> Any:
    """Return a copy without `config`, because Altair refuses to compose charts that have one."""
    copy = chart.copy(deep=False)
    copy.config = alt.Undefined
    return copy


def _convert_layer(layer: Layer) -> alt.Chart:
    return alt.Chart(
        layer.data, mark=alt.MarkDef(**layer.mark), encoding=alt.FacetedEncoding(**layer.encoding)
    )
