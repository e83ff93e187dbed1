"""The contract of every model: it learns, is deterministic, and compiles once."""

from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from flax import nnx
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC

from scaling.core.errors import ModelError
from scaling.data.column_types import ColumnType
from scaling.training.job import JobFailure
from scaling.training.models import resnet
from scaling.training.trainer import build_trainer, train_jobs
from tests.helpers import make_blobs
from tests.training.helpers import (
    make_image_table,
    make_mixed_table,
    make_text_table,
    make_vector_table,
    prepare_job,
    run_job,
    truncate_job,
)


class RegularizedModule(nnx.Module):
    def __init__(self, inputs, rngs, width=8):
        self.hidden = nnx.Linear(inputs, width, rngs=rngs)
        self.norm = nnx.BatchNorm(width, momentum=0.9, rngs=rngs)
        self.dropout = nnx.Dropout(0.2, rngs=rngs)
        self.output = nnx.Linear(width, 1, rngs=rngs)

    def __call__(self, inputs):
        return self.output(self.dropout(nnx.relu(self.norm(self.hidden(inputs)))))


TEXT_PIPELINE = make_pipeline(
    FunctionTransformer(lambda t: t["text"]), TfidfVectorizer(), LogisticRegression()
)
SHORT_TRAINING = {"epochs": 1, "batch_size": 16, "min_steps": 1}
MODELS = {
    "tabular": (make_mixed_table, {"model": "tabular"}),
    "linear": (make_mixed_table, {"model": "linear"}),
    "mlp": (make_mixed_table, {"model": {"kind": "mlp", "hidden": [8]}}),
    "boosting": (make_mixed_table, {"model": {"kind": "boosting", "n_estimators": 20}}),
    "probe": (make_vector_table, {"model": "probe"}),
    "boosting on text": (make_text_table, {"model": "boosting"}),
    "linear on text": (make_text_table, {"model": "linear"}),
    "mlp on both": (
        lambda: make_text_table().assign(x=make_mixed_table(600)["plain"]),
        {"model": "mlp"},
    ),
    "resnet": (
        make_image_table,
        {"model": {"width": 4}, "training": SHORT_TRAINING | {"min_steps": 60}},
    ),
    "custom module": (make_mixed_table, {"model": RegularizedModule}),
    "estimator": (make_mixed_table, {"model": RandomForestClassifier(20, min_samples_leaf=5)}),
    "estimator on text": (make_text_table, {"model": LinearSVC()}),
    "pipeline on columns": (make_text_table, {"model": TEXT_PIPELINE, "inputs": "columns"}),
}


@pytest.mark.parametrize("name", MODELS)
def test_model_learns_is_deterministic_and_compiles_once(name, caplog):
    make_table, settings = MODELS[name]
    spec, examples, job, validation_labels = prepare_job(make_table(), **settings)
    trainer = build_trainer(spec, examples)
    (first,) = train_jobs(trainer, [job])
    with jax.log_compiles():
        _, reseeded, repeated = train_jobs(
            trainer, [truncate_job(job, 50), replace(job, seed=1), job]
        )
    assert "Compiling" not in caplog.text
    assert roc_auc_score(validation_labels, first.scores[0]) > 0.85
    assert np.mean((first.scores[0] >= first.threshold) == validation_labels) > 0.75
    np.testing.assert_array_equal(first.scores[0], repeated.scores[0])
    np.testing.assert_allclose(first.scores[0][:5], first.scores[1], atol=1e-5)
    if first.step_count:
        assert first.scores[0].dtype == np.float32
        assert first.step_count == spec.training.count_steps(len(job.rows))
        assert not np.array_equal(first.scores[0], reseeded.scores[0])


@pytest.mark.parametrize("name", ["tabular", "mlp", "boosting", "estimator", "custom module"])
def test_scores_are_independent_of_rows_outside_the_job(name):
    """The other rows change each column's range, missing values, cardinality and repetitions."""
    generator = np.random.default_rng(0)
    table = make_mixed_table().fillna(1.0).astype({"grade": str})
    table["rounded"] = table["plain"].round()
    table["code"] = generator.integers(60, size=len(table))
    changed = table.copy()
    changed.loc[750:, "plain"] = 1_000.0
    changed.loc[750:, "skewed"] = np.nan
    changed.loc[750:, "rounded"] = generator.normal(size=250)
    changed.loc[750:, "code"] = generator.integers(-40, 90, size=250)
    changed.loc[750:, "grade"] = [f"-{code}a" for code in generator.integers(70, size=250)]
    changed.loc[750:, "label"] = 0
    settings = MODELS[name][1] | {"column_types": {"grade": ColumnType.CATEGORICAL}}
    before, after = (run_job(*prepare_job(each, **settings)).scores[0] for each in (table, changed))
    np.testing.assert_array_equal(before[:50], after[:50])


def test_resnet_learns_in_bfloat16(monkeypatch):
    monkeypatch.setattr(resnet, "get_training_dtype", lambda: jax.numpy.bfloat16)
    make_table, settings = MODELS["resnet"]
    spec, examples, job, validation_labels = prepare_job(make_table(), **settings)
    scores = run_job(spec, examples, job).scores[0]
    assert scores.dtype == np.float32
    assert roc_auc_score(validation_labels, scores) > 0.85


def test_parameter_count():
    table = make_blobs(200, column_count=6).sample(frac=1, random_state=0)
    models = {"kind": "mlp", "hidden": [8]}, LogisticRegression(), RandomForestClassifier(2)
    counts = [run_job(*prepare_job(table, model)).parameter_count for model in models]
    assert counts == [7 * 8 + 9, 7, None]


def test_mlp_learns_xor_of_tokens():
    first, second, filler = np.random.default_rng(0).integers([2, 2, 10**6], size=(4_000, 3)).T
    texts = [f"a{a} and b{b} {n}" for a, b, n in zip(first, second, filler, strict=True)]
    table = pd.DataFrame({"text": texts, "label": first ^ second})
    spec, examples, job, validation_labels = prepare_job(table, {"kind": "mlp", "ngrams": "words"})
    (result,) = train_jobs(build_trainer(spec, examples), [job])
    assert roc_auc_score(validation_labels, result.scores[0]) > 0.95


def test_diverging_job_fails():
    spec, examples, job, _ = prepare_job(
        make_mixed_table(), "mlp", training={"learning_rate": 1e30}
    )
    (result,) = train_jobs(build_trainer(spec, examples), [job])
    assert isinstance(result, JobFailure)


@pytest.mark.parametrize(
    ("make_table", "kind"),
    [(make_blobs, "resnet"), (make_blobs, "bert"), (make_image_table, "mlp")],
)
def test_unsupported_column_type_raises(make_table, kind):
    with pytest.raises(ModelError, match=kind):
        prepare_job(make_table(), kind)
