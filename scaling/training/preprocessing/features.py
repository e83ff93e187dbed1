"""A table's columns as arrays, with no fitted statistics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd
lazy import pyarrow as pa

from scaling.training.preprocessing.ngrams import (
    NgramUnit,
    TokenBags,
    hash_ngrams,
    merge_bags,
)
lazy from scaling.data.column_types import ColumnType, parse_numbers
lazy from scaling.io.columns import merge_spellings
lazy from scaling.io.vectors import stack_vectors

MAX_MAGNITUDE = 1e30
"""Numbers are clipped to this magnitude, which leaves room for arithmetic in float32."""


class DenseFeatures(NamedTuple):
    """NumPy or JAX arrays with shape [row_count, column_count]."""

    numbers: Any
    """float32. A missing value is NaN."""
    codes: Any
    """int32. Each category's index among its column's sorted values."""
    vectors: tuple[Any, ...]
    """One float32 array for each vector column."""
    keys: Any
    """int32 indices into a model's target encodings. Empty unless the encoding adds them."""

    def take(self, rows: Any) -> DenseFeatures:
        """Select `rows` from every array."""
        vectors = tuple(block[rows] for block in self.vectors)
        return DenseFeatures(self.numbers[rows], self.codes[rows], vectors, self.keys[rows])


@dataclass(frozen=True)
class Features:
    """The encoded columns of a table. `bags` is None if it has no text column."""

    dense: DenseFeatures
    bags: TokenBags | None
    text_column_count: int = 0
    """How many of the last columns of `dense.keys` belong to text columns."""

    @property
    def nbytes(self) -> int:
        numbers, codes, vectors, keys = self.dense
        return sum(array.nbytes for array in (numbers, codes, keys, *vectors, *(self.bags or ())))


type Examples = Features | NDArray[Any] | pd.DataFrame
"""A model's input data: encoded columns, an array of pixels or token ids, or a DataFrame."""


def encode_features(
    table: pd.DataFrame,
    column_types: Mapping[str, ColumnType],
    ngram_units: Sequence[NgramUnit] = (),
) -> Features:
    """Convert the columns of `table` that `column_types` names to arrays.

    `ngram_units` has the unit of each text column.
    """
    numbers, codes, vectors = [], [], []
    bags: list[TokenBags] = []
    for column_index, (name, column_type) in enumerate(column_types.items()):
        column = table[name]
        if column_type is ColumnType.NUMERIC:
            numbers.append(_fit_in_float32(parse_numbers(column)))
        elif column_type is ColumnType.CATEGORICAL:
            codes.append(pd.factorize(merge_spellings(column), sort=True, use_na_sentinel=False)[0])
        elif column_type is ColumnType.VECTOR:
            block = stack_vectors(column)
            vectors.append(np.where(np.isfinite(block), block, np.nan))
        else:
            unit = ngram_units[len(bags)]
            bags.append(hash_ngrams(to_string_array(column), unit, salt=column_index))
    dense = DenseFeatures(
        numbers=stack_columns(numbers, len(table), np.float32),
        codes=stack_columns(codes, len(table), np.int32),
        vectors=tuple(vectors),
        keys=np.empty((len(table), 0), np.int32),
    )
    return Features(dense, merge_bags(bags) if bags else None)


def to_string_array(column: pd.Series) -> pa.ChunkedArray:
    """Convert `column` to Arrow strings. A missing value becomes the empty string."""
    return pa.chunked_array(pa.array(column.astype("str").fillna("")))


def stack_columns(columns: list[NDArray[Any]], row_count: int, dtype: type) -> NDArray[Any]:
    """Stack zero or more `columns` into an array with shape [row_count, len(columns)]."""
    return np.stack(columns, axis=1, dtype=dtype) if columns else np.empty((row_count, 0), dtype)


def _fit_in_float32(numbers: NDArray[np.floating]) -> NDArray[np.floating]:
    """Clip `numbers`, and subtract their minimum if they share leading digits, as timestamps do."""
    finite = numbers[np.isfinite(numbers)]
    if len(finite) and finite.max() - finite.min() < 1e-3 * abs(finite.min()):
        numbers = numbers - finite.min()
    return numbers.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
