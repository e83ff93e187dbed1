"""Encodings of a table as a model's examples. Models with equal encodings share the examples."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Protocol, Self

lazy import pandas as pd
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from scaling.core.errors import ResourceLimitError
from scaling.core.resources import require_memory
from scaling.training.preprocessing.features import (
    Examples,
    Features,
    encode_features,
    to_string_array,
)
from scaling.training.preprocessing.ngrams import NgramUnit, choose_ngram_unit, hash_ngrams
lazy from scaling.data.column_types import ColumnType
lazy from scaling.io import images

type ColumnTypes = Mapping[str, ColumnType]

EXAMPLE_COPY_COUNT = 3
"""The examples are in memory in the driver, in a worker, and on that worker's device."""
MAX_TOKEN_COUNT = 2_000_000_000  # Devices index the tokens with 32-bit integers.

_TOKEN_COUNT_SAMPLE_SIZE = 1_000


class Encoding(Hashable, Protocol):
    """A conversion of columns that fits no statistics, since it also sees validation rows."""

    def encode(self, table: pd.DataFrame, column_types: ColumnTypes) -> Examples:
        """Encode the columns of `table` that `column_types` names.

        Raises:
            ResourceLimitError: The result would not fit in memory.
        """


@dataclass(frozen=True)
class FeatureEncoding:
    """Numbers, category codes, vectors and hashed n-grams."""

    ngram_unit: NgramUnit | None
    """The unit that the user chose for all text, or None to choose one for each column."""
    column_units: tuple[NgramUnit, ...] = ()
    """The unit of each text column, set by `choose_units`."""

    def choose_units(self, table: pd.DataFrame, column_types: ColumnTypes) -> Self:
        """Return this encoding with a unit for each text column, from all the rows of `table`."""
        units = tuple(
            self.ngram_unit or choose_ngram_unit(to_string_array(table[name]))
            for name in list_columns(column_types, ColumnType.TEXT)
        )
        return replace(self, column_units=units)

    def encode(self, table: pd.DataFrame, column_types: ColumnTypes) -> Features:
        token_count = self._estimate_token_count(table[list_columns(column_types, ColumnType.TEXT)])
        if token_count > MAX_TOKEN_COUNT:
            raise ResourceLimitError(
                f"The text has {token_count:,} n-grams, and the limit is {MAX_TOKEN_COUNT:,}. "
                "Use fewer rows."
            )
        value_count = token_count + len(table) * len(column_types)
        require_memory(EXAMPLE_COPY_COUNT * 4 * value_count, "The features")
        return encode_features(table, column_types, self.column_units)

    def _estimate_token_count(self, text_table: pd.DataFrame) -> int:
        """Extrapolate the number of n-grams in `text_table` from a sample of its rows."""
        sample = text_table.iloc[:: 1 + len(text_table) // _TOKEN_COUNT_SAMPLE_SIZE]
        token_count = 0
        for name, unit in zip(sample, self.column_units, strict=True):
            token_count += len(hash_ngrams(to_string_array(sample[name]), unit).tokens)
        return token_count * len(text_table) // len(sample)


@dataclass(frozen=True)
class PixelEncoding:
    """The first image column as uint8 pixels with shape [row_count, height, width, channels]."""

    image_size: int | None

    def encode(self, table: pd.DataFrame, column_types: ColumnTypes) -> Examples:
        column = table[list_columns(column_types, ColumnType.IMAGE)[0]]
        height, width, channels = images.compute_image_shape(column, self.image_size)
        require_memory(EXAMPLE_COPY_COUNT * len(table) * height * width * channels, "The images")
        return images.decode_images(column, self.image_size)


def list_columns(column_types: ColumnTypes, *selected_types: ColumnType) -> list[str]:
    """Return the names of the columns that have one of `selected_types`."""
    return [name for name, column_type in column_types.items() if column_type in selected_types]


def join_text_columns(table: pd.DataFrame, column_types: ColumnTypes) -> pa.ChunkedArray:
    """Return each row's text columns, joined by spaces."""
    names = list_columns(column_types, ColumnType.TEXT)
    columns = [to_string_array(table[name]).cast("string") for name in names]
    return pc.binary_join_element_wise(*columns, " ")
