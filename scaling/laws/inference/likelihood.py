"""The marginal likelihood of the cells, and posterior samples of the law.

    y = level + ln(law ratio) + basis · weights + noise

The level and the weights are linear, and are integrated out. The variance of the noise and the
standard deviation of the weights (the *drift*) are summed over a grid of pairs. The law's latent
variables are found by Gauss–Newton steps, then drawn by importance sampling.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from scaling.core.types import FloatArray
from scaling.laws.inference.importance import ImportanceSample, log_sum_exp, sample_posterior
from scaling.laws.inference.model import LATENT_COUNT, Model
from scaling.laws.inference.samples import RandomStream, draw_normal
from scaling.laws.runs import Cells

_MAX_ITERATIONS = 60
_EXACT_LAW_ODDS = 1e-2  # that a table follows the law to its last digit, for each factor of ten
_KNOWN_LOG_NOISE_STD = 0.7  # where the validation counts are known
_HUBER_THRESHOLD = 0.2  # as a share of the root mean square residual
# Reweighted least squares understates the sandwich variance of that loss by this factor.
_HUBER_TEMPERATURE = 3
_REWEIGHTING_STEPS = 8
_LINE_SEARCH_STEPS = np.array([0, 0.03, 0.1, 0.25, 0.5, 1])[:, None]
_DIFFERENCE_STEP = 1e-5
_DIFFERENCE_OFFSETS = np.vstack([np.zeros(LATENT_COUNT), _DIFFERENCE_STEP * np.eye(LATENT_COUNT)])


class LinearTerms(NamedTuple):
    """The terms that were integrated out, given the latent variables.

    `weights` has shape [..., term] and the others [...]. `noise_factor` multiplies a variance.
    """

    level: FloatArray
    weights: FloatArray
    drift: FloatArray
    noise_factor: FloatArray


class Likelihood:
    """Rotates the residuals into contrasts that are independent under every pair of scales.

    `variance_factors` multiplies each cell's residual variance, to downweight outliers.
    """

    def __init__(
        self, cells: Cells, model: Model, variance_factors: FloatArray | float = 1
    ) -> None:
        self._cells = cells
        self._model = model
        prior = model.prior
        if cells.validation_variance.any():
            self.residual_variance = prior.validation_noise_share**2 * cells.validation_variance
            log_noise_std = _KNOWN_LOG_NOISE_STD
        else:
            variance_ratio = model.compute_variance_ratio(cells.sizes)
            self.residual_variance = prior.noise_scale**2 * variance_ratio
            log_noise_std = prior.log_noise_std
        variance = self.residual_variance * variance_factors  # [cell]
        variance += cells.seed_variance + cells.rounding_variance
        inverse_std = variance[:, None] ** -0.5
        self._total_precision = np.sum(1 / variance)
        self._mean_weights = 1 / variance / self._total_precision

        self._basis = model.build_likelihood_basis(cells.sizes)  # [cell, term]
        whitened_basis = (self._basis - self._mean_weights @ self._basis) * inverse_std
        # The first column of Q is the level's direction, and the others span the contrasts.
        contrasts = np.linalg.qr(np.sqrt(self._mean_weights)[:, None], mode="complete")[0][:, 1:]
        left, singular_values, right = np.linalg.svd(contrasts.T @ whitened_basis)
        self._rotation = (contrasts @ left) * inverse_std  # [cell, contrast]
        self._singular_values = np.pad(singular_values, (0, len(left) - len(singular_values)))
        self._right_vectors = right[: len(singular_values)]  # [rank, term]

        noise, drift, odds = _build_scale_grid(log_noise_std, prior.log_drift_std)  # each [pair]
        self._noise_factors = np.maximum(noise**2, np.max(cells.rounding_variance / variance))
        self._drifts = prior.drift_scale * drift
        drift_variances = np.outer(self._drifts, self._singular_values) ** 2
        self._precisions = 1 / (self._noise_factors[:, None] + drift_variances)  # [pair, contrast]
        log_determinants = np.log(self._precisions).sum(axis=1) - np.log(variance).sum()
        self._log_odds = np.log(odds) + (log_determinants - np.log(self._total_precision)) / 2

    def sample_latent(self) -> ImportanceSample:
        """Return the posterior of the latent variables, with its mean as the estimate."""
        mode, covariance = self._fit_gaussian_approximation()
        temperature = _HUBER_TEMPERATURE if self._model.model_varies else 1
        return sample_posterior(
            lambda latent: self._compute_log_likelihood(latent) / temperature, mode, covariance
        )

    def compute_outlier_factors(self) -> FloatArray:
        """Return the variance factors of one reweighting step towards a Huber loss: [cell]."""
        mode, _ = self._fit_gaussian_approximation()
        terms = self.infer_linear_terms(mode, add_noise=False)
        residuals = self._compute_residuals(mode) - terms.level - self._basis @ terms.weights
        residuals /= np.sqrt(self.residual_variance)
        threshold = _HUBER_THRESHOLD * np.sqrt(np.mean(residuals**2)) + 1e-12
        factors = np.hypot(1, residuals / threshold)
        return np.asarray(factors * np.mean(1 / factors))

    def infer_linear_terms(self, latent: FloatArray, *, add_noise: bool) -> LinearTerms:
        """Return the conditional means given `latent` or, with `add_noise`, a draw for each row."""
        residuals = self._compute_residuals(latent)
        contrasts = residuals @ self._rotation
        pair_weights = softmax(self._compute_log_joint(contrasts), axis=-1)
        drift = np.exp(pair_weights @ np.log(self._drifts))
        noise_factor = np.exp(pair_weights @ np.log(self._noise_factors))

        rank = len(self._right_vectors)
        singular_values = self._singular_values[:rank]
        gain = pair_weights @ (self._drifts[:, None] ** 2 * self._precisions[:, :rank])
        gain *= singular_values
        weights = (gain * contrasts[..., :rank]) @ self._right_vectors
        level_error = np.zeros(())
        if add_noise:
            # A prior draw, shrunk along each singular direction by as much as the data inform it.
            prior_draws = draw_normal(RandomStream.DEVIATION_WEIGHTS, self._basis.shape[1])
            prior_draws = prior_draws * drift[:, None]
            shrinkage = 1 - np.sqrt(np.maximum(1 - gain * singular_values, 0))
            removed = (shrinkage * (prior_draws @ self._right_vectors.T)) @ self._right_vectors
            weights += prior_draws - removed
            level_std = np.sqrt(noise_factor / self._total_precision)
            level_error = level_std * draw_normal(RandomStream.LEVEL, 1)[:, 0]
        level = (residuals - weights @ self._basis.T) @ self._mean_weights + level_error
        return LinearTerms(level, weights, drift, noise_factor)

    def _fit_gaussian_approximation(self) -> tuple[FloatArray, FloatArray]:
        """Return the posterior mode, and the covariance under the law's linearisation there."""
        identity = np.eye(LATENT_COUNT)
        mode = 0.5 * identity[0]  # A slope of 0 has no gradient to start from.
        for _ in range(_MAX_ITERATIONS):
            contrasts = self._compute_contrasts(mode + _DIFFERENCE_OFFSETS)
            jacobian = (contrasts[1:] - contrasts[0]) / _DIFFERENCE_STEP  # [latent, contrast]
            intercept = contrasts[0] - mode @ jacobian

            # One Gaussian posterior for each pair of scales.
            weighted_jacobian = self._precisions[:, None] * jacobian
            precisions = weighted_jacobian @ jacobian.T + identity  # [pair, latent, latent]
            precisions += 1e-14 * precisions * identity
            covariances = np.linalg.inv(precisions)
            means = -np.matvec(covariances, weighted_jacobian @ intercept)
            deviances = np.sum(self._precisions * (intercept + means @ jacobian) ** 2, axis=1)
            deviances += np.sum(means**2, axis=1) + np.linalg.slogdet(precisions)[1]
            pair_weights = softmax(self._log_odds - deviances / 2)
            mean = pair_weights @ means

            candidates = mode + _LINE_SEARCH_STEPS * (mean - mode)
            costs = self._compute_contrasts(candidates) ** 2 @ (pair_weights @ self._precisions)
            costs += np.sum(candidates**2, axis=1)
            mode = candidates[costs.argmin()]
            if costs[0] - costs.min() < 0.1:
                break
        between_pairs = ((means - mean).T * pair_weights) @ (means - mean)
        return mode, np.tensordot(pair_weights, covariances, 1) + between_pairs

    def _compute_log_likelihood(self, latent: FloatArray) -> FloatArray:
        return log_sum_exp(self._compute_log_joint(self._compute_contrasts(latent)))

    def _compute_residuals(self, latent: FloatArray) -> FloatArray:
        """Return y − ln(law ratio), with shape [..., cell]."""
        parameters = self._model.compute_parameters(latent)
        return self._cells.y - parameters.compute_log_ratio(self._cells.sizes)

    def _compute_contrasts(self, latent: FloatArray) -> FloatArray:
        return np.asarray(self._compute_residuals(latent) @ self._rotation)

    def _compute_log_joint(self, contrasts: FloatArray) -> FloatArray:
        """Return ln p(contrasts, pair of scales), with shape [..., pair]."""
        return np.asarray(self._log_odds - contrasts**2 @ self._precisions.T / 2)


def build_likelihood(cells: Cells, model: Model) -> Likelihood:
    """Runs of several model sizes have no drift to absorb outliers, so their loss is robust."""
    likelihood = Likelihood(cells, model)
    for _ in range(_REWEIGHTING_STEPS if model.model_varies else 0):
        likelihood = Likelihood(cells, model, likelihood.compute_outlier_factors())
    return likelihood


@cache
def _build_scale_grid(
    log_noise_std: float, log_drift_std: float
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return factors for the noise and for the drift, and the prior odds, each with shape [pair].

    Their logs follow Student's t, so that enough runs can overrule either. The last pairs are for
    a table that follows the law to its last digit.
    """
    nodes = np.array([-9, -6, -4, -2.5, -1.2, 0, 1.2, 2.5, 4.5])
    masses = (1 + nodes**2 / 5) ** -3 * np.gradient(nodes)
    noise_nodes, drift_nodes = (axis.ravel() for axis in np.meshgrid(nodes[2:], nodes))
    odds = np.outer(masses, masses[2:]).ravel() / masses.sum() ** 2
    exact_factors = 10.0 ** -np.arange(1.5, 7, 0.5)
    return (
        np.r_[np.exp(log_noise_std * noise_nodes), exact_factors],
        np.r_[np.exp(log_drift_std * drift_nodes), exact_factors**2],
        np.r_[odds, np.full(len(exact_factors), _EXACT_LAW_ODDS / 2)],
    )
