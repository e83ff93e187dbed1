"""Train jobs that belong to no grid, and return their scores instead of storing them."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, contextmanager
from itertools import batched, count
from pathlib import Path

import pandas as pd

from scaling.core.errors import ModelError
from scaling.core.types import BoolArray
from scaling.selection.committee import FoldScores, TrainingRequest
from scaling.study.execution.context import build_worker_context
from scaling.study.execution.progress import ProgressDisplay, Task
from scaling.study.execution.resources import ComputeResources, WorkerBackend
from scaling.study.execution.worker import JobResults
from scaling.training.job import Job, JobFailure
from scaling.training.models.command import Command
from scaling.training.preprocessing.encodings import ColumnTypes
from scaling.training.spec import TrainingSpec

_SPEC_KEY = "model"
_HEALTH_CHECK_INTERVAL_SECONDS = 1.0
_MAX_ACCELERATOR_BATCH_SIZE = 16


class Executor:
    """Trains `spec` on `backend`, with the `labels` of the training rows. See `open_executor`."""

    def __init__(
        self, backend: WorkerBackend, spec: TrainingSpec, labels: BoolArray, log_directory: Path
    ) -> None:
        self._backend = backend
        self._spec = spec
        self._labels = labels
        self._log_paths = (log_directory / f"select-{number}.log" for number in count(1))

    def train(self, requests: Sequence[TrainingRequest]) -> list[FoldScores]:
        """Return the scores of each of `requests`. Raises ModelError at the first failure."""
        batches = self._group_jobs([self._create_job(request) for request in requests])
        futures = [self._backend.submit(_SPEC_KEY, batch) for batch in batches]
        pending = dict(zip(futures, map(self._describe_task, batches), strict=True))
        scores: dict[Future[JobResults], list[FoldScores]] = {future: [] for future in futures}
        with ProgressDisplay(list(pending.values()), self._backend.worker_count) as progress:
            while pending:
                finished, _ = wait(pending, _HEALTH_CHECK_INTERVAL_SECONDS, FIRST_COMPLETED)
                if not finished:
                    self._backend.check_health()
                for future in finished:
                    seconds = 0.0
                    for result in future.result():
                        if isinstance(result, JobFailure):
                            raise ModelError(
                                f"A model that scores the pool failed: {result.reason}"
                            )
                        scores[future].append(result.scores)
                        seconds += result.seconds
                    progress.record_completion(pending.pop(future), seconds)
        return [job_scores for future in futures for job_scores in scores[future]]

    def _create_job(self, request: TrainingRequest) -> Job:
        return Job(
            seed=request.seed,
            rows=request.training_rows,
            labels=self._labels[request.training_rows],
            weights=None,
            scored_rows=request.scored_rows,
            log_path=next(self._log_paths),
        )

    def _group_jobs(self, jobs: list[Job]) -> list[tuple[Job, ...]]:
        """Return consecutive batches: single jobs, unless accelerators train them together."""
        batch_size = 1
        if self._spec.is_network and (device_count := self._backend.count_accelerators()):
            batch_size = min(math.ceil(len(jobs) / device_count), _MAX_ACCELERATOR_BATCH_SIZE)
        return list(batched(jobs, batch_size, strict=False))

    def _describe_task(self, jobs: Sequence[Job]) -> Task:
        cost = sum(self._spec.estimate_cost(len(job.rows)) + len(job.rows) for job in jobs)
        return Task(_SPEC_KEY, len(jobs), cost)


@contextmanager
def open_executor(
    spec: TrainingSpec,
    table: pd.DataFrame,
    column_types: ColumnTypes,
    labels: BoolArray,
    training_sizes: Sequence[int],
    resources: ComputeResources,
    log_directory: Path,
) -> Iterator[Executor]:
    """Encode `table` once, and yield an executor whose row indices refer to it.

    Args:
        labels: The labels of the first rows of `table`. The later rows can only be scored.
        training_sizes: The approximate row count of each job, for the choice of device.
        log_directory: Where a training command's logs go, as an absolute path.
    """
    with resources:
        if isinstance(spec.model, Command):
            resources.limit_workers_to_gpus()
        context = build_worker_context({_SPEC_KEY: spec}, table, column_types)
        network_sizes = training_sizes if spec.is_network else ()
        network_seconds = [spec.estimate_cpu_seconds(size) for size in network_sizes]
        backend = resources.create_backend(context, len(training_sizes), network_seconds)
        with closing(backend):
            yield Executor(backend, spec, labels, log_directory)
