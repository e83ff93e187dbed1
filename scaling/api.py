"""The top-level functions of the Python interface, which the command line also calls."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from scaling.analysis.recorded_forecasts import record_append_forecasts
from scaling.core.console_logging import log_to_stderr
from scaling.io.tables import TableSource
from scaling.public_study import RunArguments, Study
from scaling.report.text.setup import describe_setup
from scaling.report.writer import StudyReport
from scaling.study import pipeline
from scaling.study.config.arms import BASELINE
from scaling.study.external_runs import CollectOptions
from scaling.study.storage.manifest import Manifest

logger = logging.getLogger(__name__)


class FailedRunsWarning(UserWarning):
    """Some of a study's runs diverged or raised an exception. `Study.failures` lists them."""


def _log_setup(manifest: Manifest) -> None:
    for sentence in describe_setup(manifest):
        logger.info(sentence)


STUDY_CALLBACKS = pipeline.StudyCallbacks(
    on_start=_log_setup, before_append=record_append_forecasts
)


def run(
    experiment: Any,
    out: str | Path | None = None,
    *,
    workers: int | None = None,
    scheduler: Any = None,
    **settings: Any,
) -> Study:
    """Train the runs that a study lacks, fit its laws and write its report.

    Args:
        experiment: "towns", an experiment file, a data file, a DataFrame or an array.
        out: The study directory. The default is NAME-study.
        workers: The number of worker processes. The default is one per core.
        scheduler: A Dask scheduler address or `Client` to train on.
        **settings: Overrides of the experiment: any key of its [data] section, such as `label`,
            or a whole section, such as `grid={"seeds": 5}`. `model` may also be an estimator, an
            NNX module class or a list of models to compare. `data` replaces the experiment's data.
            `command` trains with a program instead, such as "python train.py {train} {validation}
            {output} {seed}", and `timeout` limits each of its jobs, in seconds.

    Warns:
        FailedRunsWarning: Some runs failed.
    """
    with log_to_stderr():
        directory = pipeline.train_study(
            experiment,
            out,
            settings,
            workers=workers,
            scheduler=scheduler,
            callbacks=STUDY_CALLBACKS,
        )
        study = _open_and_write_report(directory, RunArguments(experiment, settings))
    if study.failures:
        name, reason = next(iter(study.failures.items()))
        message = f"{len(study.failures)} runs failed, the first ({name}) because {reason}."
        warnings.warn(message, FailedRunsWarning, stacklevel=2)
    return study


@log_to_stderr()
def export(
    experiment: Any, out: str | Path | None = None, *, folds: bool | None = None, **settings: Any
) -> Path:
    """Write each run's row indices for another training system, and return their directory.

    `folds` asks for cross-validation in place of a holdout, and by default stays as last given.
    The other arguments are those of `run`.
    """
    return pipeline.export_study(experiment, out, settings, folds=folds, callbacks=STUDY_CALLBACKS)


@log_to_stderr()
def collect(
    scores: TableSource | Sequence[TableSource],
    out: str | Path,
    *,
    arm: str = BASELINE,
    positive: object = None,
    prevalence: float | None = None,
    threshold: float | None = None,
    metrics: Sequence[str] = (),
) -> Study:
    """Create or extend a study from runs that were trained elsewhere, and write its report.

    Args:
        scores: A table, several, or a directory of them, with the columns `n_pos`, `n_neg`, `seed`,
            `row`, `label`, `score` and optionally `arm`.
        out: The study directory.
        arm: The arm of runs that have no `arm` column.
        positive: The positive class, if the labels are names.
        prevalence: The positive share in deployment, on which AP depends.
        threshold: The model's default threshold.
        metrics: The target metrics.
    """
    options = CollectOptions(arm, positive, prevalence, threshold, metrics)
    return _open_and_write_report(pipeline.collect_study(scores, out, options))


@log_to_stderr()
def rebuild(directory: str | Path) -> Study:
    """Update the tables, laws, figures and report of the study in `directory` from its runs."""
    return _open_and_write_report(pipeline.refresh_tables(directory))


@log_to_stderr()
def relabel(
    data: Any,
    *,
    strategy: str = "disagreement",
    share: float = 0.1,
    in_sample: bool = False,
    workers: int | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Return the rows whose labels are most likely wrong, the likeliest first.

    Args:
        data: As `experiment` of `run`.
        strategy: "disagreement", "confusion" or "random".
        share: The fraction of the rows to return.
        in_sample: Score each row with a model that trained on it, instead of out of fold.
        workers: The number of worker processes.
        **settings: As for `run`.
    """
    return pipeline.rank_for_relabelling(
        data, settings, strategy=strategy, share=share, in_sample=in_sample, workers=workers
    )


def open_report(study: Study) -> StudyReport:
    """Return the report of `study`, which analyses the study only if its files are stale."""
    return StudyReport(study, lambda: study.findings)


def _open_and_write_report(directory: Path, run_arguments: RunArguments | None = None) -> Study:
    study = Study(directory, run_arguments)
    open_report(study).write()
    return study
