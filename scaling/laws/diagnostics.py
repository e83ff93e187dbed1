"""Checks on a fit that qualify its forecasts and plans."""

import numpy as np

from scaling.core.types import ClassCounts
from scaling.laws.answers import Amount, Bottleneck, Diagnosis, Thinning
from scaling.laws.fits import Fit
from scaling.laws.gain import sample_run_pair
from scaling.laws.inference.samples import compute_probability
from scaling.laws.runs import Runs
from scaling.laws.sizes import DEFAULT_SCALE_FACTOR, SizeColumns, Sizes
from scaling.roc import Metric

_NEGLIGIBLE_CHANGE = 0.03  # on the working scale: 3% of the odds of an error
_MAX_CAPACITY_GAP = 0.15  # A smaller generalization gap means that capacity is the bottleneck.
_MIN_THINNING_PROBABILITY = 0.75
_MIN_VALIDATION_COUNT = 30
_MIN_COUNT_AT_CHANCE = 100  # With fewer, an AUC of 0.6 is within three standard errors of 0.5.


def diagnose_fit(fit: Fit, owned: Sizes, is_near_chance: bool) -> Diagnosis:
    """Run every check of `Diagnosis`, for a user who has the training set `owned`."""
    sizes = fit.runs.sizes
    has_too_few = has_too_few_examples(fit.runs.validation, is_near_chance)
    is_informative = not (has_too_few or is_near_chance)
    current, forecast = fit.estimate(owned.scale([1, DEFAULT_SCALE_FACTOR]))
    stopped = bool(current - forecast < _NEGLIGIBLE_CHANGE) and not has_too_few
    return Diagnosis(
        at_chance=is_near_chance and not has_too_few,
        stopped=stopped,
        worsening=is_informative and _is_worsening(fit),
        widening=fit.posterior.widening,
        mix_varied=sizes.balance_varies,
        thinning=_find_thinning(fit, owned) if is_informative and sizes.balance_varies else None,
        bottleneck=_find_bottleneck(fit, owned, stopped) if is_informative else None,
        span=float(sizes.total.max() / sizes.total.min()),
        too_few=fit.runs.validation if has_too_few else None,
        effective_sample_size=int(fit.posterior.effective_sample_size),
    )


def has_too_few_examples(validation: ClassCounts | None, is_near_chance: bool) -> bool:
    """Return whether the rarer validation class is too small to support a diagnosis."""
    min_count = _MIN_COUNT_AT_CHANCE if is_near_chance else _MIN_VALIDATION_COUNT
    return validation is not None and min(validation) < min_count


def is_near_chance(runs: Runs) -> bool:
    """Return whether the larger runs' AUC or balanced accuracy is within its noise of 0.5."""
    if runs.quantity.metric not in (Metric.parse("AUC"), Metric.parse("balanced_accuracy")):
        return False
    harmonic_means = runs.cells.sizes.harmonic_mean
    larger = runs.cells[harmonic_means > 0.4 * harmonic_means.max()]
    noise_std = np.sqrt(larger.validation_variance.mean() + larger.seed_variance.mean())
    return bool(-larger.y.mean() < max(3 * noise_std, _NEGLIGIBLE_CHANGE))


def compare_scaling_axes(fit: Fit, owned: Sizes) -> Bottleneck:
    """Return "data" if 4× the rows gain more than 4× the parameters, and "capacity" otherwise."""
    with_more_data, with_larger_model = fit.estimate(owned.scale([4, 1], [1, 4]))
    return "data" if with_more_data < with_larger_model else "capacity"


def _is_worsening(fit: Fit) -> bool:
    """Return whether the error clearly rose over the last two doublings."""
    rise = fit.sample(fit.posterior.anchor.scale([0.25, 1]), widening=1).apply(np.diff)
    return rise.estimate.item() > _NEGLIGIBLE_CHANGE and compute_probability(rise.draws > 0) > 0.95


def _find_thinning(fit: Fit, owned: Sizes) -> Thinning | None:
    """Return the best undersampling of the majority class, if it probably improves the metric."""
    drops_negatives = bool(owned.n_neg >= owned.n_pos)
    kept_shares = 2.0 ** -np.arange(7)
    if drops_negatives:
        candidates = Sizes.broadcast(owned.n_pos, owned.n_neg * kept_shares, owned.parameters)
    else:
        candidates = Sizes.broadcast(owned.n_pos * kept_shares, owned.n_neg, owned.parameters)
    balance_distance = np.abs(candidates.balance - fit.runs.sizes.balance[:, None]).min(axis=0)
    candidates = candidates[(balance_distance < 0.8) | (kept_shares == 1)]
    best = candidates[[int(fit.estimate(candidates).argmin())]]
    y = sample_run_pair(fit, owned, best)
    change = y.apply(np.diff)
    probability = compute_probability(change.draws < 0)
    if -change.estimate.item() < _NEGLIGIBLE_CHANGE or probability < _MIN_THINNING_PROBABILITY:
        return None
    current, forecast = fit.runs.quantity.from_working(y.estimate).tolist()
    return Thinning(
        kept=Amount.from_sizes(best, SizeColumns(by_class=True)),
        dropped="negatives" if drops_negatives else "positives",
        now=current,
        estimate=forecast,
        chance=probability,
    )


def _find_bottleneck(fit: Fit, owned: Sizes, stopped: bool) -> Bottleneck | None:
    if fit.runs.sizes.model_varies:
        return compare_scaling_axes(fit, owned)
    gap = fit.posterior.cells.largest_known_gap
    if gap < _MAX_CAPACITY_GAP:
        return "capacity"
    return None if stopped or np.isnan(gap) else "data"
