"""Hash cells and rows independently of the file format, the column order and all other rows."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scaling.core.text import normalize_name
from scaling.core.types import BoolArray, FloatArray
from scaling.data.column_types import Column, ColumnType
from scaling.io.columns import compute_category_keys
from scaling.io.images import compute_content_hashes
from scaling.io.vectors import stack_vectors

type HashArray = NDArray[np.uint64]

_TEXT_BATCH_SIZE = 100_000
_FLOAT32_MANTISSA_BITS = 24
_SPREADSHEET_DIGITS = 15


def hash_column(column: Column) -> HashArray:
    """Return a hash of each cell of `column`, which also depends on the column's name."""
    if column.numbers is not None:
        hashes = _hash_numbers(column.numbers)
    elif column.type is ColumnType.IMAGE:
        hashes = compute_content_hashes(column.values)
    elif column.type is ColumnType.VECTOR:
        hashes = np.zeros(len(column.values), np.uint64)
        for component in stack_vectors(column.values).T:
            hashes = pd.util.hash_array(hashes ^ _hash_numbers(component))
    else:
        hashes = hash_values(column.values)
    name_hash = pd.util.hash_array(np.array([normalize_name(column.name)], object))
    return pd.util.hash_array(hashes ^ name_hash)


def hash_values(values: pd.Series) -> HashArray:
    """Return a hash of each of the unparsed `values`. An integer equals its float."""
    codes, unique_values = values.factorize(use_na_sentinel=False)
    strings = pd.Series(unique_values).astype("str").fillna("")
    if pd.api.types.is_float_dtype(values):
        strings = strings.str.removesuffix(".0")
    # Hashing makes a Python object of each string, so batches bound the memory.
    batch_hashes = [
        pd.util.hash_array(
            strings[start : start + _TEXT_BATCH_SIZE].to_numpy(object), categorize=False
        )
        for start in range(0, len(strings), _TEXT_BATCH_SIZE)
    ]
    return np.concatenate(batch_hashes).take(codes)


def hash_group_keys(values: pd.Series) -> HashArray:
    """Return `hash_values(values)`, with equal hashes for the spellings of one name."""
    return hash_values(compute_category_keys(values) if values.dtype == "str" else values)


def sum_hashes(column_hashes: Iterable[HashArray], row_count: int) -> HashArray:
    """Combine results of `hash_column` into one hash per row, in any order."""
    return sum(column_hashes, np.zeros(row_count, np.uint64))


def compute_row_identities(
    feature_hashes: HashArray,
    labels: BoolArray,
    groups: pd.Series | None = None,
    time: Column | None = None,
) -> HashArray:
    """Return a hash of each row's features, label, group and time. Equal rows have equal hashes.

    Args:
        feature_hashes: The result of `sum_hashes` for the feature columns.
        labels: Shape [row_count].
        groups: The group column.
        time: The time column.
    """
    hashes = pd.util.hash_array(feature_hashes ^ labels)
    if groups is not None:
        hashes += hash_values(groups)
    if time is not None:
        hashes += hash_column(time)
    return hashes


def make_unique(hashes: HashArray, is_first: BoolArray) -> HashArray:
    """Add 0, 1, 2, … to equal `hashes`: to rows with `is_first`, and then in file order.

    Appending rows does not change the result for earlier rows.
    """
    order = np.lexsort([~is_first, hashes])
    sorted_hashes = hashes[order]
    occurrences = np.arange(len(order)) - np.searchsorted(sorted_hashes, sorted_hashes)
    unique_hashes = np.empty_like(hashes)
    unique_hashes[order] = sorted_hashes + occurrences.astype(np.uint64)
    return unique_hashes


def _hash_numbers(numbers: NDArray[np.floating]) -> HashArray:
    """Hash `numbers` so that saving them with 15 digits or parsing inexactly has no effect."""
    values = numbers.astype(np.float64)
    quantized = _quantize(values)
    # Rounding to decimal digits is slow, and only matters next to a quantization boundary.
    with np.errstate(over="ignore"):
        is_at_boundary = _quantize(values * (1 - 1e-14)) != _quantize(values * (1 + 1e-14))
    indices = np.flatnonzero(is_at_boundary & np.isfinite(values))
    rounded = [float(f"{value:.{_SPREADSHEET_DIGITS}g}") for value in values[indices].tolist()]
    quantized[indices] = _quantize(np.array(rounded))
    # Adding zero turns −0 into 0, and NaN has several bit patterns.
    return pd.util.hash_array(np.where(np.isnan(quantized), np.nan, quantized + 0.0))


def _quantize(values: FloatArray) -> FloatArray:
    """Round `values` to float32 precision, which models read, but at most to an integer."""
    shifts = np.maximum(_FLOAT32_MANTISSA_BITS - np.frexp(values)[1], 0)
    return np.asarray(np.ldexp(np.rint(np.ldexp(values, shifts)), -shifts))
