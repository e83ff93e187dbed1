"""The formula to quote: the power law that a metric's forecast follows beyond the largest cell."""

import math
from dataclasses import asdict, dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from scaling.core.types import FloatArray
from scaling.laws.fits import Fit
from scaling.laws.inference.model import PowerLawParameters
from scaling.laws.inference.samples import DEFAULT_LEVEL, Samples
from scaling.laws.sizes import MIN_SIZE_COUNT, SizeColumns, Sizes

_ASYMPTOTE_FACTOR = 1e100  # The asymptote is evaluated at this multiple of the anchor.
_MIN_TERM_SHARE = 1e-6  # A smaller share of the error is no term of the formula.
_MIN_WEIGHTED_SHARE = 0.01  # A smaller share is too small to attribute to a class.
_MIN_WEIGHT = 1e-4
_MAX_MISFIT = 0.3  # in logit. Runs further from any power law cannot identify its floor.
# The multiples of the anchor's class counts at which the class weight and ρ are matched.
_PROBE_FACTORS = np.array([[1, 4, 2, 8], [4, 1, 8, 2]])
_LOG_RHO_SHIFTS = np.linspace(-1, 1, 21)[:, None, None]
_RHO_SHIFT_PENALTY = 0.02
# A parameter is identified if its interval is narrower than these.
_MAX_EXPONENT_RATIO = 2.5
_MAX_RHO_RATIO = math.e
_MAX_WEIGHT_WIDTH = 0.4


@dataclass(frozen=True)
class Parameter:
    """A fitted value with its 90% interval, and whether the data identify it."""

    value: float
    low: float
    high: float
    identified: bool

    def __str__(self) -> str:
        suffix = "" if self.identified else ", not identified"
        return f"{self.value:.3g} ({self.low:.3g} to {self.high:.3g}{suffix})"


@dataclass(frozen=True)
class PowerLaw:
    """`subject` = floor + scale · size^−exponent + model_scale · parameters^−model_exponent.

    The subject is an error or its odds. The size is n, or (weight_pos · n_pos^−rho + weight_neg ·
    n_neg^−rho)^(−1/rho). `limit` is the floor as a value of the metric. `misfit` is the root mean
    square distance between the formula and the cells, on the working scale.
    """

    subject: str
    exponent: Parameter
    floor: Parameter
    limit: Parameter
    scale: float
    weight_pos: Parameter | None
    weight_neg: Parameter | None
    rho: Parameter | None
    model_exponent: Parameter | None
    model_scale: float | None
    misfit: float
    _formula: _Formula = field(repr=False, compare=False)

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Parameter)}

    def predict(
        self,
        n: ArrayLike | None = None,
        *,
        n_pos: ArrayLike | None = None,
        n_neg: ArrayLike | None = None,
        parameters: ArrayLike | None = None,
        level: float = DEFAULT_LEVEL,
    ) -> pd.DataFrame:
        """Return the formula's values, with the law's uncertainty about the mean run."""
        fit = self._formula.fit
        sizes = self._formula.columns.parse_sizes(n, n_pos, n_neg, parameters)
        estimate = self._formula.evaluate(sizes)
        y = Samples(estimate, estimate + fit.sample(sizes, fit.posterior.widening).deviations)
        columns = self._formula.columns.to_columns(sizes)
        columns |= y.summarize(fit.runs.quantity.from_working, level)
        return pd.DataFrame(columns | {"reach": fit.runs.sizes.compute_reach(sizes)})

    def compute_excess(self, values: ArrayLike) -> FloatArray:
        """Return the subject minus the floor for values of the metric. It is linear on log axes."""
        y = self._formula.fit.runs.quantity.to_working(values)
        return self._formula.to_subject(y) - self.floor.value

    def to_dict(self) -> dict[str, object]:
        scales = {"scale": self.scale, "model_scale": self.model_scale, "misfit": self.misfit}
        parameters = {name: asdict(parameter) for name, parameter in self.parameters.items()}
        return {"formula": str(self), **scales, **parameters}

    def __str__(self) -> str:
        data_share = self._formula.parameters.data_share
        capacity_share = self._formula.parameters.capacity_share
        terms = []
        definition = ""
        if data_share + capacity_share < 1 - _MIN_TERM_SHARE:
            terms.append(f"{self.floor.value:.4g}")
        if data_share > _MIN_TERM_SHARE:
            size_name = "n"
            if self.weight_pos and self.weight_neg and self.rho:
                size_name = "m"
                rho = f"{self.rho.value:.3g}"
                definition = (
                    f", where m = ({self.weight_pos.value:.3g}·n_pos^−{rho} + "
                    f"{self.weight_neg.value:.3g}·n_neg^−{rho})^(−1/{rho})"
                )
            terms.append(f"{self.scale:.4g}·{size_name}^−{self.exponent.value:.4g}")
        if self.model_exponent and capacity_share > _MIN_TERM_SHARE:
            terms.append(f"{self.model_scale:.4g}·parameters^−{self.model_exponent.value:.4g}")
        return f"{self.subject} = {' + '.join(terms)}{definition}"


class _Formula:
    """The power law that meets a fit at the anchor, at ten times that, and in the limit.

    It is matched to the estimate, giving `parameters`, and to each draw, giving `parameter_draws`.
    """

    def __init__(self, fit: Fit, columns: SizeColumns) -> None:
        self.fit = fit
        self.columns = columns
        anchor = fit.posterior.anchor
        model_factors = [10, _ASYMPTOTE_FACTOR] if columns.default_parameters else [1, 1]
        self.asymptote_sizes = anchor.scale([_ASYMPTOTE_FACTOR] * 2, model_factors)
        sizes = Sizes.concatenate(anchor.scale([1, 10, _ASYMPTOTE_FACTOR]), self.asymptote_sizes)
        if columns.by_class:
            n_pos, n_neg = anchor.class_counts * _PROBE_FACTORS
            sizes = Sizes.concatenate(sizes, Sizes.broadcast(n_pos, n_neg, anchor.parameters))
        subjects = fit.sample_law(sizes).apply(self.to_subject)
        self.anchor_subject = float(subjects.estimate[0])
        self.parameters = _match_parameters(subjects.estimate, fit.posterior.parameters)
        self.parameter_draws = _match_parameters(subjects.draws, fit.posterior.parameter_draws)

    def to_subject(self, y: FloatArray) -> FloatArray:
        return np.asarray(np.exp(np.minimum(y, 200)) if self.fit.in_odds else expit(y))

    def evaluate(self, sizes: Sizes) -> FloatArray:
        """Return the formula on the working scale, with shape [size]."""
        subject = self.anchor_subject * np.exp(self.parameters.compute_log_ratio(sizes))
        if self.fit.in_odds:
            return np.log(subject)
        return np.asarray(logit(np.minimum(subject, 1 - 1e-9)))

    def sample_parameter(self, name: str) -> Samples:
        return Samples(getattr(self.parameters, name), getattr(self.parameter_draws, name))


def derive_power_law(fit: Fit, columns: SizeColumns) -> PowerLaw:
    """Summarize `fit` as one formula, with an interval for each parameter."""
    formula = _Formula(fit, columns)
    parameters = formula.parameters
    quantity = fit.runs.quantity
    anchor = fit.posterior.anchor
    cells = fit.runs.cells
    has_spare_sizes = cells.sizes.count_distinct_totals() > MIN_SIZE_COUNT
    min_data_share = formula.sample_parameter("data_share").to_estimate().low
    is_improving = has_spare_sizes and min_data_share > _MIN_TERM_SHARE
    shows_classes = is_improving and cells.sizes.balance_varies

    misfit = float(np.sqrt(np.mean((formula.evaluate(cells.sizes) - cells.y) ** 2)))
    asymptote = fit.sample(formula.asymptote_sizes[[1]], fit.posterior.widening)
    floor = asymptote.to_estimate(formula.to_subject)
    is_floor_identified = (
        has_spare_sizes
        and misfit < _MAX_MISFIT
        and floor.high - floor.low < formula.anchor_subject / 2
    )

    weights = Samples(_to_count_weight(parameters), _to_count_weight(formula.parameter_draws))
    weight = weights.to_estimate()
    is_weight_identified = shows_classes and weight.high - weight.low < _MAX_WEIGHT_WIDTH
    anchor_size = anchor.total
    if columns.by_class:
        powers = anchor.class_counts[:, 0] ** -parameters.rho
        anchor_size = np.dot([weight.value, 1 - weight.value], powers) ** (-1 / parameters.rho)
    scale = formula.anchor_subject * parameters.data_share * anchor_size**parameters.alpha
    model_scale = (
        formula.anchor_subject * parameters.capacity_share * anchor.parameters**parameters.beta
    )

    def summarize_positive(name: str, max_ratio: float, is_measured: bool) -> Parameter:
        value, low, high = formula.sample_parameter(name).to_estimate()
        return Parameter(value, low, high, is_measured and high < max_ratio * low)

    by_class = columns.by_class
    by_model = columns.default_parameters is not None
    complement = (1 - weight.value, 1 - weight.high, 1 - weight.low)
    return PowerLaw(
        f"odds({quantity.error_name})" if fit.in_odds and quantity.is_rate else quantity.error_name,
        exponent=summarize_positive("alpha", _MAX_EXPONENT_RATIO, is_improving),
        floor=Parameter(*floor, is_floor_identified),
        limit=Parameter(*asymptote.to_estimate(quantity.from_working), is_floor_identified),
        scale=scale.item(),
        weight_pos=Parameter(*weight, is_weight_identified) if by_class else None,
        weight_neg=Parameter(*complement, is_weight_identified) if by_class else None,
        rho=summarize_positive("rho", _MAX_RHO_RATIO, shows_classes) if by_class else None,
        model_exponent=summarize_positive("beta", _MAX_EXPONENT_RATIO, True) if by_model else None,
        model_scale=model_scale.item() if by_model else None,
        misfit=misfit,
        _formula=formula,
    )


def _match_parameters(subjects: FloatArray, defaults: PowerLawParameters) -> PowerLawParameters:
    """Return the law through `subjects`, which has shape [..., size] for `_Formula`'s sizes.

    A parameter that has no effect on them keeps its value in `defaults`.
    """
    ratios = subjects / subjects[..., :1]
    tenfold, data_limit, larger_model, floor = np.moveaxis(ratios[..., 1:5, None], -2, 0)
    data_share, alpha = _match_term(np.ones_like(tenfold), tenfold, data_limit, defaults.alpha)
    capacity_share, beta = _match_term(data_limit, larger_model, floor, defaults.beta)
    weight, rho = defaults.weight, defaults.rho
    if subjects.shape[-1] > 5:
        remaining = (ratios[..., 5:] - data_limit) / np.maximum(data_share, _MIN_TERM_SHARE)
        log_sizes = np.clip(-np.log(np.maximum(remaining, 1e-9)) / alpha, -4, 4)
        matched_weight, matched_rho = _match_class_terms(log_sizes, defaults.rho)
        weight = np.where(data_share > _MIN_WEIGHTED_SHARE, matched_weight, weight)
        rho = np.where(data_share > _MIN_WEIGHTED_SHARE, matched_rho, rho)
    return PowerLawParameters(defaults.anchor, data_share, alpha, weight, rho, capacity_share, beta)


def _match_term(
    start: FloatArray, tenfold: FloatArray, limit: FloatArray, default_exponent: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the size and the exponent of the power that falls through these three values."""
    is_falling = (start - limit > _MIN_TERM_SHARE) & (tenfold < start)
    share = np.where(is_falling, start - limit, 0)
    remaining = np.clip((tenfold - limit) / np.maximum(share, _MIN_TERM_SHARE), 1e-5, 0.999)
    return share, np.where(is_falling, -np.log10(remaining), default_exponent)


def _match_class_terms(
    log_sizes: FloatArray, default_rho: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the w and ρ that best give `log_sizes`, which is ln(m) at each of `_PROBE_FACTORS`.

    For each ρ of a grid about `default_rho`, m^−ρ is linear in w.
    """
    rhos = np.atleast_2d(default_rho) * np.exp(_LOG_RHO_SHIFTS)  # [shift, sample, 1]
    positive_powers, negative_powers = (factors**-rhos for factors in _PROBE_FACTORS)
    differences = positive_powers - negative_powers
    targets = np.exp(-rhos * log_sizes) - negative_powers
    weights = (np.vecdot(differences, targets) / np.vecdot(differences, differences))[..., None]
    weights = np.clip(weights, _MIN_WEIGHT, 1 - _MIN_WEIGHT)
    residuals = log_sizes + np.log(negative_powers + weights * differences) / rhos
    losses = np.sum(residuals**2, axis=-1, keepdims=True) + _RHO_SHIFT_PENALTY * _LOG_RHO_SHIFTS**2
    best = losses.argmin(axis=0, keepdims=True)
    weight, rho = (
        np.take_along_axis(x, best, 0).reshape(default_rho.shape) for x in (weights, rhos)
    )
    return weight, rho


def _to_count_weight(parameters: PowerLawParameters) -> FloatArray:
    """Convert the positives' weight from sizes relative to the anchor to absolute counts."""
    weight_logit = logit(np.clip(parameters.weight, 1e-15, 1 - 1e-15))
    return np.asarray(expit(weight_logit + parameters.rho * parameters.anchor.balance))
