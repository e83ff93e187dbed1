"""The answers for each kind of study."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest

import scaling
from scaling.analysis.forecast_summary import summarize_forecasts
from scaling.analysis.label_noise import LabelNoiseAnalysis
from scaling.analysis.recommendations import Recommendation
from scaling.cli.studies import print_summary_and_write_report
from scaling.core.types import Estimate
from scaling.report.text import evidence
from scaling.report.text.answers import (
    build_study_answers,
    build_table_answers,
    format_headline,
    serialize_answers,
)
from scaling.report.text.arms import format_relabelling_verdict
from tests.helpers import (
    collect_study,
    make_blobs,
    make_gaussian_scores,
    make_grid_cells,
    train_study,
)

MODEL = "tests.helpers:MeanDifference"
TABLE = make_blobs(3_000, positive_share=0.3, column_count=40)
TABLE = TABLE.sample(frac=1, random_state=0, ignore_index=True)
SIZES = [100, 200, 400, 800, 1_600]


def get_answer_lines(study):
    """Return each answer's table rows and then its sentences, by key."""
    lines = {}
    for answer in build_study_answers(study.findings):
        rows = answer.table.texts if answer.table else []
        lines[answer.key] = [*map(" | ".join, rows), *answer.sentences]
    return lines


def parse_decimals(text):
    return [float(number.replace("−", "-")) for number in re.findall(r"−?\d\.\d+", text)]


@pytest.fixture(scope="module")
def default_study(tmp_path_factory):
    directory = tmp_path_factory.mktemp("default")
    TABLE[:1_000].to_csv(directory / "mine.csv", index=False)
    return train_study(directory / "mine.csv", directory / "study", label="label", model=MODEL)


def test_default_summary_fits_32_lines_and_precedes_the_report(default_study, capsys, monkeypatch):
    output_before_report = []
    monkeypatch.setattr(
        "scaling.report.writer.StudyReport.write",
        lambda _: output_before_report.append(capsys.readouterr().out),
    )
    print_summary_and_write_report(default_study, as_json=False)
    lines = (output_before_report[0] + capsys.readouterr().out).splitlines()
    assert lines[1].startswith("  mine.csv: 1,000 rows, 31% positive (label is '1').")
    assert get_answer_lines(default_study)["reliability"][0] in output_before_report[0]
    assert len(lines) <= 32


def test_serialized_answers_have_stable_keys(default_study):
    answers = serialize_answers(build_study_answers(default_study.findings))
    assert list(answers) == ["setup", "forecast", "power_law", "recommendations", "reliability"]


def test_headline_is_the_gain_from_ten_times_the_owned_rows(default_study):
    gain = default_study.gain("AUC", add=9_000)
    values = parse_decimals(get_answer_lines(default_study)["forecast"][0])
    assert values == pytest.approx([*gain.before, *gain.change, *gain.after], abs=5e-4)
    assert parse_decimals(format_headline(default_study.findings)) == values[::6]


def test_each_target_metric_shows_its_exponent_beside_its_backtest(default_study):
    findings = default_study.findings
    rows = get_answer_lines(default_study)["power_law"]
    for metric, row in zip(findings.target_metrics, rows, strict=True):
        name, exponent_text, _, backtest_text = row.split(" | ")
        exponent = default_study.law(metric).power_law.exponent
        backtest = findings.forecast.backtests[metric]
        assert name == metric
        expected = [exponent.value, exponent.low, exponent.high][0 if exponent.identified else 1 :]
        assert parse_decimals(exponent_text) == pytest.approx(expected, abs=5e-3)
        assert parse_decimals(backtest_text) == pytest.approx(
            [backtest.absolute_error, backtest.baseline_error], abs=5e-4
        )


def test_recommendations_are_ranked_and_a_class_grows_at_most_fourfold(default_study):
    rows = [row for row in get_answer_lines(default_study)["recommendations"] if " | " in row]
    gains = [parse_decimals(row)[0] for row in rows]
    assert rows[0].startswith("Add 9,000 rows")
    assert gains == sorted(gains, reverse=True)
    by_action = {item.action: item for item in default_study.findings.recommendations}
    expected_count = 3 * default_study.owned.n_pos
    assert by_action["add_positives"].row_count == pytest.approx(expected_count, rel=0.02)


def test_missing_scores_and_unfinished_runs_are_warned_of_first(default_study, tmp_path):
    shutil.copytree(default_study.directory, tmp_path, dirs_exist_ok=True)
    next(tmp_path.glob("runs/*.parquet")).unlink()
    study = scaling.Study(tmp_path)
    assert study.run_status.missing_score_count == 1
    key, lines = next(iter(get_answer_lines(study).items()))
    assert key == "warnings"
    assert f"1 of the {len(default_study.runs)} " in lines[0]

    (tmp_path / "features.csv").unlink()
    shutil.rmtree(tmp_path / ".scaling-cache")
    study = scaling.Study(tmp_path)
    assert study.run_status.unfinished_count == 1
    assert f"1 of its {len(default_study.runs)} " in get_answer_lines(study)["warnings"][0]


def test_append_reports_the_missed_forecast_and_the_distribution_shift(default_study, tmp_path):
    shutil.copytree(default_study.directory.parent, tmp_path, dirs_exist_ok=True)
    new_rows = TABLE[1_000:]
    labels = new_rows["label"].to_numpy()
    new_rows = new_rows.assign(label=np.where(new_rows.index % 3, labels, labels[::-1]))
    pd.concat([TABLE[:1_000], new_rows]).to_csv(tmp_path / "mine.csv", index=False)
    study = train_study(tmp_path / "mine.csv", tmp_path / "study", label="label", model=MODEL)

    lines = get_answer_lines(study)
    assert next(key for key in lines if key != "warnings") == "added_data"
    check = study.check().set_index("metric").loc["AUC", ["estimate", "low", "high", "observed"]]
    previous_cell = default_study.get_largest_cell()
    before = default_study.law("AUC").estimate(**previous_cell._asdict()).item()
    assert parse_decimals(lines["added_data"][0]) == pytest.approx([before, *check], abs=5e-4)
    assert "worse" in lines["added_data"][0]
    assert "80%" in lines["added_data"][-2]
    append_check = study.findings.append_check
    assert (append_check.forecasts.eval("estimate - before") > 0).all()
    assert append_check.has_auc_shift
    old_auc, new_auc = append_check.auc_by_origin
    assert parse_decimals(lines["added_data"][-1])[:2] == pytest.approx(
        [new_auc.value, old_auc.value], abs=5e-4
    )
    assert f"{check['observed']:.3f}" in lines["reliability"][0]


def test_reliability_leads_with_a_missed_forecast_of_any_metric(grid, tmp_path):
    study = scaling.Study(shutil.copytree(grid.directory, tmp_path / "study"))
    study.record_forecast(3_200, 3_200, metrics=["F1"])
    scores = make_gaussian_scores([(3_200, 3_200)], separation_offset=-1)
    study = collect_study(scores, study.directory)
    (check,) = study.check().to_dict("records")
    expected = [check[column] for column in ("observed", "estimate", "low", "high")]
    first_sentence = get_answer_lines(study)["reliability"][0]
    assert parse_decimals(first_sentence) == pytest.approx(expected, abs=5e-4)


def test_model_at_chance_gets_no_forecast_or_plan(tmp_path):
    scores = make_gaussian_scores(make_grid_cells(SIZES[:4]), seed_count=1, row_count=1_000)
    noise = np.random.default_rng(0).normal(size=len(scores))
    study = collect_study(scores.assign(score=noise), tmp_path)
    assert list(get_answer_lines(study)) == ["setup", "at_chance", "measured"]
    assert study.findings.plans == []


@pytest.mark.parametrize(("positive_count", "shift"), [(20, 0.25), (13, 0.6)])
def test_few_positives_get_one_diagnosis_that_names_their_count(positive_count, shift, tmp_path):
    labels = (np.arange(1_000) < positive_count).astype(int)
    values = np.random.default_rng(0).normal(size=(1_000, 16)) + shift * labels[:, None]
    table = pd.DataFrame(values).add_prefix("x").assign(label=labels)
    study = train_study(table.sample(frac=1, random_state=0), tmp_path, model=MODEL)
    findings = study.findings
    assert findings.diagnosis.too_few.n_pos == positive_count
    assert (findings.at_chance, findings.diagnosis.bottleneck) == (False, None)
    (warning,) = get_answer_lines(study)["warnings"]
    assert f"{positive_count} positives" in warning
    assert format_headline(findings) == warning
    plan = study.plan("AUC", 0.99)
    assert plan.diagnosis == findings.diagnosis
    assert plan.describe()[0] == warning


def test_reliability_states_the_share_of_validation_noise(default_study):
    share = default_study.gain("AUC").validation_share
    assert 0 < share <= 1
    assert any(f"{share:.0%}" in line for line in get_answer_lines(default_study)["reliability"])


def test_relative_sizes_are_never_called_rows():
    fractions = np.linspace(0.1, 1, 10)
    law = scaling.fit(pd.DataFrame({"n": fractions, "accuracy": 0.95 - 0.1 * fractions**-0.3}))
    summary = summarize_forecasts({"accuracy": law})
    answers = serialize_answers(build_table_answers(summary, "log.csv"))
    assert [item.row_count for item in summary.recommendations] == [None, None]
    assert "0.1 to 1" in answers["setup"][0]
    assert "10 times the data" in answers["forecast"][0]
    assert not re.search(r"\d (rows|examples)", str(answers))


def test_undersampling_ranks_first_where_more_negatives_hurt(tmp_path):
    cells = [
        (size // 20, size // divisor)
        for size in (1_000, 2_000, 4_000, 8_000)
        for divisor in (1, 4, 16)
    ]
    scores = [
        make_gaussian_scores(
            [(n_pos, n_neg)], row_count=2_000, separation_offset=-0.25 * np.log(n_neg / n_pos)
        )
        for n_pos, n_neg in cells
    ]
    study = collect_study(pd.concat(scores), tmp_path)
    best = study.findings.recommendations[0]
    assert (best.action, best.undersampled_class) == ("undersample", "negatives")
    lines = get_answer_lines(study)["recommendations"]
    assert lines[0].startswith("Free: fewer negatives")
    assert any(f"{best.training_counts.n_neg:,} negatives" in line for line in lines[1:])


def test_only_an_unresolved_target_metric_gets_required_counts(grid, tmp_path):
    assert "99.9%" not in str(get_answer_lines(grid))
    scores = make_gaussian_scores(make_grid_cells(SIZES[:3], [0.5]), seed_count=1, row_count=1_000)
    study = collect_study(scores, tmp_path, metrics=("recall@0.1%FPR",))
    assert "10,000 negatives (not 500)" in get_answer_lines(study)["reliability"][-1]


def test_collected_arm_is_not_free(grid):
    (recommendation,) = (item for item in grid.findings.recommendations if item.arm)
    assert recommendation.primary_gain.low > 0
    assert not recommendation.is_free


def test_relabelling_is_compared_with_new_rows_which_are_never_free(tmp_path):
    arms = {
        "noisy": {"flip": 0.35},
        "relabelled": {"flip": 0.35, "relabel": {"share": 0.5}},
        "enlarged": {"flip": 0.35, "add_rows": 0.5},
        "tripled": {"add_rows": 2},
        "weighted": {"weights": "balanced"},
    }
    study = train_study(TABLE, tmp_path, model=MODEL, arms=arms, grid={"cells": [(200, 200)]})
    auc = study.cells.set_index("arm")["AUC"]
    lines = get_answer_lines(study)
    assert lines["label_noise"][0].startswith("Relabel 200 rows: relabelled")
    lead = parse_decimals(lines["label_noise"][3])[0]
    assert lead == pytest.approx(auc["relabelled"] - auc["enlarged"], abs=5e-4)
    labels = [row.partition(" | ")[0] for row in lines["recommendations"][:2]]
    assert labels == ["Label 800 new rows", "Free: use weighted"]
    assert not any(item.is_free_gain for item in study.findings.recommendations)
    assert "simulated" in format_headline(study.findings)


@pytest.mark.parametrize(
    ("leads", "expected"),
    [
        ((0.0, 0.2), "beats labelling as many new ones in F1."),
        ((-0.2, 0.2), "beats labelling as many new ones in F1, but loses in AUC."),
        ((-0.2, 0.0), "is worse than labelling as many new ones in AUC."),
        ((-0.05, 0.05), "does not differ significantly from labelling as many new ones."),
    ],
)
def test_relabelling_verdict_follows_each_metrics_interval(leads, expected):
    gains = {
        metric: Estimate(lead, lead - 0.1, lead + 0.1)
        for metric, lead in zip(["AUC", "F1"], leads, strict=True)
    }
    analysis = LabelNoiseAnalysis("noisy", {}, [], Recommendation("relabel", gains, 50), gains)
    assert format_relabelling_verdict(analysis, {}) == f"relabelling 50 rows {expected}"


class FirstColumns:
    """A linear model of the first eight columns, which converges on few rows."""

    def fit(self, inputs, labels):
        self.direction = (inputs[labels == 1].mean(axis=0) - inputs[labels == 0].mean(axis=0))[:8]
        return self

    def decision_function(self, inputs):
        return inputs[:, :8] @ self.direction


def test_answers_name_models_and_the_weakest_segment(tmp_path):
    table = TABLE.assign(site=np.where(TABLE.index % 4, "town", "farm"))
    farm_features = table["site"] == "farm", table.filter(like="x").columns
    table.loc[farm_features] = table.loc[farm_features].to_numpy()[::-1]
    study = train_study(table, tmp_path, model=[FirstColumns(), MODEL], by="site", drop=["site"])
    study.record_forecast(9_000, 9_000, arm="baseline")
    findings = study.findings
    lines = get_answer_lines(study)
    assert not re.search("baseline", str(lines))
    assert re.search(r"MeanDifference is best", lines["models"][0])
    (other_model,) = (item for item in findings.recommendations if item.action == "model")
    lead = findings.model_comparison.lead_now
    assert other_model.primary_gain == pytest.approx((-lead.value, -lead.high, -lead.low))
    assert re.findall(r"'(\w+)'", " ".join(lines["segments"][:2])) == ["farm", "town", "farm"]
    assert [row[0] for row in evidence.build_segment_table(findings).texts] == ["farm", "town"]
    recorded_table = evidence.build_recorded_table(findings, findings.recorded_forecasts[0])
    assert "FirstColumns" in recorded_table.header[1]
