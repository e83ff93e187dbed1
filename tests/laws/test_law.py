import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from scaling.core.errors import ParameterError
from scaling.laws import TooFewSizesError, fit, fit_each
from scaling.laws.formatting import describe_class_ratio, describe_size_span, describe_trend

DOUBLING_SIZES = 1000 * 2.0 ** np.arange(6)


def fit_curve(n, values, metric="error"):
    return fit(pd.DataFrame({"n": n, metric: values}), metric)


@pytest.mark.parametrize(
    ("metric", "truth"),
    [
        ("error", lambda n: 0.02 + 3 * n**-0.4),
        ("error", lambda n: 5 * n**-0.7),
        ("error", lambda n: 1 / (1 + 0.01 * n**0.5)),
        ("accuracy", lambda n: 0.9 - 2 / np.sqrt(n)),
        ("loss", lambda n: 1.7 + 400 * n**-0.28),
    ],
)
def test_exact_law_is_extrapolated(metric, truth):
    far = np.array([1e5, 1e7])
    forecast = fit_curve(DOUBLING_SIZES, truth(DOUBLING_SIZES), metric).predict(far)
    np.testing.assert_allclose(forecast["estimate"], truth(far), rtol=1e-3)
    assert np.all((forecast["low"] <= truth(far)) & (truth(far) <= forecast["high"]))
    assert np.all(forecast["high"] < 1.05 * forecast["low"])


def test_rounded_exact_law_is_extrapolated():
    law = fit_curve(DOUBLING_SIZES, np.round(0.02 + 3 * DOUBLING_SIZES**-0.4, 4))
    _, estimate, low, high, _ = law.predict(1e6).iloc[0]
    assert estimate == pytest.approx(0.03194, rel=0.03)
    assert low < 0.03194 < high


def test_exact_law_is_recovered_from_many_sizes():
    n = np.geomspace(100, 1e5, 40)
    assert str(fit_curve(n, 0.02 + 3 * n**-0.4).power_law) == "error = 0.02 + 3·n^−0.4"


def test_increasing_unbounded_quantity_is_fitted_as_its_inverse():
    table = pd.DataFrame({"n": DOUBLING_SIZES, "reward": 10 / (0.01 + DOUBLING_SIZES**-0.5)})
    law = fit(table, "reward", higher_is_better=True)
    assert law.estimate(1e6) == pytest.approx(10 / 0.011, rel=1e-3)


def test_repeated_runs_are_averaged_before_the_logit():
    law = fit_curve([100, 200, 400] * 2, [0.5] * 3 + [0.01] * 3)
    np.testing.assert_allclose(law.observed["value"], 0.255)


def test_short_size_span_gives_wide_interval():
    law = fit_curve([1000, 1200, 1400, 1600], [0.200, 0.191, 0.187, 0.180])
    forecast = law.predict(100_000).iloc[0]
    assert forecast["low"] <= 0.074
    assert forecast["high"] >= 0.140
    assert forecast["reach"] == pytest.approx(62.5)
    assert law.diagnosis.span == pytest.approx(1.6)
    assert describe_size_span(law.diagnosis)[0] in law.notes
    assert not law.power_law.exponent.identified


def test_residuals_are_relative():
    law = fit_curve([1e2, 1e3, 1e4, 1e5], [0.3, 0.15, 0.01, 0.002])
    for forecaster in (law, law.power_law):
        assert 0.001 < forecaster.predict(1e5)["estimate"].item() < 0.004


def test_flat_curve_is_forecast_flat():
    law = fit_curve(DOUBLING_SIZES, [0.2] * 6)
    assert law.predict(256_000)["estimate"].item() == pytest.approx(0.2, rel=0.02)
    assert law.diagnosis.stopped
    assert describe_trend("error", law.diagnosis)[0] in law.notes
    assert law.power_law.floor.value == pytest.approx(0.2, rel=0.02)


@pytest.mark.parametrize("before", [0.5, 0.9, 0.99])
def test_jump_at_largest_size_is_not_extrapolated(before):
    forecast = (
        fit_curve(DOUBLING_SIZES, [before] * 5 + [0.02]).predict(n=8 * DOUBLING_SIZES[-1]).iloc[0]
    )
    assert forecast["estimate"] > 0.02 / 8.5
    assert forecast["high"] > 0.02


def test_worsening_curve_is_diagnosed():
    law = fit_curve(DOUBLING_SIZES, [0.3, 0.2, 0.2, 0.22, 0.25, 0.3])
    assert law.diagnosis.worsening
    assert describe_trend("error", law.diagnosis)[0] in law.notes


def test_grid_is_extrapolated_at_every_class_ratio(binormal, grid):
    n_pos = 256_000 * np.array([0.1, 0.5, 0.9])
    forecast = fit(grid, "TNR@99%TPR").predict(n_pos=n_pos, n_neg=256_000 - n_pos)
    truth = binormal.compute_tnr(n_pos, 256_000 - n_pos)
    np.testing.assert_allclose(forecast["estimate"], truth, atol=0.04)
    assert np.all((forecast["low"] < truth) & (truth < forecast["high"]))
    np.testing.assert_allclose(forecast["reach"], 8)


def test_best_positive_share_matches_closed_form(grid):
    assert fit(grid, "AUC").find_best_share(32_000) == pytest.approx(0.604, abs=0.04)


def test_forecast_is_stable_under_missing_cells(grid):
    whole, ragged = (
        fit(table, "AUC").predict(n_pos=40_000, n_neg=40_000)["estimate"].item()
        for table in (grid, grid.sample(frac=0.4, random_state=0))
    )
    assert ragged == pytest.approx(whole, abs=0.003)


def test_forecast_is_invariant_to_row_order(grid):
    first, second = (
        fit(table, "AUC").predict(n_pos=1e5, n_neg=1e4)
        for table in (grid, grid.sample(frac=1, random_state=0))
    )
    pd.testing.assert_frame_equal(first, second)


def test_forecast_is_invariant_to_size_unit():
    errors = [0.3, 0.26, 0.21, 0.2, 0.17, 0.16]
    first, second = (
        fit_curve(DOUBLING_SIZES * unit, errors).predict(1e5 * unit) for unit in (1, 1e9)
    )
    np.testing.assert_allclose(first.iloc[0, 1:], second.iloc[0, 1:])


def test_unmeasured_class_ratio_has_wider_interval(binormal, grid):
    law = fit(grid[grid["n_pos"] == grid["n_neg"]], "TNR@99%TPR")
    forecast = law.predict(n_pos=[8000, 1600], n_neg=[8000, 14_400])
    even, uneven = forecast["high"] - forecast["low"]
    assert uneven > 2 * even
    assert forecast["low"][1] < binormal.compute_tnr(1600, 14_400) < forecast["high"][1]
    assert not law.diagnosis.mix_varied
    assert describe_class_ratio(law.diagnosis)[0] in law.notes
    assert not law.power_law.weight_pos.identified
    assert law.find_best_share(16_000) is None


def compute_width(law, **options):
    forecast = law.predict(n_pos=16_000, n_neg=16_000, **options)
    return (forecast["high"] - forecast["low"]).item()


def test_interval_widens_with_each_noise_source(binormal, grid):
    law = fit(grid, "TNR@99%TPR")
    noisy_seeds = fit(binormal.make_features(noise=0.1), "TNR@99%TPR")
    small_validation = fit(binormal.make_features(validation=2000), "TNR@99%TPR")
    assert compute_width(noisy_seeds) > 1.5 * compute_width(law)
    assert compute_width(small_validation) > 1.5 * compute_width(law)
    assert compute_width(noisy_seeds, one_run=True) > 1.2 * compute_width(noisy_seeds)
    assert compute_width(law, level=0.99) > compute_width(law) > compute_width(law, level=0.5)


def test_unresolved_tail_has_wide_interval():
    values = 0.9 - 10 * DOUBLING_SIZES**-0.4
    table = pd.DataFrame(
        {"n": DOUBLING_SIZES, "TNR@99.9%TPR": values, "val_pos": 1000, "val_neg": 1000}
    )
    law = fit(table, "TNR@99.9%TPR")
    forecast = law.predict(32_000).iloc[0]
    assert forecast["high"] - forecast["low"] > 0.2
    assert "6 of 6" in " ".join(law.notes)


def test_saturated_values_count_as_noisy():
    law = fit_curve(DOUBLING_SIZES, [0.9, 0.97, 0.99, 1, 1, 1], "accuracy")
    forecast = law.predict(64_000).iloc[0]
    assert 0.95 < forecast["low"] < 0.999
    assert "3 of 6" in " ".join(law.notes)


def test_raw_partial_area_stays_below_its_maximum():
    law = fit_curve(DOUBLING_SIZES, [0.05, 0.07, 0.08, 0.09, 0.094, 0.097], "pAUC@90%TNR")
    assert 0.097 < law.predict(1e8)["high"].item() <= 0.1


def test_two_sizes_raise_too_few_sizes(grid):
    with pytest.raises(TooFewSizesError, match="2"):
        fit(grid[grid["n_pos"] + grid["n_neg"] <= 1000], "AUC")


@pytest.mark.parametrize(
    ("sizes", "offending_name"),
    [
        ({"n": 10}, "n_neg"),
        ({"n_pos": 10}, "n_neg"),
        ({"n_pos": 0, "n_neg": 1}, "`n_pos`.*0"),
        ({"n_pos": "many", "n_neg": 1}, "`n_pos`"),
        ({"n_pos": [1, 2], "n_neg": [1, 2, 3]}, "2, 3"),
        ({"n_pos": 1, "n_neg": 1, "level": 90}, "`level`.*90"),
    ],
)
def test_invalid_size_arguments_raise(grid, sizes, offending_name):
    with pytest.raises(ParameterError, match=offending_name):
        fit(grid, "AUC").predict(**sizes)


def test_large_table_is_merged_into_cells():
    generator = np.random.default_rng(0)
    n_pos, n_neg = np.exp(generator.uniform(5, 11, (2, 20_000)))
    error = (0.05 + n_pos**-0.4 + n_neg**-0.4) * np.exp(generator.normal(0, 0.03, 20_000))
    law = fit(pd.DataFrame({"n_pos": n_pos, "n_neg": n_neg, "error": error}), "error")
    assert law.predict(n_pos=1e5, n_neg=1e5)["estimate"].item() == pytest.approx(0.07, rel=0.05)


SIZES = st.integers(1, 10**9)
RATES = st.one_of(st.floats(0, 1), st.sampled_from([0.0, 0.5, 1.0]))


@pytest.mark.filterwarnings("error")
@settings(max_examples=25, phases=[Phase.generate])
@given(
    rows=st.lists(st.tuples(SIZES, SIZES, RATES), min_size=3, max_size=12),
    metric=st.sampled_from(["error", "loss", "TPR@99%TNR"]),
    by_class=st.booleans(),
)
def test_any_table_gives_ordered_finite_forecasts(rows, metric, by_class):
    table = pd.DataFrame(rows, columns=["n_pos", "n_neg" if by_class else "n", metric])
    try:
        law = fit(table, metric)
    except TooFewSizesError:
        return
    ahead = np.geomspace(1, 1e12, 7)
    sizes = {"n_pos": ahead, "n_neg": ahead[::-1]} if by_class else {"n": ahead}
    for forecaster in (law, law.power_law):
        values = forecaster.predict(**sizes)[["low", "estimate", "high"]].to_numpy()
        assert np.isfinite(values).all()
        assert np.all(np.diff(values) >= 0)
        assert values.min() >= 0
        assert metric == "loss" or values.max() <= 1
    json.dumps([law.to_dict(), law.plan(0.3).to_dict()], allow_nan=False)


def test_model_with_one_size_is_skipped_and_named(caplog):
    complete = pd.DataFrame({"model": "forest", "n": DOUBLING_SIZES, "error": DOUBLING_SIZES**-0.3})
    table = pd.concat([complete, pd.DataFrame({"model": ["linear"], "n": 1000, "error": 0.2})])
    assert list(fit_each(table, "error", by="model")) == ["forest"]
    assert "'linear'" in caplog.text
