"""Recognize the columns that order rows like a date, and how the label varies along them."""

import numpy as np
import pandas as pd

from scaling.core.types import BoolArray, FloatArray
from scaling.data.column_types import Column, ColumnType
from scaling.data.split_measurement import MIN_Z_SCORE

_MAX_SCREENED_ROWS = 50_000
_MIN_DISTINCT_TIMES = 5
_MIN_DISTINCT_CLOCK_VALUES = 50
_PERIOD_PATTERN = r"^((?:19|20)\d\d)[-/ ]?[QWM]?(\d{1,2})$"
# Numbers that encode a date from about 1995 to 2035: YYYYMM, YYYYMMDD, a spreadsheet
# serial, and Unix time in seconds, milliseconds, microseconds and nanoseconds.
_DATE_RANGES = (
    (34_700, 49_400),
    (1900_01, 2100_12),
    (1900_01_01, 2100_12_31),
    *((8e8 * 1000**power, 2.1e9 * 1000**power) for power in range(4)),
)
_MIN_COUNTER_SHARE = 0.5
_TIME_BIN_COUNT = 20
_MIN_REGIME_CHANGES = 3


def parse_times(column: Column) -> FloatArray | None:
    """Return numbers that order the rows of `column`, which may hold periods such as 2023-01."""
    if column.numbers is not None:
        return column.numbers.astype(np.float64)
    if column.type not in (ColumnType.CATEGORICAL, ColumnType.TEXT):
        return None
    if not column.values.iloc[:100].dropna().astype("str").str.match(_PERIOD_PATTERN).all():
        return None
    codes, periods = column.values.factorize()
    parts = pd.Series(periods).astype("str").str.extract(_PERIOD_PATTERN).astype(float)
    if parts.isna().any(axis=None):
        return None
    return np.append(100 * parts[0] + parts[1], np.nan)[codes]


def is_date_like(column: Column, times: FloatArray) -> bool:
    """Return whether `column`, with `times` from `parse_times`, holds dates or encodes them."""
    present = times[np.isfinite(times)]
    if len(present) < len(times) / 2 or len(pd.unique(present)) < _MIN_DISTINCT_TIMES:
        return False
    low, high = present.min(), present.max()
    return column.is_date or any(start <= low and high <= end for start, end in _DATE_RANGES)


def is_row_counter(column: Column) -> bool:
    """Return whether `column` increases by one from most rows to the next."""
    if column.numbers is None or column.is_date:
        return False
    numbers = column.numbers[:_MAX_SCREENED_ROWS]
    return bool(np.mean(numbers[1:] == numbers[:-1] + 1) > _MIN_COUNTER_SHARE) and (
        len(pd.unique(numbers)) > _MIN_COUNTER_SHARE * len(numbers)
    )


def is_evenly_spread(values: FloatArray) -> bool:
    """Return whether `values` are many and about uniformly distributed, like the times of a log."""
    if len(pd.unique(values)) < _MIN_DISTINCT_CLOCK_VALUES:
        return False
    levels = np.linspace(0, 1, 11)
    deciles = np.quantile(values[np.isfinite(values)], levels)
    return bool(
        np.abs(deciles - deciles[0] - levels * np.ptp(deciles)).max() < np.ptp(deciles) / 10
    )


def count_label_regimes(values: FloatArray, labels: BoolArray) -> int:
    """Count the alternating ranges of `values` in which the positive rate is clearly high or low.

    The result is 0 if the rate is constant, and at most 2 if it is monotonic.
    """
    is_finite = np.isfinite(values)
    values, labels = values[is_finite], labels[is_finite]
    if not len(labels) or labels.var() == 0:
        return 0
    edges = np.quantile(values, np.linspace(0, 1, _TIME_BIN_COUNT + 1)[1:-1], method="lower")
    bins = np.searchsorted(edges, values)
    counts = np.bincount(bins)
    excesses = np.bincount(bins, labels - labels.mean())
    noise = np.sqrt(counts * labels.var())
    # In a large table, a deviation must also exceed a tenth of the label's standard deviation.
    is_clear = np.abs(excesses) > np.maximum(MIN_Z_SCORE * noise + 1, counts * labels.std() / 10)
    signs = np.sign(excesses[is_clear])
    return int(np.count_nonzero(np.diff(signs, prepend=0)))


def has_label_regimes(values: FloatArray, labels: BoolArray) -> bool:
    """Return whether the positive rate rises and falls repeatedly along `values`."""
    return count_label_regimes(values, labels) > _MIN_REGIME_CHANGES


def predicts_label(values: FloatArray, labels: BoolArray) -> bool:
    """Return whether the positive rate varies along `values`, as a trend or in some range."""
    ranks = pd.Series(values).rank().to_numpy()
    is_present = ~np.isnan(ranks)
    centered = ranks[is_present] - ranks[is_present].mean()
    noise = np.linalg.norm(centered) * labels.std()
    has_trend = abs(centered @ labels[is_present]) > MIN_Z_SCORE * noise
    return bool(has_trend or count_label_regimes(values, labels))
