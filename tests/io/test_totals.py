import pytest

from scaling.io.tables import read_rows


@pytest.mark.parametrize(
    ("last_rows", "expected_count"),
    [
        ("Total,7,1\n,,\n\n", 3),
        ("Average:,2.33,0.333", 3),
        ("Sum,7,", 3),
        ("Average,3,0", 4),
        ("Average,2,0", 4),
        ("Total,7,0", 4),
        ("Total,7,yes", 4),
        ("sum,7,1\nsum,14,2", 5),
        ("Sum,,", 4),
    ],
)
def test_last_row_is_dropped_only_if_it_aggregates(write_file, last_rows, expected_count):
    table, positions = read_rows(write_file(f"name,x,label\na,1,0\nb,2,1\nc,4,0\n{last_rows}"))
    assert len(table) == expected_count
    assert positions.tolist() == list(range(expected_count))


def test_total_label_does_not_make_a_column_text(read_content):
    table = read_content("id;price\n1;1,5\n2;2,25\nTotal;3,75\n")
    assert table.to_dict("list") == {"id": [1, 2], "price": [1.5, 2.25]}
