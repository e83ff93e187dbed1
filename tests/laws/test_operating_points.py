"""Each operating point has its own law, as far as the validation set resolves it."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit, ndtr, ndtri

from scaling import Study
from scaling.laws import fit, fit_curves
from tuning import tails
from tuning.problems import ROOT

THRESHOLDS = np.linspace(-6, 9, 200)


def test_tail_of_mislabelled_positives_is_flat_while_auc_rises():
    study = tails.SimulatedStudy("Mislabelled positives", 0, 0.3, 4.0, 1.5, 0.02, 0.9)
    curve_law = fit_curves(study.measure_curves(), tails.VALIDATION)
    gain = curve_law.law("TNR@99%TPR").gain()
    assert study.compute_truth("TNR@99%TPR") == pytest.approx(0.5, abs=0.01)
    assert gain.estimate == pytest.approx(0.5, abs=0.03)
    assert gain.low < 0.5 < gain.high
    assert abs(gain.gain) < 0.015
    assert curve_law.law("AUC").gain().gain_low > 0


def test_study_and_table_of_the_same_runs_have_overlapping_intervals():
    study = Study(ROOT / "results" / "towns")
    for metric in ("TNR@99%TPR", "TPR@99%TNR"):
        size = {"n_pos": 10 * study.owned.n_pos, "n_neg": 10 * study.owned.n_neg}
        from_curves = study.law(metric).predict(**size).iloc[0]
        from_table = fit(study.features, metric).predict(**size).iloc[0]
        assert from_table["low"] < from_curves["high"]
        assert from_curves["low"] < from_table["high"]


def make_two_law_curves():
    """Binormal curves whose TNR at 99% TPR has its own exponent and weight, as does the reverse."""
    frames = []
    for total in 500 * 2 ** np.arange(8):
        for share in (0.1, 0.3, 0.5, 0.7, 0.9):
            n_pos, n_neg = total * share, total * (1 - share)
            tnr_probit = 1 - 30 * (0.85 / n_pos + 0.15 / n_neg) ** 0.6
            tpr_probit = 1 - 3 * (0.15 / n_pos + 0.85 / n_neg) ** 0.25
            slope = (ndtri(0.99) - tpr_probit) / (ndtri(0.99) - tnr_probit)
            tpr = ndtr(tpr_probit + slope * (ndtri(0.99) - THRESHOLDS))
            keys = {"n_pos": n_pos, "n_neg": n_neg}
            frames.append(pd.DataFrame(keys | {"tpr": tpr, "tnr": ndtr(THRESHOLDS)}))
    return pd.concat(frames)


def test_opposite_tails_have_their_own_exponent_and_class_weight():
    curve_law = fit_curves(make_two_law_curves(), (200_000, 200_000))
    high_recall, high_specificity = (
        curve_law.law(m).power_law for m in ("TNR@99%TPR", "TPR@99%TNR")
    )
    assert high_recall.exponent.value > 1.3 * high_specificity.exponent.value
    assert high_recall.weight_pos.value > 0.65
    assert high_specificity.weight_pos.value < 0.35


def test_unresolved_tail_borrows_from_auc():
    curves = tails.SimulatedStudy(
        "Mislabelled positives", 0, 0.3, 4.0, 1.5, 0.02, 1
    ).measure_curves()
    gains = [
        fit_curves(curves, (count, count)).law("TNR@99.9%TPR").gain() for count in (40_000, 100)
    ]
    resolved, unresolved = (logit(gain.estimate) - logit(gain.now) for gain in gains)
    assert abs(resolved) < 0.1 < unresolved


def test_observed_values_are_the_exact_ones(binormal):
    exact = binormal.make_features(shift=0.1).rename(columns={"AUC": "value"})
    law = fit_curves(binormal.make_curves(), (1_000, 1_000), measure=lambda _: exact).law("AUC")
    expected = exact.groupby(["n_pos", "n_neg"])["value"].mean()
    np.testing.assert_allclose(law.observed["value"], expected, rtol=1e-14)
    points = law.backtests.points.set_index(["n_pos", "n_neg"])
    np.testing.assert_allclose(points["observed"], expected[points.index], rtol=1e-14)
