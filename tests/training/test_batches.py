import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from scaling.training.batches import Cursor, TrainingRows, draw_batches, permute_indices
from scaling.training.job import Job

JOB = Job(3, np.arange(100, 110), np.arange(10) % 2 == 0, np.arange(10, dtype=np.float32), ())
START = Cursor(np.uint32(0), np.uint32(0))
permute = jax.jit(permute_indices)


def test_each_epoch_has_every_row_once_for_any_chunk_size():
    rows = jax.device_put(TrainingRows.from_job(JOB, capacity=16))
    draw = jax.jit(draw_batches, static_argnums=3)
    whole = draw(rows, np.uint32(3), START, (10, 4))
    remainder = draw(rows, np.uint32(3), START.advance(12, rows.count), (10, 4))
    np.testing.assert_array_equal(remainder.rows[:7], whole.rows[3:])
    np.testing.assert_array_equal(np.sort(whole.rows.reshape(4, 10)), [JOB.rows] * 4)
    np.testing.assert_array_equal(whole.weights, whole.rows - 100)
    np.testing.assert_array_equal(whole.labels, whole.rows % 2 == 0)


@given(st.integers(1, 1_000), st.integers(0, 2**32 - 1))
def test_permute_indices_is_a_permutation(count, seed):
    indices = np.arange(1_000, dtype=np.uint32) % count
    permuted = np.asarray(permute(indices, np.uint32(count), np.uint32(seed)))
    np.testing.assert_array_equal(np.sort(permuted[:count]), np.arange(count))


def test_batch_mates_rarely_meet_again_in_another_epoch():
    indices = np.arange(12_800, dtype=np.uint32)
    orders = [np.asarray(permute(indices, np.uint32(12_800), np.uint32(seed))) for seed in (1, 2)]
    first, second = (np.argsort(order) // 128 for order in orders)
    overlaps = np.bincount(first * 100 + second)
    # Under independent uniform permutations, the probability is 0.01.
    assert (overlaps * (overlaps - 1)).sum() / (12_800 * 127) < 0.02
