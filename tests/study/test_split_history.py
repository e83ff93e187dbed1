"""Studies that are run again after rows were appended or edited."""

import os
import signal
import subprocess

import numpy as np
import pandas as pd
import pytest

import scaling
from tests.helpers import build_command, get_run_file_times, make_blobs, train_study, wait_until

MODEL = "tests.helpers:MeanDifference"
TABLE = make_blobs(4_000, positive_share=0.3).sample(frac=1, random_state=0).reset_index(drop=True)
GROUPED_TABLE = TABLE.assign(ward=np.arange(4_000) % 900)


def start_study(directory, table, **settings):
    table.to_csv(directory / "mine.csv", index=False)
    settings = {"label": "label", "model": MODEL} | settings
    return train_study(directory / "mine.csv", directory / "study", **settings)


def rerun_study(study, table):
    table.to_csv(study.directory.parent / "mine.csv", index=False)
    return train_study(study.directory, study.directory)


@pytest.mark.parametrize("split_method", ["folds", "groups", "validation file", "holdout"])
def test_appending_rows_keeps_runs_extends_the_grid_and_checks_the_forecast(tmp_path, split_method):
    make_blobs(1_000, seed=1).to_csv(tmp_path / "test.csv", index=False)
    table, settings = {
        "folds": (TABLE, {}),
        "groups": (GROUPED_TABLE, {"group": "ward"}),
        "validation file": (TABLE, {"validation": tmp_path / "test.csv"}),
        "holdout": (TABLE, {"validation": 100}),
    }[split_method]
    study = start_study(tmp_path, table[:500], **settings)
    for number, rows in enumerate([2_000, 4_000] if split_method == "folds" else [4_000], 2):
        before, files, cell = (
            study,
            get_run_file_times(study.directory),
            study.manifest.runs[-1].cell,
        )
        scored = study.scores(*cell, seed=1)
        study = rerun_study(study, table[:rows])
        assert files.items() < get_run_file_times(study.directory).items()
        assert len(before.features.merge(study.features)) == len(before.features)
        pd.testing.assert_frame_equal(study.scores(*cell, seed=1), scored)
        largest_cell = study.manifest.runs[-1].cell
        assert largest_cell.total > 0.78 * rows
        assert set(scored["row"]) <= set(study.scores(*largest_cell, seed=1)["row"])
        assert (study.manifest.round_number, study.manifest.appended_rows.shifted_columns) == (
            number,
            [],
        )
        checked = study.check().query("metric == 'AUC'").iloc[-1]
        assert (checked["n_pos"], checked["n_neg"]) == largest_cell
        assert checked["estimate"] == pytest.approx(checked["observed"], abs=0.05)
        assert set(study.bridge_curves["split"]) == set(range(number - 1))
    files = get_run_file_times(study.directory)
    assert train_study(study.directory, study.directory).manifest == study.manifest
    assert get_run_file_times(study.directory) == files


def test_repeated_command_extends_the_study_in_any_row_order(tmp_path):
    first = start_study(tmp_path, TABLE[:500])
    table = TABLE[:1_500][::-1].reset_index(drop=True)
    later = start_study(tmp_path, table)
    assert {run.key for run in first.manifest.runs} < {run.key for run in later.manifest.runs}
    scores = later.scores(*first.manifest.runs[0].cell)
    assert scores["row"].min() >= 1_000
    np.testing.assert_array_equal(scores["label"], table["label"][scores["row"]])


def test_recorded_forecast_without_a_cell_of_its_size_has_only_the_nearest_value(tmp_path):
    study = start_study(tmp_path, TABLE[:500])
    study.record_forecast(600, 1_400, metrics=["AUC"])
    extended = rerun_study(study, TABLE[:2_000])
    check = extended.check().set_index("n_pos").loc[600]
    assert np.isnan(check["observed"])
    assert check["nearest_observed"] == extended.get_measured_value(
        "AUC", extended.get_largest_cell()
    )


def test_distribution_shift_in_appended_rows_is_detected(tmp_path):
    study = start_study(tmp_path, TABLE[:1_000])
    appended = TABLE[1_000:2_000].assign(x3=TABLE["x3"] + 1)
    appended = appended.assign(label=appended["label"] | (appended.index % 3 == 0))
    later = rerun_study(study, pd.concat([TABLE[:1_000], appended]))
    appended_rows = later.manifest.appended_rows
    assert ("x3" in appended_rows.shifted_columns, appended_rows.has_class_ratio_shift) == (
        True,
        True,
    )
    old, new = later.findings.append_check.auc_by_origin
    assert new.high < old.low


@pytest.mark.parametrize("change", ["corrected", "removed"])
def test_edits_start_a_new_round_and_reverting_them_trains_nothing(tmp_path, change):
    table, grid = TABLE[:200], {"seeds": 2}
    first = start_study(tmp_path, table, grid=grid)
    corrected = table.assign(label=table["label"] ^ (table.index < 20))
    second = rerun_study(first, corrected if change == "corrected" else table[20:])
    assert not {run.key for run in first.manifest.runs} & {run.key for run in second.manifest.runs}
    (earlier,) = second.earlier_rounds
    pd.testing.assert_frame_equal(earlier.features, first.features)
    assert len(
        scaling.Study(second.directory / "rounds/1").scores(*first.get_largest_cell())
    ) == pytest.approx(40, abs=1)
    files = get_run_file_times(first.directory)
    pd.testing.assert_frame_equal(rerun_study(first, table).features, first.features)
    assert get_run_file_times(first.directory) == files


def test_later_dates_become_the_validation_rows_and_the_old_runs_stay(tmp_path):
    table = TABLE.assign(date=pd.date_range("2020-01-01", periods=4_000))
    first = start_study(tmp_path, table[:500], time="date")
    later = rerun_study(first, table[:1_000])
    assert len(first.features.merge(later.features)) >= len(first.features) - 3
    assert later.scores(*later.manifest.runs[-1].cell)["row"].min() == 800


def test_second_round_resumes_after_sigkill(tmp_path):
    model = "tests.study.test_faults:FaultInjector"
    study = start_study(tmp_path, TABLE[:300], model=model)
    files = get_run_file_times(study.directory)
    TABLE[:2_400].to_csv(tmp_path / "mine.csv", index=False)
    driver = subprocess.Popen(
        build_command("run", study.directory, "--workers", 1),
        env=os.environ | {"INJECTED_FAULT": "hang below 1000"},
        stderr=subprocess.DEVNULL,
    )
    wait_until(lambda: len(get_run_file_times(study.directory)) >= len(files) + 5)
    driver.send_signal(signal.SIGKILL)
    driver.wait()
    assert scaling.Study(study.directory).unfinished_run_count
    files = get_run_file_times(study.directory)
    resumed = train_study(study.directory, study.directory)
    assert files.items() < get_run_file_times(study.directory).items()
    assert (resumed.unfinished_run_count, resumed.manifest.round_number) == (0, 2)
    assert resumed.check()["observed"].notna().tolist() == [True] * len(resumed.metrics)
