import pandas as pd
import pytest

from scaling.core.errors import AmbiguousInputError, ColumnNotFoundError
from scaling.io.columns import compute_category_keys, find_column, merge_spellings


def test_find_column_ignores_case_and_underscores():
    table = pd.DataFrame(columns=["N Pos", "auc", "AUC"])
    assert find_column(table, " n_pos ") == "N Pos"
    assert find_column(table, "AUC") == "AUC"
    with pytest.raises(AmbiguousInputError, match="'auc', 'AUC'"):
        find_column(table, "Auc")
    with pytest.raises(ColumnNotFoundError, match="'N Pos', 'auc', 'AUC'"):
        find_column(table, "label")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["Gold", "gold", "gold", "ＧOLD.", "tin"], ["gold"] * 4 + ["tin"]),
        (["New  York", "new york", "New York", "New York"], ["New York"] * 4),
        (["No", "NO", "No", "yes"], ["No", "No", "No", "yes"]),
    ],
)
def test_spellings_merge_into_the_most_frequent(cells, expected):
    assert merge_spellings(pd.Series(cells)).tolist() == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["AA", "Aa", "aa"],
        ["AA", "Aa", "aa", "unknown"],
        ["AABB", "AaBb", "aabb", "AAbb", "not typed"],
        ["A", "a", "B", "b"],
        ["xQzT", "xqzt", "A1bC", "A1Bc"],
        ["mW", "MW"],
    ],
)
def test_case_is_significant_in_symbols_and_codes(cells):
    assert merge_spellings(pd.Series(cells)).tolist() == cells


def test_category_key_does_not_depend_on_other_rows():
    cells = pd.Series(["North", "NORTH", None, "Aa", "aa", "xQzT"], dtype="str")
    single_keys = pd.concat(compute_category_keys(cells[[row]]) for row in cells.index)
    pd.testing.assert_series_equal(compute_category_keys(cells), single_keys)
    assert single_keys.nunique() == 4
