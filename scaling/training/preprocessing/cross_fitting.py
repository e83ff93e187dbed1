"""Out-of-fold target encodings of categories and of text.

Both estimators take the standardised labels of the training rows. They return one row per fold,
fitted without that fold, and a last row fitted to all folds. A network trains on the former, and
so learns how reliable the latter is. Training row `i` is in fold `i % FOLD_COUNT`.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy import sparse
lazy from scipy.sparse.linalg import LinearOperator, cg

from scaling.core.types import FloatArray, IndexArray

FOLD_COUNT = 5
RIDGE_PENALTY = 4.0

_MAX_ITERATIONS = 12


def compute_shrunk_means(
    keys: NDArray[np.int32], targets: FloatArray, key_count: int
) -> FloatArray:
    """Estimate each key's mean target, shrunk towards zero by empirical Bayes.

    If ρ is the correlation of two targets with the same key, n targets with sum S give
    S / (n + 1/ρ - 1).

    Args:
        keys: Each training row's key, in [0, key_count). Key 0 means no key, and its mean is zero.
        targets: Each training row's standardised label.
        key_count: The number of keys.

    Returns:
        An array with shape [FOLD_COUNT + 1, key_count].
    """
    has_key = keys > 0
    flat_indices = np.arange(len(keys)) % FOLD_COUNT * key_count + keys
    shape = (FOLD_COUNT + 1, key_count)
    fold_sums = np.bincount(flat_indices, targets * has_key, shape[0] * key_count).reshape(shape)
    fold_counts = np.bincount(flat_indices, has_key, shape[0] * key_count).reshape(shape)
    sums = fold_sums.sum(axis=0)
    counts = fold_counts.sum(axis=0)
    squared_sums = np.bincount(keys, targets**2 * has_key, key_count)
    cross_products = (sums**2 - squared_sums) / counts.clip(1)
    degrees_of_freedom = (counts - 1).clip(0).sum()
    correlation = np.clip(cross_products.sum() / max(degrees_of_freedom, 1), 1e-6, 0.5)
    return np.asarray((sums - fold_sums) / (counts - fold_counts + 1 / correlation - 1))


def compute_ridge_scores(
    token_matrix: sparse.csr_array, rows: IndexArray, targets: FloatArray
) -> NDArray[np.float32]:
    """Fit ridge regressions to the training `rows` of `token_matrix`, and return their predictions.

    Conjugate gradients solve all folds at once, so each iteration reads the matrix twice.

    Args:
        token_matrix: The n-grams of all examples, with shape [example_count, bucket_count].
        rows: The indices of the training rows.
        targets: Each training row's standardised label.

    Returns:
        An array with shape [FOLD_COUNT + 1, example_count]. Only its last row has predictions for
        examples outside `rows`.
    """
    training_matrix = token_matrix[rows]
    repeated_tokens = np.flatnonzero(np.bincount(training_matrix.indices) > 1)
    training_matrix = training_matrix[:, repeated_tokens]
    is_in_fit = np.arange(len(rows))[:, None] % FOLD_COUNT != np.arange(FOLD_COUNT + 1)
    weight_shape = (len(repeated_tokens), FOLD_COUNT + 1)
    weight_count = len(repeated_tokens) * (FOLD_COUNT + 1)
    diagonal = np.repeat(training_matrix.power(2).sum(axis=0) + RIDGE_PENALTY, FOLD_COUNT + 1)

    def apply_normal_matrix(flat_weights: NDArray[np.float32]) -> Any:
        predictions = is_in_fit * (training_matrix @ flat_weights.reshape(weight_shape))
        return np.ravel(training_matrix.T @ predictions) + RIDGE_PENALTY * flat_weights

    build_operator: Any = partial(LinearOperator, (weight_count, weight_count), dtype=np.float32)
    solution, _ = cg(
        build_operator(apply_normal_matrix),
        np.ravel(training_matrix.T @ (is_in_fit * targets[:, None]).astype(np.float32)),
        M=build_operator(lambda flat_weights: flat_weights / diagonal),
        maxiter=_MAX_ITERATIONS,
    )
    weights = solution.reshape(weight_shape)
    full_fit_weights = np.zeros(token_matrix.shape[1], np.float32)
    full_fit_weights[repeated_tokens] = weights[:, -1]
    scores = np.zeros((FOLD_COUNT + 1, token_matrix.shape[0]), np.float32)
    scores[-1] = token_matrix @ full_fit_weights
    scores[:, rows] = (training_matrix @ weights).T
    return scores
