import json

import numpy as np
import pandas as pd
import pytest

from scaling.core.errors import ParameterError
from scaling.laws import fit

SIZES = 100 * 2.0 ** np.arange(6)


@pytest.mark.parametrize(
    ("metric", "values"), [("error", 0.1 + 2 / SIZES**0.5), ("accuracy", 0.9 - 2 / SIZES**0.5)]
)
def test_gain_is_positive_for_either_metric_direction(metric, values):
    gain = fit(pd.DataFrame({"n": SIZES, metric: values}), metric).gain(6_800)
    assert gain.total.n == 10_000
    assert (gain.gain, gain.chance) == pytest.approx((2 / 3_200**0.5 - 0.02, 0.99), rel=1e-3)
    assert "over 95%" in str(gain)
    json.dumps(gain.to_dict(), allow_nan=False)


def test_default_gain_is_tenfold_and_zero_rows_gain_zero(grid):
    law = fit(grid, "AUC")
    assert law.gain().total.n == 10 * law.owned.n
    nothing = law.gain(0)
    assert (nothing.gain_low, nothing.gain, nothing.gain_high) == pytest.approx((0, 0, 0))


@pytest.mark.parametrize(
    ("arguments", "offending_name"),
    [
        ({"add": -1}, "`add`"),
        ({"add": np.nan}, "`add`"),
        ({"add": 1, "add_pos": 1}, "`add_pos`"),
    ],
)
def test_invalid_gain_arguments_raise(grid, arguments, offending_name):
    with pytest.raises(ParameterError, match=offending_name):
        fit(grid, "AUC").gain(**arguments)


def test_advised_validation_rows_halve_the_interval():
    def forecast(count):
        table = pd.DataFrame({"n": SIZES, "AUC": 0.9 - 2 / SIZES**0.6})
        noise = np.random.default_rng(0).normal(0, 3e-4, len(SIZES))
        return fit(
            table.assign(AUC=table["AUC"] + noise, val_pos=count, val_neg=count), "AUC"
        ).gain(1_000)

    before = forecast(150)
    after = forecast(150 + before.validation_rows_to_halve // 2)
    assert before.validation_share > 0.75
    assert after.high - after.low == pytest.approx((before.high - before.low) / 2, rel=0.15)
    assert f"{before.validation_rows_to_halve:,}" in str(before)


def test_interval_dominated_by_extrapolation_cannot_be_halved(grid):
    gain = fit(grid, "AUC").gain(1e6)
    assert gain.validation_share < 0.5
    assert gain.validation_rows_to_halve is None


def test_table_without_validation_counts_asks_for_them(grid):
    without_counts = fit(grid.drop(columns=["val_pos", "val_neg"]), "AUC")
    assert without_counts.gain().validation_share is None
    assert any("val_pos" in note for note in without_counts.notes)
    assert not any("val_pos" in note for note in fit(grid, "AUC").notes)
