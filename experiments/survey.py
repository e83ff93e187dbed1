"""Train four model families on fourteen sources, at seven positive shares of one total size.

The studies are written to build/, and two tables of their measurements to results/survey/.
"""

from importlib.resources import files

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from shares import list_operating_points

from scaling import Study
from scaling.study.pipeline import train_study

TASKS = (
    "adult", "aloi", "bank_campaign", "celeba_bald", "chess_endgame", "connect4", "electricity",
    "fars", "friedman", "piecewise", "sleep",
)  # fmt: skip
SOURCES = (*TASKS, "covertype", "arxiv", "towns")
FAMILIES = {
    "linear": {"kind": "linear"},
    "boosting": {"kind": "boosting"},
    "neighbours": {"kind": "sklearn.neighbors.KNeighborsClassifier", "n_neighbors": 50},
    "tabular": {"kind": "tabular"},
}
REWEIGHTED = {f"{family}, reweighted": FAMILIES[family] for family in ("linear", "boosting")}
"""Controls with balanced class weights, in which a share changes only the class counts."""
POSITIVE_SHARES = expit(np.arange(-3, 4))
PERCENT_LEVELS = (90, 97, 99)
METRICS = list_operating_points(PERCENT_LEVELS)
MAX_TRAINING_SIZE = 3_000
MAX_VALIDATION_CLASS_COUNT = 4_000
SEED_COUNT = 6
MIN_TAIL_COUNT = 25
"""A metric is skipped if fewer validation rows lie beyond its fixed rate."""


def read_source(source, data_directory):
    """Return the rows of `source`, shuffled and without duplicate inputs, labelled in `label`."""
    if source == "towns":
        table = pd.read_parquet(files("scaling") / "builtin/towns.parquet")
        table = table.rename(columns={"in_europe": "label"})
    elif source == "arxiv":
        table = pd.read_parquet(data_directory / "arxiv_cs_math.parquet")
    elif source == "covertype":
        table = pd.read_parquet(data_directory / "covertype.parquet")
        table = table.astype({"wilderness_area": "category", "soil_type": "category"})
    else:
        table = pd.read_parquet(data_directory.parent / "tasks" / f"{source}.parquet")
    table = table.drop_duplicates(table.columns.drop("label")).sample(frac=1, random_state=0)
    return table.astype({"label": int})


def train_source(source, data_directory, output_directory, worker_count):
    """Train an arm for each family. A source with few positives gets smaller sets."""
    table = read_source(source, data_directory).groupby("label").head(20_000)
    positive_count = int(table["label"].sum())
    validation_count = min(MAX_VALIDATION_CLASS_COUNT, positive_count // 2)
    size = min(MAX_TRAINING_SIZE, (positive_count - validation_count) // 8 * 8)
    (_, baseline_model), *other_families = FAMILIES.items()
    arms = {family: {"model": model} for family, model in other_families}
    arms |= {name: {"model": model, "weights": "balanced"} for name, model in REWEIGHTED.items()}
    settings = {
        "label": "label",
        "split": "random",
        "validation": {"positive": validation_count, "negative": MAX_VALIDATION_CLASS_COUNT},
        "metrics": METRICS,
        "model": baseline_model,
        "arms": arms,
        "grid": {
            "sizes": [size],
            "positive_shares": POSITIVE_SHARES.tolist(),
            "cells": [[size // 8, size // 8]],
            "seeds": SEED_COUNT,
        },
    }
    return Study(train_study(table, output_directory / source, settings, workers=worker_count))


def measure_predictors(study, arm, class_count):
    """Return the candidate predictors of the damping, from the balanced runs of `arm`."""
    runs = study.features.assign(training_auc=study.runs["training_auc"]).query("arm == @arm")

    def compute_errors(count):
        is_in_cell = (runs["n_pos"] == count) & (runs["n_neg"] == count)
        return 1 - runs.loc[is_in_cell, ["AUC", "training_auc"]].mean()

    errors = compute_errors(class_count)
    quarter_size_errors = compute_errors(class_count // 4)
    ranks = [
        study.scores(class_count, class_count, seed, arm)["score"].rank()
        for seed in range(SEED_COUNT)
    ]
    rank_correlations = np.corrcoef(ranks)[np.triu_indices(SEED_COUNT, 1)]
    return {
        "gap": 1 - errors["training_auc"] / errors["AUC"],
        "logit_auc": -logit(errors["AUC"]),
        "exponent": np.log(quarter_size_errors["AUC"] / errors["AUC"]) / np.log(4),
        "instability": np.log(1 - rank_correlations.mean()),
    }


def measure_slopes(study, arm, class_count, metrics):
    """Return the geometric mean over seeds of the balanced runs' ROC slope at each metric."""
    curves = [study.curve(class_count, class_count, seed, arm) for seed in range(SEED_COUNT)]
    return {
        name: np.exp(np.log([curve.slope(name) for curve in curves]).mean()) for name in metrics
    }


def list_resolved_metrics(study):
    """Return those of METRICS that have at least MIN_TAIL_COUNT validation rows in their tail."""
    n_pos, n_neg = study.manifest.validation_counts
    tail_counts = [
        *(n_neg * (100 - level) / 100 for level in reversed(PERCENT_LEVELS)),
        np.inf,
        *(n_pos * (100 - level) / 100 for level in PERCENT_LEVELS),
    ]
    return [
        name for name, count in zip(METRICS, tail_counts, strict=True) if count >= MIN_TAIL_COUNT
    ]


def run_survey(data_directory, studies_directory, output_directory, worker_count):
    """Write `runs.csv`, with a row a run, and `balanced.csv`, with a row a source and family."""
    run_tables = []
    models = []
    for source in SOURCES:
        study = train_source(source, data_directory, studies_directory, worker_count)
        sizes = study.features["n_pos"] + study.features["n_neg"]
        class_count = int(sizes.max()) // 2
        metrics = list_resolved_metrics(study)
        for family, arm in zip([*FAMILIES, *REWEIGHTED], study.arms, strict=True):
            model = {"source": source, "family": family}
            runs = study.features[(study.features["arm"] == arm) & (sizes == sizes.max())]
            run_tables.append(runs[["n_pos", "n_neg", "seed", *metrics]].assign(**model))
            predictors = measure_predictors(study, arm, class_count)
            models.append(model | predictors | measure_slopes(study, arm, class_count, metrics))
    output_directory.mkdir(exist_ok=True)
    runs = pd.concat(run_tables)[["source", "family", "n_pos", "n_neg", "seed", *METRICS]]
    runs.round(4).to_csv(output_directory / "runs.csv", index=False)
    pd.DataFrame(models).to_csv(output_directory / "balanced.csv", index=False, float_format="%.4g")
