import numpy as np
import pytest
from scipy import stats

from scaling.core.errors import (
    ParameterError,
)
from scaling.roc import guarantee_size, roc_curve
from scaling.roc.guarantee import DeclineReason, NoGuaranteeError


def test_guarantee_requires_the_minimum_class_size(sample_binormal):
    assert guarantee_size(0.999, 0.95) == 2_995
    labels, scores = sample_binormal(2_995, 10)
    assert roc_curve(labels, scores).guarantee("TNR@99.9%TPR").threshold == scores[labels].min()
    with pytest.raises(NoGuaranteeError, match=r"2,995.*2,994") as error:
        roc_curve(*sample_binormal(2_994, 10)).guarantee("TNR@99.9%TPR")
    assert error.value.reason is DeclineReason.SIZE


def test_guarantee_holds_at_its_stated_confidence(sample_binormal):
    curves = [roc_curve(*sample_binormal(500, 500)) for _ in range(600)]
    for name, rate in (("TNR@95%TPR", stats.norm(2).sf), ("TPR@95%TNR", stats.norm().cdf)):
        guarantees = [curve.guarantee(name, confidence=0.8) for curve in curves]
        coverage = np.mean(rate([guarantee.threshold for guarantee in guarantees]) >= 0.95)
        assert 0.8 <= guarantees[0].confidence < 0.87
        assert coverage == pytest.approx(guarantees[0].confidence, abs=0.045)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
def test_guaranteed_threshold_is_just_above_tied_negatives(dtype):
    curve = roc_curve([0] * 100 + [1], np.array([3] * 100 + [9], dtype))
    guarantee = curve.guarantee("TPR@90%TNR")
    assert 3 < guarantee.threshold <= 4
    assert guarantee.point.tnr == 1


def test_uneven_weights_and_areas_have_no_guarantee(sample_binormal):
    curve = roc_curve(*sample_binormal(50, 50), weights=np.arange(1, 101))
    with pytest.raises(NoGuaranteeError) as error:
        curve.guarantee("TNR@50%TPR")
    assert error.value.reason is DeclineReason.WEIGHTS
    with pytest.raises(ParameterError, match="AUC"):
        curve.guarantee("AUC")
