"""Detection of a last row that holds the sums or the means of a sheet's columns."""

import math
import re
from decimal import Decimal

import numpy as np
import pandas as pd

from scaling.io.numbers import parse_text_columns

_TOTAL_LABEL = re.compile(r"(?i)((grand )?totals?|sum|average|mean):?")
_MAX_RELATIVE_ROUNDING = 0.05


def has_total_row(cells: pd.DataFrame, delimiter: str) -> bool:
    """Return whether the last row of `cells` is a label such as `Total`, then only aggregates.

    Each aggregate must equal the sum or the mean of its column above, to its displayed precision.
    """
    last_row = cells.iloc[-1].dropna().astype("str").str.strip()
    last_row = last_row[last_row != ""]
    if len(cells) < 3 or len(last_row) < 2 or not _TOTAL_LABEL.fullmatch(last_row.iloc[0]):
        return False
    if cells[last_row.index[0]].iloc[:-1].astype("str").eq(last_row.iloc[0]).any():
        return False
    columns = parse_text_columns({name: cells[name] for name in last_row.index[1:]}, delimiter)
    return all(map(_ends_with_aggregate, columns.values()))


def _ends_with_aggregate(column: pd.Series) -> bool:
    if column.dtype.kind not in "biuf":
        return False
    values = column.to_numpy(float, na_value=np.nan)
    total = float(values[-1])
    summands = values[:-1][~np.isnan(values[:-1])]
    if not (summands.size and math.isfinite(total)):
        return False
    exponent = min(int(Decimal(repr(total)).normalize().as_tuple().exponent), 0)
    tolerance = min(10.0**exponent / 2, _MAX_RELATIVE_ROUNDING * abs(total))
    return any(
        math.isclose(total, aggregate, rel_tol=1e-6, abs_tol=tolerance)
        for aggregate in (summands.sum(), summands.mean())
    )
