import io

import pytest

from scaling.cli.output import configure_streams, print_answers
from scaling.report.formatting import Answer, Table


@pytest.mark.parametrize(
    ("encoding", "expected"),
    [
        ("cp1252", r"2 × n^\u2212\u03b1 Zürich"),
        ("ascii", r"2 \xd7 n^\u2212\u03b1 Z\xfcrich"),
        ("utf-8", "2 × n^−α Zürich"),
    ],
)
def test_unencodable_characters_are_escaped(monkeypatch, encoding, expected):
    stream = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    monkeypatch.setattr("sys.stdout", stream)
    monkeypatch.setattr("sys.stderr", stream)
    configure_streams()
    print_answers([Answer("Law", ["2 × n^−α Zürich"])])
    assert stream.buffer.getvalue().decode(encoding).splitlines()[1].strip() == expected


def test_control_characters_are_escaped(capsys):
    print_answers([Answer("a\x1b[2J", ["b\x07"], Table.from_rows(["c\x1b", "d"], [["e\r", "f"]]))])
    assert capsys.readouterr().out.split() == [r"a\x1b[2J", r"c\x1b", "d", r"e\r", "f", r"b\x07"]
