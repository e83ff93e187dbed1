"""A study's fits as a user would script them, each timed as a whole command.

    python benchmarks/peers/scripts.py (learning_curve | lightgbm) TABLE FITS CORE_COUNT

FITS is a pickled list of (training rows, validation rows, epochs). Each prints its mean AUC.
"""

import pickle
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd


def run_learning_curve(table, labels, fits, core_count):
    """`learning_curve` cannot vary the class ratio, so each fit is given as a split."""
    from sklearn import model_selection
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    epochs = {len(rows): count for rows, _, count in fits}

    class FixedEpochMlp(MLPClassifier):
        def fit(self, inputs, labels):
            self.max_iter = self.n_iter_no_change = epochs[len(labels)]
            with warnings.catch_warnings(action="ignore"):
                return super().fit(inputs, labels)

    columns = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False, dtype=np.float32),
    )
    model = make_pipeline(columns, FixedEpochMlp((96, 96), batch_size=128, random_state=0))
    splits = [fit[:2] for fit in fits]
    return model_selection.learning_curve(
        model, table, labels, train_sizes=[1.0], cv=splits, scoring="roc_auc", n_jobs=core_count
    )[2]


def run_lightgbm(table, labels, fits, core_count):
    with ProcessPoolExecutor(
        core_count, initializer=_initialize_worker, initargs=[table, labels]
    ) as pool:
        return list(pool.map(_train_lightgbm, fits))


_worker_data = {}


def _initialize_worker(table, labels):
    is_categorical = [dtype.kind not in "fiu" for dtype in table.dtypes]
    columns = [
        pd.factorize(table[c])[0] if code else table[c]
        for c, code in zip(table, is_categorical, strict=True)
    ]
    inputs = np.column_stack(columns).astype(np.float32)
    _worker_data.update(
        inputs=inputs, labels=labels, categorical_columns=np.flatnonzero(is_categorical).tolist()
    )


def _train_lightgbm(fit):
    from lightgbm import LGBMClassifier
    from sklearn.metrics import roc_auc_score

    (rows, validation_rows, _), inputs, labels = fit, _worker_data["inputs"], _worker_data["labels"]
    model = LGBMClassifier(n_jobs=1, verbosity=-1)
    model.fit(inputs[rows], labels[rows], categorical_feature=_worker_data["categorical_columns"])
    return roc_auc_score(
        labels[validation_rows], model.predict(inputs[validation_rows], raw_score=True)
    )


if __name__ == "__main__":
    name, path, fits_path, core_count = sys.argv[1:]
    table = pd.read_csv(path) if path.endswith(".csv") else pd.read_parquet(path)
    labels, fits = table.pop("label").to_numpy(), pickle.loads(Path(fits_path).read_bytes())
    script = {"learning_curve": run_learning_curve, "lightgbm": run_lightgbm}[name]
    print(f"{np.mean(script(table, labels, fits, int(core_count))):.4f}")
