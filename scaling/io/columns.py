"""Column lookup by name, and normalisation of text columns."""

import re

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from scaling.core.errors import AmbiguousInputError, ColumnNotFoundError
from scaling.core.text import format_names, normalize_name

MISSING_PATTERN = r"(?i)^(#?n/?a|n\.a\.|<na>|nan|nat|null|none|nil|missing|\\n|[-–—?.]|--|)$"
"""Matches the cells that mean "missing" in a column of numbers or dates."""

# One letter, or only repeated letters: "a", "Aa", "AAbb".
_SYMBOL = re.compile(r"(?i)[a-z]|(?:([a-z])\1++)++")
_MAX_SYMBOL_LENGTH = 12


def find_column(table: pd.DataFrame, name: str) -> str:
    """Return the column of `table` that matches `name`, ignoring case and `_` versus space.

    Raises:
        ColumnNotFoundError: No column matches.
        AmbiguousInputError: Several columns match, and none exactly.
    """
    if name in table.columns:
        return name
    key = _compute_column_key(name)
    matches = [column for column in table.columns if _compute_column_key(column) == key]
    if len(matches) > 1:
        raise AmbiguousInputError(
            f"{name!r} matches the columns {format_names(matches)}. Give the exact name."
        )
    if not matches:
        raise ColumnNotFoundError(
            f"There is no column {name!r}. The columns are {format_names(table.columns)}."
        )
    return matches[0]


def compute_category_keys(text: pd.Series) -> pd.Series:
    """Return a key for each string, equal for spellings of one category (`Gold`, `GOLD.`).

    A key depends on its own string alone. Case is significant in symbols (`AA`, `Aa`, `a`) and in
    mixed-case codes (`xQzT`, `mW`), which are their own keys.
    """
    codes, distinct = text.factorize()
    names = pd.Series(distinct, dtype="str")
    is_code = names.str.contains(r"^\S*[a-z][A-Z]\S*$") & names.str.contains(r"^[a-z]|\d")
    short_names = names[names.str.len() <= _MAX_SYMBOL_LENGTH]
    is_symbol = names.isin([name for name in short_names if _SYMBOL.fullmatch(name)])
    keys = names.str.normalize("NFKC").str.replace(r"\s+", " ", regex=True)
    keys = keys.str.removesuffix(".").str.lower().mask(is_code | is_symbol, names)
    return pd.Series(keys.array.take(codes, allow_fill=True), text.index, name=text.name)


def merge_spellings(text: pd.Series) -> pd.Series:
    """Replace each string by the most frequent one with the same category key.

    A column that does not have the dtype `str` is returned unchanged.
    """
    if text.dtype != "str":
        return text
    counts = text.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    names = counts.index.to_series()
    keys = compute_category_keys(names)
    if keys.is_unique:
        return text
    return text.map(names.groupby(keys).transform("first"))


def to_arrow_text(column: pd.Series | pd.Index) -> pa.ChunkedArray:
    """Return the values as Arrow strings, without a copy if they already are."""
    is_arrow_text = column.dtype == pd.ArrowDtype(pa.string())
    text = pa.array(column if is_arrow_text else column.astype("str"))
    return text if isinstance(text, pa.ChunkedArray) else pa.chunked_array([text])


def has_character(text: pa.ChunkedArray, characters: str) -> bool:
    """Return whether any string in `text` contains one of the ASCII `characters`."""
    for chunk in filter(len, text.chunks):
        # Searching the buffer is many times faster, but that of a slice includes other strings.
        buffer = chunk.buffers()[2].to_pybytes()
        for character in characters:
            if ord(character) in buffer and pc.any(pc.match_substring(chunk, character)).as_py():
                return True
    return False


def trim_text(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Strip whitespace, normalise to NFC and make empty strings null. Copy only changed chunks."""
    chunks = []
    for chunk in text.chunks:
        trimmed = pc.utf8_normalize(pc.utf8_trim_whitespace(chunk), "NFC")
        is_empty = pc.equal(trimmed, "")
        if pc.any(is_empty).as_py():
            trimmed = pc.if_else(is_empty, None, trimmed)
        chunks.append(chunk if trimmed.equals(chunk) else trimmed)
    return pa.chunked_array(chunks, text.type)


def _compute_column_key(name: object) -> str:
    return normalize_name(str(name).replace("_", " "))
