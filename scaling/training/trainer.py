"""Training as one pure function of a spec, its examples and a job."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from scaling.training.job import Job, JobFailure, JobResult, Trainer
from scaling.training.preprocessing.features import Examples
from scaling.training.spec import TrainingSpec
lazy from scaling.training.loop import NetworkTrainer


def build_trainer(spec: TrainingSpec, examples: Examples) -> Trainer:
    """Create the trainer of `spec`. Only a network's imports JAX."""
    if not spec.is_network:
        return spec.model.build_trainer(examples, spec.artifacts)
    return NetworkTrainer(spec, examples)


def train_jobs(trainer: Trainer, jobs: Sequence[Job]) -> list[JobResult | JobFailure]:
    """Return a result for each of `jobs`, or a failure if its scores are invalid."""
    start = time.perf_counter()
    results = trainer.train(jobs)
    seconds = (time.perf_counter() - start) / len(jobs)
    return [_find_failure(result) or replace(result, seconds=seconds) for result in results]


def _find_failure(result: JobResult) -> JobFailure | None:
    scores = np.concatenate(result.scores)
    if result.step_count is not None and not np.isfinite(scores).all():
        return JobFailure("it diverged: some scores are not finite. Lower the learning rate")
    # An estimator may return an infinite score on purpose.
    return JobFailure("some of its scores are NaN") if np.isnan(scores).any() else None
