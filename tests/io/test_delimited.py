import csv

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scaling.core.errors import FileFormatError, ResourceLimitError
from scaling.io.delimited import UnclosedQuoteError, detect_layout
from scaling.io.tables import read_rows, read_table


@pytest.fixture
def read_cells(write_file):
    return lambda content: detect_layout(write_file(content)).read_cells()


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize(
    "title",
    ["", "Scores\n", "Scores,\n,\n", "sep=,\n", "Exported,2024-01-31\nRows,3\n\n", "By,Ada\n\n"],
)
def test_header_is_found_below_a_title(read_cells, title, delimiter):
    table = read_cells(f"{title}label,score\n1,0.5\n0,0.25\n1,0.75\n".replace(",", delimiter))
    assert list(table.columns) == ["label", "score"]
    assert table.index[0] == title.count("\n") + 2
    assert table["score"].tolist() == ["0.5", "0.25", "0.75"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("label,text\n1,a; b\n0,c; d\n", ["label", "text"]),
        ("label;score\n1;0,5\n0;0,25\n", ["label", "score"]),
        (",score\n0,0.5\n1,0.25\n", ["", "score"]),
        ("0,1,label\n0.5,0.5,a\n0.1,0.2,b\n", ["0", "1", "label"]),
        ("name,,age\nAda,x,NA\nBo,y,3\nCy,z,4\n", ["name", "", "age"]),
        ("label,score\nunit,%\n1,5\n0,4\n", ["label", "score"]),
        ("label,score,note\n1,5,\n0,4,\n", ["label", "score", "note"]),
        ("label,score,\n1,5\n0,4\n", ["label", "score"]),
        ("label,score\n1,5,\n0,4,\n", ["label", "score", ""]),
        ("score\n0.5\n", ["score"]),
        ("full name\nAda Lovelace\nAlan Turing\n", ["full name"]),
        ("text\nroom 12\nroom 14\n", ["text"]),
        (
            "name,city,2024_sales,label\nAda,Rome,unknown,yes\nBo,Oslo,5,no\nCy,Bern,7,no\n",
            ["name", "city", "2024_sales", "label"],
        ),
    ],
)
def test_header_on_the_first_line_is_kept(read_cells, content, expected):
    assert list(read_cells(content).columns) == expected


@pytest.mark.parametrize(
    "content",
    [
        "label trial score\n1 a 0.5\n0 b -2\n",
        "  label trial  score \n      1 a        0.5\n\n      0 b         -2  \n",
    ],
)
def test_space_separated_file_is_read(read_content, content):
    expected = {"label": [1, 0], "trial": ["a", "b"], "score": [0.5, -2]}
    assert read_content(content, "trials.txt").to_dict("list") == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("0.5\n-2\n", {"column 1": [0.5, -2]}),
        ("0.5\n", {"column 1": [0.5]}),
        ("score\n0.5\n-2\n", {"score": [0.5, -2]}),
        ("a 0.5\nb -2\n", {"column 1": ["a", "b"], "column 2": [0.5, -2]}),
    ],
)
def test_optional_header_is_detected(write_file, content, expected):
    assert read_table(write_file(content), optional_header=True).to_dict("list") == expected


def test_rows_are_numbered_as_in_a_spreadsheet(read_cells):
    table = read_cells('"A title on\ntwo lines"\na,b\n1,"x\ny"\n\n  \n,,,\n2,z\n3,z\n')
    assert table["a"].dropna().to_dict() == {3: "1", 7: "2", 8: "3"}


@pytest.mark.parametrize(
    ("content", "error_type", "location"),
    [
        ("a,b\n1,2\n\n3\n4,5\n", FileFormatError, "Row 4 "),
        ("label,score\n1,0,53\n0,0,25\n1,0,75\n", FileFormatError, "Row 2 "),
        ('a,b\n1,x\n2,"y\n3,z\n4,"w" v\n', UnclosedQuoteError, "Line 3 "),
        ('a,b\n1,x\n2,"y\n3,z\n', UnclosedQuoteError, "Line 3 "),
    ],
)
def test_malformed_row_is_rejected(read_cells, content, error_type, location):
    with pytest.raises(error_type, match=location):
        read_cells(content)


def test_unclosed_quote_in_tsv_is_a_character(read_cells):
    table = read_cells('a\tb\n1\t"Yes\n0\tNo\n1\t"So" it is\n')
    assert table["b"].tolist() == ['"Yes', "No", '"So" it is']


def test_long_cell_is_read(read_cells):
    assert read_cells(f"a,b\n1,{'word ' * 50_000}\n")["b"].str.len().tolist() == [250_000]


def test_row_over_the_limit_is_rejected(read_cells, monkeypatch):
    monkeypatch.setattr("scaling.io.delimited.MAX_ROW_BYTES", 1 << 20)
    with pytest.raises(ResourceLimitError, match="1 MB"):
        read_cells(f"a,b\n1,{'x' * 3_000_000}\n")


def test_quote_may_follow_a_space(read_cells):
    table = read_cells('a, "b"\n1, "x, y"\n\n2, "z"\n')
    assert table["b"].dropna().to_dict() == {2: "x, y", 4: "z"}


@given(st.lists(st.text('a1 ,;\t|"\n', min_size=1), min_size=1), st.sampled_from(",;\t"))
def test_csv_module_output_round_trips(tmp_path_factory, texts, delimiter):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("row", "text"), *enumerate(texts)])
    assert detect_layout(path).read_cells()["text"].tolist() == texts


WORDS = st.sampled_from(["Total", "Average", "Aa", "aa", "unknown", "0x1F", "1.2.3", "2024_sales"])
PHRASES = st.text('ab1é ,;|\t"\n.', max_size=8).map("x{}x".format)
CELL_STRATEGIES = [
    st.integers(-(2**53), 2**53).map(str),
    st.floats().map(repr),
    st.integers(0, 9) | st.integers(1, 40).map(lambda eighths: f"{eighths / 8:.3f}"),
    st.sampled_from(["1.000", "12.500", "500", "NA", "007", "1e3", "+2", "-.5"]),
    st.sampled_from(["True", "False"]),
    WORDS,
    PHRASES,
]


@st.composite
def csv_rows(draw):
    """Draw a header and rows. The last column is never empty, so that no row is."""
    names = draw(st.lists(WORDS | PHRASES, min_size=1, max_size=4, unique_by=str.casefold))
    names = [f"{' '.join(name.split())} {index}" for index, name in enumerate(names)]
    strategies = [draw(st.sampled_from(CELL_STRATEGIES)) | st.just("") for _ in names]
    rows = draw(st.lists(st.tuples(*strategies, st.sampled_from("yn")), min_size=1, max_size=8))
    return [[*names, "label"], *rows]


@settings(max_examples=80)
@given(csv_rows(), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_valid_csv_reads_as_pandas_reads_it(tmp_path_factory, rows, quoting):
    path = tmp_path_factory.getbasetemp() / "valid.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, quoting=quoting).writerows(rows)
    expected = pd.read_csv(path)
    table, positions = read_rows(path)
    assert list(table) == list(expected)
    assert positions.tolist() == expected.index.tolist()
    for name, column in expected.items():
        if column.notna().any():  # A column of only "NA" is text, as it may be North America.
            assert table[name].isna().tolist() == column.isna().tolist()
            assert table[name].dropna().tolist() == column.dropna().tolist()


@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=20), st.sampled_from(".,"))
def test_floats_round_trip_exactly(tmp_path_factory, values, decimal_mark):
    path = tmp_path_factory.getbasetemp() / "floats.csv"
    table = pd.DataFrame({"label": 1, "score": [*values, 0.25]})
    table.to_csv(path, index=False, decimal=decimal_mark, sep=";")
    assert read_table(path)["score"].tolist() == [*values, 0.25]


@given(
    st.lists(st.sampled_from(["row", "", "  ", ",", " , ", '"",""'])),
    st.sampled_from(["\n", "\r\n"]),
)
def test_positions_index_what_pandas_reads(tmp_path_factory, lines, line_ending):
    path = tmp_path_factory.getbasetemp() / "gaps.csv"
    rows = [f'{n},"a\n\nb"' if line == "row" else line for n, line in enumerate([*lines, "row"])]
    path.write_bytes(line_ending.join(["id,text", *rows]).encode())
    table, positions = read_rows(path)
    assert pd.read_csv(path)["id"].iloc[positions].astype(int).tolist() == table["id"].tolist()
