import numpy as np
import pytest
from scipy.special import expit

from scaling.selection.committee import Fold, build_committee

RNG = np.random.default_rng(0)
TRUE_LOGITS = RNG.normal(-1, 2, 20_000)
LABELS = RNG.random(20_000) < expit(TRUE_LOGITS)
FOLDS = [Fold(np.arange(0), np.arange(20_000))]
POOL_LOGITS = np.array([-3.0, 0.0, 2.0])


@pytest.mark.parametrize("transform", [expit, lambda logits: 1e6 + 40 * logits, np.float32])
def test_calibration_recovers_true_logits_from_any_score_scale(transform):
    scores = [(transform(TRUE_LOGITS), transform(POOL_LOGITS))]
    assert build_committee(LABELS, FOLDS, scores).logits[0] == pytest.approx(POOL_LOGITS, abs=0.1)


@pytest.mark.parametrize(
    "scores",
    [
        pytest.param(np.zeros(20_000), id="constant"),
        pytest.param(1.0 * LABELS, id="separable"),
        pytest.param(np.where(LABELS, np.inf, -np.inf), id="infinite"),
        pytest.param(np.where(TRUE_LOGITS > 3, np.inf, TRUE_LOGITS), id="partly infinite"),
        pytest.param(-TRUE_LOGITS, id="reversed"),
    ],
)
def test_degenerate_scores_give_finite_logits_in_the_same_order(scores):
    (logits,) = build_committee(LABELS, FOLDS, [(scores, np.sort(scores))]).logits
    assert np.isfinite(logits).all()
    assert (np.diff(logits) >= 0).all()
