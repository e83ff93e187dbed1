"""The interface between a study and every kind of model: jobs go in and scores come out."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from scaling.core.errors import ModelError
from scaling.core.types import BoolArray, IndexArray

cancellation_check: ContextVar[Callable[[], bool]] = ContextVar(
    "cancellation_check", default=lambda: False
)
"""Returns whether the driver has abandoned the current job. Set on Dask workers."""


class JobError(ModelError):
    """One job failed, and the others continue. The message is a `JobFailure.reason`."""


class FatalJobError(ModelError):
    """No job can succeed, so the study stops."""


@dataclass(frozen=True)
class Job:
    """One model to train and the rows that it must score.

    Attributes:
        seed: The seed of all randomness in training.
        rows: Indices of the training rows in the examples, with shape [row_count].
        labels: The training labels, with shape [row_count]. True is positive.
        weights: Sample weights with shape [row_count], or None for equal weights.
        scored_rows: Sets of row indices to score. Their labels are not part of the job.
        log_path: Where a command's output is kept, as an absolute path. None keeps no log.
    """

    seed: int
    rows: IndexArray
    labels: BoolArray
    weights: NDArray[np.float32] | None
    scored_rows: tuple[IndexArray, ...]
    log_path: Path | None = None


@dataclass(frozen=True)
class JobResult:
    """The scores of a trained model, with metadata about its training.

    Attributes:
        scores: One array for each entry of `Job.scored_rows`. Higher is more positive.
        threshold: The lowest score that the model itself classifies as positive.
        step_count: The number of optimiser steps, or None if the model is not a network.
        device: The kind of device that trained the model.
        seconds: The wall time of training and scoring.
        parameter_count: The model's size, or None if it has no standard measure.
    """

    scores: tuple[NDArray[np.floating], ...]
    threshold: float
    step_count: int | None
    device: str
    seconds: float = 0.0
    parameter_count: int | None = None


@dataclass(frozen=True)
class JobFailure:
    """A job that produced no usable scores. `reason` is a clause for an error message."""

    reason: str


class Trainer(Protocol):
    """Trains one `TrainingSpec` on subsets of one set of examples."""

    def train(self, jobs: Sequence[Job]) -> list[JobResult]:
        """Return a result for each of `jobs`, in the same order."""
