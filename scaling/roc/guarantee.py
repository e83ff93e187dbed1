"""Distribution-free thresholds that meet a rate on future examples with a given confidence."""

import bisect
import math
from dataclasses import dataclass
from enum import Enum

import numpy as np
lazy from scipy.special import bdtrc

from scaling.core.errors import InsufficientDataError, ParameterError
from scaling.roc.confusion import Confusion
from scaling.roc.empirical import EmpiricalCurve
from scaling.roc.metrics import Metric
from scaling.roc.validation import validate_probability


@dataclass(frozen=True)
class Guarantee:
    """A threshold that meets a rate on future examples.

    Attributes:
        point: The threshold and its confusion matrix on the validation set.
        confidence: The achieved confidence, which is at least the requested one.
        examples_needed: The smallest size of the constrained class that admits such a threshold.
    """

    point: Confusion
    confidence: float
    examples_needed: int

    @property
    def threshold(self) -> float:
        return self.point.threshold


class DeclineReason(Enum):
    """Why no threshold can be guaranteed. The values appear in the JSON output."""

    WEIGHTS = "uneven weights"
    CLUSTERS = "clustered rows"
    SIZE = "too few examples"


class NoGuaranteeError(InsufficientDataError):
    """The constrained class is not a large enough i.i.d. sample. `reason` says why."""

    reason: DeclineReason


def guarantee_size(rate: float, confidence: float = 0.95) -> int:
    """Return the smallest class size with which `rate` can be guaranteed at `confidence`.

    >>> guarantee_size(0.999)
    2995
    """
    log_risk = math.log(1 - validate_probability(confidence, "confidence"))
    return math.ceil(log_risk / math.log(validate_probability(rate, "rate")) - 1e-9)


def find_decline_reason(
    curve: EmpiricalCurve, metric: Metric, confidence: float
) -> DeclineReason | None:
    """Return why the tail rate `metric` cannot be guaranteed on `curve`, or None if it can."""
    sample = curve.sampling.get_class(metric.constrained_rate == "TPR")
    if sample.groups is not None and np.bincount(sample.groups).max() > 1:
        return DeclineReason.CLUSTERS
    if sample.weights is not None and np.ptp(sample.weights) > 0:
        return DeclineReason.WEIGHTS
    if len(sample) < guarantee_size(metric.level, confidence):
        return DeclineReason.SIZE
    return None


def compute_guarantee(curve: EmpiricalCurve, metric: Metric, confidence: float) -> Guarantee:
    """Implement `RocCurve.guarantee`, with an order statistic of the constrained class."""
    if not metric.constrained_rate:
        raise ParameterError(f"A guarantee needs a tail rate such as TNR@99.9%TPR, got {metric}.")
    constrains_positives = metric.constrained_rate == "TPR"
    sample = curve.sampling.get_class(constrains_positives)
    required_size = guarantee_size(metric.level, confidence)
    if reason := find_decline_reason(curve, metric, confidence):
        class_name = "positives" if constrains_positives else "negatives"
        messages = {
            DeclineReason.WEIGHTS: f"A guarantee needs {class_name} of equal weight. "
            "Omit `weights`.",
            DeclineReason.CLUSTERS: f"A guarantee needs independent {class_name}, but some share "
            "a group. Keep one at random from each group.",
            DeclineReason.SIZE: f"Guaranteeing {100 * metric.level:g}% {metric.constrained_rate} "
            f"with {100 * confidence:g}% confidence needs {required_size:,} {class_name}, got "
            f"{len(sample):,}. Add examples, or lower the rate or the confidence.",
        }
        error = NoGuaranteeError(messages[reason])
        error.reason = reason
        raise error
    error_count = _count_allowed_errors(len(sample), metric.level, confidence)
    if constrains_positives:
        point = curve.find_point_by_false_negatives(error_count)
    elif (cutoff := sample.scores[-error_count - 1]) == np.inf:
        point = curve.find_point_above(cutoff)
    elif cutoff.dtype.kind == "f":
        # The next representable value: future positives may fall below the next observed score.
        point = curve.at_threshold(np.nextafter(cutoff, np.inf).item())
    else:
        point = curve.at_threshold(cutoff.item() + 1)
    achieved_confidence = _compute_confidence(error_count, len(sample), metric.level)
    return Guarantee(point, achieved_confidence, required_size)


def _compute_confidence(error_count: int, size: int, rate: float) -> float:
    """Return P(true rate ≥ `rate`) for the threshold with `error_count` errors in `size`."""
    return float(bdtrc(error_count, size, 1 - rate))


def _count_allowed_errors(size: int, rate: float, confidence: float) -> int:
    """Return the largest error count that reaches `confidence`, given that 0 errors do."""
    first_failing_count = bisect.bisect_left(
        range(size), True, key=lambda count: _compute_confidence(count, size, rate) < confidence
    )
    return max(first_failing_count - 1, 0)
