import numpy as np
import pandas as pd
import pytest

from scaling.core.errors import (
    ColumnNotFoundError,
    DataValueError,
)
from scaling.core.types import ClassCounts
from scaling.data.dataset import DataSettings, load_dataset
from scaling.io.tables import read_rows
from tests.helpers import make_blobs


def load_table(table, validation_table=None, **settings):
    validation_table = None if validation_table is None else read_rows(validation_table)
    return load_dataset(DataSettings(label="label", **settings), read_rows(table), validation_table)


def test_identities_depend_on_content_but_not_on_format_or_row_order(tmp_path):
    table = make_blobs(300).assign(kind=list("abc") * 100, whole=np.arange(300) % 7)
    table[::-1].to_csv(tmp_path / "a.csv", index=False, sep=";", decimal=",")
    identities = load_table(table).identities
    np.testing.assert_array_equal(load_table(tmp_path / "a.csv").identities, identities[::-1])
    for column, value in (("x0", 9.0), ("label", 0), ("kind", "b")):
        changed = table.copy()
        changed.loc[0, column] = value
        assert (load_table(changed).identities != identities).tolist() == [True] + [False] * 299


def test_equal_rows_have_unique_identities_that_are_stable_under_appending():
    table = make_blobs(200).round(0)[["x0", "label"]]
    first, both = load_table(table).identities, load_table(pd.concat([table, table])).identities
    assert len(set(both)) == 400
    np.testing.assert_array_equal(both[:200], first)


def test_identifiers_and_leaks_are_excluded_unless_kept():
    table = make_blobs(500).sample(frac=1, random_state=0)
    table = table.assign(id=np.arange(500), verdict=table["label"].map({0: "no", 1: "yes"}))
    assert set(load_table(table).excluded_columns) == {"id", "verdict"}
    kept = load_table(table, keep=["ID"], drop=["x0"]).columns
    assert set(kept) == {"id", "x1", "x2", "x3", "x4", "x5"}


def test_one_vs_one_and_one_vs_rest_select_rows():
    table = make_blobs(600).assign(label=list("abc") * 200)
    dataset = load_table(table, positive="C", negative="a")
    assert ClassCounts.from_labels(dataset.labels) == (200, 200)
    assert set(dataset.file_indices % 3) == {0, 2}
    assert ClassCounts.from_labels(load_table(table, table[:30], positive="C").labels) == (210, 420)


def test_group_ids_beyond_float_precision_stay_distinct():
    dataset = load_table(make_blobs(600).assign(owner=10**17 + np.arange(600) // 3), group="owner")
    assert len(set(dataset.cluster_ids)) == 200


@pytest.mark.parametrize(
    ("settings", "error_type", "pattern"),
    [
        ({"drop": ["x9"]}, ColumnNotFoundError, "'x9'.*'x0'"),
        ({"drop": [f"x{i}" for i in range(6)] + ["word"]}, DataValueError, "`keep`"),
        ({"time": "word"}, DataValueError, "'word'"),
    ],
)
def test_invalid_settings_are_rejected(settings, error_type, pattern):
    with pytest.raises(error_type, match=pattern):
        load_table(make_blobs().assign(word=list("abc") * 1_000), **settings)
