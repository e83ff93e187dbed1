"""Encode a study's table for each of its training specs."""

from collections.abc import Mapping

lazy import pandas as pd

from scaling.core.types import IndexArray
from scaling.training.preprocessing.encodings import ColumnTypes, Encoding, FeatureEncoding
from scaling.training.preprocessing.features import Examples
from scaling.training.spec import TrainingSpec


def resolve_encoding(
    spec: TrainingSpec, table: pd.DataFrame, column_types: ColumnTypes
) -> Encoding:
    """Return the encoding of `spec`, with the n-gram unit of each text column of `table`."""
    encoding = spec.model.get_encoding(column_types)
    if isinstance(encoding, FeatureEncoding):
        return encoding.choose_units(table, column_types)
    return encoding


def encode_examples(
    specs: Mapping[str, TrainingSpec],
    table: pd.DataFrame,
    column_types: ColumnTypes,
    rows: IndexArray | None = None,
) -> dict[str, Examples]:
    """Return the examples for each key of `specs`. Specs with equal encodings share one object.

    Only `rows` of `table` are encoded, by default all. A job's row indices are positions in `rows`.
    """
    encodings = {key: resolve_encoding(spec, table, column_types) for key, spec in specs.items()}
    selected = table if rows is None else table.iloc[rows]
    examples = {
        encoding: encoding.encode(selected, column_types) for encoding in set(encodings.values())
    }
    return {key: examples[encoding] for key, encoding in encodings.items()}


def count_bytes(examples: Examples) -> int:
    """Return the memory size of `examples`."""
    if isinstance(examples, pd.DataFrame):
        return int(examples.memory_usage(deep=True).sum())
    return examples.nbytes
