"""Parsers of numbers in text: decimal commas, digit groups, currency signs and percentages."""

import re
from collections.abc import Collection
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from scaling.core.errors import AmbiguousInputError, DataValueError, ParameterError
from scaling.core.text import format_names
from scaling.core.types import BoolArray, FloatArray, IndexArray
from scaling.io.arrow import to_series
from scaling.io.columns import MISSING_PATTERN, find_column, has_character, to_arrow_text, trim_text

COUNT_PATTERN = r"\d+(?:[_.,]\d+)*[kKmMbBgGtT]?"
"""Matches a count inside a longer name, for `parse_count`."""
MAX_COUNT = 1e15

_SUFFIX_EXPONENTS = {"k": 3, "m": 6, "b": 9, "g": 9, "t": 12}
_BOOLEAN = "(?i)^(true|false)$"
_CURRENCY = "[$€£¥₹]"
_SPACE = "[ \u00a0\u202f]"
_GROUP_MARKS = {".": ",", ",": "."}
_DOTTED_THOUSANDS = r"[1-9]\d{0,2}\.\d{3}"
# Testing this many cells first rejects most columns without a scan of the rest.
_SAMPLE_SIZE = 100


def _build_number_pattern(decimal_mark: str) -> str:
    mark = re.escape(decimal_mark)
    group = f"([{_GROUP_MARKS[decimal_mark]}'’]|{_SPACE})"
    integer = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d){{1,3}}{group}\d{{3}})"
    digits = rf"({integer}({mark}\d*)?|{mark}\d+)"
    amount = f"({_CURRENCY}{_SPACE}?)?{digits}({_SPACE}?(%|{_CURRENCY}))?"
    signed = rf"[-+−]?({amount}|{digits}e[-+−]?\d+|inf|infinity)"
    return rf"(?i)^({signed}|\({amount}\)|{digits}-|{_CURRENCY}[-−]{digits})$"


_NUMBER_PATTERNS = {mark: _build_number_pattern(mark) for mark in ".,"}
_VALUE_PATTERN = "|".join([MISSING_PATTERN, _BOOLEAN, *_NUMBER_PATTERNS.values()])


class NumberMatches(NamedTuple):
    """The cells that are numbers in a column's most frequent format, and its decimal mark."""

    mask: BoolArray
    decimal_mark: str


def read_numbers(table: pd.DataFrame, name: str) -> NDArray[Any]:
    """Return the column `name` as an array. A numeric column keeps its dtype.

    Raises:
        DataValueError: A cell is missing or is not a number.
    """
    column = table[find_column(table, name)]
    if column.dtype.kind in "biuf":
        _reject_cells(column[column.isna()])
        return column.to_numpy(np.float64 if column.dtype.kind == "b" else None)
    text = to_arrow_text(column)
    matches = find_numbers(text)
    _reject_cells(column[~matches.mask])
    return np.asarray(_parse_numbers(text, matches.decimal_mark))


def parse_number(text: str) -> float:
    """Parse one number such as `0.85`, `85%`, `10k`, `1.5M` or `10_000`. Return NaN if invalid."""
    with suppress(ValueError):
        return float(text)
    digits = text.strip()
    exponent = 0
    if suffixed := re.fullmatch(r"(.*\d) ?([kmbgt])", digits, re.IGNORECASE):
        digits = suffixed[1]
        exponent = _SUFFIX_EXPONENTS[suffixed[2].lower()]
    cell = pa.chunked_array([[digits.replace("_", "'")]])
    matches = find_numbers(cell)
    if not matches.mask[0]:
        return np.nan
    value = Decimal(str(_parse_numbers(cell, matches.decimal_mark)[0].as_py()))
    return float(value.scaleb(exponent))


def parse_count(text: str) -> int:
    """Parse an integer in [0, MAX_COUNT] as `parse_number` does, except that `1.000` is 1000.

    Raises:
        ParameterError: `text` is not such an integer.
    """
    is_grouped = re.fullmatch(_DOTTED_THOUSANDS, text.strip())
    value = parse_number(text.replace(".", "") if is_grouped else text)
    if not (0 <= value <= MAX_COUNT and value.is_integer() and "%" not in text):
        raise ParameterError(
            f"A count must be an integer from 0 to {MAX_COUNT:.0e}, such as 2500, 10k or 1.5M, "
            f"got {format_names([text])}."
        )
    return int(value)


def parse_mixed_numbers(column: pd.Series, is_size: bool = False) -> FloatArray:
    """Parse a short column in which each cell may have its own format. Missing cells are NaN.

    If `is_size`, `2.000` is 2000, unless another cell is below 10, as relative sizes are.

    Raises:
        DataValueError: A cell is neither missing nor a number.
    """
    if column.dtype.kind in "iuf":
        return column.to_numpy(np.float64, na_value=np.nan)
    text = column.astype("str")
    codes, distinct = text.mask(text.str.match(MISSING_PATTERN)).factorize()
    values = np.array([parse_number(cell) for cell in distinct])
    if is_size:
        is_dotted = np.asarray(pd.Series(distinct).str.fullmatch(_DOTTED_THOUSANDS))
        if not (values[~is_dotted] < 10).any():
            values[is_dotted] = np.rint(1000 * values[is_dotted])
    row_values: FloatArray = np.append(values, np.nan)[codes]
    _reject_cells(column[np.isnan(row_values) & (codes >= 0)])
    return row_values


def parse_text_column(column: pd.Series) -> pd.Series:
    """Apply `parse_text_columns` to a single column."""
    name = str(column.name)
    return parse_text_columns({name: column})[name]


def parse_text_columns(columns: dict[str, pd.Series], delimiter: str = ",") -> dict[str, pd.Series]:
    """Convert each text column to numbers or booleans if all its cells are, or else trim it.

    Args:
        columns: The text columns of one table, by name.
        delimiter: The file's delimiter. With a comma, a point is always a decimal point unless
            the same column has decimal commas.

    Raises:
        AmbiguousInputError: A mark, as in `1,234`, may be decimal or may group thousands.
    """
    parsed: dict[str, pd.Series] = {}
    marks: dict[str, str] = {}
    for name, column in columns.items():
        values, marks[name] = _infer_values(to_arrow_text(column), delimiter)
        parsed[name] = to_series(values, column.index).rename(name)
    table_marks = {mark for mark in marks.values() if len(mark) == 1}
    for name, column in parsed.items():
        if len(marks[name]) > 1:
            mark = _choose_decimal_mark(column, table_marks, delimiter)
            values = _parse_numbers(to_arrow_text(column), mark)
            parsed[name] = to_series(values, column.index).rename(name)
    return parsed


def find_numbers(text: pa.ChunkedArray, weights: IndexArray | int = 1) -> NumberMatches:
    """Find the cells in the number format that has the largest sum of `weights`.

    A format is a decimal mark, with or without a percent sign.
    """
    is_percent = _match_cells(text, "%$")
    is_number = {mark: _match_cells(text, pattern) for mark, pattern in _NUMBER_PATTERNS.items()}
    candidates = (
        NumberMatches(mask & (is_percent == has_sign), mark)
        for mark, mask in is_number.items()
        for has_sign in (False, True)
    )
    return max(candidates, key=lambda matches: np.sum(matches.mask * weights))


def _infer_values(text: pa.ChunkedArray, delimiter: str) -> tuple[pa.ChunkedArray, str]:
    """Return the typed values and the decimal marks that fit. If both fit, values stay text."""
    if (values := _cast_numbers(text)) is not None:
        return _check_plain_numbers(text, values, delimiter)
    text = trim_text(text)
    if not _match_all(text[:_SAMPLE_SIZE], _VALUE_PATTERN):
        return text, ""
    present = pc.if_else(pc.match_substring_regex(text, MISSING_PATTERN), None, text)
    if text.null_count < present.null_count == len(text):
        return text, ""
    if (values := _cast_numbers(present)) is not None:
        return _check_plain_numbers(present, values, delimiter)
    if _match_all(present, _BOOLEAN):
        return pc.equal(pc.utf8_lower(present), "true"), ""
    allowed_marks = "." if delimiter == "," and not has_character(present, ",") else ".,"
    marks = "".join(mark for mark in allowed_marks if _match_all(present, _NUMBER_PATTERNS[mark]))
    if not marks or _has_mixed_units(present):
        return text, ""
    if not has_character(present, ".,"):
        return _parse_numbers(present, "."), ""
    return present if len(marks) > 1 else _parse_numbers(present, marks), marks


def _check_plain_numbers(
    text: pa.ChunkedArray, values: pa.ChunkedArray, delimiter: str
) -> tuple[pa.ChunkedArray, str]:
    """Return the result of `_infer_values` for `text`, which casts to `values`."""
    if values.type == pa.int64():
        return values, ""
    if _match_all(text, r"^-?\d+$"):
        return text, ""  # As floats, distinct keys beyond int64 would become equal.
    if not has_character(text, "."):
        return values, ""
    if delimiter != "," and _match_all(text, rf"^[-+]?(\d+|{_DOTTED_THOUSANDS})$"):
        return text, ".,"
    return values, "."


def _choose_decimal_mark(column: pd.Series, table_marks: Collection[str], delimiter: str) -> str:
    """Return the decimal mark of a `column` such as `1.234`, given those of the other columns."""
    if len(table_marks) == 1:
        return next(iter(table_marks))
    marked = column[column.str.contains("[.,]", na=False)]
    has_comma = marked.str.contains(",")
    if not (has_comma.any() or table_marks or delimiter == ";"):
        return "."
    # A writer that omits the decimals of 500 would not pad 1,200 with zeros.
    is_grouped = len(marked) < column.count() and marked.str.contains(r"0\D*$").any()
    if is_grouped and has_comma.nunique() == 1:
        return "." if has_comma.any() else ","
    raise AmbiguousInputError(
        f"Row {marked.index[0]} has {marked.iloc[0]!r} in column {column.name!r}, where the mark "
        "may be decimal or may group thousands. Save the file comma-separated, with decimal "
        "points and no thousands separators."
    )


def _parse_numbers(text: pa.ChunkedArray, decimal_mark: str) -> pa.ChunkedArray:
    """Convert cells that are known to match the number pattern of `decimal_mark`."""
    text = pc.replace_substring(text, _GROUP_MARKS[decimal_mark], "")
    text = pc.replace_substring(text, decimal_mark, ".")
    if (values := _cast_numbers(text)) is not None:
        return values
    text = pc.replace_substring_regex(text, f"['’+)]|{_SPACE}|{_CURRENCY}", "")
    text = pc.replace_substring_regex(text, "[(−]", "-")
    text = pc.replace_substring_regex(text, "^(.*)-$", r"-\1")
    # Shifting the exponent is exact, and dividing by 100 is not.
    return _cast_numbers(pc.replace_substring(text, "%", "e-2"))


def _cast_numbers(text: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Cast plain decimal literals to int64 or else float64. Return None if a cell is not one."""
    for number_type in (pa.int64(), pa.float64()):
        with suppress(pa.ArrowInvalid):
            text[:_SAMPLE_SIZE].cast(number_type)  # A failing cast is slow on a long column.
            values = text.cast(number_type)
            # Arrow's cast to integers also accepts hexadecimal literals.
            if number_type == pa.float64() or not has_character(text, "xX"):
                return values
    return None


def _has_mixed_units(text: pa.ChunkedArray) -> bool:
    is_percent = pc.ends_with(text, "%")
    currencies = pc.extract_regex(text, f"(?P<sign>{_CURRENCY})").flatten()[0]
    return any(pc.count_distinct(units).as_py() > 1 for units in (is_percent, currencies))


def _match_cells(text: pa.ChunkedArray, pattern: str) -> BoolArray:
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(False), dtype=bool)


def _match_all(text: pa.ChunkedArray, pattern: str) -> bool:
    return all(
        pc.all(pc.match_substring_regex(cells, pattern), min_count=0).as_py()
        for cells in (text[:_SAMPLE_SIZE], text)
    )


def _reject_cells(invalid: pd.Series) -> None:
    if len(invalid):
        value = "no value" if invalid.isna().iloc[0] else format_names(invalid.iloc[:1])
        raise DataValueError(
            f"Row {invalid.index[0]} has {value} in column {invalid.name!r}, which must be numeric "
            f"({len(invalid):,} invalid in all). Use the format of the other rows, or delete it."
        )
