"""Predictors of the damping γ in the survey. Each fitted rule is scored on a held-out source."""

import altair as alt
import numpy as np
import pandas as pd
from estimates import estimate_mean, format_estimate, format_number
from scipy.special import expit
from shares import build_point, compute_regrets, fit_damping, predict_held_out
from survey import FAMILIES, METRICS

from scaling import charts

MODEL_KEY = ["source", "family"]
PREDICTORS = {
    "gap": "the generalisation gap",
    "logit_auc": "the AUC",
    "exponent": "the exponent",
    "instability": "instability",
}
BALANCED_RULE = "Always balanced"
CONSTANT_RULE = "Damped, one γ"


def build_points(runs, models):
    """Return a point for each resolved metric of each of `models`, with the model's predictors."""
    points = []
    for _, model in models.iterrows():
        model_runs = runs[(runs[MODEL_KEY] == model[MODEL_KEY]).all(axis=1)]
        predictors = model[[*MODEL_KEY, *PREDICTORS]].to_dict()
        for metric, slope in model[METRICS].dropna().items():
            points.append(predictors | build_point(model_runs, metric, slope))
    return pd.DataFrame(points)


def create_linear_terms(predictor):
    """Return the regressors of a rule whose γ is linear in `predictor`."""
    return lambda points: [points["square_root"], points["square_root"] * points[predictor]]


def build_family_terms(points):
    return [points["square_root"] * (points["family"] == family) for family in FAMILIES]


FITTED_RULES = {
    "Nominal rate": lambda points: [points["rate"]],
    CONSTANT_RULE: lambda points: [points["square_root"]],
    "γ from the family": build_family_terms,
    **{f"γ from {title}": create_linear_terms(name) for name, title in PREDICTORS.items()},
}


def predict_shares(points):
    """Return the share that each rule gives at each of `points`."""
    fitted = {rule: predict_held_out(points, terms) for rule, terms in FITTED_RULES.items()}
    return {BALANCED_RULE: 0.0, "Square root, γ = 1": points["square_root"], **fitted}


def average_sources(values, points):
    """Return the mean of `values`, with an interval over the sources of `points`."""
    return estimate_mean(values.groupby(points["source"]).mean())


def build_rule_table(points, regrets):
    def format_difference(regret, column):
        difference = regret[column] - regrets[CONSTANT_RULE][column]
        if not difference.any():
            return "–"
        return format_estimate(average_sources(difference, points), "+.3f")

    return [
        {
            "Rule": rule,
            "Share error": f"{average_sources(regret['share'], points).value:.3f}",
            "Regret": f"{average_sources(regret['logit'], points).value:.3f}",
            "Share error minus one γ's": format_difference(regret, "share"),
            "Regret minus one γ's": format_difference(regret, "logit"),
            "The same, by spline": format_difference(regret, "spline"),
        }
        for rule, regret in regrets.items()
    ]


def build_family_table(points, dampings):
    """Tabulate each family. The controls follow the γ that is fitted to the other families."""
    training_points = points[points["family"].isin(FAMILIES)]
    shares = predict_held_out(points, FITTED_RULES[CONSTANT_RULE], training_points)
    gains = compute_regrets(points, 0.0)["logit"] - compute_regrets(points, shares)["logit"]
    return [
        {
            "Model": family,
            "Median γ": format_number(dampings[family].median(), ".2f"),
            "Mean γ": format_estimate(estimate_mean(dampings[family]), ".2f"),
            "Gain over balancing": format_estimate(
                average_sources(gains[family_points.index], family_points), "+.3f"
            ),
        }
        for family, family_points in points.groupby("family", sort=False)
    ]


def build_source_table(runs, dampings):
    sizes = (runs["n_pos"] + runs["n_neg"]).groupby(runs["source"]).max()
    return [
        {"Source": source, "Rows": f"{sizes[source]:,}"}
        | {family: format_number(row[family], ".2f") for family in runs["family"].unique()}
        for source, row in dampings.iterrows()
    ]


def analyze_survey(directory):
    """Return the summary of the survey in `directory`, and its chart."""
    runs = pd.read_csv(directory / "runs.csv")
    all_models = pd.read_csv(directory / "balanced.csv")
    all_points = build_points(runs, all_models)
    dampings = all_points.groupby(MODEL_KEY).apply(fit_damping).rename("damping")
    points = all_points[all_points["family"].isin(FAMILIES)]
    models = all_models[all_models["family"].isin(FAMILIES)].join(dampings, on=MODEL_KEY)
    regrets = {
        rule: compute_regrets(points, shares) for rule, shares in predict_shares(points).items()
    }
    even_seed_dampings, odd_seed_dampings = (
        build_points(half_runs, models).groupby(MODEL_KEY).apply(fit_damping)
        for _, half_runs in runs.groupby(runs["seed"] % 2)
    )
    gains = regrets[BALANCED_RULE] - regrets[CONSTANT_RULE]
    source_dampings = points.groupby("source").apply(fit_damping)
    summary = {
        "source_count": len(source_dampings),
        "damping": format_estimate(estimate_mean(source_dampings), ".2f"),
        "logit_gain": format_estimate(average_sources(gains["logit"], points), ".3f"),
        "spline_gain": format_estimate(average_sources(gains["spline"], points), ".3f"),
        "point_gain": format_estimate(average_sources(gains["points"], points), ".2f"),
        "improved_source_count": int((gains["logit"].groupby(points["source"]).mean() > 0).sum()),
        "split_half_correlation": f"{odd_seed_dampings.corr(even_seed_dampings, 'spearman'):.2f}",
        "gap_correlation": format_number(models["gap"].corr(models["damping"], "spearman"), ".2f"),
        "rules": build_rule_table(points, regrets),
        "families": build_family_table(all_points, dampings.unstack()),
        "sources": build_source_table(runs, dampings.unstack()),
    }
    return summary, plot_dampings(points, models)


def plot_dampings(points, models):
    """Plot the best share against the slope, and each model's damping against its gap."""
    color = alt.Color("family:N", title="Model").scale(domain=list(FAMILIES))
    shape = alt.Shape("family:N", title="Model").scale(domain=list(FAMILIES))
    slope_axis = (
        alt.X("slope:Q", title="Slope of the ROC curve, λ")
        .scale(type="log", domain=[0.04, 25], nice=False)
        .axis(values=[0.1, 0.3, 1, 3, 10], format="~g")
    )
    share_axis = alt.Y("share:Q", title="Best positive share").axis(format="%", tickCount=5)
    slopes = np.geomspace(0.04, 25, 40)
    rule_lines = [
        alt.Chart(pd.DataFrame({"slope": slopes, "share": 1 / (1 + slopes ** (damping / 2))}))
        .mark_line(color="black", strokeDash=dash)
        .encode(slope_axis, share_axis)
        for damping, dash in ((1, [4, 3]), (fit_damping(points), []))
    ]
    share_marks = (
        alt.Chart(points[["family", "slope"]].assign(share=expit(points["observed"])))
        .mark_point(filled=True, size=18, opacity=0.7, clip=True)
        .encode(slope_axis, share_axis, color, shape)
    )
    gap_axis = (
        alt.X("gap:Q", title="1 − training error / validation error")
        .scale(domain=[-0.05, 1.05], nice=False)
        .axis(tickCount=5)
    )
    gap_marks = (
        alt.Chart(models[["family", "gap", "damping"]])
        .mark_point(filled=True, size=40, opacity=0.9)
        .encode(gap_axis, alt.Y("damping:Q", title="Damping γ").axis(tickCount=5), color, shape)
    )
    panels = (alt.layer(share_marks, *rule_lines), gap_marks)
    chart = alt.hconcat(*(panel.properties(width=225, height=180) for panel in panels))
    shared = {"color": "shared", "shape": "shared"}
    return charts.themed(chart.resolve_legend(**shared).resolve_scale(**shared))
