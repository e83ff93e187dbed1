"""Find the columns that no model should read: constants, row identifiers and target leaks."""

import math
import re
from collections.abc import Iterable
from enum import StrEnum

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scaling.core.types import BoolArray
from scaling.data.column_types import Column, ColumnType
from scaling.data.group_candidates import has_identifier_name
from scaling.data.time_candidates import predicts_label

# The names that pandas, R and this package's reader give to a saved index.
_SAVED_INDEX_NAME = re.compile(r"(?i)^(unnamed: \d+|column 1|index|level_0|rownames?)$")
_CODE_PATTERN = r"(?i)^([a-z]{0,12}[-_#:/. ]?){0,2}\d[-_/\d]*[a-z]?$|^\{?[-\da-f]{16,}\}?$"
_SIGNIFICANCE_LEVEL = 1e-4
_MIN_IDENTIFIER_ROWS = 10
_MIN_UNIQUE_SHARE = 0.9
_MAX_CODE_LENGTH = 70
_MAX_RECODING_VALUES = 100
# A single column with at most this error rate in each class is the label, recorded elsewhere.
_MAX_RECODING_ERROR_RATE = 0.015
_MAX_THRESHOLD_ERROR_RATE = 0.005
_MIN_ONE_SIDED_SHARE = 0.2


class ExclusionReason(StrEnum):
    """Why a column is not a model input. Each value follows the word "because"."""

    EMPTY = "it is empty"
    CONSTANT = "it is constant"
    IDENTIFIER = "it identifies the row"
    PRESENT_FOR_ONE_CLASS = "of target leakage: it has a value for one class only"
    MISSING_FOR_ONE_CLASS = "of target leakage: it is missing for one class only"
    RECODING = "of target leakage: its values determine the class"
    SEPARATING = "of target leakage: a threshold separates the classes"


def find_excluded_columns(
    columns: Iterable[Column], labels: BoolArray
) -> dict[str, ExclusionReason]:
    """Return the reason for each of `columns` that must not be a model input."""
    reasons = {
        column.name: _find_reason(column, labels)
        for column in columns
        if column.type not in (ColumnType.IMAGE, ColumnType.VECTOR)
    }
    return {name: reason for name, reason in reasons.items() if reason}


def _find_reason(column: Column, labels: BoolArray) -> ExclusionReason | None:
    values, numbers = column.values, column.numbers
    is_present = values.notna().to_numpy() if numbers is None else ~np.isnan(numbers)
    if not is_present.any():
        return ExclusionReason.EMPTY
    if is_present.all() and (values == values.iloc[0]).all():
        return ExclusionReason.CONSTANT
    if _is_unique_code(column) if numbers is None else _is_unique_key(column, labels):
        return ExclusionReason.IDENTIFIER
    if _marks_one_class(is_present, labels):
        return ExclusionReason.PRESENT_FOR_ONE_CLASS
    if _marks_one_class(~is_present, labels):
        return ExclusionReason.MISSING_FOR_ONE_CLASS
    if column.type is not ColumnType.TEXT and _is_label_recoding(values, labels):
        return ExclusionReason.RECODING
    if numbers is not None and _is_separated(
        numbers[is_present & labels], numbers[is_present & ~labels]
    ):
        return ExclusionReason.SEPARATING
    return None


def _is_unique_key(column: Column, labels: BoolArray) -> bool:
    """Return whether a column of nearly unique integers numbers the rows.

    Such a column may also be a rank or an amount. It is a key if its name says so, or if it is
    denser than a measurement could be and does not predict the label.
    """
    if column.numbers is None or column.values.dtype.kind not in "iuf":
        return False
    numbers = column.numbers.astype(np.float64)
    present = numbers[~np.isnan(numbers)]
    is_integer = np.isfinite(present).all() and np.array_equal(present, np.rint(present))
    if len(present) < _MIN_IDENTIFIER_ROWS or not is_integer or np.ptp(present) < len(present) / 4:
        return False
    gaps = np.diff(np.sort(present))
    repeat_count = np.count_nonzero(gaps == 0)
    if _SAVED_INDEX_NAME.match(column.name):  # Concatenated files repeat their index.
        return bool(repeat_count < 0.75 * len(present))
    if repeat_count > (1 - _MIN_UNIQUE_SHARE) * len(present):
        return False
    if has_identifier_name(column):
        return True
    # Measurements this close together would often coincide.
    expected_repeat_count = len(present) / (3 * np.median(gaps))
    is_dense = np.all(gaps == 1) or expected_repeat_count > 10 + 3 * repeat_count
    return bool(is_dense and not predicts_label(numbers, labels))


def _is_unique_code(column: Column) -> bool:
    """Return whether nearly every row has its own code, such as C-10234 or a UUID."""
    values = column.values
    if values.dtype == "category" and len(values.cat.categories) < len(values) / 4:
        return False
    strings = values.dropna().astype("str")
    lengths = strings.str.len()
    if len(strings) < _MIN_IDENTIFIER_ROWS or lengths.mean() > _MAX_CODE_LENGTH:
        return False
    if strings.nunique() < _MIN_UNIQUE_SHARE * len(strings):
        return False
    sample = strings.iloc[:: 1 + len(strings) // 1_000]  # The pattern is slow.
    if (
        sample.str.match(_CODE_PATTERN).mean() >= 0.5
        and strings.str.match(_CODE_PATTERN).mean() >= 0.95
    ):
        return True
    if strings.str.contains(" ", regex=False).any():
        return False
    is_token = lengths.min() == lengths.max() and strings.str.contains(r"\d").mean() > 0.7
    return bool(is_token or has_identifier_name(column))


def _marks_one_class(mask: BoolArray, labels: BoolArray) -> bool:
    """Return whether `mask` covers a fifth or more of one class, and almost none of the other."""
    class_counts = np.bincount(labels)
    marked_counts = np.bincount(labels[mask], minlength=2)
    marked = int(np.argmax(marked_counts / class_counts))
    max_error_count = _MAX_THRESHOLD_ERROR_RATE * min(
        marked_counts[marked], class_counts[1 - marked]
    )
    p_value = (class_counts[marked] / len(labels)) ** marked_counts[marked]
    return bool(
        marked_counts[1 - marked] <= max_error_count
        and marked_counts[marked] >= _MIN_ONE_SIDED_SHARE * class_counts[marked]
        and p_value < _SIGNIFICANCE_LEVEL
    )


def _is_label_recoding(values: pd.Series, labels: BoolArray) -> bool:
    """Return whether a few recurring `values`, the missing one included, determine the class."""
    if values.iloc[:5_000].nunique() > _MAX_RECODING_VALUES:
        return False
    codes, unique_values = values.factorize(use_na_sentinel=False)
    counts = np.bincount(2 * codes + labels, minlength=2 * len(unique_values)).reshape(-1, 2)
    class_counts = counts.sum(axis=0)
    is_predicted = np.eye(2, dtype=bool)[np.argmax(counts / class_counts, axis=1)]
    error_counts = (counts * ~is_predicted).sum(axis=0)
    max_error_counts = np.maximum(_MAX_RECODING_ERROR_RATE * class_counts, class_counts >= 20)
    return bool(
        len(unique_values) <= _MAX_RECODING_VALUES
        and np.all(class_counts >= 4 * is_predicted.sum(axis=0))
        and np.all(error_counts <= max_error_counts)
    )


def _is_separated(positives: NDArray[np.floating], negatives: NDArray[np.floating]) -> bool:
    """Return whether a threshold separates `positives` from `negatives`, beyond chance."""
    minority_count = min(len(positives), len(negatives), 20)
    if 2 / math.comb(len(positives) + len(negatives), minority_count) > _SIGNIFICANCE_LEVEL:
        return False
    levels = [_MAX_THRESHOLD_ERROR_RATE, 1 - _MAX_THRESHOLD_ERROR_RATE]
    positive_low, positive_high = np.quantile(positives, levels, method="inverted_cdf")
    negative_low, negative_high = np.quantile(negatives, levels, method="inverted_cdf")
    return bool(positive_low > negative_high or positive_high < negative_low)
