"""Save the charts of `scaling roc --charts`."""

from typing import Any

from scaling.core.filesystem import OutputDirectory
from scaling.report.charts import export
from scaling.report.charts.roc import (
    plot_precision_recall,
    plot_roc,
    plot_roc_views,
    plot_score_distributions,
)
from scaling.roc import MIN_TAIL_EXAMPLES, Metric, RocCurve
from scaling.roc.analysis import AnalysisOptions, RocAnalysis
from scaling.roc.segments import Segments, choose_threshold_metric

_MAX_PLOTTED_SEGMENTS = 8  # the number of distinguishable colors
_MAX_SEGMENTS_WITH_BANDS = 4


def save_charts(
    output_directory: OutputDirectory,
    analysis: RocAnalysis,
    options: AnalysisOptions,
    show_hull: bool,
    are_scores_negated: bool,
) -> None:
    """Save every chart in every format. Raises OverwriteError before writing any on a conflict."""
    curves = {name: model.curve for name, model in analysis.models.items()}
    optimum = analysis.hull_analysis and analysis.hull_analysis.optimum
    plot_options: dict[str, Any] = {
        "level": options.level,
        "hull": show_hull,
        "best": optimum or (),
    }
    marker: Metric | float | None = options.threshold
    if marker is None:
        marker = choose_threshold_metric(options.metrics)
    prefix = "minus " if are_scores_negated else ""
    histogram_curves = {prefix + name: curve for name, curve in curves.items()}
    charts = {
        "roc": plot_roc(curves, **plot_options),
        "roc-views": plot_roc_views(curves, **plot_options),
        "precision-recall": plot_precision_recall(curves),
        "scores": plot_score_distributions(histogram_curves, marker),
    }
    for model_number, model in enumerate(analysis.models.values(), 1):
        if model.segments and (segment_curves := _choose_plotted_segments(model.segments)):
            level = options.level if len(segment_curves) <= _MAX_SEGMENTS_WITH_BANDS else None
            name = "segments" if model_number == 1 else f"segments-{model_number}"
            charts[name] = plot_roc_views(segment_curves, level=level)
    output_directory.require_writable(
        f"{name}.{file_format}" for name in charts for file_format in export.FORMATS
    )
    for name, chart in charts.items():
        svg = export.render_svg(chart)
        for file_format in export.FORMATS:
            output_directory.write(f"{name}.{file_format}", export.convert_svg(svg, file_format))


def _choose_plotted_segments(segments: Segments) -> dict[str, RocCurve]:
    """Return the curves of the lagging segments, then those of the largest."""
    curves = {
        name: curve
        for name, curve in segments.curves.items()
        if min(curve.n_pos, curve.n_neg) >= MIN_TAIL_EXAMPLES
    }
    names = sorted(curves, key=lambda name: not segments[name].lagging_metrics)
    return {name: curves[name] for name in names[:_MAX_PLOTTED_SEGMENTS]}
