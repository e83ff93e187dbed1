from types import SimpleNamespace

from scaling.study.execution.scheduling import group_into_batches

SPECS = {
    "light": SimpleNamespace(is_network=True, is_light=True),
    "heavy": SimpleNamespace(is_network=True, is_light=False),
    "estimator": SimpleNamespace(is_network=False, is_light=True),
}
RUNS = [SimpleNamespace(spec_hash=key, cost=cost) for key in SPECS for cost in range(1, 41)]


def group_runs(runs, accelerator_count):
    return group_into_batches(runs, SPECS, lambda run: run.cost, accelerator_count)


def test_estimator_runs_are_single_and_ordered_by_descending_cost():
    assert [run.cost for (run,) in group_runs(RUNS[80:], 0)] == list(range(40, 0, -1))


def test_smallest_network_run_starts_second():
    assert [run.cost for (run,) in group_runs(RUNS[:5], 0)] == [5, 1, 4, 3, 2]


def test_two_accelerators_get_similar_batches_of_one_spec():
    batches = group_runs(RUNS, 2)
    assert sorted(id(run) for batch in batches for run in batch) == sorted(map(id, RUNS))
    assert all(len({run.spec_hash for run in batch}) == 1 for batch in batches)
    sizes = {key: [len(batch) for batch in batches if batch[0].spec_hash == key] for key in SPECS}
    assert sizes == {"light": [20, 20], "heavy": [16, 16, 4, 4], "estimator": [1] * 40}
    assert [sum(run.cost for run in batch) for batch in batches if len(batch) == 20] == [420, 400]
