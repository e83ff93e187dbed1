"""A Bayesian linear regression over the cells, at each point u of the ROC profile.

    response(cell, u) = intercept(u) + features(cell) · coefficients(u) + noise

The prior scales of the coefficients (a *hypothesis*) and the scale of the noise are summed over a
grid. Neighbouring points pool their evidence, so shrinkage varies smoothly along the curve.
"""

from functools import cached_property

import numpy as np
from scipy.special import softmax

from scaling.core.types import BoolArray, FloatArray
from scaling.laws.inference.samples import RandomStream, compute_matrix_root, draw_normal
from scaling.laws.profiles import PROBIT_GRID

KNOT_INDICES = np.arange(22, 79, 7)
"""The points at which the coefficients are drawn. Other points interpolate between them."""
KNOT_BASIS: FloatArray = np.array(
    [np.interp(PROBIT_GRID, PROBIT_GRID[KNOT_INDICES], row) for row in np.eye(len(KNOT_INDICES))]
)
"""The interpolation weights, with shape [knot, point]."""

_NOISE_FACTORS = np.array([0.15, 0.4, 1, 2.5])
_NOISE_ODDS = np.array([0.1, 0.25, 0.45, 0.2])
_POOLING_LENGTH = 1.0  # in u
_CORRELATION_LENGTH = 4.0  # in u, of the errors in the coefficients


class PointRegression:
    """The posterior of the coefficients at every point.

    Args:
        features: Shape [cell, feature]. The first column is constant, and has a flat prior.
        responses: Shape [cell, point].
        prior_stds: The other coefficients' prior, with shape [hypothesis, feature − 1].
        prior_odds: Shape [hypothesis].
        cell_variances, point_variances: The noise variance is their outer product.
        is_resolved: The points whose evidence counts.
        evidence_weight: The number of independent points that one pooling window is worth.

    Attributes:
        coefficients: The posterior mean, with shape [feature, point].
    """

    def __init__(
        self,
        features: FloatArray,
        responses: FloatArray,
        *,
        prior_stds: FloatArray,
        prior_odds: FloatArray,
        cell_variances: FloatArray,
        point_variances: FloatArray,
        is_resolved: BoolArray,
        evidence_weight: float,
    ) -> None:
        # Centring integrates the intercept out.
        self._total_precision = np.sum(1 / cell_variances)
        mean_weights = 1 / cell_variances / self._total_precision
        self._mean_features = mean_weights @ features[:, 1:]
        mean_responses = mean_weights @ responses
        design = (features[:, 1:] - self._mean_features) / np.sqrt(cell_variances)[:, None]
        targets = (responses - mean_responses) / np.sqrt(cell_variances)[:, None]

        # In each hypothesis's eigenbasis, the directions are independent at any noise level.
        gram = prior_stds[:, :, None] * (design.T @ design) * prior_stds[:, None]
        eigenvalues, eigenvectors = np.linalg.eigh(gram)
        self._directions = prior_stds[:, :, None] * eigenvectors  # [hypothesis, feature, direction]
        projections = (targets.T @ design) @ self._directions  # [hypothesis, point, direction]
        self._noise = np.outer(_NOISE_FACTORS**2, point_variances)[:, None]  # [noise, 1, point]
        # The next two have shape [noise, hypothesis, point, direction].
        self._variances = np.maximum(eigenvalues, 0)[:, None] + self._noise[..., None]
        self._means = projections / self._variances

        squares = np.sum(targets**2, axis=0) - np.vecdot(self._means, projections)
        deviances = np.maximum(squares, 0) / self._noise + np.log(self._variances).sum(axis=-1)
        deviances += (len(features) - features.shape[1]) * np.log(self._noise)
        distances = (PROBIT_GRID[is_resolved, None] - PROBIT_GRID) / _POOLING_LENGTH
        pooled = deviances[..., is_resolved] @ softmax(-(distances**2) / 2, axis=0)
        log_odds = np.log(np.outer(_NOISE_ODDS, prior_odds))[..., None]
        self._weights = softmax(log_odds - evidence_weight * pooled / 2, axis=(0, 1))

        rotated_means = np.einsum("nhp,nhpd->hdp", self._weights, self._means)
        slopes = np.sum(self._directions @ rotated_means, axis=0)
        self.coefficients = np.vstack([mean_responses - self._mean_features @ slopes, slopes])

    @cached_property
    def error_draws(self) -> FloatArray:
        """Posterior draws of the coefficients' errors, with shape [sample, knot, feature].

        They are normal, with the covariance of the mixture over hypotheses and noise levels.
        """
        weights = self._weights[..., KNOT_INDICES]  # [noise, hypothesis, knot]
        noise = self._noise[..., KNOT_INDICES]
        directions = self._directions[:, None]
        remaining = np.einsum(
            "nhk,nhkd->hkd", weights * noise, 1 / self._variances[:, :, KNOT_INDICES]
        )
        within = np.sum((directions * remaining[:, :, None]) @ directions.mT, axis=0)
        shifts = self._means[:, :, KNOT_INDICES] @ self._directions.mT
        shifts -= self.coefficients[1:, KNOT_INDICES].T
        shifts *= np.sqrt(weights)[..., None]
        shifts = shifts.reshape(-1, *shifts.shape[2:]).swapaxes(0, 1)  # [knot, component, feature]
        roots = compute_matrix_root(within + shifts.mT @ shifts)

        knots = PROBIT_GRID[KNOT_INDICES]
        correlation = np.exp(-(((knots[:, None] - knots) / _CORRELATION_LENGTH) ** 2))
        shape = (len(knots), len(self.coefficients))
        unit_draws = draw_normal(RandomStream.COEFFICIENTS, shape[0] * shape[1]).reshape(-1, *shape)
        unit_draws = compute_matrix_root(correlation) @ unit_draws
        slopes = (unit_draws[..., 1:].swapaxes(0, 1) @ roots).swapaxes(0, 1)
        mean_std = np.sqrt(np.sum(weights * noise, axis=(0, 1)) / self._total_precision)
        intercepts = mean_std * unit_draws[..., 0] - slopes @ self._mean_features
        return np.concatenate([intercepts[..., None], slopes], axis=-1)
