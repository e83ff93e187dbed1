import numpy as np
import pytest
from scipy import stats

from scaling.core.errors import (
    DataValueError,
    ParameterError,
)
from scaling.roc import compare


def compare_binormal_models(rng, size, std=1.0, correlation=0.8):
    labels = np.arange(2 * size) < size
    noise, independent_noise = rng.standard_normal((2, 2 * size))
    correlated_noise = correlation * noise + (1 - correlation**2) ** 0.5 * independent_noise
    return compare(
        labels,
        {
            "a": noise + 2 * labels,
            "b": np.where(labels, 2 + std * correlated_noise, correlated_noise),
        },
    )


@pytest.mark.parametrize("name", ["AP", "pAUC@80%TNR", "TNR@95%TPR", "precision@80%recall"])
def test_difference_interval_covers_zero_for_equal_models(name):
    rng = np.random.default_rng(0)
    differences = [
        compare_binormal_models(rng, 500).difference("a", "b", name, level=0.8) for _ in range(150)
    ]
    assert 0.72 <= np.mean([result.low <= 0 <= result.high for result in differences]) <= 0.95


def test_pairing_narrows_the_interval_at_an_operating_point():
    widths = []
    for correlation in (0, 0.99):
        models = compare_binormal_models(np.random.default_rng(0), 20_000, correlation=correlation)
        difference = models.difference("a", "b", "TPR@95%TNR")
        widths.append(difference.high - difference.low)
    assert widths[1] < 0.6 * widths[0]


def test_p_value_matches_the_level_at_which_the_interval_reaches_zero():
    models = compare_binormal_models(np.random.default_rng(0), 1_000, std=1.2)
    difference = models.difference("a", "b", "TNR@95%TPR")
    assert difference.z > 0
    marginal_difference = models.difference("a", "b", "TNR@95%TPR", level=1 - difference.p_value)
    assert marginal_difference.low == pytest.approx(0, abs=1e-3)


def test_identical_models_and_tiny_samples_show_no_difference():
    scores = np.array([3, 4, 1, 2])
    models = compare([1, 1, 0, 0], {"a": scores, "same": scores * 2, "flat": scores * 0})
    for name in ("AUC", "TNR@50%TPR", "EER"):
        assert models.difference("a", "same", name).p_value == 1
    assert models.difference("a", "flat").p_value > 0.05


def test_crossing_matches_the_binormal_intersection():
    models = compare_binormal_models(np.random.default_rng(0), 20_000, std=1.5)
    (crossing,) = models.crossings("a", "b")
    assert (crossing.better_at_higher_tnr, crossing.better_at_higher_tpr) == ("b", "a")
    assert (crossing.tpr, crossing.tnr) == pytest.approx((0.5, stats.norm.cdf(2)), abs=0.04)
    assert models.crossings("b", "a") == [crossing]


def test_equal_models_have_no_crossing():
    rng = np.random.default_rng(0)
    assert not any(compare_binormal_models(rng, 2_000).crossings("a", "b") for _ in range(8))


def test_comparison_copies_its_input_arrays(sample_binormal):
    labels, scores = sample_binormal(50, 50)
    models = compare(labels, {"a": scores, "b": scores.round()})
    expected = models.difference("a", "b")
    scores[:] = 0
    labels[:] = False
    assert models.difference("a", "b") == expected


def test_invalid_scores_and_model_names_raise():
    with pytest.raises(DataValueError, match=r"'b'.*row 0"):
        compare([1, 0], {"a": [1, 0], "b": [np.nan, 0]})
    with pytest.raises(ParameterError, match="'c'"):
        compare([1, 0], {"a": [1, 0]}).difference("a", "c")
    with pytest.raises(ParameterError):
        compare([1, 0], [1, 0])
