"""Value types and array aliases that all layers share."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.float64]
type IndexArray = NDArray[np.intp]
type BoolArray = NDArray[np.bool_]


class ClassCounts(NamedTuple):
    """The number of positive and of negative examples in a set."""

    n_pos: int
    n_neg: int

    @classmethod
    def from_labels(cls, labels: BoolArray) -> Self:
        """Count the classes in `labels`, where True is positive."""
        positive_count = int(np.count_nonzero(labels))
        return cls(positive_count, len(labels) - positive_count)

    @classmethod
    def from_positive_share(cls, total: int, positive_share: float) -> Self:
        """Divide `total` examples so that the positive count is nearest to `positive_share`."""
        positive_count = round(total * positive_share)
        return cls(positive_count, total - positive_count)

    @property
    def total(self) -> int:
        return self.n_pos + self.n_neg

    @property
    def positive_share(self) -> float:
        return self.n_pos / self.total

    def scale(self, factor: float) -> ClassCounts:
        """Multiply both counts by `factor`, and round them."""
        return ClassCounts(round(self.n_pos * factor), round(self.n_neg * factor))

    def add(self, other: ClassCounts) -> ClassCounts:
        return ClassCounts(self.n_pos + other.n_pos, self.n_neg + other.n_neg)

    def fits_within(self, available: ClassCounts) -> bool:
        """Return whether neither count exceeds that of `available`."""
        return self.n_pos <= available.n_pos and self.n_neg <= available.n_neg

    def __str__(self) -> str:
        return f"{self.n_pos:,} positives and {self.n_neg:,} negatives"


class Estimate(NamedTuple):
    """A point estimate with the lower and upper bound of its interval."""

    value: float
    low: float
    high: float
