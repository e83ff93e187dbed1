import numpy as np
import pytest

from scaling import charts
from scaling.core.errors import ParameterError
from scaling.report.charts import export
from scaling.roc import Curve, compare, roc_curve

LABELS = np.arange(200) < 60
SCORES = np.random.default_rng(0).normal(size=200) + 2 * LABELS
MODELS = compare(LABELS, {"net v1.2": SCORES, "rule": SCORES > 1})


def render_checked_svg(chart):
    svg = export.render_svg(chart)
    assert "NaN" not in svg
    return svg


@pytest.mark.parametrize("chart", [charts.roc, charts.roc_views])
def test_chart_has_bands_dots_hull_and_optimum(chart):
    svg = render_checked_svg(chart(MODELS, hull=True, best=MODELS.hull.best(cost_fn=3)))
    for part in ("net v1.2", "Convex hull", "Iso-cost", "mark-area", "mark-symbol role-mark"):
        assert part in svg


def test_level_none_omits_bands():
    assert "mark-area" not in render_checked_svg(charts.roc(MODELS, level=None))


def test_precision_steps_sum_to_average_precision():
    curve = MODELS.curves["net v1.2"].at_prevalence(0.05)
    chart = charts.precision_recall({"net": curve, "forecast": curve.thinned()})
    steps = chart.layer[1].data
    area = steps.loc[steps["series"].str.startswith("net"), "precision"].mean()
    assert area == pytest.approx(curve.metric("AP"), abs=0.005)
    assert "prevalence of 5%" in render_checked_svg(chart)


def test_distributions_mark_the_threshold():
    assert "Threshold 0.5: TPR" in render_checked_svg(charts.score_distributions(MODELS, 0.5))
    with pytest.raises(ParameterError, match="Model"):
        charts.score_distributions(Curve([0.8], [0.8]))


@pytest.mark.parametrize("scores", [[1, 1, 1, 1], [np.inf, 3, 1, -np.inf], [0, 1, 2, 3]])
def test_degenerate_curves_render(scores):
    curve = roc_curve([1, 1, 0, 0], scores)
    for chart in (
        charts.roc_views,
        charts.precision_recall,
        charts.score_distributions,
    ):
        assert "role-axis" in render_checked_svg(chart(curve))
