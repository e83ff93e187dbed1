"""The interface between a `Law` and its fit, and the fit to a table of metric values."""

from typing import Protocol

import numpy as np
from scipy.special import logit

from scaling.core.types import BoolArray, FloatArray
from scaling.laws.inference.posterior import Posterior
from scaling.laws.inference.prior import Prior
from scaling.laws.inference.samples import RandomStream, Samples, draw_normal
from scaling.laws.runs import MAX_CELL_COUNT, Cells, Runs
from scaling.laws.sizes import Sizes

_DEFAULT_FORM_LOG_ODDS = 8.0  # The other form must have this much more log evidence.


class Fit(Protocol):
    """One quantity at any sizes, on its working scale.

    Attributes:
        in_odds: Whether the power law is in the odds of the error, rather than in the error.
    """

    runs: Runs
    posterior: Posterior
    in_odds: bool

    def estimate(self, sizes: Sizes) -> FloatArray:
        """Return the point estimate, with shape [size]."""

    def sample(self, sizes: Sizes, widening: float) -> Samples:
        """Return samples of the mean run's value on unlimited validation data."""

    def sample_law(self, sizes: Sizes) -> Samples:
        """Return such samples without the error of extrapolation: each draw is one law."""

    def compute_validation_variance(self, sizes: Sizes) -> FloatArray:
        """Return the part of the samples' variance that comes from the finite validation set."""

    def compute_residual_variance(self, sizes: Sizes) -> FloatArray:
        """Return the variance of a cell about the mean run, beyond its seed variance."""

    def refit(self, run_mask: BoolArray) -> Fit:
        """Fit the same model to the runs that `run_mask` selects."""


class TableFit:
    """The fit to one column of values.

    A tail rate starts near 0, where only its odds can follow a power law. Other quantities are
    fitted in their error. With `try_both_forms`, the other form is used if the evidence favours it.
    """

    def __init__(self, runs: Runs, prior: Prior, try_both_forms: bool = True) -> None:
        self.runs = runs
        quantity = runs.quantity
        is_tail_rate = bool(quantity.metric and quantity.metric.constrained_rate)
        forms = [is_tail_rate or not quantity.is_rate]
        if quantity.is_rate and try_both_forms:
            forms.append(not forms[0])
        cells = runs.cells.merge_neighbours()
        self.posterior, self.in_odds = _select_form(cells, forms, prior)
        if self.posterior.is_nearly_exact and len(cells.y) < len(runs.cells.y):
            # Averaging neighbours would blur an exact law.
            cells = runs.cells.merge_neighbours(MAX_CELL_COUNT)
            self.posterior, self.in_odds = _select_form(cells, forms, prior)

    def estimate(self, sizes: Sizes) -> FloatArray:
        return self._to_working(self.posterior.estimate(sizes))

    def sample(self, sizes: Sizes, widening: float) -> Samples:
        y = self.posterior.sample(sizes, widening).apply(self._to_working)
        validation_std = np.sqrt(self.compute_validation_variance(sizes))
        return y.add_noise(draw_normal(RandomStream.VALIDATION_ERROR, 1) * validation_std)

    def sample_law(self, sizes: Sizes) -> Samples:
        return self.posterior.sample_law(sizes).apply(self._to_working)

    def compute_validation_variance(self, sizes: Sizes) -> FloatArray:
        y = self.estimate(sizes)
        return self.runs.quantity.compute_validation_variance(y, self.runs.validation)

    def compute_residual_variance(self, sizes: Sizes) -> FloatArray:
        derivative = 1 if self.in_odds else 1 + np.exp(np.minimum(self.estimate(sizes), 3))
        return self.posterior.compute_residual_variance(sizes) * derivative**2

    def refit(self, run_mask: BoolArray) -> TableFit:
        return TableFit(self.runs[run_mask], self.posterior.prior)

    def _to_working(self, y: FloatArray) -> FloatArray:
        return y if self.in_odds else np.asarray(logit(np.exp(np.clip(y, -200, -1e-6))))


def compute_run_std(fit: Fit, sizes: Sizes, one_run: bool) -> FloatArray:
    """Return the standard deviation about the law of one run, or of a mean over the seeds."""
    seed_variance = fit.runs.compute_seed_variance(sizes, one_run)
    return np.sqrt(fit.compute_residual_variance(sizes) + seed_variance)


def sample_outcomes(fit: Fit, sizes: Sizes, one_run: bool = False) -> Samples:
    """Return posterior predictive samples of training at each of `sizes`."""
    run_noise = draw_normal(RandomStream.RUN_NOISE, 1) * compute_run_std(fit, sizes, one_run)
    return fit.sample(sizes, fit.posterior.widening).add_noise(run_noise)


def _select_form(cells: Cells, forms: list[bool], prior: Prior) -> tuple[Posterior, bool]:
    """Fit each value of `in_odds` in `forms`, and return the best. The first is the default."""
    log_derivatives = -np.logaddexp(0, cells.y)  # ln(d ln(error) / dy)
    candidates = []
    for in_odds in forms:
        posterior = Posterior(cells if in_odds else cells.to_log_error(), prior)
        score = posterior.log_evidence
        if not in_odds:
            score += log_derivatives.sum() - log_derivatives.mean()
        if in_odds == forms[0]:
            score += _DEFAULT_FORM_LOG_ODDS
        candidates.append((score, posterior, in_odds))
    return max(candidates, key=lambda candidate: candidate[0])[1:]
