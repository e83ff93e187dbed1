"""The square-root rule: the best class ratio, from the ROC curve's slope alone."""

import math
from collections.abc import Iterable

import numpy as np
import pandas as pd

from scaling.core.errors import ParameterError
from scaling.io.metric_logs import MetricLog
from scaling.laws.profiles import RunCurves
from scaling.roc import Curve, Metric


def compute_square_root_share(slope: float, cost_pos: float = 1, cost_neg: float = 1) -> float:
    """Return the best positive share where the ROC curve's dTPR/dFPR is `slope`.

    The variance of a score near that threshold is proportional to 1/n_pos + slope/n_neg. At a fixed
    cost, it is least where n_pos / n_neg = √(cost_neg / (slope · cost_pos)).

    >>> compute_square_root_share(1 / 9)
    0.75
    """
    validate_prices(cost_pos, cost_neg)
    if not slope >= 0:
        raise ParameterError(f"`slope` must be 0 or more, got {slope}.")
    return 1 / (1 + math.sqrt(slope * cost_pos / cost_neg))


def validate_prices(cost_pos: float, cost_neg: float) -> None:
    for name, cost in {"cost_pos": cost_pos, "cost_neg": cost_neg}.items():
        if not 1e-12 <= cost <= 1e12:
            raise ParameterError(f"`{name}` must be a price above 0, got {cost}.")


def compute_roc_slope(
    curves: pd.DataFrame | RunCurves, metric: str | Metric, prevalence: float
) -> float | None:
    """Return dTPR/dFPR at `metric`'s operating point, or None if it has none.

    It is the geometric mean over the runs with the most of both classes. `curves` is as for
    `fit_curves`.
    """
    if not Metric.parse(metric).has_operating_point:
        return None
    if isinstance(curves, pd.DataFrame):
        curves = RunCurves.from_frame(curves)
    harmonic_means = curves.sizes.harmonic_mean
    tprs, tnrs = curves.rates[:, harmonic_means == harmonic_means.max()]
    slopes = [
        Curve(tpr, tnr, prevalence).slope(metric) for tpr, tnr in zip(tprs, tnrs, strict=True)
    ]
    return float(np.exp(np.mean(np.log(slopes))))


def compute_slope_from_logs(
    metric: Metric | None, logs: Iterable[MetricLog[Metric]]
) -> float | None:
    """Return dTPR/dFPR at `metric`'s operating point, on the curve through a table's tail rates."""
    if metric is None or not metric.has_operating_point:
        return None
    vertices = []
    for log in logs:
        if log.metric and log.metric.constrained_rate:
            harmonic_means = 2 / (1 / log.runs["n_pos"] + 1 / log.runs["n_neg"])
            value = log.runs["value"][harmonic_means >= 0.99 * harmonic_means.max()].mean()
            rates = log.metric.level, value if log.higher_is_better else 1 - value
            vertices.append(rates if log.metric.constrained_rate == "TPR" else rates[::-1])
    if len(vertices) < 2 and metric.constrained_rate:
        return None
    tpr, tnr = np.sort(np.array(vertices or [(0.5, 0.5)]), axis=0).T
    return Curve(tpr, tnr[::-1]).slope(metric)
