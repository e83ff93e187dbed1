from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sklearn
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier, StackingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    StratifiedKFold,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits

from scaling.core.errors import ModelError
from scaling.data.column_types import ColumnType
from scaling.training.job import JobFailure
from tests.helpers import MeanDifference, make_blobs, train_study
from tests.training.helpers import make_mixed_table, make_spec, prepare_job, run_job

TABLE = make_blobs(400, positive_share=0.3).sample(frac=1, random_state=0).reset_index(drop=True)
INPUTS, LABELS = TABLE.drop(columns="label"), TABLE["label"]
TRAINING, VALIDATION = slice(280), slice(280, None)


def fit_estimator(model, **changes):
    spec, examples, job, _ = prepare_job(TABLE, model, inputs="columns")
    return run_job(spec, examples, replace(job, **changes))


def add_scaler(model):
    return make_pipeline(StandardScaler(), model)


@pytest.mark.parametrize("wrap", [lambda model: model, add_scaler])
def test_fitted_estimator_is_reset(wrap):
    fitted, fresh = (wrap(RandomForestClassifier(5, warm_start=True)) for _ in range(2))
    fitted.fit(INPUTS, 1 - LABELS)
    np.testing.assert_array_equal(fit_estimator(fitted).scores[0], fit_estimator(fresh).scores[0])
    assert make_spec(fitted).hashed_settings == make_spec(fresh).hashed_settings


def test_frozen_step_is_not_refitted():
    scaler = StandardScaler().fit(INPUTS * 50)
    model = make_pipeline(FrozenEstimator(scaler), LogisticRegression())
    scores = fit_estimator(model).scores[0]
    model.fit(INPUTS[TRAINING], LABELS[TRAINING])
    np.testing.assert_allclose(scores, model.decision_function(INPUTS[VALIDATION]))


class HighThresholdEstimator(MeanDifference):
    def predict(self, inputs):
        return self.decision_function(inputs) > 1.5


@pytest.mark.parametrize(
    "model",
    [
        FixedThresholdClassifier(LogisticRegression(), threshold=0.1),
        FixedThresholdClassifier(RandomForestClassifier(9, random_state=0), threshold=0.1),
        FixedThresholdClassifier(LogisticRegression(), threshold=1.1),
        add_scaler(
            TunedThresholdClassifierCV(LogisticRegression(), cv=2, thresholds=9, random_state=0)
        ),
        KNeighborsClassifier(2),
        HighThresholdEstimator(),
    ],
)
def test_threshold_matches_predict(model):
    result = fit_estimator(model)
    expected = model.fit(INPUTS[TRAINING], LABELS[TRAINING]).predict(INPUTS[VALIDATION])
    np.testing.assert_array_equal(result.scores[0] >= result.threshold, expected)


class CatBoostLikeEstimator(MeanDifference):
    """Reports only explicit parameters. Its scores are its seed and its thread count."""

    def __init__(self, random_seed=None, random_state=None, thread_count=None):
        self.parameters = {k: v for k, v in locals().items() if k != "self" and v is not None}

    def get_params(self, deep=True):
        return dict(self.parameters)

    def set_params(self, **changes):
        self.parameters |= changes

    def decision_function(self, inputs):
        (seed,) = (
            self.parameters[k] for k in ("random_seed", "random_state") if k in self.parameters
        )
        return np.resize([seed, self.parameters["thread_count"]], len(inputs))


class GlobalRandomEstimator(MeanDifference):
    def decision_function(self, inputs):
        return np.random.random(len(inputs))  # noqa: NPY002


@pytest.mark.parametrize(
    "model",
    [
        CalibratedClassifierCV(LogisticRegression(), cv=StratifiedKFold(2, shuffle=True)),
        add_scaler(BaggingClassifier(n_estimators=2)),
        CatBoostLikeEstimator(),
        GlobalRandomEstimator(),
    ],
)
def test_seed_determines_scores(model):
    first, repeated, other = (fit_estimator(model, seed=seed).scores[0] for seed in (1, 1, 2))
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)


def test_user_seed_is_kept_and_thread_count_is_overridden():
    model = CatBoostLikeEstimator(random_seed=7, thread_count=16)
    assert list(fit_estimator(model).scores[0][:2]) == [7, 1]


class ThreadCountEstimator(LGBMClassifier):
    def decision_function(self, inputs):
        pools = max(pool["num_threads"] for pool in threadpool_info())
        return np.full(len(inputs), max(pools, self.booster_.params["num_threads"]))


@pytest.mark.parametrize("threads", [{}, {"n_jobs": -1}, {"num_threads": 8}])
def test_estimator_uses_one_thread(threads):
    with threadpool_limits(2):
        model = add_scaler(ThreadCountEstimator(n_estimators=1, verbosity=-1, **threads))
        assert set(fit_estimator(model).scores[0]) == {1}


class WeightCheckingEstimator(LogisticRegression):
    def fit(self, inputs, labels, sample_weight=None):
        assert sample_weight[labels == 1].min() == 9
        return super().fit(inputs, labels, sample_weight)


@pytest.mark.parametrize(
    "model",
    [
        add_scaler(add_scaler(WeightCheckingEstimator())),
        CalibratedClassifierCV(add_scaler(WeightCheckingEstimator()), cv=2),
        add_scaler(CalibratedClassifierCV(WeightCheckingEstimator(), cv=2)),
        GridSearchCV(
            add_scaler(WeightCheckingEstimator()), {"weightcheckingestimator__alpha": [1]}, cv=2
        ),
    ],
)
def test_weights_are_routed_to_the_model(model):
    weighted = fit_estimator(model, weights=np.where(LABELS[TRAINING], 9.0, 1.0))
    assert np.mean(weighted.scores[0] >= weighted.threshold) > LABELS[VALIDATION].mean()


@pytest.mark.parametrize("wrap", [add_scaler, CalibratedClassifierCV, FixedThresholdClassifier])
def test_unsupported_weights_raise(wrap):
    with pytest.raises(ModelError, match=r"Classifier.*sample_weight"):
        make_spec(wrap(KNeighborsClassifier()), is_weighted=True)


class ColumnCheckingEstimator(MeanDifference):
    def fit(self, inputs, labels):
        assert list(inputs.index) == list(range(700))
        assert list(map(str, inputs.dtypes)) == ["float64", "float64", "category"]

    def decision_function(self, inputs):
        return inputs["skewed"]


def test_columns_keep_their_dtypes_and_nan_scores_fail():
    table = make_mixed_table().assign(grade=["a", "b"] * 500)
    result = run_job(*prepare_job(table, ColumnCheckingEstimator(), inputs="columns"))
    assert isinstance(result, JobFailure)


@pytest.mark.parametrize("columns", [["x0", "x1"], make_column_selector("x[01]")])
def test_pipeline_that_selects_columns_by_name_gets_the_data_frame(columns):
    model = make_pipeline(make_column_transformer(("passthrough", columns)), LogisticRegression())
    scores = run_job(*prepare_job(TABLE, model)).scores[0]
    model.fit(INPUTS[TRAINING], LABELS[TRAINING])
    np.testing.assert_allclose(scores, model.decision_function(INPUTS[VALIDATION]))


def test_pipeline_that_selects_columns_by_index_gets_encoded_inputs():
    model = make_pipeline(make_column_transformer(("passthrough", [0])), LogisticRegression())
    assert make_spec(model).model.inputs == "encoded"


def test_first_failures_stop_the_study_and_name_the_setting(tmp_path):
    with pytest.raises(ModelError, match='inputs = "columns"'):
        train_study(TABLE, tmp_path, model=NamedColumnEstimator())
    assert len(list(tmp_path.glob("runs/*.failed"))) <= 4


class NamedColumnEstimator(LogisticRegression):
    def decision_function(self, inputs):
        return inputs["x0"]


def make_untyped_table():
    table = pd.DataFrame({"label": np.arange(200) % 2})
    return table.assign(
        code=np.where(table.index % 7, table.index % 3, np.nan),
        date=[f"2024-0{1 + label}-15" for label in table["label"]],
        mass=[f"{12.5 + index} kg" for index in table.index],
    )


def test_columns_are_typed():
    _, examples, _, _ = prepare_job(
        make_untyped_table(), MeanDifference(), {"code": ColumnType.CATEGORICAL}, inputs="columns"
    )
    assert examples["code"].cat.categories.dtype == np.int64
    assert examples.iloc[1].tolist() == [1, pd.Timestamp("2024-02-15"), 13.5]


def test_lightgbm_accepts_codes_dates_and_units():
    model = LGBMClassifier(n_estimators=3, verbosity=-1)
    spec, examples, job, labels = prepare_job(
        make_untyped_table(), model, {"code": ColumnType.CATEGORICAL}, inputs="columns"
    )
    result = run_job(spec, examples, job)
    np.testing.assert_array_equal(result.scores[0] >= result.threshold, labels)


class CategoryCodeEstimator:
    def fit(self, inputs, labels):
        pass

    def decision_function(self, inputs):
        return inputs["grade"].cat.codes


@pytest.mark.parametrize("validation_value", ["a", "z"])
def test_category_codes_do_not_depend_on_validation_rows(validation_value):
    table = pd.DataFrame({"grade": ["m", "n"] * 9 + [validation_value] * 2, "label": [0, 1] * 10})
    arguments = prepare_job(
        table, CategoryCodeEstimator(), {"grade": ColumnType.CATEGORICAL}, inputs="columns"
    )
    assert run_job(*arguments).scores[0].tolist() == [0, 1, 0, 1, 2, 2]


def test_default_stacking_classifier_trains():
    model = StackingClassifier([("linear", LogisticRegression())], cv=2)
    scores = fit_estimator(model).scores[0]
    model.fit(INPUTS[TRAINING], LABELS[TRAINING])
    np.testing.assert_allclose(scores, model.decision_function(INPUTS[VALIDATION]))


def test_sklearn_config_of_the_caller_is_hashed_and_reaches_the_job():
    model = add_scaler(NamedColumnEstimator())
    with sklearn.config_context(transform_output="pandas"):
        spec, *job_arguments = prepare_job(TABLE, model, inputs="columns")
    assert spec.artifacts.origin != make_spec(model, inputs="columns").artifacts.origin
    assert run_job(spec, *job_arguments).scores[0].std() > 0.5


@pytest.mark.parametrize(
    ("model", "config"),
    [
        (OneVsRestClassifier(LogisticRegression()), {}),
        (add_scaler(OneVsRestClassifier(add_scaler(LogisticRegression()))), {}),
        (FixedThresholdClassifier(LogisticRegression()), {}),
        (add_scaler(LogisticRegression()), {"enable_metadata_routing": True}),
        (GridSearchCV(LogisticRegression(), {}, cv=2), {"enable_metadata_routing": True}),
    ],
)
def test_weights_reach_the_model_through_metadata_routing(model, config):
    with sklearn.config_context(**config):
        spec, examples, job, _ = prepare_job(TABLE, model, is_weighted=True)
    weights = np.where(job.labels, 9.0, 1.0)
    scores = run_job(spec, examples, replace(job, weights=weights)).scores[0]
    oracle = add_scaler(LogisticRegression())
    oracle.fit(INPUTS[TRAINING], job.labels, logisticregression__sample_weight=weights)
    np.testing.assert_allclose(scores, oracle.decision_function(INPUTS[VALIDATION]), atol=0.05)


@pytest.mark.parametrize(
    "model",
    [
        OneVsRestClassifier(KNeighborsClassifier()),
        OneVsRestClassifier(add_scaler(KNeighborsClassifier())),
    ],
)
def test_weights_that_routing_cannot_deliver_are_refused_before_training(model):
    with pytest.raises(ModelError, match="sample_weight"):
        make_spec(model, is_weighted=True)
