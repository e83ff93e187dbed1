import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from scaling.cli.main import app
from scaling.core.errors import OverwriteError
from tests.helpers import (
    get_run_file_times,
    make_blobs,
    make_gaussian_scores,
    make_grid_cells,
    run_cli,
)


def invoke_command(*arguments):
    """Run a command in this process, and return its standard output, parsed if it is JSON."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


@pytest.fixture(scope="module")
def study_directory(tmp_path_factory):
    """A study of a European-format CSV file with 2% positives, run in a subprocess."""
    directory = tmp_path_factory.mktemp("mine")
    table = make_blobs(20_000, positive_share=0.02).sample(frac=1, random_state=0)
    table = table.assign(label=table["label"].map({0: "fine", 1: "Fraud "}), id=range(20_000))
    table.to_csv(directory / "mine.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig")
    process = run_cli("run", "mine.csv", "--label", "Label", "--model", "linear", cwd=directory)
    assert process.returncode == 0, process.stderr
    assert "'Fraud'" in process.stderr
    assert "'id'" in process.stderr
    summary = json.loads((directory / "mine-study/laws.json").read_bytes())
    assert process.stdout.splitlines()[1].strip() == summary["answers"]["setup"][0]
    return directory / "mine-study"


def test_run_writes_features_of_a_trained_model(study_directory):
    features = pd.read_csv(study_directory / "features.csv")
    assert list(features)[:7] == ["n_pos", "n_neg", "seed", "arm", "val_pos", "val_neg", "AUC"]
    assert features["AUC"].iloc[-1] > 0.88
    assert features["AP"].max() < 0.7  # at the prevalence of 2%, not the validation set's


def test_saved_experiment_retrains_nothing(study_directory):
    file_times = get_run_file_times(study_directory)
    assert "answers" in invoke_command("run", study_directory / "experiment.toml", "--json")
    assert get_run_file_times(study_directory) == file_times


def test_fit_prints_the_power_law(study_directory):
    power_law = invoke_command("fit", study_directory, "--metric", "auc", "--json")["power_law"]
    assert power_law["exponent"]["value"] > 0
    assert power_law["formula"] in invoke_command("fit", study_directory, "--metric", "AUC")


def test_recorded_forecast_is_checked_as_untrained(study_directory):
    cell = ("--n-pos", 900, "--n-neg", 9_000)
    forecast = invoke_command("forecast", study_directory, *cell, "--json")["AUC"]
    assert forecast["low"] < forecast["estimate"] < forecast["high"]
    assert invoke_command("check", study_directory, "--json")["metrics"] == []
    assert "9,000" not in invoke_command("check", study_directory)
    output = invoke_command("forecast", study_directory, *cell, "--record")
    (path,) = study_directory.glob("forecasts/*.json")
    assert path.name in output
    assert "9,000" in invoke_command("check", study_directory)
    check = invoke_command("check", study_directory, "--json")["metrics"][0]
    assert (check["estimate"], check["observed"]) == (pytest.approx(forecast["estimate"]), None)


def test_plan_spends_the_budget(study_directory):
    arguments = "--metric", "AUC", "--budget", 5_000, "--cost-pos", 5, "--json"
    plan = invoke_command("plan", study_directory, *arguments)
    assert 5 * plan["n_pos"] + plan["n_neg"] == pytest.approx(5_000, rel=0.01)


def test_commands_accept_a_table_of_percentages(tmp_path):
    sizes = 100 * 2 ** np.arange(6)
    rows = "".join(f"{n};{90 - 200 / np.sqrt(n):.6f}\r\n" for n in sizes).replace(".", ",")
    path = tmp_path / "curve.csv"
    path.write_text(f"My runs\r\n\r\nN; Accuracy\r\n{rows}")
    plan = invoke_command("plan", path, "--metric", "accuracy", "--target", "88%", "--json")
    assert plan["n"] == pytest.approx(10_000, rel=0.1)
    assert "n^−0.5" in invoke_command("fit", path)
    assert "0.880" in invoke_command("forecast", path, "--n", 10_000)


def test_report_restores_the_output_of_collect(tmp_path):
    make_gaussian_scores(make_grid_cells([100])).to_parquet(tmp_path / "scores.parquet")
    output = invoke_command("collect", tmp_path / "scores.parquet", "--out", tmp_path / "study")
    (tmp_path / "study/report.html").unlink()
    assert invoke_command("report", tmp_path / "study") == output
    assert (tmp_path / "study/report.html").exists()


def test_relabel_escapes_formulas_and_never_overwrites(tmp_path):
    data_path, output_path = tmp_path / "mine.csv", tmp_path / "out.csv"
    make_blobs(300).assign(note="=1+1").to_csv(data_path, index=False)
    arguments = "relabel", data_path, "--label", "label", "--out", output_path
    invoke_command(*arguments, "--model", "tests.helpers:MeanDifference", "--workers", 1)
    assert pd.read_csv(output_path)["note"].tolist() == ["'=1+1"] * 30
    with pytest.raises(OverwriteError):
        invoke_command(*arguments)


@pytest.mark.parametrize(
    "arguments",
    [["run", "absent.toml"], ["run", "absent.csv", "--label", "y"], ["report", "absent-study"]],
)
def test_input_error_prints_one_line_and_writes_nothing(tmp_path, arguments):
    process = run_cli(*arguments, cwd=tmp_path)
    assert (process.returncode, process.stdout) == (1, "")
    (message,) = process.stderr.splitlines()
    assert message.startswith("Error: ")
    assert arguments[1] in message
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("module", "library"),
    [
        ("cli.main", "numpy"),
        ("api", "jax"),
        ("api", "vl_convert"),
        ("report.html_page", "altair"),
    ],
)
def test_slow_libraries_are_imported_lazily(module, library):
    code = f"import sys, scaling.{module}; sys.exit({library!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
