"""Writer of CSV files that are safe to open in a spreadsheet."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from scaling.io.images import is_image_column
from scaling.io.vectors import is_vector_column

# Where the list separator is a semicolon, a spreadsheet starts a new cell after each one.
_FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[-=+@＝＋－＠])")
_SIGNED_NUMBER = re.compile(r" *[-+]([0-9.,]+([eE][-+]?[0-9]+)?%?)? *")


def encode_csv(table: pd.DataFrame) -> bytes:
    """Return `table` as UTF-8 CSV without its index, with `escape_formula` applied to all text."""
    escaped = table.rename(columns=escape_formula)
    for index, (_, column) in enumerate(table.items()):
        if column.dtype.kind not in "biufmM":
            escaped.isetitem(index, column.astype(object).map(escape_formula).array)
    return escaped.to_csv(index=False, lineterminator="\r\n").encode()


def simplify_column(values: pd.Series) -> pd.Series:
    """Replace images by their paths, and arrays, whose text is truncated, by lists."""
    if is_image_column(values):
        paths = [image.get("path") if isinstance(image, dict) else image for image in values]
        texts = [str(path) if isinstance(path, str | Path) else "" for path in paths]
        return pd.Series(texts, values.index)
    if is_vector_column(values):
        cells = [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in values]
        return pd.Series(cells, values.index, dtype=object)
    return values


def escape_formula(value: object) -> object:
    """Prefix `'` to each part of a string that a spreadsheet would evaluate as a formula."""
    if not isinstance(value, str) or _SIGNED_NUMBER.fullmatch(value):
        return value
    return _FORMULA_START.sub(r"\1'", value)
