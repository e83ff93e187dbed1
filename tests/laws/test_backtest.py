import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit

from scaling.laws import fit
from scaling.laws.baselines import forecast_pow3


def test_sizes_and_class_ratios_are_held_out(grid):
    summary = fit(grid, "TNR@99%TPR").backtests.summary.set_index("holdout")
    assert summary["cells"].to_dict() == {
        "2× ahead": 5,
        "4× ahead": 5,
        "8× ahead": 5,
        "unseen balance": 35,
    }
    assert np.all(summary["error"] < summary["last_error"] / 2)
    assert summary["coverage"].min() >= 0.8


def test_backtest_equals_fit_to_smaller_runs(grid):
    points = fit(grid, "AUC").backtests.points.query("holdout == '4× ahead'")
    smaller = grid[grid["n_pos"] + grid["n_neg"] <= 8000]
    forecast = fit(smaller, "AUC").predict(n_pos=points["n_pos"], n_neg=points["n_neg"])
    columns = ["estimate", "low", "high"]
    np.testing.assert_allclose(points[columns], forecast[columns])
    for column, total in (("observed", 32_000), ("last", 8000)):
        cells = grid[grid["n_pos"] + grid["n_neg"] == total].groupby("n_pos")["AUC"]
        np.testing.assert_allclose(points[column], cells.mean())


def test_three_sizes_have_no_backtest():
    law = fit(pd.DataFrame({"n": [100, 200, 400], "error": [0.3, 0.2, 0.15]}), "error")
    assert law.backtests.to_dict() == {"summary": [], "points": []}


def test_pow3_matches_scipy():
    n, error = 100 * 2.0 ** np.arange(6), np.array([0.4, 0.31, 0.26, 0.2, 0.185, 0.16])

    def pow3(n, a, b, c):
        return a * n**-b + c

    best, _ = curve_fit(pow3, n, error, p0=(2, 0.4, 0.1), bounds=(0, (np.inf, 5, np.inf)))
    assert forecast_pow3(n, error, np.array([1e5]))[0] == pytest.approx(pow3(1e5, *best), rel=0.02)
