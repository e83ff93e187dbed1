"""The training loop of networks, on one core or on all the local accelerators."""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import groupby
from typing import Any

import jax
import numpy as np

from scaling.training import devices, embedding
from scaling.training.batches import TrainingRows
from scaling.training.compilation import SharedProgram
from scaling.training.job import Job, JobResult
from scaling.training.models.base import Network, TrainingSettings
from scaling.training.padding import pad_axis, round_length
from scaling.training.preprocessing.features import Examples, Features
from scaling.training.preprocessing.input_map import InputMap
from scaling.training.scoring import Scorer, collect_scores
from scaling.training.spec import TrainingSpec
from scaling.training.train_step import DeviceData, RunData, TrainState, TrainStep
from scaling.training.vmap_batching import BatchedLanes, SingleLane, choose_lane_count

MAX_LANE_COUNT = 128
"""The initial limit on an accelerator. It is halved whenever the device runs out of memory."""


@dataclass(frozen=True, eq=False)
class _PreparedJob:
    """A job with its rows shuffled and its inputs fitted."""

    job: Job
    step_count: int
    input_map: InputMap | None
    padding_count: int

    @property
    def input_width(self) -> int:
        return self.input_map.width if self.input_map else 0


@dataclass
class _ActiveJob:
    """A job that occupies a lane."""

    prepared: _PreparedJob
    input_map: InputMap | None
    """The copy on the device."""
    remaining_steps: int


class _Programs:
    """A network's module and compiled functions, for one `input_width`."""

    def __init__(self, network: Network, settings: TrainingSettings, input_width: int) -> None:
        self.module = network.build_module(input_width + network.embedding_width)
        step = TrainStep(network, self.module, settings)
        self.steps_per_call = step.steps_per_call
        self.init = SharedProgram(step.init)
        self.score = SharedProgram(step.score)
        self.take_steps = SharedProgram(step.take_steps, donate_argnums=1)
        # All lanes share the step count. If it differed, each step would select between the old
        # and the new state.
        batched = jax.vmap(step.take_steps, in_axes=(None, 0, 0, None))
        self.take_batched_steps = SharedProgram(batched, donate_argnums=1)


class NetworkTrainer:
    """Trains the network of `spec` on subsets of `examples`."""

    def __init__(self, spec: TrainingSpec, examples: Examples) -> None:
        self._settings = spec.training
        self._network = network = spec.model.build_network(examples, spec.artifacts)
        self._bags = None
        if isinstance(examples, Features) and network.uses_token_embeddings:
            self._bags = examples.bags
        data = self._build_device_data(examples)
        self._row_capacity = round_length(len(jax.tree.leaves(data.examples)[0]))
        self._get_data = cache(partial(jax.device_put, data))
        self._get_programs = cache(partial(_Programs, network, spec.training))
        self._scorer = Scorer(network.is_light, spec.training.batch_size, self._bags)
        self._has_accelerator = devices.has_accelerator()
        # On one core, `vmap` gains nothing.
        self._max_lane_count = MAX_LANE_COUNT if self._has_accelerator else 1

    def train(self, jobs: Sequence[Job]) -> list[JobResult]:
        """Assign `jobs` to the devices round-robin, longest first, with one thread per device."""
        local_devices = jax.local_devices()[: len(jobs)]
        results: dict[_PreparedJob, JobResult] = {}
        is_cancelled = threading.Event()

        def drive_device(index: int) -> None:
            assigned = by_length[index :: len(local_devices)]
            results.update(self._train_on_device(local_devices[index], assigned, is_cancelled))

        with ThreadPoolExecutor() as threads:
            map_jobs = threads.map if self._has_accelerator else map
            prepared_jobs = list(map_jobs(self._prepare_job, jobs))
            by_length = sorted(prepared_jobs, key=lambda job: (job.input_width, -job.step_count))
            try:
                other_devices = threads.map(drive_device, range(1, len(local_devices)))
                drive_device(0)  # In the caller's thread, where Ctrl-C can interrupt it.
                list(other_devices)
            finally:
                is_cancelled.set()
        return [results[prepared] for prepared in prepared_jobs]

    def _build_device_data(self, examples: Examples) -> DeviceData:
        """Return the arrays that all runs share, still on the host."""
        if self._network.preprocessor is None:
            return DeviceData(np.asarray(examples), None, self._network.pretrained)
        columns = self._network.preprocessor.columns
        if not columns.vectors:
            row_capacity = round_length(len(columns.values))
            columns = jax.tree.map(lambda array: pad_axis(array, row_capacity), columns)
        return DeviceData(columns, self._bags and embedding.pad_bags(self._bags), None)

    def _prepare_job(self, job: Job) -> _PreparedJob:
        order = np.random.default_rng(job.seed).permutation(len(job.rows))
        weights = None if job.weights is None else job.weights[order]
        job = replace(job, rows=job.rows[order], labels=job.labels[order], weights=weights)
        step_count = self._settings.count_steps(len(job.rows))
        if self._network.preprocessor is None:
            return _PreparedJob(job, step_count, None, 0)
        input_map = self._network.preprocessor.fit(job.rows, job.labels)
        padded_map = input_map.pad(self._network.width_multiple)
        return _PreparedJob(job, step_count, padded_map, padded_map.width - input_map.width)

    def _train_on_device(
        self, device: Any, jobs: Sequence[_PreparedJob], is_cancelled: threading.Event
    ) -> dict[_PreparedJob, JobResult]:
        """Train `jobs`, which are sorted by input width, with as many lanes as fit in memory."""
        results: dict[_PreparedJob, JobResult] = {}
        for _, group in groupby(jobs, key=lambda job: job.input_width):
            equal_width_jobs = list(group)
            step_counts = [job.step_count for job in equal_width_jobs]
            while True:
                lane_count = choose_lane_count(step_counts, self._max_lane_count)
                try:
                    with jax.default_device(device):
                        results |= self._train_and_score(
                            device, equal_width_jobs, lane_count, is_cancelled
                        )
                    break
                except Exception as error:
                    if lane_count == 1 or not devices.is_out_of_memory(error):
                        raise
                    self._max_lane_count = lane_count // 2
        return results

    def _train_and_score(
        self,
        device: Any,
        jobs: Sequence[_PreparedJob],
        lane_count: int,
        is_cancelled: threading.Event,
    ) -> dict[_PreparedJob, JobResult]:
        """Train and score `jobs` of one input width. Scores are awaited only at the end."""
        programs = self._get_programs(jobs[0].input_width)
        pending_scores = {}
        for active, state in self._run_lanes(device, programs, jobs, lane_count, is_cancelled):
            score_batch = partial(programs.score, self._get_data(device), state, active.input_map)
            pending_scores[active.prepared] = [
                self._scorer.dispatch(score_batch, state.embedding_table, rows)
                for rows in active.prepared.job.scored_rows
            ]
        results = {}
        for prepared, batches in pending_scores.items():
            row_counts = map(len, prepared.job.scored_rows)
            results[prepared] = JobResult(
                tuple(map(collect_scores, batches, row_counts, strict=True)),
                threshold=0.0,
                step_count=prepared.step_count,
                device=device.device_kind,
                parameter_count=self._count_parameters(programs, prepared),
            )
        return results

    def _run_lanes(
        self,
        device: Any,
        programs: _Programs,
        jobs: Sequence[_PreparedJob],
        lane_count: int,
        is_cancelled: threading.Event,
    ) -> Iterator[tuple[_ActiveJob, TrainState]]:
        """Yield each of `jobs` with its final state. A lane with no job left keeps stepping."""
        data = self._get_data(device)
        lanes = BatchedLanes(lane_count) if lane_count > 1 else SingleLane()
        take_steps = programs.take_batched_steps if lane_count > 1 else programs.take_steps
        # A job that repeats rows may have more of them than the table.
        row_capacity = max(self._row_capacity, *(round_length(len(each.job.rows)) for each in jobs))
        waiting = deque(jobs)
        active_by_lane: dict[int, _ActiveJob] = {}
        while (waiting or active_by_lane) and not is_cancelled.is_set():
            for lane in range(lane_count):
                if waiting and lane not in active_by_lane:
                    prepared = waiting.popleft()
                    state, run = self._start_run(device, programs, prepared, row_capacity)
                    lanes.assign(lane, state, run)
                    active_by_lane[lane] = _ActiveJob(prepared, run.input_map, prepared.step_count)
            remaining_steps = (active.remaining_steps for active in active_by_lane.values())
            step_count = min(programs.steps_per_call, *remaining_steps)
            lanes.state = take_steps(data, lanes.state, lanes.run, np.uint32(step_count))
            for lane, active in list(active_by_lane.items()):
                active.remaining_steps -= step_count
                if not active.remaining_steps:
                    yield active_by_lane.pop(lane), lanes.get_state(lane)

    def _start_run(
        self, device: Any, programs: _Programs, prepared: _PreparedJob, row_capacity: int
    ) -> tuple[TrainState, RunData]:
        """Return the initial state and the constants of a run, committed to `device`."""
        data = self._get_data(device)
        job = prepared.job
        training_rows = TrainingRows.from_job(job, row_capacity)
        seed = np.uint32(job.seed)
        run = RunData(seed, np.int32(prepared.step_count), training_rows, prepared.input_map)
        variables = programs.module.init(job.seed, prepared.padding_count, data.pretrained)
        # A program is compiled again for arguments that are not committed to the device.
        state, run = jax.device_put((programs.init(data, seed, *variables), run), device)
        return state, run

    def _count_parameters(self, programs: _Programs, prepared: _PreparedJob) -> int:
        """Count the module's parameters, and those of the tokens in the job's training rows."""
        parameter_count = programs.module.count_parameters(prepared.padding_count)
        if self._bags is not None:
            token_count = np.count_nonzero(np.bincount(self._bags.take(prepared.job.rows).tokens))
            parameter_count += int(token_count) * (1 + self._network.embedding_width)
        return parameter_count
