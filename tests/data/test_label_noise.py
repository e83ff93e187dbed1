import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from scaling.data.label_noise import assign_folds, flip_labels, rank_for_relabelling


@given(st.lists(st.booleans(), min_size=1, max_size=200), st.floats(0, 1), st.floats(0, 1))
def test_flip_counts_are_exact(labels, positive_share, negative_share):
    labels = np.array(labels)
    flipped = flip_labels(labels, positive_share, negative_share, seed=0) != labels
    assert flipped[labels].sum() == round(positive_share * labels.sum())
    assert flipped[~labels].sum() == round(negative_share * (~labels).sum())


def test_strategies_rank_by_signed_and_absolute_margin():
    given, margins = np.array([True, True, False, False]), np.array([-3, 0.1, 2, -5])
    assert rank_for_relabelling("disagreement", given, margins, 0).tolist() == [0, 2, 1, 3]
    for labels in (given, ~given):
        assert rank_for_relabelling("confusion", labels, margins, 0).tolist() == [1, 2, 0, 3]


def test_ties_are_not_broken_by_row_order():
    ranking = rank_for_relabelling("confusion", np.ones(1_000, bool), np.zeros(1_000), 0)
    assert 400 < ranking[:100].mean() < 600


def test_folds_are_balanced_and_do_not_split_groups():
    groups = np.arange(900, dtype=np.uint64) // 3
    folds = assign_folds(groups, 3, seed=0)
    assert np.bincount(folds).tolist() == [300, 300, 300]
    assert (folds.reshape(-1, 3) == folds[::3, None]).all()
