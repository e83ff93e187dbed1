"""Scores forecasts from one small file, eight times ahead, against the model trained on all rows.

    python -m benchmarks.pilots [--advice REFERENCE_DIRECTORY]

`tuning/make_pilots.py` runs the pilots and trains the truths. This scores what it stored, each task
under the prior that was learnt without its source. `--advice` also trains the class ratio that a
plan advises, beside other ways to spend the same budget.
"""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.markdown import format_markdown, summarize_groups
from scaling.laws.baselines import forecast_baselines
from scaling.laws.sizes import Sizes
from tuning.records import Pilot, compute_clipped_logit, read_pilots
from tuning.sources import load_held_out_prior
lazy from tuning.make_pilots import Task, list_table_tasks

MAX_ERROR = 2.0
SMALL_CLASS_COUNT = 100
POSITIVE_SHARES = [0, 0.1, 0.3, 0.5, 0.7, 0.9, 1]  # of the added rows
ADVICE_MODELS = ["LightGBM", "logistic"]


def score_pilot(pilot: Pilot) -> Iterator[dict]:
    """Yield a row for each metric, with errors in logit.

    The floor is the error of the current value against the pilot's own model on the test rows. The
    gain error sets the forecast change against the true change.
    """
    summary = pilot.summary
    curve_law = pilot.fit(load_held_out_prior(summary["source"]))
    total = pilot.get_counts("all")
    for metric in pilot.metrics:
        law = curve_law.law(metric)
        gain = law.gain(total=total)
        baselines = law.quantity.from_working(
            forecast_baselines(law.fit.runs, Sizes.broadcast(*total))
        )
        test_values = [summary[f"truth {metric}"], summary[f"now {metric}"]]
        truth, current_truth = compute_clipped_logit(test_values)
        error, low, high, last, pow3 = (
            compute_clipped_logit([*gain.after, *baselines[:, 0]]) - truth
        )
        current_error = compute_clipped_logit(gain.now) - current_truth
        errors = {
            "Error": error,
            "pow3": pow3,
            "Last value": last,
            "Floor": current_error,
            "Gain error": error - current_error,
        }
        yield {
            **summary[["collection", "task", "model"]],
            "metric": metric,
            "size": "small" if min(pilot.get_counts("owned")) <= SMALL_CLASS_COUNT else "large",
            **{name: min(abs(value), MAX_ERROR) for name, value in errors.items()},
            "Bias": np.clip(error, -MAX_ERROR, MAX_ERROR),
            "Coverage": low <= 0 <= high,
            "Width": high - low,
            "Gain coverage": gain.gain_low <= test_values[0] - test_values[1] <= gain.gain_high,
        }


def score_pilots(pilots: Iterable[Pilot]) -> pd.DataFrame:
    return pd.DataFrame(row for pilot in pilots for row in score_pilot(pilot))


def compute_regrets(pilot: Pilot, task: Task) -> Iterator[dict]:
    """Yield what each way to spend one budget loses, in logit, against the best one trained."""
    owned = np.array(pilot.get_counts("owned"))
    available = np.array(pilot.get_counts("all")) - owned - 50
    budget = min(3 * owned.sum(), 6 * owned.min(), *available)
    curve_law = pilot.fit(load_held_out_prior(task.source))

    def get_cell(positive_share: float) -> tuple[int, int]:
        added_count = round(budget * np.clip(positive_share, 0, 1))
        return int(owned[0] + added_count), int(owned[1] + budget - added_count)

    rules = {
        "Always balancing": get_cell(0.5 + (owned[1] - owned[0]) / (2 * budget)),
        "Current class ratio": get_cell(owned[0] / owned.sum()),
    }
    advised = {}
    for metric in pilot.metrics:
        plan = curve_law.law(metric).plan(budget=budget, cost_pos=1, cost_neg=1, have=tuple(owned))
        advised[metric] = get_cell(round(plan.add.n_pos / budget, 1))
    cells = sorted({*map(get_cell, POSITIVE_SHARES), *rules.values(), *advised.values()})
    measured = compute_clipped_logit(
        task.measure_cells(pilot.summary["model"], "all", task.rows, cells)
    )
    for metric, advised_cell in advised.items():
        values = measured.loc[cells, metric]
        choices = {"Advised class ratio": advised_cell} | rules
        yield {"metric": metric} | {
            name: values.max() - values[cell] for name, cell in choices.items()
        }


def build_regret_table(reference: Path, pilots: list[Pilot]) -> pd.DataFrame:
    rows = [
        row
        for task in list_table_tasks(reference)
        for pilot in pilots
        if (pilot.summary["task"], pilot.summary["pilot"]) == (task.name, 0)
        and pilot.summary["model"] in ADVICE_MODELS
        for row in compute_regrets(pilot, task)
    ]
    return summarize_groups(pd.DataFrame(rows), "metric", "Regret")


def build_tables(scores: pd.DataFrame) -> list[pd.DataFrame]:
    corpus, tables, practice = (
        scores[scores["collection"] == name] for name in ("corpus", "tables", "practice")
    )
    corpus_by_model = summarize_groups(corpus, "model", "Corpus, by model")
    small_label = f"All, at most {SMALL_CLASS_COUNT} of the rarer class"
    corpus_by_model.loc[small_label] = corpus[corpus["size"] == "small"].mean(numeric_only=True)
    tables_by_model = summarize_groups(tables, "model", "Eleven tables, by model")
    tables_by_model.loc["Covertype and text"] = practice.mean(numeric_only=True)
    return [
        corpus_by_model,
        summarize_groups(corpus, "metric", "Corpus, by metric"),
        tables_by_model,
        summarize_groups(tables, "metric", "Eleven tables, by metric"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--advice", type=Path, help="the directory that holds tasks/")
    reference = parser.parse_args().advice
    pilots = list(read_pilots())
    tables = build_tables(score_pilots(pilots))
    if reference:
        tables.append(build_regret_table(reference, pilots))
    print(*map(format_markdown, tables), sep="\n\n")


if __name__ == "__main__":
    main()
