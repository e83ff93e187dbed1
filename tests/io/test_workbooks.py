import zipfile
from datetime import datetime, time, timedelta

import openpyxl
import pandas as pd
import pytest

from scaling.core.errors import AmbiguousInputError, FileFormatError, InsufficientDataError
from scaling.io.tables import read_raw_table, read_rows, read_table

HEADER = ["label", "score", "zip", "day", "seen"]
ROWS = [[row % 2, 1.125 + row, "09756", datetime(2024, 1, 31), True] for row in range(10)]


@pytest.fixture
def write_workbook(tmp_path):
    def write(hidden=(), merged=(), **sheets):
        workbook = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = workbook.create_sheet(name)
            sheet.sheet_state = "hidden" if name in hidden else "visible"
            for row in rows:
                sheet.append(row)
            for cell_range in merged:
                sheet.merge_cells(cell_range)
        workbook.save(tmp_path / "Book.XLSX")
        return tmp_path / "Book.XLSX"

    return write


@pytest.mark.parametrize("margin", [0, 6])
@pytest.mark.parametrize("title", [[], [["Scores"], []], [[], ["Exported", 2024], ["By", "Ada"]]])
def test_table_is_found_below_a_title_and_beside_a_margin(write_workbook, title, margin):
    path = write_workbook(data=[[None] * margin + row for row in (*title, HEADER, *ROWS)])
    table = read_table(path)
    assert list(table) == HEADER
    assert table.index[0] == len(title) + 2
    assert table[["label", "score", "seen"]].iloc[1].tolist() == [1, 2.125, True]
    assert table["day"].iloc[0] == pd.Timestamp("2024-01-31")
    assert read_raw_table(path).cells["zip"].iloc[0] == "09756"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_positions_index_what_pandas_reads(write_workbook):
    path = write_workbook(data=[HEADER, ROWS[0], [], *ROWS[1:]])
    table, positions = read_rows(path)
    expected = pd.read_excel(path, "data", engine="calamine")["score"].iloc[positions]
    assert table["score"].tolist() == expected.tolist()


def test_times_durations_and_timestamps_are_typed(write_workbook):
    rows = [
        [time(6, 30), timedelta(hours=30), datetime(2024, 1, 31)],
        [time(0, 1), timedelta(minutes=5), datetime(2024, 1, 31, 12)],
    ]
    table = read_table(write_workbook(data=[["time", "duration", "timestamp"], *rows]))
    assert table["time"].dt.total_seconds().tolist() == [23_400, 60]
    assert table["duration"].dt.total_seconds().tolist() == [108_000, 300]
    assert table["timestamp"].dt.hour.tolist() == [0, 12]


def test_notes_and_hidden_sheets_are_ignored(write_workbook):
    notes = [["column", "meaning"], ["label", "1 if ill"]]
    sheets = {"notes": notes, "old": [HEADER, *ROWS], "data": [HEADER, *ROWS[:6]]}
    assert len(read_table(write_workbook(hidden=["old"], **sheets))) == 6


def test_one_of_several_tables_must_be_named(write_workbook):
    path = write_workbook(train=[HEADER, *ROWS], test=[HEADER, ROWS[0]])
    with pytest.raises(AmbiguousInputError, match=r"'train', 'test'.*Book\.XLSX#train"):
        read_table(path)
    assert len(read_table(f"{path}#Test")) == 1
    with pytest.raises(FileFormatError, match="'other'"):
        read_table(f"{path}#other")


@pytest.mark.parametrize("rows", [[], [HEADER]])
def test_workbook_without_data_is_rejected(write_workbook, rows):
    with pytest.raises(InsufficientDataError):
        read_table(write_workbook(data=rows))


def test_error_cell_is_missing(write_workbook):
    table = read_table(write_workbook(data=[["label", "score"], [1, 0.5], [0, "#DIV/0!"]]))
    assert table["score"].isna().tolist() == [False, True]


def test_total_row_is_dropped(write_workbook):
    path = write_workbook(data=[["id", "x"], [1, 1.125], [2, 2], ["Total", 3.125]])
    assert read_table(path).to_dict("list") == {"id": [1, 2], "x": [1.125, 2]}


def test_merged_cell_fills_its_rows(write_workbook):
    rows = [["model", "n"], ["a", 1], [None, 2], ["b", 1], [None, 2]]
    table = read_table(write_workbook(data=rows, merged=["A2:A3"]))
    assert table["model"].fillna("").tolist() == ["a", "a", "b", ""]


@pytest.mark.parametrize(
    ("header_rows", "merged"),
    [
        ([["n", "train", "test"], []], ["A1:A2", "B1:B2", "C1:C2"]),
        ([["n", "AUC"], [None, "train", "test"]], ["A1:A2", "B1:C1"]),
    ],
)
def test_merged_header_is_not_copied_into_the_data(write_workbook, header_rows, merged):
    path = write_workbook(data=[*header_rows, [10, 0.9, 0.7], [20, 0.9, 0.8]], merged=merged)
    expected = {"n": [10, 20], "train": [0.9, 0.9], "test": [0.7, 0.8]}
    assert read_table(path).to_dict("list") == expected


def test_opendocument_sheet_is_read_with_merged_cells(tmp_path):
    text = '<table:table-cell office:value-type="string" office:string-value="{}" {}/>'.format
    number = '<table:table-cell office:value-type="float" office:value="{}"/>'.format
    rows = [
        text("x", "") + text("model", ""),
        number(0.5) + text("a", 'table:number-rows-spanned="2"'),
        number(1.5) + "<table:covered-table-cell/>",
    ]
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table")
    )
    content = f'<table:table {namespaces} table:name="a">{body}</table:table>'
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as file:
        file.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        file.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        file.writestr("content.xml", content)
    assert read_table(tmp_path / "a.ods").to_dict("list") == {"x": [0.5, 1.5], "model": ["a", "a"]}
