"""The square-root rule on fine grids of positive shares, two of them with known true slopes."""

import altair as alt
import numpy as np
import pandas as pd
import shares
from estimates import select_studies
from scipy.special import expit, logit
from synthetic import compute_true_slope

from scaling import charts
from scaling.roc import Metric

METRICS = shares.list_operating_points((90, 97, 99, 99.7, 99.9))
SIZE_TITLES = {"total": "Total size", "harmonic": "Harmonic size", "effective": "Effective size"}
PLOTTED_STUDIES = ("Gaussian, histogram", "Covertype, MLP", "towns, n-grams")
BOOTSTRAP_COUNT = 200


def build_points(title, study):
    """Yield a point for each of METRICS, with a bootstrap interval over seeds for its share."""
    generator = np.random.default_rng(0)
    seed_runs = [runs for _, runs in study.features.groupby("seed")]
    profiles = []
    for _ in range(BOOTSTRAP_COUNT):
        indices = generator.integers(len(seed_runs), size=len(seed_runs))
        resample = pd.concat([seed_runs[index] for index in indices])
        profiles.append(shares.compute_share_profile(resample, METRICS))
    is_synthetic = title.startswith("Gaussian")
    for metric in METRICS:
        parabolas = (shares.fit_parabola(profile[metric]) for profile in profiles)
        low, high = np.quantile(list(map(shares.find_best_share, parabolas)), [0.05, 0.95])
        slope = compute_true_slope(Metric.parse(metric)) if is_synthetic else study.slope(metric)
        point = shares.build_point(study.features, metric, slope)
        yield point | {"source": title, "is_synthetic": is_synthetic, "low": low, "high": high}


def build_rule_table(points):
    """Tabulate share error and regret. A fitted rule's one constant is from other real studies."""
    real = points[~points["is_synthetic"]]
    rules = {
        "Always balanced": 0.0,
        "Nominal rate": shares.predict_held_out(points, lambda rows: [rows["rate"]], real),
        "Square root": points["square_root"],
        "Damped": shares.predict_held_out(points, lambda rows: [rows["square_root"]], real),
    }
    regrets = {rule: shares.compute_regrets(points, chosen) for rule, chosen in rules.items()}
    table = []
    for title, study_points in points.groupby("source", sort=False):
        row = {"Study": title, "Damping γ": f"{shares.fit_damping(study_points):.2f}"}
        for rule, regret in regrets.items():
            means = regret.loc[study_points.index].mean()
            row[rule] = f"{means['share']:.3f} / {means['logit']:.3f}"
        table.append(row)
    return table


def compute_cell_sizes(study, metric, slope):
    """Return each cell's mean of `metric`, its positive share, and the sizes of SIZE_TITLES."""
    cells = study.features.groupby(["n_pos", "n_neg"], as_index=False)[metric].mean()
    n_pos = cells["n_pos"]
    n_neg = cells["n_neg"]
    return pd.DataFrame(
        {
            "value": cells[metric],
            "share": (n_pos / (n_pos + n_neg)).round(2),
            "total": n_pos + n_neg,
            "harmonic": 2 / (1 / n_pos + 1 / n_neg),
            "effective": (1 + slope) / (1 / n_pos + slope / n_neg),
        }
    )


def compute_collapse_error(study, slopes, size_column):
    """Return the RMS residual, in logit, of the cells about one quadratic in the log of a size."""
    residuals = []
    for metric, slope in slopes.items():
        cells = compute_cell_sizes(study, metric, slope)
        log_sizes = np.log(cells[size_column])
        values = logit(cells["value"])
        residuals.extend(values - np.polynomial.Polynomial.fit(log_sizes, values, 2)(log_sizes))
    return float(np.sqrt(np.mean(np.square(residuals))))


def analyze_fine_grids(studies):
    """Return the tables and the charts of the `shares-` studies, each by name."""
    studies = select_studies(studies, "shares-")
    points = pd.DataFrame(
        point for title, study in studies.items() for point in build_points(title, study)
    )
    slopes = points.set_index(["source", "metric"])["slope"].sort_index()
    collapse_table = [
        {"Study": title}
        | {
            heading: f"{compute_collapse_error(study, slopes[title], size_column):.3f}"
            for size_column, heading in SIZE_TITLES.items()
        }
        for title, study in studies.items()
    ]
    tables = {"rules": build_rule_table(points), "collapse": collapse_table}
    return tables, {"theory": plot_best_shares(points), "collapse": plot_collapse(studies, slopes)}


def plot_best_shares(points):
    share_columns = ["observed", "low", "high"]
    observed = points[["source", "slope"]].join(expit(points[share_columns]))
    slopes = np.geomspace(1e-3, 1e3, 60)
    slope_axis = (
        alt.X("slope:Q", title="Slope of the ROC curve, λ")
        .scale(type="log", domain=[1e-3, 1e3])
        .axis(values=[1e-2, 1, 1e2], format="~g")
    )
    share_axis = (
        alt.Y("observed:Q", title="Best positive share").scale(domain=[0, 1]).axis(format="%")
    )
    rule = alt.Chart(pd.DataFrame({"slope": slopes, "observed": 1 / (1 + np.sqrt(slopes))}))
    panels = []
    for title, study_points in observed.groupby("source", sort=False):
        base = alt.Chart(study_points).encode(slope_axis)
        layers = [
            rule.mark_line(color=charts.colors(2)[1]).encode(slope_axis, share_axis),
            base.mark_rule().encode(y="low:Q", y2="high:Q"),
            base.mark_circle(size=30, opacity=1).encode(share_axis),
        ]
        panels.append(alt.layer(*layers, title=title, width=155, height=115))
    return charts.themed(alt.concat(*panels, columns=3, spacing=16))


def plot_collapse(studies, slopes, metric="TNR@99%TPR"):
    color = (
        alt.Color("share:O")
        .scale(range=charts.colors(9, "diverging"))
        .legend(title="Positives", format=".0%")
    )
    panels = [
        alt.Chart(compute_cell_sizes(studies[title], metric, slopes[title, metric]), title=title)
        .mark_line(point=True)
        .encode(
            alt.X(f"{size_column}:Q", title=SIZE_TITLES[size_column])
            .scale(type="log", nice=False)
            .axis(format="~s", tickCount=3),
            alt.Y("value:Q", title=metric).scale(zero=False).axis(format="%"),
            color,
        )
        .properties(width=140, height=115)
        for size_column in ("total", "effective")
        for title in PLOTTED_STUDIES
    ]
    return charts.themed(alt.concat(*panels, columns=3, spacing=16))
