"""The exponent and the class weight of each operating point's law, on the real grids."""

import numpy as np
import pandas as pd
from estimates import estimate_mean, format_estimate, format_number
from scipy.special import logit
from shares import fit_damping, list_operating_points

from scaling.tables import build_law_table

STUDY_NAMES = {
    "towns": "Towns, n-grams",
    "forecast-towns-mlp": "Towns, MLP",
    "forecast-arxiv-linear": "arXiv, n-grams",
    "covertype": "Covertype, MLP",
    "forecast-covertype-boosting": "Covertype, boosting",
}
"""The grids that span eight sizes and several class ratios, with their display names."""
METRICS = list_operating_points((90, 99, 99.9))


def measure_laws(title, study):
    """Return the rows of `scaling table` for AUC and METRICS, with ROC slopes and best shares."""
    table = build_law_table({title: study}, ["AUC", *METRICS])
    size = (study.features["n_pos"] + study.features["n_neg"]).max()
    slopes = {metric: study.slope(metric) for metric in METRICS}
    best_shares = {metric: study.law(metric).find_best_share(size) for metric in METRICS}
    return table.assign(
        slope=table["metric"].map(slopes), best_share=table["metric"].map(best_shares)
    )


def summarize_laws(laws):
    """Return the statistics of one study's `laws`, as `measure_laws` returns them."""
    points = laws[laws["metric"] != "AUC"]
    auc = laws[laws["metric"] == "AUC"].iloc[0]
    is_distinct = (points["exponent_low"] > auc["exponent_high"]) | (
        points["exponent_high"] < auc["exponent_low"]
    )
    shares = pd.DataFrame(
        {"square_root": -np.log(points["slope"]) / 2, "observed": logit(points["best_share"])}
    )
    return {
        "auc_exponent": auc["exponent"],
        "min_exponent": points["exponent"].min(),
        "max_exponent": points["exponent"].max(),
        "distinct_count": int(is_distinct.sum()),
        "weight_correlation": points["weight_pos"].corr(1 / (1 + points["slope"]), "spearman"),
        "damping": fit_damping(shares),
    }


def analyze_tail_laws(studies):
    """Return the summary of the laws along the curve, and a table of all their parameters."""
    laws = pd.concat(measure_laws(title, studies[name]) for name, title in STUDY_NAMES.items())
    summaries = pd.DataFrame.from_dict(
        {title: summarize_laws(rows) for title, rows in laws.groupby("study", sort=False)}, "index"
    )
    table = [
        {
            "Study": row.Index,
            "AUC's exponent": f"{row.auc_exponent:.2f}",
            "Operating points' exponents": f"{row.min_exponent:.2f} to {row.max_exponent:.2f}",
            "Distinct from AUC's": f"{row.distinct_count} of {len(METRICS)}",
            "Rank correlation of the weight": format_number(row.weight_correlation, ".2f"),
            "Damping γ": format_number(row.damping, ".2f"),
        }
        for row in summaries.itertuples()
    ]
    summary = {
        "point_count": len(summaries) * len(METRICS),
        "distinct_count": int(summaries["distinct_count"].sum()),
        "min_weight_correlation": format_number(summaries["weight_correlation"].min(), ".2f"),
        "damping": format_estimate(estimate_mean(summaries["damping"]), ".2f"),
        "table": table,
    }
    return summary, laws
