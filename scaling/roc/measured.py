"""The exact ROC curve of a classifier's scores, with its metrics and intervals."""

import math
from dataclasses import dataclass

from numpy.typing import ArrayLike

from scaling.core.types import ClassCounts
from scaling.roc.confusion import Confusion
from scaling.roc.curve import Curve
from scaling.roc.empirical import DEFAULT_VERTEX_COUNT, EmpiricalCurve
from scaling.roc.guarantee import Guarantee, compute_guarantee
from scaling.roc.intervals import Interval, adjust_level_for_student_t, compute_critical_value
from scaling.roc.metrics import MIN_TAIL_EXAMPLES, Metric
from scaling.roc.metrics.auc import Auc
from scaling.roc.validation import validate_examples, validate_probability

_AUC = Auc()


def roc_curve(
    labels: ArrayLike,
    scores: ArrayLike,
    weights: ArrayLike | None = None,
    positive: object = None,
    groups: ArrayLike | None = None,
) -> RocCurve:
    """Compute the exact ROC curve of `scores`.

    Args:
        labels: Booleans, 0/1, −1/1, or two class names.
        scores: One real number per label, higher for positives. Ties and infinities are exact.
        weights: Finite, non-negative sampling weights.
        positive: The positive class, if `labels` are names.
        groups: A cluster id per row, such as a patient's. Intervals then account for the
            correlation within clusters.

    Raises:
        DataValueError: A column has an invalid length, type or value.
        InsufficientDataError: A class has no examples.

    >>> roc_curve([1, 1, 0, 0], [2, 1, 1, 0]).metric("AUC")
    0.875
    """
    return RocCurve(validate_examples(labels, scores, weights, positive, groups))


@dataclass(frozen=True)
class DeLong:
    """AUC with DeLong's variance and the symmetric normal interval, as pROC reports them."""

    auc: float
    variance: float
    low: float
    high: float


class RocCurve(EmpiricalCurve):
    """An empirical curve, whose operating points are real thresholds. See `roc_curve`.

    A parameter `name` is a metric or its name, such as "AUC" or "TNR@99.9%TPR".
    """

    def __repr__(self) -> str:
        return f"RocCurve(n_pos={self.n_pos}, n_neg={self.n_neg}, AUC={self.metric(_AUC):.4f})"

    def thinned(self, vertices: int = DEFAULT_VERTEX_COUNT) -> Curve:
        """Return a `Curve` with about `vertices` exact vertices, spaced on a logit grid."""
        return Curve(*self.subsample_vertices(vertices), self.prevalence)

    def slope(self, name: str | Metric) -> float:
        """Return the smoothed dTPR/dFPR, or likelihood ratio, at the operating point of `name`."""
        return Metric.parse(name).estimate_slope(self.thinned_polyline)

    def metric(self, name: str | Metric) -> float:
        """Return the exact value of the metric `name`."""
        return Metric.parse(name).get_value(self)

    def operating_point(self, name: str | Metric) -> Confusion:
        """Return the threshold of the metric `name`, with its confusion matrix."""
        return Metric.parse(name).get_operating_point(self)

    def interval(self, name: str | Metric, level: float = 0.95) -> Interval:
        """Return the confidence interval of `name` at `level`, over validation samples."""
        return Metric.parse(name).compute_interval(self, validate_probability(level, "level"))

    def caveat(self, name: str | Metric) -> str | None:
        """Return a warning if a tail of `name` has too few examples, and otherwise None."""
        if self.is_blocked_by_ties(name):
            metric = Metric.parse(name)
            return (
                f"{metric} has no useful threshold: the scores are so tied that only a constant "
                f"prediction reaches that {metric.constrained_rate}. Use continuous scores."
            )
        return Metric.parse(name).format_caveat(*self._get_resolution_arguments(name))

    def is_blocked_by_ties(self, name: str | Metric) -> bool:
        """Return whether ties leave only a constant prediction for the tail rate `name`.

        This is usual for hard predictions, and more examples do not change it.
        """
        metric = Metric.parse(name)
        if not metric.constrained_rate:
            return False
        point = self.operating_point(metric)
        if metric.constrained_rate == "TPR":
            is_constant = point.tn == 0
            tie_size = self.positives.scores.searchsorted(self.positives.scores[0], "right")
        else:
            is_constant = point.tp == 0
            tie_size = self.n_neg - self.negatives.scores.searchsorted(self.negatives.scores[-1])
        return is_constant and bool(tie_size >= MIN_TAIL_EXAMPLES or self.is_point)

    def compute_required_counts(self, name: str | Metric) -> ClassCounts | None:
        """Return the smallest validation set that resolves `name`, or None if more cannot help."""
        metric = Metric.parse(name)
        if self.is_blocked_by_ties(metric):
            return None
        arguments = self._get_resolution_arguments(metric)
        return (
            None if metric.is_resolved(*arguments) else metric.compute_required_counts(*arguments)
        )

    def delong(self, level: float = 0.95) -> DeLong:
        """Return DeLong's variance and interval at `level`. `interval("AUC")` covers better."""
        validate_probability(level, "level")
        auc = self.metric(_AUC)
        variance, degrees_of_freedom = _AUC.compute_variance(self)
        z = compute_critical_value(adjust_level_for_student_t(level, degrees_of_freedom))
        half_width = z * math.sqrt(variance) if degrees_of_freedom else 1.0
        return DeLong(auc, variance, max(auc - half_width, 0.0), min(auc + half_width, 1.0))

    def guarantee(self, name: str | Metric, confidence: float = 0.95) -> Guarantee:
        """Return the best threshold that meets the constraint of `name` on future examples.

        For "TNR@99.9%TPR", the true TPR is at least 99.9% with probability `confidence`, for any
        distribution of scores.

        Raises:
            ParameterError: `name` is not a tail rate.
            NoGuaranteeError: The constrained class is too small, weighted or clustered.
        """
        return compute_guarantee(self, Metric.parse(name), confidence)

    def _get_resolution_arguments(self, name: str | Metric) -> tuple[float, float, float, float]:
        sizes = self.positives.effective_size, self.negatives.effective_size
        return self.metric(name), *sizes, self.prevalence
