"""The default model for tables beside its peers, on a directory of tasks.

Usage: python benchmarks/models.py TASKS [auc | curves | codes] [--develop]

Each task is a Parquet file with a 0/1 `label`. Rows with repeated inputs are dropped and the rest
shuffled. The first 35%, up to 40,000, are the test rows, and the next 80,000 at most are all the
training rows. A pilot is an eighth of those, and two disjoint ones are averaged. `--develop` scores
on the last quarter of the training rows instead, for choices that must not see the test rows.
"""

import os

os.environ.update(PJRT_NPROC="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from scaling.data.column_types import infer_column_types
from scaling.training.examples import encode_examples
from scaling.training.job import Job
from scaling.training.resolve import resolve_training_spec
from scaling.training.trainer import build_trainer, train_jobs

MODELS = {
    "tabular": ("tabular", None),
    "LightGBM": ("boosting", None),
    "logistic": ("sklearn.linear_model.LogisticRegression", LogisticRegression(max_iter=300)),
    "mlp": ("mlp", None),
}


class Task:
    """A table split into test rows, training rows, and two disjoint pilots of the latter."""

    def __init__(self, table, develop):
        feature_names = [name for name in table if name != "label"]
        table = table.drop_duplicates(feature_names).sample(frac=1, random_state=0)
        test_count = min(int(0.35 * len(table)), 40_000)
        table = table.iloc[: test_count + 80_000]
        self.table = table[feature_names].reset_index(drop=True)
        self.labels = table["label"].to_numpy(bool)
        self.test_rows, self.training_rows = np.split(np.arange(len(table)), [test_count])
        self.pilots = np.array_split(self.training_rows, 8)[:2]
        if develop:
            boundary = len(self.training_rows) * 3 // 4
            self.training_rows, self.test_rows = np.split(self.training_rows, [boundary])

    def compute_aucs(self, model, samples):
        """Return the test AUC of `model` trained on each of `samples`, with different seeds."""
        kind, model_object = MODELS[model]
        column_types = infer_column_types(self.table)
        directories = {"base_directory": Path(), "module_directory": Path()}
        spec = resolve_training_spec(
            {"kind": kind}, {}, column_types, model_object=model_object, **directories
        )
        trainer = build_trainer(spec, encode_examples({"": spec}, self.table, column_types)[""])
        jobs = [
            Job(seed, rows, self.labels[rows], None, (self.test_rows,))
            for seed, rows in enumerate(samples)
        ]
        test_labels = self.labels[self.test_rows]
        return [
            roc_auc_score(test_labels, result.scores[0]) for result in train_jobs(trainer, jobs)
        ]


def load_tasks(arguments):
    for path in sorted(arguments.tasks.glob("*.parquet")):
        yield path.stem, Task(pd.read_parquet(path), arguments.develop)


def print_table(table):
    table = pd.DataFrame.from_dict(table, orient="index").sort_index(axis=1)
    table.loc["mean"] = table.mean()
    print(table.round(4).to_string())


def measure_auc(arguments):
    table = {}
    for name, task in load_tasks(arguments):
        table[name] = {}
        for model in arguments.models:
            *pilots, full_auc = task.compute_aucs(model, [*task.pilots, task.training_rows])
            table[name] |= {("pilot", model): np.mean(pilots), ("all", model): full_auc}
    print_table(table)


def measure_curves(arguments):
    """The default's mean AUC over four disjoint samples, as a pilot is halved repeatedly."""
    table = {}
    for name, task in load_tasks(arguments):
        halvings = range(5, -1, -1)
        quarters = np.array_split(task.training_rows, 4)
        samples = [rows[: len(task.pilots[0]) >> k] for k in halvings for rows in quarters]
        means = np.reshape(task.compute_aucs("tabular", samples), (-1, 4)).mean(axis=1)
        table[name] = {2.0**-k: mean for k, mean in zip(halvings, means, strict=True)}
    print_table(table)


def measure_codes(arguments):
    """Tables of 40,000 rows whose signal lies in a code, typed as a number, a category or text."""
    generator, table = np.random.default_rng(int(arguments.develop)), {}
    for count in (2_000, 8_000):
        for distribution, weights in {
            "even": np.ones(count),
            "Zipf": 1 / np.arange(1, count + 1),
        }.items():
            code_indices = generator.choice(count, 40_000, p=weights / weights.sum())
            numbers = generator.normal(size=(40_000, 4))
            logits = generator.normal(0, 1.5, count)[code_indices] + numbers[:, 0] / 2
            base = pd.DataFrame(numbers).add_prefix("x")
            base["label"] = logits + generator.logistic(size=40_000) > 0
            code = pd.Series(generator.choice(10**9, count, replace=False)[code_indices])
            for column_type, column in {"number": code, "text": "K" + code.astype(str)}.items():
                task = Task(base.assign(code=column), develop=False)
                table[f"{count:,} {distribution}, {column_type}"] = {
                    (size, model): value
                    for model in ("tabular", "LightGBM")
                    for size, value in zip(
                        ("pilot", "all"),
                        task.compute_aucs(model, [task.pilots[0], task.training_rows]),
                        strict=True,
                    )
                }
    print_table(table)


if __name__ == "__main__":
    measures = {"auc": measure_auc, "curves": measure_curves, "codes": measure_codes}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("measure", nargs="?", default="auc", choices=measures)
    parser.add_argument("--develop", action="store_true")
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=MODELS)
    parsed = parser.parse_args()
    measures[parsed.measure](parsed)
