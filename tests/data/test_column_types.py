from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scaling.core.errors import (
    AmbiguousInputError,
    DataValueError,
)
from scaling.data.column_types import ColumnType, infer_column_types, parse_numbers
from scaling.io.tables import read_table

ROWS = range(2400)


@pytest.mark.parametrize(
    ("values", "column_type"),
    [
        ([1.5, None], ColumnType.NUMERIC),
        ([True, None, False], ColumnType.NUMERIC),
        ([None, None], ColumnType.NUMERIC),
        (["red", "green", "NA", None] * 5, ColumnType.CATEGORICAL),
        (pd.Categorical([1, 2, 3]), ColumnType.CATEGORICAL),
        (["1", "2", "3"] * 20 + ["4+"] * 6, ColumnType.CATEGORICAL),
        ([f"shop {row % 150}" for row in ROWS], ColumnType.CATEGORICAL),
        ([f"town {row % 1000}" for row in ROWS], ColumnType.TEXT),
        (["Oslo", "Rome", "None", "1770"], ColumnType.TEXT),
        ([f"{'a long sentence ' * 4}{row // 20}" for row in ROWS], ColumnType.TEXT),
        ([None, {"bytes": b"x", "path": None}], ColumnType.IMAGE),
        ([Path("a.png")], ColumnType.IMAGE),
    ],
)
def test_column_types_do_not_depend_on_row_order(values, column_type):
    table = read_table(pd.DataFrame({"x": values, "other": 0}))[["x"]]
    for rows in (table, table[::-1], table.sample(frac=1, random_state=0)):
        assert infer_column_types(rows) == {"x": column_type}


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%y",
        "%d %b %Y",
        "%d-%b-%y",
        "%B %d, %Y",
        "%m/%d/%Y 12:00 AM",
        "%Y-%m-%dT02:00:00+02:00",
        None,
    ],
)
def test_date_formats_parse_to_equal_numbers(spelling):
    dates = pd.Series(pd.to_datetime(["2024-02-01", None, "2024-01-31"]))
    column = dates.dt.strftime(spelling).fillna("NA") if spelling else dates
    assert infer_column_types(column.to_frame("x")) == {"x": ColumnType.NUMERIC}
    np.testing.assert_array_equal(parse_numbers(column), [19754, np.nan, 19753])


def test_nullable_columns_become_floats():
    column = pd.Series([True, None, False], dtype="boolean")
    np.testing.assert_array_equal(parse_numbers(column), [1, np.nan, 0])


@pytest.mark.parametrize(
    ("values", "error_type", "pattern"),
    [
        ([*map(str, range(20)), "NA", "about 3"], DataValueError, "21.*'about 3'"),
        (["0", "1"] * 20 + ["l"], DataValueError, "40.*'l'"),
        (["0.5"] * 9 + ["0,5"], DataValueError, "9.*'0,5'"),
        (["2024-01-31"] * 9 + ["2024-02-31"], DataValueError, "9.*'2024-02-31'"),
        (["2024-01-31"] * 9 + ["soon"], DataValueError, "9.*'soon'"),
        (["01/02/2024", "03/04/2024"], AmbiguousInputError, "'x'"),
        (["13/02/2024", "02/13/2024"], AmbiguousInputError, "'x'"),
        ([[1, 2], [3], [4, 5]], DataValueError, "row 1"),
        ([["a"], ["b"]], DataValueError, "'x'"),
    ],
)
def test_invalid_columns_are_rejected(values, error_type, pattern):
    with pytest.raises(error_type, match=pattern):
        infer_column_types(read_table(pd.DataFrame({"x": values})))


def test_column_is_numeric_after_invalid_rows_are_filtered_out():
    table = read_table(pd.DataFrame({"x": ["1.5", "NA", "2", "unweighed"]})).iloc[:3]
    assert infer_column_types(table) == {"x": ColumnType.NUMERIC}
    np.testing.assert_array_equal(parse_numbers(table["x"]), [1.5, np.nan, 2])


def test_all_null_column_parses_to_nan(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"x": null, "y": 1}\n')
    assert np.isnan(parse_numbers(read_table(tmp_path / "a.jsonl")["x"])).all()
