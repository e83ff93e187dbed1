"""The complete analysis behind `scaling roc`, as values without formatting."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from scaling.core.types import ClassCounts
from scaling.roc.comparison import Comparison
from scaling.roc.confusion import Confusion
from scaling.roc.crossings import Crossing
from scaling.roc.deciding import DecidingRows, find_deciding_rows
from scaling.roc.guarantee import DeclineReason, Guarantee, find_decline_reason
from scaling.roc.hull import Hull, OptimalVertex
from scaling.roc.intervals import Interval
from scaling.roc.measured import RocCurve
from scaling.roc.metrics import Metric
from scaling.roc.paired import Difference
from scaling.roc.pooling import SegmentAssignment
from scaling.roc.segments import Segments, analyze_segments


@dataclass(frozen=True, eq=False)
class AnalysisOptions:
    """What to compute.

    Attributes:
        level: The confidence level of intervals, crossings and guarantees.
        threshold: A threshold for a confusion matrix and for the segments.
        costs: The costs of a false positive and a false negative. They imply `include_hull`.
    """

    metrics: Sequence[Metric]
    level: float = 0.95
    threshold: float | None = None
    include_deciding_rows: bool = False
    include_hull: bool = False
    costs: tuple[float, float] | None = None
    segment_assignment: SegmentAssignment | None = None
    segment_metrics: Sequence[Metric] = ()


@dataclass(frozen=True, eq=False)
class MetricResult:
    """One metric of one model. A field is None if it does not apply or was not requested."""

    metric: Metric
    value: float
    interval: Interval
    caveat: str | None
    """Why the value is unresolved."""
    required_counts: ClassCounts | None
    """The validation size that would resolve the metric, if the current one does not."""
    point: Confusion | None
    guarantee: Guarantee | DeclineReason | None
    difference: Difference | None
    """This model minus the baseline model."""
    deciding_rows: DecidingRows | None


@dataclass(frozen=True, eq=False)
class ModelAnalysis:
    """All results for one model."""

    curve: RocCurve
    metric_results: list[MetricResult]
    at_threshold: Confusion | None
    segments: Segments | None


@dataclass(frozen=True, eq=False)
class HullAnalysis:
    """The comparison of the models over all thresholds."""

    hull: Hull
    crossings: list[Crossing]
    optimum: OptimalVertex | None


@dataclass(frozen=True, eq=False)
class RocAnalysis:
    """The result of `analyze_models`."""

    models: dict[str, ModelAnalysis]
    hull_analysis: HullAnalysis | None
    level: float

    @property
    def baseline_name(self) -> str:
        """The first model, which is subtracted in every difference."""
        return next(iter(self.models))


def analyze_models(comparison: Comparison, options: AnalysisOptions) -> RocAnalysis:
    """Compute everything that `options` requests, for each model of `comparison`."""
    models = {name: _analyze_model(comparison, name, options) for name in comparison.models}
    hull_analysis = None
    if options.include_hull or options.costs:
        hull_analysis = _analyze_hull(comparison, options)
    return RocAnalysis(models, hull_analysis, options.level)


def _analyze_model(comparison: Comparison, name: str, options: AnalysisOptions) -> ModelAnalysis:
    model = comparison.models[name]
    threshold = options.threshold
    segments = None
    if options.segment_assignment:
        segments = analyze_segments(
            model, options.segment_assignment, options.segment_metrics, threshold, options.level
        )
    return ModelAnalysis(
        model.curve,
        [_analyze_metric(comparison, name, metric, options) for metric in options.metrics],
        None if threshold is None else model.curve.at_threshold(threshold),
        segments,
    )


def _analyze_metric(
    comparison: Comparison, name: str, metric: Metric, options: AnalysisOptions
) -> MetricResult:
    model = comparison.models[name]
    curve = model.curve
    level = options.level
    interval = curve.interval(metric, level)
    guarantee: Guarantee | DeclineReason | None = None
    if metric.constrained_rate and 0 < metric.level < 1 and not curve.is_blocked_by_ties(metric):
        guarantee = find_decline_reason(curve, metric, level) or curve.guarantee(metric, level)
    baseline_name = next(iter(comparison.models))
    difference = None
    if name != baseline_name:
        difference = comparison.difference(name, baseline_name, metric, level)
    deciding_rows = None
    if options.include_deciding_rows and metric.constrained_rate:
        deciding_rows = find_deciding_rows(model, metric)
    return MetricResult(
        metric=metric,
        value=curve.metric(metric),
        interval=interval,
        caveat=curve.caveat(metric),
        required_counts=curve.compute_required_counts(metric),
        point=curve.operating_point(metric) if metric.has_operating_point else None,
        guarantee=guarantee,
        difference=difference,
        deciding_rows=deciding_rows,
    )


def _analyze_hull(comparison: Comparison, options: AnalysisOptions) -> HullAnalysis:
    crossings = [
        crossing
        for first, second in combinations(comparison.models, 2)
        for crossing in comparison.crossings(first, second, options.level)
    ]
    hull = comparison.hull
    return HullAnalysis(hull, crossings, hull.best(*options.costs) if options.costs else None)
