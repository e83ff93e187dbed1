"""Choose a strategy from a replay, and forecast the gain of its batch.

A strategy's *advantage* ρ is its extra gain in the logit of the metric when it doubles the
training rows, as a share of the gain of doubling them at random. Gains are about linear in the
logarithm of the row count, so one selected label is *worth* 2^(1 + ρ) − 1 random labels.

A replay trains on few rows and is noisy, so its estimates update a Gaussian prior on ρ.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scaling.core.types import ClassCounts, Estimate, FloatArray
from scaling.roc import Metric, RocCurve
from scaling.roc.intervals import compute_critical_value
from scaling.roc.rates import logit
from scaling.selection.replay import GROWTH_FACTOR, Replay
from scaling.selection.strategies import Strategy, list_candidate_strategies

LEVEL = 0.9
"""The level of the intervals of worth and gain."""

_MIN_RANDOM_SHARE = 0.05
_MAX_RANDOM_SHARE = 0.2
_MIN_ERROR_RATE = 1e-3


@dataclass(frozen=True)
class Prior:
    """The distribution of the advantages over tasks.

    Attributes:
        area_means: The mean advantage of each strategy, for a metric with no operating point.
        threshold_means: The same for a metric that has one.
        shared_std: The deviation that all strategies of a task share.
        strategy_std: The further deviation of each strategy.
        transfer_std: The deviation between a replay's true advantage and that at full size.
    """

    area_means: Mapping[Strategy, float]
    threshold_means: Mapping[Strategy, float]
    shared_std: float = 0.35
    strategy_std: float = 0.15
    transfer_std: float = 0.5


# The means are printed by benchmarks/selection.py. The deviations are set, not fitted.
DEFAULT_PRIOR = Prior(
    area_means={Strategy.UNCERTAINTY: 0.53, Strategy.DISAGREEMENT: 0.60, Strategy.DIVERSITY: 0.63},
    threshold_means={
        Strategy.UNCERTAINTY: 0.73,
        Strategy.DISAGREEMENT: 0.79,
        Strategy.DIVERSITY: 0.72,
        Strategy.THRESHOLD: 0.91,
    },
)


class Decision(NamedTuple):
    """The chosen `strategy`, and the worth of one label of each candidate in random labels."""

    strategy: Strategy
    worths: dict[Strategy, Estimate]

    @property
    def worth(self) -> Estimate:
        return self.worths.get(self.strategy, Estimate(1.0, 1.0, 1.0))


def is_at_chance(curve: RocCurve) -> bool:
    """Return whether the out-of-fold `curve` is not significantly better than random scores."""
    return curve.interval("AUC").low <= 0.5


def choose_strategy(
    metric: Metric, replay: Replay | None, prior: Prior = DEFAULT_PRIOR
) -> Decision:
    """Return the strategy with the highest posterior advantage, or random if none is above 0."""
    strategies = list_candidate_strategies(metric)
    prior_means = prior.threshold_means if metric.has_operating_point else prior.area_means
    means = np.array([prior_means[strategy] for strategy in strategies])
    identity = np.eye(len(strategies))
    covariance = prior.shared_std**2 + prior.strategy_std**2 * identity
    if replay is not None:
        # differences = random_gain × (advantages + transfer error) + sampling error
        differences, error_variance, random_gain = _summarize_replay(replay, metric, strategies)
        # All differences share the error of the one random batch.
        noise = error_variance / 2 * (1 + identity)
        noise += (random_gain * prior.transfer_std) ** 2 / 2 * (1 + identity)
        kalman_gain = random_gain * covariance @ np.linalg.pinv(random_gain**2 * covariance + noise)
        means = means + kalman_gain @ (differences - random_gain * means)
        covariance = covariance - random_gain * kalman_gain @ covariance
    margins = compute_critical_value(LEVEL) * np.sqrt(np.diag(covariance))
    worths = {
        strategy: Estimate(*map(_convert_to_worth, (mean, mean - margin, mean + margin)))
        for strategy, mean, margin in zip(strategies, means, margins, strict=True)
    }
    best_strategy = strategies[int(means.argmax())]
    return Decision(best_strategy if means.max() > 0 else Strategy.RANDOM, worths)


def convert_to_logits(metric: Metric, values: FloatArray) -> FloatArray:
    """Return the logit of `values` as shares of the metric's maximum. Higher is better."""
    shares = np.clip(values / metric.max_value, _MIN_ERROR_RATE, 1 - _MIN_ERROR_RATE)
    return metric.sign * logit(shares)


def count_random_rows(
    count: int, metric: Metric, value: float, validation_counts: ClassCounts, prevalence: float
) -> int:
    """Return how many of a batch of `count` rows to draw at random, so that they can validate.

    It is the number that would resolve the tails of `metric` at its current `value`, but at least
    5% and at most 20% of the batch.
    """
    required = metric.compute_required_counts(value, *validation_counts, prevalence)
    missing_row_count = max(
        (required.n_pos - validation_counts.n_pos) / prevalence,
        (required.n_neg - validation_counts.n_neg) / (1 - prevalence),
    )
    return round(min(max(missing_row_count, _MIN_RANDOM_SHARE * count), _MAX_RANDOM_SHARE * count))


def forecast_batch_gain(
    forecast_random_gain: Callable[[float], Estimate],
    worth: Estimate,
    selected_count: int,
    random_count: int,
    pool_size: int,
) -> Estimate:
    """Return the gain of a batch as that of the random rows which it is worth.

    Args:
        forecast_random_gain: Maps a number of random rows to their gain, at `LEVEL`.
        worth: The number of random labels that one selected label is worth.
        selected_count: The number of rows that the strategy chose.
        random_count: The number of further rows that were drawn at random.
        pool_size: The size of the pool. No batch is worth more than all of it.
    """
    central, at_low_worth, at_high_worth = (
        forecast_random_gain(min(factor * selected_count + random_count, pool_size))
        for factor in worth
    )
    value = central.value
    # The errors of the learning curve and of the worth are independent, so they add in squares.
    low_value, high_value = sorted([at_low_worth.value, at_high_worth.value])
    return Estimate(
        value,
        value - math.hypot(value - central.low, value - low_value),
        value + math.hypot(central.high - value, high_value - value),
    )


def _summarize_replay(
    replay: Replay, metric: Metric, strategies: list[Strategy]
) -> tuple[FloatArray, float, float]:
    """Return each strategy's logit minus random's, their variance, and a doubling's random gain.

    Folds are averaged before the logit, since one fold can have a value of exactly 0 or 1. The
    variance is the jackknife's over folds, averaged over the strategies.
    """
    values = np.array([replay.doubled[strategy] for strategy in (Strategy.RANDOM, *strategies)])
    fold_count = values.shape[1]
    logits = convert_to_logits(metric, values.mean(axis=1))
    leave_one_out_means = (values.sum(axis=1, keepdims=True) - values) / (fold_count - 1)
    jackknife_logits = convert_to_logits(metric, leave_one_out_means)
    variances = (fold_count - 1) * (jackknife_logits[1:] - jackknife_logits[0]).var(axis=1)
    base, full = convert_to_logits(metric, np.array([replay.base.mean(), replay.full.mean()]))
    random_gain = max(full - base, 0.0) / math.log2(GROWTH_FACTOR)
    return logits[1:] - logits[0], float(variances.mean()), float(random_gain)


def _convert_to_worth(advantage: float) -> float:
    return max(float(2 ** (1 + advantage)) - 1, 0.0)
