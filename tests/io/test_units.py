import numpy as np
import pandas as pd
import pytest

from scaling.core.errors import DataValueError
from scaling.data.column_types import ColumnType, parse_column

VALUES = 0.5 + 40.25 * np.arange(40)


def parse_cells(cells):
    return parse_column(pd.Series(cells, name="x"))


@pytest.mark.parametrize(
    "format_amount",
    [
        "USD {:,.2f}".format,
        "R${:.2f}".format,
        "{} kg".format,
        "{}kg".format,
        "{} mg/dL".format,
        lambda value: f"{value} {'kg' if value < 100 else 'KG'}",
        lambda value: f"{value} EUR".replace(".", ","),
        lambda value: "<0.5" if value == 0.5 else str(value),
        lambda value: f">= {value} days" if value == VALUES[-1] else f"{value} days",
    ],
)
def test_amounts_in_one_unit_are_numeric(format_amount):
    values = [0.5] * 12 + VALUES.tolist()
    column = parse_cells([*map(format_amount, values), "n/a"])
    assert column.type is ColumnType.NUMERIC
    assert not column.is_date
    np.testing.assert_array_equal(column.numbers, [*values, np.nan])


@pytest.mark.parametrize(
    ("template", "mismatch"),
    [
        ("{} kg", "3 lb"),
        ("${}", "€3"),
        ("{}", "3k"),
        ("{} mW", "5 MW"),
        ("{} Mb", "5 MB"),
        ("{} kg", "heavy"),
        ("{}", "pending"),
    ],
)
def test_mixed_units_are_rejected(template, mismatch):
    with pytest.raises(DataValueError, match=f"row 40 has '{mismatch}'"):
        parse_cells([*map(template.format, VALUES), *[mismatch] * 20])


@pytest.mark.parametrize(
    "cells",
    [
        [f"{row}{seat}" for row in range(30) for seat in "ABCDEFG"],
        [f"SKU {number}" for number in range(50)],
        [f"{number} {'abcdefg'[number % 7]}way" for number in range(50)],
        ["< 1 year", "1 year", "2 years", "10+ years"] * 10,
        [f"{year} Q{quarter}" for year in range(2000, 2020) for quarter in range(1, 5)],
        ["1st", "2nd", "3rd"] * 10,
    ],
)
def test_codes_addresses_and_ordinal_scales_are_not_numeric(cells):
    assert parse_cells(cells).type is not ColumnType.NUMERIC
