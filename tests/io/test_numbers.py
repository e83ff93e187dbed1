import numpy as np
import pandas as pd
import pytest

from scaling.core.errors import AmbiguousInputError, DataValueError, ParameterError
from scaling.io.numbers import parse_count, parse_text_column, read_numbers


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [("float32", "float32"), ("Float32", "float32"), ("int64", "int64"), ("bool", "float64")],
)
def test_read_numbers_preserves_dtype(dtype, expected):
    values = read_numbers(pd.DataFrame({"score": [1, 0]}).astype(dtype), "Score")
    assert values.dtype == expected
    assert values.tolist() == [1, 0]


@pytest.mark.parametrize(
    "cells",
    [
        [0.5, np.nan, 0.25],
        ["0,5", "#DIV/0!", "0,25"],
        ["0.5", "0,75", "0.25"],
        ["93%", "94", "95%"],
    ],
)
def test_read_numbers_reports_the_invalid_row(cells):
    with pytest.raises(DataValueError, match="Row 5 "):
        read_numbers(pd.DataFrame({"score": cells}, index=[2, 5, 6]), "score")


def test_read_numbers_parses_text():
    assert read_numbers(pd.DataFrame({"score": ["0,5", "2"]}), "score").tolist() == [0.5, 2]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["+1", " 2 ", "NA"], [1, 2, np.nan]),
        (["inf", "-Infinity", "1E-3"], [np.inf, -np.inf, 0.001]),
        (["93.7%", "57 %"], [0.937, 0.57]),
        (["1'000.5", "12,34,567.5", "2.5-", "-$3", "$-4"], [1000.5, 1234567.5, -2.5, -3, -4]),
        (["1.234.567", "2,5 €"], [1234567, 2.5]),
        (["$1.250", "$2"], [1.25, 2]),
        (["TRUE", "false"], [True, False]),
    ],
)
def test_text_is_parsed_to_numbers_or_booleans(cells, expected):
    np.testing.assert_array_equal(parse_text_column(pd.Series(cells)), expected)


@pytest.mark.parametrize(
    "cells",
    [
        ["NA", "None"],
        ["1.2.3", "1.2"],
        ["192.168.100.200", "10.100.200.100"],
        ["0x10", "0x1F"],
        ["93%", "94"],
        ["9" * 20, "9" * 19 + "8"],
        ["1"] * 500 + ["NA", "many"],
    ],
)
def test_other_text_is_unchanged(cells):
    assert parse_text_column(pd.Series(cells)).tolist() == cells


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("n,seed\n1.250,1\n2,2\n3.125,3\n4.500,4\n", [1.25, 2, 3.125, 4.5]),
        ('n,note\n1.250,"1,5"\n2,"2,5"\n', [1.25, 2]),
        ("n\tseed\n1.200\t1\n500\t2\n", [1.2, 500]),
        ("n\tauc\n1.200\t0,9\n500\t0,8\n", [1200, 500]),
        ("n;auc\n1.000;0,9\n500;0,8\n", [1000, 500]),
        ("n;auc\n1,125;0,9\n500;0,8\n", [1.125, 500]),
        ('n,auc\n"1,000",0.9\n500,0.8\n', [1000, 500]),
        ('n,seed\n"1,200",1\n500,2\n', [1200, 500]),
    ],
)
def test_ambiguous_mark_follows_delimiter_and_other_columns(read_content, content, expected):
    assert read_content(content)["n"].tolist() == expected


@pytest.mark.parametrize(
    ("content", "cell"),
    [("n;seed\n500;1\n1.234;2\n", "Row 3 .*'1.234'"), ('n,seed\n"1,234",1\n', "Row 2 .*'1,234'")],
)
def test_undecidable_mark_is_rejected(read_content, content, cell):
    with pytest.raises(AmbiguousInputError, match=cell):
        read_content(content)


@pytest.mark.parametrize(
    "text", ["1100000", "1_100_000", "1,100,000", "1.100.000", "1.1M", "1,1 m", "1100k", "1.1e6"]
)
def test_parse_count_accepts_common_formats(text):
    assert parse_count(text) == 1_100_000


@pytest.mark.parametrize(
    ("text", "expected"), [("1.000", 1000), ("1,000", 1000), ("1.024k", 1024), ("0", 0)]
)
def test_mark_before_three_digits_groups_a_count(text, expected):
    assert parse_count(text) == expected


@pytest.mark.parametrize("text", ["", "k", "1.5", "-3", "10x", "100%", "inf", "1e999", "9" * 400])
def test_parse_count_rejects_other_text(text):
    with pytest.raises(ParameterError):
        parse_count(text)
