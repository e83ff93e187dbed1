"""The one reader of data, scores and tables of metrics, from files and from frames."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Protocol, TypeGuard

import numpy as np
import pandas as pd
import pyarrow as pa

from scaling.core.errors import FileFormatError, InsufficientDataError, ParameterError
from scaling.core.text import clean_name
from scaling.core.types import BoolArray, IndexArray
from scaling.io import arrow, delimited, images, json_records, parquet, workbooks
from scaling.io.columns import to_arrow_text, trim_text
from scaling.io.numbers import parse_text_columns
from scaling.io.totals import has_total_row

_WORKBOOK_NAME = re.compile(r"(.*\.(?:xls[xmb]?|ods))(?:#(.+))?", re.IGNORECASE)
_UNSUPPORTED_SUFFIXES = {
    ".zip", ".xz", ".npy", ".npz", ".pkl", ".feather", ".arrow", ".h5", ".numbers",
}  # fmt: skip
_FORMAT_HINT = "Save it as CSV in UTF-8, as a workbook, as JSON Lines or as Parquet."


class ArrowFrame(Protocol):
    """A frame of Polars, PyArrow, DuckDB or any library with the Arrow stream interface."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


TableSource = str | os.PathLike[str] | pd.DataFrame | ArrowFrame


@dataclass(frozen=True, eq=False)
class RawTable:
    """The non-empty rows of a source, with each cell as it was typed or stored.

    Attributes:
        cells: Columns with unique names. The index is that of `read_table`.
        locate_rows: Returns `positions`, which may need a second pass over a file.
        delimiter: The delimiter, if the source is text that a person may have typed. None for a
            typed source, whose strings are never converted.
    """

    cells: pd.DataFrame
    locate_rows: Callable[[], IndexArray]
    delimiter: str | None = None

    @property
    def positions(self) -> IndexArray:
        """Each row's position from 0 in the table that pandas reads from the source."""
        return self.locate_rows()[: len(self.cells)]

    def parse_columns(self, text_columns: Collection[str] = ()) -> pd.DataFrame:
        """Return the table with typed columns. Strings in `text_columns` are only trimmed."""
        columns = {}
        untyped_columns = {}
        for name in self.cells.columns:
            column = self.cells[name]
            is_mixed = arrow.has_scalar_objects(column)
            if is_mixed:
                column = column.map(_format_scalar, na_action="ignore").astype("str")
            if _is_text(column) and (is_mixed or self.delimiter) and name not in text_columns:
                untyped_columns[name] = column
            else:
                columns[name] = _convert_typed_column(column)
        columns |= parse_text_columns(untyped_columns, self.delimiter or ",")
        table = pd.DataFrame({name: columns[name] for name in self.cells.columns}, copy=False)
        table.attrs = self.cells.attrs
        return table


def is_frame(source: object) -> TypeGuard[pd.DataFrame | ArrowFrame]:
    """Return whether `source` is a table in memory. A single column is not."""
    is_series = hasattr(source, "dtype") and not hasattr(source, "columns")
    is_column = is_series or isinstance(source, pa.ChunkedArray)
    return hasattr(source, "__arrow_c_stream__") and not is_column


def get_index_columns(table: pd.DataFrame) -> list[str]:
    """Return the columns of a table from `read_table` that its file marks as a pandas index."""
    return [clean_name(name) for name in table.attrs.get("index_columns", ())]


def read_table(source: TableSource, *, optional_header: bool = False) -> pd.DataFrame:
    """Read a file, a directory or a frame into typed columns with unique names.

    Empty rows are dropped. The index holds the number by which a message names each row: its row
    in a spreadsheet, its line in JSON Lines, its position from 1 in Parquet, or a DataFrame's own
    integer index. If `optional_header`, a delimited file may lack a header, and its columns are
    then named `column 1`, `column 2` and so on.

    Raises:
        FileFormatError: The source is missing, corrupt or in an unsupported format.
        InsufficientDataError: It has no rows.
        AmbiguousInputError: A decimal mark or the choice of a sheet is ambiguous.
        ResourceLimitError: It would not fit in memory.
    """
    table = read_raw_table(source, optional_header=optional_header).parse_columns()
    pa.default_memory_pool().release_unused()
    return table


def read_rows(source: TableSource) -> tuple[pd.DataFrame, IndexArray]:
    """Return `read_table(source)`, and each row's position from 0 in what pandas reads."""
    raw_table = read_raw_table(source)
    return raw_table.parse_columns(), raw_table.positions


def read_raw_table(source: TableSource, *, optional_header: bool = False) -> RawTable:
    """Read the rows and columns of `read_table`, without converting any text."""
    with _translate_errors(source):
        table = _read_source(source, optional_header)
    if table.cells.empty:
        raise InsufficientDataError("The table has no rows of data.")
    if table.delimiter and has_total_row(table.cells, table.delimiter):
        return replace(table, cells=table.cells.iloc[:-1])
    return table


def read_batches(source: TableSource, batch_row_count: int = 65_536) -> Iterator[RawTable]:
    """Yield the rows of `source` in order, in non-empty batches of at most `batch_row_count`.

    Delimited text and Parquet are streamed in bounded memory, and a row of totals is then kept.
    Other sources are read whole. Errors are those of `read_table`.
    """
    with _translate_errors(source):
        for block in _read_blocks(source, batch_row_count):
            positions = block.positions
            for start in range(0, len(positions), batch_row_count):
                rows = slice(start, start + batch_row_count)
                yield RawTable(block.cells.iloc[rows], positions[rows].copy, block.delimiter)


@contextmanager
def _translate_errors(source: TableSource) -> Iterator[None]:
    name = source if isinstance(source, str | os.PathLike) else "the frame"
    try:
        yield
    except FileNotFoundError:
        raise FileFormatError(f"There is no file or directory {name}.") from None
    except UnicodeDecodeError:
        raise FileFormatError(f"{name} is not UTF-8 text. {_FORMAT_HINT}") from None
    except (OSError, pa.ArrowException) as error:
        hint = "Cast or drop that column." if is_frame(source) else _FORMAT_HINT
        raise FileFormatError(f"Cannot read {name} ({error}). {hint}") from None


def _read_source(source: TableSource, optional_header: bool) -> RawTable:
    if isinstance(source, pd.DataFrame):
        is_numbered = pd.api.types.is_integer_dtype(source.index) and source.index.is_unique
        return _build_raw_table(source if is_numbered else source.reset_index(drop=True))
    if is_frame(source):
        return _build_raw_table(arrow.to_frame(pa.table(source)))
    if not isinstance(source, str | os.PathLike):
        raise ParameterError(f"A table must be a path or a DataFrame, got {type(source).__name__}.")
    path = Path(source).expanduser()
    if files := _list_parquet_files(path):
        return _build_raw_table(parquet.read_parquet(path, files))
    if path.is_dir():
        return _build_raw_table(images.list_labelled_images(path))
    if match := _WORKBOOK_NAME.fullmatch(path.name):
        sheet = workbooks.read_sheet(path.with_name(match[1]), match[2])
        return _build_raw_table(sheet, delimiter=",")
    if not _is_delimited(path):
        return _build_raw_table(json_records.read_json(path))
    file = delimited.detect_layout(path, optional_header)
    table = _build_raw_table(file.read_cells(), file.delimiter)
    return replace(table, locate_rows=partial(file.compute_positions, table.cells.index))


def _read_blocks(source: TableSource, batch_row_count: int) -> Iterator[RawTable]:
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    if path and (files := _list_parquet_files(path)):
        for frame in parquet.read_parquet_batches(path, files, batch_row_count):
            table = _build_raw_table(frame)
            yield replace(table, locate_rows=(table.cells.index.to_numpy() - 1).copy)
    elif path and _is_delimited(path):
        file = delimited.detect_layout(path)
        row_count = 0
        for frame in file.read_blocks():
            table = _build_raw_table(frame, file.delimiter, keep_empty_columns=True)
            locate_rows = partial(file.compute_positions, table.cells.index, row_count)
            yield replace(table, locate_rows=locate_rows)
            row_count += len(table.cells)
    else:
        yield read_raw_table(source)


def _list_parquet_files(path: Path) -> list[Path]:
    return [] if images.is_image_directory(path) else parquet.list_files(path)


def _is_delimited(path: Path) -> bool:
    """Return whether `path`, which is not Parquet, is delimited text. Reject what is unreadable."""
    if path.is_dir() or _WORKBOOK_NAME.fullmatch(path.name):
        return False
    is_compressed = path.suffix.lower() in delimited.COMPRESSIONS
    suffix = Path(path.stem if is_compressed else path).suffix.lower()
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise FileFormatError(f"Cannot read {suffix} files such as {path}. {_FORMAT_HINT}")
    if path.exists() and not path.is_file():
        raise FileFormatError(f"{path} is a pipe or a device. Save the table as a regular file.")
    return suffix not in json_records.SUFFIXES


def _build_raw_table(
    frame: pd.DataFrame, delimiter: str | None = None, keep_empty_columns: bool = False
) -> RawTable:
    """Name the columns uniquely, and drop empty rows and empty columns that have no name."""
    columns: dict[str, pd.Series] = {}
    is_filled = np.zeros(len(frame), dtype=bool)
    for number, (label, column) in enumerate(frame.items(), start=1):
        column = arrow.normalize_type(column)
        header = clean_name(label)
        if header or keep_empty_columns or not _find_blank_cells(column).all():
            name = header or f"column {number}"
            columns[f"{name} (column {number})" if name in columns else name] = column
        if not is_filled.all():
            unfilled_cells = column[~is_filled] if is_filled.any() else column
            is_filled[~is_filled] = ~_find_blank_cells(unfilled_cells)
    cells = pd.DataFrame(columns, frame.index, copy=False)
    if "index_columns" in frame.attrs:
        cells.attrs["index_columns"] = frame.attrs["index_columns"]
    cells = cells if is_filled.all() else cells[is_filled]
    return RawTable(cells, partial(np.flatnonzero, is_filled), delimiter)


def _convert_typed_column(column: pd.Series) -> pd.Series:
    """Convert Arrow types to pandas' own, and trim strings and the names of categories."""
    if _is_text(column):
        return arrow.to_series(trim_text(to_arrow_text(column)), column.index)
    if isinstance(column.dtype, pd.ArrowDtype):
        column = arrow.to_series(pa.chunked_array(pa.array(column)), column.index)
    if column.dtype == "category" and pd.api.types.is_string_dtype(column.cat.categories):
        codes, names = pd.factorize(column)
        trimmed_names = arrow.to_series(trim_text(to_arrow_text(names)), pd.RangeIndex(len(names)))
        return pd.Series(pd.Categorical(trimmed_names).take(codes, allow_fill=True), column.index)
    return column


def _format_scalar(value: object) -> str:
    """Format a value of a mixed column so that a float's point cannot be read as a group mark."""
    text = str(value)
    return f"{text}0" if isinstance(value, float) and text[-4:-3] == "." else text


def _find_blank_cells(column: pd.Series) -> BoolArray:
    if _is_text(column) or arrow.has_scalar_objects(column):
        return np.asarray(trim_text(to_arrow_text(column)).is_null())
    return column.isna().to_numpy()


def _is_text(column: pd.Series) -> bool:
    return column.dtype != object and pd.api.types.is_string_dtype(column.dtype)
