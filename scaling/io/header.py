"""Detection of the header row of a sheet or a text file, below any title."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, takewhile

from scaling.io.columns import MISSING_PATTERN

_NUMBER_PREFIX = re.compile(r"\W*\d")
_SAMPLE_ROW_COUNT = 200


@dataclass(frozen=True)
class Row:
    """A row's cells, its number in a spreadsheet, and the number of its last line of text."""

    cells: list[str]
    number: int
    last_line: int

    @cached_property
    def filled_columns(self) -> set[int]:
        return {index for index, cell in enumerate(self.cells) if cell}

    @cached_property
    def numeric_columns(self) -> set[int]:
        return {index for index, cell in enumerate(self.cells) if _NUMBER_PREFIX.match(cell)}

    @property
    def extent(self) -> int:
        """The number of cells, without trailing empty ones."""
        return max(self.filled_columns, default=-1) + 1


def sample_rows(rows: Iterable[Row]) -> list[Row]:
    """Return the first non-empty rows, enough to detect the layout."""
    return list(islice((row for row in rows if any(row.cells)), _SAMPLE_ROW_COUNT))


def find_modal_width(rows: list[Row]) -> int:
    """Return the most frequent cell count, the larger on a tie, or 0 if `rows` is empty."""
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def find_header(rows: list[Row]) -> Row:
    """Return the header among the non-empty `rows`.

    It is the first row that extends over half of the table. Only if that row has an empty cell or
    the wrong width, or a blank row follows, can a later row of names above the numbers replace it.
    """
    width = find_modal_width(rows)
    margin = min(min(row.filled_columns) for row in rows)
    extent = min(width, max(row.extent for row in rows))
    first, *others = (row for row in rows if row.extent > (margin + extent) / 2)
    blank_rows_above = {row.number: row.number - index for index, row in enumerate(rows, start=1)}

    def rank_as_header(row: Row) -> tuple[bool, int, int]:
        return len(row.cells) == width, len(row.filled_columns), blank_rows_above[row.number]

    body = [row for row in others if len(row.cells) == width]
    votes = Counter(index for row in body for index in row.numeric_columns)
    numeric_columns = {index for index, count in votes.items() if count > len(body) / 2}
    candidates = [
        row
        for row in takewhile(lambda row: not numeric_columns <= row.numeric_columns, body)
        if not row.numeric_columns
        and not any(re.match(MISSING_PATTERN, row.cells[index]) for index in numeric_columns)
    ]
    return max([first, *candidates], key=rank_as_header)
