"""Train the runs that a store lacks. Workers return scores, and only the driver writes."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing

import numpy as np
from numpy.typing import NDArray

from scaling.core.errors import ModelError
from scaling.core.types import IndexArray
from scaling.data.column_types import ColumnType
from scaling.data.dataset import Dataset
from scaling.data.splits import Split
from scaling.study.config.run_spec import RunSpec, ScoreTarget, TrainingSetBuilder
from scaling.study.execution.context import build_worker_context
from scaling.study.execution.early_stop import EarlyFailureCheck
from scaling.study.execution.jobs import Assignment
from scaling.study.execution.progress import ProgressDisplay, Task
from scaling.study.execution.resources import ComputeResources, WorkerBackend
from scaling.study.execution.scheduling import group_into_batches
from scaling.study.execution.worker import JobResults
from scaling.study.storage.store import StudyStore
from scaling.training.job import JobFailure
from scaling.training.models.base import TRAINING_LOOP_MODULE
from scaling.training.models.command import Command
from scaling.training.spec import TrainingSpec

_HEALTH_CHECK_INTERVAL_SECONDS = 1.0
# Queuing few batches bounds the driver's memory.
_MAX_PENDING_BATCHES_PER_WORKER = 2
# The cost of a training step on one example, relative to scoring it.
_TRAINING_COST_FACTOR = 3


class Runner:
    """Trains runs on `dataset` and saves their scores in `store`.

    Args:
        store: The study.
        dataset: The study's rows.
        splits: Every split that a run may refer to, the current one last.
        specs: The training specs by hash.
    """

    def __init__(
        self,
        store: StudyStore,
        dataset: Dataset,
        splits: list[Split],
        specs: Mapping[str, TrainingSpec],
    ) -> None:
        self.training_sets = TrainingSetBuilder(dataset, splits, self._load_margins)
        self._store = store
        self._dataset = dataset
        self._specs = specs
        self._missing_targets: dict[RunSpec, list[ScoreTarget]] = {}
        self._early_failure_check = EarlyFailureCheck([], specs)
        self._validation_row_count = len(splits[-1].get_validation_indices(0))

    def train(
        self, runs: Iterable[RunSpec], target: ScoreTarget, resources: ComputeResources
    ) -> int:
        """Store each run's scores of `target`, or its failure, unless the scores are stored.

        Returns:
            The number of runs that were trained, including selectors.
        """
        runs = list(dict.fromkeys(runs))
        self._missing_targets = {}
        for run in runs:
            self._add_if_missing(run, target)
        run_count = len(self._missing_targets)
        if not run_count:
            return 0
        specs = {run.spec_hash: self._specs[run.spec_hash] for run in self._missing_targets}
        has_networks = any(spec.is_network for spec in specs.values())
        with resources:
            if any(isinstance(spec.model, Command) for spec in specs.values()):
                resources.limit_workers_to_gpus()
            resources.prestart_workers(run_count, TRAINING_LOOP_MODULE if has_networks else None)
            encoded_rows = self._find_rows_to_encode(runs)
            example_indices = np.zeros(len(self._dataset.labels), np.intp)
            example_indices[encoded_rows] = np.arange(len(encoded_rows))
            dataset = self._dataset
            context = build_worker_context(specs, dataset.table, dataset.column_types, encoded_rows)
            network_seconds = [
                specs[run.spec_hash].estimate_cpu_seconds(run.cell.total)
                for run in self._missing_targets
                if run.spec_hash in context.network_specs
            ]
            with closing(resources.create_backend(context, run_count, network_seconds)) as backend:
                working_specs = {run.spec_hash for run in runs if run not in self._missing_targets}
                self._train_in_stages(backend, example_indices, working_specs)
        return run_count

    def _add_if_missing(self, run: RunSpec, target: ScoreTarget) -> None:
        """Schedule `target` of `run`, and its selectors, unless its scores are stored."""
        is_scheduled = target in self._missing_targets.get(run, [])
        if not is_scheduled and self._store.load_run(run.compute_key(target)) is None:
            self._missing_targets.setdefault(run, []).append(target)
            for selector in run.list_selectors():
                self._add_if_missing(selector, "sample")

    def _find_rows_to_encode(self, runs: list[RunSpec]) -> IndexArray:
        """Return all rows, or only those that `runs` use if texts or images make encoding slow."""
        row_count = len(self._dataset.labels)
        if not {ColumnType.TEXT, ColumnType.IMAGE} & set(self._dataset.column_types.values()):
            return np.arange(row_count)
        is_used = np.zeros(row_count, bool)
        for run in runs:
            is_used[self.training_sets.get_validation_rows(run)] = True
            is_used[self.training_sets.draw_rows(run)] = True
        return np.flatnonzero(is_used)

    def _train_in_stages(
        self, backend: WorkerBackend, example_indices: IndexArray, working_specs: set[str]
    ) -> None:
        """Train the independent runs, then those that need the scores of selectors.

        `working_specs` has the hashes of the specs that have a stored run.
        """
        independent_runs = [run for run in self._missing_targets if not run.list_selectors()]
        dependent_runs = [run for run in self._missing_targets if run.list_selectors()]
        accelerator_count = backend.count_accelerators()
        stages = [
            group_into_batches(runs, self._specs, self._estimate_cost, accelerator_count)
            for runs in (independent_runs, dependent_runs)
        ]
        # A run that failed before, while others of its spec succeeded, says nothing of the rest.
        probe_candidates = (
            run
            for batch in stages[0]
            for run in batch
            if run.spec_hash not in working_specs or not self._store.load_failure(run.compute_key())
        )
        self._early_failure_check = EarlyFailureCheck(probe_candidates, self._specs)
        tasks = [self._describe_task(batch) for stage in stages for batch in stage]
        with ProgressDisplay(tasks, accelerator_count or backend.worker_count) as progress:
            for stage in stages:
                for batch, seconds in self._train_batches(stage, backend, example_indices):
                    progress.record_completion(self._describe_task(batch), seconds)

    def _train_batches(
        self, batches: list[list[RunSpec]], backend: WorkerBackend, example_indices: IndexArray
    ) -> Iterator[tuple[list[RunSpec], float]]:
        """Yield each of `batches` once it is stored, with the seconds that its worker spent."""
        queue = batches[::-1]
        max_pending = _MAX_PENDING_BATCHES_PER_WORKER * backend.worker_count
        pending: dict[Future[JobResults], tuple[list[RunSpec], list[Assignment]]] = {}
        while queue or pending:
            can_submit = bool(queue) and len(pending) < max_pending
            if can_submit:
                batch = queue.pop()
                if assignments := self._create_assignments(batch):
                    jobs = [assignment.create_job(example_indices) for assignment in assignments]
                    pending[backend.submit(batch[0].spec_hash, jobs)] = batch, assignments
                else:
                    yield batch, 0.0
            timeout = 0 if can_submit else _HEALTH_CHECK_INTERVAL_SECONDS
            finished, _ = wait(pending, timeout, FIRST_COMPLETED)
            for future in finished:
                batch, assignments = pending.pop(future)
                yield batch, self._save_results(assignments, future.result())
            if not finished and not can_submit:
                backend.check_health()
                max_pending = _MAX_PENDING_BATCHES_PER_WORKER * backend.worker_count

    def _create_assignments(self, runs: list[RunSpec]) -> list[Assignment]:
        """Return an assignment for each of `runs`, or store a failure if its selector failed."""
        assignments = []
        for run in runs:
            keys = (selector.compute_key("sample") for selector in run.list_selectors())
            if reason := next(filter(None, map(self._store.load_failure, keys)), None):
                self._save_failure(run, f"the model that ranks its rows failed: {reason}")
            else:
                assignments.append(self._create_assignment(run))
        return assignments

    def _create_assignment(self, run: RunSpec) -> Assignment:
        log_name = f"pos{run.cell.n_pos}_neg{run.cell.n_neg}_seed{run.seed}_{run.compute_key()}.log"
        return Assignment(
            run,
            self.training_sets.build(run),
            self._missing_targets[run],
            self._specs[run.spec_hash].model.scores_training_rows,
            self._store.root_files.resolve_path(f"logs/{log_name}").absolute(),
        )

    def _save_results(self, assignments: list[Assignment], results: JobResults) -> float:
        """Store the scores or failure of each assignment, and return their total seconds."""
        seconds = 0.0
        for assignment, result in zip(assignments, results, strict=True):
            if isinstance(result, JobFailure):
                self._save_failure(assignment.run, result.reason)
                continue
            seconds += result.seconds
            for key, record in assignment.iter_records(result, self._dataset.labels):
                self._store.save_run(key, record)
        return seconds

    def _save_failure(self, run: RunSpec, reason: str) -> None:
        for target in self._missing_targets[run]:
            self._store.save_failure(run.compute_key(target), reason)
        self._early_failure_check.record_failure(run, reason)

    def _estimate_cost(self, run: RunSpec) -> float:
        """Return the cost of `run`, in units of scoring one example."""
        example_count = self._specs[run.spec_hash].estimate_cost(run.cell.total)
        return _TRAINING_COST_FACTOR * example_count + run.cell.total + self._validation_row_count

    def _describe_task(self, batch: list[RunSpec]) -> Task:
        return Task(batch[0].spec_hash, len(batch), sum(map(self._estimate_cost, batch)))

    def _load_margins(self, selector: RunSpec) -> NDArray[np.floating]:
        """Return the stored scores of `selector` minus its threshold."""
        key = selector.compute_key("sample")
        record = self._store.load_run(key)
        if record is None:
            reason = self._store.load_failure(key) or "its file is missing"
            raise ModelError(f"A model that ranks the rows failed: {reason}.")
        return record.scores.astype(np.float64) - record.provenance.threshold
