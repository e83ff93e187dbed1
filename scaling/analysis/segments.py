"""Each segment's measured metrics and forecast gain, from the stored scores.

A segment's law is a function of the whole training size, because the model learns from every row.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from scaling import laws
from scaling.analysis.law_fitting import FittedStudy
from scaling.core.errors import StudyStateError
from scaling.core.types import ClassCounts
from scaling.roc import Curve, Metric, Segments, by_segment, pool_segments, roc_curve
from scaling.study.storage.derived_tables import build_vertex_table

MAX_FORECAST_SEGMENTS = 40
"""Only this many of the largest segments get a forecast."""

_GAIN_FIELDS = ("now", "estimate", "low", "high", "gain", "gain_low", "gain_high", "chance")
_MAX_TOP_GAIN_SEGMENTS = 3
_TOP_GAIN_FACTOR = 1.25
"""`gains_most` needs a gain of this multiple of the size-weighted mean gain."""


@dataclass(frozen=True, eq=False)
class SegmentForecasts:
    """The segments of a study's validation rows.

    Attributes:
        measured: At the largest cell, each segment's curve and its rates at the shared threshold.
        table: One row per segment, weakest first: `tpr`, `tnr` and the metric's `value` with their
            intervals, the fields of its `Gain`, whether it `lags` (is significantly worse than the
            other rows in the metric), and whether it `gains_most`.
    """

    measured: Segments
    table: pd.DataFrame


def forecast_segments(
    study: FittedStudy, metric: str, add: int | None = None, arm: str | None = None
) -> SegmentForecasts:
    """Measure each segment, and forecast its gain from `add` rows or from ten times the rows.

    Raises:
        StudyStateError: The study has no segment column, or its score files were deleted.
    """
    arm = study.resolve_arm_or_best(arm)
    scores = next(iter(study.load_pooled_scores(study.get_largest_cell(arm), arm).values()), None)
    if scores is None or "segment" not in scores:
        raise StudyStateError(
            "The study has no segments with scores. Run "
            f"`scaling run {study.directory} --by COLUMN`, which reuses the stored runs."
        )
    measured = by_segment(
        scores["label"],
        scores["score"],
        scores["segment"],
        metric,
        groups=scores.get("cluster"),
        level=laws.DEFAULT_LEVEL,
    )
    gains = {
        name: law.law(metric).gain(add)
        for name, law in _fit_segment_laws(study, arm, scores, measured).items()
    }
    return SegmentForecasts(measured, _build_table(measured, Metric.parse(metric), gains))


def _build_table(measured: Segments, metric: Metric, gains: dict[str, laws.Gain]) -> pd.DataFrame:
    rows = []
    for name, segment in measured.segments.items():
        row: dict[str, object] = {"segment": name, "n_pos": segment.n_pos, "n_neg": segment.n_neg}
        value = segment.metrics.get(metric.name)
        for key, estimate in {"tpr": segment.tpr, "tnr": segment.tnr, "value": value}.items():
            row |= zip((key, f"{key}_low", f"{key}_high"), estimate or [np.nan] * 3, strict=True)
        row |= {field: getattr(gains.get(name), field, np.nan) for field in _GAIN_FIELDS}
        rows.append(row | {"lags": metric.name in segment.lagging_metrics})
    table = pd.DataFrame(rows).sort_values(
        "value", ascending=metric.higher_is_better, kind="stable", ignore_index=True
    )
    mean_gain = np.average(table["gain"].fillna(0), weights=table["n_pos"] + table["n_neg"])
    has_large_gain = (table["gain"] > _TOP_GAIN_FACTOR * mean_gain) & (table["gain_low"] > 0)
    gain_ranks = table["gain"].where(has_large_gain).rank(ascending=False)
    return table.assign(gains_most=gain_ranks <= _MAX_TOP_GAIN_SEGMENTS)


def _fit_segment_laws(
    study: FittedStudy, arm: str, largest_cell_scores: pd.DataFrame, measured: Segments
) -> dict[str, laws.CurveLaw]:
    """Fit a law to each of the largest segments that has curves at enough sizes."""
    if not study.has_law(arm):
        return {}
    assignment = pool_segments(largest_cell_scores["label"], largest_cell_scores["segment"])
    row_segments = pd.Series(
        np.array(assignment.names)[assignment.indices], largest_cell_scores.index
    )
    row_segments = row_segments[~row_segments.index.duplicated()]
    curves: dict[str, list[tuple[dict[str, int], Curve]]] = {
        name: [] for name in list(measured.curves)[:MAX_FORECAST_SEGMENTS]
    }
    for cell in study.list_cells(arm):
        for seed, scores in study.load_pooled_scores(cell, arm).items():
            for key, rows in scores.groupby(row_segments.reindex(scores.index).to_numpy()):
                if str(key) in curves and rows["label"].nunique() == 2:
                    curve = roc_curve(rows["label"].to_numpy(), rows["score"].to_numpy())
                    curves[str(key)].append((cell._asdict() | {"seed": seed}, curve.thinned()))

    segment_laws = {}
    for name, segment_curves in curves.items():
        largest_curve = measured.curves[name]
        with suppress(laws.TooFewSizesError):
            segment_laws[name] = laws.fit_curves(
                build_vertex_table(segment_curves),
                ClassCounts(*(max(2, round(size)) for size in largest_curve.effective_sizes)),
                largest_curve.prevalence,
                owned=study.manifest.owned,
                whole=study.get_curve_law(arm),
            )
    return segment_laws
