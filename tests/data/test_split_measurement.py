import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score

from scaling.data.column_types import parse_column
from scaling.data.split_measurement import Probe, compute_auc, measure_auc, measure_unit_gap


def make_probe(features, labels):
    columns = [parse_column(values) for _, values in pd.DataFrame(features).items()]
    rows = np.random.default_rng(0).permutation(len(labels))
    return Probe(columns, labels, rows, np.arange(len(labels)))


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), max_size=30))
def test_auc_and_its_terms_match_the_pairwise_definition(rows):
    labels, scores = map(np.array, zip((True, 2), (False, 3), *rows, strict=True))
    auc, terms = compute_auc(labels, scores)
    wins = (np.sign(scores[labels, None] - scores[~labels]) + 1) / 2
    assert auc == pytest.approx(roc_auc_score(labels, scores))
    variance = wins.mean(1).var() / labels.sum() + wins.mean(0).var() / (~labels).sum()
    assert np.sum(terms**2) == pytest.approx(variance)


def test_quick_model_learns_an_interaction_almost_as_well_as_scikit_learn():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(2_000, 4))
    labels = features[:, 0] * features[:, 1] + 0.3 * rng.normal(size=2_000) > 0
    forest = ExtraTreesClassifier(8, min_samples_leaf=2, max_features=4, random_state=0)
    expected = cross_val_score(forest, features, labels, cv=3, scoring="roc_auc").mean()
    assert measure_auc(make_probe(features, labels)) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("positive_share", [0.5, 0.02])
def test_sample_of_a_large_table_keeps_pairs_of_copies_together(positive_share):
    rng = np.random.default_rng(0)
    units = np.arange(60_000) // 2
    labels = (rng.random(30_000) < positive_share)[units]
    probe = make_probe(rng.normal(size=(30_000, 5))[units], labels)
    gap, _ = measure_unit_gap(probe, units)
    assert gap.random_auc > 0.75
    assert gap.split_auc == pytest.approx(0.5, abs=0.06)
    assert not measure_unit_gap(probe, rng.permutation(units))[1].is_significant
