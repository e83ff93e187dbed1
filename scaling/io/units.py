"""Extraction of the numbers from amounts such as `USD 1,200.50`, `12.5 kg` and `<0.5`."""

import pandas as pd
import pyarrow.compute as pc

from scaling.core.errors import DataValueError
from scaling.io.columns import MISSING_PATTERN, to_arrow_text

_CURRENCY = (
    r"[a-z]{0,2}[$€£¥₹₩₽]|usd|eur|gbp|jpy|cny|rmb|inr|chf|cad|aud|nzd|hkd|sgd|sek|nok|dkk|pln|czk"
    r"|huf|brl|mxn|zar|krw|rub|aed|ngn|idr|rs\.?|kr\.?"
)
# Any other letter directly after a number makes a code, such as the seat 12A.
_ATTACHED_UNIT = r"[kmµc]?[gmls]|lbs?|oz|ft|in|mi|min|hr?s?|yrs?|[kmgt]b|[km]?[wv]|k|°[cf]?|%"
_SPACED_UNIT = r"[ \x{a0}](?:[\pL°%€£$][\pL/°²³.]{0,11}|[\pL/]*m[23])"
_AMOUNT = (
    rf"(?i)^(?P<bound>[<>≤≥~]=?)?\s?(?P<sign>[-−+]?)(?P<currency>{_CURRENCY})?\s?"
    r"(?P<number>[-−+]?\.?\d(?:[\d.,'’ \x{a0}\x{202f}]*\d)?)(?P<plus>\+?)"
    rf"(?P<unit>{_ATTACHED_UNIT}|{_CURRENCY}|{_SPACED_UNIT})?$"
)
_MAX_ORDINAL_LEVELS = 20
# A column with more distinct suffixes holds other text, such as addresses.
_MAX_UNIT_COUNT = 5
_SAMPLE_SIZE = 200


def strip_units(column: pd.Series) -> pd.Series:
    """Remove the unit from a text column of amounts, and the `<` from a bound such as `<0.5`.

    Other text is returned unchanged, as is an ordinal scale with a bound or several units
    (1, 2, `3+`).

    Raises:
        DataValueError: The amounts have different units.
    """
    sample = column.iloc[:: max(1, len(column) // _SAMPLE_SIZE)].dropna()
    if sample.str.match(_AMOUNT).sum() < len(sample) / 10 or column.isna().all():
        return column
    codes, distinct = column.mask(column.str.match(MISSING_PATTERN)).factorize()
    matches = pc.extract_regex(to_arrow_text(pd.Series(distinct)), _AMOUNT).combine_chunks()
    fields = zip(matches.type, matches.flatten(), strict=True)
    parts = pd.DataFrame({field.name: cells.to_pandas() for field, cells in fields})
    units = _normalize_units(parts["currency"] + parts["unit"].str.strip())
    row_units = pd.Series(units.array.take(codes, allow_fill=True), column.index)[codes >= 0]
    shares = row_units.value_counts() / len(row_units)
    has_bound = (parts["bound"] + parts["plus"]).str.len().any()
    is_ordinal = len(distinct) <= _MAX_ORDINAL_LEVELS and (has_bound or len(shares) > 1)
    if shares.sum() < 0.5 or len(shares) > _MAX_UNIT_COUNT or is_ordinal:
        return column
    if len(shares) > 1:
        first, second = (int(row_units.eq(unit).to_numpy().argmax()) for unit in shares.index[:2])
        cells = column[codes >= 0]
        raise DataValueError(
            f"Column {column.name!r} mixes units: row {cells.index[first]} has "
            f"{cells.iloc[first]!r} and row {cells.index[second]} has {cells.iloc[second]!r}. "
            "Convert all to one unit, mark the column as categorical, or drop it."
        )
    percent_sign = "%" if shares.index[0] == "%" else ""
    numbers = (parts["sign"] + parts["number"] + percent_sign).fillna(pd.Series(distinct))
    return pd.Series(numbers.array.take(codes, allow_fill=True), column.index, "str", column.name)


def _normalize_units(units: pd.Series) -> pd.Series:
    """Ignore plurals, and ignore case except where it changes the unit (mW, MW; Mb, MB)."""
    is_case_sensitive = units.str.contains(r"^[mMpP]\pL?(?:$|/)|^[mM](?:Hz|Pa|Wh)|^\pL[bB]$")
    is_case_sensitive &= ~units.str.fullmatch("(?i)lb")
    return (
        units.str.lower()
        .str.replace(r"(\w{2,})s$", r"\1", regex=True)
        .mask(is_case_sensitive, units)
    )
