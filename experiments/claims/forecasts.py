"""C4: recorded forecasts, against the runs that were trained afterwards."""

import pandas as pd
from estimates import estimate_mean, format_estimate, select_studies
from scipy.special import logit

from claims.verdict import Verdict
from scaling import charts

ERROR_HEADINGS = {"logit_error": "Error", "last_error": "Last value", "pow3_error": "pow3"}


def check_with_baselines(study):
    """Return `study.check()`, with the errors of the baselines fitted to the same sizes."""
    points = pd.concat(study.law(metric).backtests.points for metric in study.metrics)
    baselines = points.query("holdout == '8× ahead'")[["metric", "n_pos", "n_neg", "last", "pow3"]]
    checked = study.check().merge(baselines, validate="one_to_one")
    for baseline in ("last", "pow3"):
        checked[f"{baseline}_error"] = abs(logit(checked[baseline]) - logit(checked["observed"]))
    return checked


def evaluate_recorded_forecasts(studies):
    """C4: compare the error of the recorded forecasts with the baselines', and their coverage."""
    table = []
    study_points = []
    for name, study in select_studies(studies, "forecast-").items():
        checked = check_with_baselines(study)
        errors = checked.groupby("n_pos")[list(ERROR_HEADINGS)].mean()
        row = {"Study": name}
        for column, heading in ERROR_HEADINGS.items():
            row[heading] = format_estimate(estimate_mean(errors[column]), ".2f")
        row["Coverage"] = f"{checked['held'].sum()} of {len(checked)}"
        table.append(row)
        study_points.append(checked.assign(holdout=name))
    points = pd.concat(study_points)
    worst = min(study_points, key=lambda checked: checked["held"].mean())
    checks = {
        "under half the last value's error in every study": all(
            checked["logit_error"].mean() < checked["last_error"].mean() / 2
            for checked in study_points
        ),
        "coverage is at least 85%": points["held"].mean() >= 0.85,
    }
    evidence = (
        f"{len(points)} forecasts were recorded 8× ahead, before their runs existed, with the law "
        "of the release that trained those runs. "
        f"Their mean absolute error was {points['logit_error'].mean():.2f} in logit, against "
        f"{points['last_error'].mean():.2f} for the last value and "
        f"{points['pow3_error'].mean():.2f} for a plain power law. The 90% intervals covered "
        f"{points['held'].mean():.0%}, but only {worst['held'].sum()} of {len(worst)} on "
        f"{worst['holdout'].iloc[0]}. The test is not blind: release 0.1.0 had measured the same "
        "sizes, on arXiv with the same split, and the law's form was chosen with those results in "
        "view. The prior was learnt from other runs on these three sources, some with the same "
        "kind of model or the same validation rows."
    )
    claim = "Power laws fitted to features of the curve generalise over size and balance."
    chart = charts.predicted_against_observed(points.drop(columns="metric"), size=(160, 160))
    return Verdict(claim, checks, evidence, table), chart
