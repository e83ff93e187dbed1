import pickle
import re

import altair as alt
import pytest

from scaling import charts
from scaling.roc import Curve

CURVE = Curve([0.5, 0.8, 0.95], [0.95, 0.8, 0.5])


def render_svg(chart):
    return chart._repr_mimebundle_(include=None)["image/svg+xml"]


def measure_width(chart):
    return float(re.search(r'<svg[^>]* width="([\d.]+)"', render_svg(chart))[1])


def test_theme_applies_to_a_copy_that_displays_as_svg():
    plain_chart = alt.Chart(alt.Data(values=[{"x": 1}])).mark_point().encode(x="x:Q")
    themed_chart = charts.themed(plain_chart)
    assert themed_chart.to_dict()["config"]["background"] == "white"
    assert "background" not in plain_chart.to_dict()["config"]
    assert render_svg(themed_chart).startswith("<svg")


@pytest.mark.parametrize(("plot", "panel_count"), [(charts.roc, 1), (charts.roc_views, 3)])
def test_properties_resize_every_panel_of_a_copy(plot, panel_count):
    chart = plot(CURVE, size=(200, 200))
    changed = chart.properties(width=300, title="Mine")
    assert measure_width(changed) - measure_width(chart) == pytest.approx(100 * panel_count, abs=5)
    assert ">Mine<" in render_svg(changed)
    assert ">Mine<" not in render_svg(chart)
    assert measure_width(changed) == measure_width(
        plot(CURVE, size=(300, 200)).properties(title="Mine")
    )


def test_chart_can_be_configured_composed_and_pickled():
    chart = charts.roc(CURVE)
    assert 'font-size="21px"' in render_svg(chart.configure_axis(labelFontSize=21))
    assert measure_width(pickle.loads(pickle.dumps(chart))) == measure_width(chart)
    assert measure_width(chart | chart) > 1.8 * measure_width(chart)
    assert measure_width(chart & chart) == pytest.approx(measure_width(chart), abs=5)
