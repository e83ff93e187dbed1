"""Record the batches that `select` chose, and recognize their rows once they are appended.

Selected rows are not a sample of future rows, so they train and never validate.
"""

import io
import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pydantic import ConfigDict, JsonValue

from scaling.core.errors import StudyStateError
from scaling.core.text import format_names, normalize_name
from scaling.core.types import BoolArray
from scaling.data.column_types import Column, ColumnType, parse_column
from scaling.data.dataset import Dataset, DataSettings
from scaling.data.hashing import HashArray, hash_column, sum_hashes
from scaling.io.columns import find_column
from scaling.io.spreadsheet import escape_formula
from scaling.study.storage.manifest import DataSummary, StoredModel
from scaling.study.storage.store import StudyStore

_DIRECTORY_NAME = "selections"
_METADATA_KEY = b"selection"
# For each selected row, the number of equal rows that the study had when it was selected.
_EXISTING_COUNT_COLUMN = "existing"
# Rows are matched at about five digits, so that a spreadsheet's rounding has no effect.
_MATCHED_MANTISSA_BITS = 16

logger = logging.getLogger(__name__)


class Selection(StoredModel):
    """A recorded batch. The field names are stored in its file.

    Attributes:
        number: The batch's number, from 1.
        date: When it was recorded, in ISO 8601.
        round_number: The study's round at that time.
        selected_count: The rows that a strategy chose.
        random_count: The rows that were drawn at random. They validate like any others.
        forecast: The forecast gain, as `record_selection` received it.
    """

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")

    number: int
    date: str
    round_number: int
    selected_count: int
    random_count: int
    forecast: dict[str, JsonValue]


def record_selection(
    store: StudyStore,
    dataset: Dataset,
    rows: pd.DataFrame,
    is_random: BoolArray,
    forecast: dict[str, JsonValue],
) -> Selection:
    """Store a batch as hashes of its cells, with its `forecast`. The caller holds the lock.

    Args:
        store: The study.
        dataset: The study's labelled rows.
        rows: The batch, with at least the input columns of `dataset`.
        is_random: True for the batch's random share. Shape [len(rows)].
        forecast: Any description of the expected gain.

    Raises:
        ColumnNotFoundError: `rows` lacks an input column.
    """
    batch_hashes = _hash_cells(
        {
            name: parse_column(rows[find_column(rows, name)].rename(name), column.type)
            for name, column in dataset.columns.items()
        }
    )
    batch_keys = sum_hashes(batch_hashes.values(), len(rows))
    dataset_keys = sum_hashes(_hash_cells(dataset.columns).values(), len(dataset.labels))
    columns = batch_hashes | {_EXISTING_COUNT_COLUMN: _count_matches(batch_keys, dataset_keys)}
    selection = Selection(
        number=1 + max((earlier.number for earlier in load_selections(store)), default=0),
        date=datetime.now(UTC).isoformat(timespec="seconds"),
        round_number=store.load_manifest().round_number,
        selected_count=int(np.sum(~is_random)),
        random_count=int(np.sum(is_random)),
        forecast=forecast,
    )
    table = pa.table(columns, metadata={_METADATA_KEY: selection.model_dump_json()})
    sink = io.BytesIO()
    pq.write_table(table.filter(~is_random), sink, write_page_checksum=True)
    store.root_files.write(f"{_DIRECTORY_NAME}/{selection.number}.parquet", sink.getvalue())
    return selection


def load_selections(store: StudyStore) -> list[Selection]:
    """Return the recorded batches, oldest first. Raises StudyStateError if one is corrupt."""
    return [selection for selection, _ in _iter_batches(store)]


def find_selected_rows(store: StudyStore, dataset: Dataset) -> NDArray[np.int64]:
    """Return the number of the batch that selected each row of `dataset`, or 0.

    Rows of the previous round keep their number. A new row is matched on the input columns that it
    shares with a batch, and each selected row accounts for at most one.
    """
    row_count = len(dataset.labels)
    numbers = np.zeros(row_count, np.int64)
    batches = list(_iter_batches(store))
    if not batches:
        return numbers
    is_new = ~dataset.in_validation_file
    previous_rows = store.load_rows()
    if previous_rows is not None:
        indices = pd.Index(previous_rows["identity"]).get_indexer(pd.Index(dataset.identities))
        is_new &= indices < 0
        if "selection" in previous_rows:
            numbers = np.where(indices < 0, 0, previous_rows["selection"].to_numpy()[indices])
    hashes = _hash_cells(dataset.columns)
    for selection, batch in batches:
        names = [name for name in hashes if name in batch]
        if not names:
            continue
        keys = sum_hashes((hashes[name] for name in names), row_count)
        batch_keys = sum_hashes((batch[name].to_numpy() for name in names), len(batch))
        # Where equal rows are common, the last ones in the file are taken to be the selected ones.
        candidates = np.flatnonzero(is_new & (numbers == 0) & pd.Index(keys).isin(batch_keys))[::-1]
        candidate_keys = keys[candidates]
        existing_counts = batch[_EXISTING_COUNT_COLUMN].groupby(batch_keys).max()
        added_counts = _count_matches(candidate_keys, keys) - existing_counts[candidate_keys]
        quotas = np.minimum(_count_matches(candidate_keys, batch_keys), added_counts.to_numpy())
        quotas -= _count_matches(candidate_keys, keys[numbers == selection.number])
        ranks = pd.Series(candidate_keys).groupby(candidate_keys).cumcount().to_numpy()
        numbers[candidates[ranks < quotas]] = selection.number
    return numbers


def remove_batch_artifacts(
    table: pd.DataFrame, previous_row_count: int, summary: DataSummary, settings: DataSettings
) -> pd.DataFrame:
    """Undo what appending a batch file as it is adds to the study's `table`.

    A new column that is empty in as many rows as the study had, such as `row`, came with the batch
    and is dropped unless `settings` names it. A string that was escaped for spreadsheets gets its
    usual spelling back.
    """
    input_names = [name for names in summary.columns_by_type.values() for name in names]
    named = [settings.label, settings.group, settings.time, settings.by]
    named += [*settings.keep, *settings.drop, *settings.categorical, *settings.text]
    known_names = set(map(normalize_name, [*input_names, *filter(None, named)]))
    batch_columns = [
        name
        for name, values in table.items()
        if normalize_name(name) not in known_names and values.isna().sum() >= previous_row_count
    ]
    if batch_columns:
        logger.info("Ignoring %s, which only the appended rows have.", format_names(batch_columns))
    table = table.drop(columns=batch_columns)
    for name, values in table.items():
        if values.dtype == "str" and values.str.contains("'", regex=False).any():
            originals = pd.Series(values.dropna().unique())
            escaped = originals.map(escape_formula)
            spellings = originals.set_axis(escaped)[(escaped != originals).to_numpy()]
            spellings = spellings[~spellings.index.duplicated()]
            table[name] = spellings.reindex(values).set_axis(values.index).fillna(values)
    return table


def _iter_batches(store: StudyStore) -> Iterator[tuple[Selection, pd.DataFrame]]:
    """Yield each batch with the cell hashes of its selected rows, oldest first."""
    paths = store.root_files.path.glob(f"{_DIRECTORY_NAME}/*.parquet")
    numbered_paths = {int(path.stem): path for path in paths if path.stem.isdecimal()}
    for number in sorted(numbered_paths):
        yield _read_batch(numbered_paths[number])


def _read_batch(path: Path) -> tuple[Selection, pd.DataFrame]:
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            table = file.read()
        selection = Selection.model_validate_json(table.schema.metadata[_METADATA_KEY])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise StudyStateError(
            f"Cannot read the selected batch {path}: {error}. Restore it, or delete it if its rows "
            "were never appended."
        ) from None
    return selection, table.to_pandas()


def _hash_cells(columns: Mapping[str, Column]) -> dict[str, HashArray]:
    """Hash each of `columns`, under a name that includes its type."""
    return {
        f"{column.type}:{normalize_name(name)}": hash_column(_normalize_column(column))
        for name, column in columns.items()
    }


def _normalize_column(column: Column) -> Column:
    """Remove what a spreadsheet changes: trailing digits, letter case and formula escapes."""
    if column.numbers is not None:
        with np.errstate(over="ignore"):
            mantissas, exponents = np.frexp(column.numbers.astype(np.float32).astype(np.float64))
        rounded = np.rint(np.ldexp(mantissas, _MATCHED_MANTISSA_BITS))
        return replace(column, numbers=np.ldexp(rounded, exponents - _MATCHED_MANTISSA_BITS))
    if column.type in (ColumnType.CATEGORICAL, ColumnType.TEXT):
        text = column.values.astype("str").str.lower().str.replace(r"['\s]|\.0$", "", regex=True)
        return replace(column, values=text)
    return column


def _count_matches(keys: HashArray, others: HashArray) -> NDArray[np.int64]:
    """Return how often each of `keys` occurs in `others`."""
    counts = pd.Series(others).value_counts().reindex(keys, fill_value=0)
    return np.asarray(counts, np.int64)
