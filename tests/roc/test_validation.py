"""Column types and index alignment, at every entry point."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from scaling.core.errors import (
    AmbiguousInputError,
    DataValueError,
    ParameterError,
)
from scaling.roc import by_segment, compare, deciding_rows, roc_curve

RNG = np.random.default_rng(0)
LABELS = RNG.random(400) < 0.5
TABLE = pd.DataFrame(
    {
        "labels": LABELS,
        "scores": RNG.normal(2 * LABELS),
        "weights": RNG.random(400),
        "groups": [f"g{number // 4}" for number in range(400)],
        "segments": RNG.choice(["a", "b"], 400),
    },
    index=[f"id{number}" for number in range(400)],
)
ENTRY_POINTS = {
    "roc_curve": lambda segments, **columns: roc_curve(**columns).interval("AUC"),
    "compare": lambda segments, scores, **columns: (
        compare(scores={"m": scores}, **columns).curves["m"].interval("AUC")
    ),
    "by_segment": lambda **columns: by_segment(**columns)["a"].tpr,
    "deciding_rows": lambda segments, groups, **columns: deciding_rows(
        **columns, metric="TNR@90%TPR"
    ).rows.tolist(),
}
parametrize_entry_points = pytest.mark.parametrize("call", ENTRY_POINTS.values(), ids=ENTRY_POINTS)


@parametrize_entry_points
@pytest.mark.parametrize("reordered_column", TABLE.columns[1:])
def test_series_in_another_order_are_aligned(call, reordered_column):
    assert call(**dict(TABLE) | {reordered_column: TABLE[reordered_column].sort_values()}) == call(
        **TABLE
    )


@parametrize_entry_points
@pytest.mark.parametrize(
    "columns",
    [
        pytest.param(dict(TABLE.reset_index(drop=True)), id="one index may be only a default"),
        pytest.param(dict(TABLE.set_index("segments", drop=False)), id="the index repeats"),
        pytest.param(dict(TABLE) | {"weights": np.ones(400)}, id="an array may follow either"),
    ],
)
def test_ambiguous_index_order_raises(call, columns):
    with pytest.raises(AmbiguousInputError):
        call(**columns | {"scores": columns["scores"].sort_values()})


def test_frame_of_scores_is_aligned_too():
    models = compare(TABLE["labels"], TABLE[["scores", "weights"]].sort_values("scores"))
    assert models.curves["scores"].metric("AUC") == roc_curve(LABELS, TABLE["scores"]).metric("AUC")


def test_unrelated_indexes_are_matched_by_position():
    rewrapped = pd.Series(TABLE["scores"].to_numpy())
    assert roc_curve(TABLE["labels"], rewrapped).metric("AUC") > 0.9


@parametrize_entry_points
@pytest.mark.parametrize("wrap", [pl.Series, pa.array])
def test_polars_and_arrow_columns(call, wrap):
    assert call(**{name: wrap(column.tolist()) for name, column in TABLE.items()}) == call(**TABLE)


@pytest.mark.parametrize("wrap", [pl.DataFrame, pa.table])
def test_polars_and_arrow_frames_keep_their_headers(wrap):
    scores = {name: TABLE[name].to_numpy() for name in ("scores", "weights")}
    expected = compare(LABELS, scores).difference("scores", "weights")
    assert compare(LABELS, wrap(scores)).difference("scores", "weights") == expected


def test_null_in_polars_raises_with_its_row():
    with pytest.raises(DataValueError, match="row 1"):
        roc_curve(pl.Series([1, 0, 0]), pl.Series([2, None, 1]))
    with pytest.raises(DataValueError, match="row 2"):
        roc_curve(pl.Series([True, False, None]), [1, 2, 3])


def test_list_valued_groups_raise():
    with pytest.raises(DataValueError, match="groups"):
        roc_curve([1, 0], [1, 0], groups=pd.Series([[1], [2]]))


def test_duplicate_model_names_raise():
    with pytest.raises(ParameterError):
        compare(LABELS, TABLE[["scores", "scores"]])
