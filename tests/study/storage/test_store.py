"""A study directory that also holds the user's files."""

import errno
import os
import shutil
from dataclasses import replace

import filelock
import pandas as pd
import pytest

import scaling
from scaling.core.errors import (
    OverwriteError,
    StudyStateError,
)
from scaling.study import pipeline
from scaling.study.config.sources import choose_study_directory, resolve_source
from tests.helpers import (
    collect_study,
    make_blobs,
    make_gaussian_scores,
    make_grid_cells,
    train_study,
)

SETTINGS = {
    "label": "label",
    "model": "tests.helpers:MeanDifference",
    "grid": {"cells": [[50, 50]]},
}


@pytest.fixture
def study(tmp_path):
    return collect_study(
        make_gaussian_scores(make_grid_cells([100, 200, 400]), row_count=400), tmp_path / "study"
    )


@pytest.mark.parametrize("name", ["curves.parquet", "rows.parquet", "features.csv", "cells.csv"])
def test_input_with_a_reserved_name_is_not_overwritten(tmp_path, name):
    path = tmp_path / name
    make_blobs(300).to_csv(path, index=False) if name.endswith("csv") else make_blobs(
        300
    ).to_parquet(path)
    before = path.read_bytes()
    with pytest.raises(OverwriteError, match=name):
        train_study(path, tmp_path, **SETTINGS)
    assert [(file.name, file.read_bytes()) for file in tmp_path.glob("[!.]*")] == [(name, before)]


@pytest.mark.parametrize("name", ["experiment.toml", "runs.csv", "report.html", "study.json"])
def test_foreign_file_with_a_reserved_name_is_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises((OverwriteError, StudyStateError), match=name):
        train_study(make_blobs(300), tmp_path, **SETTINGS)
    assert (tmp_path / name).read_text() == "mine"


def test_collect_does_not_overwrite_its_input(tmp_path):
    make_gaussian_scores([(5, 5)], row_count=40).to_csv(tmp_path / "runs.csv", index=False)
    with pytest.raises(OverwriteError, match=r"runs\.csv"):
        scaling.collect(tmp_path / "runs.csv", tmp_path)
    assert "score" in pd.read_csv(tmp_path / "runs.csv")


def test_repeated_export_keeps_edited_and_foreign_files(tmp_path):
    def export_cell(cell):
        return scaling.export(make_blobs(300), tmp_path, label="label", grid={"cells": [cell]})

    rows = export_cell([5, 5])
    (rows / "old").mkdir()
    shutil.copy(rows / "pos5_neg5_seed0.csv", rows / "old")
    for name in ("pos5_neg5_seed1.csv", "validation.csv"):
        pd.read_csv(rows / name).assign(score=1).to_csv(rows / name)
    with pytest.raises(OverwriteError, match=r"validation\.csv"):
        export_cell([6, 6])
    (rows / "validation.csv").rename(rows / "scored.csv")
    export_cell([6, 6])
    kept = {path.relative_to(rows).as_posix() for path in rows.rglob("*5_neg5*")}
    assert kept == {"old/pos5_neg5_seed0.csv", "pos5_neg5_seed1.csv"}


def test_export_does_not_overwrite_a_foreign_validation_file(tmp_path):
    (tmp_path / "rows").mkdir()
    (tmp_path / "rows/validation.csv").write_text("mine")
    with pytest.raises(OverwriteError, match=r"validation\.csv"):
        scaling.export(make_blobs(300), tmp_path, label="label")
    assert (tmp_path / "rows/validation.csv").read_text() == "mine"


@pytest.mark.parametrize("name", ["runs.csv.tmp", "runs.csv", ".lock"])
def test_symlink_in_a_study_is_not_followed(study, tmp_path, name):
    (tmp_path / "thesis.tex").write_text("mine")
    (study.directory / name).unlink(missing_ok=True)
    (study.directory / name).symlink_to(tmp_path / "thesis.tex")
    if name.endswith("tmp"):
        pipeline.refresh_tables(study.directory)
    else:
        with pytest.raises(OverwriteError, match=name):
            pipeline.refresh_tables(study.directory)
    assert (tmp_path / "thesis.tex").read_text() == "mine"


@pytest.mark.parametrize("error_number", [errno.EACCES, errno.EROFS])
def test_read_only_study_is_named_and_stays_readable(study, monkeypatch, error_number):
    def deny_access(*_, **__):
        raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr(filelock.FileLock, "acquire", deny_access)
    with pytest.raises(StudyStateError, match=os.strerror(error_number)):
        pipeline.refresh_tables(study.directory)
    pd.testing.assert_frame_equal(scaling.Study(study.directory).features, study.features)


def test_edited_table_is_kept_and_not_read(study):
    study.features.assign(AUC=0.1).to_csv(study.directory / "features.csv", index=False)
    pd.testing.assert_frame_equal(
        scaling.Study(pipeline.refresh_tables(study.directory)).features, study.features
    )
    assert set(pd.read_csv(study.directory / "features.csv")["AUC"]) == {0.1}


def test_features_survive_deleted_score_files(study):
    before = (study.directory / "features.csv").read_bytes()
    for path in sorted(study.directory.glob("runs/*"))[3:]:
        path.unlink()
    assert scaling.Study(pipeline.refresh_tables(study.directory)).missing_score_count == 15
    assert (study.directory / "features.csv").read_bytes() == before
    later = collect_study(make_gaussian_scores([(9, 9)], row_count=400), study.directory)
    assert (len(later.features), later.unfinished_run_count) == (20, 0)


def test_replaced_score_file_invalidates_its_features(study):
    key = study.manifest.runs[0].key
    record = study.store.load_run(key)
    study.store.save_run(key, replace(record, scores=-record.scores))
    again = scaling.Study(study.directory).features["AUC"]
    assert again[0] == pytest.approx(1 - study.features["AUC"][0])
    assert again[1:].tolist() == pytest.approx(study.features["AUC"][1:].tolist())


def test_data_files_get_distinct_default_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "feb").mkdir()
    directories = []
    for name in ("q.jan.csv", "q.feb.csv", "q.feb.tsv", "feb/q.feb.csv", "q.feb.csv"):
        make_blobs(300).to_csv(name, index=False)
        directories.append(choose_study_directory(resolve_source(name, {"label": "label"})).name)
        scaling.export(name, label="label", grid={"cells": [[5, 5]]})
    assert directories == [
        "q.jan-study",
        "q.feb-study",
        "q.feb-2-study",
        "q.feb-3-study",
        "q.feb-study",
    ]


def test_study_behind_a_symlink_resolves_its_data_path(tmp_path):
    (tmp_path / "disk/deep/down").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "disk/deep/down")
    make_blobs(300).to_csv(tmp_path / "mine.csv", index=False)
    study = train_study(tmp_path / "mine.csv", tmp_path / "link/study", **SETTINGS)
    assert train_study(study.directory, study.directory).manifest == study.manifest
