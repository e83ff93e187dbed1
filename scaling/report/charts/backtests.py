"""Forecasts of held-out cells against their observed values."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
import pandas as pd

from scaling.core.errors import InsufficientDataError
from scaling.report.charts.axes import Axis
from scaling.report.charts.chart import (
    Chart,
    Layer,
    Legend,
    Panel,
    Size,
    build_layer,
    build_tooltip,
)
from scaling.report.charts.keys import POINT_SHAPES
from scaling.report.charts.theme import CATEGORICAL, GUIDE_COLOR, GUIDE_STYLE
from scaling.report.law_selection import LawSources, Metrics, select_laws
from scaling.roc.rates import logit

_VALUE_TITLES = {"observed": "Observed", "estimate": "Forecast", "low": "Low", "high": "High"}
_SIZE_TITLES = {"n_pos": "Positives", "n_neg": "Negatives", "n": "Rows"}
_MAX_RELATIVE_WIDTH = 2
_MAX_LINEAR_LOGIT_SPAN = 3  # rates that span more are drawn on logit axes


def plot_predicted_against_observed(
    points: LawSources | pd.DataFrame,
    metrics: Metrics = None,
    *,
    arm: str | Sequence[str] | None = None,
    size: Size = (260, 260),
) -> Chart:
    """Plot every held-out cell of every backtest, in one panel per metric.

    Args:
        points: Studies or laws, as for `plot_laws`. Or a table with the columns `holdout`,
            `observed`, `estimate`, `low` and `high`, and optionally `metric`, `series` and `last`
            (the constant baseline). Without `metric`, each holdout is a panel.
        metrics: The default is the target metrics of all the studies, or all in the table.
        arm: One arm or several. The default is each model of each study.
        size: The size of each panel, or a preset for the whole figure.

    Raises:
        InsufficientDataError: There is no held-out cell.
    """
    if not isinstance(points, pd.DataFrame):
        points = pd.concat(
            item.law.backtests.points.assign(series=item.label, metric=item.law.metric)
            for item in select_laws(points, metrics, arm)
        )
    elif metrics:
        points = points[points["metric"].isin([metrics] if isinstance(metrics, str) else metrics)]
    if points.empty:
        raise InsufficientDataError("There is no held-out cell. A backtest needs four sizes.")
    points = points.assign(
        metric=points.get("metric", points["holdout"]), series=points.get("series", "")
    )
    legend = Legend.from_series(None, points["series"])
    holdouts = sorted(points["holdout"].unique(), reverse=True)  # the size holdouts are on top
    panels = [
        Panel(_build_layers(rows, holdouts, legend), str(metric))
        for metric, rows in points.groupby("metric", sort=False)
    ]
    return Chart(panels, size, legend)


def _build_layers(points: pd.DataFrame, holdouts: Sequence[str], legend: Legend) -> list[Layer]:
    """Each of `holdouts` has its own shape and, if there is only one series, its own colour."""
    values = points.filter([*_VALUE_TITLES, "last"]).astype(float)
    x, y = (_fit_axis(title, values) for title in ("Observed", "Forecast"))
    points = points.assign(
        **{f"{name}_at": x.to_clipped_positions(values[name]) for name in values}
    )
    position = {"x": x.encode_field("observed_at")}
    if legend.is_visible:
        position["color"] = legend.channel
    diagonal = pd.DataFrame({"x": x.domain})
    interval = {"y": y.encode_field("low_at"), "y2": {"field": "high_at"}}
    interval_style = {"color": GUIDE_COLOR, "strokeWidth": 1, "opacity": 0.5}
    layers = [
        build_layer(
            diagonal,
            "line",
            GUIDE_STYLE,
            "Zero error",
            x=x.encode_field("x"),
            y=y.encode_field("x"),
        ),
        build_layer(points, "rule", interval_style, "90% interval", **position, **interval),
    ]
    if "last" in points:
        style = {"shape": "stroke", "color": GUIDE_COLOR, "size": 60, "strokeWidth": 1.5}
        baseline = {"x": position["x"], "y": y.encode_field("last_at")}
        layers.append(build_layer(points, "point", style, "Constant baseline", **baseline))
    tooltip = build_tooltip(
        ("series", "Law", None),
        ("holdout", "Holdout", None),
        *((name, title, ",.0f") for name, title in _SIZE_TITLES.items() if name in points),
        *((name, title, ".4f") for name, title in _VALUE_TITLES.items()),
    )
    encoding = position | {"y": y.encode_field("estimate_at"), "tooltip": tooltip}
    for holdout, shape, color in zip(holdouts, cycle(POINT_SHAPES), cycle(CATEGORICAL)):
        style = {"shape": shape, "size": 45, "filled": True, "opacity": 0.9}
        if not legend.is_visible:
            style["color"] = color
        rows = points[points["holdout"] == holdout]
        layers.append(build_layer(rows, "point", style, str(holdout), **encoding))
    return layers


def _fit_axis(title: str, values: pd.DataFrame) -> Axis:
    """Span the points and their intervals. An outlying interval runs to the edge of the axis."""
    widths = values["high"] - values["low"]
    is_typical = widths <= _MAX_RELATIVE_WIDTH * widths.median()
    bounds = values.loc[is_typical, ["low", "high"]].to_numpy().ravel()
    numbers = np.r_[values.drop(columns=["low", "high"]).to_numpy().ravel(), bounds]
    are_rates = np.all((numbers > 0) & (numbers < 1))
    if are_rates and np.ptp(logit(numbers)) > _MAX_LINEAR_LOGIT_SPAN and numbers.max() > 0.99:
        return Axis.fit_logit(title, numbers)
    return Axis.fit_linear(title, numbers, "~g")
