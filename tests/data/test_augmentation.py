import time

import numpy as np

from scaling.data.augmentation import find_noisy_copies
from scaling.data.duplicates import merge_clusters


def search_copies(row_count):
    """Return the CPU seconds of the search, and the cluster count over the true count."""
    rng = np.random.default_rng(0)
    points = rng.normal(size=(row_count // 4, 20)).repeat(4, axis=0)
    points += rng.normal(scale=0.03, size=points.shape)
    start = time.thread_time()
    pairs = find_noisy_copies(list(points.T), rng.permutation(row_count))
    seconds = time.thread_time() - start
    assert np.array_equal(*(pairs // 4))
    return seconds, len(set(merge_clusters(np.arange(row_count), pairs, 40))) / (row_count // 4)


def test_search_finds_nearly_all_copies_in_about_linear_time():
    small_seconds, _ = search_copies(10_000)
    large_seconds, cluster_ratio = search_copies(160_000)
    assert cluster_ratio < 1.01
    assert large_seconds < 16 * 4 * small_seconds
