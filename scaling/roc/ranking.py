"""Scores sorted by class, and the tie-aware ranks under every metric.

Sorting each class's values is several times faster than an argsort, and allocates no indices.
Loops run over blocks, so that temporaries stay in the CPU cache.
"""

import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from scaling.core.types import BoolArray, FloatArray, IndexArray
from scaling.roc.validation import Examples

_BLOCK_SIZE = 1 << 13  # A float64 block stays under malloc's mmap threshold.


def iterate_blocks(length: int) -> Iterator[slice]:
    """Yield consecutive slices that cover `range(length)`."""
    for start in range(0, length, _BLOCK_SIZE):
        yield slice(start, min(start + _BLOCK_SIZE, length))


@dataclass(frozen=True, eq=False)
class ClassScores:
    """One class's scores in ascending order, with its weights and cluster indices in that order."""

    scores: NDArray[Any]
    weights: FloatArray | None = None
    groups: IndexArray | None = None

    @classmethod
    def from_examples(cls, examples: Examples, positive: bool) -> ClassScores:
        """Extract and sort the positive or the negative class of `examples`."""
        mask = examples.get_class_mask(positive)
        scores = _compress(examples.scores, mask)
        if examples.weights is None and examples.groups is None:
            scores.sort()
            return cls(scores)
        order = np.argsort(scores)

        def reorder_column(values: NDArray[Any] | None) -> NDArray[Any] | None:
            return None if values is None else _compress(values, mask)[order]

        return cls(scores[order], reorder_column(examples.weights), reorder_column(examples.groups))

    def __len__(self) -> int:
        return len(self.scores)

    @cached_property
    def total_weight(self) -> float:
        """The sum of the weights, or the number of examples if there are no weights."""
        return len(self) if self.weights is None else float(self._cumulative_weights[-1])

    @cached_property
    def effective_size(self) -> float:
        """Kish's effective sample size, which is `len(self)` for equal weights."""
        if self.weights is None:
            return len(self)
        return round(1 / float(np.sum((self.weights / self.total_weight) ** 2)), 6)

    def compute_share_of_lowest(self, count: Any) -> Any:
        """Return the share of the total weight in the `count` lowest scores, elementwise."""
        weight = count if self.weights is None else self._cumulative_weights[count]
        return weight / self.total_weight

    def compute_weight_below(self, threshold: float) -> float:
        """Return the total weight of the examples for which `scores >= threshold` is false."""
        # Scalar comparisons follow NumPy's promotion rules for `scores >= threshold`, whereas
        # searchsorted would first copy all scores to the threshold's dtype.
        with np.errstate(over="ignore"):
            count = bisect.bisect_left(self.scores, True, key=lambda score: score >= threshold)
        return count if self.weights is None else float(self._cumulative_weights[count])

    def compute_share_below(self, thresholds: Any, side: Literal["left", "right"] = "left") -> Any:
        """Return the share strictly below each threshold, or at or below it if `side="right"`."""
        return self.compute_share_of_lowest(self.scores.searchsorted(thresholds, side))

    def count_lowest_within(self, share: Any) -> Any:
        """Return the largest count of lowest scores whose weight is at most `share`."""
        # The tolerances absorb rounding errors: (1 − 0.9) × 10 is less than 1 in floating point.
        if self.weights is None:
            return np.floor((share + 1e-15) * len(self)).astype(np.intp)
        weight = (share + 1e-13) * self.total_weight
        return self._cumulative_weights.searchsorted(weight, "right") - 1

    def count_lowest_reaching(self, share: Any) -> Any:
        """Return the smallest count of lowest scores whose weight is at least `share`."""
        if self.weights is None:
            return np.ceil((share - 1e-15) * len(self)).astype(np.intp)
        return self._cumulative_weights.searchsorted((share - 1e-13) * self.total_weight)

    def compute_partial_mean(self, values: NDArray[Any], block: slice = slice(None)) -> float:
        """Return what `values`, one per example of `block`, add to the class's weighted mean."""
        total = values.sum() if self.weights is None else values @ self.weights[block]
        return float(total / self.total_weight)

    def center_in_place(self, values: FloatArray) -> FloatArray:
        """Subtract the weighted mean from `values`, one per example, and return them."""
        values -= self.compute_partial_mean(values)
        return values

    def compute_variance_of_mean(self, centered_values: FloatArray) -> float:
        """Return the variance of the weighted mean of `centered_values`, for independent rows."""
        size = len(self)
        if self.weights is None:
            return float(centered_values @ centered_values / (size * max(size - 1, 1)))
        terms = self.weights / self.total_weight * centered_values
        return float(terms @ terms * size / max(size - 1, 1))

    @cached_property
    def _cumulative_weights(self) -> FloatArray:
        assert self.weights is not None
        return np.concatenate([[0.0], np.cumsum(self.weights)])


@dataclass(frozen=True, eq=False)
class Ranking:
    """The rank of each `query` score among the `reference` scores.

    An example's placement is the share of `reference` below it, with ties counted as half.

    Attributes:
        below: The number of reference scores strictly below each query score.
        at_or_below: The same count, including ties.
    """

    query: ClassScores
    reference: ClassScores
    below: NDArray[np.unsignedinteger[Any]]
    at_or_below: NDArray[np.unsignedinteger[Any]]

    @classmethod
    def from_scores(cls, query: ClassScores, reference: ClassScores) -> Ranking:
        """Rank each block of `query` within the window of `reference` that it spans."""
        below = np.empty(len(query), np.min_scalar_type(len(reference)))
        at_or_below = np.empty_like(below)
        for block in iterate_blocks(len(query)):
            keys = query.scores[block]
            start = reference.scores.searchsorted(keys[0])
            window = reference.scores[start : reference.scores.searchsorted(keys[-1], "right")]
            window_ranks = window.searchsorted(keys)
            below[block] = at_or_below[block] = window_ranks + start
            if len(window):
                tied = np.flatnonzero(window.take(window_ranks, mode="clip") == keys)
                at_or_below[block][tied] = window.searchsorted(keys[tied], "right") + start
        return cls(query, reference, below, at_or_below)

    def compute_mean_placement(self, start: float, stop: float) -> float:
        """Return the mean of the placements clipped to [`start`, `stop`], rescaled to [0, 1]."""
        mean = sum(
            self.query.compute_partial_mean(self._compute_placements(start, stop, block), block)
            for block in iterate_blocks(len(self.query))
        )
        return min(max((mean - start) / (stop - start), 0.0), 1.0)

    def compute_centered_placements(
        self, start: float, stop: float, scale: float = 1.0
    ) -> FloatArray:
        """Return the placements clipped to [`start`, `stop`], times `scale`, minus their mean."""
        values = np.empty(len(self.query))
        for block in iterate_blocks(len(values)):
            values[block] = self._compute_placements(start, stop, block) * scale
        return self.query.center_in_place(values)

    def _compute_placements(self, start: float, stop: float, block: slice) -> FloatArray:
        """Return the placements of `block`, clipped to [`start`, `stop`].

        A tied example is distributed uniformly over its tie, as on the curve's linear segment.
        """
        low: FloatArray = self.reference.compute_share_of_lowest(self.below[block])
        high: FloatArray = self.reference.compute_share_of_lowest(self.at_or_below[block])
        if start <= 0 and stop >= 1:
            return (low + high) / 2
        placements = low.clip(start, stop)
        tied = np.flatnonzero(high > low)
        low = low[tied]
        high = high[tied]
        overlap_start = np.clip(start, low, high)
        overlap_stop = np.clip(stop, low, high)
        clipped_integral = (overlap_start - low) * start + (high - overlap_stop) * stop
        overlap_integral = (overlap_stop - overlap_start) * (overlap_start + overlap_stop) / 2
        placements[tied] = (clipped_integral + overlap_integral) / (high - low)
        return placements


def _compress(values: NDArray[Any], mask: BoolArray) -> NDArray[Any]:
    """Return `values[mask]` via indices, since a shuffled mask causes branch mispredictions."""
    selected = np.empty(np.count_nonzero(mask), values.dtype)
    offset = 0
    for block in iterate_blocks(len(values)):
        indices = mask[block].nonzero()[0]
        values[block].take(indices, out=selected[offset : offset + len(indices)], mode="clip")
        offset += len(indices)
    return selected
