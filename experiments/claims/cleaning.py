"""C5 and C6: the cost of label noise, and the gain from relabelling."""

import numpy as np
import pandas as pd
from estimates import (
    estimate_gain,
    estimate_mean,
    format_estimate,
    get_values_by_seed,
    select_studies,
)

from claims.verdict import ACCURACY, PANEL_SIZE, Verdict
from scaling import charts

CELL = (25_000, 25_000)
TAIL = "TNR@99%TPR"
IN_SAMPLE_CONFUSION = "confusion, in sample"
IN_SAMPLE_DISAGREEMENT = "disagreement, in sample"


def evaluate_label_noise(studies):
    """C5: compare the loss from flipped labels in the tail with that in balanced accuracy."""
    table = []
    checks = {}
    loss_ratios = []
    for name, study in select_studies(studies, "cleaning-").items():
        row = {"Study": name}
        losses = {}
        for metric in (ACCURACY, TAIL):
            clean = get_values_by_seed(study, metric, *CELL, "baseline")
            noisy = get_values_by_seed(study, metric, *CELL, "noisy")
            losses[metric] = clean - noisy
            row[metric] = f"{clean.mean():.3f} → {noisy.mean():.3f}"
            row[f"Loss in {metric}"] = format_estimate(estimate_mean(losses[metric]), ".3f")
        excess_loss = estimate_mean(losses[TAIL] - 2 * losses[ACCURACY])
        checks[f"{name}: the tail loses over twice as much"] = excess_loss.low > 0
        loss_ratios.append(losses[TAIL].mean() / losses[ACCURACY].mean())
        table.append(row)
    evidence = (
        f"With 20% of 50,000 labels flipped, {TAIL} lost {min(loss_ratios):.1f} to "
        f"{max(loss_ratios):.1f} times as many points as balanced accuracy, significantly over "
        f"twice as many in {sum(checks.values())} of {len(checks)} studies."
    )
    claim = "Label noise hurts the tails far more than accuracy."
    chart = charts.curves_by_arm(
        studies["cleaning-arxiv-bert"], view=[TAIL, "logit"], size=PANEL_SIZE
    )
    return Verdict(claim, checks, evidence, table), chart


def estimate_arm_gain(study, metric, before_arm, after_arm):
    return estimate_gain(study, metric, (*CELL, before_arm), (*CELL, after_arm))


def compute_flipped_shares(study):
    """Return, for each arm, the mean share of its relabelled rows whose label had been flipped."""
    runs = study.runs
    return (runs["mended"] / runs["relabelled"]).groupby(runs["arm"]).mean()


def compare_strategies(study):
    """Return the outcomes of one study's comparisons of the two relabelling strategies."""

    def is_better(metric, arm, other_arm):
        return estimate_arm_gain(study, metric, other_arm, arm).low > 0

    def gains_under_half(metric, arm, other_arm):
        gain = estimate_arm_gain(study, metric, "noisy", arm).value
        return gain < estimate_arm_gain(study, metric, "noisy", other_arm).value / 2

    outcomes = {
        "tail": is_better(TAIL, IN_SAMPLE_DISAGREEMENT, IN_SAMPLE_CONFUSION),
        "accuracy": is_better(ACCURACY, IN_SAMPLE_CONFUSION, IN_SAMPLE_DISAGREEMENT),
        "specific": gains_under_half(ACCURACY, IN_SAMPLE_DISAGREEMENT, IN_SAMPLE_CONFUSION)
        and gains_under_half(TAIL, IN_SAMPLE_CONFUSION, IN_SAMPLE_DISAGREEMENT),
    }
    if "confusion" in study.arms:
        outcomes["out_of_fold"] = is_better(ACCURACY, "confusion", "disagreement")
    return outcomes


def format_percent_range(shares):
    return " to ".join(dict.fromkeys(f"{share:.0%}" for share in (shares.min(), shares.max())))


def evaluate_relabelling(studies):
    """C6: compare relabelling by disagreement and by confusion, in the tail and in accuracy."""
    selected = select_studies(studies, "cleaning-")
    flipped = pd.DataFrame(
        {name: compute_flipped_shares(study) for name, study in selected.items()}
    )
    table = []
    for name, study in selected.items():
        for arm in study.arms[2:]:
            share = flipped.loc[arm, name]
            row = {"Study": name, "Arm": arm, "Flipped": "–" if np.isnan(share) else f"{share:.0%}"}
            for metric in (ACCURACY, TAIL):
                gain = estimate_arm_gain(study, metric, "noisy", arm)
                row[f"Gain in {metric}"] = format_estimate(gain, "+.3f")
            table.append(row)
    outcomes = pd.DataFrame(map(compare_strategies, selected.values())).astype(float)
    counts = outcomes.sum().astype(int)
    is_majority = outcomes.mean() > 0.5
    checks = {
        "disagreement improves the tail more, in most studies": is_majority["tail"],
        "confusion improves accuracy more, in most studies": is_majority["accuracy"],
        "each gains under half as much on the other's metric, in most studies": is_majority[
            "specific"
        ],
    }
    evidence = (
        f"Scored in sample, disagreement was significantly better than confusion on {TAIL} in "
        f"{counts['tail']} of {len(outcomes)} studies, and confusion significantly better on "
        f"accuracy in {counts['accuracy']}. Each gain was specific to its own metric in "
        f"{counts['specific']}. Out of fold, confusion was better on accuracy in "
        f"{counts['out_of_fold']} of {outcomes['out_of_fold'].count()}. Of the rows that confusion "
        f"selected, {format_percent_range(flipped.loc['confusion'])} had been flipped when scored "
        "out of fold, which is the flip rate, and "
        f"{format_percent_range(flipped.loc[IN_SAMPLE_CONFUSION])} when scored in sample: any "
        "excess comes from memorised noisy labels."
    )
    claim = "Relabelling by disagreement improves the tails; by confusion, accuracy."
    arms = ["disagreement", "confusion", IN_SAMPLE_CONFUSION, "random"]
    chart = charts.arm_gains(studies["cleaning-arxiv-linear"], arms=arms, size=PANEL_SIZE)
    return Verdict(claim, checks, evidence, table), chart
