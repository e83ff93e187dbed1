import io

import numpy as np
import pandas as pd
from hypothesis import example, given
from hypothesis import strategies as st

from scaling.data.column_types import ColumnType, parse_column
from scaling.data.hashing import compute_row_identities, hash_column, sum_hashes


def hash_cells(values, column_type=None):
    return hash_column(parse_column(pd.Series(values, name="x"), column_type)).tolist()


def compute_identities(table):
    hashes = [hash_column(parse_column(table[name])) for name in table]
    return compute_row_identities(sum_hashes(hashes, len(table)), np.ones(len(table), bool))


@given(st.floats(-1e300, 1e300, allow_subnormal=False))
@example(1 + 2**-24)
@example(123456789012345678.0)
@example(2**24 + 0.5)
def test_digits_beyond_the_fifteenth_do_not_change_a_hash(value):
    assert hash_cells([value]) == hash_cells([float(f"{value:.15g}")])


def test_inexact_parsing_and_float32_storage_do_not_change_a_hash():
    values = np.random.default_rng(0).normal(size=20_000)
    parsed = pd.read_csv(io.StringIO(pd.Series(values, name="x").to_csv()))["x"]
    assert hash_cells(parsed) == hash_cells(values)
    assert hash_cells(np.float32([0.1, 7.3])) == hash_cells([0.1, 7.3])


def test_numbers_that_models_can_distinguish_have_distinct_hashes():
    values = [0, 1e-300, 1, 1.000001, 10**14, 10**14 + 1, np.inf, -np.inf, np.nan]
    assert len(set(hash_cells(values))) == len(values)
    assert hash_cells([-0.0, -np.nan]) == hash_cells([0.0, np.nan])


def test_hash_of_a_category_does_not_depend_on_other_rows():
    assert hash_cells(["North", "South"]) == hash_cells(["North", "South", *["NORTH"] * 9])[:2]
    with_missing = hash_cells([1, 2, None], ColumnType.CATEGORICAL)
    assert hash_cells([1, 2], ColumnType.CATEGORICAL) == with_missing[:2]


def test_identity_ignores_column_order_but_not_which_column_has_a_value():
    table = pd.DataFrame({"a": [1, 2], "b": [2, 1], "c": ["u", "u"]})
    identities = compute_identities(table)
    np.testing.assert_array_equal(compute_identities(table[["c", "b", "a"]]), identities)
    assert identities[0] != identities[1]
