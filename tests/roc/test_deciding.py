import numpy as np
import pytest

from scaling.core.errors import (
    ParameterError,
)
from scaling.roc import deciding_rows, roc_curve


@pytest.mark.parametrize("name", ["TNR@99%TPR", "TPR@99%TNR"])
@pytest.mark.parametrize("weighted", [False, True])
def test_value_without_matches_recomputing_after_dropping_rows(sample_binormal, name, weighted):
    labels, scores = sample_binormal(1_000, 1_000)
    weights = 1 + np.arange(2_000) % 3 * weighted
    deciding = deciding_rows(labels, scores, name, weights if weighted else None)
    assert weighted or len(deciding.rows) == 11
    assert (labels[deciding.rows] == name.endswith("TPR")).all()
    for row, value in zip(deciding.rows, deciding.value_without, strict=True):
        weights[row] = 0
        assert roc_curve(labels, scores, weights).metric(name) == pytest.approx(value)


def test_mislabelled_example_comes_first(sample_binormal):
    labels, scores = sample_binormal(1_000, 1_000)
    mislabelled_index = np.argmin(scores)
    labels[mislabelled_index] = True
    assert deciding_rows(labels, scores, "TNR@99.9%TPR").rows[0] == mislabelled_index
    with pytest.raises(ParameterError, match="AUC"):
        deciding_rows(labels, scores, "AUC")
