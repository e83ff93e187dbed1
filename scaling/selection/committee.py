"""Calibrated predictions of a committee of cross-validated models, for any scale of scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scaling.core.types import BoolArray, FloatArray, IndexArray
from scaling.roc import Metric, RocCurve, roc_curve
from scaling.roc.rates import expit, logit

_MIN_PROBABILITY = 1e-7
_MAX_STANDARD_SCORE = 20.0  # Bounds infinite scores, in units of the spread of the finite ones.
_RIDGE_PENALTY = 0.01  # Keeps the slope finite if the scores separate the classes.
_NEWTON_STEP_COUNT = 30


class Fold(NamedTuple):
    """The indices of disjoint training and validation rows."""

    training_rows: IndexArray
    validation_rows: IndexArray


class TrainingRequest(NamedTuple):
    """One model to train on `training_rows`, and the sets of rows that it must score."""

    seed: int
    training_rows: IndexArray
    scored_rows: tuple[IndexArray, ...]


type FoldScores = tuple[NDArray[np.floating], ...]
"""One array for each entry of `TrainingRequest.scored_rows`. Higher is more positive."""
type TrainFunction = Callable[[Sequence[TrainingRequest]], list[FoldScores]]


@dataclass(frozen=True, eq=False)
class Committee:
    """What several models predict for unlabelled rows, in calibrated log odds.

    Attributes:
        logits: Shape [member_count, row_count].
        curve: The ROC curve of the members' out-of-fold logits.
    """

    logits: FloatArray
    curve: RocCurve

    def find_threshold(self, metric: Metric) -> float:
        """Return the logit at the operating point of `metric`, within the range of the scores."""
        threshold = self.curve.operating_point(metric).threshold
        return float(min(threshold, self.curve.thresholds[0]))


def list_committee_requests(folds: Sequence[Fold], pool_rows: IndexArray) -> list[TrainingRequest]:
    """Return one request per fold, which scores its validation rows and then `pool_rows`."""
    return [
        TrainingRequest(seed, fold.training_rows, (fold.validation_rows, pool_rows))
        for seed, fold in enumerate(folds)
    ]


def build_committee(
    labels: BoolArray, folds: Sequence[Fold], scores: Sequence[FoldScores]
) -> Committee:
    """Calibrate the `scores` of `list_committee_requests` by Platt scaling on out-of-fold rows.

    Only the `labels` of the folds' validation rows are read.
    """
    validation_labels = labels[np.concatenate([fold.validation_rows for fold in folds])]
    validation_scores = np.concatenate([validation for validation, _ in scores], dtype=np.float64)
    pool_scores = np.array([pool for _, pool in scores], dtype=np.float64)
    standardize = _fit_standardizer(validation_scores)
    inputs = standardize(validation_scores)
    slope, intercept = _fit_logistic_regression(inputs, validation_labels)
    # A model at chance can get a negative slope, which must not reverse its ranking.
    slope = max(slope, 1e-6)
    return Committee(
        logits=slope * standardize(pool_scores) + intercept,
        curve=roc_curve(validation_labels, slope * inputs + intercept),
    )


def _fit_standardizer(reference: FloatArray) -> Callable[[FloatArray], FloatArray]:
    """Return a monotone map to finite values of order 1. Probabilities become logits first."""
    is_probability = reference.min() >= 0 and reference.max() <= 1

    def convert_to_margins(scores: FloatArray) -> FloatArray:
        if is_probability:
            return logit(scores.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY))
        return scores

    margins = convert_to_margins(reference)
    margins = margins[np.isfinite(margins)]
    if not len(margins):
        return np.sign
    low, median, high = np.quantile(margins, [0.25, 0.5, 0.75])
    scale = max(high - low, margins.std()) or 1.0

    def standardize(scores: FloatArray) -> FloatArray:
        standard_scores: FloatArray = (convert_to_margins(scores) - median) / scale
        return standard_scores.clip(-_MAX_STANDARD_SCORE, _MAX_STANDARD_SCORE)

    return standardize


def _fit_logistic_regression(inputs: FloatArray, labels: BoolArray) -> tuple[float, float]:
    """Return the slope and the intercept of a ridge logistic regression, by damped Newton steps."""
    design = np.column_stack([inputs, np.ones(len(inputs))])
    coefficients = np.array([0.0, float(logit(labels.mean()))])
    for _ in range(_NEWTON_STEP_COUNT):
        probabilities = expit(design @ coefficients)
        gradient = design.T @ (probabilities - labels) + _RIDGE_PENALTY * coefficients
        curvatures = probabilities * (1 - probabilities)
        hessian = (design.T * curvatures) @ design + _RIDGE_PENALTY * np.eye(2)
        step = np.linalg.solve(hessian, gradient)
        coefficients -= step / max(1.0, np.abs(step).max())
    return float(coefficients[0]), float(coefficients[1])
