"""Runs pilot studies, trains the models that they forecast, and stores both in pilots.parquet.

    python -m tuning.make_pilots REFERENCE_DIRECTORY [--collection C] [--model M] [--task T]

A table is deduplicated and shuffled. The first 35%, up to 40,000 rows, are the test rows; the next
80,000 at most are the training rows; and a pilot is an eighth of those. The command resumes from
build/pilots, and replaces only the pilots that it runs.
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from distributed import Client
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression

import scaling
from scaling.core.types import ClassCounts
from scaling.study.config.sources import resolve_source
from scaling.study.design import build_design
from scaling.study.pipeline import train_study
from scaling.study.storage.store import StudyStore
from scaling.training.compilation import enable_compilation_cache
from tuning.records import METRICS, PILOTS_PATH, write_pilots

STUDIES_DIRECTORY = Path(__file__).parent.parent / "build" / "pilots"
MODELS = {
    "default": None,
    "boosting": "boosting",
    "LightGBM": LGBMClassifier(verbose=-1),
    "small LightGBM": LGBMClassifier(n_estimators=40, num_leaves=6, learning_rate=0.2, verbose=-1),
    "logistic": LogisticRegression(),
}
CORPUS_MODELS = ["default", "boosting", "logistic"]
TABLE_MODELS = ["default", "LightGBM", "small LightGBM", "logistic"]
MAX_TEST_ROWS = 40_000
MAX_TRAINING_ROWS = 80_000


@dataclass(frozen=True)
class Task:
    """`table` is deduplicated and shuffled, and has a 0/1 `label`."""

    name: str
    source: str
    table: pd.DataFrame
    models: list[str]
    settings: dict[str, Any]
    pilot_count: int = 1

    @property
    def test_rows(self) -> pd.DataFrame:
        return self.table[: min(int(0.35 * len(self.table)), MAX_TEST_ROWS)]

    @property
    def rows(self) -> pd.DataFrame:
        return self.table[len(self.test_rows) :][:MAX_TRAINING_ROWS]

    def get_pilot_rows(self, index: int) -> pd.DataFrame:
        row_count = len(self.rows) // 8
        return self.rows[index * row_count : (index + 1) * row_count].reset_index(drop=True)

    def run_study(
        self, model: str, study_name: str, rows: pd.DataFrame, **settings
    ) -> scaling.Study:
        settings |= self.settings | {"label": "label"}
        if MODELS[model] is not None:
            settings["model"] = MODELS[model]
        directory = STUDIES_DIRECTORY / self.name / model / study_name
        return scaling.Study(train_study(rows, directory, settings, scheduler=_get_client()))

    def count_usable_rows(self, rows: pd.DataFrame) -> ClassCounts:
        """Count `rows` by class, without those that are withheld as duplicates of test rows."""
        settings = {"label": "label", "validation": self.test_rows, "grid": {"cells": [[5, 5]]}}
        source = resolve_source(rows, settings | self.settings)
        design = build_design(source, StudyStore(STUDIES_DIRECTORY / "unused"), train=False)
        return design.split.compute_capacity(design.dataset.labels)

    def measure_cells(
        self, model: str, study_name: str, rows: pd.DataFrame, cells=None
    ) -> pd.DataFrame:
        """Return the test metrics of one run at each of `cells`, or by default on all `rows`."""
        grid = {
            "cells": [list(cell) for cell in cells or [self.count_usable_rows(rows)]],
            "seeds": 1,
        }
        study = self.run_study(model, study_name, rows, validation=self.test_rows, grid=grid)
        return study.get_run_metrics(METRICS).set_index(["n_pos", "n_neg"])[METRICS]


def list_corpus_tasks(reference: Path) -> Iterator[Task]:
    """Each task predicts one column of a table, with a random split and every other column kept."""
    for task in json.loads((reference / "corpus" / "tasks.json").read_text()):
        table = pd.read_parquet(reference / "corpus" / f"{task['source']}.parquet")
        table = table.dropna(subset=task["column"])
        target = table.pop(task["column"])
        rule = task["rule"]
        settings = {"split": "random", "keep": list(table)}
        table["label"] = target.isin(rule["values"]) if "values" in rule else target > rule["above"]
        yield Task(
            task["name"], task["source"], _shuffle_rows(table, seed=1), CORPUS_MODELS, settings
        )


def list_table_tasks(reference: Path) -> Iterator[Task]:
    for path in sorted(reference.glob("tasks/*.parquet")):
        table = _shuffle_rows(pd.read_parquet(path))
        yield Task(path.stem, path.stem, table, TABLE_MODELS, {}, pilot_count=2)


def list_practice_tasks(reference: Path) -> Iterator[Task]:
    covertype = pd.read_parquet(reference / "data" / "covertype.parquet")
    covertype = covertype.astype(dict.fromkeys(["wilderness_area", "soil_type"], "category"))
    # By default, the neighbouring map cells of the test rows would be withheld from the truth.
    settings = {"split": "random"}
    yield Task("covertype", "covertype", _shuffle_rows(covertype), TABLE_MODELS, settings)
    arxiv = pd.read_parquet(reference / "data" / "arxiv_cs_math.parquet")
    yield Task("arxiv", "arxiv", _shuffle_rows(arxiv), ["default"], {})
    towns = pd.read_parquet(Path(scaling.__file__).parent / "builtin" / "towns.parquet")
    yield Task(
        "towns", "towns", _shuffle_rows(towns.set_axis(["name", "label"], axis=1)), ["default"], {}
    )


COLLECTIONS = {
    "corpus": list_corpus_tasks,
    "tables": list_table_tasks,
    "practice": list_practice_tasks,
}


def record_pilots(task: Task, model: str) -> Iterator[pd.DataFrame]:
    """Yield each pilot's cells, in the layout that `records.Pilot` reads."""
    truth = task.measure_cells(model, "all", task.rows).iloc[0].add_prefix("truth ")
    for index in range(task.pilot_count):
        rows = task.get_pilot_rows(index)
        study = task.run_study(model, f"pilot {index}", rows)
        current = (
            task.measure_cells(model, f"pilot {index}, tested", rows).iloc[0].add_prefix("now ")
        )
        summary = {"task": task.name, "source": task.source, "model": model, "pilot": index}
        subsets = {
            "owned": study.manifest.owned,
            "val": study.effective_validation_counts,
            "all": ClassCounts.from_labels(task.rows["label"].to_numpy(bool)),
            "test": ClassCounts.from_labels(task.test_rows["label"].to_numpy(bool)),
        }
        for subset, counts in subsets.items():
            summary[f"{subset}_pos"], summary[f"{subset}_neg"] = counts
        curves = study.pooled_curves.groupby(["n_pos", "n_neg"])[["tpr", "tnr"]].agg(list)
        runs = study.runs.reindex(columns=["n_pos", "n_neg", "training_auc", "steps"])
        cells = curves.map(np.float32).join(runs.groupby(["n_pos", "n_neg"]).mean())
        yield cells.reset_index().assign(**summary, **truth, **current)


def _shuffle_rows(table: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    table = table.drop_duplicates(table.columns.drop("label")).sample(frac=1, random_state=seed)
    return table.astype({"label": int}).reset_index(drop=True)


@cache
def _get_client() -> Client:
    """Share one in-process worker, since a pilot trains faster than a process starts."""
    enable_compilation_cache()
    return Client(processes=False, n_workers=1, threads_per_worker=1, dashboard_address=None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("reference", type=Path, help="the directory with corpus/, tasks/ and data/")
    parser.add_argument("--collection", action="append", choices=COLLECTIONS, help="only these")
    parser.add_argument("--model", action="append", choices=MODELS, help="only these models")
    parser.add_argument("--task", action="append", help="only these tasks")
    arguments = parser.parse_args()
    for collection in arguments.collection or COLLECTIONS:
        for task in COLLECTIONS[collection](arguments.reference):
            if arguments.task and task.name not in arguments.task:
                continue
            for model in task.models:
                if arguments.model and model not in arguments.model:
                    continue
                recorded = pd.concat(record_pilots(task, model)).assign(collection=collection)
                stored = pd.read_parquet(PILOTS_PATH)
                is_replaced = (stored["task"] == task.name) & (stored["model"] == model)
                write_pilots(pd.concat([stored[~is_replaced], recorded]))


if __name__ == "__main__":
    main()
