"""Infer whether each column holds numbers, categories, text, vectors or images, and parse it."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scaling.core.errors import DataValueError
from scaling.core.text import format_names
from scaling.io.columns import MISSING_PATTERN, to_arrow_text
from scaling.io.dates import DATE_PATTERN, parse_dates
from scaling.io.images import is_image_column
from scaling.io.numbers import find_numbers, parse_text_column
from scaling.io.units import strip_units
from scaling.io.vectors import is_vector_column

# If this share of a column is numbers or dates, its other values are errors.
_MIN_PARSED_SHARE = 0.8
_MAX_LOW_CARDINALITY = 100
_MAX_MEAN_CATEGORY_LENGTH = 40


class ColumnType(StrEnum):
    """How models read a column. The values are part of run hashes and `study.json`."""

    NUMERIC = "numeric"
    CATEGORICAL = "categorical"
    TEXT = "text"
    VECTOR = "vector"
    IMAGE = "image"


@dataclass(frozen=True, eq=False)
class Column:
    """A parsed column.

    Attributes:
        type: How models read the column.
        values: The cells as the table has them.
        numbers: For a numeric column, its values as floats, with NaN where missing. Dates are days
            since 1970 in UTC, and durations are days.
        is_date: Whether `numbers` were parsed from dates.
    """

    type: ColumnType
    values: pd.Series
    numbers: NDArray[np.floating] | None = None
    is_date: bool = False

    @property
    def name(self) -> str:
        return str(self.values.name)


def parse_column(values: pd.Series, column_type: ColumnType | None = None) -> Column:
    """Parse a column of a table from `read_table`. Row order does not affect the inferred type.

    Args:
        values: The column.
        column_type: Its type, or None to infer it.

    Raises:
        DataValueError: The type is unsupported, or a few cells of a numeric or date column are
            neither valid nor missing.
        AmbiguousInputError: Dates could be day-first or month-first.
    """
    if column_type not in (None, ColumnType.NUMERIC):
        return Column(column_type, values)
    typed = parse_text_column(strip_units(values)) if values.dtype == "str" else values
    column_type = column_type or _infer_column_type(typed)
    if column_type is not ColumnType.NUMERIC:
        return Column(column_type, values)
    return Column(column_type, values, _to_floats(typed), is_date=typed.dtype.kind not in "biufm")


def infer_column_types(table: pd.DataFrame) -> dict[str, ColumnType]:
    """Return the type of each column of `table`. Raises the errors of `parse_column`."""
    return {str(name): parse_column(values).type for name, values in table.items()}


def parse_numbers(values: pd.Series) -> NDArray[np.floating]:
    """Return `Column.numbers` for `values` that are known to be numeric."""
    numbers = parse_column(values, ColumnType.NUMERIC).numbers
    assert numbers is not None
    return numbers


def _to_floats(values: pd.Series) -> NDArray[np.floating]:
    if values.dtype.kind in "biuf":
        dtype = np.float32 if values.dtype == np.float32 else np.float64
        return values.to_numpy(dtype, na_value=np.nan)
    if values.dtype.kind not in "mM":
        values = parse_dates(values)
    if values.dtype.kind == "M":
        values = pd.to_datetime(values, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    return np.asarray(values.to_numpy("timedelta64[us]") / np.timedelta64(1, "D"))


def _infer_column_type(values: pd.Series) -> ColumnType:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return ColumnType.CATEGORICAL
    if values.dtype.kind in "biufmM":
        return ColumnType.NUMERIC
    if is_image_column(values):
        return ColumnType.IMAGE
    if is_vector_column(values):
        return ColumnType.VECTOR
    if not pd.api.types.is_string_dtype(values.dtype) or values.dtype == object:
        raise DataValueError(
            f"Column {values.name!r} holds values that are not numbers, text, vectors or "
            "images. Expand them into separate columns, or drop the column."
        )
    return _infer_string_type(values)


def _infer_string_type(values: pd.Series) -> ColumnType:
    """Classify strings as dates (numeric), text or categories."""
    is_long = values.str.len().mean() > _MAX_MEAN_CATEGORY_LENGTH
    if is_long and values.iloc[:1000].nunique() > _MAX_LOW_CARDINALITY:
        return ColumnType.TEXT  # Avoids counting values, which copies them.
    counts = values.value_counts(sort=False)
    is_high_cardinality = len(counts) > _MAX_LOW_CARDINALITY
    if is_long and is_high_cardinality:
        return ColumnType.TEXT
    present_counts = counts[~counts.index.str.match(MISSING_PATTERN)]
    if _is_mostly_dates(present_counts):
        return ColumnType.NUMERIC
    _reject_invalid_numbers(values, present_counts)
    if is_high_cardinality and np.mean(counts.index.str.count(" ")) >= 2:
        return ColumnType.TEXT
    min_rows_per_category = 10 if is_high_cardinality else 2
    is_repetitive = counts.sum() >= min_rows_per_category * len(counts)
    return ColumnType.CATEGORICAL if is_repetitive else ColumnType.TEXT


def _is_mostly_dates(counts: pd.Series) -> bool:
    with_digits = counts[counts.index.str.contains(r"\d")]  # Much faster than `DATE_PATTERN`.
    if with_digits.empty:
        return False
    date_count = with_digits[with_digits.index.str.match(DATE_PATTERN)].sum()
    return bool(date_count >= _MIN_PARSED_SHARE * counts.sum())


def _reject_invalid_numbers(values: pd.Series, counts: pd.Series) -> None:
    """Raise if `values`, with value counts `counts`, are numbers except for a few cells."""
    non_numbers = counts[~find_numbers(to_arrow_text(counts.index), counts.to_numpy()).mask]
    # An ordinal scale such as 1, 2, 3, "4+" is categorical.
    is_ordinal = len(counts) <= 20 and non_numbers.min() >= max(5, counts.sum() / 100)
    is_mostly_numbers = counts.sum() - non_numbers.sum() >= _MIN_PARSED_SHARE * counts.sum()
    # Many distinct numbers with a few sentinel words, however frequent those are.
    has_sentinels = len(non_numbers) <= 3 and len(counts) > 30
    if is_ordinal or non_numbers.empty or not (is_mostly_numbers or has_sentinels):
        return
    invalid = values[values.isin(non_numbers.index)]
    raise DataValueError(
        f"Column {values.name!r} holds numbers, but row {invalid.index[0]} has "
        f"{format_names(invalid.iloc[:1])} ({len(invalid):,} invalid cells in total). Correct or "
        "empty those cells, mark the column as categorical, or drop it."
    )
