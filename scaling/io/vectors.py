"""Reader of columns whose cells are lists of numbers, such as embeddings."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from scaling.core.errors import DataValueError
from scaling.io.columns import to_arrow_text

# A list with commas (JSON, Python, pgvector) or with spaces (NumPy).
_LIST_LITERAL = r"(?i)^\[([-+\d.e,\s]|nan|inf)*\d([-+\d.e,\s]|nan|inf)*\]$"
_NUMERIC_TYPE_TESTS = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean)
_BATCH_ROW_COUNT = 4096


def is_vector_column(column: pd.Series) -> bool:
    """Return whether all non-missing cells are lists of numbers of one length, or their text.

    Raises:
        DataValueError: Typed lists differ in length, or NumPy abbreviated a list with `...`.
    """
    cells = column.dropna()
    is_text = column.dtype == "str"
    if cells.empty:
        return False
    if is_text:
        if not all(part.str.match(_LIST_LITERAL).all() for part in (cells.iloc[:1], cells)):
            return False
        is_abbreviated = cells.str.contains("...", regex=False)
        if is_abbreviated.any():
            raise DataValueError(
                f"Row {is_abbreviated.idxmax()} of column {column.name!r} has '...' in place of "
                "numbers. Save the table as Parquet, or convert the arrays to lists first."
            )
    try:
        lengths = np.concatenate([pc.list_value_length(lists) for lists in _convert_batches(cells)])
    except pa.ArrowException, TypeError:
        return False
    width = np.bincount(lengths).argmax()
    is_mismatched = lengths != width
    if is_mismatched.any() and not is_text:
        raise DataValueError(
            f"Column {column.name!r} holds lists of {width:,} numbers, but row "
            f"{cells.index[is_mismatched][0]} has {lengths[is_mismatched][0]:,}. Give all lists "
            "one length, or drop the column."
        )
    return bool(width and not is_mismatched.any())


def stack_vectors(column: pd.Series) -> NDArray[np.float32]:
    """Return a vector column with shape [row_count, width], and NaN in missing rows."""
    rows = np.flatnonzero(column.notna())
    stacked = np.empty((len(column), 0), np.float32)
    for index, lists in enumerate(_convert_batches(column.dropna())):
        values = np.asarray(pc.list_flatten(lists), np.float32).reshape(len(lists), -1)
        if index == 0:
            stacked = np.full((len(column), values.shape[1]), np.nan, np.float32)
        stacked[rows[index * _BATCH_ROW_COUNT :][: len(lists)]] = values
    return stacked


def _convert_batches(cells: pd.Series) -> Iterator[pa.Array]:
    """Yield `cells` as Arrow lists of numbers, in batches so that no full copy is made."""
    for start in range(0, len(cells), _BATCH_ROW_COUNT):
        batch = cells.iloc[start : start + _BATCH_ROW_COUNT]
        if batch.dtype == "str":
            text = pc.replace_substring(to_arrow_text(batch), ",", " ")
            lists = pc.utf8_split_whitespace(pc.utf8_trim(text, "[] \t\r\n"))
            yield lists.cast(pa.list_(pa.float32()))
        else:
            lists = pa.array(batch)
            value_type = getattr(lists.type, "value_type", pa.null())
            if not any(is_type(value_type) for is_type in _NUMERIC_TYPE_TESTS):
                raise TypeError(f"Expected lists of numbers, got {lists.type}.")
            yield lists
