"""The terminal output of `scaling roc`. Private functions return the lines of one section."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scaling.core.text import escape_control_characters, format_names, format_table
from scaling.core.types import Estimate
from scaling.roc import (
    MIN_TAIL_EXAMPLES,
    Confusion,
    Guarantee,
    RocCurve,
    Segment,
    Segments,
    guarantee_size,
)
from scaling.roc.analysis import HullAnalysis, MetricResult, ModelAnalysis, RocAnalysis
from scaling.roc.guarantee import DeclineReason
from scaling.roc.metric_name_parser import format_percent
from scaling.roc.pooling import POOLED_SEGMENT_NAME
from scaling.roc.variance import ClusteredSampling

_MAX_TABLE_ROWS = 25
_MAX_LISTED_NAMES = 8
_METRICS_PER_TABLE = 3
_INVERTED_AUC = 0.4  # Below this, the scores or the classes are probably reversed.


@dataclass(frozen=True, eq=False)
class DisplayOptions:
    """How to present rows and thresholds.

    Attributes:
        row_numbers: Each example's number in its file.
        are_scores_negated: Whether the analysed scores are the user's times −1.
        shows_flagged_share: Whether a threshold comes with the share of rows that it flags.
    """

    row_numbers: NDArray[np.int64]
    are_scores_negated: bool = False
    shows_flagged_share: bool = False

    def restore_scores(self, scores: Any) -> Any:
        """Return analysed `scores` or thresholds on the user's scale."""
        return 0 - scores if self.are_scores_negated else scores  # −0.0 would print its sign.


def format_analysis(
    analysis: RocAnalysis,
    display: DisplayOptions,
    class_names: tuple[str, str],
    notes: Sequence[str],
    segment_column: str | None,
) -> str:
    """Format `analysis`. `class_names` has the positive first, and `notes` describe the input."""
    level = analysis.level
    baseline = analysis.models[analysis.baseline_name]
    sections = [list(_format_introduction(baseline, class_names, notes, display))]
    for name, model in analysis.models.items():
        sections += [
            _format_metrics(name, model, level, display),
            _format_guarantees(model, level, display),
        ]
        point = model.at_threshold
        if point is None and model.curve.is_point:  # Hard predictions have one useful threshold.
            point = model.curve.at_threshold(model.curve.thresholds[0].item())
        if point:
            sections.append(_format_confusion(point, display))
        sections += [_format_deciding_rows(result, display) for result in model.metric_results]
        if model.segments:
            sections.append(_format_segments(model.segments, str(segment_column), level, display))
    sections += [_format_differences(name, analysis) for name in analysis.models]
    if analysis.hull_analysis:
        sections.append(list(_format_hull(analysis.hull_analysis, analysis, display)))
    return escape_control_characters("\n\n".join("\n".join(lines) for lines in sections if lines))


def _format_segments(
    segments: Segments, column: str, level: float, display: DisplayOptions
) -> list[str]:
    """Return tables of the `segments` of `column`. If truncated, lagging ones come first."""
    names = list(segments.segments)
    if len(names) > _MAX_TABLE_ROWS:
        names = sorted(names, key=lambda name: not segments[name].lagging_metrics)[:_MAX_TABLE_ROWS]
    threshold = _format_threshold(segments.overall_curve, segments.threshold, display)
    source = f" (that of {segments.threshold_metric})" if segments.threshold_metric else ""
    lines = [
        f"By {column!r}, with {format_percent(level)}% intervals. All share the threshold "
        f"{threshold}{source}, where overall "
        f"TPR is {_format_rate(segments.point.tpr)} and TNR {_format_rate(segments.point.tnr)}.",
        *_format_segment_tables({name: segments[name] for name in names}, column),
        *_format_omitted_count(len(segments.segments) - len(names)),
        "",
    ]
    if segments.pooled:
        lines.append(
            f"{POOLED_SEGMENT_NAME} pools those with under {MIN_TAIL_EXAMPLES} positives or "
            f"negatives: {format_names(segments.pooled, _MAX_LISTED_NAMES)}."
        )
    if len(segments.segments) == 1:
        return [*lines, "There is no second segment to compare with."]
    lagging_lines = [
        f"{name!r} is significantly worse in {', '.join(metric_names)}."
        for name in names
        if (metric_names := segments[name].lagging_metrics)
    ]
    if not lagging_lines:
        return [*lines, "No segment is significantly worse than the others."]
    return lines + lagging_lines + _format_omitted_count(len(segments.lagging) - len(lagging_lines))


def _format_segment_tables(segments: dict[str, Segment], column: str) -> Iterator[str]:
    rate_rows = [
        [
            name,
            f"{segment.n_pos:,}",
            f"{segment.n_neg:,}",
            _format_estimate(segment.tpr),
            _format_estimate(segment.tnr),
        ]
        for name, segment in segments.items()
    ]
    yield from format_table([column, "Positives", "Negatives", "TPR", "TNR"], rate_rows)
    all_metric_names = list(next(iter(segments.values())).metrics)
    for start in range(0, len(all_metric_names), _METRICS_PER_TABLE):
        metric_names = all_metric_names[start : start + _METRICS_PER_TABLE]
        rows = [
            [name, *(_format_estimate(segment.metrics.get(metric)) for metric in metric_names)]
            for name, segment in segments.items()
        ]
        yield ""
        yield from format_table(["On its own curve", *metric_names], rows)


def _format_introduction(
    model: ModelAnalysis,
    class_names: tuple[str, str],
    notes: Sequence[str],
    display: DisplayOptions,
) -> Iterator[str]:
    curve = model.curve
    positive, negative = class_names
    yield f"{curve.n_pos:,} positives ({positive!r}) and {curve.n_neg:,} negatives ({negative!r})."
    yield from notes
    if display.are_scores_negated:
        yield "A score at or below a threshold is predicted positive."
    if isinstance(curve.sampling, ClusteredSampling):
        if curve.sampling.degrees_of_freedom:
            n_pos, n_neg = curve.effective_sizes
            yield (
                f"The intervals account for {curve.sampling.cluster_count:,} groups. The effective "
                f"sample size is {n_pos:,.0f} positives and {n_neg:,.0f} negatives."
            )
        else:
            yield "One class lies within a single group, so each interval is the full range."
    names = [
        result.metric.name for result in model.metric_results if result.metric.depends_on_prevalence
    ]
    if names or model.at_threshold:
        source = "as set" if curve.has_fixed_prevalence else "as observed"
        subject = ", ".join(names) or "precision"
        yield f"Prevalence for {subject}: {curve.prevalence:.4g}, {source}."


def _format_metrics(
    name: str, model: ModelAnalysis, level: float, display: DisplayOptions
) -> list[str]:
    curve = model.curve
    rows = []
    warnings = []
    for result in model.metric_results:
        metric = result.metric
        low, high = map(_format_rate, result.interval)
        chance = metric.chance(curve.prevalence)
        rows.append(
            [
                _format_metric_name(result),
                _format_rate(result.value),
                f"{low} to {high}",
                *_format_point(curve, result.point, display),
                _format_rate(chance) if metric.depends_on_prevalence else "",
            ]
        )
        if result.caveat:
            warnings.append(f"* {result.caveat}")
    if curve.metric("AUC") < _INVERTED_AUC:
        warnings.append("AUC is below chance. Check the positive class, and --lower-is-positive.")
    interval_header = f"{format_percent(level)}% interval"
    header = [repr(name), "Value", interval_header, "Threshold", "Flagged", "TPR", "TNR", "Chance"]
    return format_table(header, rows) + warnings


def _format_guarantees(model: ModelAnalysis, level: float, display: DisplayOptions) -> list[str]:
    """Both dictionaries remove duplicates, since several metrics can share a constraint."""
    rows = {}
    decline_messages = {}
    confidence = f"{format_percent(level)}%"
    for result in model.metric_results:
        rate = result.metric.constrained_rate
        constraint = f"{rate} >= {format_percent(result.metric.level)}%"
        class_name = "positives" if rate == "TPR" else "negatives"
        if isinstance(result.guarantee, Guarantee):
            rows[constraint] = [
                constraint,
                *_format_point(model.curve, result.guarantee.point, display),
            ]
        elif result.guarantee is DeclineReason.CLUSTERS:
            decline_messages[class_name] = (
                f"No {rate} is guaranteed, since {class_name} share groups."
            )
        elif result.guarantee:
            requirement = f"{guarantee_size(result.metric.level, level):,} {class_name}"
            if result.guarantee is DeclineReason.WEIGHTS:
                requirement += " of equal weight"
            decline_messages[constraint] = (
                f"A {confidence} guarantee of {constraint} needs {requirement}."
            )
    header = [
        f"Guaranteed on new data, {confidence} confidence",
        "Threshold",
        "Flagged",
        "TPR",
        "TNR",
    ]
    return [*format_table(header, rows.values()), *decline_messages.values()]


def _format_confusion(point: Confusion, display: DisplayOptions) -> list[str]:
    threshold = display.restore_scores(point.threshold)
    header = [f"At threshold {threshold}", "Predicted positive", "Predicted negative"]
    rows = [
        ["Positives", f"{point.tp:,.10g}", f"{point.fn:,.10g}"],
        ["Negatives", f"{point.fp:,.10g}", f"{point.tn:,.10g}"],
    ]
    rate_names = ("TPR", "TNR", "precision", "NPV", "accuracy", "F1")
    rates = (f"{name} {_format_rate(getattr(point, name.lower()))}" for name in rate_names)
    return [*format_table(header, rows), ", ".join(rates)]


def _format_deciding_rows(result: MetricResult, display: DisplayOptions) -> list[str]:
    deciding = result.deciding_rows
    if not deciding:
        return []
    scores = display.restore_scores(deciding.scores)
    columns = deciding.rows[:_MAX_TABLE_ROWS], scores, deciding.value_without
    rows = [
        [f"row {display.row_numbers[index]}", f"{score:.6g}", _format_rate(value)]
        for index, score, value in zip(*columns, strict=False)
    ]
    header = [f"Rows that decide {result.metric}", "Score", "Value without the rows so far"]
    return format_table(header, rows) + _format_omitted_count(len(deciding.rows) - len(rows))


def _format_differences(name: str, analysis: RocAnalysis) -> list[str]:
    rows = [
        [
            _format_metric_name(result),
            f"{difference.value:+.4f}",
            f"{difference.low:+.4f} to {difference.high:+.4f}",
            f"{difference.p_value:.2g}" if difference.p_value >= 1e-4 else "<0.0001",
        ]
        for result in analysis.models[name].metric_results
        if (difference := result.difference)
    ]
    title = f"{name!r} minus {analysis.baseline_name!r}"
    header = [title, "Difference", f"{format_percent(analysis.level)}% interval", "p"]
    return format_table(header, rows)


def _format_hull(
    hull_analysis: HullAnalysis, analysis: RocAnalysis, display: DisplayOptions
) -> Iterator[str]:
    if len(analysis.models) > 1:
        ruled_out = hull_analysis.hull.ruled_out
        on_hull = [name for name in analysis.models if name not in ruled_out]
        for title, names in (("On the convex hull", on_hull), ("Never optimal", ruled_out)):
            if names:
                yield f"{title}: {', '.join(map(repr, names))}."
        for crossing in hull_analysis.crossings:
            yield (
                f"The curves cross near TPR {_format_rate(crossing.tpr)}, "
                f"TNR {_format_rate(crossing.tnr)}: "
                f"{crossing.better_at_higher_tnr!r} is better at {crossing.clear_at[0]}, "
                f"{crossing.better_at_higher_tpr!r} at {crossing.clear_at[1]}."
            )
        if not hull_analysis.crossings:
            yield "No two curves cross significantly."
    if optimum := hull_analysis.optimum:
        if optimum.model is None or optimum.threshold is None:
            action = f"always predict {'positive' if optimum.tpr else 'negative'}"
        else:
            threshold = _format_threshold(
                analysis.models[optimum.model].curve, optimum.threshold, display
            )
            action = f"{optimum.model!r} at threshold {threshold}"
        yield f"Minimum expected cost: {action}."
        yield (
            f"TPR {_format_rate(optimum.tpr)}, TNR {_format_rate(optimum.tnr)}, cost "
            f"{optimum.cost:.4g} per example; iso-performance slope {optimum.slope:.4g}."
        )


def _format_metric_name(result: MetricResult) -> str:
    """Mark a metric that has a caveat with an asterisk."""
    return f"{result.metric.name} *" if result.caveat else result.metric.name


def _format_point(curve: RocCurve, point: Confusion | None, display: DisplayOptions) -> list[str]:
    """Return the cells for the threshold, the flagged share, TPR and TNR."""
    if point is None:
        return ["", "", "", ""]
    threshold = _format_threshold(curve, point.threshold, display)
    flagged = _format_rate(point.flagged_share) if display.shows_flagged_share else ""
    return [threshold, flagged, _format_rate(point.tpr), _format_rate(point.tnr)]


def _format_estimate(estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    value, low, high = (_format_rate(number, min_decimals=3) for number in estimate)
    return f"{value} ({low} to {high})"


def _format_omitted_count(count: int) -> list[str]:
    return [f"and {count:,} more, which --json lists"] if count else []


def _format_threshold(curve: RocCurve, threshold: float, display: DisplayOptions) -> str:
    """Round `threshold` to the fewest digits, at least 4, that give the same confusion matrix."""
    if not math.isfinite(threshold):
        return "none" if math.isnan(threshold) else str(display.restore_scores(threshold))
    exact_point = curve.at_threshold(threshold)
    for digit_count in range(4, 17):
        for rounding in (ROUND_FLOOR, ROUND_CEILING):
            rounded = float(Context(digit_count, rounding).create_decimal(str(threshold)))
            point = curve.at_threshold(rounded)
            if (point.tp, point.fp) == (exact_point.tp, exact_point.fp):
                return str(display.restore_scores(rounded)).removesuffix(".0")
    return str(display.restore_scores(threshold))


def _format_rate(value: float, min_decimals: int = 4) -> str:
    """Format `value` with enough decimals that it does not round to exactly 0 or 1."""
    if math.isnan(value):
        return "undefined"
    decimals = min_decimals
    distance_to_bound = min(abs(value), abs(1 - value))
    if distance_to_bound > 1e-9:
        decimals = max(decimals, math.ceil(-math.log10(distance_to_bound)))
    return f"{value:.{decimals}f}"
