"""The power law, its prior, and the deviations of measured cells from it.

Sizes are relative to the largest cell, the *anchor*:

    error / error at the anchor = floor + data_share · m^−α + capacity_share · parameters^−β
    m = (w · n_pos^−ρ + (1 − w) · n_neg^−ρ)^(−1/ρ)

The floor and the two shares sum to 1. The prior is on what a curve shows at the anchor: the *slope*
of ln(error) in ln(m), data_share · α, and the *slope decay*, (1 − data_share) · α.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from scaling.core.types import FloatArray
from scaling.laws.inference.prior import Prior
from scaling.laws.sizes import NOISE_EXPONENT, Sizes

LATENT_COUNT = 6
SETTLING_LENGTH = 6.0
"""Deviations level off over this distance in ln(size), so that an asymptote exists."""

_BEST_BALANCE_STD = 1.0  # The prior is centred on 0, so it favours neither class.
_LOG_RHO_STD = 0.5
_LOG_BETA_MEAN = np.log(0.35)
_LOG_BETA_STD = 0.6
_CAPACITY_LOGIT_MEAN = -1.0  # The capacity term's share of the error that data cannot remove.
_CAPACITY_LOGIT_STD = 1.5
_DRIFT_KNOTS = np.r_[0, np.geomspace(0.1, 12, 12)]  # in ln(size) below the anchor
_BALANCE_KNOTS = np.arange(-6, 6.1, 2.0)  # relative to the anchor's balance
_BALANCE_LENGTH_SCALE = 2.5


@dataclass(frozen=True)
class PowerLawParameters:
    """Parameters of the module's equation, with w as `weight`. Each array has shape [..., 1]."""

    anchor: Sizes
    data_share: FloatArray
    alpha: FloatArray
    weight: FloatArray
    rho: FloatArray
    capacity_share: FloatArray
    beta: FloatArray

    def compute_log_effective_size(self, sizes: Sizes) -> FloatArray:
        """Return ln(m), with shape [..., size], or [size] if all have the anchor's class ratio."""
        log_pos, log_neg = np.log(sizes.class_counts / self.anchor.class_counts)
        if np.abs(log_pos - log_neg).max(initial=0) < 1e-9:
            return np.asarray(log_neg)
        excess = self.weight * np.expm1(np.minimum(self.rho * (log_neg - log_pos), 200))
        return np.asarray(log_neg - np.log(np.maximum(1 + excess, 1e-300)) / self.rho)

    def compute_log_ratio(self, sizes: Sizes) -> FloatArray:
        """Return ln(error / error at the anchor), with shape [..., size]."""
        log_size = self.compute_log_effective_size(sizes)
        log_parameters = np.log(sizes.parameters / self.anchor.parameters)
        ratio = 1 + self.data_share * np.expm1(np.minimum(-self.alpha * log_size, 200))
        if log_parameters.any():
            ratio += self.capacity_share * np.expm1(np.minimum(-self.beta * log_parameters, 200))
        return np.asarray(np.log(np.maximum(ratio, 1e-12)))


@dataclass(frozen=True)
class Model:
    """The prior, conditioned on one set of runs.

    Attributes:
        generalization_gap: 1 − training error / validation error at the anchor, or NaN. The two
            errors meet in the limit, so a model with no gap has stopped learning.
        log_span: ln(largest size / smallest size). A long curve is nearer to its floor.
        model_varies: Whether the runs differ in their parameter count.
    """

    prior: Prior
    anchor: Sizes
    generalization_gap: float
    log_span: float
    model_varies: bool

    def compute_parameters(self, latent: FloatArray) -> PowerLawParameters:
        """Map standard normal variables with shape [..., LATENT_COUNT] to the law's parameters."""
        prior = self.prior
        gap = self.generalization_gap
        slope_z, decay_z, weight_z, rho_z, capacity_z, beta_z = latent.T[..., None]
        if np.isnan(gap):
            root_slope = prior.slope_mean + prior.slope_std * slope_z
            root_decay = prior.decay_mean + prior.decay_std * decay_z
            root_decay += prior.decay_per_span * (np.clip(self.log_span, 2, 7) - 3.5)
        else:
            # The heavy tails of sinh let the measured slope overrule the gap.
            slope_std = prior.gap_slope_std + prior.gap_slope_std_growth * gap
            slope_error = slope_std * np.sinh(np.clip(slope_z, -6, 6))
            root_slope = prior.gap_slope_mean * np.sqrt(gap) + slope_error
            root_decay = prior.gap_decay_mean + prior.decay_std * decay_z
        slope = np.maximum(root_slope, 0) ** 2
        alpha = slope + np.maximum(root_decay, 0) ** 2 + 1e-9
        data_share = slope / alpha
        rho = np.exp(_LOG_RHO_STD * np.clip(rho_z, -8, 8))
        weight = expit((1 + rho) * _BEST_BALANCE_STD * weight_z - rho * self.anchor.balance)
        capacity_logit = _CAPACITY_LOGIT_MEAN + _CAPACITY_LOGIT_STD * capacity_z
        capacity_share = (1 - data_share) * expit(capacity_logit) * self.model_varies
        beta = np.exp(_LOG_BETA_MEAN + _LOG_BETA_STD * np.clip(beta_z, -8, 8))
        return PowerLawParameters(self.anchor, data_share, alpha, weight, rho, capacity_share, beta)

    def compute_log_size(self, sizes: Sizes) -> FloatArray:
        """Return ln(size / anchor size), which is negative below the anchor."""
        return np.log(sizes.harmonic_mean / self.anchor.harmonic_mean)

    def compute_variance_ratio(self, sizes: Sizes) -> FloatArray:
        """Return the residual variance of a cell, relative to the anchor's.

        Across model sizes it comes mostly from the interaction of the two terms, at any row count.
        """
        if self.model_varies:
            return np.clip(sizes.parameters / self.anchor.parameters, 1e-3, 1) ** -NOISE_EXPONENT
        return sizes.compute_variance_ratio(self.anchor)

    def build_deviation_basis(self, sizes: Sizes) -> FloatArray:
        """Return a basis with shape [size, term], whose weights are independent and normal.

        Below the anchor, the slope takes a random walk away from the law's. Runs of several model
        sizes have no walk, because it would be confounded with the capacity term. Each class ratio
        has a smooth offset, so more of one class can hurt; the offsets grow with the walk.
        """
        log_size = self.compute_log_size(sizes)[:, None]
        balance = (sizes.balance - self.anchor.balance)[:, None]
        balance = np.clip(balance, _BALANCE_KNOTS[0], _BALANCE_KNOTS[-1])
        bumps = _compute_bump(balance - _BALANCE_KNOTS) - _compute_bump(_BALANCE_KNOTS)
        persistence = np.exp(-((np.maximum(log_size, 0) / SETTLING_LENGTH) ** 2))
        walk = self._build_walk_basis(np.maximum(-log_size, 0))
        growth = self.prior.balance_drift_scale * np.linalg.norm(walk, axis=1, keepdims=True)
        offsets = self.prior.balance_offset_scale * np.hstack([bumps * persistence, bumps * growth])
        return offsets if self.model_varies else np.hstack([walk, offsets])

    def build_likelihood_basis(self, sizes: Sizes) -> FloatArray:
        """Extend the deviation basis with a random walk of the level, below the anchor.

        Neighbouring sizes share training rows, so their errors are correlated.
        """
        basis = self.build_deviation_basis(sizes)
        if self.model_varies:
            return basis
        widths = np.diff(_DRIFT_KNOTS)
        distance = -self.compute_log_size(sizes)[:, None] - _DRIFT_KNOTS[:-1]
        level_walk = np.clip(distance, 0, widths) / np.sqrt(widths)
        return np.hstack([basis, self.prior.level_drift_scale * level_walk])

    def _build_walk_basis(self, depth: FloatArray) -> FloatArray:
        """Each term changes the slope between two knots. `depth` has shape [size, 1]."""
        starts = _DRIFT_KNOTS[:-1]
        widths = np.diff(_DRIFT_KNOTS)
        distance = np.maximum(np.minimum(depth, _DRIFT_KNOTS[-1]) - starts, 0)
        ramps = distance - np.minimum(distance, widths) / 2
        growth = np.exp(self.prior.drift_growth * np.minimum(starts, 5))
        return np.asarray(ramps * np.sqrt(widths) * growth)


def _compute_bump(distance: FloatArray) -> FloatArray:
    return np.exp(-((distance / _BALANCE_LENGTH_SCALE) ** 2))
