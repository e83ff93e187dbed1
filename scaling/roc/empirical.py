"""The vertices and thresholds of an empirical ROC curve, on which the metrics are defined."""

import copy
import math
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from scaling.core.errors import ParameterError
from scaling.core.types import FloatArray
from scaling.roc.confusion import Confusion
from scaling.roc.polylines import Polylines, RatePair
from scaling.roc.ranking import ClassScores
from scaling.roc.rates import compute_precision, expit
from scaling.roc.validation import Examples, validate_probability
from scaling.roc.variance import create_sampling

DEFAULT_VERTEX_COUNT = 150


class EmpiricalCurve:
    """The sorted scores of both classes, and the confusion matrix at any threshold.

    The subclass `RocCurve` adds the public methods that take a metric's name.
    """

    def __init__(self, examples: Examples) -> None:
        self.positives = ClassScores.from_examples(examples, positive=True)
        self.negatives = ClassScores.from_examples(examples, positive=False)
        self.sampling = create_sampling(self.positives, self.negatives)
        self._fixed_prevalence: float | None = None
        self._cache: dict[Hashable, object] = {}

    @property
    def n_pos(self) -> int:
        return len(self.positives)

    @property
    def n_neg(self) -> int:
        return len(self.negatives)

    @property
    def prevalence(self) -> float:
        """The share of positives: as set by `at_prevalence`, or else as observed."""
        return self._fixed_prevalence or self.sampling.observed_prevalence

    @property
    def has_fixed_prevalence(self) -> bool:
        """Whether the prevalence was set by `at_prevalence`, and so has no sampling error."""
        return self._fixed_prevalence is not None

    @property
    def effective_sizes(self) -> tuple[float, float]:
        """The class sizes of an independent, unweighted sample with the same AUC variance."""
        return self.sampling.effective_sizes

    def at_prevalence(self, prevalence: float) -> Self:
        """Return a copy that evaluates precision, AP and F1 at `prevalence`, in (0, 1)."""
        curve = copy.copy(self)
        curve._fixed_prevalence = validate_probability(prevalence, "prevalence")
        curve._cache = {}
        return curve

    def get_or_compute[T](self, key: Hashable, compute: Callable[[Self], T]) -> T:
        """Return `compute(self)`, cached under `key` for this curve and prevalence."""
        if key not in self._cache:
            self._cache[key] = compute(self)
        return cast("T", self._cache[key])

    @cached_property
    def thresholds(self) -> NDArray[Any]:
        """The distinct scores in descending order. Threshold i gives vertex i + 1."""
        return np.union1d(self.positives.scores, self.negatives.scores)[::-1]

    @cached_property
    def tpr(self) -> FloatArray:
        """The TPR of every vertex, ascending from 0."""
        return np.concatenate([[0.0], 1 - self.positives.compute_share_below(self.thresholds)])

    @cached_property
    def tnr(self) -> FloatArray:
        """The TNR of every vertex, descending from 1."""
        return np.concatenate([[1.0], self.negatives.compute_share_below(self.thresholds)])

    @property
    def precision(self) -> FloatArray:
        """The precision of every vertex, NaN at the first. With `tpr` it is the PR curve."""
        return compute_precision(self.tpr, self.tnr, self.prevalence)

    @property
    def is_point(self) -> bool:
        """Whether the scores have only two distinct values, as hard predictions do."""
        return self.thinned_polyline.is_point

    @property
    def thinned_polyline(self) -> Polylines:
        """The polyline through the default subsample of the vertices."""
        return Polylines.from_vertices(*self._thinned_vertices, self.prevalence)

    def subsample_vertices(self, vertex_count: int) -> RatePair:
        """Return about `vertex_count` exact vertices, on a logit grid that covers both tails."""
        samples = self.positives, self.negatives
        count_per_class = vertex_count // 2
        grid_scores = []
        for sample in samples:
            if len(sample) <= count_per_class:
                grid_scores.append(sample.scores)
                continue
            quantiles = expit(np.linspace(-1, 1, count_per_class) * math.log(len(sample) + 1))
            indices = np.r_[0, sample.count_lowest_within(quantiles), len(sample)]
            grid_scores.append(sample.scores[indices.clip(0, len(sample) - 1)])
        scores = np.union1d(*grid_scores)
        left_counts, right_counts = (
            np.column_stack([sample.scores.searchsorted(scores, side) for sample in samples])
            for side in ("left", "right")
        )
        # A tie is a linear segment, so keep both of its ends. The same holds at each maximum.
        keeps_both_ends = (right_counts - left_counts).sum(axis=1) > 1
        keeps_both_ends |= np.isin(scores, [sample.scores[-1] for sample in samples])
        counts = np.concatenate([left_counts, right_counts[keeps_both_ends]])
        counts = np.unique(counts, axis=0)[::-1]
        tpr = 1 - self.positives.compute_share_of_lowest(counts[:, 0])
        return tpr, self.negatives.compute_share_of_lowest(counts[:, 1])

    def at_threshold(self, threshold: float) -> Confusion:
        """Return the confusion matrix of `scores >= threshold`. Raises ParameterError for NaN."""
        if math.isnan(threshold):
            raise ParameterError("`threshold` must be a number, got NaN.")
        return self._compute_confusion(threshold)

    def find_point_by_false_negatives(self, max_count: int) -> Confusion:
        """Return the highest threshold that has at most `max_count` false negatives."""
        if max_count < self.n_pos:
            return self._compute_confusion(self.positives.scores[max_count].item())
        return self.find_point_above(max(self.positives.scores[-1], self.negatives.scores[-1]))

    def find_point_by_true_negatives(self, min_count: int) -> Confusion:
        """Return the lowest observed threshold that has at least `min_count` true negatives."""
        if min_count <= 0:
            min_score = min(self.positives.scores[0], self.negatives.scores[0])
            return self._compute_confusion(min_score.item())
        return self.find_point_above(self.negatives.scores[min(min_count, self.n_neg) - 1])

    def find_point_above(self, score: Any) -> Confusion:
        """Return the lowest observed threshold above `score`, or one that predicts no positives."""
        higher_scores = [
            sample.scores[sample.scores.searchsorted(score, "right")]
            for sample in (self.positives, self.negatives)
            if sample.scores[-1] > score
        ]
        if higher_scores:
            return self._compute_confusion(min(higher_scores).item())
        return self._compute_confusion(math.inf if score < math.inf else math.nan)

    @cached_property
    def _thinned_vertices(self) -> RatePair:
        return self.subsample_vertices(DEFAULT_VERTEX_COUNT)

    def _compute_confusion(self, threshold: float) -> Confusion:
        fn = self.positives.compute_weight_below(threshold)
        tn = self.negatives.compute_weight_below(threshold)
        tp = self.positives.total_weight - fn
        fp = self.negatives.total_weight - tn
        return Confusion(threshold, tp, fn, tn, fp, self.prevalence)
