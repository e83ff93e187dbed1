import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from scaling.core.errors import FileFormatError
from scaling.io.tables import get_index_columns, read_table


@pytest.fixture
def round_trip(tmp_path):
    def write_and_read(frame):
        frame.to_parquet(tmp_path / "table.parquet")
        return read_table(tmp_path / "table.parquet")

    return write_and_read


def test_typed_values_are_not_parsed_again(round_trip):
    columns = {
        "score": np.float32([0.1, np.inf]),
        "price": [Decimal("1.500"), None],
        "note": ["1,5", "2,5"],
        "code": ["007", "7"],
    }
    table = round_trip(pd.DataFrame(columns))
    assert table.dtypes.tolist() == [np.float32, np.float64, "str", "str"]
    assert table.index.tolist() == [1, 2]
    assert table.loc[1].tolist() == [np.float32(0.1), 1.5, "1,5", "007"]


def test_periods_are_dates_and_times_are_durations(round_trip):
    months = pd.PeriodIndex(["2023-02", None], freq="M")
    frame = pd.DataFrame({"month": months, "time": datetime.time(6, 30)})
    for table in (round_trip(frame), read_table(frame)):
        assert table["month"].tolist() == [pd.Timestamp("2023-02-01"), pd.NaT]
        assert table["time"].iloc[0] == pd.Timedelta(hours=6.5)


@pytest.mark.parametrize("index_name", [None, "__null_dask_index__"])
def test_unnamed_index_is_dropped(round_trip, index_name):
    table = round_trip(pd.DataFrame({"x": [1, 2, 3]}, pd.Index([0, 1, 0], name=index_name)))
    assert list(table) == ["x"]
    assert get_index_columns(table) == []


def test_named_index_is_marked(round_trip):
    table = round_trip(pd.DataFrame({"x": [1, 2]}, pd.Index(["a", "b"], name="patient")))
    assert table["patient"].tolist() == ["a", "b"]
    assert get_index_columns(table) == ["patient"]


def test_partitioned_directory_reads_as_pandas_reads_it(tmp_path):
    frame = pd.DataFrame({"x": range(12), "year": [2024, 9, 10] * 4, "town": ["a b", "a"] * 6})
    frame.to_parquet(tmp_path, partition_cols=["town", "year"])
    (tmp_path / "_SUCCESS").touch()
    expected = pd.read_parquet(tmp_path).astype({"year": int})
    (tmp_path / "README.md").write_text("Notes")
    assert read_table(tmp_path).to_dict("list") == expected.to_dict("list")


def test_polars_partitions_are_read(tmp_path):
    columns = {"x": [0, 1, 2], "year": [9, 9, 10], "town": ["a", "b/c", None]}
    pl.DataFrame(columns).write_parquet(tmp_path / "table.parquet", partition_by=["year", "town"])
    table = read_table(tmp_path / "table.parquet").sort_values("x", ignore_index=True)
    pd.testing.assert_frame_equal(table, pd.DataFrame(columns))


def test_schemas_of_parts_are_unified(tmp_path):
    pd.DataFrame({"x": [1]}).to_parquet(tmp_path / "part-0.parquet")
    pd.DataFrame({"x": [1.5], "y": [2]}).to_parquet(tmp_path / "part-1.parquet")
    np.testing.assert_array_equal(read_table(tmp_path), [[1, np.nan], [1.5, 2]])


@pytest.mark.parametrize(
    ("log_file", "format_name"),
    [("_delta_log/0.json", "Delta Lake"), ("metadata/v1.metadata.json", "Iceberg")],
)
def test_table_with_transaction_log_is_rejected(tmp_path, log_file, format_name):
    pd.DataFrame({"x": [1]}).to_parquet(tmp_path / "part-0.parquet")
    (tmp_path / log_file).parent.mkdir()
    (tmp_path / log_file).touch()
    with pytest.raises(FileFormatError, match=format_name):
        read_table(tmp_path)
