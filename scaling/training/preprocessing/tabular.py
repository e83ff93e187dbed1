"""The inputs of the tabular model, fitted to one job's training rows.

Numbers are encoded piecewise linearly between quantiles (Gorishniy et al., 2022). Text and columns
of high cardinality are target-encoded out of fold, as categories are in CatBoost.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd

from scaling.core.types import BoolArray, IndexArray
from scaling.training.padding import WIDTH_MULTIPLE, pad_axis, round_length, round_up
from scaling.training.preprocessing.cross_fitting import (
    FOLD_COUNT,
    compute_ridge_scores,
    compute_shrunk_means,
)
from scaling.training.preprocessing.encodings import ColumnTypes, FeatureEncoding, list_columns
from scaling.training.preprocessing.features import Features, stack_columns
from scaling.training.preprocessing.input_map import InputMap, ScalarInputs, SourceColumns
from scaling.training.preprocessing.standardizer import (
    fit_isotropic_scale,
    fit_missing_flags,
    fit_one_hot,
    fit_standard_scores,
    invert_scales,
)
lazy from scaling.data.column_types import ColumnType, parse_numbers
lazy from scaling.io.columns import merge_spellings

MAX_BINS_PER_COLUMN = 32
MAX_CATEGORY_COUNT = 32

# A step's time grows with the width, so bins get this many inputs, plus any that would be padding.
_BIN_BUDGET = 192
_MIN_REPEATED_SHARE = 0.1
_CENTERING_SAMPLE_SIZE = 1_024
# RealMLP's smooth clipping, which bounds a standard score by 3.
_SCORE_CURVATURE = 1 / 9
_MAX_TARGET_ENCODING = 1e6
# An input's scale acts as its prior: under one penalty, a larger input needs a smaller weight.
_BINS_SCALE = 4.8
_INDICATOR_SCALE = 0.7
_TEXT_SCALE = 2.0
_VECTOR_NORM = 4.0


@dataclass(frozen=True)
class KeyedFeatureEncoding(FeatureEncoding):
    """Adds a column of keys for each column that some training set might target-encode.

    Each repeated value has its own key. A value that occurs once has the key 0, as no other row
    can inform its encoding. The columns of text come last.
    """

    def encode(self, table: pd.DataFrame, column_types: ColumnTypes) -> Features:
        features = super().encode(table, column_types)
        key_columns: list[NDArray[Any]] = []
        for name in list_columns(column_types, ColumnType.NUMERIC, ColumnType.CATEGORICAL):
            is_numeric = column_types[name] is ColumnType.NUMERIC
            keys = _assign_keys(
                parse_numbers(table[name]) if is_numeric else merge_spellings(table[name])
            )
            if keys.any() and _count_distinct_values(keys) > MAX_CATEGORY_COUNT:
                key_columns.append(keys)
        text_columns = list_columns(column_types, ColumnType.TEXT)
        key_columns += [_assign_keys(merge_spellings(table[name])) for name in text_columns]
        dense = features.dense._replace(keys=stack_columns(key_columns, len(table), np.int32))
        return replace(features, dense=dense, text_column_count=len(text_columns))


class TabularPreprocessor:
    """Fits standard scores, bins, indicators, target encodings and scaled vectors."""

    def __init__(self, features: Features) -> None:
        self._dense = features.dense
        self._text_column_count = features.text_column_count
        self._token_matrix = features.bags.to_matrix() if features.bags else None
        # All columns share one table of encodings, in which each has a range of its own.
        keys = features.dense.keys
        self._key_counts = keys.max(axis=0) + 1
        *self._key_offsets, self._text_offset = np.cumsum([0, *self._key_counts]).tolist()
        indices = [keys + np.array(self._key_offsets, np.int32)]
        self._encoding_count = self._text_offset
        if self._token_matrix is not None:
            indices.append(self._text_offset + np.arange(len(keys))[:, None])
            self._encoding_count += len(keys)
        self.columns = SourceColumns.from_features(self._dense, np.hstack(indices, dtype=np.int32))

    def fit(self, rows: IndexArray, labels: BoolArray) -> InputMap:
        """Fit the inputs to the training `rows`, which have `labels`."""
        training = self._dense.take(rows)
        sorted_numbers = np.sort(training.numbers.T, axis=1)
        gap_counts = np.count_nonzero(np.diff(sorted_numbers) > 0, axis=1)
        encoded_inputs, target_encodings = self._fit_target_encodings(rows, labels)
        scalars = [
            fit_standard_scores(training.numbers, np.flatnonzero(gap_counts > 1), _SCORE_CURVATURE),
            fit_missing_flags(training.numbers, _INDICATOR_SCALE),
            fit_one_hot(training, MAX_CATEGORY_COUNT, _INDICATOR_SCALE),
            encoded_inputs,
        ]
        other_count = sum(len(block.source) for block in scalars)
        bin_budget = round_up(other_count + _BIN_BUDGET, WIDTH_MULTIPLE) - other_count
        scalars.append(_fit_bins(sorted_numbers, gap_counts, bin_budget))
        uncentered = InputMap(ScalarInputs.concatenate(scalars), (), target_encodings)
        sample_indices = np.arange(len(rows))[:: 1 + len(rows) // _CENTERING_SAMPLE_SIZE]
        sample = self.columns._replace(vectors=()).take(rows[sample_indices])
        means = uncentered.compute_inputs(sample, sample_indices).mean(axis=0)
        vectors = []
        for block in training.vectors:
            vector = fit_isotropic_scale(block)
            scale = min(1, _VECTOR_NORM / block.shape[1] ** 0.5)
            vectors.append(vector._replace(factor=vector.factor * scale))
        return InputMap(uncentered.scalars._replace(mean=means), tuple(vectors), target_encodings)

    def _fit_target_encodings(
        self, rows: IndexArray, labels: BoolArray
    ) -> tuple[ScalarInputs, NDArray[np.float32]]:
        """Return the target-encoded inputs of the training `rows`, and the table of encodings."""
        targets = (labels - labels.mean()) / (labels.std() or 1)
        encodings = np.zeros((FOLD_COUNT + 1, self._encoding_count), np.float32)
        key_column_count = len(self._key_counts)
        encoded_columns = []
        for column, keys in enumerate(self._dense.keys[rows].T):
            is_text = column >= key_column_count - self._text_column_count
            has_high_cardinality = is_text or _count_distinct_values(keys) > MAX_CATEGORY_COUNT
            is_repeated = (keys > 0) & (np.bincount(keys)[keys] > 1)
            if has_high_cardinality and is_repeated.mean() >= _MIN_REPEATED_SHARE:
                start, key_count = self._key_offsets[column], self._key_counts[column]
                means = compute_shrunk_means(keys, targets, key_count)
                encodings[:, start : start + key_count] = means
                encoded_columns.append(column)
        if self._token_matrix is not None:
            scores = compute_ridge_scores(self._token_matrix, rows, targets)
            out_of_fold_scores = scores[np.arange(len(rows)) % FOLD_COUNT, rows]
            inverse_scale = invert_scales(out_of_fold_scores.std(keepdims=True))
            encodings[:, self._text_offset :] = scores * _TEXT_SCALE * inverse_scale
            encoded_columns.append(key_column_count)
        inputs = ScalarInputs.define(
            np.add(encoded_columns, self.columns.values.shape[1]),
            factor=1,
            low=-_MAX_TARGET_ENCODING,
            high=_MAX_TARGET_ENCODING,
        )
        return inputs, pad_axis(encodings, round_length(self._encoding_count), axis=1)


def _assign_keys(values: Any) -> IndexArray:
    """Return a key from 1 for each repeated one of `values`, in sorted order, and 0 for others."""
    codes, _ = pd.factorize(values, sort=True, use_na_sentinel=False)
    is_repeated = np.bincount(codes) > 1
    return np.asarray(np.where(is_repeated, np.cumsum(is_repeated), 0)[codes])


def _count_distinct_values(keys: NDArray[np.integer]) -> int:
    """Count the values behind `keys`, where every key 0 stands for a different value."""
    frequencies = np.bincount(keys)
    return int(frequencies[0] + np.count_nonzero(frequencies[1:]))


def _fit_bins(
    sorted_numbers: NDArray[np.float32], gap_counts: IndexArray, bin_budget: int
) -> ScalarInputs:
    """Define an input for each quantile bin, which rises from its lower edge to its upper.

    Args:
        sorted_numbers: Each column's training values in ascending order, with NaN last:
            [column_count, row_count]. A missing value is encoded as the median.
        gap_counts: Each column's number of distinct values, less one.
        bin_budget: The limit on all columns' bins together. A column may always have two.
    """
    max_bin_count = _choose_max_bin_count(gap_counts, bin_budget)
    value_counts = np.count_nonzero(~np.isnan(sorted_numbers), axis=1)
    columns = np.flatnonzero(gap_counts)
    boundaries = [
        _compute_boundaries(sorted_numbers[column, : value_counts[column]], max_bin_count)
        for column in columns
    ]
    sources = np.repeat(columns, [len(edges) - 1 for edges in boundaries])
    lower = np.concatenate([[], *(edges[:-1] for edges in boundaries)])
    upper = np.concatenate([[], *(edges[1:] for edges in boundaries)])
    # Bins with similar weights sum to a random walk, whose variance must not grow with the count.
    bin_counts = np.minimum(gap_counts[sources], max_bin_count)
    scales = np.where(gap_counts[sources] > 1, _BINS_SCALE / np.sqrt(bin_counts), _INDICATOR_SCALE)
    factors = scales * invert_scales(upper - lower)
    medians = sorted_numbers[sources, value_counts[sources] // 2]
    missing = ((medians - lower) * factors).clip(0, scales)
    return ScalarInputs.define(sources, origin=lower, factor=factors, high=scales, missing=missing)


def _choose_max_bin_count(gap_counts: IndexArray, bin_budget: int) -> int:
    """Return the most bins per column that keep the total within `bin_budget`."""
    for bin_count in range(MAX_BINS_PER_COLUMN, 2, -1):
        if np.minimum(gap_counts, bin_count).sum() <= bin_budget:
            return bin_count
    return 2


def _compute_boundaries(sorted_values: NDArray[np.float32], bin_count: int) -> NDArray[np.float32]:
    """Return the distinct edges of at most `bin_count` quantile bins of `sorted_values`."""
    distinct_values = sorted_values[np.diff(sorted_values, prepend=-np.inf) > 0]
    if len(distinct_values) <= bin_count + 1:
        return distinct_values
    return np.unique(
        sorted_values[np.arange(bin_count + 1) * (len(sorted_values) - 1) // bin_count]
    )
