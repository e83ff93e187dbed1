import io

import numpy as np
import pandas as pd
import pytest

from scaling.core.errors import StudyStateError
from scaling.io.spreadsheet import encode_csv
from scaling.study.selections import load_selections, record_selection
from scaling.study.storage.store import StudyStore
from tests.helpers import make_blobs
from tests.study.rounds import run_round

FORECAST = {"metric": "AUC", "gain": 0.02, "high": float("inf")}


def make_rows(row_count, seed):
    table = make_blobs(row_count, 0.2, seed, column_count=3).sample(frac=1, random_state=seed)
    table["x0"] /= 3
    plans = np.random.default_rng(seed).choice(["=basic", "+plus", "Pro"], row_count)
    return table.assign(plan=plans).reset_index(drop=True)


def select_batch(first_round, directory, pool):
    """Record the 100 rows of `pool` with the highest `x1`, and 50 random ones."""
    selected = pool.nlargest(100, "x1")
    batch = pd.concat([selected, pool.drop(selected.index)[:50]])
    inputs = batch.drop(columns="label")
    store = StudyStore(directory)
    record_selection(store, first_round.design.dataset, inputs, np.arange(150) >= 100, FORECAST)
    return batch


def list_unvalidated_rows(design):
    split = design.split
    return set(split.row_indices[split.is_training & ~split.is_validation])


def test_batch_is_stored_with_its_forecast(tmp_path):
    first = run_round(make_rows(400, 0), tmp_path)
    for seed in (1, 2):
        select_batch(first, tmp_path, make_rows(1_000, seed))
    selections = load_selections(StudyStore(tmp_path))
    assert [selection.number for selection in selections] == [1, 2]
    assert (selections[0].selected_count, selections[0].random_count) == (100, 50)
    assert selections[0].forecast == FORECAST
    assert run_round(make_rows(400, 0), tmp_path).trained_count == 0
    (tmp_path / "selections/1.parquet").write_bytes(b"truncated")
    with pytest.raises(StudyStateError, match=r"1\.parquet"):
        run_round(make_rows(400, 0), tmp_path)


def test_selected_rows_train_only_and_random_rows_validate(tmp_path):
    table = make_rows(400, 0)
    first = run_round(table, tmp_path)
    batch = select_batch(first, tmp_path, make_rows(1_000, 1))
    # The batch passes through a spreadsheet, which escapes formulas and keeps ten digits.
    returned = pd.read_csv(io.BytesIO(encode_csv(batch)))
    returned["x0"] = returned["x0"].map(lambda value: float(f"{value:.10g}"))
    grown = pd.concat([table, returned], ignore_index=True)
    second = run_round(grown[grown.columns[::-1]], tmp_path)
    assert list_unvalidated_rows(second.design) == set(range(400, 500))
    assert first.keys < second.keys
    assert second.manifest.prevalence == first.manifest.prevalence
    assert "x1" not in second.manifest.appended_rows.shifted_columns
    (selection,) = second.manifest.returned_selections
    assert (selection.number, selection.split_index) == (1, 1)
    assert selection.selected.n_pos == batch["label"][:100].sum()

    grown = pd.concat([grown, make_rows(200, 2)], ignore_index=True)
    assert list_unvalidated_rows(run_round(grown, tmp_path).design) == set(range(400, 500))


@pytest.mark.parametrize("edit", ["dropped column", "deleted row", "holdout", "time"])
def test_selected_rows_never_validate_after_other_edits(tmp_path, edit):
    table = make_rows(400, 0)
    batch = select_batch(run_round(table, tmp_path), tmp_path, make_rows(1_000, 1))
    grown = pd.concat([table[1:] if edit == "deleted row" else table, batch], ignore_index=True)
    options = {
        "dropped column": {"drop": ["x2"]},
        "holdout": {"validation": 100},
        "time": {"time": "x2"},
    }
    later = run_round(grown, tmp_path, **options.get(edit, {}))
    split = later.design.split
    selected_rows = set(range(len(grown) - 150, len(grown) - 50))
    assert set(np.flatnonzero(later.design.data.selection_numbers)) == selected_rows
    assert not selected_rows & set(split.row_indices[split.is_validation])
    assert later.manifest.prevalence == 0.2


def test_equal_rows_count_as_selected_only_as_often_as_they_were(tmp_path):
    def make_coarse_rows(row_count, seed):
        table = make_rows(row_count, seed)
        return table[["plan", "label"]].assign(x1=table["x1"].round().clip(-1, 1))

    table = make_coarse_rows(400, 0)
    batch = select_batch(run_round(table, tmp_path), tmp_path, make_coarse_rows(1_000, 1))
    assert not run_round(table, tmp_path, validation=100).design.data.selection_numbers.any()
    grown = pd.concat([table, make_coarse_rows(300, 2), batch], ignore_index=True)
    rows = sorted(list_unvalidated_rows(run_round(grown, tmp_path).design))
    assert min(rows) >= 400
    counts = grown.iloc[rows].value_counts(["plan", "x1"])
    assert counts.to_dict() == batch[:100].value_counts(["plan", "x1"]).to_dict()
