"""Charts of any classifier's scores."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from scaling.core.errors import ParameterError
from scaling.core.types import FloatArray
from scaling.report.charts.axes import Axis
from scaling.report.charts.chart import (
    Chart,
    Legend,
    Panel,
    Size,
    build_layer,
    build_tooltip,
    format_metric_value,
)
from scaling.report.charts.theme import GUIDE_STYLE, HIGHLIGHT_COLOR, TEXT_COLOR
from scaling.report.charts.views import Views, build_roc_panels
from scaling.roc import Comparison, Curve, Metric, OptimalVertex, RocCurve, TailRate, convex_hull
from scaling.roc.rates import compute_precision, expit
from scaling.study.storage.derived_tables import STANDARD_METRICS

type Models = RocCurve | Curve | Comparison | Mapping[str, RocCurve | Curve]

_MAX_VERTEX_COUNT = 400
_LOGIT_GRID_SIZE = 60
_MAX_BIN_COUNT = 60
_RECALL_GRID = np.linspace(0, 1, 701).round(6)  # less than a pixel apart
_HULL_LABEL = "Convex hull"
_OPTIMUM_LABEL = "Minimum cost"
_ANNOTATION_COLORS = {_HULL_LABEL: HIGHLIGHT_COLOR, _OPTIMUM_LABEL: TEXT_COLOR}
_MARK_LABELS = {"solid": "ROC curve", "dashed": "Iso-cost line", "dots": "Operating point"}
_CLASS_LEGEND = Legend.from_series(None, ["Positives", "Negatives"])


def plot_roc(
    models: Models,
    view: Views = "fpr",
    *,
    metrics: Sequence[str] = (),
    level: float | None = 0.95,
    hull: bool = False,
    best: OptimalVertex | Sequence[OptimalVertex] = (),
    size: Size = (340, 340),
) -> Chart:
    """Plot ROC curves. A classifier with binary outputs is a dot.

    Args:
        models: One curve, a comparison, or curves by name.
        view: One or more of "fpr" (TPR against FPR), "whole", "top-right", "logit", or a metric
            name to zoom in on its operating point.
        metrics: A guide line marks the rate that each of these constrains.
        level: The confidence level of the pointwise bands, or None for no bands.
        hull: Whether to draw the convex hull.
        best: Results of `Hull.best`. Each adds that point and its iso-cost line.
        size: The size of each panel.
    """
    curves = _get_named_curves(models)
    optima = [best] if isinstance(best, OptimalVertex) else best
    table = _build_vertex_table(curves, level, hull, optima)
    legend = Legend.from_series(None, table["series"], fixed_colors=_ANNOTATION_COLORS)
    prevalence = next(iter(curves.values())).prevalence
    mark_labels = _MARK_LABELS | {"band": f"{100 * (level or 0):g}% interval"}
    values = {name: _format_tail_rates(curve, metrics) for name, curve in curves.items()}
    panels = build_roc_panels(
        table, view, legend, metrics, prevalence, mark_labels=mark_labels, values=values
    )
    title = "ROC"
    if level and "low" in table:
        title = f"ROC, with pointwise {100 * level:g}% bands"
    return Chart(panels, size, legend, title=title)


def plot_roc_views(
    models: Models,
    *,
    metrics: Sequence[str] = (),
    level: float | None = 0.95,
    hull: bool = False,
    best: OptimalVertex | Sequence[OptimalVertex] = (),
    size: Size = (260, 260),
) -> Chart:
    """Plot TNR against TPR in the views "whole", "top-right" and "logit". See `plot_roc`."""
    views = "whole", "top-right", "logit"
    return plot_roc(models, views, metrics=metrics, level=level, hull=hull, best=best, size=size)


def plot_precision_recall(models: Models, *, size: Size = (340, 340)) -> Chart:
    """Plot precision against recall at each curve's prevalence, which a dotted line marks."""
    curves = _get_named_curves(models)
    table = pd.concat(
        _build_precision_table(curve).assign(series=f"{name} (AP {curve.metric('AP'):.3f})")
        for name, curve in curves.items()
    )
    prevalences = list(dict.fromkeys(curve.prevalence for curve in curves.values()))
    legend = Legend.from_series("", table["series"])
    y = Axis("Precision").encode_field("precision")
    encoding = {
        "x": Axis("Recall (TPR)").encode_field("recall"),
        "y": y,
        "color": legend.channel,
        "tooltip": build_tooltip(("recall", "Recall", ".2%"), ("precision", "Precision", ".2%")),
    }
    layers = [
        build_layer(pd.DataFrame({"precision": prevalences}), "rule", GUIDE_STYLE, "Chance", y=y),
        # AP sums steps: linear interpolation between two thresholds overstates precision.
        build_layer(
            table[~table["is_point"]], "line", {"interpolate": "step-before"}, "Curve", **encoding
        ),
        build_layer(
            table[table["is_point"]],
            "circle",
            {"size": 60, "opacity": 1},
            "Binary classifier",
            **encoding,
        ),
    ]
    percentages = ", ".join(f"{100 * prevalence:.3g}%" for prevalence in prevalences)
    title = f"Precision and recall at a prevalence of {percentages}"
    return Chart([Panel(layers)], size, legend, title=title)


def plot_score_distributions(
    models: RocCurve | Comparison | Mapping[str, RocCurve],
    threshold: float | str | Metric = "balanced_accuracy",
    *,
    size: Size = (400, 180),
) -> Chart:
    """Plot a histogram of each class's scores, in one panel per model.

    `threshold` is a score, or a metric whose operating point determines it.

    Raises:
        ParameterError: A curve has no scores, as a forecast curve has none.
    """
    panels = []
    for name, curve in _get_named_curves(models).items():
        if not isinstance(curve, RocCurve):
            raise ParameterError(f"The curve {name!r} has no scores. Pass curves from roc_curve.")
        panels.append(_build_histogram_panel(name, curve, threshold))
    return Chart(panels, size, _CLASS_LEGEND)


def _get_named_curves(models: Models) -> Mapping[str, RocCurve | Curve]:
    if isinstance(models, RocCurve | Curve):
        return {"Model": models}
    return models.curves if isinstance(models, Comparison) else models


def _format_tail_rates(curve: RocCurve | Curve, metrics: Sequence[str]) -> dict[str, str]:
    parsed = map(Metric.parse, [*STANDARD_METRICS, *metrics])
    tail_rates = [metric for metric in parsed if metric.constrained_rate]
    return {metric.name: format_metric_value(curve.metric(metric)) for metric in tail_rates}


def _get_interior_vertex(curve: RocCurve | Curve) -> tuple[FloatArray, FloatArray]:
    """Return the TPR and TNR of a binary classifier, as arrays of length 1."""
    is_interior = np.abs(curve.tpr - curve.tnr) < 1
    return curve.tpr[is_interior], curve.tnr[is_interior]


def _build_precision_table(curve: RocCurve | Curve) -> pd.DataFrame:
    if curve.is_point:
        tpr, tnr = _get_interior_vertex(curve)
        recall = tpr
    elif isinstance(curve, RocCurve):
        # Use the first threshold that reaches each recall. At recall 0, precision is undefined.
        recall = _RECALL_GRID
        points = [curve.operating_point(TailRate("TPR", level=r)) for r in recall.clip(1e-9)]
        tpr, tnr = np.array([(point.tpr, point.tnr) for point in points]).T
    else:
        recall = tpr = _RECALL_GRID[1:]
        tnr = np.array([curve.metric(TailRate("TPR", level=level)) for level in recall])
    precision = compute_precision(tpr, tnr, curve.prevalence)
    return pd.DataFrame({"recall": recall, "precision": precision, "is_point": curve.is_point})


def _build_histogram_panel(name: str, curve: RocCurve, threshold: float | str | Metric) -> Panel:
    if isinstance(threshold, str | Metric):
        point = curve.operating_point(threshold)
    else:
        point = curve.at_threshold(threshold)
    table = _build_histogram_table(curve)
    x = {
        "field": "from",
        "type": "quantitative",
        "title": "Score",
        "axis": {"grid": False},
        "scale": {"zero": False, "nice": False},
    }
    y = Axis("Fraction of the class", high=1.05 * table["share"].max()).encode_field("share")
    encoding = {"x": x, "x2": {"field": "to"}, "y": y, "y2": {"datum": 0}}
    layers = [
        build_layer(table, "rect", {"fillOpacity": 0.55}, **encoding, color=_CLASS_LEGEND.channel)
    ]
    if np.isfinite(point.threshold):
        line = pd.DataFrame({"from": [float(point.threshold)]})
        layers.append(
            build_layer(line, "rule", {"color": TEXT_COLOR, "strokeWidth": 1.5}, "Threshold", x=x)
        )
    subtitle = f"Threshold {point.threshold:.4g}: TPR {point.tpr:.2%}, TNR {point.tnr:.2%}"
    return Panel(layers, name, subtitle)


def _build_histogram_table(curve: RocCurve) -> pd.DataFrame:
    """Return each class's `share` in shared bins. Infinite scores fall in the outermost bins."""
    samples = {"Positives": curve.positives, "Negatives": curve.negatives}
    finite_scores = [sample.scores[np.isfinite(sample.scores)] for sample in samples.values()]
    extremes = [float(scores[i]) for scores in finite_scores if len(scores) for i in (0, -1)]
    bin_count = int(np.clip(np.sqrt(curve.n_pos + curve.n_neg), 10, _MAX_BIN_COUNT))
    edges = np.histogram_bin_edges(extremes, bin_count)
    tables = []
    for label, sample in samples.items():
        shares = np.diff(np.r_[0, sample.compute_share_below(edges[1:-1]), 1])
        tables.append(
            pd.DataFrame({"from": edges[:-1], "to": edges[1:], "series": label, "share": shares})
        )
    return pd.concat(tables, ignore_index=True)


def _build_vertex_table(
    curves: Mapping[str, RocCurve | Curve],
    level: float | None,
    include_hull: bool,
    optima: Sequence[OptimalVertex],
) -> pd.DataFrame:
    """Return the curves, bands, hull and optima in the layout of `build_roc_panels`."""
    max_class_size = max(
        max(curve.n_pos, curve.n_neg) if isinstance(curve, RocCurve) else 1e4
        for curve in curves.values()
    )

    def build_part(label: str, style: str, tpr: FloatArray, tnr: FloatArray) -> pd.DataFrame:
        if style != "dots":
            tpr, tnr = _subdivide_segments(tpr, tnr, max_logit=np.log(max_class_size + 1))
        return pd.DataFrame({"series": label, "style": style, "tpr": tpr, "tnr": tnr})

    parts = []
    for name, curve in curves.items():
        if curve.is_point:
            parts.append(build_part(name, "dots", *_get_interior_vertex(curve)))
            continue
        thinned = curve.thinned(_MAX_VERTEX_COUNT) if isinstance(curve, RocCurve) else curve
        parts.append(build_part(name, "solid", thinned.tpr, thinned.tnr))
        if level is not None and isinstance(curve, RocCurve):
            parts.append(_build_band_table(curve, level).assign(series=name))
    if include_hull:
        vertices = np.array([(vertex.tpr, vertex.tnr) for vertex in convex_hull(curves).vertices])
        parts.append(build_part(_HULL_LABEL, "halo", *vertices.T))
    for index, optimum in enumerate(optima):
        tpr_offsets = np.array([optimum.tpr, optimum.tpr - 1])
        tnr = np.clip(optimum.tnr + tpr_offsets / optimum.slope, 0, 1)
        tpr = (optimum.tpr + optimum.slope * (optimum.tnr - tnr)).clip(0, 1)
        parts.append(build_part(_OPTIMUM_LABEL, "dashed", tpr, tnr).assign(part=index))
        point = np.array([optimum.tpr]), np.array([optimum.tnr])
        parts.append(build_part(_OPTIMUM_LABEL, "dots", *point))
    return pd.concat(parts, ignore_index=True)


def _build_band_table(curve: RocCurve, level: float) -> pd.DataFrame:
    """Return the interval for TNR on a grid of TPRs. The rows have no `tnr`, so draw no line."""
    logits = np.linspace(-1, 1, _LOGIT_GRID_SIZE) * np.log(curve.n_pos + 1)
    tprs = np.r_[0, expit(logits), 1]
    intervals = [curve.interval(TailRate("TPR", level=tpr), level) for tpr in tprs.tolist()]
    # Ties make the bounds non-monotonic, whereas the true TNR never increases with TPR.
    low = np.minimum.accumulate([interval.low for interval in intervals])
    high = np.maximum.accumulate([interval.high for interval in reversed(intervals)])[::-1]
    return pd.DataFrame({"tpr": tprs, "low": low, "high": high})


def _subdivide_segments(
    tpr: FloatArray, tnr: FloatArray, max_logit: float
) -> tuple[FloatArray, FloatArray]:
    """Add collinear vertices up to ±`max_logit`, so that segments curve correctly on logit axes."""
    tpr, tnr = np.sort(tpr), np.sort(tnr)[::-1]
    progress = tpr - tnr  # increases monotonically along the curve
    grid = expit(np.linspace(-max_logit, max_logit, _LOGIT_GRID_SIZE))
    samples = np.r_[progress, np.interp(grid, tpr, progress), np.interp(-grid, -tnr, progress)]
    samples = np.unique(samples)
    return np.interp(samples, progress, tpr), np.interp(samples, progress, tnr)
