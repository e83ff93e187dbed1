import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scaling.core.errors import (
    InsufficientDataError,
)
from scaling.core.types import ClassCounts
from scaling.data.sampling import NestedSampler
from scaling.data.splits import split_dataset
from tests.data.test_dataset import load_table
from tests.helpers import make_blobs


def get_split_values(table, column, split, seed=0):
    return (
        set(table[column].iloc[rows])
        for rows in (split.get_training_indices(seed), split.get_validation_indices(seed))
    )


@settings(max_examples=15)
@given(st.integers(40, 400), st.floats(0.15, 0.85))
def test_folds_partition_the_rows_and_are_stratified(rows, share):
    dataset = load_table(make_blobs(rows, share))
    split = split_dataset(dataset)
    folds = [split.get_validation_indices(seed) for seed in range(5)]
    assert sorted(np.concatenate(folds)) == list(range(rows))
    for seed, fold in enumerate(folds):
        assert sorted([*fold, *split.get_training_indices(seed)]) == list(range(rows))
    assert (
        np.ptp([ClassCounts.from_labels(dataset.labels[fold]) for fold in folds], axis=0).max() <= 2
    )


def test_a_holdout_has_exactly_half_from_each_class():
    dataset = load_table(make_blobs(positive_share=0.2))
    split = split_dataset(dataset, 500)
    assert ClassCounts.from_labels(dataset.labels[split.get_validation_indices(1)]) == (250, 250)
    assert len(split.get_training_indices(1)) == 2_500


def test_large_dataset_gets_a_holdout():
    split = split_dataset(load_table(make_blobs(100_000, column_count=1)))
    assert (split.fold_count, len(split.get_validation_indices(0))) == (1, 20_000)


def test_a_file_sorted_by_label_gives_the_samples_of_a_shuffled_one():
    samples = []
    for dataset in (
        load_table(make_blobs()),
        load_table(make_blobs().sample(frac=1, random_state=0)),
    ):
        rows = NestedSampler(
            split_dataset(dataset).get_training_indices(1), dataset.labels
        ).draw_sample(ClassCounts(30, 70), seed=1)
        samples.append(dataset.table.iloc[rows].to_numpy())
    np.testing.assert_array_equal(*samples)


@pytest.mark.parametrize("validation", [None, 600])
def test_no_group_both_trains_and_validates(validation):
    table = make_blobs().assign(ward=np.random.default_rng(0).integers(200, size=3_000))
    dataset = load_table(table, group="Ward")
    split = split_dataset(dataset, validation)
    pool, validation_values = get_split_values(table, "ward", split)
    assert not pool & validation_values
    assert len(split.get_training_indices(0)) > 2_000
    assert "ward" not in dataset.columns


def test_both_classes_of_a_holdout_come_from_the_same_groups():
    table = make_blobs(20_000, positive_share=0.05).assign(site=np.arange(20_000) % 40)
    validation_values = table.iloc[
        split_dataset(load_table(table, group="site"), 800).get_validation_indices(0)
    ]
    assert (
        pd.crosstab(validation_values["site"], validation_values["label"]).to_numpy().tolist()
        == [[25, 25]] * 16
    )


def test_three_groups_make_three_folds():
    table = make_blobs(600).assign(site=np.arange(600) % 3)
    assert split_dataset(load_table(table, group="site")).fold_count == 3


def test_validation_file_validates_and_its_duplicates_do_not_train():
    table = make_blobs(400)
    validation_table = (
        pd.concat([make_blobs(100, seed=1), table[:10]]).rename(columns=str.upper).iloc[:, ::-1]
    )
    dataset = load_table(table, validation_table)
    split = split_dataset(dataset)
    assert sorted(dataset.file_indices[split.get_validation_indices(0)]) == list(range(110))
    assert sorted(split.get_training_indices(0)) == list(range(10, 400))


@pytest.mark.parametrize("group", [None, "ward"])
def test_time_split_validates_on_later_rows_of_other_groups(group):
    rng = np.random.default_rng(0)
    table = make_blobs().assign(day=rng.integers(300, size=3_000), ward=np.arange(3_000) % 100)
    split = split_dataset(load_table(table, time="day", group=group))
    for seed in range(split.fold_count):
        pool, validation_values = get_split_values(table, "day", split, seed)
        assert max(pool) < min(validation_values)
        assert bool(set.intersection(*get_split_values(table, "ward", split, seed))) == (
            group is None
        )
    assert split.is_validation.mean() == pytest.approx(0.2, abs=0.01)


def test_appended_rows_join_their_group_and_existing_rows_keep_their_fold():
    table = make_blobs().sample(frac=1, random_state=0).assign(ward=np.arange(3_000) % 700)
    earlier = split_dataset(load_table(table[:500], group="ward"))
    later = split_dataset(load_table(table, group="ward"), previous=earlier)
    for seed in range(5):
        assert set(earlier.get_validation_indices(seed)) < set(later.get_validation_indices(seed))
        assert not set.intersection(*get_split_values(table, "ward", later, seed))


@pytest.mark.parametrize(
    ("table", "options", "validation", "error_type", "pattern"),
    [
        (make_blobs(), {}, 3_000, InsufficientDataError, "1,500.*`validation`"),
        (
            make_blobs(100, positive_share=0.01),
            {},
            None,
            InsufficientDataError,
            "1 positives.*--split random",
        ),
        (
            make_blobs().assign(day=range(3_000)),
            {"time": "day"},
            None,
            InsufficientDataError,
            "'day'",
        ),
    ],
)
def test_invalid_settings_are_rejected(table, options, validation, error_type, pattern):
    with pytest.raises(error_type, match=pattern):
        split_dataset(load_table(table, **options), validation)


@pytest.mark.parametrize(
    ("settings", "validation_size"), [({}, None), ({}, 100), ({"time": "day"}, None)]
)
def test_training_only_rows_train_and_never_validate(settings, validation_size):
    days = np.random.default_rng(0).permutation(600)
    dataset = load_table(make_blobs(600).assign(day=days), **settings)
    training_only = np.arange(600) % 3 == 0
    split = split_dataset(dataset, validation_size, training_only=training_only)
    for seed in range(split.fold_count):
        training, validation = split.get_training_indices(seed), split.get_validation_indices(seed)
        assert not training_only[validation].any()
        assert training_only[training].sum() >= 150
        assert not settings or days[training].max() < days[validation].min()


def test_order_blocks_keep_their_folds_when_rows_are_appended():
    table = make_blobs().sample(frac=1, random_state=0)
    previous = split_dataset(load_table(table[:1_000], split="order"))
    dataset = load_table(table, split="order")
    split = split_dataset(dataset, previous=previous)
    assert np.count_nonzero(np.diff(dataset.cluster_ids)) < 20
    for seed in range(5):
        training, validation = split.get_training_indices(seed), split.get_validation_indices(seed)
        assert not set(dataset.cluster_ids[training]) & set(dataset.cluster_ids[validation])
