"""Standard scores, missing-value flags and one-hot categories, fitted to a job's training rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scaling.core.types import BoolArray, FloatArray, IndexArray
from scaling.training.preprocessing.features import MAX_MAGNITUDE, DenseFeatures
from scaling.training.preprocessing.input_map import (
    InputMap,
    ScalarInputs,
    SourceColumns,
    VectorInputs,
)

MAX_CATEGORY_COUNT = 100
"""Only a column's most frequent categories get an input. An MLP would memorise rare ones."""

_MAX_STANDARD_SCORE = 10.0
_WINSORIZING_QUANTILES = np.array([0.001, 0.999])


class Standardizer:
    """The preprocessor of most models. Even its width depends only on a job's training rows."""

    def __init__(self, dense: DenseFeatures) -> None:
        self._dense = dense
        self.columns = SourceColumns.from_features(dense)

    def fit(self, rows: IndexArray, labels: BoolArray) -> InputMap:
        """Fit the inputs to the training `rows`. `labels` is unused."""
        training = self._dense.take(rows)
        numeric_columns = np.arange(training.numbers.shape[1])
        scalars = [
            fit_standard_scores(training.numbers, numeric_columns),
            fit_missing_flags(training.numbers, scale=1),
            fit_one_hot(training, MAX_CATEGORY_COUNT, scale=1),
        ]
        vectors = tuple(map(fit_isotropic_scale, training.vectors))
        return InputMap(ScalarInputs.concatenate(scalars), vectors)


def fit_standard_scores(
    numbers: NDArray[np.float32], columns: IndexArray, curvature: float = 0
) -> ScalarInputs:
    """Standardise `columns` of `numbers` by winsorised moments, which no outlier can dominate."""
    numbers = numbers[:, columns]
    numbers = np.where(abs(numbers) < MAX_MAGNITUDE, numbers, np.nan)
    lower, upper = compute_quantiles(numbers, _WINSORIZING_QUANTILES)
    means, variances = _compute_moments(numbers.clip(lower, upper))
    is_nearly_constant = lower == upper
    variances[is_nearly_constant] = _compute_moments(numbers[:, is_nearly_constant])[1]
    return ScalarInputs.define(
        columns,
        origin=means,
        factor=invert_scales(np.sqrt(variances)),
        low=-_MAX_STANDARD_SCORE,
        high=_MAX_STANDARD_SCORE,
        curvature=curvature,
    )


def fit_missing_flags(numbers: NDArray[np.float32], scale: float) -> ScalarInputs:
    """Define an input, `scale` if the value is missing, for each column that has a NaN."""
    return ScalarInputs.define(np.flatnonzero(np.isnan(numbers).any(axis=0)), missing=scale)


def fit_one_hot(training: DenseFeatures, max_category_count: int, scale: float) -> ScalarInputs:
    """Define an indicator, with the value `scale`, for each column's most frequent categories."""
    sources: list[int] = []
    frequent_codes: list[int] = []
    for source, codes in enumerate(training.codes.T, start=training.numbers.shape[1]):
        distinct_codes, frequencies = np.unique(codes, return_counts=True)
        selected_codes = distinct_codes[np.argsort(-frequencies, kind="stable")][
            :max_category_count
        ]
        sources += [source] * len(selected_codes)
        frequent_codes += selected_codes.tolist()
    return ScalarInputs.define(sources, is_indicator=True, origin=frequent_codes, high=scale)


def fit_isotropic_scale(block: NDArray[np.float32]) -> VectorInputs:
    """Centre a vector column, with one factor for all dimensions to preserve its geometry."""
    means, variances = _compute_moments(block)
    scale = np.sqrt(variances.mean(keepdims=True))
    return VectorInputs(means.astype(np.float32), invert_scales(scale))


def compute_quantiles(numbers: NDArray[Any], levels: FloatArray) -> FloatArray:
    """Return `np.nanquantile(numbers, levels, axis=0)` from one sort, or 0 for an empty column."""
    sorted_numbers = np.sort(numbers, axis=0)
    last_indices = np.maximum(np.count_nonzero(~np.isnan(numbers), axis=0) - 1, 0)
    positions = levels[:, None] * last_indices
    lower, upper = (
        np.take_along_axis(sorted_numbers, indices.astype(np.intp), axis=0).astype(np.float64)
        for indices in (np.floor(positions), np.ceil(positions))
    )
    return np.asarray(np.nan_to_num(lower + positions % 1 * (upper - lower)))


def invert_scales(scales: NDArray[np.floating]) -> NDArray[np.float32]:
    """Return `1 / scales`, with zero where a scale is zero or negligible."""
    return (1 / np.where(scales > 1 / MAX_MAGNITUDE, scales, np.inf)).astype(np.float32)


def _compute_moments(numbers: NDArray[Any]) -> tuple[FloatArray, FloatArray]:
    """Return the mean and the variance of each column of `numbers`, ignoring NaN."""
    counts = np.maximum(np.count_nonzero(~np.isnan(numbers), axis=0), 1)
    means = np.nansum(numbers, axis=0, dtype=np.float64) / counts
    return means, np.nansum((numbers - means) ** 2, axis=0) / counts
