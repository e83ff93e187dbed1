"""Posterior samples, and the intervals and probabilities that they give.

All random numbers come from fixed streams, so the same runs always give the same answer.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import cache

import numpy as np
from scipy.special import ndtri

from scaling.core.errors import ParameterError
from scaling.core.types import BoolArray, Estimate, FloatArray

SAMPLE_COUNT = 256
DEFAULT_LEVEL = 0.9
"""The level of the intervals of formulas, plans and backtests."""

_MAX_EMPIRICAL_LEVEL = 0.98  # Wider intervals are extrapolated, as too few draws lie beyond them.
_MIN_PROBABILITY = 0.01


class RandomStream(IntEnum):
    """Independent sources of randomness. Draws that share a stream are perfectly correlated."""

    PROPOSAL = 0
    EXTRAPOLATION_ERROR = 1
    DEVIATION_WEIGHTS = 2
    LEVEL = 3
    VALIDATION_ERROR = 4
    RUN_NOISE = 5
    SECOND_RUN_NOISE = 6
    PROFILE_ERROR = 7
    COEFFICIENTS = 8


@dataclass(frozen=True)
class Samples:
    """A point estimate with shape [...], and equally likely draws with shape [sample, ...]."""

    estimate: FloatArray
    draws: FloatArray

    def __getitem__(self, index: int | slice) -> Samples:
        """Index the last axis."""
        return Samples(self.estimate[..., index], self.draws[..., index])

    @property
    def deviations(self) -> FloatArray:
        return self.draws - self.estimate

    def apply(self, function: Callable[[FloatArray], FloatArray]) -> Samples:
        """Transform the estimate and the draws. `function` must broadcast over leading axes."""
        return Samples(function(self.estimate), function(self.draws))

    def add_noise(self, noise: FloatArray) -> Samples:
        return Samples(self.estimate, self.draws + noise)

    def compute_bounds(self, level: float = DEFAULT_LEVEL) -> FloatArray:
        """Return the bounds of a central interval that holds the estimate, with shape [2, ...]."""
        if not 0 < level < 1:
            raise ParameterError(f"`level` must be in (0, 1), got {level}.")
        empirical_level = min(level, _MAX_EMPIRICAL_LEVEL)
        quantiles = [(1 - empirical_level) / 2, (1 + empirical_level) / 2]
        low, high = np.quantile(self.deviations, quantiles, axis=0)
        offsets = np.array([np.minimum(low, 0), np.maximum(high, 0)])
        return np.asarray(self.estimate + offsets * ndtri((1 + level) / 2) / ndtri(quantiles[1]))

    def summarize(
        self,
        transform: Callable[[FloatArray], FloatArray] = np.asarray,
        level: float = DEFAULT_LEVEL,
    ) -> dict[str, FloatArray]:
        """Return the columns `estimate`, `low` and `high`, after a monotone `transform`."""
        low, high = np.sort(transform(self.compute_bounds(level)), axis=0)
        return {"estimate": transform(self.estimate), "low": low, "high": high}

    def to_estimate(
        self,
        transform: Callable[[FloatArray], FloatArray] = np.asarray,
        level: float = DEFAULT_LEVEL,
    ) -> Estimate:
        """Summarize the samples of a single value, after a monotone `transform`."""
        return Estimate(*(column.item() for column in self.summarize(transform, level).values()))


@cache
def draw_normal(
    stream: RandomStream, column_count: int, row_count: int = SAMPLE_COUNT
) -> FloatArray:
    """Return antithetic Latin hypercube draws from N(0, 1), with shape [row, column]."""
    ranks = np.tile(np.arange(row_count // 2)[:, None], column_count)
    generator = np.random.default_rng([stream, column_count, row_count])
    half = ndtri(0.5 + (generator.permuted(ranks, axis=0) + 0.5) / row_count)
    half *= generator.choice([-1, 1], half.shape)
    return np.vstack([half, -half])


def compute_matrix_root(covariance: FloatArray) -> FloatArray:
    """Return the symmetric square root of positive semi-definite matrices: [..., n, n]."""
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    scaled = eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))[..., None, :]
    return np.asarray(scaled @ eigenvectors.mT)


def draw_correlated_normal(stream: RandomStream, covariance: FloatArray) -> FloatArray:
    """Return draws from N(0, `covariance`), with shape [sample, n]."""
    return np.asarray(draw_normal(stream, len(covariance)) @ compute_matrix_root(covariance))


def compute_probability(events: BoolArray) -> float:
    """Return the share of draws in which an event occurs, to two decimals, in [0.01, 0.99]."""
    return round(float(np.clip(events.mean(), _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)), 2)
