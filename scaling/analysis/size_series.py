"""A law's measured and forecast values as series over the training size."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from scaling.core.types import FloatArray
from scaling.laws import DEFAULT_SCALE_FACTOR, MAX_REACH, Law
from scaling.study.grid import compute_nominal_shares

_ROUND_MANTISSAS = (1, 1.2, 1.5, 2, 2.5, 3, 3.5, 4, 5, 6, 7, 8, 9)
_MIN_SERIES_LENGTH = 3


@dataclass(frozen=True, eq=False)
class SizeSeries:
    """Measured cells that share a class ratio and a model size.

    Attributes:
        cells: Rows of `Law.observed`, with the training size in `n`.
        distance: A sort key that is smallest for the largest model at the current class ratio.
    """

    cells: pd.DataFrame
    positive_share: float | None
    parameter_count: float | None
    distance: tuple[float, float]


def get_observed_sizes(law: Law) -> pd.Series[float]:
    """Return the training size of each cell that `law` was fitted to."""
    cells = law.observed
    return cells["n_pos"] + cells["n_neg"] if law.by_class else cells["n"]


def group_size_series(law: Law) -> list[SizeSeries]:
    """Group the cells of `law` by model size and class ratio.

    A class ratio with under three sizes, or at most half as many as the longest series, is omitted.
    If no series remains, all cells form one.
    """
    cells = law.observed.assign(n=get_observed_sizes(law)).sort_values("n", ascending=False)
    owned_share = _get_owned_share(law) if law.by_class else 0.5
    shares = [owned_share] * len(cells)
    if law.by_class and law.diagnosis.mix_varied:
        shares = list(compute_nominal_shares(cells["n_pos"] / cells["n"], cells["n"]))
    parameter_counts = cells.get("parameters", pd.Series(0.0, cells.index))

    groups = []
    for parameter_count, share in sorted(set(zip(parameter_counts, shares, strict=True))):
        members = cells[(parameter_counts == parameter_count) & np.equal(shares, share)]
        if len(members) >= _MIN_SERIES_LENGTH:
            distance = -parameter_count, abs(share - owned_share)
            positive_share = share if law.by_class else None
            groups.append(SizeSeries(members, positive_share, parameter_count or None, distance))
    max_length = max((len(series.cells) for series in groups), default=0)
    groups = [
        series for series in groups if series.parameter_count or len(series.cells) > max_length / 2
    ]
    return groups or [SizeSeries(cells, None, None, (0, 0))]


def predict_at_sizes(
    law: Law,
    row_counts: FloatArray,
    positive_share: float | None = None,
    parameter_count: float | None = None,
) -> pd.DataFrame:
    """Forecast one run at each of `row_counts` (column `n`), by default at the current ratio."""
    counts: dict[str, Any] = {"n": row_counts}
    if law.by_class:
        share = positive_share or _get_owned_share(law)
        counts = {"n_pos": row_counts * share, "n_neg": row_counts * (1 - share)}
    return law.predict(**counts, parameters=parameter_count, one_run=True).assign(n=row_counts)


def predict_added_rows(law: Law) -> pd.DataFrame:
    """Forecast for 0 and for round numbers of added rows (`add`), to the extrapolation limit."""
    owned_count = law.owned.n
    max_size = max(MAX_REACH * law.log.runs["n"].max(), DEFAULT_SCALE_FACTOR * owned_count)
    round_counts = np.outer(10.0 ** np.arange(16), _ROUND_MANTISSAS).round().ravel()
    is_in_range = (round_counts >= owned_count / 10) & (round_counts <= max_size - owned_count)
    headline_counts = [0, owned_count, (DEFAULT_SCALE_FACTOR - 1) * owned_count]
    added_counts = np.unique(np.r_[headline_counts, round_counts[is_in_range]]).astype(int)
    return predict_at_sizes(law, owned_count + added_counts).assign(add=added_counts)


def _get_owned_share(law: Law) -> float:
    return (law.owned.n_pos or 0) / law.owned.n
