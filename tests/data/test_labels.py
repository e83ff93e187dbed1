import numpy as np
import pandas as pd
import pytest

from scaling.core.errors import (
    AmbiguousInputError,
    DataValueError,
)
from scaling.data.labels import binarize_labels


@pytest.mark.parametrize(
    ("labels", "positive"),
    [
        ([True, False, True], None),
        ([1, 0, 1], None),
        ([1.0, -1.0, 1.0], None),
        (np.array([[1], [0], [1]], np.uint8), None),
        ([False, True, False], False),
        ([0, 1, 0], 0),
        (["spam", "ham", "spam"], "spam"),
        (pd.Series(["b", "a", "b"], dtype="category"), "b"),
        (pd.Series([True, False, True], dtype="boolean"), None),
        (pd.Series([1, 0, 1], dtype="Int64"), None),
    ],
)
def test_supported_label_encodings_are_binarized(labels, positive):
    assert binarize_labels(labels, positive).tolist() == [True, False, True]


def test_single_class_is_accepted():
    assert binarize_labels([1, 1]).all()
    assert not binarize_labels([0, 0]).any()


@pytest.mark.parametrize(
    ("labels", "positive", "error_type", "pattern"),
    [
        (["cat", "dog"], None, AmbiguousInputError, "positive="),
        ([1, 2], None, AmbiguousInputError, "positive="),
        ([0, 1, -1], None, DataValueError, "got 3"),
        (["a", "b", "c"], "a", DataValueError, "got 3"),
        (["cat", "dog"], "Cat", DataValueError, "'Cat'"),
        ([1, np.nan], None, DataValueError, "row 1"),
        (["a", None], "a", DataValueError, "row 1"),
        (pd.Series([True, None], dtype="boolean"), None, DataValueError, "row 1"),
        (pd.Series(["a", None]), "a", DataValueError, "row 1"),
        ([[1, 0], [0, 1]], None, DataValueError, "2, 2"),
    ],
)
def test_invalid_labels_are_rejected(labels, positive, error_type, pattern):
    with pytest.raises(error_type, match=pattern):
        binarize_labels(labels, positive)
