import numpy as np
import pandas as pd
import pytest
from scipy.special import logit, ndtr, ndtri

from scaling.core.errors import ColumnNotFoundError, ParameterError
from scaling.laws import TooFewSizesError, fit_curves
from scaling.roc import Curve, roc_curve


@pytest.fixture(scope="module")
def law(binormal):
    return fit_curves(binormal.make_curves(), (100_000, 100_000), 0.2)


def test_forecast_curve_is_accurate_and_covers_truth(binormal, law):
    curve = law.forecast(179_200, 76_800)
    assert isinstance(curve, Curve)
    assert curve.reach == pytest.approx(8)
    truths = {
        f"TNR@{p}%TPR": binormal.compute_tnr(179_200, 76_800, p / 100) for p in (50, 90, 99, 99.9)
    }
    truths["AUC"] = ndtr(binormal.compute_separation(179_200, 76_800) / 2**0.5)
    for metric, truth in truths.items():
        low, high = curve.interval(metric)
        assert low - 0.002 < truth < high + 0.002
        assert curve.metric(metric) == pytest.approx(truth, abs=0.04)


@pytest.mark.parametrize("sizes", [(1, 1), (50, 1e9), (4000, 4000), (1e12, 1e12)])
def test_forecast_curve_is_monotone_and_inside_its_band(law, sizes):
    curve = law.forecast(*sizes)
    for edge in (curve.low, curve, curve.high):
        assert np.all(np.diff(edge.tpr) >= 0)
        assert np.all(np.diff(edge.tnr) <= 0)
    for metric in ("AUC", "TPR@99%TNR", "TNR@99.999%TPR"):
        assert curve.low.metric(metric) <= curve.metric(metric) <= curve.high.metric(metric)


def test_average_precision_depends_on_prevalence(law):
    curve = law.forecast(8000, 8000)
    assert curve.prevalence == 0.2
    assert curve.at_prevalence(0.9).interval("AP").low > curve.interval("AP").high


def test_curves_of_different_class_ratios_can_cross():
    thresholds, parts = np.linspace(-8, 10, 150), []
    for total in 1000 * 2 ** np.arange(5):
        for share in (0.1, 0.5, 0.9):
            tpr = ndtr((3 - 8 * total**-0.3 - thresholds) / (1.25 - share / 2))
            sizes = {"n_pos": total * share, "n_neg": total * (1 - share), "seed": 0}
            parts.append(pd.DataFrame(sizes | {"tpr": tpr, "tnr": ndtr(thresholds)}))
    law = fit_curves(pd.concat(parts), (100_000, 100_000))
    heavy, light = law.forecast(57_600, 6400), law.forecast(6400, 57_600)
    assert heavy.metric("TNR@99.9%TPR") > light.metric("TNR@99.9%TPR")
    assert heavy.metric("TPR@99.9%TNR") < light.metric("TPR@99.9%TNR")


def test_tiny_tied_validation_set_gives_valid_interval():
    generator, labels, parts = np.random.default_rng(0), np.arange(40) % 2, []
    for total, gap in ((20, 0), (40, 1), (80, 3), (160, 30)):
        curve = roc_curve(labels, np.round(generator.normal(gap * labels)))
        sizes = {"n_pos": total // 2, "n_neg": total // 2, "seed": 0}
        parts.append(pd.DataFrame(sizes | {"tpr": curve.tpr, "tnr": curve.tnr}))
    low, high = fit_curves(pd.concat(parts), (20, 20)).forecast(160, 160).interval("AUC")
    assert 0.4 < low < 0.99 < high <= 1


def test_backtests_beat_last_value(law):
    summary = law.law("TNR@99%TPR").backtests.summary
    assert len(summary) == 4
    assert np.all(summary["error"] < summary["last_error"] / 2)


def test_invalid_curves_raise(binormal, law):
    with pytest.raises(TooFewSizesError):
        fit_curves(binormal.make_curves(size_count=2), (1000, 1000))
    with pytest.raises(ColumnNotFoundError, match="tnr"):
        fit_curves(binormal.make_curves(size_count=3).drop(columns="tnr"), (1000, 1000))
    with pytest.raises(ParameterError, match="n_pos"):
        law.forecast([1, 2], [3, 4])


def test_every_metric_type_has_a_law(binormal, law):
    gap, thresholds = binormal.compute_separation(64_000, 64_000), np.linspace(-6, 9, 2_000)
    truth = Curve(ndtr(gap - thresholds), ndtr(thresholds), 0.2)
    for name in ("F1", "precision@80%recall", "FPR@95%TPR", "EER", "pAUC@90%TNR"):
        forecast = law.law(name).predict(n_pos=64_000, n_neg=64_000).iloc[0]
        assert forecast["low"] - 0.002 < truth.metric(name) < forecast["high"] + 0.002
        assert law.law(name).gain().gain > 0


def test_smoothing_lowers_error_in_unresolved_tail():
    generator, labels = np.random.default_rng(0), np.arange(1_000) % 2
    truth, errors = logit(ndtr(2 - ndtri(0.99))), []
    for _ in range(30):
        curve = roc_curve(labels, generator.normal(2 * labels))
        rates = {"tpr": curve.tpr, "tnr": curve.tnr}
        parts = (pd.DataFrame({"n_pos": n, "n_neg": n} | rates) for n in (100, 200, 400))
        law = fit_curves(pd.concat(parts), (500, 500)).law("TPR@99%TNR")
        errors.append(
            logit([law.estimate(n_pos=400, n_neg=400)[0], curve.metric("TPR@99%TNR")]) - truth
        )
    smoothed, measured = np.abs(errors).mean(axis=0)
    assert smoothed < 0.95 * measured


def test_segment_follows_overall_law_at_its_own_level(binormal, law):
    segment = fit_curves(binormal.make_curves(shift=-1, noise=0.03), (300, 300), whole=law).law(
        "AUC"
    )
    truth = ndtr((binormal.compute_separation(128_000, 128_000) - 1) / 2**0.5)
    assert segment.estimate(n_pos=128_000, n_neg=128_000) == pytest.approx(truth, abs=0.01)


def test_cells_of_earlier_split_are_shifted_by_bridge(binormal, law):
    original, shifted = binormal.make_curves(), binormal.make_curves(shift=0.3)
    is_new = original["n_pos"] + original["n_neg"] > 8_000
    curves = pd.concat([shifted[~is_new].assign(split=0), original[is_new].assign(split=1)])
    bridges = shifted.query("n_pos == 16_000 and n_neg == 16_000").assign(split=0)
    grown = fit_curves(curves, (100_000, 100_000), 0.2, bridges=bridges)
    for metric in ("AUC", "TNR@99%TPR"):
        expected = law.forecast(1e5, 1e5).metric(metric)
        assert grown.forecast(1e5, 1e5).metric(metric) == pytest.approx(expected, abs=0.003)
