"""C2 and C3: the effect of the class ratio in the training set."""

import numpy as np
from estimates import estimate_gain, format_estimate, get_values_by_seed, select_studies

from claims.verdict import ACCURACY, PANEL_SIZE, Verdict
from scaling import charts

BALANCED = (50_000, 50_000)
POSITIVE_HEAVY = (90_000, 10_000)
NEGATIVE_HEAVY = (10_000, 90_000)
CONTROL = (10_000, 10_000)
EQUAL_EFFECTIVE_SIZE = (18_000, 18_000)
"""The balanced cell that the square-root rule predicts to match the two imbalanced ones."""
COMPARED_CELLS = BALANCED, POSITIVE_HEAVY, NEGATIVE_HEAVY, CONTROL
TAIL_CELLS = {
    "TNR@99.9%TPR": (POSITIVE_HEAVY, NEGATIVE_HEAVY),
    "TPR@99.9%TNR": (NEGATIVE_HEAVY, POSITIVE_HEAVY),
}
"""For each tail, the cell that is claimed to be best, and its opposite."""


def format_cell(cell):
    return "+".join(f"{count // 1000}K" for count in cell)


def evaluate_balanced_optimum(studies):
    """C2: compare balanced accuracy in each cell with that of the balanced cell."""
    table = []
    is_balanced_best = []
    loss_ratios = []
    is_rule_closer = []
    for name, study in select_studies(studies, "balance-").items():
        gains = {
            cell: estimate_gain(study, ACCURACY, BALANCED, cell) for cell in COMPARED_CELLS[1:]
        }
        imbalanced_gain = (gains[POSITIVE_HEAVY].value + gains[NEGATIVE_HEAVY].value) / 2
        is_balanced_best.append(max(gains[POSITIVE_HEAVY].high, gains[NEGATIVE_HEAVY].high) < 0)
        loss_ratios.append(imbalanced_gain / gains[CONTROL].value)
        if len(get_values_by_seed(study, ACCURACY, *EQUAL_EFFECTIVE_SIZE)):
            rule_gain = estimate_gain(study, ACCURACY, BALANCED, EQUAL_EFFECTIVE_SIZE)
            gains[EQUAL_EFFECTIVE_SIZE] = rule_gain
            control_distance = abs(imbalanced_gain - gains[CONTROL].value)
            is_rule_closer.append(abs(imbalanced_gain - rule_gain.value) < control_distance)
        accuracy = get_values_by_seed(study, ACCURACY, *BALANCED).mean()
        row = {"Study": name, format_cell(BALANCED): f"{accuracy:.3f}"}
        for cell in (*COMPARED_CELLS[1:], EQUAL_EFFECTIVE_SIZE):
            row[format_cell(cell)] = format_estimate(gains[cell], "+.3f") if cell in gains else "–"
        table.append(row)
    checks = {
        "balanced is best in every study": all(is_balanced_best),
        "imbalanced sets fall to about 10K+10K in every study": all(
            0.75 < ratio < 1.25 for ratio in loss_ratios
        ),
    }
    evidence = (
        f"Balanced training was significantly better than both imbalanced sets in "
        f"{sum(is_balanced_best)} of {len(table)} studies. Those lost {min(loss_ratios):.0%} to "
        f"{max(loss_ratios):.0%} of what 10K+10K lost. The square-root rule predicts "
        f"18K+18K instead, which was closer in {sum(is_rule_closer)} of the {len(is_rule_closer)} "
        "studies that have that cell."
    )
    claim = "Balanced training is best for balanced accuracy; 90K+10K falls to about 10K+10K."
    chart = charts.curves_by_cell(
        studies["balance-arxiv-bert"], COMPARED_CELLS, view=[ACCURACY, "logit"], size=PANEL_SIZE
    )
    return Verdict(claim, checks, evidence, table), chart


def evaluate_crossing_curves(studies):
    """C3: compare each tail's favoured cell with the opposite cell and with the balanced one."""
    table = []
    is_crossing = []
    gains = []
    for name, study in select_studies(studies, "balance-").items():
        row = {"Study": name}
        for metric, (favoured, opposite) in TAIL_CELLS.items():
            over_opposite = estimate_gain(study, metric, opposite, favoured)
            over_balanced = estimate_gain(study, metric, BALANCED, favoured)
            is_crossing.append(over_opposite.low > 0)
            gains.append(over_balanced)
            row[f"{metric} over 50K+50K"] = format_estimate(over_balanced, "+.3f")
            row[f"{metric} over the opposite ratio"] = format_estimate(over_opposite, "+.3f")
        table.append(row)
    significant_count = sum(gain.low > 0 for gain in gains)
    checks = {
        "the imbalanced curves cross": np.mean(is_crossing) > 0.5,
        "imbalanced is significantly better in every tail": significant_count == len(gains),
    }
    evidence = (
        f"In {sum(is_crossing)} of {len(gains)} tails, the set heavy in the class whose rate is "
        "fixed was significantly better than the opposite ratio. It was better than 50K+50K in "
        f"{sum(gain.value > 0 for gain in gains)}, significantly so in {significant_count}, and "
        f"significantly worse in {sum(gain.high < 0 for gain in gains)}."
    )
    claim = "Curves cross: 90K+10K is best at 99.9% TPR, and 10K+90K at 99.9% TNR."
    chart = charts.curve_differences(
        studies["balance-covertype-mlp"],
        COMPARED_CELLS[:3],
        metrics=list(TAIL_CELLS),
        size=PANEL_SIZE,
    )
    return Verdict(claim, checks, evidence, table), chart
