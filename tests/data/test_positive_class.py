import pandas as pd
import pytest

from scaling.core.errors import (
    AmbiguousInputError,
    DataValueError,
    InsufficientDataError,
    ParameterError,
)
from scaling.data.positive_class import resolve_classes
from scaling.io.tables import read_table


def resolve_labels(labels, **options):
    table = pd.DataFrame({"Label": labels}, index=range(2, len(labels) + 2))
    return resolve_classes(table, "label", **options)


@pytest.mark.parametrize(
    "labels",
    [
        [1, 0, 1],
        [1.0, -1.0, 1.0],
        [True, False, True],
        ["1", "0", "1.0"],
        ["TRUE", "false", "True"],
        ["Yes", "no", " yes"],
        ["positive", "Negative", "POSITIVE"],
        ["Y", "N", "y"],
        ["+", "-", "+"],
        ["T", "F", "T"],
        ["pos", "neg", "pos"],
        pd.Categorical([1, 0, 1], categories=[2, 1, 0]),
    ],
)
def test_conventional_labels_need_no_positive(labels):
    for default_to_minority in (False, True):
        assert resolve_labels(labels, default_to_minority=default_to_minority).labels.tolist() == [
            True,
            False,
            True,
        ]


@pytest.mark.parametrize("options", [{"positive": "SPAM "}, {"negative": "ham"}])
def test_specifying_either_class_determines_both(options):
    classes = resolve_labels(["spam", "ham", "Spam.", "spam"], **options)
    assert classes.labels.tolist() == [True, False, True, True]
    assert (classes.positive, classes.negative) == ("spam", "ham")


@pytest.mark.parametrize("positive", [2, 2.0, "2", "2.0"])
def test_a_number_names_a_class_in_any_spelling(positive):
    assert resolve_labels([1.0, 2.0], positive=positive).positive == "2"


def test_default_positive_is_the_minority_and_then_the_last_name():
    assert resolve_labels(["dog", "cat", "dog"], default_to_minority=True).positive == "cat"
    assert resolve_labels(["dog", "cat"], default_to_minority=True).positive == "dog"
    assert resolve_labels(["cat", "Dog"], default_to_minority=True).positive == "Dog"


def test_one_vs_one_excludes_other_classes():
    classes = resolve_labels(["cat", "bird", "dog", "cat"], positive="cat", negative="dog")
    assert classes.row_mask.tolist() == [True, False, True, True]
    assert classes.labels.tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("labels", "options", "error_type", "pattern"),
    [
        (["spam", "ham"], {}, AmbiguousInputError, "'ham', 'spam'.*--positive"),
        ([0, 2, 1, 1, 0], {"default_to_minority": True}, DataValueError, "row 3.*'2'"),
        (["spma"] + ["spam", "ham"] * 10, {"positive": "spam"}, DataValueError, "row 2.*'spma'"),
        (["a", "b", "N/A", "c"], {"positive": "a"}, DataValueError, "row 4.*'N/A'"),
        ([0, 1, None], {}, DataValueError, "Row 4"),
        (["a", "b"], {"positive": "c"}, ParameterError, "'c'.*'a', 'b'"),
        (["a", "b"], {"positive": "a", "negative": "A"}, ParameterError, "'a'"),
        ([1, 1], {}, InsufficientDataError, "'1'.*negative"),
        ([0, 0], {}, InsufficientDataError, "'0'.*positive"),
        (["a", "A"], {}, InsufficientDataError, "'Label'"),
        ([[1], [0]], {}, DataValueError, "'Label'"),
    ],
)
def test_invalid_labels_are_rejected(labels, options, error_type, pattern):
    with pytest.raises(error_type, match=pattern):
        resolve_labels(labels, **options)


def test_one_vs_rest_merges_other_classes():
    classes = resolve_labels(["cat", "bird", "dog", "Cat"], positive="dog")
    assert classes.labels.tolist() == [False, False, True, False]
    assert (classes.negative, classes.negatives) == ("not dog", ("bird", "cat"))
    classes = resolve_labels(["normal", "dos", "probe"], negative="normal")
    assert (classes.positive, classes.labels.tolist()) == ("not normal", [False, True, True])


def test_one_vs_rest_accepts_a_rare_positive_class():
    assert resolve_labels(["c"] + ["a", "b"] * 50, positive="c").labels.sum() == 1


def test_another_table_is_read_with_the_same_classes():
    other = pd.DataFrame({"label": ["fox", "DOG", "cat"]})
    animals = ["cat", "bird", "dog"]
    assert resolve_labels(animals, positive="dog").apply_to(other, "label").labels.tolist() == [
        0,
        1,
        0,
    ]
    picked = resolve_labels(animals, positive="dog", negative="cat").apply_to(other, "label")
    assert picked.row_mask.tolist() == [False, True, True]
    with pytest.raises(DataValueError, match=r"Row 0.*'fox'"):
        resolve_labels(["cat", "dog"], default_to_minority=True).apply_to(other, "label")


def test_control_characters_in_names_are_escaped():
    table = read_table(pd.DataFrame({"la\x1bbel": ["a\x1b[2J", "b"]}))
    assert list(table) == ["la\\x1bbel"]
    assert resolve_classes(table, "la\x1bbel", "a\x1b[2J").positive == "a\\x1b[2J"
