import numpy as np
import pandas as pd
import pytest

import scaling
from scaling import charts
from scaling.core.errors import ParameterError
from scaling.report.charts.laws import plot_laws

SIZES = 100 * 2 ** np.arange(7)


def get_layer(chart, label):
    (layer,) = (layer for layer in chart.panels[0].layers if layer.label == label)
    return layer


def fit_errors(errors, sizes=SIZES):
    return scaling.fit(pd.DataFrame({"n": sizes, "error": errors}), "error")


def test_chart_shows_the_measured_cells_on_a_fitted_axis(grid):
    chart, law = plot_laws(grid, "AUC"), grid.law("AUC")
    cells, band = get_layer(chart, "Measured"), get_layer(chart, "90% interval").data
    expected = grid.filter_arm(grid.cells)["AUC"]
    assert sorted(cells.data["value"]) == pytest.approx(sorted(expected), abs=1e-9)
    assert band["n"].min() == 1_600
    assert band["estimate"].iloc[-1] == pytest.approx(law.gain().estimate)
    assert cells.encoding["y"]["scale"]["domain"][0] > expected.min() - 0.02
    assert f"{law.power_law.exponent.value:.2f}" in chart.panels[0].subtitle


@pytest.mark.parametrize("source_type", ["studies", "directories", "laws"])
def test_both_of_two_studies_are_drawn(grid, two_arm_study, source_type):
    studies = grid, two_arm_study
    sources = {
        "studies": studies,
        "directories": [study.directory for study in studies],
        "laws": [study.law("AUC") for study in studies],
    }
    bands = get_layer(plot_laws(sources[source_type], "auc"), "90% interval").data
    forecasts = bands.groupby("series", sort=False)["estimate"].last().tolist()
    assert forecasts == pytest.approx([study.gain("AUC").estimate for study in studies])


def test_readout_names_every_model_with_its_measured_value(two_arm_study):
    chart = plot_laws(two_arm_study, "AUC", arms=["baseline", "wide"])
    (readout,) = (readout for readout in chart.panels[0].readouts if readout.position == 800)
    cells = two_arm_study.cells.query("n_pos == 400").set_index("arm")["AUC"]
    assert dict(readout.rows) == {arm: f"{value:.4f} measured" for arm, value in cells.items()}


def test_power_law_above_its_identified_floor_is_linear_on_log_log_axes():
    chart = plot_laws(fit_errors(0.1 + 2 * SIZES**-0.5), view="log-log")
    for label in ("Measured", "Law"):
        points = get_layer(chart, label).data
        np.testing.assert_allclose(points["y"], 2 * points["n"] ** -0.5, rtol=0.01)


def test_unidentified_parameters_are_marked_and_the_floor_is_not_subtracted():
    law = fit_errors([0.30, 0.27, 0.25], SIZES[:3])
    assert not law.power_law.floor.identified
    assert not law.power_law.exponent.identified
    chart = plot_laws(law, view="log-log")
    assert sorted(get_layer(chart, "Measured").data["y"]) == pytest.approx([0.25, 0.27, 0.30])
    assert chart.panels[0].subtitle.endswith("not identified")
    assert plot_laws([law, law]).panels[0].subtitle.endswith("†")


def test_log_log_view_keeps_the_ranking_of_laws_with_different_floors():
    errors = {"worse": 0.3 + 0.5 * SIZES**-0.5, "better": 0.02 + 2 * SIZES**-0.5}
    chart = plot_laws({name: fit_errors(error) for name, error in errors.items()}, view="log-log")
    positions = get_layer(chart, "Measured").data.pivot(index="n", columns="series", values="y")
    for name, expected in errors.items():
        np.testing.assert_allclose(positions[name], expected)


def test_unknown_view_raises(grid):
    with pytest.raises(ParameterError, match="square"):
        charts.law(grid, view="square")
