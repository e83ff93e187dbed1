"""The law of the whole ROC curve, in which each operating point has its own law.

The height of the curve is z = Φ⁻¹(AUC) / √2, and `Posterior` forecasts it. Each point u of the
profile follows z, and departs from it by power laws of its own:

    v(u) = v₀(u) + loading(u) · Δz + Σₖ aₖ(u) · (1 − mₖ^−αₖ) / αₖ + tilt(u) · Δbalance + drift

Δ is the change from the anchor. The terms k span a grid of exponents αₖ, and of class weights in
the effective size mₖ, so their sum gives a point its own exponent, asymptote and class weight. The
prior expects a loading near 1 and no other term. A point that the validation set hardly resolves
therefore follows AUC, and a well-measured one follows its own runs.
"""

import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit, ndtri

from scaling.core.types import BoolArray, ClassCounts, FloatArray
from scaling.laws.inference.model import SETTLING_LENGTH
from scaling.laws.inference.point_regression import KNOT_BASIS, PointRegression
from scaling.laws.inference.posterior import Posterior
from scaling.laws.inference.prior import Prior
from scaling.laws.inference.samples import Samples
from scaling.laws.inference.smoothing import ProfileSmoother
from scaling.laws.profiles import PROBIT_GRID, RunCurves, convert_to_rates
from scaling.laws.runs import Runs
from scaling.laws.sizes import Sizes
from scaling.roc import Metric

_EXPONENTS = np.repeat([0.15, 0.35, 0.7], 3)[:, None]
_WEIGHT_LOGIT_SHIFTS = np.tile([-2.0, 0, 2], 3)[:, None]  # from the class weight of AUC
_MAX_DEPTH = 7.0  # in ln(size) below the anchor, where the terms are capped
# A hypothesis is a factor on the prior of a point's loading, of its own terms, and of its drift.
_LOADING_FACTORS = np.repeat([0.25, 1, 4, 16, 16], 3)
_OWN_LAW_FACTORS = np.repeat([0.25, 1, 4, 16, 0.1], 3)
_DRIFT_FACTORS = np.tile([0.05, 1, 3], 5)
_HYPOTHESIS_ODDS = np.outer([0.3, 0.43, 0.17, 0.05, 0.05], [0.2, 0.6, 0.2]).ravel()
_SEGMENT_LOADING_STD = 0.5  # A segment may gain far more or far less than the whole study.
_BALANCE_MARGIN = 1.0  # The tilt is constant beyond this distance from the measured class ratios.
_LOADING_INDEX = 1
_DIFFERENCE_STEP = 0.02


@dataclass(frozen=True)
class CurveMeasurements:
    """Each run's AUC, its curve, and its profile with shape [run, point]."""

    areas: Runs
    curves: RunCurves
    profiles: FloatArray
    validation: ClassCounts
    prevalence: float
    is_network: bool

    def __getitem__(self, mask: BoolArray) -> CurveMeasurements:
        return replace(
            self, areas=self.areas[mask], curves=self.curves[mask], profiles=self.profiles[mask]
        )

    def fit_area_law(self, prior: Prior) -> Posterior:
        """Return the posterior of ln(1 − AUC)."""
        cells = self.areas.cells.merge_neighbours().to_log_error()
        return Posterior(cells, prior.adapt_to_model(self.is_network))


class CurveFit:
    """The posterior of the profile at any size.

    Args:
        whole: For a segment's curves, the fit to the whole study, whose z they follow.
        posterior: The law of AUC, if it is already fitted.
    """

    def __init__(
        self,
        measurements: CurveMeasurements,
        prior: Prior,
        whole: CurveFit | None = None,
        posterior: Posterior | None = None,
    ) -> None:
        self.measurements = measurements
        self.prior = prior
        self.posterior: Posterior = (
            whole.posterior if whole else posterior or measurements.fit_area_law(prior)
        )
        self._whole = whole
        self._refits: dict[bytes, CurveFit] = {}
        anchor = self.posterior.anchor
        self._anchor_height = _compute_height(self.posterior.estimate(anchor)).item()

        cells = measurements.areas.cells
        cell_indices = measurements.areas.sizes.find_unique()[1]
        profiles = np.zeros((len(cells.y), len(PROBIT_GRID)))
        np.add.at(
            profiles, cell_indices, measurements.profiles / cells.run_count[cell_indices, None]
        )
        relative_sizes = np.minimum(cells.sizes.harmonic_mean / anchor.harmonic_mean, 1)
        reference = np.average(profiles, axis=0, weights=relative_sizes**3 + 1e-9)
        self.smoother = ProfileSmoother(reference, measurements.validation, prior)

        log_errors = self.posterior.estimate(cells.sizes) if whole else cells.to_log_error().y
        progress = self.compute_progress(log_errors)
        features = self.build_features(cells.sizes, progress)
        self.regression = PointRegression(
            features,
            self.smoother.smooth(profiles) - progress[:, None],
            prior_stds=self._build_prior_stds(features.shape[1]),
            prior_odds=_HYPOTHESIS_ODDS,
            cell_variances=cells.sizes.compute_variance_ratio(anchor) / cells.run_count,
            point_variances=prior.point_noise_share**2 * self.smoother.sampling_variance
            + prior.point_misfit_std**2,
            is_resolved=self.smoother.is_resolved,
            evidence_weight=prior.evidence_weight,
        )
        self.coefficients = self.regression.coefficients.copy()
        self.coefficients[_LOADING_INDEX] += 1
        self.loading = self.coefficients[_LOADING_INDEX]

    def compute_progress(self, log_errors: FloatArray) -> FloatArray:
        """Convert ln(1 − AUC) to Δz."""
        return _compute_height(log_errors) - self._anchor_height

    def build_features(self, sizes: Sizes, progress: FloatArray) -> FloatArray:
        """Return the terms of the module's equation, with shape [size, feature]."""
        model = self.posterior.model
        parameters = self.posterior.parameters
        measured = self.measurements.areas.sizes.balance
        balance = np.clip(
            sizes.balance, measured.min() - _BALANCE_MARGIN, measured.max() + _BALANCE_MARGIN
        )
        distance = np.maximum(model.compute_log_size(sizes), 0)
        tilt = (balance - model.anchor.balance) * np.exp(-((distance / SETTLING_LENGTH) ** 2))
        weight_logit = np.clip(logit(parameters.weight), -4, 4)
        own_laws = replace(parameters, weight=expit(weight_logit + _WEIGHT_LOGIT_SHIFTS))
        log_sizes = np.maximum(own_laws.compute_log_effective_size(sizes), -_MAX_DEPTH)
        powers = -np.expm1(-_EXPONENTS * log_sizes) / _EXPONENTS
        return np.column_stack(
            [np.ones(len(sizes)), progress, tilt, powers.T, model.build_deviation_basis(sizes)]
        )

    def estimate(self, sizes: Sizes) -> FloatArray:
        """Return the profiles, with shape [size, point]."""
        progress = self.compute_progress(self.posterior.estimate(sizes))
        return np.asarray(self.build_features(sizes, progress) @ self.coefficients)

    def sample(self, sizes: Sizes, log_errors: Samples) -> Samples:
        """Return profiles with shape [sample, size, point], given samples of ln(1 − AUC)."""
        progress = log_errors.apply(self.compute_progress)
        features = self.build_features(sizes, progress.estimate)
        estimate = features @ self.coefficients
        draws = estimate + progress.deviations[..., None] * self.loading
        draws += (self.regression.error_draws @ features.T).mT @ KNOT_BASIS
        return Samples(estimate, draws + self.smoother.error_draws[:, None])

    def at_prevalence(self, prevalence: float) -> CurveFit:
        restated = copy.copy(self)
        restated.measurements = replace(self.measurements, prevalence=prevalence)
        return restated

    def refit(self, run_mask: BoolArray) -> CurveFit:
        """Fit the selected runs. Results are cached, since all metrics share their backtests."""
        key = run_mask.tobytes()
        if key not in self._refits:
            whole = self._whole
            if whole:
                limits = self.measurements.areas.sizes[run_mask].coordinates.max(axis=1)
                coordinates = whole.measurements.areas.sizes.coordinates
                whole = whole.refit((limits >= coordinates.T).all(axis=1))
            self._refits[key] = CurveFit(self.measurements[run_mask], self.prior, whole)
        return self._refits[key].at_prevalence(self.measurements.prevalence)

    def _build_prior_stds(self, feature_count: int) -> FloatArray:
        """Return the prior of each feature after the constant: [hypothesis, feature − 1]."""
        prior = self.prior
        loading = prior.loading_std * _LOADING_FACTORS
        if self._whole:
            loading = np.maximum(loading, _SEGMENT_LOADING_STD)
        own_law = [prior.own_law_std * _OWN_LAW_FACTORS] * len(_EXPONENTS)
        columns = [loading, np.full(len(loading), prior.tilt_std), *own_law]
        columns += [prior.point_drift_scale * _DRIFT_FACTORS] * (feature_count - 1 - len(columns))
        return np.column_stack(columns)


class MetricFit:
    """A metric of the fitted curves. It implements `Fit`."""

    def __init__(self, curve_fit: CurveFit, runs: Runs) -> None:
        self._curve_fit = curve_fit
        self.runs = runs
        self.posterior = curve_fit.posterior
        self._is_auc = runs.quantity.metric == Metric.parse("AUC")
        self.in_odds = not self._is_auc

    def estimate(self, sizes: Sizes) -> FloatArray:
        return self._evaluate(self._curve_fit.estimate(sizes))

    def sample(self, sizes: Sizes, widening: float) -> Samples:
        """The metric is linearised about each estimate, which saves evaluating every draw."""
        curve_fit = self._curve_fit
        progress = self.posterior.sample(sizes, widening).apply(curve_fit.compute_progress)
        features = curve_fit.build_features(sizes, progress.estimate)
        estimate, derivatives = self._differentiate(
            features @ curve_fit.coefficients, np.vstack([curve_fit.loading, KNOT_BASIS])
        )
        knot_errors = curve_fit.regression.error_draws @ features.T  # [sample, knot, size]
        draws = estimate + derivatives[0] * progress.deviations
        draws += np.sum(derivatives[1:] * knot_errors, axis=1)
        return Samples(estimate, draws + self._validation_errors[:, None])

    def sample_law(self, sizes: Sizes) -> Samples:
        return self._curve_fit.sample(sizes, self.posterior.sample_law(sizes)).apply(self._evaluate)

    def compute_validation_variance(self, sizes: Sizes) -> FloatArray:
        return np.full(len(sizes), self._validation_errors.var())

    def compute_residual_variance(self, sizes: Sizes) -> FloatArray:
        """The sum of a part that follows the run's AUC, and one that is the metric's own."""
        curve_fit = self._curve_fit
        log_errors = self.posterior.estimate(sizes)
        shifted = log_errors - np.sqrt(self.posterior.compute_residual_variance(sizes))
        progress_std = _compute_height(shifted) - _compute_height(log_errors)
        _, derivatives = self._differentiate(curve_fit.estimate(sizes), curve_fit.loading[None])
        own_share = 0 if self._is_auc else curve_fit.prior.run_noise_share
        own_variance = own_share**2 * self._validation_errors.var()
        variance_ratio = sizes.compute_variance_ratio(self.posterior.anchor)
        return np.asarray((derivatives[0] * progress_std) ** 2 + own_variance * variance_ratio)

    def refit(self, run_mask: BoolArray) -> MetricFit:
        return MetricFit(self._curve_fit.refit(run_mask), self.runs[run_mask])

    @cached_property
    def _validation_errors(self) -> FloatArray:
        """Draws of the metric's error from the validation set, at the anchor: [sample]."""
        profile = self._curve_fit.estimate(self.posterior.anchor)
        perturbed = profile + self._curve_fit.smoother.error_draws
        return self._evaluate(perturbed) - self._evaluate(profile)

    def _differentiate(
        self, profiles: FloatArray, directions: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return y with shape [size], and its derivative in each direction: [direction, size]."""
        y = self._evaluate(profiles)
        shifted = self._evaluate(profiles + _DIFFERENCE_STEP * directions[:, None])
        return y, (shifted - y) / _DIFFERENCE_STEP

    def _evaluate(self, profiles: FloatArray) -> FloatArray:
        """Return the metric on the working scale, for `profiles` with shape [..., point]."""
        quantity = self.runs.quantity
        assert quantity.metric
        prevalence = self._curve_fit.measurements.prevalence
        return quantity.to_working(
            quantity.metric.of_curves(*convert_to_rates(profiles), prevalence)
        )


def _compute_height(log_errors: FloatArray) -> FloatArray:
    """Convert ln(1 − AUC) to z, the constant profile that has this AUC."""
    errors = np.clip(np.exp(np.minimum(log_errors, 0)), 1e-6, 0.99)
    return np.asarray(-ndtri(errors) / np.sqrt(2))
