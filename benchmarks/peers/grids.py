"""Whole grids as a careful user would train them with scikit-learn or eager PyTorch.

Each worker process has one thread and trains run after run, which uses two cores better than
two threads in one run do.
"""

import warnings
from functools import cache

import numpy as np
import pandas as pd

CATEGORICAL_COLUMNS = ["wilderness_area", "soil_type"]
VALIDATION_ROWS_PER_CLASS = 60_000


@cache
def load_covertype(path):
    """Return standardised inputs, labels, the validation rows and each class's training rows."""
    table = pd.read_parquet(path)
    labels = table.pop("label").to_numpy()
    numbers = table.drop(columns=CATEGORICAL_COLUMNS)
    blocks = [
        (numbers - numbers.mean()) / numbers.std(),
        pd.get_dummies(table[CATEGORICAL_COLUMNS].astype(str)),
    ]
    inputs = np.ascontiguousarray(pd.concat(blocks, axis=1).to_numpy(np.float32))
    class_rows = [np.random.default_rng(0).permutation(np.flatnonzero(labels == y)) for y in (1, 0)]
    validation_rows = np.concatenate([rows[:VALIDATION_ROWS_PER_CLASS] for rows in class_rows])
    pools = [rows[VALIDATION_ROWS_PER_CLASS:] for rows in class_rows]
    return inputs, labels, validation_rows, pools


def train_mlp_run(fit, path, run):
    """Return the validation AUC of `run`, a tuple (n_pos, n_neg, seed)."""
    from sklearn.metrics import roc_auc_score

    inputs, labels, validation_rows, pools = load_covertype(path)
    *counts, seed = run
    generator = np.random.default_rng(seed)
    rows = np.concatenate(
        [generator.permutation(pool)[:count] for pool, count in zip(pools, counts, strict=True)]
    )
    scores = fit(inputs[rows], labels[rows], inputs[validation_rows], seed)
    return roc_auc_score(labels[validation_rows], scores)


def fit_sklearn_mlp(inputs, labels, validation_inputs, seed):
    from sklearn.neural_network import MLPClassifier

    model = MLPClassifier(
        (96, 96),
        batch_size=128,
        max_iter=25,
        n_iter_no_change=25,
        learning_rate_init=0.003,
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore"):
        return model.fit(inputs, labels).predict_proba(validation_inputs)[:, 1]


def fit_torch_mlp(inputs, labels, validation_inputs, seed):
    import torch
    from peers import torch_networks

    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    network = torch_networks.build_mlp(inputs.shape[1])
    torch_networks.train_eagerly(network, torch.as_tensor(inputs), labels, 128, 25, 0.01)
    with torch.no_grad():
        return network(torch.as_tensor(validation_inputs)).numpy()


def hash_names(names):
    from sklearn.feature_extraction.text import HashingVectorizer

    hasher = HashingVectorizer(
        analyzer="char", ngram_range=(1, 4), alternate_sign=False, dtype=np.float32
    )
    return hasher.transform([f" {name} " for name in names])


def train_sgd_runs(matrix, epochs, rate, jobs):
    from sklearn.linear_model import SGDClassifier

    validation_inputs, scores = matrix[jobs[0].scored_rows[0]], []
    for job in jobs:
        model = SGDClassifier(
            "log_loss", alpha=1e-7, learning_rate="constant", eta0=rate, average=True,
            max_iter=epochs, tol=None, random_state=job.seed,
        )  # fmt: skip
        scores.append(model.fit(matrix[job.rows], job.labels).decision_function(validation_inputs))
    return scores
