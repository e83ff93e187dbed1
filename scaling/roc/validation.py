"""Input validation for labels, scores, weights and groups."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scaling.core.errors import DataValueError, InsufficientDataError, ParameterError
from scaling.core.types import BoolArray, FloatArray, IndexArray
from scaling.data.labels import align_by_index, binarize_labels, factorize_values, to_1d_array


@dataclass(frozen=True, eq=False)
class Examples:
    """Validated columns in input order. They may alias the caller's arrays: never write to them."""

    labels: BoolArray
    scores: NDArray[Any]
    weights: FloatArray | None
    groups: IndexArray | None
    """Each row's cluster index from 0, or None if no two rows share a cluster."""

    def get_class_mask(self, positive: bool) -> BoolArray:
        """Return the mask of one class. A row of weight 0 is in neither class."""
        mask = self.labels if positive else ~self.labels
        return mask if self.weights is None else mask & (self.weights > 0)

    def take_rows(self, indices: IndexArray) -> Examples:
        """Return the rows at `indices`, with their clusters renumbered from 0."""
        weights = None if self.weights is None else self.weights[indices]
        groups = (
            None if self.groups is None else _index_clusters(self.groups[indices], len(indices))
        )
        return Examples(self.labels[indices], self.scores[indices], weights, groups)


def validate_examples(
    labels: ArrayLike,
    scores: ArrayLike,
    weights: ArrayLike | None = None,
    positive: object = None,
    groups: ArrayLike | None = None,
) -> Examples:
    """Validate the arguments of `roc_curve`. Numeric scores keep their dtype.

    Raises:
        DataValueError: A column has an invalid length, type or value.
        InsufficientDataError: A class has no example with a positive weight.
    """
    labels, scores, weights, groups = align_by_index(
        {"labels": labels, "scores": scores, "weights": weights, "groups": groups}
    )
    binary_labels = binarize_labels(labels, positive)
    row_count = len(binary_labels)
    examples = Examples(
        binary_labels,
        validate_numbers(scores, "score", row_count),
        None if weights is None else _validate_weights(weights, row_count),
        None if groups is None else _index_clusters(groups, row_count),
    )
    for class_name, is_positive in (("positive", True), ("negative", False)):
        if not examples.get_class_mask(is_positive).any():
            condition = "" if weights is None else " with a weight above 0"
            raise InsufficientDataError(
                f"There are no {class_name} examples{condition}. A ROC curve needs both classes."
            )
    return examples


def validate_probability(value: float, name: str) -> float:
    """Return `value` as a float. Raises ParameterError, citing `name`, unless it is in (0, 1)."""
    if not 0 < value < 1:
        raise ParameterError(f"`{name}` must be in (0, 1), got {value}.")
    return float(value)


def factorize_column(column: Any, name: str, row_count: int) -> tuple[IndexArray, list[Any]]:
    """Return each row's code from 0, or −1 if it is missing, and the value of each code.

    `name` is the singular noun for error messages, and `row_count` is the required length.
    """
    try:
        if not hasattr(column, "factorize"):
            return factorize_values(_validate_length(column, name, row_count))
        codes, values = column.factorize()  # pandas hashes text with no Python object per row
    except TypeError, NotImplementedError:
        raise DataValueError(
            f"`{name}s` contains lists or other containers. Pass one string or number per example."
        ) from None
    return _validate_length(codes, name, row_count), values.tolist()


def validate_numbers(column: ArrayLike, name: str, row_count: int) -> NDArray[Any]:
    """Return `column` as `row_count` real numbers without NaN, or raise DataValueError.

    `name` is the singular noun for error messages.
    """
    values = _validate_length(column, name, row_count)
    if values.dtype == bool:
        return values.astype(np.uint8)
    if values.dtype.kind not in "iuf":
        values = _convert_to_float(values, name)
    if row_count and np.isnan(values.min()):
        row_index = np.argmax(np.isnan(values))
        raise DataValueError(
            f"The {name} in row {row_index} (counting from 0) is missing (NaN). "
            "Fill it or drop the row."
        )
    return values


def _validate_length(column: ArrayLike, name: str, row_count: int) -> NDArray[Any]:
    values = to_1d_array(column, f"{name}s")
    if len(values) != row_count:
        raise DataValueError(
            f"There are {row_count:,} labels but {len(values):,} {name}s. Pass one per example."
        )
    return values


def _convert_to_float(values: NDArray[Any], name: str) -> FloatArray:
    """Convert objects, strings and extension dtypes such as bfloat16 to float64."""
    if values.dtype.kind in "cmM":
        raise DataValueError(f"`{name}s` must be real numbers, got dtype {values.dtype}.")
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError) as error:
        row_index = next((index for index, value in enumerate(values) if not _is_number(value)), 0)
        raise DataValueError(
            f"The {name} in row {row_index} (counting from 0) is {str(values[row_index])!r}, "
            "not a number. Fix it or drop the row."
        ) from error


def _is_number(value: Any) -> bool:
    try:
        float(value)
    except TypeError, ValueError:
        return False
    return True


def _index_clusters(groups: ArrayLike, row_count: int) -> IndexArray | None:
    """Return cluster indices, or None if all are distinct. A missing group is a singleton."""
    codes, group_names = factorize_column(groups, "group", row_count)
    missing_indices = np.flatnonzero(codes < 0)
    codes[missing_indices] = len(group_names) + np.arange(len(missing_indices))
    cluster_count = len(group_names) + len(missing_indices)
    return codes if cluster_count < row_count else None


def _validate_weights(column: ArrayLike, row_count: int) -> FloatArray:
    weights = validate_numbers(column, "weight", row_count).astype(np.float64, copy=False)
    is_invalid = (weights < 0) | np.isinf(weights)
    if is_invalid.any():
        row_index = np.argmax(is_invalid)
        raise DataValueError(
            f"The weight in row {row_index} (counting from 0) is {weights[row_index]}. "
            "Weights must be finite and non-negative."
        )
    return weights
