import csv

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from scaling.io.spreadsheet import encode_csv, simplify_column
from scaling.io.tables import read_table
from scaling.io.vectors import stack_vectors


@pytest.mark.parametrize("dtype", ["str", "category", object])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("=1+1", "'=1+1"),
        ("+A1", "'+A1"),
        ("-A1", "'-A1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("a;=1+1", "a;'=1+1"),
        ("-1+A1", "'-1+A1"),
        ("-1.5e-3", "-1.5e-3"),
        ("+", "+"),
        ("TNR@99%TPR", "TNR@99%TPR"),
    ],
)
def test_text_never_becomes_a_formula(text, expected, dtype):
    content = encode_csv(pd.DataFrame({text: pd.Series([text], dtype=dtype), "x": -0.5}))
    assert list(csv.reader(content.decode().splitlines())) == [[expected, "x"], [expected, "-0.5"]]


def test_output_is_plain_utf8_and_round_trips(tmp_path):
    table = pd.DataFrame({"arm": ["Zürich", 'a,\r"b"'], "n": [-1, 2], "AUC": [0.1 + 0.2, None]})
    (tmp_path / "a.csv").write_bytes(encode_csv(table))
    assert (tmp_path / "a.csv").read_bytes().startswith(b"arm")
    pd.testing.assert_frame_equal(read_table(tmp_path / "a.csv").reset_index(drop=True), table)


@pytest.mark.parametrize("dtype", [object, pd.ArrowDtype(pa.list_(pa.float32()))])
def test_long_vectors_are_written_in_full(tmp_path, dtype):
    vectors = np.random.default_rng(0).normal(size=(2, 1_100)).astype(np.float32)
    column = simplify_column(pd.Series(list(vectors), dtype=dtype))
    (tmp_path / "rows.csv").write_bytes(encode_csv(pd.DataFrame({"row": [0, 1], "v": column})))
    np.testing.assert_array_equal(stack_vectors(read_table(tmp_path / "rows.csv")["v"]), vectors)
