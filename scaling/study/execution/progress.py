"""Training progress on standard error: a bar in a terminal, or else a periodic line."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from statistics import median
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

_LINE_INTERVAL_SECONDS = 15
_MIN_TIMED_TASKS = 3
_MAX_TIMED_TASKS = 9


@dataclass(frozen=True)
class Task:
    """A batch of runs that is submitted to one worker. `cost` is proportional to its duration."""

    spec_hash: str
    run_count: int
    cost: float


class EtaEstimator:
    """Estimates the remaining time from the seconds per cost of each spec's latest tasks.

    Each spec has its own rate, since models differ in speed a thousandfold. A worker's first task
    of a spec includes imports and compilation, and is ignored.
    """

    def __init__(self, tasks: Sequence[Task], worker_count: int) -> None:
        self._remaining = Counter(tasks)
        self._worker_count = worker_count
        self._rates: dict[str, list[float]] = defaultdict(list)

    def record_completion(self, task: Task, seconds: float) -> None:
        """Mark `task` as finished. `seconds` is 0 if it failed."""
        self._remaining -= Counter([task])
        if seconds:
            self._rates[task.spec_hash].append(seconds / task.cost)

    def estimate_remaining_seconds(self) -> float | None:
        """Return the estimate, or None while a remaining spec has too few timed tasks."""
        rates = {}
        for spec_hash in {task.spec_hash for task in self._remaining}:
            warm_rates = self._rates[spec_hash][self._worker_count :]
            if len(warm_rates) < _MIN_TIMED_TASKS:
                return None
            rates[spec_hash] = median(warm_rates[-_MAX_TIMED_TASKS:])
        durations = {task: task.cost * rates[task.spec_hash] for task in self._remaining}
        total_seconds = sum(count * durations[task] for task, count in self._remaining.items())
        # On average, each of the other workers is halfway through a task.
        running_tasks = islice(self._remaining.elements(), self._worker_count - 1)
        elapsed_seconds = sum(durations[task] for task in running_tasks) / 2
        parallelism = max(1, min(self._worker_count, self._remaining.total()))
        return (total_seconds - elapsed_seconds) / parallelism


class ProgressDisplay:
    """A context manager that shows how many runs of `tasks` are trained, and the time left."""

    def __init__(self, tasks: Sequence[Task], worker_count: int) -> None:
        self._eta = EtaEstimator(tasks, worker_count)
        self._run_count = sum(task.run_count for task in tasks)
        self._finished_count = 0
        self._start_time = time.monotonic()
        self._last_line_time = self._start_time
        self._console = Console(stderr=True, highlight=False, markup=False)
        self._bar = Progress(
            BarColumn(),
            TextColumn("{task.description}"),
            console=self._console,
            disable=not self._console.is_terminal,
        )
        total_cost = sum(task.cost for task in tasks)
        self._bar_id = self._bar.add_task(f"0 of {self._run_count} trained", total=total_cost)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.live.stop()

    def record_completion(self, task: Task, seconds: float) -> None:
        """Advance by `task`, which took `seconds` on its worker."""
        self._eta.record_completion(task, seconds)
        self._finished_count += task.run_count
        now = time.monotonic()
        is_complete = self._finished_count == self._run_count
        status = f"{self._finished_count} of {self._run_count} trained"
        if is_complete:
            status += f" in {timedelta(seconds=round(now - self._start_time))}"
        elif remaining_seconds := self._eta.estimate_remaining_seconds():
            status += f", about {timedelta(seconds=max(1, round(remaining_seconds)))} left"
        self._bar.update(self._bar_id, advance=task.cost, description=status)
        is_line_due = is_complete or now - self._last_line_time > _LINE_INTERVAL_SECONDS
        if is_line_due and not self._console.is_terminal:
            self._last_line_time = now
            self._console.print(status)
