import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from scaling.roc import Metric, roc_curve
from scaling.selection.committee import Committee
from scaling.selection.strategies import Strategy, choose_rows

METRIC = Metric.parse("TPR@99%TNR")
CURVE = roc_curve([0, 0, 1], [-1.0, 3.0, 4.0])  # The threshold of METRIC is 4.


def make_committee(row_count):
    rng = np.random.default_rng(0)
    means = rng.uniform(-8, 8, row_count)
    deviations = rng.normal(size=(5, row_count)) * np.where(np.arange(row_count) % 2, 1.0, 0.1)
    return Committee(means + deviations - deviations.mean(axis=0), CURVE)


@pytest.mark.parametrize("strategy", Strategy)
@pytest.mark.parametrize(("row_count", "count"), [(1, 1), (50, 50), (50, 0), (4_300, 2_101)])
def test_batch_has_the_requested_number_of_distinct_rows(strategy, row_count, count):
    rows = choose_rows(strategy, make_committee(row_count), METRIC, count, seed=0)
    assert len(set(rows)) == len(rows) == count


def test_uncertainty_samples_in_proportion_to_its_weight():
    """A logit with density proportional to (p (1 − p))⁶ has p distributed as Beta(6, 6)."""
    committee = make_committee(200_000)
    rows = choose_rows(Strategy.UNCERTAINTY, committee, METRIC, 500, seed=1)
    probabilities = expit(committee.logits.mean(axis=0)[rows])
    assert stats.kstest(probabilities, stats.beta(6, 6).cdf).pvalue > 0.01


@pytest.mark.parametrize(
    ("strategy", "center"),
    [(Strategy.DISAGREEMENT, 0), (Strategy.DIVERSITY, 0), (Strategy.THRESHOLD, 2)],
)
def test_strategy_prefers_disagreement_near_its_center(strategy, center):
    committee = make_committee(50_000)
    rows = choose_rows(strategy, committee, METRIC, 300, seed=1)
    assert committee.logits[:, rows].mean() == pytest.approx(center, abs=0.15)
    assert np.mean(rows % 2) > 0.99


def test_diversity_skips_duplicates():
    committee = Committee(np.tile(make_committee(2_000).logits, 4), CURVE)
    distinct_counts = [
        len(set(choose_rows(strategy, committee, METRIC, 200, seed=1) % 2_000))
        for strategy in (Strategy.DISAGREEMENT, Strategy.DIVERSITY)
    ]
    assert distinct_counts[1] > 1.3 * distinct_counts[0]
