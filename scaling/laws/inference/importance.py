"""Adaptive multiple importance sampling, under a standard normal prior.

Each round draws from a Gaussian that is fitted to the weighted draws so far, and all draws are
weighted against the mixture of the proposals. Rounds double in size until the effective sample
size, (Σw)² / Σw², is enough.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from scaling.core.types import FloatArray
from scaling.laws.inference.samples import SAMPLE_COUNT, RandomStream, Samples, draw_normal

TARGET_EFFECTIVE_SAMPLE_SIZE = 128
_ROUND_SIZES = (384, 512, 1024, 2048, 4096)
_PREVIOUS_PROPOSAL_WEIGHT = 5  # in effective draws, so that a few heavy draws cannot collapse it


class ImportanceSample(NamedTuple):
    """Resampled draws with their weighted mean, ln(evidence), and the effective sample size."""

    latent: Samples
    log_evidence: float
    effective_sample_size: float


class _Proposal:
    """A Gaussian that is wider than `covariance` where that is narrower than the prior."""

    def __init__(self, mean: FloatArray, covariance: FloatArray, draw_count: int) -> None:
        variances, self._axes = np.linalg.eigh(covariance)
        variances = np.maximum(variances, 1e-18)
        self._stds = np.sqrt(np.maximum(2 * variances / (1 + variances), variances))
        self._mean = mean
        unit_draws = draw_normal(RandomStream.PROPOSAL, len(mean), draw_count)
        self.draws = mean + unit_draws @ (self._axes * self._stds) @ self._axes.T

    def compute_log_intensity(self, points: FloatArray) -> FloatArray:
        """Return ln(draw count · density) at `points`, without the constant in 2π."""
        standardized = (points - self._mean) @ self._axes / self._stds
        log_scale = np.log(len(self.draws)) - np.log(self._stds).sum()
        return np.asarray(log_scale - np.sum(standardized**2, axis=1) / 2)


def sample_posterior(
    compute_log_likelihood: Callable[[FloatArray], FloatArray],
    mean: FloatArray,
    covariance: FloatArray,
) -> ImportanceSample:
    """Sample the posterior, starting from its Gaussian approximation N(`mean`, `covariance`).

    `compute_log_likelihood` maps points with shape [draw, dimension] to shape [draw].
    """
    proposals: list[_Proposal] = []
    log_likelihoods = np.empty(0)
    for draw_count in _ROUND_SIZES:
        proposals.append(_Proposal(mean, covariance, draw_count))
        log_likelihoods = np.r_[log_likelihoods, compute_log_likelihood(proposals[-1].draws)]
        draws = np.vstack([proposal.draws for proposal in proposals])
        log_intensities = np.array(
            [proposal.compute_log_intensity(draws) for proposal in proposals]
        )
        log_weights = (
            log_likelihoods - np.sum(draws**2, axis=1) / 2 - log_sum_exp(log_intensities.T)
        )
        log_evidence = log_sum_exp(log_weights)
        weights = np.exp(log_weights - log_evidence)
        weights /= weights.sum()
        effective_size = 1 / np.sum(weights**2)
        mean = weights @ draws
        if effective_size >= TARGET_EFFECTIVE_SAMPLE_SIZE:
            break
        weighted_covariance = ((draws - mean).T * weights) @ (draws - mean)
        trust = effective_size / (effective_size + _PREVIOUS_PROPOSAL_WEIGHT)
        covariance = trust * weighted_covariance + (1 - trust) * covariance
    indices = np.searchsorted(weights.cumsum(), (np.arange(SAMPLE_COUNT) + 0.5) / SAMPLE_COUNT)
    return ImportanceSample(
        Samples(mean, draws[indices]), float(log_evidence), float(effective_size)
    )


def log_sum_exp(logs: FloatArray) -> FloatArray:
    """Reduce the last axis. SciPy's version takes several times as long on small arrays."""
    maximum = logs.max(axis=-1)
    shifted = np.maximum(logs - maximum[..., None], -50)
    return np.asarray(maximum + np.log(np.exp(shifted).sum(axis=-1)))
