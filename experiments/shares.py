"""The best positive share observed at an operating point, and the regret of a rule for it.

A point is a row for one metric of one model on one source. All shares here are in logit.
"""

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline
from scipy.special import expit, logit

from scaling.roc import Metric


def list_operating_points(percent_levels):
    """Return metrics from the highest TNR, through balanced accuracy, to the highest TPR."""
    return [
        *(f"TPR@{level}%TNR" for level in reversed(percent_levels)),
        "balanced_accuracy",
        *(f"TNR@{level}%TPR" for level in percent_levels),
    ]


def compute_share_profile(runs, metric):
    """Return the logit of `metric` (a name or a list) at each share, averaged over sizes."""
    cells = runs.groupby(["n_pos", "n_neg"], as_index=False)[metric].mean()
    shares = np.log(cells["n_pos"] / cells["n_neg"])
    return logit(cells[metric].clip(0.001, 0.999)).groupby(shares.round(2)).mean()


def fit_parabola(profile):
    """Fit a parabola, since the predicted loss is a cosh that is symmetric about the best share.

    The two shares farthest from the best are excluded, because a model may degenerate there.
    """
    distances = abs(profile.index - profile.idxmax())
    nearest = profile.iloc[np.argsort(distances, kind="stable")[:-2]]
    return np.polynomial.Polynomial.fit(nearest.index, nearest, 2)


def find_best_share(parabola):
    """Return the share at which `parabola` is highest, within the fitted shares."""
    shares = np.linspace(*parabola.domain, 401)
    return shares[parabola(shares).argmax()]


def build_point(runs, metric, slope):
    """Return the point of `metric`, at which the ROC curve has `slope`.

    `square_root` is the square-root rule's share, and `rate` the signed logit of the fixed rate.
    """
    profile = compute_share_profile(runs, metric)
    parabola = fit_parabola(profile)
    definition = Metric.parse(metric)
    sign = {"TPR": 1, "TNR": -1, None: 0}[definition.constrained_rate]
    return {
        "metric": metric,
        "slope": slope,
        "observed": find_best_share(parabola),
        "square_root": -np.log(slope) / 2,
        "rate": sign * logit(definition.level) if sign else 0.0,
        "parabola": parabola,
        "spline": CubicSpline(profile.index, profile),
        "max_share": profile.index.max(),
    }


def fit_damping(points):
    """Return γ, the least-squares ratio of the observed shares to the square-root rule's."""
    predicted = points["square_root"]
    return predicted @ points["observed"] / (predicted @ predicted)


def predict_held_out(points, build_terms, training_points=None):
    """Predict each point's share by least squares, fitted without the point's source.

    `build_terms` maps points to a list of regressors. `training_points` defaults to `points`.
    """
    if training_points is None:
        training_points = points
    shares = pd.Series(np.nan, points.index)
    for source, held_out in points.groupby("source"):
        training = training_points[training_points["source"] != source]
        weights = np.linalg.lstsq(np.column_stack(build_terms(training)), training["observed"])[0]
        shares[held_out.index] = np.column_stack(build_terms(held_out)) @ weights
    return shares


def compute_regrets(points, shares):
    """Return the errors of `shares`, clipped to the trained range, at each of `points`.

    `share` is the absolute error in the positive share. `logit` and `points` are the regret in the
    metric, in logit and in percentage points. `spline` is a check on the parabola: the loss in
    logit against a balanced set, interpolated from the cell means.
    """

    def evaluate(curve_column, share):
        values = points[curve_column].combine(share, lambda curve, share: curve(share))
        return values.astype(float)

    chosen = pd.Series(shares, points.index).clip(-points["max_share"], points["max_share"])
    best = evaluate("parabola", points["observed"])
    achieved = np.minimum(evaluate("parabola", chosen), best)
    return pd.DataFrame(
        {
            "share": abs(expit(chosen) - expit(points["observed"])),
            "logit": best - achieved,
            "points": 100 * (expit(best) - expit(achieved)),
            "spline": evaluate("spline", 0.0) - evaluate("spline", chosen),
        }
    )
