from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from scaling.core.errors import ModelError
from scaling.data.column_types import ColumnType
from tests.training.helpers import (
    make_mixed_table,
    make_spec,
    make_text_table,
    make_vector_table,
    prepare_job,
    run_job,
)


def test_scores_match_penalized_logistic_regression():
    table = make_vector_table()
    spec, examples, job, _ = prepare_job(table, {})
    assert spec.model.kind == "probe"
    job = replace(job, weights=np.where(job.labels, 1.6, 0.4))
    vectors = np.stack(table["vector"])
    vectors /= np.sqrt(vectors[job.rows].var(axis=0).sum())
    oracle = LogisticRegression(alpha=1 / 3, tol=1e-8).fit(
        vectors[job.rows], job.labels, job.weights
    )
    expected = oracle.decision_function(vectors[job.scored_rows[0]])
    np.testing.assert_allclose(run_job(spec, examples, job).scores[0], expected, atol=0.01)


@pytest.mark.parametrize("kind", ["probe", "boosting"])
def test_rows_with_missing_vector_use_other_columns(kind):
    table = make_vector_table(1_000).assign(plain=make_mixed_table()["plain"])
    table["vector"] = pd.Series(table["vector"], dtype=object).where(table.index % 3 > 0, None)
    spec, examples, job, validation_labels = prepare_job(table, kind)
    is_missing = job.scored_rows[0] % 3 == 0
    assert (
        roc_auc_score(
            validation_labels[is_missing], run_job(spec, examples, job).scores[0][is_missing]
        )
        > 0.7
    )


def test_encoder_requires_text_and_probe_rejects_it():
    with pytest.raises(ModelError, match="encoder"):
        make_spec("encoder", column_types={"x": ColumnType.VECTOR})
    with pytest.raises(ModelError, match="probe"):
        prepare_job(make_text_table(), "probe")
