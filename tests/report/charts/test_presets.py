import re
from xml.etree import ElementTree

import pytest

from scaling import charts
from scaling.core.errors import ParameterError
from scaling.report.charts import backtests, curves, forecast_curves, laws, maps
from scaling.report.charts.export import render_svg

LONG_NAME = 'A "quoted" name with $5 & \\ that is far too long for one line of a narrow column'


def list_texts(svg):
    return list(ElementTree.fromstring(svg).iterfind(".//{*}text"))


@pytest.mark.parametrize(
    ("preset", "width", "metrics"), [("column", 234, "AUC"), ("page", 486, None)]
)
def test_figure_fits_its_preset_with_complete_text_of_at_least_7_points(
    grid, two_arm_study, preset, width, metrics
):
    chart = charts.law({LONG_NAME: grid, "Other": two_arm_study}, metrics, size=preset)
    svg = render_svg(chart)
    assert 0.9 * width <= float(ElementTree.fromstring(svg).get("width")) <= width
    assert min(float(text.get("font-size").removesuffix("px")) for text in list_texts(svg)) >= 7
    texts = [" ".join(text.itertext()) for text in list_texts(svg)]
    assert {LONG_NAME, "Other", "Measured", "Law", "90% interval"} <= set(texts)


def test_presets_are_valid_and_omit_the_line_at_the_current_size(grid):
    printed = charts.law(grid, "AUC", size="column")
    printed.to_dict(validate=True)
    assert "mark-rule role-mark" not in render_svg(printed)
    assert "mark-rule role-mark" in render_svg(charts.law(grid, "AUC"))


def test_configure_keeps_the_preset(grid):
    svg = render_svg(charts.law(grid, "AUC", size="column").configure(font="serif"))
    assert set(re.findall(r'font-family="(.*?)"', svg)) == {"serif"}
    assert set(re.findall(r'font-size="(.*?)"', svg)) == {"8px", "9px"}


@pytest.mark.parametrize(
    "plot",
    [
        laws.plot_laws,
        backtests.plot_predicted_against_observed,
        forecast_curves.plot_backtest_curve,
        curves.plot_curves_by_arm,
        curves.plot_curve_differences,
        maps.plot_heat_maps,
    ],
)
def test_every_mark_has_a_legend_entry(grid, plot):
    chart = plot(grid, metrics="TNR@99%TPR")
    labels = {key.label for key in chart.keys}
    for layer in (layer for panel in chart.panels for layer in panel.layers if len(layer.data)):
        is_heat_map_tile = layer.encoding.get("color", {}).get("field") == "value"
        assert layer.label in labels or layer.mark["type"] == "text" or is_heat_map_tile
    assert len({(key.path, key.color) for key in chart.keys}) == len(labels)


def test_unknown_preset_raises(grid):
    with pytest.raises(ParameterError, match="poster"):
        charts.law(grid, "AUC", size="poster")
