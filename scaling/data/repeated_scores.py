"""Find the column that marks repeated examples in a scores file, as from repeated k-fold runs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scaling.core.types import BoolArray, FloatArray
from scaling.data.duplicates import compute_label_agreement
from scaling.data.group_candidates import CONSTANT_LABEL_AGREEMENT, MIN_GROUP_COUNT
from scaling.data.row_similarity import pair_equal_values
from scaling.data.split_measurement import MIN_Z_SCORE, compute_auc

_MIN_VARIANCE_RATIO = 1.5
_MIN_CORRELATION = 0.1
_MAX_SAMPLE_SIZE = 100_000


@dataclass(frozen=True)
class RepeatedUnit:
    """A column whose equal values mark rows with correlated errors.

    Attributes:
        column: Its name.
        value_count: The number of its distinct values.
        variance_ratio: The AUC's variance with those rows as clusters, over that without.
        has_constant_label: Whether those rows share their label, and so are certainly one example.
    """

    column: str
    value_count: int
    variance_ratio: float
    has_constant_label: bool


def find_repeated_unit(
    table: pd.DataFrame, labels: BoolArray, scores: NDArray[np.number]
) -> RepeatedUnit | None:
    """Return the column of `table` that most widens the AUC's interval as a cluster, if any does.

    Args:
        table: The file's columns other than the label and the scores. Shape [row_count, any].
        labels: Shape [row_count].
        scores: Shape [row_count].
    """
    if table.empty:
        return None
    _, terms = compute_auc(labels, scores)
    units = [_measure_unit(values, labels, terms) for _, values in table.items()]
    return max(
        (unit for unit in units if unit),
        key=lambda unit: (unit.has_constant_label, unit.variance_ratio),
        default=None,
    )


def _measure_unit(values: pd.Series, labels: BoolArray, terms: FloatArray) -> RepeatedUnit | None:
    """Measure one column, given each row's term of the AUC's error."""
    if values.dtype == object or not terms.any():
        return None
    rng = np.random.default_rng(0)
    rows = rng.choice(len(values), min(len(values), _MAX_SAMPLE_SIZE), replace=False)
    sample_codes, sample_values = values.iloc[rows].factorize(sort=True)
    if len(sample_values) < MIN_GROUP_COUNT:
        return None
    pairs, controls = pair_equal_values(sample_codes)
    first, second = rows[pairs]
    # A measurement that the score depends on also correlates the rows of adjacent values.
    products = terms[first] * (terms[second] - terms[rows[controls]])
    noise = MIN_Z_SCORE * np.linalg.norm(products)
    if products.sum() <= max(noise, _MIN_CORRELATION * np.sum(terms[first] ** 2)):
        return None
    codes, unique_values = values.factorize()
    is_present = codes >= 0
    unit_terms = np.bincount(codes[is_present], terms[is_present])
    variance_ratio = (np.sum(unit_terms**2) + np.sum(terms[~is_present] ** 2)) / np.sum(terms**2)
    if variance_ratio < _MIN_VARIANCE_RATIO:
        return None
    has_constant_label = compute_label_agreement(rows[pairs], labels) >= CONSTANT_LABEL_AGREEMENT
    return RepeatedUnit(str(values.name), len(unique_values), variance_ratio, has_constant_label)
