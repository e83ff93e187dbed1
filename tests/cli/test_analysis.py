import json
import shutil

import numpy as np
import pandas as pd
import pytest

from scaling.cli.analysis import forecast_metrics, plan_data
from scaling.core.errors import ParameterError
from scaling.public_study import Study
from scaling.report.text.commands import list_study_warnings
from scaling.study.storage.cache import CACHE_DIRECTORY_NAME
from tests.helpers import MeanDifference, make_blobs, train_study

SIZES = 100 * 2.0 ** np.arange(6)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    directory = tmp_path_factory.mktemp("study")
    return train_study(make_blobs(column_count=40), directory, model=MeanDifference())


@pytest.fixture
def table_arguments(tmp_path):
    tables = [
        pd.DataFrame({"model": name, "used": SIZES, "val/regret": floor + 20 / SIZES**0.5})
        for name, floor in (("small", 3), ("large", 2))
    ]
    path = tmp_path / "log.csv"
    pd.concat(tables).to_csv(path, index=False)
    return {"results": path, "size": "used", "by": ["model"], "higher_is_better": False}


def read_json(capsys):
    return json.loads(capsys.readouterr().out)


def test_forecast_with_added_rows_equals_study_gain(study, capsys):
    forecast_metrics(study.directory, add="5k", metrics=["recall@1%FPR"], as_json=True)
    printed = read_json(capsys)["recall@1%FPR"]
    gain = study.gain("recall@1%FPR", add=5_000)
    for field in ("now", "estimate", "low", "high", "gain", "gain_low", "gain_high", "chance"):
        assert printed[field] == pytest.approx(getattr(gain, field))


def test_forecast_adds_each_class_separately(study, capsys):
    forecast_metrics(study.directory, add_pos="500", add_neg="0", metrics=["AUC"], as_json=True)
    total = read_json(capsys)["AUC"]["total"]
    assert (total["n_pos"], total["n_neg"]) == (2_000, 1_500)


def test_each_model_of_a_table_has_its_own_forecast_and_plan(table_arguments, capsys):
    forecast_metrics(n="10,000", metrics=["val/regret"], as_json=True, **table_arguments)
    estimates = {model: row["val/regret"]["estimate"] for model, row in read_json(capsys).items()}
    assert estimates == pytest.approx({"small": 3.2, "large": 2.2}, rel=1e-3)
    plan_data(metric="val/regret", target="2.2", as_json=True, **table_arguments)
    plans = read_json(capsys)
    assert plans["small"]["n"] is None
    assert plans["large"]["n"] == pytest.approx(10_000, rel=0.1)


@pytest.mark.parametrize(
    ("arguments", "flag"), [({"add": "5", "n_pos": "5"}, "--n-pos"), ({"size": "n"}, "--size")]
)
def test_incompatible_flags_raise(study, arguments, flag):
    with pytest.raises(ParameterError, match=flag):
        forecast_metrics(study.directory, **arguments)


def test_incomplete_study_warning_is_printed_first(tmp_path, capsys):
    train_study(make_blobs(), tmp_path, model=MeanDifference())
    for path in [*sorted(tmp_path.glob("runs/*.parquet"))[:5], *tmp_path.glob("*.csv")]:
        path.unlink()
    shutil.rmtree(tmp_path / CACHE_DIRECTORY_NAME)
    study = Study(tmp_path)
    assert study.unfinished_run_count == 5
    warning = list_study_warnings(study)[0]
    forecast_metrics(tmp_path, metrics=["AUC"])
    assert capsys.readouterr().out.splitlines()[1].strip() == warning
    plan_data(tmp_path, "AUC", "0.95")
    assert capsys.readouterr().out.splitlines()[1].strip() == warning
