import numpy as np
import pandas as pd
import pytest

from scaling.laws import fit

SIZES = 1000 * 2.0 ** np.arange(6)


def test_exponent_and_floor_are_recovered():
    law = fit(pd.DataFrame({"n": SIZES, "error": 0.02 + 3 * SIZES**-0.4}), "error").power_law
    assert str(law) == "error = 0.02 + 3·n^−0.4"
    assert (law.exponent.value, law.floor.value, law.scale) == pytest.approx((0.4, 0.02, 3))
    assert law.exponent.identified
    assert law.floor.identified
    assert law.weight_pos is None


def test_class_weights_are_recovered():
    n_pos, n_neg = (axis.ravel() for axis in np.meshgrid(SIZES, SIZES))
    table = {"n_pos": n_pos, "n_neg": n_neg, "AUC": 0.95 - 2 / n_pos**0.5 - 1 / n_neg**0.5}
    law = fit(pd.DataFrame(table), "AUC").power_law
    values = {name: parameter.value for name, parameter in law.parameters.items()}
    expected = {"exponent": 0.5, "floor": 0.05, "limit": 0.95, "rho": 0.5}
    assert values == pytest.approx(expected | {"weight_pos": 2 / 3, "weight_neg": 1 / 3}, rel=1e-4)
    assert str(law).startswith("1 − AUC = 0.05 + 3·m^−0.5, where m = (0.667·n_pos^−0.5")
    assert law.predict(n_pos=1e6, n_neg=1e4)["estimate"].item() == pytest.approx(0.938)


def test_tail_rate_formula_is_in_odds():
    table = pd.DataFrame({"n": SIZES, "TPR@99%TNR": 1 / (1 + 500 * SIZES**-0.6)})
    assert str(fit(table, "TPR@99%TNR").power_law) == "odds(1 − TPR@99%TNR) = 500·n^−0.6"


def test_parameter_intervals_cover_true_values():
    generator, n = np.random.default_rng(0), np.repeat(250 * 2.0 ** np.arange(8), 3)
    is_covered = []
    for _ in range(60):
        loss = (0.05 + 3 * n**-0.4) * np.exp(generator.normal(0, 0.02, len(n)))
        law = fit(pd.DataFrame({"n": n, "loss": loss}), "loss").power_law
        is_covered += [
            law.exponent.low < 0.4 < law.exponent.high,
            law.floor.low < 0.05 < law.floor.high,
        ]
    assert np.mean(is_covered) > 0.85


def test_accelerating_curve_has_unidentified_floor():
    table = pd.DataFrame({"n": SIZES, "loss": np.exp(-0.05 * np.arange(6) ** 2)})
    assert not fit(table, "loss").power_law.floor.identified


@pytest.mark.parametrize("seed", range(4))
def test_weight_interval_covers_true_weight(binormal, seed):
    weight = fit(binormal.make_features(seed=seed), "TNR@99%TPR").power_law.weight_pos
    assert 0.55 < weight.low < 0.7 < weight.high < 0.85


def fit_joint_law(noise=0.0):
    n, parameters = (axis.ravel() for axis in np.meshgrid(1e6 * SIZES, 1e4 * SIZES))
    loss = 1.7 + 400 * parameters**-0.34 + 410 * n**-0.28
    loss *= np.exp(np.random.default_rng(0).normal(0, noise, len(n)))
    return fit(pd.DataFrame({"n": n, "parameters": parameters, "loss": loss}), "loss")


def test_joint_law_in_data_and_model_size_is_recovered():
    law = fit_joint_law()
    assert str(law.power_law) == "loss = 1.7 + 410·n^−0.28 + 400·parameters^−0.34"
    assert law.estimate(n=1e12, parameters=1e10) == pytest.approx(2.0382, abs=1e-4)
    assert (law.find_bottleneck(1e7), law.find_bottleneck(1e11)) == ("capacity", "data")
    plan = law.plan(target=2.5)
    assert f"for a model of {plan.parameters:,.0f} parameters" in str(plan)
    assert law.estimate(n=plan.n, parameters=plan.parameters) == pytest.approx(2.5, abs=0.01)
    assert plan.parameters == pytest.approx(1e4 * SIZES.max())


def test_noisy_joint_law_intervals_cover_true_values():
    law = fit_joint_law(noise=0.005)
    for parameter, truth in ((law.power_law.exponent, 0.28), (law.power_law.model_exponent, 0.34)):
        assert parameter.low < truth < parameter.high < 2 * parameter.low
    forecast = law.predict(n=3e11, parameters=3e9).iloc[0]
    assert forecast["low"] < 1.7 + 400 * 3e9**-0.34 + 410 * 3e11**-0.28 < forecast["high"]


def test_joint_law_is_robust_to_one_diverged_run():
    n, parameters = (axis.ravel() for axis in np.meshgrid(1e6 * SIZES, 1e4 * SIZES))
    loss = 1.7 + 400 * parameters**-0.34 + 410 * n**-0.28
    loss *= np.exp(np.random.default_rng(0).normal(0, 0.002, len(n)))
    loss[-3] *= 1.2
    law = fit(pd.DataFrame({"n": n, "parameters": parameters, "loss": loss}), "loss")
    expected = 1.7 + 400 * 3e9**-0.34 + 410 * 3e11**-0.28
    assert law.estimate(n=3e11, parameters=3e9) == pytest.approx(expected, rel=0.01)
