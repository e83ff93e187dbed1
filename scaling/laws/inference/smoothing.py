"""The posterior of a ROC profile, given its measurement on a finite validation set.

    measured v(u) = v(u) + validation error

The prior on v is a straight line plus a Matérn process, whose amplitude is summed over a grid. The
validation error is a Brownian bridge in each class's rate. So the posterior follows the measured
profile where many examples resolve it, and runs nearly straight through a thin tail.
"""

from functools import cached_property

import numpy as np
from scipy.special import ndtr, softmax

from scaling.core.types import ClassCounts, FloatArray
from scaling.laws.inference.prior import Prior
from scaling.laws.inference.samples import RandomStream, draw_correlated_normal
from scaling.laws.profiles import PROBIT_GRID, PROBIT_STEP

_MIN_TAIL_COUNT = 2.0  # A point counts only with this many examples beyond both of its rates.
_MIN_RESOLVED_POINTS = 5
_HEIGHT_STD = 10.0
_LENGTH_SCALE = 5.0
_AMPLITUDE_FACTORS = np.array([0.4, 1, 4, 16])
_AMPLITUDE_ODDS = np.array([0.3, 0.45, 0.2, 0.05])
_INTERPOLATION_STD = 0.003  # Stored curves are thinned, and interpolated between their vertices.

_DISTANCES = np.abs(PROBIT_GRID[:, None] - PROBIT_GRID)  # [point, point]
_MATERN_KERNEL = (1 + _DISTANCES / _LENGTH_SCALE) * np.exp(-_DISTANCES / _LENGTH_SCALE)
_SLOPE_FILTER = softmax(-((_DISTANCES / 0.7) ** 2), axis=1)


class ProfileSmoother:
    """The linear map from a measured profile to its posterior mean.

    Args:
        reference: A measured profile with shape [point], which sets the noise and the amplitude.
        validation: The number of independent examples of each class behind a profile.

    Attributes:
        is_resolved: Whether the validation set resolves each point.
        sampling_variance: The variance of a smoothed profile across validation sets: [point].
    """

    def __init__(self, reference: FloatArray, validation: ClassCounts, prior: Prior) -> None:
        counts = np.array(validation)[:, None]
        probits = reference + np.outer([0.5, -0.5], PROBIT_GRID)  # TPR and TNR: [class, point]
        tail_counts = (counts * ndtr(-np.abs(probits))).min(axis=0)
        threshold = min(_MIN_TAIL_COUNT, np.sort(tail_counts)[-_MIN_RESOLVED_POINTS])
        self.is_resolved = resolved = tail_counts >= threshold
        slopes = np.clip(_SLOPE_FILTER @ np.gradient(reference, PROBIT_STEP), -0.45, 0.45)
        noise = _compute_noise_covariance(probits[:, resolved], slopes[resolved], counts)

        line_kernel = _HEIGHT_STD**2 + prior.profile_slope_std**2 * np.outer(
            PROBIT_GRID, PROBIT_GRID
        )
        amplitudes = prior.profile_amplitude * _AMPLITUDE_FACTORS[:, None, None]
        self._kernels = line_kernel + amplitudes**2 * _MATERN_KERNEL  # [amplitude, point, point]
        covariances = self._kernels[:, resolved][:, :, resolved] + noise
        precisions = np.linalg.inv(covariances)
        self._measured = reference[resolved]
        deviances = precisions @ self._measured @ self._measured + np.linalg.slogdet(covariances)[1]
        self._weights = softmax(np.log(_AMPLITUDE_ODDS) - deviances / 2)
        self._gains = self._kernels[:, :, resolved] @ precisions  # [amplitude, point, resolved]
        self._gain = np.tensordot(self._weights, self._gains, 1)
        self.sampling_variance: FloatArray = np.sum(self._gain @ noise * self._gain, axis=1)

    def smooth(self, profiles: FloatArray) -> FloatArray:
        """Return the posterior mean of each of `profiles`, which has shape [..., point]."""
        return np.asarray(profiles[..., self.is_resolved] @ self._gain.T)

    @cached_property
    def error_draws(self) -> FloatArray:
        """Posterior draws of the error in a smoothed profile, with shape [sample, point]."""
        within = self._kernels - self._gains @ self._kernels[:, self.is_resolved]
        shifts = (self._gains - self._gain) @ self._measured
        covariance = np.tensordot(self._weights, within, 1) + (shifts.T * self._weights) @ shifts
        return draw_correlated_normal(RandomStream.PROFILE_ERROR, covariance)


def _compute_noise_covariance(
    probits: FloatArray, slopes: FloatArray, counts: FloatArray
) -> FloatArray:
    """Return the covariance of the measured v between points, by the delta method.

    At a fixed u, v moves by (½ − dv/du) times an error in the probit of TPR, and by (½ + dv/du)
    times one in that of TNR. `probits` has shape [class, point], and `counts` [class, 1].
    """
    densities = np.exp(-(probits**2) / 2) / np.sqrt(2 * np.pi)
    sensitivities = np.array([0.5 - slopes, 0.5 + slopes]) / (densities * np.sqrt(counts))
    covariance = np.zeros((len(slopes), len(slopes)))
    for class_probits, sensitivity in zip(probits, sensitivities, strict=True):
        rates = ndtr(class_probits)
        complements = ndtr(-class_probits)
        bridge = np.minimum.outer(rates, rates) * np.minimum.outer(complements, complements)
        covariance += np.outer(sensitivity, sensitivity) * bridge
    # Discrete counts and ties are not Gaussian, so as much independent noise is added again.
    return covariance + np.diag(covariance.diagonal() + _INTERPOLATION_STD**2)
