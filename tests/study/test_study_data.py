"""A study whose data file is appended to, reordered or saved again."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import scaling
from scaling.core.errors import InsufficientDataError
from scaling.data.dependence import AmbiguousSplitError
from scaling.study.repeated_rows import find_repeated_rows
from tests.helpers import MeanDifference, design_study, make_blobs, train_study
from tests.study.rounds import run_round


def make_table(row_count=400, positive_share=0.3, seed=0):
    """Return shuffled rows with numbers of 17 digits, missing values and a category."""
    generator = np.random.default_rng(seed)
    table = make_blobs(row_count, positive_share, seed, column_count=3) / [3, 7e-9, 1.1e9, 1]
    table = table.assign(
        label=table["label"].astype(int),
        visits=np.where(generator.random(row_count) < 0.1, np.nan, generator.poisson(3, row_count)),
        region=generator.choice(["North", "South"], row_count),
    )
    return table.sample(frac=1, random_state=seed).reset_index(drop=True)


def run_on_file(table, tmp_path, float_format=None, **settings):
    table.to_csv(tmp_path / "data.csv", index=False, float_format=float_format)
    return run_round(tmp_path / "data.csv", tmp_path / "study", **settings)


@settings(max_examples=15)
@given(
    seed=st.integers(0, 1_000),
    columns=st.permutations(["x0", "x1", "x2", "visits", "region", "label"]),
    file_format=st.sampled_from(["15 digits", "17 digits", "tsv", "parquet", "xlsx"]),
    split=st.sampled_from([{}, {"validation": 60}, {"time": "x0"}]),
)
def test_resaving_or_reordering_a_file_retrains_nothing(
    tmp_path_factory, seed, columns, file_format, split
):
    directory = tmp_path_factory.mktemp("resaved")
    table = make_table(200, 0.5, seed)
    if "time" in split:
        table["x0"] = np.random.default_rng(seed).random(200)
    first = run_on_file(table, directory, **split)
    edited = table[columns].sample(frac=1, random_state=seed)
    path = directory / f"edited.{'csv' if 'digits' in file_format else file_format}"
    match file_format:
        case "parquet":
            edited.to_parquet(path, index=False)
        case "xlsx":
            edited.to_excel(path, index=False)
        case "tsv":
            edited.to_csv(path, sep="\t", index=False, lineterminator="\r\n")
        case _:
            edited.to_csv(path, index=False, float_format=f"%.{file_format[:2]}g")
    second = run_round(path, directory / "study", **split)
    assert (second.trained_count, second.manifest.round_number) == (0, 1)
    assert second.keys == first.keys
    assert list(second.design.dataset.table) == list(first.design.dataset.table)
    scores = scaling.Study(directory / "study").scores(10, 10)
    assert scores["label"].tolist() == edited["label"].iloc[scores["row"]].tolist()


def test_column_that_was_constant_becomes_an_input_once_it_varies(tmp_path):
    table = make_table(1_500)
    is_web = (table.index < 300) | (table["label"] ^ (table.index % 5 == 0)).astype(bool)
    table["channel"] = np.where(is_web, "web", "shop")
    first = run_on_file(table[:300], tmp_path)
    assert "channel" in first.manifest.data_summary.dropped_columns
    table.to_csv(tmp_path / "data.csv", index=False)
    study_directory = tmp_path / "study"
    second = run_round(study_directory, study_directory)
    (tmp_path / "fresh").mkdir()
    assert second.keys == run_on_file(table, tmp_path / "fresh").keys
    assert "channel" in second.design.dataset.columns
    assert second.manifest.prevalence == first.manifest.prevalence


def test_saved_experiment_has_no_inferred_column_roles(tmp_path):
    run_on_file(make_table().assign(constant=1), tmp_path, drop=["x1"])
    saved = tomllib.loads((tmp_path / "study/experiment.toml").read_text())["data"]
    assert saved == {"path": "../data.csv", "label": "label", "positive": "1", "drop": ["x1"]}


def test_positive_class_stays_when_it_becomes_the_majority(tmp_path):
    table = pd.concat([make_table(1_000), make_table(500, 1.0, seed=1)])
    table["label"] = table["label"].map({1: "spam", 0: "ham"})
    first = run_on_file(table[:1_000], tmp_path)
    second = run_on_file(table, tmp_path)
    assert (second.manifest.positive_class, second.manifest.prevalence) == ("spam", 0.3)
    assert first.keys < second.keys
    swapped = run_on_file(table, tmp_path, positive="ham")
    assert (swapped.manifest.positive_class, swapped.manifest.prevalence) == ("ham", 0.7)


def test_runs_and_prevalence_stay_after_appending_positives_with_15_digits(tmp_path):
    table = pd.concat([make_table(1_000, 0.05), make_table(900, 1.0, seed=1)])
    first = run_on_file(table[:1_000], tmp_path)
    before = scaling.Study(tmp_path / "study").features
    second = run_on_file(table, tmp_path, float_format="%.15g")
    assert first.keys < second.keys
    assert second.manifest.prevalence == 0.05
    pd.testing.assert_frame_equal(scaling.Study(tmp_path / "study").features[:1], before)
    assert run_on_file(table[10:], tmp_path).manifest.prevalence == 0.05


def test_prevalence_is_measured_again_if_all_rows_are_replaced(tmp_path):
    run_on_file(make_table(positive_share=0.3), tmp_path)
    assert run_on_file(make_table(400, 0.1, seed=1), tmp_path).manifest.prevalence == 0.1


def test_appended_spellings_keep_the_runs_and_the_segments(tmp_path):
    first = run_on_file(make_table(), tmp_path, by="region")
    appended = make_table(800, seed=1)
    appended["region"] = appended["region"].str.upper()
    second = run_on_file(pd.concat([make_table(), appended]), tmp_path, by="region")
    assert first.keys < second.keys
    assert second.design.dataset.segments.nunique() == 2


@pytest.mark.parametrize("split", [{}, {"split": "random"}, {"group": "ward"}])
def test_rows_appended_again_are_no_new_data(tmp_path, split):
    table = make_table(600).assign(ward=np.arange(600) % 150, record_id=np.arange(600))
    first = run_on_file(table, tmp_path, **split)
    doubled = pd.concat([table, table]).sample(frac=1, random_state=0)
    for _ in range(2):
        second = run_on_file(doubled, tmp_path, **split)
        assert (second.trained_count, second.manifest.round_number) == (0, 1)
        assert second.manifest.owned == first.manifest.owned
        assert second.manifest.data_summary.repeated_row_count == 600
    new_rows = make_table(200, seed=1).assign(ward=np.arange(200) + 150, record_id=range(600, 800))
    third = run_on_file(pd.concat([doubled, new_rows]), tmp_path, **split)
    assert third.manifest.appended_rows.added.total == 200


@pytest.mark.parametrize("value_count", [4, 300, 3_000, 10**12])
def test_rows_that_recur_by_chance_are_not_repeats(value_count):
    generator = np.random.default_rng(0)
    for new_count in (1, 30, 1_000, 5_000):
        hashes = generator.integers(value_count, size=1_000 + new_count).astype(np.uint64)
        assert not find_repeated_rows(hashes, np.arange(len(hashes)) < 1_000).any()
    tripled = np.tile(hashes[:1_000], 3)
    assert find_repeated_rows(tripled, np.arange(3_000) < 1_000).sum() == 2_000


def make_ambiguous_table(row_count):
    """Return rows whose label depends on a recurring name, which may be an entity."""
    generator = np.random.default_rng(0)
    names = generator.integers(200, size=row_count)
    probabilities = np.random.default_rng(1).choice([0.1, 0.9], 200)[names]
    return make_table(row_count).assign(
        label=(generator.random(row_count) < probabilities).astype(int),
        shop=[f"s{name}" for name in names],
    )


@pytest.mark.parametrize("answer", [{"group": "shop"}, {"keep": ["shop"]}, {"split": "random"}])
def test_answer_to_a_split_question_is_remembered(tmp_path, answer):
    table = make_ambiguous_table(2_000)
    with pytest.raises(AmbiguousSplitError):
        run_on_file(table[:1_600], tmp_path)
    first = run_on_file(table[:1_600], tmp_path, **answer)
    assert run_on_file(table[:1_600], tmp_path).keys == first.keys
    assert first.keys < run_on_file(table, tmp_path).keys
    (file := tmp_path / "mine.toml").write_text('data.path = "data.csv"')
    assert run_round(file, tmp_path / "study").trained_count == 0
    with pytest.raises(AmbiguousSplitError):
        run_on_file(table, tmp_path, split="auto")


def test_cell_of_all_rows_names_the_withheld_duplicates():
    table = make_table(600, 0.5)
    validation = pd.concat([make_table(200, 0.5, seed=1), table[:13]])
    with pytest.raises(InsufficientDataError, match=r"\b13 rows"):
        design_study(table, validation=validation, grid={"cells": [[300, 300]]})


class FirstColumn(MeanDifference):
    def decision_function(self, inputs):
        return inputs[:, 0]


def test_reordered_columns_give_a_new_run_the_same_scores(tmp_path):
    table = make_table(200)
    options = {"model": FirstColumn(), "grid": {"cells": [[20, 20]], "seeds": 1}}
    study = train_study(table, tmp_path, **options)
    expected = study.scores(20, 20)
    study.store.get_run_path(study.manifest.runs[0].key).unlink()
    retrained = train_study(table[table.columns[::-1]], tmp_path, **options)
    pd.testing.assert_frame_equal(retrained.scores(20, 20), expected, check_exact=True)
