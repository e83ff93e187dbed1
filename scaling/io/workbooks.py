"""Reader of Excel and OpenDocument workbooks."""

import datetime
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd
import python_calamine as calamine

from scaling.core.errors import AmbiguousInputError, FileFormatError
from scaling.core.resources import require_memory
from scaling.core.text import format_names, normalize_name
from scaling.io.header import Row, find_header, sample_rows

_MEMORY_PER_BYTE = 30
_MEMORY_PER_CELL = 100
# A sheet with this many times the cells of every other sheet is the data, and those are notes.
_MIN_SIZE_RATIO = 5
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

type _MergedRange = tuple[tuple[int, int], tuple[int, int]]
"""The (row, column) of the first and of the last cell, from 0."""


def read_sheet(path: Path, sheet_name: str | None = None) -> pd.DataFrame:
    """Return the cells below the header of a sheet, indexed by row number.

    Without `sheet_name`, the largest visible sheet is read.

    Raises:
        AmbiguousInputError: Several sheets hold tables, and `sheet_name` is None.
        FileFormatError: There is no sheet `sheet_name`.
    """
    require_memory(path.stat().st_size * _MEMORY_PER_BYTE, f"Reading {path}")
    try:
        with calamine.CalamineWorkbook.from_path(path) as book:
            names = _select_sheets(book, path, sheet_name)
            tables = {name: _read_table(book, name, path) for name in names}
    except (calamine.CalamineError, ElementTree.ParseError) as error:
        raise OSError(error) from None
    largest, *others = sorted(tables.values(), key=lambda table: -table.size)
    for other in others:
        is_comparable = other.shape[1] > 1 and _MIN_SIZE_RATIO * other.size > largest.size
        if other.size and (is_comparable or list(other) == list(largest)):
            names = [name for name, table in tables.items() if table.size]
            raise AmbiguousInputError(
                f"{path} has tables on the sheets {format_names(names)}. Name one, as in "
                f"'{path}#{names[0]}', or save it as a separate file."
            )
    return largest


def _select_sheets(book: calamine.CalamineWorkbook, path: Path, name: str | None) -> list[str]:
    sheets = [
        sheet for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet
    ]
    if name is None:
        selected = [sheet for sheet in sheets if sheet.visible == calamine.SheetVisibleEnum.Visible]
    else:
        selected = [sheet for sheet in sheets if normalize_name(sheet.name) == normalize_name(name)]
    if not selected:
        available = format_names(sheet.name for sheet in sheets)
        raise FileFormatError(f"{path} has no sheet {name!r}. Name one of {available} after a #.")
    return [sheet.name for sheet in selected]


def _read_table(book: calamine.CalamineWorkbook, name: str, path: Path) -> pd.DataFrame:
    is_ods = path.suffix.lower() == ".ods"
    sheet = book.get_sheet_by_name(name, load_merged_cells=not is_ods)
    last_row, last_column = sheet.end or (0, 0)
    require_memory((last_row + 1) * (last_column + 1) * _MEMORY_PER_CELL, f"Reading {path}")
    grid = [list(map(_convert_cell, cells)) for cells in sheet.to_python(skip_empty_area=False)]
    merged_ranges = _read_ods_merged_ranges(path, name) if is_ods else sheet.merged_cell_ranges
    # A cell merged down one column, such as a model's name beside its runs, applies to each row.
    copies = [
        (top, row, left)
        for (top, left), (bottom, right) in merged_ranges or ()
        if left == right <= last_column
        for row in range(top + 1, min(bottom + 1, len(grid)))
    ]
    for top, row, column in copies:
        grid[row][column] = grid[top][column]
    rows = sample_rows(
        Row(["" if cell is None else str(cell).strip() for cell in cells], number, number)
        for number, cells in enumerate(grid, start=1)
    )
    if not rows:
        return pd.DataFrame()
    header = find_header(rows)
    for top, row, column in copies:
        if top < header.number:
            grid[row][column] = None
    row_numbers = range(header.number + 1, len(grid) + 1)
    return pd.DataFrame(grid[header.number :], row_numbers, header.cells, dtype=object)


def _convert_cell(cell: Any) -> Any:
    """Restore integers, which a workbook stores as floats, and give all dates a time."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) <= 2**53:
        return int(cell)
    if type(cell) is datetime.date:
        return datetime.datetime.combine(cell, datetime.time())
    return None if cell == "" else cell


def _read_ods_merged_ranges(path: Path, sheet_name: str) -> Iterator[_MergedRange]:
    """Yield the merged ranges of an OpenDocument sheet, which calamine does not report."""

    def get_count(element: ElementTree.Element, attribute: str) -> int:
        return int(element.get(f"{_ODS_TABLE}number-{attribute}", 1))

    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as content:
        is_selected = False
        row = 0
        for event, element in ElementTree.iterparse(content, ("start", "end")):
            if event == "start" and element.tag == f"{_ODS_TABLE}table":
                is_selected = element.get(f"{_ODS_TABLE}name") == sheet_name
                row = 0
            elif event == "end" and element.tag == f"{_ODS_TABLE}table-row":
                column = 0
                for cell in element if is_selected else ():
                    bottom = row + get_count(cell, "rows-spanned") - 1
                    if bottom > row:
                        right = column + get_count(cell, "columns-spanned") - 1
                        yield (row, column), (bottom, right)
                    column += get_count(cell, "columns-repeated")
                row += get_count(element, "rows-repeated")
                element.clear()
