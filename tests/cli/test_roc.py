import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import typer
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from scaling.cli.roc import analyze_scores
from scaling.core.errors import InputError, OverwriteError
from scaling.report.charts import export
from scaling.roc import Curve

RNG = np.random.default_rng(0)
LABELS = np.arange(6_000) % 2 == 0
NOISE = RNG.standard_normal(6_000)
TABLE = pd.DataFrame(
    {
        "label": LABELS.astype(int),
        "score": NOISE + 2 * LABELS,
        "[bold]wide": np.where(LABELS, 2 + 2 * NOISE, NOISE),
        "rule": np.where(NOISE + LABELS > 0.5, "yes", "no"),
        "weight": RNG.random(6_000),
    }
)
ALL_SCORE_OPTIONS = ["--score", "score", "--score", "[bold]wide", "--score", "rule"]


@pytest.fixture
def run_roc(tmp_path):
    app = typer.Typer()
    app.command()(analyze_scores)

    def invoke(*options, table=TABLE):
        table.to_csv(tmp_path / "scores.csv", index=False)
        arguments = [str(tmp_path / "scores.csv"), *map(str, options)]
        output = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
        return json.loads(output, parse_constant=pytest.fail) if "--json" in options else output

    return invoke


def test_json_is_by_column_then_metric(run_roc):
    output = run_roc(
        *ALL_SCORE_OPTIONS,
        "--metric",
        "auc",
        "--metric",
        "tnr@99.9%tpr",
        "--weight",
        "weight",
        "--json",
    )
    assert list(output) == ["score", "[bold]wide", "rule"]
    for entries in output.values():
        assert list(entries) == ["AUC", "TNR@99.9%TPR"]
        assert all(entry["low"] <= entry["value"] <= entry["high"] for entry in entries.values())
    expected = roc_auc_score(LABELS, TABLE["score"], sample_weight=TABLE["weight"])
    assert output["score"]["AUC"]["value"] == pytest.approx(expected)
    assert output["score"]["TNR@99.9%TPR"]["rows_to_resolve"]["n_pos"] == 10_000
    assert output["rule"]["AUC"]["difference"]["p_value"] < 1e-6


def test_json_stays_strict_with_infinite_scores(run_roc):
    table = pd.DataFrame({"label": [1, 1, 0, 0], "score": [np.inf, -np.inf, np.inf, 0]})
    output = run_roc("--json", "--hull", "--deciding", table=table)["score"]
    assert output["TNR@99%TPR"]["tpr"] == 1
    assert output["TPR@99%TNR"]["threshold"] is None
    assert "none" in run_roc(table=table)


def test_text_output_has_every_requested_section(run_roc):
    text = run_roc(*ALL_SCORE_OPTIONS, "--costs", 1, 5, "--threshold", 1, "--prevalence", 0.01)
    for part in (
        "TNR@99.9%TPR *",
        "10,000 positives",
        "AP: 0.01",
        "Guaranteed on new data",
        "Predicted positive",
        "'[bold]wide' minus 'score'",
        "Never optimal: 'rule'",
        "The curves cross",
        "slope 19.8",
    ):
        assert part in text


def test_metrics_are_shown_as_written_and_at_the_given_prevalence(run_roc):
    names = ["AUROC", "recall@1%FPR", "TPR@99%TNR", "f1", "FPR@95%recall", "precision@80%recall"]
    options = [part for name in names for part in ("--metric", name)]
    output = run_roc(*options, "--prevalence", 0.1, "--deciding", "--json")["score"]
    assert list(output) == names
    assert output["recall@1%FPR"] == output["TPR@99%TNR"]
    assert output["FPR@95%recall"]["value"] == pytest.approx(1 - output["FPR@95%recall"]["tnr"])
    assert output["f1"]["chance"] == pytest.approx(2 / 11)
    assert output["precision@80%recall"]["value"] == pytest.approx(0.42, abs=0.05)
    text = run_roc(*options)
    assert "TNR >= 99%" in text
    assert "f1, precision@80%recall: 0.5" in text


def test_duplicates_in_one_group_do_not_narrow_intervals(run_roc):
    original = TABLE[:400].assign(patient=[f"p{number}" for number in range(400)])
    duplicated = pd.concat([original] * 10)
    options = ["--metric", "AUC", "--metric", "TNR@90%TPR", "--json"]
    ungrouped = run_roc(*options, table=original)["score"]
    assert run_roc(*options, "--group", "patient", table=original)["score"] == ungrouped
    grouped = run_roc(*options, "--group", "patient", table=duplicated)["score"]
    for name, entry in ungrouped.items():
        bounds = grouped[name]["low"], grouped[name]["high"]
        assert bounds == pytest.approx((entry["low"], entry["high"]), abs=0.02)
    assert grouped["TNR@90%TPR"]["guarantee"]["declined"] == "clustered rows"
    text = run_roc("--group", "patient", table=duplicated)
    assert re.search("400 groups.* 200 positives", text)
    assert "No TPR is guaranteed" in text


def test_segment_names_are_not_parsed(run_roc):
    regions = np.array(["NA", "02134", "Asia ", "us\x1b", ""])[np.arange(6_000) // 2 % 5]
    regions[:4] = "Oz"
    table = TABLE.assign(region=regions, score=TABLE["score"] - LABELS * (regions == "NA"))
    output = run_roc("--by", "region", "--threshold", 1, "--json", table=table)["score"][
        "by_segment"
    ]
    names = {"NA", "02134", "Asia", "us\x1b", "(missing)", "(small segments)"}
    assert (output["segments"].keys(), output["pooled"]) == (names, ["Oz"])
    lagging, predictions = output["segments"]["NA"], table["score"] >= 1
    assert lagging["tpr"]["value"] == pytest.approx(predictions[LABELS & (regions == "NA")].mean())
    assert lagging["lags"] == ["TPR", "AUC"]
    curve = Curve(**lagging["curve"])
    assert curve.metric("AUC") == pytest.approx(lagging["AUC"]["value"], abs=0.005)
    text = run_roc("--by", "region", table=table)
    assert re.search("'NA' .* TPR, AUC", text)
    assert "positives or negatives: 'Oz'" in text
    assert "\x1b" not in text


def test_a_printed_threshold_gives_the_printed_rates(run_roc):
    row = re.search(r"TNR@99%TPR .* to \S+ +(\S+) +(\S+) +(\S+)", run_roc("--metric", "TNR@99%TPR"))
    threshold, tpr, tnr = map(float, row.groups())
    predictions = TABLE["score"] >= threshold
    assert (predictions[LABELS].mean(), 1 - predictions[~LABELS].mean()) == pytest.approx(
        (tpr, tnr), abs=5e-5
    )


def test_deciding_rows_are_numbered_as_in_the_file(run_roc):
    table = pd.DataFrame({"label": ["bird", "cat", "dog", "cat"], "score": [None, 5, 2, 1]})
    options = ["--positive", "cat", "--negative", "dog", "--metric", "TNR@99%TPR", "--deciding"]
    assert [
        row["row"]
        for row in run_roc(*options, "--json", table=table)["score"]["TNR@99%TPR"]["deciding"]
    ] == [5]
    assert "row 5" in run_roc(*options, table=table)


def test_charts_do_not_overwrite_modified_files(run_roc, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "FORMATS", ("svg",))
    directory = tmp_path / "charts"
    options = ["--metric", "recall@90%precision", "--by", "rule", "--charts", directory]
    run_roc(*options, "--hull", "--costs", 1, 2)
    saved = {path.stem: path.read_text("utf-8") for path in directory.glob("*.svg")}
    assert saved.keys() == {"roc", "roc-views", "precision-recall", "scores", "segments"}
    assert "Convex hull" in saved["roc"]

    (directory / "scores.svg").write_text("user content")
    with pytest.raises(OverwriteError, match=r"scores\.svg"):
        run_roc(*options)
    assert (directory / "scores.svg").read_text() == "user content"
    assert (directory / "roc.svg").read_text("utf-8") == saved["roc"]


def test_charts_never_replace_a_users_file(run_roc, tmp_path):
    (tmp_path / "roc.png").write_text("user content")
    with pytest.raises(OverwriteError, match=r"roc\.png"):
        run_roc("--metric", "AUC", "--charts", tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"roc.png", "scores.csv"}


def test_text_loads_no_charting_library():
    code = "import sys, scaling.report.text.roc; print('altair' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.parametrize(
    ("columns", "pattern"),
    [
        ({"label": [1, 1], "score": [0.2, 0.7]}, "negative"),
        ({"label": [1, 1, 0], "score": [None, 1, 0]}, "[Rr]ow 2"),
        ({"label": [1, 1, 0], "score": [1, "oops", 1]}, "[Rr]ow 3"),
        ({"label": [1, 0], "score": [1, 0], "weight": [1, -1]}, "[Rr]ow 3"),
    ],
)
def test_invalid_file_raises_with_the_offending_row(run_roc, columns, pattern):
    with pytest.raises(InputError, match=pattern):
        run_roc("--weight", "weight", table=pd.DataFrame({"weight": 1} | columns))
