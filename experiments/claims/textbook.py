"""C7 and C8: textbook results on prevalence and on the convex hull. Both read runs' scores."""

import altair as alt
import numpy as np
import pandas as pd
from estimates import LEVEL, estimate_mean, format_estimate
from scipy.stats import norm

import scaling
from claims.balance import BALANCED, COMPARED_CELLS, format_cell
from claims.verdict import PANEL_SIZE, Verdict
from scaling import charts
from scaling.core.types import Estimate

SCORED_STUDY = "balance-covertype-mlp"
CLASS_RATIOS = (1, 10, 100, 1_000, 5_000)
SAMPLE_COUNT = 100
SLOPES = (0.001, 0.01, 0.1, 1, 10, 100, 1_000)
CHANCE = "AP of random scores"


def subsample_positives(scores):
    """Return AUC and AP on SAMPLE_COUNT subsamples of the positives at each of CLASS_RATIOS."""
    is_positive = scores["label"].to_numpy(bool)
    positives = scores["score"].to_numpy()[is_positive]
    negatives = scores["score"].to_numpy()[~is_positive]
    generator = np.random.default_rng(0)
    rows = []
    for ratio in CLASS_RATIOS:
        positive_count = len(negatives) // ratio
        labels = np.arange(positive_count + len(negatives)) < positive_count
        for _ in range(SAMPLE_COUNT):
            sample = np.r_[generator.choice(positives, positive_count), negatives]
            curve = scaling.roc_curve(labels, sample)
            random_curve = scaling.roc_curve(labels, generator.random(len(sample)))
            rows.append((ratio, curve.metric("AUC"), curve.metric("AP"), random_curve.metric("AP")))
    return pd.DataFrame(rows, columns=["ratio", "AUC", "AP", CHANCE]).set_index("ratio")


def plot_subsamples(samples):
    values = samples.melt(ignore_index=False).groupby(["ratio", "variable"])["value"]
    summary = pd.DataFrame(
        {"mean": values.mean(), "low": values.quantile(0.05), "high": values.quantile(0.95)}
    )
    base = alt.Chart(summary.reset_index()).encode(
        alt.X("ratio:Q", title="Negatives per positive")
        .scale(type="log", nice=False)
        .axis(values=CLASS_RATIOS),
        alt.Color("variable:N", sort=list(samples)).legend(
            title="Mean, and 90% of samples", symbolOpacity=1
        ),
    )
    bands = base.mark_area(opacity=0.18).encode(y="low:Q", y2="high:Q")
    lines = base.mark_line(point=True).encode(alt.Y("mean:Q", title="Value").axis(format="%"))
    return charts.themed((bands + lines).properties(width=420, height=150))


def evaluate_prevalence_effect(studies):
    """C7: subsample the positives, so that the invariance of AUC is measured and not assumed."""
    scores = studies[SCORED_STUDY].scores(*BALANCED)
    full_curve = scaling.roc_curve(scores["label"], scores["score"])
    samples = subsample_positives(scores)
    auc, precision, chance = (
        {ratio: estimate_mean(samples.loc[ratio, name]) for ratio in CLASS_RATIOS}
        for name in ("AUC", "AP", CHANCE)
    )
    table = [
        {
            "Negatives per positive": f"{ratio:,}",
            "AUC": format_estimate(auc[ratio], ".3f"),
            "AP": format_estimate(precision[ratio], ".3f"),
            "AP restated from 1:1": f"{full_curve.at_prevalence(1 / (1 + ratio)).metric('AP'):.3f}",
            CHANCE: f"{chance[ratio].value:.2g}",
            "Prevalence": f"{1 / (1 + ratio):.2g}",
        }
        for ratio in CLASS_RATIOS
    ]
    checks = {
        "AUC is constant": all(
            abs(estimate.value - full_curve.metric("AUC")) < 0.005 for estimate in auc.values()
        ),
        "AP falls": precision[5_000].high < precision[1].low / 2,
        "chance is the prevalence, given 500 positives": all(
            abs(chance[ratio].value * (1 + ratio) - 1) < 0.05 for ratio in (1, 10, 100)
        ),
    }
    evidence = (
        f"From 1:1 to 5,000:1, one model's AUC went from {format_estimate(auc[1], '.3f')} to "
        f"{format_estimate(auc[5_000], '.3f')}, and its AP from "
        f"{format_estimate(precision[1], '.3f')} to {format_estimate(precision[5_000], '.3f')}, as "
        f"means over {SAMPLE_COUNT} samples of the positives. With only a dozen positives, random "
        "scores reach an AP above the prevalence."
    )
    claim = "AUC does not depend on prevalence; AP does, and its chance level is the prevalence."
    return Verdict(claim, checks, evidence, table), plot_subsamples(samples)


def estimate_cost(point, slope, class_count):
    """Return FNR + slope × FPR at `point`, measured on `class_count` rows of each class."""
    cost = point.fnr + slope * point.fpr
    variance = (point.tpr * point.fnr + slope**2 * point.tnr * point.fpr) / class_count
    margin = norm.ppf((1 + LEVEL) / 2) * np.sqrt(variance)
    return Estimate(cost, max(0, cost - margin), cost + margin)


def evaluate_convex_hull(studies):
    """C8: select a model and threshold on half of the validation set, and test on the other."""
    study = studies[SCORED_STUDY]
    labels = study.scores(*BALANCED)["label"].to_numpy()
    scores = pd.DataFrame(
        {format_cell(cell): study.scores(*cell)["score"].to_numpy() for cell in COMPARED_CELLS}
    )
    selection, test = (
        scaling.compare(
            labels[start::2], {name: scores[name].to_numpy()[start::2] for name in scores}
        )
        for start in (0, 1)
    )
    table = []
    is_optimal = []
    for slope in SLOPES:
        vertex = selection.hull.best(cost_fp=slope, cost_fn=1, prevalence=0.5)
        min_costs = {
            name: np.min(1 - curve.tpr + slope * (1 - curve.tnr))
            for name, curve in selection.curves.items()
        }
        vertex_cost = 1 - vertex.tpr + slope * (1 - vertex.tnr)
        is_optimal.append(np.isclose(vertex_cost, min(min_costs.values())))
        point = test.curves[vertex.model].at_threshold(vertex.threshold)
        test_cost = estimate_cost(point, slope, len(labels) / 4)
        table.append(
            {
                "Slope": f"{slope:g}",
                "Chosen by the hull": vertex.model,
                "By exhaustive search": min(min_costs, key=min_costs.get),
                "Held-out FNR + slope × FPR": format_estimate(test_cost, ".3g"),
            }
        )
    optimal_models = {row["By exhaustive search"] for row in table}
    dominated_models = selection.hull.ruled_out
    checks = {
        "the iso-performance line finds the optimum": all(is_optimal),
        "no model off the hull is optimal": optimal_models.isdisjoint(dominated_models),
    }
    evidence = (
        f"At {sum(is_optimal)} of {len(SLOPES)} slopes the hull's choice had the minimum cost over "
        f"all models and thresholds. {len(optimal_models)} of the {len(COMPARED_CELLS)} models "
        "were optimal at some slope, and the hull ruled out "
        f"{', '.join(dominated_models) or 'none'}."
    )
    claim = "Only models on the convex hull can be optimal; the iso-performance slope picks one."
    chart = charts.roc(
        selection.curves,
        ["top-right", "logit"],
        size=PANEL_SIZE,
        level=None,
        hull=True,
        best=[selection.hull.best(slope, 1, 0.5) for slope in (0.01, 1, 100)],
    )
    return Verdict(claim, checks, evidence, table), chart.properties(title="")
