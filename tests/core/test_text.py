from xml.etree import ElementTree

from hypothesis import given
from hypothesis import strategies as st

from scaling.core.text import escape_control_characters, format_table


def test_control_characters_are_escaped():
    assert escape_control_characters("a\x1b[2J\x9b\u202eé\n") == "a\\x1b[2J\\x9b\\u202eé\n"


@given(st.text(st.characters(exclude_characters="<&>")))
def test_escaped_text_round_trips_through_xml(text):
    assert (
        ElementTree.fromstring(f"<a>{escape_control_characters(text)}</a>").text or ""
    ) == escape_control_characters(text)


def test_table_aligns_text_left_and_numbers_right():
    rows = [["東京", "", "−0.5"], ["a\nb", "", "1,000.25"]]
    assert format_table(["Town", "Empty", "Gain"], rows) == [
        "Town      Gain",
        "--------------",
        "東京      −0.5",
        "a b   1,000.25",
    ]
    assert format_table(["Town"], []) == []
