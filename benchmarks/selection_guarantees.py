"""Check that a guaranteed threshold meets its rate on fresh rows after a selected batch.

    python -m benchmarks.selection_guarantees REFERENCE_DIRECTORY [--tasks 40]

On each corpus task, a study of `boosting` selects a batch that doubles its pilot, and trains again.
`scaling roc STUDY` then gives the share of rows to flag for 90% TPR at 95% confidence. As the
manual advises, that share is applied to a model that is retrained on all the labelled rows.
"""

import argparse
import json
import random
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from typer.testing import CliRunner

from benchmarks.markdown import format_markdown
from scaling.cli.main import app
from scaling.public_study import RunArguments, Study
from scaling.study.pipeline import train_study
from tuning.make_pilots import Task, list_corpus_tasks

METRIC = "TNR@90%TPR"
GUARANTEED_TPR = 0.9
SIGNIFICANCE_LEVEL = 0.05


def score_test_rows(task: Task, rows: pd.DataFrame, settings: dict, directory: Path):
    """Return the `label` and `score` of each test row, from a model trained on all `rows`."""
    cell = list(task.count_usable_rows(rows))
    settings = settings | {"validation": task.test_rows, "grid": {"cells": [cell], "seeds": 1}}
    return Study(train_study(rows, directory, settings, workers=1)).scores(*cell)


def check_task(task: Task, directory: Path) -> dict | None:
    """Return the TPR that the guarantee delivers, or None if the study gives no guarantee."""
    settings = task.settings | {"label": "label", "model": "boosting"}
    pilot = task.get_pilot_rows(0)
    pool = task.rows[len(pilot) :]
    study_directory = train_study(pilot, directory / "study", settings, workers=1)
    study = Study(study_directory, RunArguments(pilot, settings))
    batch = study.select_rows(pool.drop(columns="label"), len(pilot), METRIC, workers=1)
    labelled_rows = pd.concat([pilot, pool.iloc[batch["row"]]], ignore_index=True)
    train_study(labelled_rows, study_directory, settings, workers=1)

    arguments = ["roc", str(study_directory), "--metric", METRIC, "--json"]
    (metrics,) = json.loads(CliRunner().invoke(app, arguments).stdout).values()
    flagged_share = metrics[METRIC].get("guarantee", {}).get("flagged")
    if flagged_share is None:
        return None
    test = score_test_rows(task, labelled_rows, settings, directory / "retrained")
    is_flagged = test["score"] >= np.quantile(test["score"], 1 - flagged_share)
    detections = is_flagged[test["label"].astype(bool)]
    p_value = stats.binom.cdf(detections.sum(), len(detections), GUARANTEED_TPR)
    return {"task": task.name, "tpr": detections.mean(), "p_value": p_value}


def summarize_checks(checks: pd.DataFrame) -> pd.DataFrame:
    summary = {
        "Tasks with a guarantee": f"{len(checks)}",
        "Mean TPR on the test rows": f"{checks['tpr'].mean():.1%}",
        "Lowest": f"{checks['tpr'].min():.1%}",
        "At least 90%": f"{sum(checks['tpr'] >= GUARANTEED_TPR)}",
        "Significantly below 90%": f"{sum(checks['p_value'] < SIGNIFICANCE_LEVEL)}",
    }
    return pd.Series(summary).rename_axis("After a selected batch").to_frame("Measured")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("reference", type=Path, help="the directory that has corpus/")
    parser.add_argument("--tasks", type=int, default=40, help="how many, in a seeded random order")
    arguments = parser.parse_args()
    tasks = list(list_corpus_tasks(arguments.reference))
    random.Random(0).shuffle(tasks)
    checks = []
    for task in tasks[: arguments.tasks]:
        with tempfile.TemporaryDirectory() as directory:
            checks.append(check_task(task, Path(directory)))
    print(format_markdown(summarize_checks(pd.DataFrame(list(filter(None, checks))))))


if __name__ == "__main__":
    main()
