from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from scaling.data.column_types import ColumnType
from scaling.training.resolve import choose_default_model
from scaling.training.trainer import build_trainer, train_jobs
from tests.training.helpers import make_text_table, prepare_job, run_job

ROW_COUNT = 6_000


@pytest.fixture(scope="module")
def difficult_task():
    """A shared trainer, its job, and one signal for each component of the model."""
    generator = np.random.default_rng(0)
    codes, effects = generator.integers(1_000, size=(2, ROW_COUNT)), generator.normal(size=1_000)
    first, second, gap, spike = generator.normal(size=(4, ROW_COUNT))
    table = pd.DataFrame(
        {
            "first": first,
            "second": second,
            "skewed": np.exp(8 * spike),
            "gaps": np.where(gap > 0, np.nan, first[::-1]),
            "number": 10**15 + 10**14 * (codes[0] % 2) + codes[0],
            "text": [f"K{code}" for code in codes[1]],
            "extreme": np.resize([np.inf, -1e300, 1e-300, 0], ROW_COUNT),
            "empty": np.nan,
        }
    )
    signals = {
        "interaction": first * second,
        "skewed": 0.5 - abs(spike + 1),
        "missing": gap,
        "code as a number": effects[codes[0]],
        "code as text": effects[codes[1]],
    }
    column_types = {"text": ColumnType.TEXT, "empty": ColumnType.NUMERIC}
    spec, examples, job, _ = prepare_job(table.assign(label=0), "tabular", column_types)
    return build_trainer(spec, examples), job, signals


@pytest.mark.parametrize(
    "name", ["interaction", "skewed", "missing", "code as a number", "code as text"]
)
def test_signal_is_learned(difficult_task, name):
    trainer, job, signals = difficult_task
    labels = signals[name] > 0
    (result,) = train_jobs(trainer, [replace(job, labels=labels[job.rows])])
    assert roc_auc_score(labels[job.scored_rows[0]], result.scores[0]) > 0.97


def test_random_labels_give_small_logits(difficult_task):
    trainer, job, _ = difficult_task
    labels = np.random.default_rng(1).random(len(job.rows)) < 0.5
    (result,) = train_jobs(trainer, [replace(job, labels=labels)])
    assert result.scores[0].std() < 0.5


def test_tiny_training_set_gives_distinct_scores(difficult_task):
    trainer, job, _ = difficult_task
    (result,) = train_jobs(trainer, [replace(job, rows=job.rows[:30], labels=np.arange(30) < 10)])
    assert len(np.unique(result.scores[0])) > 1_000


def test_two_rows_give_finite_scores(difficult_task):
    trainer, job, _ = difficult_task
    (result,) = train_jobs(
        trainer, [replace(job, rows=job.rows[:2], labels=np.array([False, True]))]
    )
    assert np.isfinite(result.scores[0]).all()


def test_text_is_learned_beside_numbers():
    table = make_text_table().assign(noise=np.random.default_rng(0).normal(size=600))
    spec, examples, job, validation_labels = prepare_job(table, "tabular")
    assert roc_auc_score(validation_labels, run_job(spec, examples, job).scores[0]) > 0.95


def test_tabular_is_default_for_tables():
    assert choose_default_model({"a": ColumnType.NUMERIC}) == "tabular"
    assert choose_default_model({"a": ColumnType.CATEGORICAL, "b": ColumnType.TEXT}) == "tabular"
