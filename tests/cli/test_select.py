import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

from scaling.cli.main import app
from scaling.core.errors import (
    ColumnNotFoundError,
    OverwriteError,
    ParameterError,
    StudyStateError,
)
from scaling.data.dataset import DataSettings
from scaling.public_study import RunArguments, Study
from scaling.report.text.answers import build_study_answers
from scaling.study.selections import remove_batch_artifacts
from tests.helpers import make_blobs, train_study

SETTINGS = {"label": "label", "model": "tests.helpers:MeanDifference"}
TABLE = make_blobs(6_000, 0.3).sample(frac=1, random_state=0).reset_index(drop=True)
LABELLED = TABLE[:800]
POOL = TABLE[800:].reset_index(drop=True)
TRAINING_SCRIPT = """
import sys
import pyarrow.parquet as pq

_, validation, output = sys.argv[1:]
table = pq.ParquetFile(validation).read()
assert "label" not in table.column_names
scores = map(sum, zip(*table.to_pydict().values()))
open(output, "w").write("score\\n" + "\\n".join(map(str, scores)))
"""


@pytest.fixture(scope="module")
def trained_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("select")
    LABELLED.to_csv(directory / "data.csv", index=False)
    train_study(directory / "data.csv", directory / "study", **SETTINGS)
    return directory


@pytest.fixture
def directory(trained_directory, tmp_path, monkeypatch):
    """The working directory: a copy of the study and its data, with pool.csv."""
    shutil.copytree(trained_directory, tmp_path, dirs_exist_ok=True)
    POOL.drop(columns="label").assign(note="=1+1").to_csv(tmp_path / "pool.csv", index=False)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run_select(*options):
    arguments = ["select", "study", "--pool", "pool.csv", "--workers", 1, *options]
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_selected_batch_trains_without_validating_and_its_forecast_is_checked(directory):
    forecast = json.loads(run_select("--count", 800, "--metric", "TNR@90%TPR", "--json"))
    batch = pd.read_csv("batch.csv")
    inputs = list(POOL.columns.drop("label"))
    assert list(batch) == ["row", *inputs, "note"]
    assert batch["row"].nunique() == 800
    assert set(batch["note"]) == {"'=1+1"}
    np.testing.assert_allclose(batch[inputs], POOL[inputs].iloc[batch["row"]])
    assert forecast["strategy"] in forecast["worths"]
    assert forecast["random_count"] == 40
    negative_mean, positive_mean = POOL.groupby("label")[inputs].mean().to_numpy()
    direction = positive_mean - negative_mean
    assert (batch[inputs] @ direction).std() < 0.6 * (POOL[inputs] @ direction).std()

    previous = Study("study").manifest
    labelled_batch = batch.assign(label=POOL["label"].to_numpy()[batch["row"]])
    pd.concat([LABELLED, labelled_batch]).to_csv("data.csv", index=False)
    study = train_study(directory / "data.csv", directory / "study", **SETTINGS)
    assert study.manifest.prevalence == previous.prevalence
    assert study.manifest.validation_counts.total == 840
    (check,) = study.findings.batch_checks
    assert check.returned_count == 760
    assert list(check.forecast.gain) == forecast["gain"]
    assert check.observed.low <= check.observed.value <= check.observed.high
    assert "selected_rows" in {answer.key for answer in build_study_answers(study.findings)}


def test_labelled_and_repeated_pool_rows_are_not_selected(directory):
    pool = pd.concat([pd.read_csv("data.csv"), POOL[:30], POOL[:30]]).drop(columns="label")
    batch = Study("study").select_rows(pool.assign(row="mine"), 30, workers=1)
    assert sorted(batch["row"]) == list(range(800, 830))
    assert set(batch["row (yours)"]) == {"mine"}
    with pytest.raises(ParameterError, match="30"):
        Study("study").select_rows(pool, 31)


def test_model_at_chance_selects_at_random(tmp_path):
    noise = LABELLED.assign(label=np.arange(800) % 2 == 0)
    settings = SETTINGS | {"grid": {"cells": [[100, 100]]}}
    train_study(noise, tmp_path, **settings)
    study = Study(tmp_path, RunArguments(noise, settings))
    batch = study.select_rows(POOL, 500, workers=1)
    forecast = batch.attrs["forecast"]
    assert (forecast["strategy"], forecast["random_count"], forecast["gain"]) == (
        "random",
        500,
        None,
    )
    assert stats.kstest(batch["row"] / len(POOL), "uniform").pvalue > 0.01


def test_training_command_scores_the_pool_and_must_be_passed_again(directory):
    (directory / "train.py").write_text(TRAINING_SCRIPT)
    command = f"{sys.executable} train.py {{train}} {{validation}} {{output}}"
    # 25 positives are too few for a replay, which keeps the number of jobs at ten.
    rows = LABELLED.groupby("label").head(25)
    rows.to_csv("data.csv", index=False)
    shutil.rmtree("study")
    train_study("data.csv", "study", label="label", command=command, grid={"cells": [[10, 10]]})
    with pytest.raises(ParameterError, match="--command"):
        run_select("--count", 20)
    assert "batch.csv" in run_select("--count", 20, "--command", command)
    assert len(pd.read_csv("batch.csv")) == 20


def test_invalid_requests_raise_before_training(directory):
    study = Study("study")
    with pytest.raises(ParameterError, match="-5"):
        study.select_rows(POOL, -5)
    with pytest.raises(ColumnNotFoundError):
        study.select_rows(POOL.iloc[:, 2:4], 5)
    with pytest.raises(OverwriteError, match=r"data\.csv"):
        run_select("--count", 5, "--out", "data.csv")
    TABLE[:900].to_csv("data.csv", index=False)
    with pytest.raises(StudyStateError):
        study.select_rows(POOL, 5)
    assert not (directory / "study" / "selections").exists()


def test_appended_batch_loses_its_own_columns_and_its_escapes(trained_directory):
    summary = Study(trained_directory / "study").manifest.data_summary
    table = pd.DataFrame(
        {"kind": ["=a", "it's", "'=a", "'=b"], "row": [None, None, 7, 9], "id": [None, None, 1, 2]}
    )
    cleaned = remove_batch_artifacts(table, 2, summary, DataSettings(label="label", group="id"))
    assert list(cleaned) == ["kind", "id"]
    assert cleaned["kind"].tolist() == ["=a", "it's", "=a", "'=b"]
