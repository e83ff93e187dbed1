"""Shuffling and batching on the device, in shapes that do not depend on the training set's size."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from scaling.training.job import Job
from scaling.training.layers.random_bits import hash_counter
from scaling.training.padding import pad_axis

_SHUFFLE_ROUND_COUNT = 6


class TrainingRows(NamedTuple):
    """A job's training set. The arrays have shape [capacity], of which `count` entries are used."""

    count: Any
    rows: Any
    labels: Any
    weights: Any

    @classmethod
    def from_job(cls, job: Job, capacity: int) -> Self:
        weights = np.ones(len(job.rows)) if job.weights is None else job.weights
        return cls(
            np.uint32(len(job.rows)),
            pad_axis(job.rows.astype(np.int32), capacity),
            pad_axis(job.labels.astype(np.float32), capacity),
            pad_axis(weights.astype(np.float32), capacity),
        )


class Cursor(NamedTuple):
    """The position of the next example in a run: its epoch, and its offset in that epoch."""

    epoch: Any
    offset: Any

    def advance(self, example_count: Any, row_count: Any) -> Cursor:
        """Return the position after `example_count` more examples, in epochs of `row_count`."""
        offset = self.offset + example_count
        return Cursor(self.epoch + offset // row_count, offset % row_count)


class Batches(NamedTuple):
    """Arrays with shape [step_count, batch_size], or [batch_size] for a single batch."""

    rows: Any
    labels: Any
    weights: Any
    training_indices: Any
    """Each row's index in the job."""


def draw_batches(
    training_rows: TrainingRows, seed: jax.Array, cursor: Cursor, shape: tuple[int, int]
) -> Batches:
    """Return the batches that follow `cursor`. A batch may span the end of an epoch."""
    example_numbers = jnp.arange(shape[0] * shape[1], dtype=jnp.uint32).reshape(shape)
    epochs, offsets = cursor.advance(example_numbers, training_rows.count)
    indices = permute_indices(offsets, training_rows.count, hash_counter(seed, epochs))
    _, rows, labels, weights = training_rows
    return Batches(rows[indices], labels[indices], weights[indices], indices)


def permute_indices(indices: jax.Array, count: jax.Array, seeds: jax.Array) -> jax.Array:
    """Apply to each of `indices` the permutation of range(count) that its seed selects.

    This is the swap-or-not shuffle (Hoang, Morris and Rogaway, 2012), which needs no array of
    length `count`. A few rounds suffice because a job's rows are already in random order.
    """

    def run_round(round_index: jax.Array, indices: jax.Array) -> jax.Array:
        keys = hash_counter(seeds, round_index)
        pivots = jax.lax.rem(keys, count)
        partners = jnp.where(pivots >= indices, pivots, pivots + count) - indices
        swaps = hash_counter(keys, jnp.maximum(indices, partners)) & 1
        return jnp.where(swaps, partners, indices)

    permuted: jax.Array = jax.lax.fori_loop(0, _SHUFFLE_ROUND_COUNT, run_round, indices)
    return permuted
