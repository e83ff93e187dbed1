"""Select the columns of recurring values along which to measure a split."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from scaling.core.types import IndexArray
from scaling.data.column_types import Column, ColumnType
from scaling.data.duplicates import compute_label_agreement
from scaling.data.hashing import hash_group_keys
from scaling.data.row_similarity import (
    MIN_PAIR_COUNT,
    compute_similarity,
    list_comparable_features,
    pair_equal_values,
)
from scaling.data.split_measurement import Probe

MIN_GROUP_COUNT = 20
CONSTANT_LABEL_AGREEMENT = 0.97
"""The Cohen's κ within values at which the label belongs to the value, not to the row."""
_IDENTIFIER_SUFFIX = re.compile(r"(?i:(^|[\W_])(uu|gu)?id)$|[a-z]I[Dd]$")
_MIN_IDENTIFIED_GROUP_COUNT = 6  # For a column that is named as an identifier, or is no feature.
_MAX_SCREENED_ROWS = 50_000
# A value is no entity if it exceeds both this multiple of the median count and a share of the rows.
_MAX_RELATIVE_GROUP_SIZE = 5
_MAX_NUMBER_GROUP_SHARE = 0.01
_MAX_STRING_GROUP_SHARE = 0.1
_OPAQUE_TYPES = (ColumnType.IMAGE, ColumnType.VECTOR)


@dataclass(frozen=True)
class GroupCandidate:
    """A column of recurring values.

    Attributes:
        column: The column.
        label_agreement: Cohen's κ of the labels of rows with equal values.
        priority: Higher if those rows are more alike, and if the column resembles an identifier.
    """

    column: Column
    label_agreement: float
    priority: float

    @cached_property
    def value_count(self) -> int:
        return int(self._codes.max()) + 1

    @cached_property
    def units(self) -> IndexArray:
        """An integer for each row, equal for equal values unless they are missing or common."""
        return _separate_missing(_mask_common_values(self._codes, self.column))

    @cached_property
    def _codes(self) -> IndexArray:
        return _factorize_keys(self.column)


def has_identifier_name(column: Column) -> bool:
    """Return whether the name of `column` ends in the word "id". This only breaks ties."""
    return bool(_IDENTIFIER_SUFFIX.search(column.name))


def list_group_candidates(probe: Probe, columns: Iterable[Column]) -> list[GroupCandidate]:
    """Return the `columns` whose equal values mark similar rows, the most likely group first."""
    rows = probe.rows[:_MAX_SCREENED_ROWS]
    labels = probe.labels[rows]
    features = list_comparable_features(probe, rows)
    has_opaque_features = any(column.type in _OPAQUE_TYPES for column in probe.features)
    candidates = []
    for column in columns:
        if column.type in _OPAQUE_TYPES:
            continue
        is_named = has_identifier_name(column)
        codes = _mask_common_values(_factorize_in_order(column, rows), column)
        is_predictor = probe.has_feature(column.name) and not is_named
        if codes.max() + 1 < (MIN_GROUP_COUNT if is_predictor else _MIN_IDENTIFIED_GROUP_COUNT):
            continue
        pairs, controls = pair_equal_values(codes)
        if len(controls) < MIN_PAIR_COUNT:
            continue
        others = [values for name, values in features.items() if name != column.name]
        if has_fractions(column, rows):  # It is no identifier, but may still repeat a label.
            others = []
        similarity = compute_similarity(labels, others, pairs, controls)
        is_string = column.numbers is None
        if similarity > 0 or is_named or (has_opaque_features and is_string):
            priority = similarity + 0.2 * is_named + 0.1 * is_string
            agreement = compute_label_agreement(pairs, labels)
            candidates.append(GroupCandidate(column, agreement, priority))
    return sorted(candidates, key=lambda candidate: candidate.priority, reverse=True)


def has_fractions(column: Column, rows: IndexArray) -> bool:
    """Return whether any of `rows` of `column` is a number but not an integer."""
    if column.numbers is None:
        return False
    numbers = column.numbers[rows]
    return bool(np.any(np.floor(numbers) < numbers))


def assign_groups(column: Column) -> IndexArray:
    """Return the index of each row's group. A row with a missing value is a group of its own."""
    return _separate_missing(_factorize_keys(column))


def _factorize_in_order(column: Column, rows: IndexArray) -> IndexArray:
    """Return contiguous codes of `rows`, ordered by value for numbers, and −1 where missing."""
    if column.numbers is not None and column.values.dtype.kind not in "iu":
        return np.asarray(pd.factorize(column.numbers[rows], sort=True)[0])
    return np.asarray(column.values.iloc[rows].factorize(sort=column.numbers is not None)[0])


def _factorize_keys(column: Column) -> IndexArray:
    """Return contiguous codes, equal for the spellings of one name, and −1 where missing."""
    is_present = column.values.notna().to_numpy()
    codes = np.full(len(is_present), -1, np.intp)
    codes[is_present] = pd.factorize(hash_group_keys(column.values)[is_present])[0]
    return codes


def _separate_missing(codes: IndexArray) -> IndexArray:
    """Give each row with the code −1 a code of its own."""
    return np.asarray(pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0])


def _mask_common_values(codes: IndexArray, column: Column) -> IndexArray:
    """Replace with −1 the `codes` of values, such as zero, that are too common to be entities."""
    counts = np.bincount(codes[codes >= 0])
    if not len(counts) or has_identifier_name(column):
        return codes
    max_share = _MAX_STRING_GROUP_SHARE if column.numbers is None else _MAX_NUMBER_GROUP_SHARE
    is_kept = counts <= max(_MAX_RELATIVE_GROUP_SIZE * np.median(counts), max_share * len(codes))
    new_codes: IndexArray = np.append(np.where(is_kept, np.cumsum(is_kept) - 1, -1), -1)
    return new_codes[codes]
