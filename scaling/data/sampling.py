"""Nested training samples with exact class counts."""

import numpy as np

from scaling.core.types import BoolArray, ClassCounts, IndexArray

_NO_OFFSET = ClassCounts(0, 0)


class NestedSampler:
    """Samples without replacement. For one seed, a larger sample contains every smaller one.

    Args:
        pool: Indices of the rows that may be sampled.
        labels: Labels of all rows of the dataset.
    """

    def __init__(self, pool: IndexArray, labels: BoolArray) -> None:
        self._pool = pool
        self._class_indices = np.flatnonzero(labels[pool]), np.flatnonzero(~labels[pool])
        self._permutations_by_seed: dict[int, list[IndexArray]] = {}

    def draw_sample(
        self, counts: ClassCounts, seed: int, offset: ClassCounts | None = None
    ) -> IndexArray:
        """Return the row indices of a sample in pool order, which is independent of the labels.

        Args:
            counts: The number of rows of each class.
            seed: Selects the permutation of each class.
            offset: Skip the rows that a sample of this size would contain.
        """
        if seed not in self._permutations_by_seed:
            rng = np.random.default_rng(seed)
            self._permutations_by_seed[seed] = list(map(rng.permutation, self._class_indices))
        classes = zip(self._permutations_by_seed[seed], offset or _NO_OFFSET, counts, strict=True)
        samples = [permutation[start : start + count] for permutation, start, count in classes]
        return self._pool[np.sort(np.concatenate(samples))]
