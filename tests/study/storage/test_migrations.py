import shutil
from pathlib import Path

import pandas as pd
import pytest

import scaling
from scaling.data.splits import split_dataset
from scaling.study import pipeline
from scaling.study.storage.derived_tables import compute_tables
from scaling.study.storage.legacy_identities import convert_to_legacy_hashes
from scaling.study.storage.store import StudyStore
from tests.helpers import design_study, get_run_file_times, make_blobs, train_study
from tests.study.rounds import run_round

STORED_STUDIES = Path(__file__).parent / "stored"


@pytest.fixture
def format_1_directory(tmp_path):
    """Commit 2c883bb made it from `make_blobs(400)`."""
    return shutil.copytree(STORED_STUDIES / "format-1", tmp_path / "study")


@pytest.mark.parametrize(
    "directory", sorted(STORED_STUDIES.glob("format-?")), ids=lambda path: path.name
)
def test_every_released_format_opens_complete_and_unmodified(directory):
    before = {path: path.stat().st_mtime_ns for path in directory.rglob("*")}
    study = scaling.Study(directory)
    written = pd.read_csv(directory / "features.csv")
    recomputed = compute_tables(study.score_store, study.metrics)
    pd.testing.assert_frame_equal(recomputed.features[written.columns], written)
    assert len(written) == len(study.manifest.runs)
    assert study.runs["mended"].notna().any()
    assert len(study.check())
    assert study.check()["observed"].notna().all()
    assert len(study.scores(*study.get_largest_cell()))
    assert {path: path.stat().st_mtime_ns for path in directory.rglob("*")} == before


def test_format_2_rerun_keeps_runs_and_rounds(tmp_path):
    """Release 0.2.0 made it from `make_blobs(400)`, and then from these rows."""
    table = pd.concat([make_blobs(400), make_blobs(400, seed=1)], ignore_index=True)
    directory = shutil.copytree(STORED_STUDIES / "format-2", tmp_path / "study")
    files = get_run_file_times(directory)
    study = train_study(directory, directory, data=table)
    assert get_run_file_times(directory) == files
    assert [one.get_largest_cell() for one in (*study.earlier_rounds, study)] == [
        (80, 80),
        (320, 320),
    ]
    scores = study.scores(320, 320)
    assert scores["label"].tolist() == table["label"][scores["row"]].tolist()


def test_format_2_keeps_its_runs_through_later_edits(tmp_path):
    table = pd.concat([make_blobs(400), make_blobs(400, seed=1)], ignore_index=True)
    directory = shutil.copytree(STORED_STUDIES / "format-2", tmp_path / "study")
    keys = {run.key for run in scaling.Study(directory).manifest.runs}
    migrated = run_round(directory, directory, data=table)
    assert (migrated.keys, migrated.manifest.format_version) == (keys, 3)
    edited = table[table.columns[::-1]][::-1].reset_index(drop=True)
    edited["x0"] *= 1 + 2e-16
    assert run_round(directory, directory, data=edited).keys == keys
    grown = pd.concat([edited, make_blobs(800, seed=2), table[:100]], ignore_index=True)
    extended = run_round(directory, directory, data=grown)
    assert keys < extended.keys
    assert extended.manifest.appended_rows.added.total == 800
    scores = scaling.Study(directory).scores(320, 320)
    assert scores["label"].tolist() == grown["label"][scores["row"]].tolist()


@pytest.mark.parametrize("is_edited", [False, True])
def test_format_2_exclusions_are_judged_again_unless_the_file_was_edited(tmp_path, is_edited):
    directory = shutil.copytree(STORED_STUDIES / "format-2", tmp_path / "study")
    store = StudyStore(directory)
    manifest = store.load_manifest()
    manifest.data_summary.dropped_columns = {"x0": "it is constant"}
    store.save_manifest(manifest)
    path = directory / "experiment.toml"
    path.write_text(path.read_text().replace("[data]", '[data]\ndrop = ["x0", "x1"]'))
    if not is_edited:
        store.files.register_file(path.name)
    columns = design_study(directory, directory, data=make_blobs(800)).dataset.columns
    assert ("x0" in columns, "x1" in columns) == (not is_edited, False)


def test_format_2_is_archived_if_its_runs_are_superseded(tmp_path):
    table = pd.concat([make_blobs(400), make_blobs(400, seed=1)], ignore_index=True)
    directory = shutil.copytree(STORED_STUDIES / "format-2", tmp_path / "study")
    before = scaling.Study(directory).features
    run_round(directory, directory, data=table, model="tests.helpers:MeanDifference")
    pd.testing.assert_frame_equal(scaling.Study(directory).earlier_rounds[-1].features, before)


@pytest.mark.parametrize(
    ("settings", "digest"),
    [
        ({}, "134fb9ec163f771c1a6efc07"),
        ({"group": "ward"}, "bac5fe53f26f1421e7b9b2e6"),
        ({"time": "day"}, "5d42dd37a587266ccd75a624"),
    ],
)
def test_legacy_identities_match_those_of_format_2(settings, digest):
    """Release 0.2.0 gave this table splits with these digests."""
    table = make_blobs(200).assign(
        colour=list("rgbr") * 50, ward=list(range(40)) * 5, day=[0, 1, 2, 3, 4] * 40
    )
    dataset = convert_to_legacy_hashes(design_study(table, **settings).dataset)
    assert split_dataset(dataset).digest == digest


def test_format_3_keeps_its_runs_and_its_selected_rows(tmp_path):
    """It was run on `make_blobs(400)`. Of the next 400 rows, the first 100 were selected."""
    table = pd.concat([make_blobs(400), make_blobs(400, seed=1)], ignore_index=True)
    directory = shutil.copytree(STORED_STUDIES / "format-3", tmp_path / "study")
    stored = scaling.Study(directory).manifest
    (directory / "rows.parquet").unlink()
    assert run_round(directory, directory, data=table).manifest == stored
    assert stored.returned_selections[0].selected == (100, 0)


def test_format_1_rerun_keeps_runs_and_forecasts_and_stores_rows(format_1_directory):
    before, files = scaling.Study(format_1_directory), get_run_file_times(format_1_directory)
    checked = before.check()
    for _ in range(2):
        study = train_study(format_1_directory, format_1_directory, data=make_blobs(400))
        assert get_run_file_times(format_1_directory) == files
    assert (study.manifest.format_version, study.manifest.round_number) == (3, 1)
    pd.testing.assert_frame_equal(study.features, before.features)
    pd.testing.assert_frame_equal(study.check(), checked)
    scores = study.scores(80, 80)
    assert scores["label"].tolist() == make_blobs(400)["label"][scores["row"]].tolist()


def test_format_1_is_extended_by_appended_rows(format_1_directory):
    before = scaling.Study(format_1_directory)
    keys, dates = {run.key for run in before.manifest.runs}, set(before.check()["date"])
    table = pd.concat([make_blobs(400), make_blobs(400, seed=1)], ignore_index=True)
    study = train_study(format_1_directory, format_1_directory, data=table, model="linear")
    assert keys < {run.key for run in study.manifest.runs}
    assert study.get_largest_cell() == (370, 370)
    assert dates < set(study.check()["date"])
    assert study.earlier_rounds[0].manifest.format_version == 1


def test_format_1_runs_are_not_reused_for_another_model(format_1_directory):
    keys = {run.key for run in scaling.Study(format_1_directory).manifest.runs}
    study = train_study(
        format_1_directory,
        format_1_directory,
        data=make_blobs(400),
        model="tests.helpers:MeanDifference",
    )
    assert not keys & {run.key for run in study.manifest.runs}


def test_format_1_files_are_backed_up_before_replacement(format_1_directory):
    (format_1_directory / "report.html").write_text("annotated by the user")
    pipeline.refresh_tables(format_1_directory)
    assert (format_1_directory / "format-1/report.html").read_text() == "annotated by the user"
    assert len(pd.read_csv(format_1_directory / "cells.csv")) == 8
