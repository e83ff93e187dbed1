"""A uniform sample of a pool of unlabelled rows, drawn in one pass and in bounded memory."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from scaling.core.errors import ColumnNotFoundError, InsufficientDataError
from scaling.core.types import FloatArray, IndexArray
from scaling.io.columns import find_column
from scaling.io.tables import RawTable, TableSource, read_batches

_MAX_SAMPLE_BYTES = 128 << 20
_SEED = 0


@dataclass(frozen=True, eq=False)
class PoolSample:
    """The sampled `rows` in the pool's order, and the pool's `total_row_count`."""

    rows: RawTable
    total_row_count: int


@dataclass(frozen=True, eq=False)
class _KeyedRows:
    cells: pd.DataFrame
    positions: IndexArray
    keys: FloatArray

    def filter_by_key(self, max_key: float) -> _KeyedRows:
        mask = self.keys <= max_key
        return _KeyedRows(self.cells[mask], self.positions[mask], self.keys[mask])


def sample_pool(
    pool: TableSource, required_columns: Sequence[str], min_size: int, max_size: int
) -> PoolSample:
    """Return the rows of `pool` that have the smallest random keys.

    The sample has `max_size` rows, or as few as `min_size` if those would take over 128 MiB. It
    is the whole pool if that is smaller.

    Raises:
        ColumnNotFoundError: `pool` lacks one of `required_columns`.
        InsufficientDataError: It has no rows.
    """
    rng = np.random.default_rng(_SEED)
    parts: list[_KeyedRows] = []
    size = max_size
    max_key = 1.0
    total_row_count = 0
    delimiter = None
    for batch in read_batches(pool):
        if not total_row_count:
            _require_columns(batch.cells, required_columns)
            delimiter = batch.delimiter
            row_bytes = batch.cells.memory_usage(deep=True).sum() / len(batch.cells)
            size = max(min(max_size, int(_MAX_SAMPLE_BYTES / row_bytes)), min_size)
        total_row_count += len(batch.cells)
        keyed_rows = _KeyedRows(batch.cells, batch.positions, rng.random(len(batch.cells)))
        parts.append(keyed_rows.filter_by_key(max_key))
        if sum(len(part.keys) for part in parts) > 2 * size:
            parts = [_keep_smallest_keys(parts, size)]
            max_key = float(parts[0].keys.max())
    if not total_row_count:
        raise InsufficientDataError("The pool has no rows.")
    sample = _keep_smallest_keys(parts, size)
    return PoolSample(RawTable(sample.cells, sample.positions.copy, delimiter), total_row_count)


def _keep_smallest_keys(parts: list[_KeyedRows], size: int) -> _KeyedRows:
    keys = np.concatenate([part.keys for part in parts])
    max_key = np.partition(keys, size - 1)[size - 1] if len(keys) > size else 1.0
    parts = [part.filter_by_key(max_key) for part in parts]
    return _KeyedRows(
        pd.concat([part.cells for part in parts]),
        np.concatenate([part.positions for part in parts]),
        keys[keys <= max_key],
    )


def _require_columns(cells: pd.DataFrame, names: Sequence[str]) -> None:
    try:
        for name in names:
            find_column(cells, name)
    except ColumnNotFoundError as error:
        raise ColumnNotFoundError(f"The pool must have the study's inputs. {error}") from None
