import math

import numpy as np
import pytest
from scipy.special import expit

from scaling.core.types import ClassCounts, Estimate
from scaling.roc import Metric
from scaling.selection.decision import (
    DEFAULT_PRIOR,
    choose_strategy,
    count_random_rows,
    forecast_batch_gain,
)
from scaling.selection.replay import GROWTH_FACTOR, Replay
from scaling.selection.strategies import Strategy


def make_replay(advantages, noise_std=0.005, sign=1):
    """Return a replay in which a random doubling gains 0.4 in the logit."""
    rng = np.random.default_rng(0)

    def sample_values(gain):
        return expit(sign * (1 + gain + rng.normal(0, noise_std, 5)))

    doubled = {
        strategy: sample_values(0.4 * (1 + advantages.get(strategy, 0))) for strategy in Strategy
    }
    return Replay(sample_values(0), sample_values(0.4 * math.log2(GROWTH_FACTOR)), doubled)


@pytest.mark.parametrize(("name", "sign"), [("TPR@99%TNR", 1), ("FNR@1%FPR", -1)])
@pytest.mark.parametrize("best", [Strategy.UNCERTAINTY, Strategy.THRESHOLD])
def test_clear_winner_of_the_replay_is_chosen(name, sign, best):
    decision = choose_strategy(Metric.parse(name), make_replay({best: 2}, sign=sign))
    assert decision.strategy is best
    assert 1 < decision.worth.low < decision.worth.value < decision.worth.high


def test_random_is_chosen_if_every_strategy_clearly_loses():
    losses = {strategy: -1.5 for strategy in Strategy if strategy is not Strategy.RANDOM}
    decision = choose_strategy(Metric.parse("AUC"), make_replay(losses))
    assert (decision.strategy, decision.worth) == (Strategy.RANDOM, (1, 1, 1))


@pytest.mark.parametrize(
    "replay", [None, Replay(np.ones(5), np.ones(5), dict.fromkeys(Strategy, np.ones(5)))]
)
def test_uninformative_replay_leaves_the_prior(replay):
    decision = choose_strategy(Metric.parse("AUC"), replay)
    best_advantage = max(DEFAULT_PRIOR.area_means.values())
    assert decision.worth.value == pytest.approx(2 ** (1 + best_advantage) - 1)


@pytest.mark.parametrize(
    ("name", "expected"), [("AUC", 50), ("TPR@99%TNR", 125), ("TNR@99%TPR", 200)]
)
def test_random_share_grows_with_the_shortfall_of_the_tail(name, expected):
    counts = ClassCounts(225, 900)
    assert count_random_rows(1_000, Metric.parse(name), 0.5, counts, prevalence=0.2) == expected


def test_gain_combines_both_errors_and_is_capped_by_the_pool():
    def forecast_random_gain(row_count):
        return Estimate(row_count, row_count - 30, row_count + 30)

    worth = Estimate(2, 1.6, 2.4)
    assert forecast_batch_gain(forecast_random_gain, worth, 100, 10, 10**6) == (210, 160, 260)
    assert forecast_batch_gain(forecast_random_gain, worth, 100, 10, 120) == (120, 90, 150)
