import tomllib

import polars
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from scaling.core.errors import (
    DataValueError,
    InsufficientDataError,
    ParameterError,
    ResourceLimitError,
)
from tests.helpers import design_study, make_blobs

GRID = {"sizes": [100], "positive_shares": [0.5], "seeds": 1}


def compute_run_keys(table=None, **settings):
    design = design_study(make_blobs() if table is None else table, **{"grid": GRID} | settings)
    return {key: spec.compute_key() for key, spec in design.runs.items()}


@pytest.mark.parametrize(
    ("settings", "error_type", "pattern"),
    [
        ({"grid": {"size": [100]}}, ParameterError, "grid.*'size'.*'sizes'"),
        ({"gird": {}}, ParameterError, "'gird'.*'grid'"),
        (
            {"model": {"kind": "mlp", "hiden": [4]}},
            ParameterError,
            "model.*'hiden'.*'hidden'",
        ),
        ({"model": "forest"}, ParameterError, "'forest'"),
        ({"training": {"epochs": -1}}, ParameterError, "training.epochs"),
        ({"arms": {"a": {"flip": 2}}}, ParameterError, "arms.a.flip"),
        (
            {"arms": {"a": {"model": {"kind": "mlp", "hiden": [4]}}}},
            ParameterError,
            "arms.a.model.*'hiden'",
        ),
        (
            {"arms": {"a": {"relabel": {"strategy": "x"}}}},
            ParameterError,
            "arms.a.relabel.strategy",
        ),
        ({"arms": {"baseline": {"flip": 0.1}}}, ParameterError, "'baseline'"),
        ({"metrics": ["TNR@99"]}, ParameterError, "TNR@99"),
        ({"plans": [{"metric": "AUC"}]}, ParameterError, "`target`.*`budget`"),
        ({"grid": {"sizes": [2_000]}}, InsufficientDataError, "1,200 positives"),
        ({"grid": {"sizes": [4]}}, ParameterError, "0 positives"),
        (
            {"grid": {"cells": [[1_100, 9]]}, "arms": {"a": {"add_rows": 0.1}}},
            InsufficientDataError,
            "1,210",
        ),
        ({"grid": GRID | {"seeds": 10**9}}, ResourceLimitError, "100,000"),
        ({"grid": {"sizes": [10**400]}}, ParameterError, "grid.sizes"),
        ({"arms": {"a": {"relabel": {"folds": 10**9}}}}, ParameterError, "arms.a.relabel.folds"),
        ({"arms": {"a\x1b[2J": {}}}, ParameterError, "x1b"),
        ({"split": "random", "time": "x0"}, ParameterError, "`time`"),
    ],
)
def test_invalid_experiment_is_rejected(settings, error_type, pattern):
    with pytest.raises(error_type, match=pattern):
        design_study(make_blobs(), **settings)


def test_a_larger_grid_keeps_the_runs_it_had():
    larger = compute_run_keys(
        grid=GRID | {"sizes": [100, 200], "seeds": 2}, arms={"noisy": {"flip": 0.1}}
    )
    assert compute_run_keys().items() < larger.items()
    assert len(set(larger.values())) == 8


@pytest.mark.parametrize(
    "change",
    [
        {"table": make_blobs(seed=1)},
        {"validation": 500},
        {"positive": 0},
        {"drop": ["x0"]},
        {"model": {"kind": "mlp", "hidden": [96]}},
        {"training": {"learning_rate": 0.02}},
    ],
    ids=lambda change: next(iter(change)),
)
def test_settings_that_affect_scores_change_the_hash(change):
    assert not set(compute_run_keys().values()) & set(compute_run_keys(**change).values())


def test_the_saved_experiment_gives_the_same_runs(tmp_path):
    make_blobs(positive_share=0.02).to_csv(tmp_path / "mine.csv", index=False)
    arms = {"wide é": {"model": {"kind": "mlp", "hidden": [200]}, "weights": {"positive": 9}}}
    first = design_study(tmp_path / "mine.csv", label="label", arms=arms)
    (directory := tmp_path / "study").mkdir()
    (directory / "experiment.toml").write_text(first.format_experiment(directory))
    assert tomllib.loads(first.format_experiment(directory))["data"]["path"] == "../mine.csv"
    assert design_study(directory / "experiment.toml").runs == first.runs


def test_add_rows_arm_keeps_the_automatic_grid_and_adds_a_fillable_cell():
    plain, more = (
        set(design_study(make_blobs(), arms=arms).runs) for arms in ({}, {"a": {"add_rows": 0.2}})
    )
    assert plain < more
    assert max(cell for arm, cell, _ in more if arm == "a") == (1_000, 1_000)


def save_experiment(design, directory):
    directory.mkdir()
    (directory / "experiment.toml").write_text(design.format_experiment(directory))
    return directory


def test_a_saved_experiment_finds_the_module_beside_the_original(tmp_path):
    make_blobs().to_csv(tmp_path / "mine.csv", index=False)
    (tmp_path / "models.py").write_text("from tests.helpers import MeanDifference")
    file = tmp_path / "mine.toml"
    file.write_text(
        'data = {path = "mine.csv", label = "label"}\nmodel.kind = "models:MeanDifference"'
    )
    first = design_study(file)
    assert design_study(save_experiment(first, tmp_path / "study")).runs == first.runs


def test_saved_experiment_requires_the_model_object(tmp_path):
    make_blobs().to_csv(tmp_path / "mine.csv", index=False)
    first = design_study(tmp_path / "mine.csv", label="label", model=LogisticRegression(alpha=1e4))
    directory = save_experiment(first, tmp_path / "study")
    with pytest.raises(ParameterError, match="passed_from_python"):
        design_study(directory)
    assert design_study(directory, model=LogisticRegression(alpha=1e4)).runs == first.runs


def test_python_input_types_are_accepted():
    table = make_blobs(400)[100:]
    texts = "word " + table["x0"].round(2).astype(str) + " and more"
    assert list(design_study(texts, label=table["label"], keep=["x0"]).dataset.columns) == ["x0"]
    assert "x0" not in design_study(table, data={"drop": ["x0"]}).dataset.columns
    values, labels = table.to_numpy()[:, :6], table["label"].to_numpy()
    with_validation = design_study(
        values[::2], label=labels[::2], validation=(values[1::2], labels[1::2])
    )
    assert len(with_validation.split.get_validation_indices(0)) == 150
    with pytest.raises(DataValueError, match="csr_matrix"):
        design_study(sparse.csr_matrix(values), label=labels)


def test_frames_of_other_libraries_and_labels_in_another_order():
    table = make_blobs(200).sample(frac=1, random_state=0)
    inputs, labels = table.drop(columns="label"), table["label"]
    expected = design_study(table).dataset.identities.tolist()
    for given, label in (
        (polars.from_pandas(table), "label"),
        (polars.from_pandas(inputs), polars.Series(labels)),
        (inputs, labels[::-1]),
    ):
        dataset = design_study(given, label=label).dataset
        assert (dataset.identities.tolist(), list(dataset.columns)) == (expected, list(inputs))


def test_split_rule_has_the_stored_format():
    design = design_study(make_blobs(200), validation={"positive": 10, "negative": 20})
    assert design.history.rule == "(None, None, 'auto', Counts(n_pos=10, n_neg=20), True)"
