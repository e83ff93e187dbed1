"""Escaping, normalisation and plain-text tables for users' text."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from rich.cells import cell_len

# Control codes except the line feed, bidirectional overrides, and characters that XML forbids.
_CONTROL_CHARACTERS = re.compile(
    "[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_NUMBER_PREFIX = re.compile(r"\W*(\d|inf|$)")
_MAX_NAME_LENGTH = 60


def escape_control_characters(text: object) -> str:
    """Return `str(text)` with each control character as an escape sequence, such as `\\x1b`."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], str(text))


def clean_name(name: object) -> str:
    """Return `name` on one line, with whitespace collapsed and control characters escaped."""
    return escape_control_characters(" ".join(str(name).split()))


def normalize_name(name: object) -> str:
    """Return `name` cleaned, case-folded and in Unicode form NFKC, for comparison."""
    return clean_name(unicodedata.normalize("NFKC", str(name))).casefold()


def format_names(names: Iterable[object], limit: int = 30) -> str:
    """Return the first `limit` of `names`, quoted and comma-separated, for a message."""
    quoted = [repr(str(name)[:_MAX_NAME_LENGTH]) for name in names]
    remainder = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + remainder


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """Return the lines of an aligned table without its empty columns, or [] if it has no rows.

    Lines are never wrapped or truncated, because that could split a number.
    """
    cells = [
        [escape_control_characters(cell).replace("\n", " ") for cell in row]
        for row in (header, *rows)
    ]
    columns = [_pad_column(column) for column in zip(*cells, strict=True) if any(column[1:])]
    if not columns:
        return []
    header_line, *row_lines = ("  ".join(row) for row in zip(*columns, strict=True))
    return [line.rstrip() for line in (header_line, "-" * cell_len(header_line), *row_lines)]


def _pad_column(column: Sequence[str]) -> list[str]:
    """Pad the cells to one width: right-aligned if all below the header are numbers."""
    width = max(map(cell_len, column))
    paddings = [" " * (width - cell_len(cell)) for cell in column]
    if all(map(_NUMBER_PREFIX.match, column[1:])):
        return [padding + cell for padding, cell in zip(paddings, column, strict=True)]
    return [cell + padding for padding, cell in zip(paddings, column, strict=True)]
