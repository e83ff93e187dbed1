import numpy as np
import pytest
from scipy import integrate, stats

from scaling.core.errors import (
    DataValueError,
    ParameterError,
)
from scaling.roc import Curve, roc_curve

NORMAL = stats.norm()
THRESHOLDS = np.linspace(-6, 8, 3001)
BINORMAL_CURVE = Curve(NORMAL.sf(THRESHOLDS - 2), NORMAL.cdf(THRESHOLDS), 0.5)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("AUC", NORMAL.cdf(2**0.5)),
        ("balanced_accuracy", NORMAL.cdf(1)),
        ("EER", NORMAL.cdf(-1)),
        ("TNR@99.9%TPR", NORMAL.cdf(2 + NORMAL.ppf(0.001))),
        ("TPR@99%TNR", NORMAL.cdf(2 + NORMAL.ppf(0.01))),
        ("pAUC@80-90%TNR", integrate.quad(lambda r: NORMAL.sf(NORMAL.ppf(r) - 2), 0.8, 0.9)[0]),
    ],
)
def test_metrics_of_a_binormal_curve(name, expected):
    assert BINORMAL_CURVE.metric(name) == pytest.approx(expected, abs=1e-5)
    assert Curve(BINORMAL_CURVE.tpr[::-1], BINORMAL_CURVE.tnr[::-1]).metric(
        name
    ) == BINORMAL_CURVE.metric(name)


def test_average_precision_follows_prevalence():
    def compute_integrand(t):
        return NORMAL.pdf(t - 2) / (1 + 9 * NORMAL.sf(t) / NORMAL.sf(t - 2))

    expected = integrate.quad(compute_integrand, -6, 9)[0]
    assert BINORMAL_CURVE.at_prevalence(0.1).metric("AP") == pytest.approx(expected, abs=1e-5)
    assert Curve([0.5], [0.5], 0.2).metric("AP") == pytest.approx(0.2)


def test_metrics_of_precision_on_a_binormal_curve():
    curve = BINORMAL_CURVE.at_prevalence(0.1)
    precision = 0.8 / (0.8 + 9 * NORMAL.sf(2 + NORMAL.ppf(0.2)))
    assert curve.metric("precision@80%recall") == pytest.approx(precision, abs=1e-5)
    assert curve.metric(f"recall@{100 * precision}%precision") == pytest.approx(0.8, abs=1e-5)
    # At the best F1, the odds of being positive at the threshold are F1 / (2 − F1).
    f1 = curve.metric("F1")
    assert curve.slope("F1") / 9 == pytest.approx(f1 / (2 - f1), rel=0.05)


def test_tail_rate_takes_the_maximum_of_a_vertical_segment_and_interpolates_otherwise():
    curve = Curve([0.5, 0.5, 0.9], [0.9, 0.6, 0.2])
    assert curve.metric("TNR@50%TPR") == 0.9
    assert curve.metric("TNR@70%TPR") == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("name", "threshold"), [("TNR@99%TPR", 2 - 2.326), ("TPR@99.9%TNR", 3.09), ("EER", 1)]
)
def test_slope_is_the_likelihood_ratio(sample_binormal, name, threshold):
    ratio = np.exp(2 * threshold - 2)
    assert BINORMAL_CURVE.slope(name) == pytest.approx(ratio, rel=0.05)
    assert roc_curve(*sample_binormal(60_000, 60_000)).slope(name) == pytest.approx(ratio, rel=0.25)


def test_slope_exists_for_a_perfect_curve_but_not_for_an_area():
    assert BINORMAL_CURVE.slope("balanced_accuracy") == 1
    assert Curve([1], [1]).slope("TNR@99%TPR") == 1
    with pytest.raises(ParameterError, match="AUC"):
        BINORMAL_CURVE.slope("AUC")


@pytest.mark.parametrize(
    ("tpr", "tnr"), [([0.1, 0.2], [0.1, 0.2]), ([0.1], [1.2]), ([0.1], []), ([np.nan], [0.5])]
)
def test_invalid_vertices_raise(tpr, tnr):
    with pytest.raises(DataValueError):
        Curve(tpr, tnr)
