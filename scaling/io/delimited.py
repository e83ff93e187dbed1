"""Reader of CSV and other delimited text: layout detection, and splitting into text cells."""

import csv
import io
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from scaling.core.errors import FileFormatError, ResourceLimitError
from scaling.core.resources import require_memory
from scaling.core.types import IndexArray
from scaling.io.columns import has_character
from scaling.io.header import Row, find_header, find_modal_width, sample_rows

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
MAX_ROW_BYTES = 1 << 22

# On a tie the earlier delimiter is chosen, because it is rarer inside a cell.
_DELIMITERS = "\t;,|"
_SAMPLE_LINE_COUNT = 1000
_COMPRESSION_RATIO = 3
# Peak memory for each byte of text, and in addition for each cell's offset and parsed number.
_MEMORY_PER_BYTE = 1.3
_MEMORY_PER_CELL = 12


class UnclosedQuoteError(FileFormatError):
    """A quote opens a cell and is not closed, so the cell would include the following rows."""


@dataclass(frozen=True)
class DelimitedFile:
    """A delimited text file with its detected layout.

    Attributes:
        header: The column names, and the row and line at which they end (0 if there is no header).
        has_padding: Whether spaces align the cells or precede quotes, which Arrow cannot parse.
        is_quoted: Whether `"` quotes a cell, as opposed to being an ordinary character.
    """

    path: Path
    delimiter: str
    header: Row
    cells_per_byte: float
    has_padding: bool
    is_quoted: bool = True

    def read_cells(self) -> pd.DataFrame:
        """Return the cells below the header as text, indexed by spreadsheet row number."""
        memory_per_byte = _MEMORY_PER_BYTE + _MEMORY_PER_CELL * self.cells_per_byte
        require_memory(estimate_text_bytes(self.path) * memory_per_byte, f"Reading {self.path}")
        try:
            return pd.concat(self.read_blocks())
        except UnclosedQuoteError:
            if self.delimiter != "\t":
                raise
        return pd.concat(replace(self, is_quoted=False).read_blocks())

    def read_blocks(self) -> Iterator[pd.DataFrame]:
        """Yield the rows of `read_cells` in frames of about MAX_ROW_BYTES of text."""
        skipped_offsets: list[int] = []
        ragged_rows: list[pyarrow.csv.InvalidRow] = []

        def handle_invalid_row(row: pyarrow.csv.InvalidRow) -> str:
            if row.text.replace(self.delimiter, "").strip():
                ragged_rows.append(row)
                return "error"
            skipped_offsets.append(row.number - self.header.last_line - 1)
            return "skip"

        row_count = 0
        try:
            with self._open_unpadded() as stream:
                for batch in pyarrow.csv.open_csv(stream, *self._build_options(handle_invalid_row)):
                    if self.is_quoted and _has_line_breaks(batch) and self._unclosed_quote_line:
                        raise UnclosedQuoteError(
                            f"Line {self._unclosed_quote_line} of {self.path} has an unclosed "
                            'quote. Close it, and write a quote inside quoted text as "".'
                        )
                    offsets = np.arange(row_count, row_count + len(batch))
                    preceding_counts = np.array(skipped_offsets, np.intp)
                    preceding_counts -= np.arange(len(preceding_counts))
                    offsets += np.searchsorted(preceding_counts, offsets, side="right")
                    row_count += len(batch)
                    frame = batch.to_pandas(types_mapper=pd.ArrowDtype)
                    frame = frame.set_axis(self.header.cells, axis="columns")
                    yield frame.set_axis(offsets + self.header.number + 1)
        except pa.ArrowInvalid as error:
            if "straddl" in str(error):
                raise ResourceLimitError(
                    f"{self.path} has a row of over {MAX_ROW_BYTES >> 20} MB, or an unclosed "
                    "quote. Close the quote, or save the file as Parquet."
                ) from None
            if not ragged_rows:
                raise
            row = ragged_rows[0]
            raise FileFormatError(
                f"Row {row.number - self.header.last_line + self.header.number} of {self.path} has "
                f"{row.actual_columns} cells, expected {row.expected_columns}: {row.text[:80]!r}. "
                f"Fix or delete the row, and quote any cell that contains {self.delimiter!r}."
            ) from None

    def compute_positions(self, row_numbers: pd.Index, preceding_row_count: int = 0) -> IndexArray:
        """Return the position from 0 that pandas gives each of the non-empty rows `row_numbers`.

        pandas skips a blank line, and counts a row of empty cells. `preceding_row_count` is the
        number of non-empty rows above the first of `row_numbers`.
        """
        offsets: IndexArray = row_numbers.to_numpy() - self.header.number - 1
        if not len(offsets) or offsets[-1] < preceding_row_count + len(offsets):
            return offsets
        return offsets - np.searchsorted(self._blank_line_offsets, offsets)

    @cached_property
    def _blank_line_offsets(self) -> IndexArray:
        with open_text(self.path) as file:
            records = islice(csv.reader(file, delimiter=self.delimiter), self.header.number, None)
            is_blank = (len(cells) < 2 and not "".join(cells).strip() for cells in records)
            return np.flatnonzero(np.fromiter(is_blank, bool))

    @cached_property
    def _unclosed_quote_line(self) -> int | None:
        """The first line with a quote that spans lines and does not end at a cell's end."""
        with open_text(self.path) as file:
            reader = csv.reader(file, delimiter=self.delimiter, skipinitialspace=True, strict=True)
            while True:
                line_number = reader.line_num + 1
                try:
                    if next(reader, None) is None:
                        return None
                except csv.Error:
                    if reader.line_num > line_number:
                        return line_number

    def _build_options(self, handle_invalid_row: Any) -> tuple[Any, Any, Any]:
        names = [str(index) for index in range(len(self.header.cells))]
        read_options = pyarrow.csv.ReadOptions(
            column_names=names,
            skip_rows=self.header.last_line,
            use_threads=False,  # Only the serial reader reports the number of an invalid row.
            block_size=MAX_ROW_BYTES,
        )
        parse_options = pyarrow.csv.ParseOptions(
            delimiter=self.delimiter,
            quote_char='"' if self.is_quoted else False,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=handle_invalid_row,
        )
        convert_options = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        )
        return read_options, parse_options, convert_options

    @contextmanager
    def _open_unpadded(self) -> Iterator[pa.NativeFile]:
        if not (self.has_padding and self.is_quoted):
            yield open_bytes(self.path)
            return
        with tempfile.TemporaryDirectory() as directory, open_text(self.path) as source:
            copy_path = Path(directory, "unpadded.csv")
            with copy_path.open("w", encoding="utf-8", newline="") as copy:
                records = _create_reader(source, self.delimiter)
                csv.writer(copy, delimiter=self.delimiter).writerows(records)
            with open_bytes(copy_path) as stream:
                yield stream


def open_bytes(path: Path) -> pa.NativeFile:
    """Open a file, and decompress it according to its suffix."""
    return pa.input_stream(path, COMPRESSIONS.get(path.suffix.lower()))


def open_text(path: Path) -> io.TextIOWrapper:
    """Open a UTF-8 file, and decompress it according to its suffix."""
    return io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig", newline="")


def estimate_text_bytes(path: Path) -> int:
    """Return the approximate size of the file after decompression."""
    is_compressed = path.suffix.lower() in COMPRESSIONS
    return path.stat().st_size * (_COMPRESSION_RATIO if is_compressed else 1)


def detect_layout(path: Path, optional_header: bool = False) -> DelimitedFile:
    """Detect the delimiter and the header from the first lines of the file.

    If `optional_header`, a first row with numbers in the same columns as the last sampled row is
    data, and the columns have empty names.

    Raises:
        FileFormatError: The file has no rows of data.
    """
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
    with open_text(path) as file:
        lines = list(islice(file, _SAMPLE_LINE_COUNT))
    delimiter = _detect_delimiter(lines)
    rows = _split_lines(lines, delimiter)
    if not rows:
        raise FileFormatError(f"{path} is empty. It needs a header, and rows below it.")
    header = find_header(rows)
    width = find_modal_width(rows)
    is_data = header.numeric_columns and header.numeric_columns == rows[-1].numeric_columns
    if optional_header and is_data:
        header = Row([""] * width, header.number - 1, header.last_line - 1)
    elif header is rows[-1]:
        raise FileFormatError(f"{path} has no rows below its header.")
    # Trailing empty cells in the header or the rows are harmless. Any other mismatch would put
    # values under the wrong names, and `read_blocks` rejects it.
    if header.extent <= width and all(row.extent <= len(header.cells) for row in rows):
        header = replace(header, cells=(header.cells + [""] * width)[:width])
    cells_per_byte = width * len(rows) / sum(map(len, lines[: rows[-1].last_line]))
    has_padding = delimiter == " " or rows != _split_lines(lines, delimiter, skip_spaces=False)
    return DelimitedFile(path, delimiter, header, cells_per_byte, has_padding)


def _detect_delimiter(lines: list[str]) -> str:
    """Return the delimiter that gives the largest share of rows the same width, of 2 or more."""

    def compute_regularity(delimiter: str) -> float:
        rows = _split_lines(lines, delimiter)
        width = find_modal_width(rows)
        return sum(len(row.cells) == width for row in rows) / len(rows) if width > 1 else 0

    regularities = {delimiter: compute_regularity(delimiter) for delimiter in _DELIMITERS}
    if any(regularities.values()):
        return max(regularities, key=regularities.__getitem__)
    # A single column of phrases also contains spaces, so a space needs stronger evidence.
    rows = _split_lines(lines, " ")
    width = find_modal_width(rows)
    return " " if width > 1 and len(rows[0].cells) == width and rows[-1].numeric_columns else ","


def _create_reader(lines: Any, delimiter: str, skip_spaces: bool = True) -> Any:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=skip_spaces)


def _split_lines(lines: list[str], delimiter: str, skip_spaces: bool = True) -> list[Row]:
    reader = _create_reader(lines, delimiter, skip_spaces)
    return sample_rows(
        Row([cell.strip() for cell in cells], number, reader.line_num)
        for number, cells in enumerate(reader, start=1)
    )


def _has_line_breaks(batch: pa.RecordBatch) -> bool:
    return any(has_character(column, "\n") for column in pa.table(batch).columns)
