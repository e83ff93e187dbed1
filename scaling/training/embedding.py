"""Embeddings of hashed tokens, with sparse lookups and sparse Adagrad updates.

Rows have different token counts, and padding each to the longest is several times slower. So a
batch's tokens are split into fixed-size windows, and a loop of dynamic length processes a fixed
number of windows per iteration: every shape is static, and no token is dropped.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray
lazy from scipy import sparse

from scaling.training.layers.random_bits import hash_counter
from scaling.training.padding import pad_axis, round_length
from scaling.training.preprocessing.ngrams import BUCKET_BITS, TokenBags

_WINDOW_SIZE = 16
_WINDOWS_PER_ITERATION = 32
_MAX_PADDED_TOKEN_COUNT = 1 << 24
# Adagrad starts as plain SGD, so that one occurrence of a rare token does not fix its weight.
_INITIAL_ACCUMULATOR = 0.01
_INITIAL_STANDARD_DEVIATION = 0.1
_DISTINCT_INITIAL_ROW_BITS = 14
_NO_BOUNDS_CHECK: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


class _Windows(NamedTuple):
    """The token windows of one loop iteration."""

    batch_indices: jax.Array
    """The index in the batch of each window's row: [window_count]."""
    tokens: jax.Array
    """Bucket indices: [window_count, _WINDOW_SIZE]."""
    weights: jax.Array
    """1/√(the row's token count), or zero past the row's end: [window_count, _WINDOW_SIZE]."""


def pad_bags(bags: TokenBags) -> TokenBags:
    """Pad `bags` to shared shapes, with room for the last row's last window."""
    token_capacity = 1 << (len(bags.tokens) + _WINDOW_SIZE).bit_length()
    if token_capacity > _MAX_PADDED_TOKEN_COUNT:
        token_capacity = len(bags.tokens) + _WINDOW_SIZE
    offsets = pad_axis(bags.offsets, round_length(len(bags.offsets)))
    return TokenBags(pad_axis(bags.tokens, token_capacity), offsets)


def init_table(width: int, seed: jax.Array) -> jax.Array:
    """Return an embedding table with shape [bucket_count, width + 2].

    Column 0 is a linear weight and the last column is Adagrad's accumulator; both start at zero.
    The `width` columns between them start at random values, so that a hidden layer can distinguish
    tokens. A small block of random rows is tiled, which is faster than sampling every row.
    """
    counter = jnp.arange(width << _DISTINCT_INITIAL_ROW_BITS)
    uniform = hash_counter(seed, counter).reshape(1 << _DISTINCT_INITIAL_ROW_BITS, width) / 2.0**32
    block = _INITIAL_STANDARD_DEVIATION * 12**0.5 * (uniform - 0.5)
    repeat_count = 1 << (BUCKET_BITS - _DISTINCT_INITIAL_ROW_BITS)
    return jnp.tile(jnp.pad(block, [(0, 0), (1, 1)]), (repeat_count, 1))


def pool_embeddings(table: jax.Array, bags: TokenBags, rows: jax.Array) -> jax.Array:
    """Sum the token embeddings of each of `rows`, scaled by 1/√(the row's token count).

    Returns an array with shape [len(rows), width + 1].
    """

    def add_windows(sums: jax.Array, windows: _Windows) -> jax.Array:
        embeddings = _gather_columns(table, windows.tokens, slice(-1))
        window_sums = (embeddings * windows.weights[..., None]).sum(axis=1)
        return sums.at[windows.batch_indices].add(window_sums)

    zeros = jnp.zeros((len(rows), table.shape[1] - 1), table.dtype)
    return _reduce_windows(add_windows, zeros, bags, rows)


class HostPooler:
    """`pool_embeddings` as one SciPy sparse product, which is faster than XLA on a CPU."""

    def __init__(self, bags: TokenBags) -> None:
        self._bags = bags
        # Every run scores the validation rows, and at most two sets of rows of its own.
        self._get_matrix = lru_cache(maxsize=3)(self._build_matrix)

    def __call__(self, table: NDArray[np.float32], rows: NDArray[np.int32]) -> NDArray[np.float32]:
        """Return the pooled embeddings of `rows`, with shape [len(rows), width + 1]."""
        return np.asarray(self._get_matrix(rows.tobytes()) @ table[:, :-1])

    def _build_matrix(self, row_bytes: bytes) -> sparse.csr_array:
        return self._bags.take(np.frombuffer(row_bytes, np.int32)).to_matrix()


def apply_adagrad_update(
    table: jax.Array,
    bags: TokenBags,
    rows: jax.Array,
    pooled_gradient: jax.Array,
    learning_rate: jax.Array,
    weight_decay: float = 0.0,
) -> jax.Array:
    """Return `table` after one Adagrad step on the tokens of `rows`.

    Args:
        table: The embedding table from `init_table`.
        bags: The tokens of all examples, from `pad_bags`.
        rows: The batch's row indices, with shape [batch_size].
        pooled_gradient: The gradient of the summed loss with respect to
            `pool_embeddings(table, bags, rows)`, with shape [batch_size, width + 1].
        learning_rate: The step size.
        weight_decay: The L2 penalty. Only the batch's tokens decay, so the step is sparse.
    """

    def update_windows(table: jax.Array, windows: _Windows) -> jax.Array:
        gradients = pooled_gradient[windows.batch_indices][:, None, :] * windows.weights[..., None]
        if weight_decay:
            embeddings = _gather_columns(table, windows.tokens, slice(-1))
            gradients += weight_decay * embeddings * windows.weights[..., None] ** 2
        squared_norms = (gradients**2).sum(axis=-1, keepdims=True)
        accumulators = _gather_columns(table, windows.tokens, slice(-1, None))
        inverse_scales = jax.lax.rsqrt(_INITIAL_ACCUMULATOR + accumulators + squared_norms)
        update = jnp.concatenate([-learning_rate * gradients * inverse_scales, squared_norms], -1)
        return table.at[windows.tokens].add(update, **_NO_BOUNDS_CHECK)

    return _reduce_windows(update_windows, table, bags, rows)


def _gather_columns(table: jax.Array, tokens: jax.Array, columns: slice) -> jax.Array:
    """Return `table[tokens, columns]`, unfused: a read-only loop overlaps its cache misses."""
    prevent_fusion: Callable[[jax.Array], jax.Array] = jax.lax.optimization_barrier
    return prevent_fusion(table.at[prevent_fusion(tokens), columns].get(**_NO_BOUNDS_CHECK))


def _reduce_windows(
    reduce: Callable[[jax.Array, _Windows], jax.Array],
    initial: jax.Array,
    bags: Any,
    rows: jax.Array,
) -> jax.Array:
    """Apply `carry = reduce(carry, windows)` over all token windows of `rows`."""
    starts = bags.offsets[rows]
    stops = bags.offsets[rows + 1]
    window_counts = -((starts - stops) // _WINDOW_SIZE)
    window_ends = jnp.cumsum(window_counts)
    # Window `w` of the batch, if it belongs to row `r`, starts at origins[r] + w * _WINDOW_SIZE.
    origins = starts - (window_ends - window_counts) * _WINDOW_SIZE
    row_weights = jax.lax.rsqrt(jnp.maximum(stops - starts, 1).astype(jnp.float32))

    def slice_window(start: jax.Array) -> jax.Array:
        return jax.lax.dynamic_slice(bags.tokens, [start], [_WINDOW_SIZE])

    def run_iteration(iteration: jax.Array, carry: jax.Array) -> jax.Array:
        window_indices = iteration * _WINDOWS_PER_ITERATION + jnp.arange(_WINDOWS_PER_ITERATION)
        batch_indices = (window_indices[:, None] >= window_ends[:-1]).sum(axis=1)
        window_starts = origins[batch_indices] + window_indices * _WINDOW_SIZE
        tokens = jax.vmap(slice_window)(window_starts)
        is_in_row = window_starts[:, None] + jnp.arange(_WINDOW_SIZE) < stops[batch_indices, None]
        weights = is_in_row * row_weights[batch_indices, None]
        return reduce(carry, _Windows(batch_indices, tokens * is_in_row, weights))

    iteration_count = _share_iteration_count(-(-window_ends[-1] // _WINDOWS_PER_ITERATION))
    result: jax.Array = jax.lax.fori_loop(0, iteration_count, run_iteration, initial)
    return result


@jax.custom_batching.custom_vmap
def _share_iteration_count(iteration_count: jax.Array) -> jax.Array:
    """Return `iteration_count` or, under `vmap`, its maximum over the batch.

    A loop whose length differs within a `vmap` batch selects between the old and the new table on
    every iteration, which makes the update dense. An extra iteration only adds zeros.
    """
    return iteration_count


@_share_iteration_count.def_vmap
def _share_iteration_count_batched(
    axis_size: int, is_batched: list[bool], iteration_counts: jax.Array
) -> tuple[jax.Array, bool]:
    return iteration_counts.max(), False
