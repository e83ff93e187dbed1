import subprocess
import sys

import lightgbm
import numpy as np
import pytest

from scaling.training.job import FatalJobError
from tests.helpers import make_blobs, train_study
from tests.training.helpers import make_mixed_table, prepare_job, run_job


def test_scores_match_lightgbm_with_native_categories():
    table = make_mixed_table()[["grade", "plain", "skewed", "label"]]
    spec, examples, job, _ = prepare_job(table, "boosting")
    inputs = table.drop(columns="label").astype({"plain": "float32", "skewed": "float32"})
    oracle = lightgbm.LGBMClassifier(n_jobs=1, verbosity=-1).fit(inputs.iloc[job.rows], job.labels)
    result = run_job(spec, examples, job)
    expected = oracle.predict(inputs.iloc[job.scored_rows[0]], raw_score=True)
    np.testing.assert_allclose(result.scores[0], expected, atol=1e-6)
    trees = oracle.booster_.dump_model()["tree_info"]
    assert result.parameter_count == sum(tree["num_leaves"] for tree in trees)


def test_library_that_cannot_load_stops_the_study(tmp_path, monkeypatch):
    (tmp_path / "lightgbm.py").write_text("raise OSError('Library not loaded: libomp.dylib')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(FatalJobError, match=r"libomp\.dylib.*brew install libomp"):
        train_study(make_blobs(200), tmp_path / "study", model="boosting")
    assert not list(tmp_path.glob("study/runs/*"))


def test_private_import_skips_scikit_learn_and_leaves_the_public_package_complete():
    program = """
import sys
from scaling.training.lightgbm_import import lightgbm as private
assert not {"sklearn", "pandas", "lightgbm"} & sys.modules.keys()
import lightgbm, numpy, sklearn.base
assert sklearn.base.is_classifier(lightgbm.LGBMClassifier())
dataset = private.Dataset(numpy.arange(99.0)[:, None], numpy.arange(99) > 49)
booster = private.train({"objective": "binary", "num_threads": 1, "verbosity": -1}, dataset, 9)
assert list(booster.predict(numpy.array([[0.0], [98.0]])) > 0.5) == [False, True]
"""
    subprocess.run([sys.executable, "-c", program], check=True)
