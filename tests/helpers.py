"""Small synthetic data, and functions that run a study without rendering its report."""

import subprocess
import sys
import time

import numpy as np
import pandas as pd

lazy from scaling.analysis.recorded_forecasts import record_append_forecasts
lazy from scaling.public_study import Study
lazy from scaling.study import pipeline
lazy from scaling.study.config.sources import resolve_source
lazy from scaling.study.design import build_design
lazy from scaling.study.external_runs import CollectOptions
lazy from scaling.study.storage.store import StudyStore

WAIT_TIMEOUT_SECONDS = 90


def make_blobs(row_count=3_000, positive_share=0.5, seed=0, column_count=6):
    """Return two Gaussian classes whose Bayes AUC is Φ(2/√2) = 0.921."""
    generator = np.random.default_rng(seed)
    labels = np.arange(row_count) < positive_share * row_count
    noise = generator.normal(size=(row_count, column_count))
    values = noise + labels[:, None] * 2 / np.sqrt(column_count)
    return pd.DataFrame(values.round(5)).add_prefix("x").assign(label=labels.astype(int))


def make_gaussian_scores(
    cells, seed_count=2, row_count=4_000, arm="baseline", separation_offset=0.0
):
    """Return a long table of scores whose class separation is a known function of the cell."""
    labels = np.arange(row_count) % 2
    shared_noise = np.random.default_rng(0).normal(size=row_count)
    runs = []
    for n_pos, n_neg in cells:
        for seed in range(seed_count):
            run_noise = np.random.default_rng([n_pos, n_neg, seed]).normal(size=row_count)
            separation = separation_offset + 3 / np.sqrt(1 + 8 * (1 / n_pos + 1 / n_neg) ** 0.5)
            scores = separation * (labels - 0.5) + 0.98 * shared_noise + 0.2 * run_noise
            key = {"n_pos": n_pos, "n_neg": n_neg, "seed": seed, "arm": arm}
            columns = {"row": range(row_count), "label": labels, "score": scores}
            runs.append(pd.DataFrame(key | columns))
    return pd.concat(runs, ignore_index=True)


def make_grid_cells(sizes, positive_shares=(0.2, 0.5, 0.8)):
    return [
        (round(size * share), size - round(size * share))
        for size in sizes
        for share in positive_shares
    ]


class MeanDifference:
    """An estimator that imports no library, so that a worker starts quickly."""

    def fit(self, inputs, labels, sample_weight=None):
        negative_mean, positive_mean = (inputs[labels == label].mean(axis=0) for label in (0, 1))
        self.direction = positive_mean - negative_mean
        self.midpoint = (negative_mean + positive_mean) / 2
        return self

    def decision_function(self, inputs):
        return (inputs - self.midpoint) @ self.direction


def design_study(subject, directory="no such study", **settings):
    source = resolve_source(subject, _add_default_label(subject, settings))
    return build_design(source, StudyStore(directory))


def train_study(subject, directory, workers=1, scheduler=None, **settings):
    callbacks = pipeline.StudyCallbacks(before_append=record_append_forecasts)
    settings = _add_default_label(subject, settings)
    directory = pipeline.train_study(
        subject, directory, settings, workers=workers, scheduler=scheduler, callbacks=callbacks
    )
    return Study(directory)


def collect_study(scores, directory, **options):
    return Study(pipeline.collect_study(scores, directory, CollectOptions(**options)))


def _add_default_label(subject, settings):
    return {"label": "label"} | settings if isinstance(subject, pd.DataFrame) else settings


def get_run_file_times(directory):
    """Return the modification time of each score file, by name."""
    return {path.name: path.stat().st_mtime_ns for path in directory.glob("runs/*.parquet")}


def build_command(*arguments):
    return [sys.executable, "-m", "scaling", *map(str, arguments)]


def run_cli(*arguments, **options):
    return subprocess.run(build_command(*arguments), capture_output=True, text=True, **options)


def wait_until(condition):
    deadline = time.monotonic() + WAIT_TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
