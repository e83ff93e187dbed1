import dataclasses
import json
import shutil

import numpy as np
import pandas as pd
import pytest

import scaling
from scaling.analysis.law_fitting import IncompleteStudyError
from scaling.analysis.recorded_forecasts import (
    build_backtest_forecast,
    check_curves,
    load_forecasts,
)
from scaling.core.errors import ParameterError, StudyStateError
from scaling.core.types import ClassCounts
from scaling.report.text.commands import build_check_answers
from scaling.study.config.arms import Treatment
from scaling.study.storage.manifest import ReturnedSelection
from tests.helpers import collect_study, make_gaussian_scores, make_grid_cells

CELLS = make_grid_cells([100, 200, 400, 800, 1_600])


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    return collect_study(make_gaussian_scores(CELLS), tmp_path_factory.mktemp("study")).directory


@pytest.fixture
def study(template_directory, tmp_path):
    return scaling.Study(shutil.copytree(template_directory, tmp_path / "study"))


def test_recorded_forecast_is_checked_without_refitting(study):
    path = study.record_forecast(3_200, 3_200, metrics=["auc", "TNR@90%TPR"])
    content = path.read_text()
    assert list(json.loads(content)) == [
        *("date", "arm", "cell", "level", "based_on", "metrics", "curve")
    ]
    before = study.check()
    assert before["observed"].isna().all()

    extended = collect_study(make_gaussian_scores([(3_200, 3_200)]), study.directory)
    after = extended.check()
    assert path.read_text() == content
    assert after["estimate"].tolist() == before["estimate"].tolist()
    assert after["observed"][0] == extended.features["AUC"][-2:].mean()
    assert after["held"].all()
    (curve_check,) = check_curves(extended).to_dict("records")
    assert curve_check["logit_error"] < 0.2
    assert curve_check["held"] > 0.8
    with pytest.raises(ParameterError, match="3,200"):
        extended.record_forecast(3_200, 3_200)


def test_backtest_forecast_equals_that_of_a_study_of_the_smaller_cells(study, tmp_path):
    forecast = build_backtest_forecast(study)
    assert forecast.cell == (800, 800)
    small_study = collect_study(make_gaussian_scores(CELLS[:9]), tmp_path / "small")
    assert sorted(forecast.based_on) == sorted(run.key for run in small_study.manifest.runs)
    expected = small_study.forecast(800, 800).metric("AUC")
    assert forecast.metrics["estimate"][0] == pytest.approx(expected, abs=1e-3)
    assert build_backtest_forecast(small_study) is None


def test_untrained_cell_is_never_observed(study):
    study.record_forecast(2_000, 2_000, metrics=["AUC"])
    assert study.check()["nearest_observed"].isna().all()
    scores = make_gaussian_scores([(1_600, 1_600), (400, 4_000)])
    extended = collect_study(scores, study.directory)
    (check,) = extended.check().to_dict("records")
    assert not check["trained"]
    assert pd.isna([check["observed"], check["held"], check["logit_error"]]).all()
    assert (check["nearest_n_pos"], check["nearest_n_neg"]) == (1_600, 1_600)
    assert check["nearest_observed"] == extended.cells.query("n_pos == 1_600")["AUC"].item()
    (answer,) = (answer for answer in build_check_answers(extended) if answer.table)
    assert "Observed" not in answer.table.header
    assert float(answer.table.texts[0][2]) == pytest.approx(check["nearest_observed"], abs=5e-4)


def test_interrupted_study_is_reported_as_incomplete(tmp_path):
    scores = [make_gaussian_scores(CELLS, 1, 200, arm) for arm in ("baseline", "other")]
    study = collect_study(pd.concat(scores), tmp_path)
    # A killed process leaves a manifest and some score files, but no derived tables.
    for run in study.manifest.runs:
        if run.cell.total > 200 or run.arm == "other":
            study.store.get_run_path(run.key).unlink()
    for path in [*tmp_path.glob("*.csv"), *tmp_path.glob("*.parquet")]:
        path.unlink()
    shutil.rmtree(tmp_path / ".scaling-cache")
    with pytest.raises(IncompleteStudyError, match="6 of its 30"):
        scaling.Study(tmp_path).gain("AUC")
    with pytest.raises(StudyStateError, match="'other'"):
        scaling.Study(tmp_path).gain("AUC", arm="other")


def test_forecasts_recorded_in_one_second_are_all_kept(study):
    metrics = ["AUC", "AP", "F1"]
    paths = {study.record_forecast(3_200, 3_200, metrics=[metric]) for metric in metrics}
    assert len(paths) == 3
    checks = study.check()
    selections = [forecast.filter_rows(checks)["metric"] for forecast in load_forecasts(study)]
    assert [selection.item() for selection in selections] == metrics


def test_new_metric_is_computed_without_modifying_tables(study):
    features, cells = study.features.copy(), study.cells.copy()
    expected = study.curve(20, 80).metric("TNR@80%TPR")
    assert study.get_run_metrics(["tnr@80%tpr"])["TNR@80%TPR"][0] == expected
    scaling.charts.heat_maps(study, "TNR@70%TPR")
    pd.testing.assert_frame_equal(study.features, features)
    pd.testing.assert_frame_equal(study.cells, cells)
    assert scaling.fit(study.directory, "TNR@80%TPR").metric == "TNR@80%TPR"


def test_training_auc_on_a_selected_batch_does_not_change_the_forecast(study):
    def forecast_gain(selected_training_auc):
        reopened = scaling.Study(study.directory)
        batch = ReturnedSelection(number=1, selected=ClassCounts(400, 400), split_index=1)
        reopened.manifest.returned_selections = [batch]
        reopened.cells["split"] = (reopened.cells.eval("n_pos + n_neg") == 1_600).astype(int)
        has_selected_rows = reopened.runs.eval("n_pos + n_neg") == 1_600
        reopened.runs["training_auc"] = np.where(has_selected_rows, selected_training_auc, 0.999)
        return reopened.gain("AUC").change

    assert forecast_gain(0.8) == forecast_gain(0.999)


def test_findings_are_frozen(study):
    with pytest.raises(dataclasses.FrozenInstanceError):
        study.findings.at_chance = True


def test_derived_tables_suffice_without_scores(study):
    shutil.rmtree(study.directory / "runs")
    reopened = scaling.Study(study.directory)
    pd.testing.assert_frame_equal(reopened.features, study.features, check_exact=True)
    assert reopened.forecast(5_000, 5_000).metric("AUC") > study.features["AUC"].max()
    assert reopened.gain("TNR@80%TPR").gain > 0
    with pytest.raises(StudyStateError):
        reopened.get_cell_metrics(["TNR@80%TPR"])


def test_stale_tables_are_updated(study):
    assert len(collect_study(make_gaussian_scores([(9, 9)]), study.directory).features) == 32


def test_plan_includes_owned_rows_outside_the_grid(study):
    study.manifest.owned = ClassCounts(50_000, 10)
    plan = study.plan("AUC", budget=10_000, cost_pos=1)
    assert (plan.add.n_pos, plan.add.n_neg) == (0, plan.n_neg - 10)


def test_plan_lists_a_control_that_beats_doubling_the_data(study):
    assert study.plan("AUC", 0.97).controls == ()
    scores = make_gaussian_scores([(800, 800)], arm="wide", separation_offset=1)
    extended = collect_study(scores, study.directory)
    assert extended.plan("AUC", 0.97).controls == ()  # A collected arm may have other labels.
    extended.manifest.treatments = {"baseline": Treatment(), "wide": Treatment()}
    assert [control.arm for control in extended.plan("AUC", 0.97).controls] == ["wide"]


def test_forecast_is_superseded_when_all_its_runs_change(study):
    study.record_forecast(3_200, 3_200, metrics=["AUC"])
    changed = collect_study(make_gaussian_scores(CELLS, separation_offset=1), study.directory)
    assert changed.check().empty
    assert len(load_forecasts(changed, superseded=True)) == 1
