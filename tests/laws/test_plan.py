import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import ndtri

from scaling.core.errors import ParameterError
from scaling.laws import compute_square_root_share, fit

SIZES = 100 * 2.0 ** np.arange(6)


@pytest.fixture(scope="module")
def accuracy_law():
    return fit(pd.DataFrame({"n": SIZES, "accuracy": 0.9 - 2 / np.sqrt(SIZES)}), "accuracy")


@pytest.fixture(scope="module")
def two_class_law():
    n_pos, n_neg = (axis.ravel() for axis in np.meshgrid(SIZES, SIZES))
    error = 2 / np.sqrt(n_pos) + 1 / np.sqrt(n_neg)
    return fit(pd.DataFrame({"n_pos": n_pos, "n_neg": n_neg, "error": error}), "error")


@pytest.mark.parametrize("target", [0.88, 88, "88%"])
def test_required_size_matches_closed_form(accuracy_law, target):
    plan = accuracy_law.plan(target)
    assert plan.n == pytest.approx(10_000, rel=0.02)
    assert plan.low.n <= plan.n <= plan.high.n
    assert (plan.verdict, plan.have.n, plan.add.n) == ("reachable", 3200, plan.n - 3200)
    assert f"add {plan.add.n:,} examples" in str(plan)


def test_target_beyond_exact_floor_is_out_of_reach(accuracy_law):
    plan = accuracy_law.plan(0.95)
    assert (plan.n, plan.n_pos, plan.add, plan.first) == (None,) * 4
    assert plan.verdict == "out of reach"


def test_met_target_needs_no_data(accuracy_law):
    for plan in (accuracy_law.plan(0.8), accuracy_law.plan(0.88, have=20_000)):
        assert (plan.add.n, plan.first) == (0, None)
        assert plan.advice == ()


def test_short_span_gives_uncertain_verdict():
    table = pd.DataFrame({"n": [1000, 1200, 1400, 1600], "error": [0.200, 0.191, 0.187, 0.180]})
    plan = fit(table, "error").plan(0.05)
    assert plan.verdict == "uncertain"
    assert 1600 < plan.first.n < 8000
    assert plan.needs == ("sizes", "seeds")


def test_unresolved_tail_needs_validation_rows(binormal):
    plan = fit(binormal.make_features(validation=1000), "TNR@99.9%TPR").plan(0.35)
    assert "validation" in plan.needs


@pytest.mark.parametrize(("cost_pos", "share"), [(1, 0.6135), (8, 0.2841)])
def test_planned_class_ratio_matches_closed_form(two_class_law, cost_pos, share):
    for plan in (
        two_class_law.plan(0.02, cost_pos=cost_pos),
        two_class_law.plan(budget=1e5, cost_pos=cost_pos),
    ):
        assert plan.n_pos / plan.n == pytest.approx(share, abs=0.01)
        assert 2 / plan.n_pos**0.5 + 1 / plan.n_neg**0.5 == pytest.approx(
            plan.outcome.estimate, rel=1e-3
        )
    assert 0.999e5 < plan.total.cost <= 1e5


def test_owned_examples_are_free(two_class_law):
    plan = two_class_law.plan(0.02, have=(1000, 1_000_000))
    assert (plan.add.n_neg, plan.n_neg) == (0, 1_000_000)
    assert plan.n_pos == pytest.approx((2 / 0.019) ** 2, rel=0.02)
    assert two_class_law.plan(budget=5000, cost_pos=2, have=(3000, 3000)).add.cost == pytest.approx(
        5000, abs=3
    )


def test_noisy_grid_plan_covers_true_size_at_near_optimal_ratio(binormal, grid):
    target = binormal.compute_tnr(80_000, 50_000)
    plan = fit(grid, "TNR@99%TPR").plan(target)
    assert plan.low.n < 130_000 < (plan.high.n if plan.high else np.inf)
    assert (
        binormal.compute_tnr(plan.n_pos, plan.n_neg)
        > binormal.compute_tnr(0.604 * plan.n, 0.396 * plan.n) - 0.002
    )


def test_chance_rises_with_budget(grid):
    law = fit(grid, "TNR@99%TPR")
    chances = [law.plan(0.64, budget=budget).chance for budget in (1e4, 1e5, 1e6)]
    assert chances[0] < 0.05 < chances[1] < chances[2]


def test_square_root_share_minimises_variance():
    slope, cost_pos = 0.04, 5

    def variance(share):
        return (1 / share + slope / (1 - share)) * (cost_pos * share + 1 - share)

    best = minimize_scalar(variance, bounds=(0.01, 0.99)).x
    assert compute_square_root_share(slope, cost_pos) == pytest.approx(best, abs=1e-4)


def test_roc_slope_is_estimated_from_other_metric_columns(binormal, grid):
    gap = binormal.compute_separation(16_000, 16_000)
    likelihood_ratio = np.exp(gap * (gap - ndtri(0.99)) - gap**2 / 2)
    law = fit(grid, "TNR@99%TPR")
    estimated = law.plan(budget=1e4).square_root_share
    assert estimated == pytest.approx(compute_square_root_share(likelihood_ratio), abs=0.02)
    assert law.plan(budget=1e4, slope=1 / 9).square_root_share == pytest.approx(0.75)
    assert fit(grid, "AUC").plan(budget=1e4).square_root_share is None


@pytest.mark.parametrize(
    ("arguments", "offending_name"),
    [
        ({}, "`target`"),
        ({"target": "high"}, "high"),
        ({"target": 150}, "150"),
        ({"target": float("nan")}, "nan"),
        ({"budget": -5}, "`budget`.*-5"),
        ({"target": 0.02, "cost_pos": 0}, "`cost_pos`"),
        ({"target": 0.02, "have": 100}, "`have`"),
    ],
)
def test_invalid_plan_arguments_raise(two_class_law, arguments, offending_name):
    with pytest.raises(ParameterError, match=offending_name):
        two_class_law.plan(**arguments)


def test_noise_of_tiny_sets_does_not_lower_the_size_bound():
    generator, n = np.random.default_rng(0), np.repeat(16 * 2.0 ** np.arange(9), 3)
    odds = 0.006 * np.sqrt(n) * np.exp(generator.normal(0, 5 / np.sqrt(n)))
    law = fit(pd.DataFrame({"n": n, "TNR@99%TPR": odds / (1 + odds)}), "TNR@99%TPR")
    assert law.predict(n=2_000, one_run=True)["high"].item() < 0.4
    plan = law.plan(0.4)
    assert 2_000 < plan.low.n < plan.n


def test_rounding_counts_as_noise():
    """In whole percents this is exactly a law whose limit is 88%."""
    rounded, finer = (
        fit(pd.DataFrame({"n": SIZES[:4] * 10, "accuracy": [80, 84, 86, last]}), "accuracy").plan(
            88.5
        )
        for last in (87, 87.1)
    )
    assert 0.2 < rounded.chance < 0.95
    assert rounded.chance == pytest.approx(finer.chance, abs=0.3)


def test_relative_sizes_are_planned_as_multiples_of_the_data():
    fractions = np.linspace(0.1, 1, 10)
    law = fit(pd.DataFrame({"n": fractions, "accuracy": 0.95 - 0.1 * fractions**-0.3}), "accuracy")
    plan = law.plan(0.858)
    assert plan.n == pytest.approx((0.1 / 0.092) ** (1 / 0.3), abs=0.01)
    assert "1.32 times the data" in str(plan)
    assert "examples" not in str(plan) + str(law.gain(0.5))
    assert law.plan(budget=1.5).n == pytest.approx(1.5)
