import numpy as np
import pandas as pd
import pytest

from scaling.data.repeated_scores import find_repeated_unit


def test_repeats_of_cross_validation_are_found_with_their_design_effect():
    rng = np.random.default_rng(0)
    patients = np.tile(np.arange(300), 10)
    labels = (rng.random(300) < 0.4)[patients]
    scores = labels + rng.normal(size=300)[patients] + 0.1 * rng.normal(size=3_000)
    table = pd.DataFrame({"repeat": np.arange(3_000) // 300, "who": patients, "id": range(3_000)})
    unit = find_repeated_unit(table, labels, scores)
    assert (unit.column, unit.value_count, unit.has_constant_label) == ("who", 300, True)
    assert unit.variance_ratio == pytest.approx(10, abs=0.5)


def test_predictors_and_segments_of_independent_rows_are_no_units():
    rng = np.random.default_rng(0)
    age, state = rng.integers(70, size=20_000), rng.integers(50, size=20_000)
    scores = age / 20 + 0.2 * rng.normal(size=50)[state] + rng.normal(size=20_000)
    labels = scores + rng.normal(size=20_000) > 2
    table = pd.DataFrame({"age": age, "state": state.astype(str), "rounded": scores.round(1)})
    assert find_repeated_unit(table, labels, scores) is None
