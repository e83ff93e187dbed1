"""Train size × balance grids to tune on, and keep their features in tuning/grids.parquet.

    pip install --requirement tuning/requirements.txt
    python -m tuning.make_grids DATA_DIRECTORY

It resumes, and takes about 20 minutes on two cores.
"""

import argparse
from pathlib import Path

import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier

import scaling
from scaling.study.storage.derived_tables import STANDARD_METRICS
from tuning.tasks import generate_tasks

TUNING_DIRECTORY = Path(__file__).parent
STUDIES_DIRECTORY = TUNING_DIRECTORY.parent / "build" / "practice"
POSITIVE_SHARES = [0.1, 0.3, 0.5, 0.7, 0.9]
TEXT_MODELS = {"linear": {"kind": "linear"}, "mlp": {"kind": "mlp", "hidden": [32]}}
TABLE_MODELS = {
    "mlp": {"kind": "mlp"},
    "boosting": HistGradientBoostingClassifier(max_iter=80, early_stopping=False),
    "linear": {"kind": "linear"},
    "small mlp": {"kind": "mlp", "hidden": [32]},
    "small boosting": HistGradientBoostingClassifier(max_iter=25, learning_rate=0.25),
    "forest": ExtraTreesClassifier(24, min_samples_leaf=3),
}


def choose_models(table, task_index):
    """Each table gets the plain MLP, and two of the other models in rotation."""
    if {"text", "name"} & set(table):
        return TEXT_MODELS
    default, *others = TABLE_MODELS
    names = (
        default,
        others[2 * task_index % len(others)],
        others[(2 * task_index + 1) % len(others)],
    )
    return {name: TABLE_MODELS[name] for name in names}


def train_grid(table, model, directory):
    minority_count = table["label"].value_counts().min()
    validation_count = min(minority_count * 3 // 10, 30_000)
    largest = min(int(minority_count - 1.5 * validation_count), 64_000)
    sizes = [largest >> halvings for halvings in range(8)]
    grid = {"sizes": sizes[::-1], "positive_shares": POSITIVE_SHARES, "seeds": 3}
    settings = {
        "label": "label",
        "validation": int(2 * validation_count),
        "model": model,
        "grid": grid,
    }
    return scaling.run(table, directory, **settings).features


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the directory of the data files (docs/data.md)")
    grids = []
    for task_index, (source, task, table) in enumerate(generate_tasks(parser.parse_args().data)):
        for name, model in choose_models(table, task_index).items():
            grid = f"{task}, {name}"
            grids.append(
                train_grid(table, model, STUDIES_DIRECTORY / grid).assign(source=source, grid=grid)
            )
    columns = ["source", "grid", "n_pos", "n_neg", "seed", "val_pos", "val_neg", *STANDARD_METRICS]
    features = pd.concat(grids)[columns].drop(columns="AP").round(6)
    features.to_parquet(TUNING_DIRECTORY / "grids.parquet", index=False, compression="zstd")


if __name__ == "__main__":
    main()
