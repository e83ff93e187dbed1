"""One model's performance on each segment of its examples, at a shared threshold."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scaling.core.types import Estimate
from scaling.data.labels import align_by_index
from scaling.roc.confusion import Confusion
from scaling.roc.intervals import compute_critical_value
from scaling.roc.measured import RocCurve
from scaling.roc.metrics import Metric
from scaling.roc.paired import ScoredExamples, Statistic
from scaling.roc.pooling import SegmentAssignment, pool_segments
from scaling.roc.ranking import ClassScores
from scaling.roc.validation import Examples, validate_examples
from scaling.roc.variance import create_sampling


@dataclass(frozen=True, eq=False)
class Segment:
    """A segment's rates at the shared threshold, and the metrics of its own curve.

    The pooled segment may lack a class. It then has no curve, no metrics and only one rate.
    """

    n_pos: int
    n_neg: int
    curve: RocCurve | None
    tpr: Estimate | None
    tnr: Estimate | None
    metrics: dict[str, Estimate]
    lagging_metrics: tuple[str, ...]
    """Those of "TPR", "TNR" and `metrics` in which it is significantly worse than the others."""


@dataclass(frozen=True, eq=False)
class Segments:
    """The result of `by_segment`.

    Attributes:
        segments: Each segment by name, in descending size.
        pooled: The names of the segments that were too small and were pooled.
        overall_curve: The curve of all examples.
        point: The shared threshold, with its confusion matrix on all examples.
        threshold_metric: The metric whose operating point that is; None for a given threshold.
    """

    segments: dict[str, Segment]
    pooled: tuple[str, ...]
    overall_curve: RocCurve
    point: Confusion
    threshold_metric: Metric | None

    def __getitem__(self, name: str) -> Segment:
        return self.segments[name]

    @property
    def threshold(self) -> float:
        return self.point.threshold

    @property
    def curves(self) -> dict[str, RocCurve]:
        return {name: segment.curve for name, segment in self.segments.items() if segment.curve}

    @property
    def lagging(self) -> dict[str, tuple[str, ...]]:
        """The `lagging_metrics` of each segment that has any."""
        return {
            name: segment.lagging_metrics
            for name, segment in self.segments.items()
            if segment.lagging_metrics
        }


class _SegmentStatistic(NamedTuple):
    """A rate or a metric of one segment, with the segment's weight in a mean over segments."""

    statistic: Statistic
    weight: float


def by_segment(
    labels: ArrayLike,
    scores: ArrayLike,
    segments: ArrayLike,
    metrics: str | Metric | Iterable[str | Metric] = "AUC",
    *,
    threshold: float | None = None,
    weights: ArrayLike | None = None,
    positive: object = None,
    groups: ArrayLike | None = None,
    prevalence: float | None = None,
    level: float = 0.95,
) -> Segments:
    """Return each segment's curve and `metrics`, and its TPR and TNR at one threshold.

    Args:
        segments: The segment of each row.
        threshold: The shared threshold. The default is the operating point, on all examples, of
            the first metric that has one, or else of balanced accuracy.
        prevalence: The prevalence for all segments' metrics. The default is each segment's own.
        level: The level of each interval, and the family-wise level of the tests for lagging.

    The other arguments are those of `roc_curve`.
    """
    columns = {"labels": labels, "scores": scores, "weights": weights, "groups": groups}
    labels, scores, weights, groups, segments = align_by_index(columns | {"segments": segments})
    examples = validate_examples(labels, scores, weights, positive, groups)
    curve = RocCurve(examples)
    if prevalence is not None:
        curve = curve.at_prevalence(prevalence)
    metric_names = [metrics] if isinstance(metrics, str | Metric) else metrics
    return analyze_segments(
        ScoredExamples(curve, examples),
        pool_segments(examples.labels, segments),
        list(map(Metric.parse, metric_names)),
        threshold,
        level,
    )


def analyze_segments(
    model: ScoredExamples[RocCurve],
    assignment: SegmentAssignment,
    metrics: Sequence[Metric],
    threshold: float | None,
    level: float,
) -> Segments:
    """Implement `by_segment` for a `model` whose curve is already computed."""
    overall_curve = model.curve
    if threshold is None:
        threshold_metric = choose_threshold_metric(metrics)
        point = overall_curve.operating_point(threshold_metric)
    else:
        threshold_metric = None
        point = overall_curve.at_threshold(threshold)
    prevalence = overall_curve.prevalence if overall_curve.has_fixed_prevalence else None
    subsets = {
        name: model.examples.take_rows(indices)
        for name, indices in assignment.group_row_indices().items()
    }
    curves = {name: _compute_curve(subset, prevalence) for name, subset in subsets.items()}

    # Both tables are keyed by rate or metric name, then by segment name.
    statistics = _collect_statistics(subsets, curves, metrics, point.threshold)
    estimates = {
        key: {
            name: Estimate(statistic.value, *statistic.compute_interval(level))
            for name, (statistic, _) in segment_statistics.items()
        }
        for key, segment_statistics in statistics.items()
    }
    test_count = sum(map(len, statistics.values()))
    bonferroni_level = 1 - (1 - level) / test_count
    signs = {metric.name: metric.sign for metric in metrics}
    lagging_names = {
        key: _find_lagging_segments(
            statistics[key], estimates[key], signs.get(key, 1), level, bonferroni_level
        )
        for key in statistics
    }
    segments = {
        name: Segment(
            n_pos=int(subset.get_class_mask(True).sum()),
            n_neg=int(subset.get_class_mask(False).sum()),
            curve=curves[name],
            tpr=estimates["TPR"].get(name),
            tnr=estimates["TNR"].get(name),
            metrics={
                metric.name: estimates[metric.name][name] for metric in metrics if curves[name]
            },
            lagging_metrics=tuple(key for key, names in lagging_names.items() if name in names),
        )
        for name, subset in subsets.items()
    }
    return Segments(segments, assignment.pooled, overall_curve, point, threshold_metric)


def choose_threshold_metric(metrics: Iterable[Metric]) -> Metric:
    """Return the first of `metrics` that has an operating point, or else balanced accuracy."""
    candidates = (metric for metric in metrics if metric.has_operating_point)
    return next(candidates, Metric.parse("balanced_accuracy"))


def _compute_curve(examples: Examples, prevalence: float | None) -> RocCurve | None:
    """Return the curve of `examples`, or None if they lack a class."""
    if not (examples.get_class_mask(True).any() and examples.get_class_mask(False).any()):
        return None
    curve = RocCurve(examples)
    return curve if prevalence is None else curve.at_prevalence(prevalence)


def _collect_statistics(
    subsets: dict[str, Examples],
    curves: dict[str, RocCurve | None],
    metrics: Sequence[Metric],
    threshold: float,
) -> dict[str, dict[str, _SegmentStatistic]]:
    """Return "TPR" and "TNR" at `threshold` and each metric, for the segments that define them."""
    statistics = {
        rate_name: {
            name: _compute_rate(curves[name], subset, positive, threshold)
            for name, subset in subsets.items()
            if subset.get_class_mask(positive).any()
        }
        for rate_name, positive in (("TPR", True), ("TNR", False))
    }
    for metric in metrics:
        statistics[metric.name] = {
            name: _SegmentStatistic(
                metric.get_statistic(curve), weight=1 / (1 / curve.n_pos + 1 / curve.n_neg)
            )
            for name, curve in curves.items()
            if curve
        }
    return statistics


def _compute_rate(
    curve: RocCurve | None, examples: Examples, positive: bool, threshold: float
) -> _SegmentStatistic:
    """Return the TPR (if `positive`) or the TNR of `examples`, which may lack the other class."""
    if curve:
        sampling = curve.sampling
    else:
        only_class = ClassScores.from_examples(examples, positive)
        sampling = create_sampling(only_class, only_class)
    sample = sampling.get_class(positive)
    share_below = sample.compute_weight_below(threshold) / sample.total_weight
    rate = 1 - share_below if positive else share_below
    statistic = Statistic(rate, partial(sampling.compute_rate_interval, positive, rate))
    return _SegmentStatistic(statistic, sample.total_weight)


def _find_lagging_segments(
    statistics: dict[str, _SegmentStatistic],
    estimates: dict[str, Estimate],
    sign: int,
    estimate_level: float,
    test_level: float,
) -> set[str]:
    """Return the segments that are worse than the weighted mean of the others at `test_level`.

    The overall value is no valid reference: if prevalences differ, the overall AUC can exceed
    that of every segment. `estimates` has intervals at `estimate_level`, and `sign` is 1 if higher
    is better.
    """
    if len(statistics) < 2:
        return set()
    values, lows, highs = np.array(list(estimates.values())).T
    weights = np.array([weight for _, weight in statistics.values()])
    variances = (weights * (highs - lows) / (2 * compute_critical_value(estimate_level))) ** 2
    other_weights = weights.sum() - weights
    other_means = (weights @ values - weights * values) / other_weights
    other_deviations = np.sqrt(np.maximum(variances.sum() - variances, 0))
    other_margins = compute_critical_value(test_level) * other_deviations / other_weights
    deficits = sign * (other_means - values)

    lagging_names = set()
    for index, (name, (statistic, _)) in enumerate(statistics.items()):
        if deficits[index] <= other_margins[index]:
            continue  # Not significant whatever its own interval, which is costly to compute.
        low, high = statistic.compute_interval(test_level)
        own_margin = (high if sign > 0 else low) - statistic.value
        if deficits[index] > math.hypot(other_margins[index], own_margin):
            lagging_names.add(name)
    return lagging_names
