import heapq

import pytest

from scaling.study.execution.progress import EtaEstimator, Task

SECONDS_PER_COST = {"quick": 0.001, "slow": 0.05}
COMPILE_SECONDS = 20


def simulate_etas(tasks, workers):
    """Yield the estimated and actual time left after each task. Workers compile each spec once."""
    free, compiled, ends = [(0.0, worker) for worker in range(workers)], set(), []
    for task in tasks:
        now, worker = heapq.heappop(free)
        seconds = task.cost * SECONDS_PER_COST[task.spec_hash]
        seconds += COMPILE_SECONDS * ((worker, task.spec_hash) not in compiled)
        compiled.add((worker, task.spec_hash))
        heapq.heappush(free, (now + seconds, worker))
        ends.append((now + seconds, seconds, task))
    ends.sort(key=lambda end: end[0])
    estimator = EtaEstimator(tasks, workers)
    for now, seconds, task in ends:
        estimator.record_completion(task, seconds)
        yield estimator.estimate_remaining_seconds(), ends[-1][0] - now


@pytest.mark.parametrize("workers", [1, 2, 8])
@pytest.mark.parametrize("spec_hashes", [["quick"], ["quick", "slow"]])
def test_first_eta_is_near_the_actual_duration(spec_hashes, workers):
    sizes = [64_000 >> halvings for halvings in range(6) for _ in range(15)]
    tasks = [Task(spec_hash, 1, size) for size in sizes for spec_hash in spec_hashes]
    first, actual = next(pair for pair in simulate_etas(tasks, workers) if pair[0])
    assert first == pytest.approx(actual, rel=0.35)


def test_eta_needs_enough_successful_tasks():
    task = Task("quick", 1, 1_000)
    estimator = EtaEstimator([task] * 50, worker_count=2)
    for seconds in [30, 30, 1, *[0] * 10]:
        estimator.record_completion(task, seconds)
        assert estimator.estimate_remaining_seconds() is None
