import numpy as np
import pandas as pd
import pytest

from scaling.core.errors import ParameterError
from scaling.report.charts import export, views
from scaling.report.charts.axes import Axis
from scaling.report.charts.chart import Chart, Legend

NAME = "<b>a & b</b>"
TABLE = pd.DataFrame({"series": NAME, "tpr": [0, 0.2, 0.8, 1], "tnr": [1, 0.99, 0.6, 0]})


def get_line_vertices(view):
    (panel,) = views.build_roc_panels(TABLE, view, Legend.from_series(None, [NAME]))
    return panel.layers[-1].data


def test_line_is_clipped_at_the_axis_bounds():
    expected = [[0.5, 0.795], [0.8, 0.6], [0.8 + 0.2 / 6, 0.5]]
    np.testing.assert_allclose(get_line_vertices("top-right")[["tpr", "tnr"]], expected, atol=1e-6)


def test_fpr_view_plots_false_positive_rates():
    np.testing.assert_allclose(get_line_vertices("fpr")["tnr"], [0, 0.01, 0.4, 1])


@pytest.mark.parametrize("view", ["fpr", "logit", "whole"])
def test_tooltip_has_the_rates_in_any_view(view):
    assert np.isclose(get_line_vertices(view)[["TPR", "TNR"]], [0.8, 0.6]).all(axis=1).any()


@pytest.mark.parametrize(
    ("metric", "point"), [("TPR@99%TNR", (0.2, 0.99)), ("TNR@99%TPR", (0.99, 0.03))]
)
def test_zoomed_view_contains_its_operating_point(metric, point):
    vertices = get_line_vertices(metric)
    assert np.interp(point[0], vertices["TPR"], vertices["TNR"]) == pytest.approx(point[1])
    assert np.ptp(vertices["TPR"]) <= 0.11


def test_ticks_are_rates_and_labels_are_escaped():
    banded = TABLE.assign(low=TABLE["tnr"] ** 2, high=TABLE["tnr"] ** 0.5)
    others = [TABLE.assign(series=1000, style=style) for style in ("dashed", "dots", "halo")]
    table = pd.concat([banded, *others])
    legend = Legend.from_series("Size", table["series"])
    svg = export.render_svg(
        Chart(views.build_roc_panels(table, list(views.VIEW_TITLES), legend), (260, 260), legend)
    )
    for text in (">99%<", ">Size<", ">1000<", "&lt;b&gt;a &amp; b"):
        assert text in svg
    assert "undefined" not in svg


def test_logit_axis_ends_on_round_rates():
    axis = Axis.fit_logit("TNR", [0.0, 0.62, 0.9992, 1.0])
    assert (axis.low, axis.high) == (0.5, 0.9999)
    single = Axis.fit_logit("TNR", [0.9])
    assert single.low <= 0.9 <= single.high
    assert single.low < single.high


@pytest.mark.parametrize("view", ["corner", "AUC"])
def test_unknown_view_raises(view):
    with pytest.raises(ParameterError, match=view):
        get_line_vertices(view)
