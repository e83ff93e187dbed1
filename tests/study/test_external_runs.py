import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import scaling
from scaling.core.errors import (
    ColumnNotFoundError,
    DataValueError,
)
from tests.helpers import (
    MeanDifference,
    collect_study,
    make_blobs,
    make_gaussian_scores,
    train_study,
)

CELLS = [(10, 90), (50, 50)]


def collect_tables(directory, *tables, **options):
    return collect_study(tables, directory, **options)


def test_export_and_collect_reproduce_local_features(tmp_path):
    table = make_blobs(positive_share=0.3)
    settings = {"label": "label", "validation": 600, "grid": {"cells": CELLS, "seeds": 2}}
    rows = scaling.export(table, tmp_path / "external", **settings)
    validation, inputs = pd.read_csv(rows / "validation.csv"), table.drop(columns="label")
    (scores := tmp_path / "scores").mkdir()
    for path in rows.glob("pos*.csv"):
        sample = pd.read_csv(path)
        assert sample["label"].tolist() == table["label"][sample["row"]].tolist()
        model = MeanDifference().fit(inputs.iloc[sample["row"]], sample["label"].to_numpy())
        scored = validation.assign(
            score=model.decision_function(inputs.iloc[validation["row"]]).array
        )
        scored.sample(frac=1, random_state=0).to_csv(scores / path.name, index=False)
    external = collect_tables(tmp_path / "external", scores).features
    local = train_study(
        table, tmp_path / "local", model=MeanDifference(), inputs="columns", **settings
    )
    pd.testing.assert_frame_equal(external, local.features)


def test_features_agree_with_scikit_learn_and_ap_is_at_the_stated_prevalence(tmp_path):
    scores = make_gaussian_scores(CELLS[:1], seed_count=1)
    (run,) = collect_tables(tmp_path, scores, prevalence=0.1).features.to_dict("records")
    weights = np.where(scores["label"], 0.1, 0.9)
    assert run["AUC"] == pytest.approx(roc_auc_score(scores["label"], scores["score"]))
    assert run["AP"] == pytest.approx(
        average_precision_score(scores["label"], scores["score"], sample_weight=weights)
    )
    assert run["default_TPR"] == np.mean(scores["score"][scores["label"] == 1] >= 0)


def test_collect_adds_new_runs_and_replaces_existing_ones(tmp_path):
    first = collect_tables(tmp_path, make_gaussian_scores(CELLS)).features
    second = collect_tables(
        tmp_path, make_gaussian_scores([CELLS[1], (90, 10)], separation_offset=1)
    ).features
    assert len(second) == 6
    assert (second["AUC"][:4] > first["AUC"]).tolist() == [False, False, True, True]


@pytest.mark.parametrize(
    ("corrupt", "error_type", "offending_value"),
    [
        (lambda table: table[:-1], DataValueError, "seed 1"),
        (lambda table: table.assign(row=table["row"] + table["seed"]), DataValueError, "seed 1"),
        (
            lambda table: table.assign(label=table["label"] ^ table["seed"]),
            DataValueError,
            "seed 1",
        ),
        (lambda table: table.drop(columns="seed"), DataValueError, "row 4000"),
        (lambda table: table.drop(columns="n_pos"), ColumnNotFoundError, "n_pos"),
        (lambda table: table.assign(n_neg=0.5), DataValueError, "n_neg"),
        (
            lambda table: table.assign(score=table["score"].mask(table.index == 7)),
            DataValueError,
            "7",
        ),
    ],
)
def test_invalid_scores_raise_and_store_nothing(tmp_path, corrupt, error_type, offending_value):
    with pytest.raises(error_type, match=offending_value):
        collect_tables(tmp_path, corrupt(make_gaussian_scores(CELLS)))
    assert not list(tmp_path.iterdir())


def test_subdirectories_are_arms_and_the_first_is_the_default_reference(tmp_path):
    for arm in ("a", "b"):
        (directory := tmp_path / "scores" / arm).mkdir(parents=True)
        make_gaussian_scores(CELLS).drop(columns="arm").to_csv(directory / "all.csv", index=False)
    assert collect_tables(tmp_path / "study", tmp_path / "scores").manifest.reference_arms == {
        "b": "a"
    }


def test_threshold_is_part_of_the_run_key(tmp_path):
    scores = make_gaussian_scores(CELLS)
    low, high = (collect_tables(tmp_path, scores, threshold=at).runs["file"] for at in (0.1, 1.9))
    assert not set(low) & set(high)


def test_arms_with_no_seed_in_common_are_not_compared(tmp_path):
    other = make_gaussian_scores(CELLS, arm="other")
    study = collect_tables(
        tmp_path, make_gaussian_scores(CELLS), other.assign(seed=other["seed"] + 5)
    )
    assert not any(item.arm for item in study.findings.recommendations)


def test_exported_row_numbers_index_what_pandas_reads(tmp_path):
    lines = make_blobs(300).sample(frac=1, random_state=0).to_csv(index=False).splitlines()
    (path := tmp_path / "mine.csv").write_text("\n".join([*lines[:3], ",,,,,,", "", *lines[3:]]))
    rows = scaling.export(path, tmp_path / "study", label="label", grid={"cells": CELLS})
    for exported in map(pd.read_csv, rows.glob("*.csv")):
        assert pd.read_csv(path)["label"][exported["row"]].tolist() == exported["label"].tolist()


@pytest.mark.parametrize(
    ("name", "run"),
    [
        ("pos10k_neg90k_seed1", (10_000, 90_000, 1)),
        ("pos10_000_neg90_000_seed2", (10_000, 90_000, 2)),
        ("POS=1.5M-NEG=2,500", (1_500_000, 2_500, 0)),
        ("positives100_negatives1e4_seed_3", (100, 10_000, 3)),
        ("pos100_neg900_mlp_seed0", (100, 900, 0)),
        ("pos5kneg6kseed1", (5_000, 6_000, 1)),
    ],
)
def test_counts_are_parsed_from_the_file_name(tmp_path, name, run):
    scores = make_gaussian_scores(CELLS[:1], seed_count=1, row_count=40)[["row", "label", "score"]]
    scores.to_csv(tmp_path / f"{name}.csv", index=False)
    (entry,) = collect_tables(tmp_path / "study", tmp_path / f"{name}.csv").manifest.runs
    assert (*entry.cell, entry.seed) == run


def test_collected_scores_keep_their_rows_identifiers(tmp_path):
    scores = make_gaussian_scores(CELLS[:1], seed_count=1, row_count=40)
    scores["row"] = "case " + scores["row"].astype(str)
    stored = collect_tables(tmp_path, scores).scores(*CELLS[0])
    assert len(stored.merge(scores.astype({"label": bool}))) == 40


def test_exported_arms_keep_their_treatments(tmp_path):
    arms = {"more": {"add_rows": 0.5}, "weighted": {"weights": "balanced"}}
    rows = scaling.export(make_blobs(), tmp_path, label="label", grid={"cells": CELLS}, arms=arms)
    validation = pd.read_csv(rows / "validation.csv").assign(n_pos=10, n_neg=90, score=0.5)
    study = collect_tables(tmp_path, *(validation.assign(arm=arm) for arm in ("baseline", *arms)))
    assert [study.manifest.treatments[arm].uses_baseline_data for arm in arms] == [False, True]


def test_exporting_calls_no_model_and_imports_no_module(tmp_path):
    make_blobs(300).to_csv(tmp_path / "mine.csv", index=False)
    (tmp_path / "theirs.py").write_text(f"open({str(tmp_path / 'called')!r}, 'w')")
    (file := tmp_path / "received.toml").write_text(
        'data = {path = "mine.csv", label = "label"}\nmodel.kind = "theirs:Model"'
    )
    assert (scaling.export(file, tmp_path / "study") / "validation.csv").exists()
    assert not (tmp_path / "called").exists()
