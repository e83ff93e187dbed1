"""Accuracy and coverage on small seeded samples, each under a prior that never saw its source."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.forecasts import fit_held_out
from benchmarks.pilots import score_pilots
from benchmarks.tails import score_families
from tuning import tails
from tuning.learning import Stage
from tuning.problems import ROOT, Prior
from tuning.records import read_pilots
from tuning.sources import get_fold


@pytest.fixture(scope="module")
def pilot_scores():
    return score_pilots(pilot for pilot in read_pilots() if pilot.summary["collection"] == "tables")


def test_pilot_error_and_bias_are_bounded_for_every_model(pilot_scores):
    means = pilot_scores.groupby("model")[["Error", "Bias"]].mean()
    assert len(means) == 4
    assert pilot_scores["Error"].mean() < min(0.21, pilot_scores["Last value"].mean() / 1.8)
    assert means["Error"].max() < 0.27
    assert means["Bias"].abs().max() < 0.1


def test_pilot_intervals_are_calibrated_and_narrow(pilot_scores):
    assert 0.84 < pilot_scores["Coverage"].mean() < 0.96
    assert 0.84 < pilot_scores["Gain coverage"].mean() < 0.98
    assert pilot_scores["Width"].mean() < 0.95


def test_tails_of_held_out_families_are_accurate_and_covered():
    scores = score_families(tails.HELD_OUT_FAMILIES, indices=[200])
    assert scores["Error"].mean() < 0.12
    assert scores["Coverage"].mean() >= 0.85
    assert scores["Width"].mean() < 0.6


def test_table_law_beats_pow3_on_grids():
    grids = pd.read_parquet(ROOT / "tuning" / "grids.parquet").groupby(["source", "grid"])
    points = pd.concat(
        fit_held_out(grid.drop(columns=["source", "grid"]), "TPR@99%TNR", source).backtests.points
        for (source, _), grid in list(grids)[::3]
    ).query("holdout == '8× ahead'")
    assert points["error"].mean() < 0.75 * points["pow3_error"].mean()
    assert points["coverage"].mean() > 0.8


class SlopeProblem:
    """A problem whose error is zero where `slope_mean` equals `truth`."""

    suite = "grids"

    def __init__(self, source, truth):
        self.source = source
        self.truth = truth

    def compute_errors(self, prior):
        return prior.slope_mean**2 - self.truth**2 + np.array([[0], [-0.1], [0.1]])


def test_held_out_source_does_not_affect_its_folds_prior():
    sources = [f"source {index}" for index in range(30)]

    def learn_slope(held_out_truth, held_out_fold):
        problems = [SlopeProblem(s, held_out_truth if get_fold(s) == 0 else 0.6) for s in sources]
        return Stage(problems, ["slope_mean"]).fit(Prior(), held_out_fold, 3).slope_mean

    assert learn_slope(0.1, held_out_fold=0) == learn_slope(0.9, held_out_fold=0)
    assert learn_slope(0.1, held_out_fold=0) == pytest.approx(0.6, abs=0.01)
    assert learn_slope(0.1, held_out_fold=None) < learn_slope(0.9, held_out_fold=None)
