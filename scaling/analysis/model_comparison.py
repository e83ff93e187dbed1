"""The ranking of a study's models at each training size."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from scaling.analysis.comparisons import measure_gain
from scaling.analysis.law_fitting import FittedStudy
from scaling.core.types import ClassCounts, Estimate, FloatArray
from scaling.laws import DEFAULT_LEVEL
from scaling.roc import Metric

_MAX_CROSSOVER_FACTOR = 100
"""The crossover search ends at this multiple of the owned rows."""
_SEARCH_SIZE_COUNT = 60
_INTERVAL_QUANTILES = (1 - DEFAULT_LEVEL) / 2, (1 + DEFAULT_LEVEL) / 2


@dataclass(frozen=True)
class Crossover:
    """The training size at which two models change rank.

    Attributes:
        below: The arm that is better at smaller sizes.
        above: The arm that is better at larger sizes.
        rows: The size of the crossover.
        low, high: Its 90% interval. A bound outside the searched sizes is None.
        chance: The probability of a crossover within the searched sizes.
    """

    below: str
    above: str
    rows: int
    low: int | None
    high: int | None
    chance: float


@dataclass(frozen=True)
class ModelComparison:
    """Several models at the current size and with added data.

    Attributes:
        now: `metric` by arm at the current size, best first.
        after: The same with the added data. Empty if a model has too few sizes for a law.
        lead_now, lead_after: The best arm's lead over the second, corrected for selection.
    """

    metric: str
    now: dict[str, float]
    after: dict[str, float]
    lead_now: Estimate
    lead_after: Estimate | None
    crossing: Crossover | None


def compare_models(study: FittedStudy, metric: str, after: ClassCounts) -> ModelComparison | None:
    """Rank the models by `metric` at the owned size and at `after`. None with only one model."""
    if not study.model_arms:
        return None
    owned = study.owned
    ranking_now = study.rank_models(metric, owned)
    best_now, second_now, *_ = ranking_now
    lead_now = estimate_lead(study, metric, (best_now, second_now), owned)
    if not all(map(study.has_law, study.model_arms)):
        return ModelComparison(metric, ranking_now, {}, lead_now, None, None)

    ranking_after = study.rank_models(metric, after)
    best_after, second_after, *_ = ranking_after
    lead_after = estimate_lead(study, metric, (best_after, second_after), after)

    arms = best_now, next(arm for arm in ranking_after if arm != best_now)
    min_size = min(cell.total for cell in study.list_cells())
    max_size = max(_MAX_CROSSOVER_FACTOR * owned.total, after.total)
    sizes = np.geomspace(min_size, max_size, _SEARCH_SIZE_COUNT)
    counts = np.outer(sizes, [owned.positive_share, 1 - owned.positive_share])
    crossover = find_crossover(_sample_leads(study, metric, arms, counts), sizes, arms)
    return ModelComparison(metric, ranking_now, ranking_after, lead_now, lead_after, crossover)


def estimate_lead(
    study: FittedStudy, metric: str, arms: tuple[str, str], size: ClassCounts
) -> Estimate:
    """Return the lead of `arms[0]` over `arms[1]` at `size`, or as measured if there is no law."""
    if not all(map(study.has_law, study.model_arms)):
        return _measure_lead(study, metric, arms)[1]
    values = study.rank_models(metric, size)
    lead = Metric.parse(metric).sign * (values[arms[0]] - values[arms[1]])
    samples = _sample_leads(study, metric, arms, [size])
    low, high = np.quantile(samples - np.median(samples), _INTERVAL_QUANTILES)
    return Estimate(lead, float(lead + low), float(lead + high))


def find_crossover(leads: FloatArray, sizes: FloatArray, arms: tuple[str, str]) -> Crossover | None:
    """Return the last sign change of the median lead, or None if there is none.

    Args:
        leads: Samples of the lead of `arms[0]` over `arms[1]`, shape [sample_count, size_count].
        sizes: Ascending training sizes, shape [size_count].
    """
    median_lead = np.median(leads, axis=0)
    sign = 1 if median_lead[-1] > 0 else -1
    log_sizes = np.log(sizes)

    def find_last_root(lead: FloatArray) -> float:
        """Return the log size from which `lead` stays positive, or ±inf if outside `sizes`."""
        nonpositive = np.flatnonzero(lead <= 0)
        if not len(nonpositive):
            return -np.inf
        if nonpositive[-1] == len(lead) - 1:
            return np.inf
        bracket = slice(nonpositive[-1], nonpositive[-1] + 2)
        return float(np.interp(0, lead[bracket], log_sizes[bracket]))

    median_root = find_last_root(sign * median_lead)
    if not np.isfinite(median_root):
        return None
    roots = np.array([find_last_root(sample) for sample in sign * leads])
    low_root, high_root = np.quantile(roots, _INTERVAL_QUANTILES, method="nearest")
    low, high = (
        _round_size(root) if np.isfinite(root) else None
        for root in (min(low_root, median_root), max(high_root, median_root))
    )
    above, below = arms[::sign]
    chance = float(np.isfinite(roots).mean())
    return Crossover(below, above, _round_size(median_root), low, high, chance)


def _measure_lead(
    study: FittedStudy, metric: str, arms: tuple[str, str]
) -> tuple[ClassCounts, Estimate]:
    """Return the comparison cell, and the measured lead of `arms[0]` over `arms[1]` there."""
    cell = study.comparison_cell or study.get_largest_cell()
    comparison_count = len(study.model_arms) - 1
    return cell, measure_gain(study, metric, (cell, arms[1]), (cell, arms[0]), comparison_count)


def _sample_leads(
    study: FittedStudy, metric: str, arms: tuple[str, str], counts: ArrayLike
) -> FloatArray:
    """Sample the lead of `arms[0]` at `counts` [size_count, 2]. Shape [sample_count, size_count].

    The two laws share their validation error, so the variance at the comparison cell is that of the
    paired difference. Only the changes from that cell are sampled independently.
    """
    if arms[0] > arms[1]:  # Both orders share their samples, so their intervals are mirror images.
        return -_sample_leads(study, metric, (arms[1], arms[0]), counts)
    cell, measured = _measure_lead(study, metric, arms)
    n_pos, n_neg = np.vstack([cell, counts]).astype(float).T
    first, second = (study.law(metric, arm).draws(n_pos=n_pos, n_neg=n_neg) for arm in arms)
    leads = Metric.parse(metric).sign * (first - np.random.default_rng(0).permutation(second))
    standard_error = min(measured.high - measured.value, 1.0) / ndtri(_INTERVAL_QUANTILES[1])
    quantiles = (np.random.default_rng(1).permutation(len(leads)) + 0.5) / len(leads)
    lead_at_cell = np.median(leads[:, 0]) + standard_error * ndtri(quantiles)
    return np.asarray(leads[:, 1:] - leads[:, :1] + lead_at_cell[:, None])


def _round_size(log_size: float) -> int:
    """Return exp(`log_size`), rounded to two significant digits."""
    return int(float(f"{np.exp(log_size):.2g}"))
