import jax
import jax.numpy as jnp
import numpy as np

from scaling.training import embedding
from scaling.training.preprocessing.ngrams import TokenBags

SIZES = np.array([0, 1, 16, 17, 700, 3, 0])  # Empty, at a window's edge, and many iterations long.
TOKENS = np.random.default_rng(0).permutation(2_000)[: SIZES.sum()].astype(np.int32)
BAGS = jax.device_put(embedding.pad_bags(TokenBags.from_sizes(TOKENS, SIZES)))
ROWS = np.array([4, 0, 5, 2, 3, 1, 6])


def build_design_matrix():
    matrix = np.zeros((len(SIZES), 2_000))
    row_by_token = np.repeat(np.arange(len(SIZES)), SIZES)
    matrix[row_by_token, TOKENS] = SIZES[row_by_token] ** -0.5
    return matrix[ROWS]


def test_pooling_matches_sparse_matrix_product():
    table = np.random.default_rng(1).normal(size=(2_000, 4)).astype(np.float32)
    pooled = embedding.pool_embeddings(jnp.asarray(table), BAGS, ROWS)
    np.testing.assert_allclose(pooled, build_design_matrix() @ table[:, :3], atol=1e-5)


def test_host_pooler_is_independent_of_earlier_calls():
    table = np.asarray(embedding.init_table(3, np.uint32(0)))
    pool, expected = (
        embedding.HostPooler(jax.device_get(BAGS)),
        build_design_matrix() @ table[:2_000, :-1],
    )
    for selection in (slice(None), slice(None, None, -1), slice(1, 2), slice(None)):
        pooled = pool(table, ROWS[selection].astype(np.int32))
        np.testing.assert_allclose(pooled, expected[selection], atol=1e-5)


def test_update_matches_dense_adagrad():
    pooled_gradient = np.random.default_rng(2).normal(size=(len(ROWS), 3)).astype(np.float32)
    table = embedding.apply_adagrad_update(
        jnp.zeros((2_000, 4)), BAGS, ROWS, jnp.asarray(pooled_gradient), 0.5
    )
    gradient = build_design_matrix().T @ pooled_gradient
    squares = (gradient**2).sum(axis=1, keepdims=True)
    expected = np.c_[-0.5 * gradient / np.sqrt(0.01 + squares), squares]
    np.testing.assert_allclose(table, expected, atol=1e-5)
