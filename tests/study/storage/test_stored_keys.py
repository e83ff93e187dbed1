"""The keys and columns of stored files. Changing one needs a new format and a migration."""

import json
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

from scaling.core.types import ClassCounts
from scaling.study.config.arms import Arm
from scaling.study.config.run_spec import RunSpec
from scaling.study.selections import load_selections
from scaling.study.storage.store import StudyStore
from tests.helpers import MeanDifference, make_blobs, train_study

FORMAT_2 = Path(__file__).parent / "stored/format-2"
RUN_KEYS = ["n_pos", "n_neg", "seed", "arm"]
METRICS = ["AUC", "AP", "balanced_accuracy"] + [
    name for rate in (90, 99, 99.9) for name in (f"TNR@{rate}%TPR", f"TPR@{rate}%TNR")
]
FEATURES = ["val_pos", "val_neg", *METRICS, "default_TPR", "default_TNR"]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return train_study(
        make_blobs(200).assign(ward=list(range(40)) * 5, region=["north", "south"] * 100),
        tmp_path_factory.mktemp("study"),
        model=MeanDifference(),
        group="ward",
        by="region",
        grid={"cells": [[20, 20]]},
        arms={"cleaned": {"flip": 0.2, "relabel": {"strategy": "random"}}},
    ).directory


def test_manifest_round_trips_with_the_released_keys():
    manifest = StudyStore(FORMAT_2).load_manifest()
    stored = json.loads((FORMAT_2 / "study.json").read_text())
    assert json.loads(manifest.model_dump_json(exclude_unset=True)) == stored


def test_manifest_round_trips_with_exactly_the_keys_of_format_3():
    directory = FORMAT_2.with_name("format-3")
    manifest = StudyStore(directory).load_manifest()
    stored = json.loads((directory / "study.json").read_text())
    assert json.loads(manifest.model_dump_json()) == stored


def test_selection_round_trips_with_the_keys_of_format_3():
    directory = FORMAT_2.with_name("format-3")
    (selection,) = load_selections(StudyStore(directory))
    metadata = pq.read_schema(directory / "selections/1.parquet").metadata
    assert selection.model_dump() == json.loads(metadata[b"selection"])


def test_provenance_round_trips_with_the_released_keys():
    store = StudyStore(FORMAT_2)
    key = store.load_manifest().runs[-1].key
    stored = json.loads(pq.read_schema(store.get_run_path(key)).metadata[b"provenance"])
    assert store.load_run(key).provenance.model_dump(exclude_none=True) == stored


def test_key_of_a_selector_with_every_treatment_is_pinned():
    arm = Arm(
        flip=0.1,
        relabel={"strategy": "confusion", "share": 0.2, "in_sample": True, "folds": 4},
        add_rows=0.5,
        weights={"positive": 2, "negative": 3},
    )
    run = RunSpec("spec", "split", ClassCounts(1, 2), 3, arm.treatment, (0, 4))
    assert run.compute_key("sample") == "3f7ac6e1e19792da9a5d3f51"


@pytest.mark.parametrize(
    ("pattern", "columns"),
    [
        ("rows.parquet", ["identity", "row", "cluster", "segment"]),
        ("splits/*.parquet", ["identities", "folds", "validates", "trains"]),
        ("runs/*.parquet", ["label", "score"]),
        ("curves.parquet", [*RUN_KEYS, "tpr", "tnr"]),
        ("pooled.parquet", [*RUN_KEYS, "split", "tpr", "tnr"]),
    ],
)
def test_parquet_columns_are_pinned(directory, pattern, columns):
    assert pq.read_schema(next(directory.glob(pattern))).names == columns


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("features.csv", [*RUN_KEYS, *FEATURES]),
        (
            "cells.csv",
            ["n_pos", "n_neg", "arm", *FEATURES, "split", "effective_pos", "effective_neg"],
        ),
        (
            "runs.csv",
            [
                *RUN_KEYS,
                "threshold",
                "rows",
                "seconds",
                "device",
                "training_auc",
                "flipped",
                "file",
                "relabelled",
                "mended",
            ],
        ),
    ],
)
def test_csv_columns_are_pinned(directory, name, columns):
    assert pd.read_csv(directory / name).columns.tolist() == columns
