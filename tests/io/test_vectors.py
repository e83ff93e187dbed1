import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from scaling.core.errors import DataValueError
from scaling.io.tables import read_table
from scaling.io.vectors import is_vector_column, stack_vectors

VECTORS = np.float32([[0.5, -1.25, 3e-5] * 9, [np.nan] * 27, [1, 2, 3] * 9])


@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist])
@pytest.mark.parametrize("suffix", ["csv", "json", "jsonl", "parquet", None])
def test_vectors_are_the_same_in_any_format(tmp_path, suffix, convert):
    source = pd.DataFrame(
        {"x": [convert(VECTORS[0]), None, convert(VECTORS[2])], "label": [0, 1, 0]}
    )
    if suffix:
        frame, source = source, tmp_path / f"table.{suffix}"
        if "json" in suffix:
            frame.to_json(source, orient="records", lines=suffix == "jsonl")
        else:
            getattr(frame, f"to_{suffix}")(source, index=False)
    table = read_table(source)
    assert is_vector_column(table["x"])
    assert stack_vectors(table["x"]).dtype == np.float32
    np.testing.assert_array_equal(stack_vectors(table["x"]), VECTORS)


def test_row_order_is_preserved_across_batches():
    values = np.random.default_rng(0).random((9000, 3), np.float32)
    column = read_table(pl.DataFrame({"x": values}))["x"]
    np.testing.assert_array_equal(stack_vectors(column), values)
    np.testing.assert_array_equal(stack_vectors(column.iloc[::-2]), values[::-2])


@pytest.mark.parametrize("cells", [["[1, 2]", "[3]"], ["[1]", "[2] Smith"], ["[1-2]", "[3-4]"]])
def test_other_bracketed_text_is_not_a_vector(cells):
    assert not is_vector_column(pd.Series(cells))


def test_abbreviated_numpy_array_is_rejected():
    with pytest.raises(DataValueError, match="Row 0 "):
        is_vector_column(pd.Series([str(np.arange(2000.0))]))


@pytest.mark.parametrize("list_type", [pa.list_view(pa.float16()), pa.large_list(pa.int8())])
def test_any_arrow_list_of_numbers_is_a_vector(list_type):
    table = read_table(pa.table({"x": pa.array([[1, 2], [3, 4]], list_type)}))
    assert is_vector_column(table["x"])
    assert stack_vectors(table["x"]).tolist() == [[1, 2], [3, 4]]
