"""Find rows that the study already had and that were appended again."""

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from scaling.core.types import BoolArray
from scaling.data.hashing import HashArray

_SIGNIFICANCE_LEVEL = 1e-4


def find_repeated_rows(hashes: HashArray, is_known: BoolArray) -> BoolArray:
    """Return a mask of the new rows that are copies of known rows.

    Rows with few distinct values also recur by chance. So new rows are copies only if they equal
    the known rows as a multiset, or if significantly more of them recur than chance explains.

    Args:
        hashes: Equal for equal rows. Shape [row_count].
        is_known: True for the rows of the previous round.
    """
    codes, distinct_hashes = pd.factorize(hashes)
    known_counts = np.bincount(codes[is_known], minlength=len(distinct_hashes))
    known_count = known_counts.sum()
    is_repeated = np.zeros(len(hashes), bool)
    if not known_count:
        return is_repeated
    # The evidence is new rows that equal a unique known row. The Good-Turing estimate of that
    # chance is twice the share of values that occur twice, here at an upper confidence bound.
    pair_count = np.sum(known_counts == 2)
    chance = min(1.0, 2 * (pair_count + 4 * np.sqrt(pair_count) + 5) / known_count)
    # Each pass removes at most one copy of the known rows.
    while len(new_rows := np.flatnonzero(~is_known & ~is_repeated)):
        new_codes = codes[new_rows]
        recurring_count = np.count_nonzero(known_counts[new_codes] == 1)
        new_counts = np.bincount(new_codes, minlength=len(known_counts))
        multiple = len(new_rows) // known_count
        if np.array_equal(new_counts, multiple * known_counts):
            return ~is_known
        if bdtrc(recurring_count - 1, len(new_rows), chance) >= _SIGNIFICANCE_LEVEL:
            break
        occurrences = pd.Series(new_codes).groupby(new_codes).cumcount().to_numpy()
        is_repeated[new_rows[occurrences < known_counts[new_codes]]] = True
    return is_repeated
