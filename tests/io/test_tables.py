import datetime
import gzip
import uuid
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from scaling.core.errors import FileFormatError, InsufficientDataError, ResourceLimitError
from scaling.io.tables import is_frame, read_batches, read_raw_table, read_rows, read_table

EXPECTED = pd.DataFrame(
    {"label": [1, 0, 1], "score": [0.5, -1234.25, np.nan], "town": ["Zürich", "NA", "None"]}
)


def assert_expected_table(table):
    pd.testing.assert_frame_equal(table.reset_index(drop=True), EXPECTED)


@pytest.mark.parametrize(
    "content",
    [
        "label,score,town\n1,0.5,Zürich\n0,-1234.25,NA\n1,,None\n",
        "\ufefflabel,score,town\r\n1,0.5,Zürich\r\n0,-1234.25,NA\r\n1,NA,None",
        "label;score;town\n1;0,5;Zürich\n0;-1.234,25;NA\n1;None;None\n",
        "label\tscore\ttown\r1\t50e-2\tZürich\r0\t−1 234.25\tNA\r1\tn/a\tNone\r",
        " label , score, town\n 1 , 0.5, Zu\u0308rich \n0, -1234.25, NA\n1, , None\n",
        'Scores,,\n\nlabel,score,town,\n1,$0.50,Zürich,\n,,,\n \n0,"(1,234.25)",NA,\n1,-,None,\n\n',
    ],
)
def test_csv_variants_give_the_same_table(read_content, content):
    assert_expected_table(read_content(content))


@pytest.mark.parametrize(
    "suffix", [".csv", ".CSV.GZ", ".csv.bz2", ".jsonl", ".JSONL.GZ", ".json", ".parquet"]
)
def test_all_formats_give_the_same_table(tmp_path, suffix):
    path = tmp_path / f"table{suffix}"
    if "parquet" in suffix:
        EXPECTED.set_axis([7, 3, 9]).to_parquet(path)
    elif "json" in suffix.lower():
        EXPECTED.to_json(path, orient="records", lines=suffix != ".json")
    else:
        EXPECTED.to_csv(path, index=False)
    assert_expected_table(read_table(str(path)))
    assert_expected_table(pd.concat(batch.parse_columns() for batch in read_batches(path)))


def test_dataframe_is_normalized_without_mutation():
    columns = {
        " label": pd.Series([1, 0, None, 1], dtype=object),
        "score": [0.5, "-1234.25", None, "NA"],
        "town ": ["Zürich ", "NA", "", "None"],
    }
    frame = pd.DataFrame(columns)
    assert_expected_table(read_table(frame))
    assert read_table(frame).index.tolist() == [0, 1, 3]
    pd.testing.assert_frame_equal(frame, pd.DataFrame(columns))


def test_float_in_a_mixed_column_keeps_its_decimal_point():
    table = read_table(pd.DataFrame({"x": [1.125, "NA"], "y": [1.125, "1,5"]}))
    assert table["x"][0] == 1.125
    assert float(table["y"][0]) == 1.125


def test_datetime_among_dates_keeps_its_time():
    values = [datetime.date(2024, 1, 1), None, datetime.datetime(2024, 1, 2, 5)]
    column = read_table(pd.DataFrame({"x": values, "y": 0}))["x"]
    assert column.tolist() == [pd.Timestamp("2024-01-01"), pd.NaT, pd.Timestamp("2024-01-02 05:00")]


def test_dataframe_keeps_categorical_dtypes():
    table = read_table(pd.DataFrame({"code": [1, 2], "colour": [" red", "red"]}, dtype="category"))
    assert table.dtypes.tolist() == ["category", "category"]
    assert table["colour"].tolist() == ["red", "red"]


def test_json_lines_may_mix_types_and_are_indexed_by_line(read_content):
    table = read_content('\ufeff{"a": 1.5}\n\n{"a": "NA", "b": true}\n{"a": "2"}\n', "table.jsonl")
    assert table.index.tolist() == [1, 3, 4]
    np.testing.assert_array_equal(table["a"], [1.5, np.nan, 2])


def test_headers_are_made_unique(read_content):
    assert list(read_content(",a,a,\n0,1,2,\n").columns) == ["column 1", "a", "a (column 3)"]


@pytest.mark.parametrize(
    ("content", "name", "detail"),
    [
        ("", "a.csv", "a.csv"),
        ("a,b\n", "a.csv", "a.csv"),
        ("a,b\n1,2\n".encode("utf-16"), "a.csv", "UTF-8"),
        (b"a,b\n" + b"1,x\n" * 9000 + b"1,\xe9\n", "a.csv", "UTF-8"),
        (gzip.compress(b"a,b\n1,2\n" * 99)[:30], "a.csv.gz", "a.csv.gz"),
        ('{"a": 1}\n{"a": \n', "a.jsonl", "Line 2"),
        ("[1, 2]", "a.json", "a.json"),
        ("a,b\n1,2\n", "a.parquet", "a.parquet"),
        ("PK", "a.xlsx", "a.xlsx"),
        ("PK", "a.zip", ".zip"),
    ],
    ids=range(10),
)
def test_invalid_file_is_rejected(write_file, content, name, detail):
    path = write_file(content, name)
    with pytest.raises(FileFormatError, match=detail):
        read_table(path)
    with pytest.raises(FileFormatError, match=detail):
        list(read_batches(path))


def test_frame_without_rows_is_rejected():
    with pytest.raises(InsufficientDataError):
        read_table(EXPECTED[:0])


@pytest.mark.parametrize("name", ["absent.csv", "absent.parquet", "absent.xlsx", "absent.jsonl"])
def test_missing_file_error_has_the_path(tmp_path, name):
    with pytest.raises(FileFormatError, match=name):
        read_table(tmp_path / name)


@pytest.mark.parametrize("name", ["table.csv", "table.parquet"])
def test_file_larger_than_memory_is_rejected(read_content, monkeypatch, name):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=10))
    with pytest.raises(ResourceLimitError):
        read_content(EXPECTED.to_parquet() if "parquet" in name else EXPECTED.to_csv(), name)


def test_subdirectories_are_classes(tmp_path):
    with pytest.raises(FileFormatError):
        read_table(tmp_path)
    for name in ["dog/old/2.JPG", "cat/1.png", "cat/._1.png", "cat/notes.txt", ".cache/1.png"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    EXPECTED.to_parquet(tmp_path / "metadata.parquet")
    assert read_table(tmp_path).to_dict("list") == {
        "image": [tmp_path / "cat/1.png", tmp_path / "dog/old/2.JPG"],
        "label": ["cat", "dog"],
    }


def test_positions_count_the_empty_rows_of_typed_sources(tmp_path):
    frame = pd.DataFrame({"a": [1, None, 2]}, index=[9, 4, 6])
    frame.to_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.jsonl").write_text('{"a": 1}\n\n{}\n{"a": 2}\n')
    for source in (frame, pl.from_pandas(frame), tmp_path / "a.parquet", tmp_path / "a.jsonl"):
        assert read_rows(source)[1].tolist() == [0, 2]
        assert [batch.positions.tolist() for batch in read_batches(source, 1)] == [[0], [2]]


def test_raw_cells_are_as_typed(tmp_path):
    key = 509859416689622301
    (tmp_path / "a.csv").write_text(f"zip,key\n09756,{key}\n,\n1.50,\n")
    (tmp_path / "a.jsonl").write_text(f'{{"zip": "09756", "key": {key}}}\n{{"zip": "1.50"}}\n')
    for path in tmp_path.iterdir():
        raw_table = read_raw_table(path)
        table = raw_table.parse_columns(text_columns=["zip"])
        assert raw_table.cells.to_csv(index=False).split() == ["zip,key", f"09756,{key}", "1.50,"]
        assert raw_table.cells.index.equals(table.index)
        assert table["zip"].tolist() == ["09756", "1.50"]
        assert int(table["key"].iloc[0]) == key


def test_csv_batches_have_the_positions_of_pandas(write_file, monkeypatch):
    monkeypatch.setattr("scaling.io.delimited.MAX_ROW_BYTES", 256)
    lines = np.random.default_rng(0).choice(["row"] * 6 + ["", "  ", ","], 500)
    rows = [f'{n},"a\nb"' if line == "row" else line for n, line in enumerate(["row", *lines])]
    path = write_file("\n".join(["id,text", *rows]))
    batches = list(read_batches(path, batch_row_count=8))
    assert max(len(batch.cells) for batch in batches) == 8
    table = pd.concat(batch.parse_columns() for batch in batches)
    pd.testing.assert_frame_equal(table, read_table(path))
    positions = np.concatenate([batch.positions for batch in batches])
    assert pd.read_csv(path)["id"].iloc[positions].astype(int).tolist() == table["id"].tolist()


@pytest.mark.parametrize("name", ["pool.csv", "pool"])
def test_batches_need_no_memory_for_the_whole_table(tmp_path, monkeypatch, name):
    frame = pd.DataFrame({"x": range(100), "part": np.repeat([0, 1], 50)})
    frame.to_csv(tmp_path / "pool.csv", index=False)
    frame.to_parquet(tmp_path / "pool", partition_cols=["part"])
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=10))
    batches = read_batches(tmp_path / name, batch_row_count=30)
    table = pd.concat(batch.parse_columns().set_axis(batch.positions) for batch in batches)
    pd.testing.assert_frame_equal(table, frame)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table, pa.RecordBatch.from_pandas])
def test_arrow_stream_is_read(convert):
    assert is_frame(convert(EXPECTED))
    assert_expected_table(read_table(convert(EXPECTED)))


@pytest.mark.parametrize("value", ["a.csv", pd.Series([1]), pl.Series([1]), np.eye(2), {"a": [1]}])
def test_is_frame_rejects_other_objects(value):
    assert not is_frame(value)


def test_views_dictionaries_and_uuids_are_read():
    key = uuid.UUID(int=7)
    columns = {
        "view": pa.array([" a", None], pa.string_view()),
        "key": pa.array([key.bytes, None], pa.uuid()),
        "code": pa.array([3, 4]).dictionary_encode(),
        "colour": pa.array(["red", "red "]).dictionary_encode(),
    }
    assert read_table(pa.table(columns)).iloc[0].tolist() == ["a", str(key), 3, "red"]
    frame = pl.DataFrame(
        {"a": ["x", "y"], "b": ["x", None]}, {"a": pl.Categorical, "b": pl.Enum(["x"])}
    )
    assert read_table(frame).dtypes.tolist() == ["category", "category"]
    assert read_table(frame)["a"].tolist() == ["x", "y"]


def test_pandas_string_views_are_read_without_mutation():
    views = pd.arrays.ArrowExtensionArray(pa.array(["1", " 2"], pa.string_view()))
    frame = pd.DataFrame({"x": views})
    assert read_table(frame)["x"].tolist() == ["1", "2"]
    assert frame["x"].dtype == views.dtype
