import uuid

import numpy as np
import pandas as pd
import pytest

from scaling.data.column_types import parse_column
from scaling.data.leakage import ExclusionReason, find_excluded_columns


def screen_columns(table, labels):
    return find_excluded_columns([parse_column(table[name]) for name in table], labels)


@pytest.fixture(params=[(200, 0.5), (5000, 0.5), (5000, 0.02)], ids=str)
def labels(request):
    row_count, share = request.param
    return np.random.default_rng(0).permutation(row_count) < share * row_count


def test_identifiers_constants_and_leaks_are_named_in_any_row_order(labels):
    rng, row_count = np.random.default_rng(1), len(labels)
    expected = {
        ExclusionReason.IDENTIFIER: {
            "counter": np.arange(row_count),
            "filtered counter": 1000 + rng.permutation(2 * row_count)[:row_count],
            "customerId": rng.integers(0, 10**6, row_count),
            "token": [str(uuid.UUID(bytes=rng.bytes(16))) for _ in labels],
            "code": [f"C-{10234 + row}" for row in range(row_count)],
        },
        ExclusionReason.CONSTANT: {"one": 1.5, "word": "same"},
        ExclusionReason.EMPTY: {"nothing": np.nan},
        ExclusionReason.RECODING: {
            "copy": labels,
            "recoded": np.where(labels, rng.choice(["a", "b"], row_count), "c"),
            "interleaved": np.where(labels, 2, rng.choice([1, 3], row_count)),
        },
        ExclusionReason.SEPARATING: {"separating": rng.random(row_count) - labels},
        ExclusionReason.PRESENT_FOR_ONE_CLASS: {
            "closed on": np.where(labels & (rng.random(row_count) < 0.6), "2024-01-31", None),
        },
    }
    table = pd.DataFrame({name: x for group in expected.values() for name, x in group.items()})
    reasons = screen_columns(table, labels)
    assert reasons == {name: reason for reason, group in expected.items() for name in group}
    order = np.argsort(labels)
    assert screen_columns(table.iloc[order], labels[order]) == reasons


def test_ordinary_columns_are_kept(labels):
    rng, row_count = np.random.default_rng(2), len(labels)
    words = ["".join(rng.choice(list("abcdefgh"), rng.integers(5, 12))) for _ in labels]
    table = pd.DataFrame(
        {
            "strong": rng.normal(3 * labels),
            "nearly the label": labels ^ (np.arange(row_count) % 50 == 0),
            "income": rng.lognormal(11, 1, row_count).round(),
            "bytes": rng.integers(0, 10**9, row_count),
            "revenue": rng.integers(10**8, 10**9, row_count),
            "paid": rng.integers(0, 30 * row_count, row_count),
            "unix time": rng.integers(1_600_000_000, 1_700_000_000, row_count),
            "day": pd.date_range("2000-01-01", periods=row_count),
            "store_id": rng.integers(0, 12, row_count),
            "ticked": np.where(rng.random(row_count) < 0.5, "x", None),
            "rare": np.where(np.arange(row_count) == labels.argmin(), 1, np.nan),
            "name": words,
            "domain": [f"{word}{row}.com" for row, word in enumerate(words)],
            "address": [f"{row} {word} Street" for row, word in enumerate(words)],
        }
    )
    assert screen_columns(table, labels) == {}


def test_a_few_rows_may_separate_by_chance():
    table = pd.DataFrame({"x": [0.1, 0.2, 0.3, 0.7, 0.8, 0.9]})
    assert screen_columns(table, np.arange(6) > 2) == {}


def test_missingness_in_one_class_is_excluded_like_presence_in_one_class():
    indices = np.arange(30_000)
    values = np.random.default_rng(0).normal(size=30_000)
    table = pd.DataFrame({"missing": np.where(indices < 205, np.nan, values)})
    table["present"] = np.where(indices < 205, values, np.nan)
    assert screen_columns(table, indices < 740) == {
        "missing": ExclusionReason.MISSING_FOR_ONE_CLASS,
        "present": ExclusionReason.PRESENT_FOR_ONE_CLASS,
    }
