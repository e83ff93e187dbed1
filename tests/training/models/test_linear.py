from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from tests.helpers import make_blobs
from tests.training.helpers import make_mixed_table, make_text_table, prepare_job, run_job


def test_scores_match_weighted_logistic_regression():
    table = make_blobs().sample(frac=1, random_state=0)
    spec, examples, job, _ = prepare_job(table, "linear", training={"epochs": 100})
    job = replace(job, weights=np.where(job.labels, 1.6, 0.4))
    inputs = table.drop(columns="label").to_numpy()
    oracle = LogisticRegression(alpha=1e-6).fit(inputs[job.rows], job.labels, job.weights)
    expected = oracle.decision_function(inputs[job.scored_rows[0]])
    np.testing.assert_allclose(run_job(spec, examples, job).scores[0], expected, atol=0.05)


@pytest.mark.parametrize("make_table", [make_mixed_table, make_text_table])
def test_weight_decay_shrinks_scores(make_table):
    plain, decayed = (
        run_job(*prepare_job(make_table(), "linear", training=training)).scores[0].std()
        for training in ({}, {"weight_decay": 2})
    )
    assert 0 < decayed < 0.6 * plain
