import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge

from scaling.training.preprocessing.cross_fitting import (
    FOLD_COUNT,
    RIDGE_PENALTY,
    compute_ridge_scores,
    compute_shrunk_means,
)

GENERATOR = np.random.default_rng(0)
KEYS = GENERATOR.integers(2_000, size=20_000)
EFFECTS = GENERATOR.normal(0, 0.5, 2_000)
LABELS = EFFECTS[KEYS] + GENERATOR.normal(0, 0.75**0.5, 20_000)


def test_shrunk_means_match_the_true_posterior():
    estimates = compute_shrunk_means(KEYS, LABELS, 2_001)
    for fold in range(FOLD_COUNT + 1):
        is_in_fit = (np.arange(len(KEYS)) % FOLD_COUNT != fold) & (KEYS > 0)
        sums, counts = (np.bincount(KEYS[is_in_fit], w, 2_001) for w in (LABELS[is_in_fit], None))
        np.testing.assert_allclose(estimates[fold], sums / (counts + 0.75 / 0.25), atol=0.05)


def test_uninformative_key_is_shrunk_to_zero():
    noise = np.random.default_rng(1).normal(size=len(KEYS))
    assert compute_shrunk_means(KEYS, noise, 2_000).std() < 0.03


def test_ridge_scores_match_scikit_learn_out_of_fold():
    matrix = sparse.random_array((300, 20), density=0.3, rng=0, dtype=np.float32, format="csr")
    rows, labels = np.arange(50, 250), LABELS[:200]
    scores = compute_ridge_scores(matrix, rows, labels)
    for fold, scored in ((2, rows[2::FOLD_COUNT]), (FOLD_COUNT, np.arange(300))):
        is_in_fit = np.arange(200) % FOLD_COUNT != fold
        oracle = Ridge(RIDGE_PENALTY, fit_intercept=False).fit(
            matrix[rows[is_in_fit]].toarray(), labels[is_in_fit]
        )
        expected = oracle.predict(matrix[scored].toarray())
        np.testing.assert_allclose(scores[fold, scored], expected, atol=1e-3)
