"""The fitted law: its estimate and samples at any sizes, and the check on its intervals."""

from functools import cached_property

import numpy as np
from scipy.special import ndtri

from scaling.core.types import FloatArray
from scaling.laws.inference.likelihood import LinearTerms, build_likelihood
from scaling.laws.inference.model import SETTLING_LENGTH, Model, PowerLawParameters
from scaling.laws.inference.prior import Prior
from scaling.laws.inference.samples import RandomStream, Samples, draw_normal
from scaling.laws.runs import Cells
from scaling.laws.sizes import MIN_SIZE_COUNT, Sizes

_BACKTEST_TOLERANCE = 1.25  # A backtest fails beyond this multiple of its interval's half-width.
_MAX_WIDENING = 3.0
_MAX_TRAINING_SLOPE = 0.7
# The gain factor falls between these harmonic means of the class counts. No pilot is larger.
_GAIN_SIZE_RANGE = (300, 4_000)


class Posterior:
    """The posterior of y given `cells`. The estimate is the law at the mean latent variables.

    Attributes:
        anchor: The largest cell.
        effective_sample_size: That of the importance sampler.
        parameters: The estimate of the law's parameters, each with shape [1].
        parameter_draws: Their draws, each with shape [sample, 1].
    """

    def __init__(self, cells: Cells, prior: Prior) -> None:
        sizes = cells.sizes
        self.cells = cells
        self.prior = prior
        self.anchor = sizes[[sizes.largest_index]]
        self.model = Model(
            prior,
            self.anchor,
            generalization_gap=cells.largest_known_gap,
            log_span=float(np.ptp(np.log(sizes.total))),
            model_varies=sizes.model_varies,
        )
        likelihood = build_likelihood(cells, self.model)
        latent, self.log_evidence, self.effective_sample_size = likelihood.sample_latent()
        self.parameters = self.model.compute_parameters(latent.estimate)
        self.parameter_draws = self.model.compute_parameters(latent.draws)
        self._terms = likelihood.infer_linear_terms(latent.estimate, add_noise=False)
        self._term_draws = likelihood.infer_linear_terms(latent.draws, add_noise=True)
        self._residual_variance = float(
            self._terms.noise_factor * likelihood.residual_variance[sizes.largest_index]
        )

    @property
    def is_exact(self) -> bool:
        """Whether the runs follow the law to their last digit."""
        return bool(self._terms.drift < 3e-4 * self.prior.drift_scale)

    @property
    def is_nearly_exact(self) -> bool:
        """Whether the runs follow the law far more closely than real ones do."""
        return bool(self._terms.drift < 0.1 * self.prior.drift_scale)

    def estimate(self, sizes: Sizes) -> FloatArray:
        """Return y, with shape [size]."""
        return self._evaluate(self.parameters, self._terms, sizes)

    def sample_law(self, sizes: Sizes) -> Samples:
        """Return samples of y, without the error of extrapolating the law."""
        draws = self._evaluate(self.parameter_draws, self._term_draws, sizes)
        return Samples(self.estimate(sizes), draws)

    def sample(self, sizes: Sizes, widening: float = 1.0) -> Samples:
        """Return samples of y. Beyond the anchor, their spread is multiplied by `widening`."""
        log_model_size = np.log(sizes.parameters / self.anchor.parameters)
        distance = np.maximum(self.model.compute_log_size(sizes), 0)
        distance += np.maximum(log_model_size, 0)
        y = self.sample_law(sizes).add_noise(self._draw_extrapolation_error(sizes, distance))
        spread = 1 + (widening - 1) * np.minimum(distance, 1)
        return Samples(y.estimate, y.estimate + y.deviations * spread)

    def compute_residual_variance(self, sizes: Sizes) -> FloatArray:
        """Return the variance of a cell about the law, beyond its seed variance."""
        return self._residual_variance * self.model.compute_variance_ratio(sizes)

    @cached_property
    def widening(self) -> float:
        """How many times too narrow the intervals are when runs 4× smaller forecast the largest."""
        sizes = self.cells.sizes
        is_training = sizes.select_below(4)
        if sizes[is_training].count_distinct_totals() < MIN_SIZE_COUNT:
            return 1.0
        posterior = Posterior(self.cells[is_training], self.prior)
        held_out = self.cells[~sizes.select_below(1.5)]
        forecast = posterior.sample(held_out.sizes)
        errors = held_out.y - forecast.estimate
        low, high = np.quantile(forecast.deviations, [0.05, 0.95], axis=0)
        noise_variance = posterior.compute_residual_variance(held_out.sizes)
        noise_variance += held_out.seed_variance + held_out.rounding_variance
        margins = np.hypot(np.where(errors < 0, low, high), ndtri(0.95) * np.sqrt(noise_variance))
        ratio = float(np.median(np.abs(errors) / (margins + 1e-4)))
        return min(ratio, _MAX_WIDENING) if ratio > _BACKTEST_TOLERANCE else 1.0

    def _evaluate(
        self, parameters: PowerLawParameters, terms: LinearTerms, sizes: Sizes
    ) -> FloatArray:
        deviations = terms.weights @ self.model.build_likelihood_basis(sizes).T
        change = self._compute_change(parameters, sizes)
        return np.asarray(terms.level[..., None] + change + deviations)

    def _compute_change(self, parameters: PowerLawParameters, sizes: Sizes) -> FloatArray:
        """Return the change in y from the anchor, with any gain multiplied by `_gain_factor`."""
        change = parameters.compute_log_ratio(sizes)
        return np.where(change < 0, self._gain_factor * change, change)

    @cached_property
    def _gain_factor(self) -> float:
        """The ratio of the expected gain to the law's, for a model with a known generalization gap.

        A model outruns its law if it has capacity to spare: its gap is wide, its training error
        is not rising, and its training set is small. The factor tends to 1 for an exact law.
        """
        prior = self.prior
        gap = self.model.generalization_gap
        if np.isnan(gap):
            return 1.0
        training_slope = np.clip(
            self.cells.compute_training_slope(), -_MAX_TRAINING_SLOPE, _MAX_TRAINING_SLOPE
        )
        log_factor = prior.log_gain_shift + prior.log_gain_per_gap * gap
        log_factor += prior.log_gain_per_training_slope * training_slope
        size = np.clip(self.anchor.harmonic_mean.item(), *_GAIN_SIZE_RANGE)
        log_factor += prior.log_gain_per_log_size * np.log(size / _GAIN_SIZE_RANGE[0])
        inexactness = min(3 * float(self._terms.drift) / prior.drift_scale, 1)
        return float(np.exp(log_factor * inexactness))

    def _draw_extrapolation_error(self, sizes: Sizes, distance: FloatArray) -> FloatArray:
        """Draw a log-normal factor on the forecast gain, and a random walk with `distance`.

        Both are smaller where the runs follow the law closely. Runs of several model sizes have no
        drift, so their residual noise measures that instead.
        """
        prior = self.prior
        gain_std, walk_scale = prior.gap_log_gain_std, prior.gap_random_walk_scale
        if np.isnan(self.model.generalization_gap):
            gain_std, walk_scale = prior.log_gain_std, prior.random_walk_scale
        drift = self._term_draws.drift[:, None]
        if self.model.model_varies:
            drift = np.sqrt([self._residual_variance])
        scale = np.minimum(drift / prior.drift_scale, 8) ** (1 / 3)
        gain_z, walk_z = draw_normal(RandomStream.EXTRAPOLATION_ERROR, 2).T[:, :, None] * scale
        change = self._compute_change(self.parameter_draws, sizes)
        gain_error = np.minimum(change, 0) * np.expm1(gain_std * gain_z)
        settled_distance = -SETTLING_LENGTH * np.expm1(-distance / SETTLING_LENGTH)
        return np.asarray(gain_error + walk_scale * walk_z * settled_distance)
