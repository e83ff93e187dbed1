import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import scaling
from scaling.core.errors import DataValueError, StudyStateError
from scaling.report.text.setup import describe_setup
from tests.helpers import (
    MeanDifference,
    collect_study,
    make_blobs,
    make_gaussian_scores,
    train_study,
)

TABLE = make_blobs(1_200, positive_share=0.4).sample(frac=1, random_state=0).reset_index(drop=True)
GRID = {"sizes": [40, 80, 160], "positive_shares": [0.5]}


def train_jobs(directory, table):
    """Train each job of `jobs.csv`, and return a long table of scores."""
    inputs = table.filter(like="x")
    scores = []
    for job in pd.read_csv(directory / "jobs.csv").to_dict("records"):
        training = pd.read_csv(directory / job.pop("train"))
        validation = pd.read_csv(directory / job.pop("validation"))
        assert not set(training["row"]) & set(validation["row"])
        model = MeanDifference().fit(inputs.iloc[training["row"]], training["label"].to_numpy())
        predicted = model.decision_function(inputs.iloc[validation["row"]])
        scores.append(validation.assign(score=predicted.array, **job))
    return pd.concat(scores, ignore_index=True).sample(frac=1, random_state=0)


def test_folds_and_appended_rows_match_a_local_study(tmp_path):
    external_directory = tmp_path / "external"
    for table, options in ((TABLE[:400], {"folds": True}), (TABLE[::-1], {})):
        table = table.reset_index(drop=True)
        scaling.export(table, external_directory, label="label", grid=GRID, **options)
        external = collect_study(train_jobs(external_directory, table), external_directory)
        local = train_study(
            table, tmp_path / "local", grid=GRID, model=MeanDifference(), inputs="columns"
        )
        assert external.manifest.fold_count == 5
        expected = local.cells.set_index(["n_pos", "n_neg"]).sort_index()
        actual = external.cells.set_index(["n_pos", "n_neg"]).sort_index()
        pd.testing.assert_frame_equal(actual, expected)
        pd.testing.assert_frame_equal(external.scores(20, 20, 3), local.scores(20, 20, 3))
    assert pd.read_csv(external_directory / "jobs.csv")["n_pos"].min() > 80
    assert external.manifest.round_number == 2
    assert external.check()["observed"].notna().tolist() == [True] * len(external.metrics)


@pytest.mark.parametrize("split", [{}, {"time": "day"}])
def test_holdout_keeps_collected_runs_after_rows_are_appended(tmp_path, split):
    table = TABLE.assign(day=np.arange(1_200)) if split else TABLE
    scaling.export(table[:400], tmp_path, label="label", grid=GRID, **split)
    first = collect_study(train_jobs(tmp_path, table), tmp_path)
    scaling.export(table, tmp_path, label="label", grid=GRID, **split)
    pd.testing.assert_frame_equal(scaling.Study(tmp_path).features, first.features)
    later = collect_study(train_jobs(tmp_path, table), tmp_path)
    assert later.get_largest_cell().total > 900
    assert later.cells["split"].tolist()[:4] == [0, 0, 0, 1]


def test_scores_of_another_fold_are_rejected(tmp_path):
    scaling.export(TABLE, tmp_path, label="label", grid={"cells": [[20, 20]]}, folds=True)
    scores = train_jobs(tmp_path, TABLE)
    with pytest.raises(DataValueError, match=r"jobs\.csv"):
        collect_study(scores.assign(seed=scores["seed"] + 1), tmp_path)


def test_edited_rows_archive_the_collected_runs_until_the_edit_is_undone(tmp_path):
    scaling.export(TABLE, tmp_path, label="label", grid=GRID)
    first = collect_study(train_jobs(tmp_path, TABLE), tmp_path)
    scaling.export(TABLE[1:], tmp_path, label="label", grid=GRID)
    assert len(pd.read_csv(tmp_path / "jobs.csv")) == len(first.features)
    scaling.export(TABLE, tmp_path, label="label", grid=GRID)
    assert pd.read_csv(tmp_path / "jobs.csv").empty
    pd.testing.assert_frame_equal(scaling.Study(tmp_path).features, first.features)


def test_study_that_was_never_exported_cannot_be_exported_into(tmp_path):
    collect_study(make_gaussian_scores([(5, 5)], row_count=40), tmp_path)
    with pytest.raises(StudyStateError):
        scaling.export(TABLE, tmp_path, label="label")


def test_export_of_format_2_keeps_its_collected_runs(tmp_path):
    """Release 0.2.0 exported it from `TABLE[:400]`, and collected its runs."""
    stored = Path(__file__).parent / "storage/stored/format-2-exported"
    directory = shutil.copytree(stored, tmp_path / "study")
    before = scaling.Study(directory)
    expected = before.scores(20, 20)
    scaling.export(TABLE, directory, label="label", grid=GRID | {"seeds": 1})
    study = scaling.Study(directory)
    pd.testing.assert_frame_equal(study.features, before.features)
    actual = study.scores(20, 20).sort_values("row", ignore_index=True)
    pd.testing.assert_frame_equal(actual, expected)
    assert collect_study(train_jobs(directory, TABLE), directory).get_largest_cell().total > 900


def test_export_logs_the_class_the_split_and_the_excluded_columns(tmp_path, caplog):
    table = TABLE.assign(leak=TABLE["label"], ward=np.arange(1_200) % 300)
    with caplog.at_level("INFO", "scaling"):
        scaling.export(table, tmp_path, label="label", grid=GRID, group="ward")
    manifest = collect_study(train_jobs(tmp_path, table), tmp_path).manifest
    assert list(manifest.data_summary.dropped_columns) == ["leak"]
    sentences = describe_setup(manifest.model_copy(update={"runs": []}))
    assert len(sentences) >= 4
    assert all(sentence in caplog.text for sentence in sentences)
