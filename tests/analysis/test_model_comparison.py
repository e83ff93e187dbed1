import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.neighbors import KNeighborsClassifier

from scaling.analysis.comparisons import measure_gain
from scaling.analysis.model_comparison import find_crossover
from scaling.core.types import ClassCounts
from tests.helpers import MeanDifference, design_study, train_study

SIZES = np.geomspace(100, 100_000, 60)


def make_interaction_table(row_count):
    """Return a strong linear signal, and an interaction that takes many rows to learn."""
    generator = np.random.default_rng(0)
    values = generator.normal(size=(row_count, 5))
    probabilities = expit(2 * values[:, 0] + 2.5 * values[:, 1] * values[:, 2])
    labels = generator.random(row_count) < probabilities
    return pd.DataFrame(values).add_prefix("x").assign(label=labels)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return train_study(
        make_interaction_table(2_500),
        tmp_path_factory.mktemp("models"),
        model=[MeanDifference(), KNeighborsClassifier(25)],
        grid={"sizes": [30, 60, 120, 240, 480, 960, 1_900], "positive_shares": [0.5]},
    )


def test_crossover_is_near_the_measured_sign_change(study):
    comparison = study.compare_models("AUC")
    assert list(comparison.now) == list(comparison.after) == ["KNeighborsClassifier", "baseline"]
    assert comparison.lead_now.low > 0
    crossover = comparison.crossing
    assert (crossover.below, crossover.above) == ("baseline", "KNeighborsClassifier")
    last_losing_size = max(
        cell.total
        for cell in study.list_cells()
        if measure_gain(study, "AUC", (cell, None), (cell, crossover.above)).value < 0
    )
    assert last_losing_size / 1.5 < crossover.rows < 3 * last_losing_size


def test_default_arm_is_the_best_model_and_model_names_resolve(study):
    assert study.law("AUC").arm == "KNeighborsClassifier"
    assert study.law("AUC", "meandifference").arm == "baseline"
    assert study.find_best_arm(ClassCounts(15, 15)) == "baseline"


def test_crossover_interval_matches_lognormal_quantiles():
    log_roots = np.log(5_000) + 0.5 * np.random.default_rng(0).normal(size=(2_000, 1))
    crossover = find_crossover(log_roots - np.log(SIZES), SIZES, ("small", "large"))
    assert (crossover.below, crossover.above) == ("small", "large")
    expected = 5_000 * np.exp(0.5 * np.array([-1.645, 0, 1.645]))
    assert [crossover.low, crossover.rows, crossover.high] == pytest.approx(expected, rel=0.08)


def test_constant_lead_has_no_crossover():
    assert find_crossover(np.ones((9, 60)), SIZES, ("a", "b")) is None


def test_models_of_one_class_get_separate_arms():
    models = [KNeighborsClassifier(count) for count in (3, 5, 7)]
    specs = design_study(make_interaction_table(200), model=models).training_specs.values()
    assert sorted(spec.custom_model.n_neighbors for spec in specs) == [3, 5, 7]
