"""Scores tail forecasts, ten times ahead, on simulated studies whose truth is known.

    python -m benchmarks.tails

`tuning/tails.py` defines the families. The prior saw other draws of the tuning families, and none
of the held-out ones. Each study is forecast by its curve law, and by a fit to the metric's column.
"""

from collections.abc import Iterator

import pandas as pd
from scipy.special import logit

from benchmarks.markdown import format_markdown, summarize_groups
from scaling import laws
from scaling.io.metric_logs import read_metric_logs
from scaling.roc import Metric
from tuning import tails
from tuning.sources import load_held_out_prior

STUDY_INDICES = range(100, 106)


def score_study(study: tails.SimulatedStudy) -> Iterator[dict]:
    """Yield a row for each tail rate, with errors in logit."""
    prior = load_held_out_prior(study.family)
    curve_law = laws.fit_curves(study.measure_curves(), tails.VALIDATION, prior=prior)
    for metric in tails.TAIL_RATES:
        law = curve_law.law(metric)
        table = law.log.runs.drop(columns="n").rename(columns={"value": metric})
        (log,) = read_metric_logs(table, metric, parse_metric=Metric.parse).values()
        forecasts = pd.concat(
            each.predict(n_pos=tails.TARGET_CLASS_SIZE, n_neg=tails.TARGET_CLASS_SIZE)
            for each in (law, laws.fit_log(log, prior=prior))
        )
        errors = logit(forecasts[["estimate", "low", "high"]].to_numpy())
        errors -= logit(study.compute_truth(metric))
        (error, low, high), (table_error, table_low, table_high) = errors
        yield {
            "family": study.family,
            "Error": abs(error),
            "Bias": error,
            "Coverage": low <= 0 <= high,
            "Width": high - low,
            "Table fit: error": abs(table_error),
            "Table fit: coverage": table_low <= 0 <= table_high,
        }


def score_families(families, indices) -> pd.DataFrame:
    studies = (tails.SimulatedStudy.draw(family, index) for family in families for index in indices)
    return pd.DataFrame(row for study in studies for row in score_study(study))


def main() -> None:
    groups = {
        "Tuning families": tails.TUNING_FAMILIES,
        "Held-out families": tails.HELD_OUT_FAMILIES,
    }
    tables = [
        summarize_groups(score_families(families, STUDY_INDICES), "family", title)
        for title, families in groups.items()
    ]
    print(*map(format_markdown, tables), sep="\n\n")


if __name__ == "__main__":
    main()
