import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from scaling.core.errors import StudyStateError
from tests.helpers import MeanDifference, get_run_file_times, train_study

SETTINGS = {"model": MeanDifference(), "drop": ["region"]}


@pytest.fixture(scope="module")
def table():
    """One strong predictor in the north, many weak ones in the south, and none in the west."""
    generator = np.random.default_rng(0)
    labels = generator.integers(2, size=4_500)
    region = np.array(["north", "south", "west"] * 1_500)
    values = generator.normal(size=(4_500, 100))
    values[:, 0] += 6 * (labels - 0.5) * (region == "north")
    values[:, 1:] += 0.6 * ((labels - 0.5) * (region == "south"))[:, None] * np.resize([1, -1], 99)
    region[:12] = ["isle", "cape"] * 6
    return pd.DataFrame(values).add_prefix("x").assign(label=labels, region=region)


def test_segments_use_stored_scores_and_are_sorted_weakest_first(table, tmp_path):
    study = train_study(table, tmp_path, validation=3_000, **SETTINGS)
    with pytest.raises(StudyStateError, match="--by"):
        study.segments("AUC")
    file_times = get_run_file_times(tmp_path)
    study = train_study(table, tmp_path, validation=3_000, by="Region", **SETTINGS)
    assert get_run_file_times(tmp_path) == file_times

    segments = study.segments("AUC").set_index("segment")
    assert set(segments.index) == {"north", "south", "west", "(small segments)"}
    assert segments["value"].dropna().is_monotonic_increasing
    assert study.segments("EER")["value"].dropna().is_monotonic_decreasing
    scores = study.scores(*study.get_largest_cell())
    north_scores = scores[table["region"][scores["row"]].to_numpy() == "north"]
    north = segments.loc["north"]
    expected_auc = roc_auc_score(north_scores["label"], north_scores["score"])
    assert north["value"] == pytest.approx(expected_auc)
    assert north["now"] == pytest.approx(expected_auc, abs=0.03)
    assert north["gain"] > 0
    assert segments.index[segments["lags"]].tolist() == ["west"]
    assert segments["estimate"]["west"] == pytest.approx(0.5, abs=0.06)


def test_groups_reduce_the_effective_validation_size(table, tmp_path):
    grouped = table[:150].loc[np.arange(1_500) % 150].reset_index(names="patient")
    grouped["x5"] += np.random.default_rng(1).normal(size=1_500)
    study = train_study(
        grouped, tmp_path, group="patient", grid={"cells": [[400, 400]]}, **SETTINGS
    )
    assert study.manifest.validation_counts.total == 1_500
    assert study.effective_validation_counts.total == pytest.approx(150, rel=0.3)
    interval = study.curve(400, 400).interval("AUC")
    assert interval.high - interval.low > 0.15
