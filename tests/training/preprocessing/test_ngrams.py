import re
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scaling.data.column_types import ColumnType
from scaling.training.examples import encode_examples
from scaling.training.preprocessing import ngrams
from tests.training.helpers import make_spec

TEXTS = st.lists(st.text("abAB é字,. ", max_size=12), min_size=1, max_size=6)


def hash_texts(texts, unit, salt=0):
    return split_bags(ngrams.hash_ngrams(pa.chunked_array([texts], pa.string()), unit, salt))


def split_bags(bags):
    return [row.tolist() for row in np.split(bags.tokens, bags.offsets[1:-1])]


def list_ngrams(text, unit):
    units = re.findall(r"[^ ,.]+", text.lower()) if unit == "words" else f" {text.lower()} "
    sizes = range(1, ngrams.MAX_NGRAM_LENGTH[unit] + 1)
    return [
        tuple(units[i : i + n]) for i in range(len(units)) for n in sizes if i + n <= len(units)
    ]


@pytest.mark.parametrize("unit", ["words", "characters"])
@given(texts=TEXTS)
def test_tokens_correspond_to_ngrams(unit, texts):
    pairs = {
        pair
        for text, tokens in zip(texts, hash_texts(texts, unit), strict=True)
        for pair in zip(list_ngrams(text, unit), tokens, strict=True)
    }
    assert len(pairs) == len({ngram for ngram, _ in pairs})
    assert len(pairs) - len({token for _, token in pairs}) <= 1  # Room for one collision.


@pytest.mark.parametrize("unit", ["words", "characters"])
def test_hash_is_independent_of_row_index(unit):
    texts = [f"Line {number} of many, with sömé words" for number in range(9_000)]
    many = hash_texts(texts, unit)
    assert [many[0], many[-1]] == [hash_texts([text], unit)[0] for text in (texts[0], texts[-1])]


def test_collision_rate_matches_uniform_hashing():
    tokens = [row[0] for row in hash_texts([f"w{number}" for number in range(50_000)], "words")]
    expected = 50_000**2 / 2 / 2**ngrams.BUCKET_BITS
    assert 50_000 - len(set(tokens)) < 1.3 * expected


@given(texts=TEXTS)
def test_merge_bags_preserves_tokens(texts):
    column = pa.chunked_array([texts], pa.string())
    parts = [ngrams.hash_ngrams(column, "words", 0), ngrams.hash_ngrams(column, "characters", 1)]
    for merged, *originals in zip(
        *map(split_bags, [ngrams.merge_bags(parts), *parts]), strict=True
    ):
        assert Counter(merged) == Counter(originals[0] + originals[1])


def test_salt_changes_buckets():
    assert hash_texts(["same"], "words", 0) != hash_texts(["same"], "words", 1)


@pytest.mark.parametrize(
    ("text", "unit"),
    [("San Juan", "characters"), ("a b c d e f g h", "words"), ("字" * 200, "characters")],
)
def test_choose_ngram_unit(text, unit):
    assert ngrams.choose_ngram_unit(pa.chunked_array([[text]])) == unit


def test_unit_depends_on_neither_the_order_nor_the_subset_of_rows():
    texts = ["name"] * 11_000 + ["a b c d e f g h i j k l"] * 11_000
    column_types = {"text": ColumnType.TEXT}
    spec = make_spec("linear", column_types=column_types)

    def encode_name(texts):
        rows = np.array([texts.index("name")])
        table = pd.DataFrame({"text": texts})
        return encode_examples({"": spec}, table, column_types, rows)[""].bags.tokens.tolist()

    expected = ngrams.hash_ngrams(pa.chunked_array([["name"]]), "words").tokens.tolist()
    assert encode_name(texts) == encode_name(texts[::-1]) == expected
