"""The validation examples that determine a tail rate's threshold, for a review of their labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scaling.core.errors import ParameterError
from scaling.core.types import FloatArray, IndexArray
from scaling.roc.empirical import EmpiricalCurve
from scaling.roc.metrics import Metric
from scaling.roc.paired import ScoredExamples
from scaling.roc.validation import validate_examples


@dataclass(frozen=True, eq=False)
class DecidingRows:
    """Row indices from 0 and their scores, the most misclassified first.

    `value_without[i]` is the metric's value after removing `rows[: i + 1]`.
    """

    rows: IndexArray
    scores: NDArray[Any]
    value_without: FloatArray


def deciding_rows(
    labels: ArrayLike,
    scores: ArrayLike,
    metric: str | Metric,
    weights: ArrayLike | None = None,
    positive: object = None,
) -> DecidingRows:
    """Return the examples of the constrained class at or beyond the threshold of `metric`.

    For TNR@99.9%TPR on 10,000 positives, these are the 11 positives with the lowest scores. The
    other arguments are those of `roc_curve`. Raises ParameterError unless `metric` is a tail rate.
    """
    examples = validate_examples(labels, scores, weights, positive)
    model = ScoredExamples(EmpiricalCurve(examples), examples)
    return find_deciding_rows(model, Metric.parse(metric))


def find_deciding_rows(model: ScoredExamples[EmpiricalCurve], metric: Metric) -> DecidingRows:
    """Implement `deciding_rows` for a `model` whose curve is already computed."""
    if not metric.constrained_rate:
        raise ParameterError(f"`metric` must be a tail rate such as TNR@99.9%TPR, got {metric}.")
    curve = model.curve
    examples = model.examples
    constrains_positives = metric.constrained_rate == "TPR"
    sample = curve.sampling.get_class(constrains_positives)

    def find_cutoffs(removed_shares: FloatArray) -> NDArray[Any]:
        """Return the score that sets the threshold after removing each share of the tail."""
        required_shares = metric.level * (1 - removed_shares)
        if constrains_positives:
            indices = sample.count_lowest_within(1 - required_shares)
        else:
            indices = sample.count_lowest_reaching(required_shares) - 1
        return np.asarray(sample.scores[indices.clip(0, len(sample) - 1)])

    cutoff = find_cutoffs(np.zeros(1))
    is_in_tail = examples.scores <= cutoff if constrains_positives else examples.scores >= cutoff
    rows = np.flatnonzero(is_in_tail & examples.get_class_mask(constrains_positives))
    rows = rows[np.argsort(examples.scores[rows], kind="stable")]
    if not constrains_positives:
        rows = rows[::-1]
    weights = np.ones(len(rows)) if examples.weights is None else examples.weights[rows]
    cutoffs = find_cutoffs(np.cumsum(weights) / sample.total_weight)
    if constrains_positives:
        rates = curve.negatives.compute_share_below(cutoffs)
    else:
        rates = 1 - curve.positives.compute_share_below(cutoffs, "right")
    return DecidingRows(
        rows, examples.scores[rows], rates if metric.higher_is_better else 1 - rates
    )
