import json
import re

import numpy as np
import pandas as pd
import pytest
import typer
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from scaling.cli.roc import analyze_scores
from scaling.core.errors import AmbiguousInputError, DataValueError, ParameterError
from tests.helpers import collect_study, make_gaussian_scores, make_grid_cells

RNG = np.random.default_rng(0)
LABELS = RNG.random(600) < 0.4
SCORES = (RNG.standard_normal(600) + 1.5 * LABELS).round(4)
AUC = roc_auc_score(LABELS, SCORES)


@pytest.fixture
def run_roc(tmp_path, monkeypatch):
    """Return a function that writes `table` to scores.csv, if given, and runs the command."""
    monkeypatch.chdir(tmp_path)
    app = typer.Typer()
    app.command()(analyze_scores)

    def invoke(*arguments, table=None):
        if table is not None:
            pd.DataFrame(table).to_csv("scores.csv", index=False)
            arguments = ("scores.csv", *arguments)
        output = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout
        return json.loads(output) if "--json" in arguments else output

    return invoke


def test_lower_is_positive_reports_thresholds_on_the_users_scale(run_roc):
    distances = 10 - SCORES
    table = {"label": LABELS, "score": distances}
    options = ["--lower-is-positive", "--metric", "AUC", "--metric", "TNR@90%TPR", "--deciding"]
    options += ["--threshold", 9, "--costs", 1, 1]
    output = run_roc(*options, "--json", table=table)["score"]
    assert output["AUC"]["value"] == pytest.approx(AUC)
    tail = output["TNR@90%TPR"]
    for point in (tail, tail["guarantee"], output["at_threshold"], output["comparison"]["best"]):
        assert np.mean(distances[LABELS] <= point["threshold"]) == pytest.approx(point["tpr"])
    assert output["at_threshold"]["threshold"] == 9
    assert tail["deciding"][0]["score"] == pytest.approx(distances[LABELS].max())
    row = re.search(r"TNR@90%TPR .* to \S+ +(\S+) +(\S+)", run_roc(*options, table=table))
    threshold, tpr = map(float, row.groups())
    assert np.mean(distances[LABELS] <= threshold) == pytest.approx(tpr, abs=5e-5)


def test_lower_is_positive_does_not_wrap_unsigned_scores(run_roc):
    scores = np.array([0, 1, 200, 255], np.uint8)
    pd.DataFrame({"label": [1, 1, 0, 0], "score": scores}).to_parquet("scores.parquet")
    assert run_roc("scores.parquet", "--lower-is-positive", "--json")["score"]["AUC"]["value"] == 1


@pytest.mark.parametrize(
    ("header", "template"),
    [("", "{score}"), ("", "a{index} 7 {score}"), ("similarity\n", "{score}")],
)
def test_class_files_match_one_table(run_roc, tmp_path, header, template):
    for name, scores in {"genuine.txt": SCORES[LABELS], "impostor.txt": SCORES[~LABELS]}.items():
        lines = [template.format(index=index, score=score) for index, score in enumerate(scores)]
        (tmp_path / name).write_text(header + "\n".join(lines))
    output = run_roc("--positives", "genuine.txt", "--negatives", "impostor.txt", "--json")
    assert output == run_roc("--json", table={"label": LABELS, "score": SCORES})


def test_invalid_class_file_raises_with_its_name(run_roc, tmp_path):
    (tmp_path / "genuine.txt").write_text("0.5\n0.7\n")
    (tmp_path / "impostor.txt").write_text("0.1\nfailed\n0.2\n")
    with pytest.raises(DataValueError, match=r"impostor\.txt.*failed"):
        run_roc("--positives", "genuine.txt", "--negatives", "impostor.txt")
    with pytest.raises(ParameterError, match="--negatives"):
        run_roc("--positives", "genuine.txt")


@pytest.mark.parametrize(
    ("template", "options"),
    [("{number} {score}", []), ("a{index} b{index} {score} {name}", ["--positive", "target"])],
)
def test_columns_of_space_separated_trials_are_inferred(run_roc, tmp_path, template, options):
    lines = [
        template.format(index=index, score=score, number=int(label), name=name)
        for index, (label, score) in enumerate(zip(LABELS, SCORES, strict=True))
        for name in ["target" if label else "nontarget"]
    ]
    (tmp_path / "trials.txt").write_text("\n".join(lines))
    (metrics,) = run_roc("trials.txt", *options, "--json").values()
    assert metrics["AUC"]["value"] == pytest.approx(AUC)


def test_hard_predictions_ask_for_no_more_rows(run_roc):
    table = {"label": LABELS, "score": (SCORES > 0.7).astype(int)}
    output = run_roc("--json", table=table)["score"]
    for name in ("TNR@99%TPR", "TPR@99.9%TNR"):
        assert (output[name]["resolved"], output[name]["rows_to_resolve"]) == (False, None)
    text = run_roc(table=table)
    assert "needs" not in text
    assert re.search(rf"Positives +{np.sum(SCORES[LABELS] > 0.7)} ", text)


@pytest.mark.parametrize("columns", [["patient_id", "repeat"], ["email"], ["repeat"]])
def test_repeats_of_cross_validation_are_grouped(run_roc, columns):
    rng = np.random.default_rng(1)
    patients = np.tile(np.arange(600), 10)
    table = pd.DataFrame(
        {
            "label": LABELS[patients],
            "score": SCORES[patients] + 0.2 * rng.standard_normal(6_000),
            "patient_id": patients,
            "email": [f"p{patient}@example.org" for patient in patients],
            "repeat": np.arange(6_000) // 600,
        }
    )
    options = ["--metric", "AUC", "--metric", "TNR@90%TPR", "--json"]
    expected = run_roc(*options, "--group", "patient_id", table=table)
    table = table[["label", "score", *columns]]
    assert run_roc(*options, table=table) == expected
    assert expected["score"]["TNR@90%TPR"]["guarantee"]["declined"] == "clustered rows"
    independent = run_roc(*options, "--independent", table=table)
    assert independent["score"]["AUC"]["low"] > expected["score"]["AUC"]["low"]


def test_id_with_both_labels_and_correlated_scores_is_a_question(run_roc):
    rng = np.random.default_rng(2)
    sites = np.arange(3_000) % 100
    labels = rng.random(3_000) < 0.5
    scores = rng.standard_normal(3_000) + rng.uniform(0, 4, 100)[sites] * (labels - 0.5)
    table = {"label": labels, "score": scores, "site_id": sites}
    with pytest.raises(AmbiguousInputError, match=r"(?s)--group site_id.*--independent"):
        run_roc(table=table)


@pytest.mark.parametrize("seed", range(3))
def test_predictors_and_folds_of_a_sorted_file_are_not_groups(run_roc, seed):
    rng = np.random.default_rng(seed)
    labels = np.arange(2_000) < 800
    ages = rng.integers(20, 80, 2_000)
    table = pd.DataFrame(
        {
            "label": labels,
            "score": rng.standard_normal(2_000) + labels * ages / 25,
            "age": ages,
            "fold": np.arange(2_000) % 5,
            "row_id": np.arange(2_000),
            "other_score": np.rint(100 / (1 + np.exp(-rng.normal(12 * labels - 6, 2)))).astype(int),
        }
    )
    options = ["--metric", "AUC", "--json"]
    assert run_roc(*options, table=table) == run_roc(*options, "--independent", table=table)


def test_study_gives_its_largest_cell_with_flagged_shares(run_roc, tmp_path):
    scores = make_gaussian_scores(make_grid_cells([100, 200, 400], [0.5]), 1, 1_000)
    study = collect_study(scores, tmp_path / "study", prevalence=0.1)
    (output,) = run_roc("study", "--metric", "AP", "--metric", "TNR@90%TPR", "--json").values()
    cell = study.get_largest_cell()
    for name, entry in output.items():
        assert entry["value"] == pytest.approx(study.get_measured_value(name, cell))
    tail = output["TNR@90%TPR"]
    assert tail["flagged"] == pytest.approx(0.1 * tail["tpr"] + 0.9 * (1 - tail["tnr"]))
    assert "Flagged" in run_roc("study")
    with pytest.raises(ParameterError, match="--label"):
        run_roc("study", "--label", "y")
