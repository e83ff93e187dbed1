"""The output of `scaling roc --json`: keyed by score column, then by metric."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from scaling.report.text.roc import DisplayOptions
from scaling.roc import (
    Confusion,
    Guarantee,
    Metric,
    RocCurve,
    Segment,
    Segments,
    Vertex,
    guarantee_size,
)
from scaling.roc.analysis import HullAnalysis, MetricResult, RocAnalysis

type JsonObject = dict[str, Any]

# Each key is documented, and is also the name of the attribute that it is read from.
_POINT_KEYS = ("threshold", "tpr", "tnr", "precision")
_CONFUSION_KEYS = (
    *("threshold", "tp", "fn", "tn", "fp", "prevalence"),
    *("tpr", "tnr", "precision", "npv", "accuracy", "balanced_accuracy", "f1"),
)
_ESTIMATE_KEYS = ("value", "low", "high")
_DIFFERENCE_KEYS = (*_ESTIMATE_KEYS, "z", "p_value")
_COUNT_KEYS = ("n_pos", "n_neg")
_DELONG_KEYS = ("auc", "variance", "low", "high")
_VERTEX_KEYS = ("model", "threshold", "tpr", "tnr")
_OPTIMUM_KEYS = (*_VERTEX_KEYS, "slope", "cost")
_CROSSING_KEYS = ("tpr", "tnr", "better_at_higher_tnr", "better_at_higher_tpr", "clear_at")
_SEGMENT_VERTEX_COUNT = 40


def serialize_analysis(analysis: RocAnalysis, display: DisplayOptions) -> JsonObject:
    """Return `analysis` as JSON values."""
    content = {}
    for name, model in analysis.models.items():
        entries = {
            result.metric.name: _serialize_metric(result, model.curve, analysis, display)
            for result in model.metric_results
        }
        if model.at_threshold:
            entries["at_threshold"] = _serialize_point(model.at_threshold, _CONFUSION_KEYS, display)
        if model.segments:
            entries["by_segment"] = _serialize_segments(model.segments, display)
        if analysis.hull_analysis:
            entries["comparison"] = _serialize_hull(analysis.hull_analysis, name, display)
        content[name] = entries
    return content


def _serialize_metric(
    result: MetricResult, curve: RocCurve, analysis: RocAnalysis, display: DisplayOptions
) -> JsonObject:
    metric = result.metric
    entry: JsonObject = {
        "value": result.value,
        "low": result.interval.low,
        "high": result.interval.high,
        "level": analysis.level,
        "resolved": result.caveat is None,
    }
    if result.caveat:
        counts = result.required_counts
        entry["caveat"] = result.caveat
        entry["rows_to_resolve"] = counts and _get_attributes(counts, _COUNT_KEYS)
    if metric == Metric.parse("AUC"):
        entry["delong"] = _get_attributes(curve.delong(analysis.level), _DELONG_KEYS)
    if metric.depends_on_prevalence:
        entry["chance"] = metric.chance(curve.prevalence)
        entry["prevalence"] = curve.prevalence
    if result.point:
        entry |= _serialize_point(result.point, _POINT_KEYS, display)
    if result.guarantee:
        guarantee: JsonObject = {"examples_needed": guarantee_size(metric.level, analysis.level)}
        if isinstance(result.guarantee, Guarantee):
            guarantee |= _serialize_point(result.guarantee.point, _POINT_KEYS, display)
            guarantee["confidence"] = result.guarantee.confidence
        else:
            guarantee["declined"] = result.guarantee.value
        entry["guarantee"] = guarantee
    if result.difference:
        difference = _get_attributes(result.difference, _DIFFERENCE_KEYS)
        entry["difference"] = {"from": analysis.baseline_name, **difference}
    if deciding := result.deciding_rows:
        columns = (
            display.row_numbers[deciding.rows],
            display.restore_scores(deciding.scores),
            deciding.value_without,
        )
        entry["deciding"] = [
            {"row": row_number, "score": score, "value_without": value}
            for row_number, score, value in zip(*map(np.ndarray.tolist, columns), strict=True)
        ]
    return entry


def _serialize_segments(segments: Segments, display: DisplayOptions) -> JsonObject:
    return _serialize_point(segments.point, _POINT_KEYS, display) | {
        "set_by": segments.threshold_metric and segments.threshold_metric.name,
        "pooled": segments.pooled,
        "segments": {
            name: _serialize_segment(segment) for name, segment in segments.segments.items()
        },
    }


def _serialize_segment(segment: Segment) -> JsonObject:
    estimates = {"tpr": segment.tpr, "tnr": segment.tnr} | segment.metrics
    curve = segment.curve and segment.curve.thinned(_SEGMENT_VERTEX_COUNT)
    return {
        **_get_attributes(segment, _COUNT_KEYS),
        "lags": segment.lagging_metrics,
        **{
            name: estimate and _get_attributes(estimate, _ESTIMATE_KEYS)
            for name, estimate in estimates.items()
        },
        "curve": curve and {"tpr": curve.tpr.tolist(), "tnr": curve.tnr.tolist()},
    }


def _serialize_hull(
    hull_analysis: HullAnalysis, model_name: str, display: DisplayOptions
) -> JsonObject:
    optimum = hull_analysis.optimum
    return {
        "ruled_out": model_name in hull_analysis.hull.ruled_out,
        "hull": [
            _serialize_point(vertex, _VERTEX_KEYS, display)
            for vertex in hull_analysis.hull.vertices
            if vertex.model == model_name
        ],
        "crossings": [
            _get_attributes(crossing, _CROSSING_KEYS)
            for crossing in hull_analysis.crossings
            if model_name in (crossing.better_at_higher_tnr, crossing.better_at_higher_tpr)
        ],
        "best": optimum and _serialize_point(optimum, _OPTIMUM_KEYS, display),
    }


def _serialize_point(
    point: Confusion | Vertex, keys: Sequence[str], display: DisplayOptions
) -> JsonObject:
    entry = _get_attributes(point, keys)
    if point.threshold is not None:
        entry["threshold"] = display.restore_scores(point.threshold)
    if display.shows_flagged_share and isinstance(point, Confusion):
        entry["flagged"] = point.flagged_share
    return entry


def _get_attributes(value: object, names: Sequence[str]) -> JsonObject:
    return {name: getattr(value, name) for name in names}
