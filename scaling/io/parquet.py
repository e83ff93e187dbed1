"""Reader of Parquet files and of directories of them."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from scaling.core.errors import FileFormatError
from scaling.core.resources import require_memory
from scaling.io.arrow import to_frame

SUFFIXES = (".parquet", ".pq")

# These formats keep superseded files beside the current ones, so their files are not the table.
_TRANSACTION_LOGS = {
    "Delta Lake": "_delta_log",
    "Apache Iceberg": "metadata/*.metadata.json",
    "Apache Hudi": ".hoodie",
}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_BUFFER_BYTES = 1 << 20


def list_files(path: Path) -> list[Path]:
    """Return `path` if it is a file, or else the Parquet files under it, in pandas' order.

    Raises:
        FileFormatError: The directory is a table with a transaction log.
    """
    if not path.is_dir():
        return [path] if path.suffix.lower() in SUFFIXES else []
    for format_name, pattern in _TRANSACTION_LOGS.items():
        if any(path.glob(pattern)):
            raise FileFormatError(
                f"{path} is a {format_name} table, whose files include deleted and outdated rows. "
                "Read it with that format's library, and pass the DataFrame or save it as Parquet."
            )
    files = (
        file
        for file in path.rglob("*", recurse_symlinks=True)
        if file.suffix.lower() in SUFFIXES
        and file.is_file()
        and not any(_is_metadata_name(name) for name in file.relative_to(path).parts)
    )
    return sorted(files, key=Path.as_posix)


def read_parquet(path: Path, files: list[Path]) -> pd.DataFrame:
    """Read `files`, which `list_files(path)` returned, into a frame indexed from 1."""
    require_memory(sum(map(_estimate_memory, files)), f"Reading {path}")
    partitions = _parse_partitions(path, files)
    tables = []
    for index, file in enumerate(files):
        with pq.ParquetFile(file) as reader:
            tables.append(_append_partition(reader.read(), partitions, index))
    frame = to_frame(_concatenate(tables))
    frame.index += 1
    return frame


def read_parquet_batches(
    path: Path, files: list[Path], batch_row_count: int
) -> Iterator[pd.DataFrame]:
    """Yield the rows of `read_parquet` in frames of at most `batch_row_count` rows."""
    partitions = _parse_partitions(path, files)
    empty_table = _concatenate([pq.read_schema(file).empty_table() for file in files])
    first_row = 1
    for index, file in enumerate(files):
        with pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False) as reader:
            for batch in reader.iter_batches(batch_row_count):
                table = _append_partition(pa.table(batch), partitions, index)
                frame = to_frame(_concatenate([empty_table, table]))
                frame.index += first_row
                first_row += len(frame)
                yield frame


def _is_metadata_name(name: str) -> bool:
    return name.startswith((".", "_")) and "=" not in name


def _concatenate(tables: list[pa.Table]) -> pa.Table:
    if len(tables) == 1:
        return tables[0]
    return pa.concat_tables(tables, promote_options="permissive")


def _estimate_memory(file: Path) -> int:
    metadata = pq.read_metadata(file)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    uncompressed_bytes = sum(group.total_byte_size for group in groups)
    return int(2 * max(uncompressed_bytes, 8 * metadata.num_rows * metadata.num_columns))


def _parse_partitions(path: Path, files: list[Path]) -> dict[str, pa.Array]:
    """Return each file's value for each Hive partition key, such as `year` in `year=2024/`."""
    records = [
        dict(name.split("=", 1) for name in file.relative_to(path).parts[:-1] if "=" in name)
        for file in files
    ]
    partitions = {}
    for key in dict.fromkeys(key for record in records for key in record):
        names = (record.get(key, _NULL_PARTITION) for record in records)
        values = pa.array([None if name == _NULL_PARTITION else unquote(name) for name in names])
        with suppress(pa.ArrowInvalid):
            values = values.cast(pa.int64())
        partitions[unquote(key)] = values
    return partitions


def _append_partition(table: pa.Table, partitions: dict[str, pa.Array], index: int) -> pa.Table:
    """Append the partition values of file `index`, except those that the file stores itself."""
    for key, values in partitions.items():
        if key not in table.column_names:
            table = table.append_column(key, pa.repeat(values[index], len(table)))
    return table
