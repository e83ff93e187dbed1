"""Parser of text columns of dates."""

import numpy as np
import pandas as pd

from scaling.core.errors import AmbiguousInputError, DataValueError
from scaling.core.text import format_names
from scaling.io.columns import MISSING_PATTERN

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_YEAR = r"(\d{4}|\d{2})"
_TIME = r"(,?[ t]\d{1,2}:\d{2}(:\d{2}(\.\d+)?)?( ?[ap]m)?( ?(z|utc|gmt|[-+]\d{2}(:?\d{2})?))?)?"
_IN_DIGITS = r"(\d{1,2})[-/.](\d{1,2})[-/.]"
_IN_WORDS = rf"(?:[a-z]{{3,9}}, )?(?:{_DAY}[-. ]+{_MONTH}|{_MONTH} {_DAY}),?[- ]"
_YEAR_FIRST = r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}"
_YEAR_LAST = rf"^{_IN_DIGITS}{_YEAR}\b"
_SHORT_YEAR = rf"(?i)^(?P<day>{_IN_DIGITS}|{_IN_WORDS})(?P<year>\d\d)(?P<time>$|\D.*)"
_MAX_SHORT_YEAR = 2049

DATE_PATTERN = rf"(?i)^({_YEAR_FIRST}|({_IN_DIGITS}|{_IN_WORDS}){_YEAR}){_TIME}$"


def parse_dates(column: pd.Series) -> pd.Series:
    """Parse a text column into timestamps in UTC, with NaT for missing cells.

    Raises:
        DataValueError: A cell is neither a date nor missing.
        AmbiguousInputError: No cell shows whether the day or the month comes first.
    """
    text = column.mask(column.str.match(MISSING_PATTERN))
    codes, distinct = text.factorize()
    strings = pd.Series(distinct)
    if strings.str.match(_YEAR_LAST).any():
        month_first = r"\2/\1/\3" if _is_day_first(text) else r"\1/\2/\3"
        strings = strings.str.replace(_YEAR_LAST, month_first, regex=True)
    strings = _expand_short_years(strings.where(strings.str.match(DATE_PATTERN)))
    dates = pd.Series(pd.NaT, index=strings.index, dtype="datetime64[us, UTC]")
    # The fixed formats are fast paths: "mixed" parses them too, one cell at a time.
    for date_format in ("ISO8601", "%m/%d/%Y %H:%M", "%m/%d/%Y %H:%M:%S", "mixed"):
        parsed = pd.to_datetime(
            strings[dates.isna()], format=date_format, errors="coerce", utc=True
        )
        dates = dates.fillna(parsed.dt.as_unit("us"))
    result = pd.Series(dates.array.take(codes, allow_fill=True), index=column.index)
    invalid = text[result.isna() & text.notna()]
    if len(invalid):
        raise DataValueError(
            f"Column {column.name!r} holds dates, but row {invalid.index[0]} has "
            f"{format_names(invalid.iloc[:1])}. Write it as year-month-day or empty the cell, "
            "mark the column as categorical, or drop it."
        )
    return result


def _expand_short_years(strings: pd.Series) -> pd.Series:
    """Expand two-digit years so that their range is shortest and ends in 1950 to 2049."""
    parts = strings[strings.str.match(_SHORT_YEAR)].str.extract(_SHORT_YEAR)
    if parts.empty:
        return strings
    years = parts["year"].astype(int)
    distinct_years = np.unique(years)
    gaps = np.diff(distinct_years, append=distinct_years[0] + 100)
    last_year = _MAX_SHORT_YEAR - (_MAX_SHORT_YEAR - distinct_years[gaps.argmax()]) % 100
    full_years = last_year - (last_year - years) % 100
    expanded: pd.Series = parts["day"] + full_years.astype("str") + parts["time"]
    return expanded.combine_first(strings)


def _is_day_first(text: pd.Series) -> bool:
    dates = text[text.str.match(_YEAR_LAST)]
    has_day_first = dates.str.match(r"(1[3-9]|[23]\d)\D").any()
    has_month_first = dates.str.match(r"\d+\D(1[3-9]|[23]\d)\D").any()
    if not has_month_first and (has_day_first or dates.str.match(r"\d+\.").all()):
        return True
    if has_month_first and not has_day_first:
        return False
    raise AmbiguousInputError(
        f"Row {dates.index[0]} has {dates.iloc[0]!r} in column {text.name!r}, whose dates do not "
        "show whether the day or the month comes first. Write them as year-month-day."
    )
