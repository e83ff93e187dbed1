"""The charts of a study, against the values that they should show."""

import numpy as np
import pandas as pd
import pytest

from scaling import charts
from scaling.analysis.recorded_forecasts import build_forecast
from scaling.core.errors import ParameterError
from scaling.core.types import ClassCounts
from scaling.report.charts import export, maps
from scaling.report.charts.backtests import plot_predicted_against_observed
from scaling.report.charts.curves import plot_curves_by_size
from scaling.report.charts.forecast_curves import plot_backtest_curve, plot_recorded_curve


def get_layer_data(panel, mark):
    return pd.concat(layer.data for layer in panel.layer if layer.mark.type == mark)


def list_forecast_points(chart):
    return pd.concat(layer.data for layer in chart.panels[0].layers if "tooltip" in layer.encoding)


@pytest.mark.parametrize(
    "plot",
    [
        charts.law,
        charts.heat_maps,
        charts.predicted_against_observed,
        lambda study, **options: charts.curves_by_size(study, view="logit", **options),
        lambda study, **options: charts.curves_by_balance(study, view="fpr", **options),
        lambda study, **options: charts.curves_by_arm(study, arms=["better"], view="F1", **options),
        lambda study, **options: charts.forecast_curve(study, 900, 900, view="whole", **options),
    ],
)
def test_each_chart_is_valid_and_takes_its_metrics_and_size(grid, plot):
    chart = plot(grid, metrics=["recall@5%FPR"], size=(333, 222))
    specification = chart.to_dict(validate=True)
    assert (specification["width"], specification["height"]) == (333, 222)
    assert "NaN" not in export.render_svg(chart)


def test_heat_map_and_backtests_show_the_same_measured_values(grid):
    metric = "TNR@99%TPR"
    expected = grid.filter_arm(grid.cells).set_index(["n_pos", "n_neg"])[metric]
    tiles = get_layer_data(charts.heat_maps(grid, metric), "text")
    assert sorted(tiles["value"]) == pytest.approx(sorted(expected), abs=1e-9)
    points = list_forecast_points(plot_predicted_against_observed(grid, metric))
    observed = points.set_index(["n_pos", "n_neg"])["observed"]
    assert observed.tolist() == pytest.approx(expected[observed.index].tolist(), abs=1e-9)


def test_every_held_out_cell_of_every_study_is_drawn(grid, two_arm_study):
    studies = {"first": grid, "second": two_arm_study}
    points = list_forecast_points(plot_predicted_against_observed(studies, "AUC"))
    assert points["holdout"].nunique() > 2
    for name, study in studies.items():
        expected = study.law("AUC").backtests.points["estimate"]
        assert sorted(points.loc[points["series"] == name, "estimate"]) == sorted(expected)


@pytest.mark.parametrize("view", ["whole", "logit", "fpr"])
def test_readouts_give_every_series_at_every_standard_rate(grid, view):
    (panel,) = plot_curves_by_size(grid, 0.5, view=view).panels
    cells = grid.filter_arm(grid.cells).query("n_pos == n_neg")
    readouts = {readout.title: dict(readout.rows) for readout in panel.readouts}
    assert readouts.keys() == {name for name in grid.metrics if "@" in name}
    for metric, texts in readouts.items():
        assert list(texts) == ["100", "200", "400", "800", "1,600"]
        assert list(map(float, texts.values())) == pytest.approx(list(cells[metric]), abs=5.1e-5)


@pytest.mark.parametrize(
    ("cell", "expected"), [((1_000, 1_000), "800 + 800"), ((3_200, 12_800), "320 + 1,280")]
)
def test_forecast_is_drawn_over_the_nearest_cell(grid, cell, expected):
    chart = plot_recorded_curve(grid, build_forecast(grid, ClassCounts(*cell), metrics=["AUC"]))
    assert next(iter(chart.legend.colors)) == f"{expected}, measured"


def test_forecast_of_another_arm_names_it(two_arm_study):
    forecast = build_forecast(two_arm_study, ClassCounts(2_000, 2_000), "wide", ["AUC"])
    labels = plot_recorded_curve(two_arm_study, forecast, "whole").legend.colors
    assert list(labels) == ["wide, 800 + 800, measured", "wide, 2,000 + 2,000, forecast"]


def test_backtest_curve_overlays_each_studys_largest_cell(grid, two_arm_study):
    chart = plot_backtest_curve({"a": grid, "b": two_arm_study}, view="whole")
    assert list(chart.legend.colors) == [
        f"{name}: 800 + 800, {kind}" for name in "ab" for kind in ("measured", "forecast")
    ]


@pytest.mark.parametrize(("panel_index", "name"), [(0, "TNR@{}%TPR"), (1, "TPR@{}%TNR")])
def test_difference_matches_the_exact_curves(grid, panel_index, name):
    line = get_layer_data(
        charts.curve_differences(grid, [(50, 50), (800, 800)]).concat[panel_index], "line"
    )
    for level, gain in line[["level", "gain"]].to_numpy()[:30:7]:
        metric = name.format(round(100 * level, 4))
        exact = [grid.curve(n, n, seed).metric(metric) for n in (50, 800) for seed in (0, 1)]
        assert gain == pytest.approx(np.dot(exact, [-0.5, -0.5, 0.5, 0.5]), abs=0.015)
    assert get_layer_data(charts.arm_gains(grid).concat[panel_index], "line")["gain"].min() > 0


def test_contour_regions_have_no_zero_width_strip(grid):
    regions = maps.plot_forecast_maps([grid.law("AUC")]).panels[0].layers[0].data
    for _, region in regions.groupby("series"):
        is_empty = np.isclose(region["n_neg"], region["max_n_neg"])
        assert not (is_empty[1:] & is_empty[:-1]).any()


def test_unknown_cell_raises(grid):
    with pytest.raises(ParameterError, match="3 positives"):
        charts.curves_by_cell(grid, [(3, 3)])
