"""The accelerator's path, checked on the CPU by its scores, its program and its step counts."""

import re
import subprocess
import sys
from dataclasses import replace

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scaling.training import devices
from scaling.training.compilation import SharedProgram
from scaling.training.preprocessing.ngrams import BUCKET_BITS
from scaling.training.trainer import build_trainer, train_jobs
from scaling.training.vmap_batching import choose_lane_count
from tests.training.helpers import (
    make_image_table,
    make_mixed_table,
    make_text_table,
    prepare_job,
    truncate_job,
)

SHORT_TRAINING = {"epochs": 1, "batch_size": 16, "min_steps": 1}


class SimulatedAccelerator:
    """Records the calls that take steps, and runs out of memory above `max_lane_count` lanes."""

    def __init__(self):
        self.max_lane_count = np.inf
        self.calls = []

    def intercept(self, program, arguments):
        if program._function.__name__ == "take_steps":
            lane_count = arguments[1].step.size
            if lane_count > self.max_lane_count:
                raise ValueError("RESOURCE_EXHAUSTED: Out of memory")
            self.calls.append((lane_count, int(arguments[-1])))
            self.last_call = program._function, arguments


@pytest.fixture
def accelerator(monkeypatch):
    simulated, call = SimulatedAccelerator(), SharedProgram.__call__

    def intercept_call(program, *arguments):
        simulated.intercept(program, arguments)
        return call(program, *arguments)

    monkeypatch.setattr(devices, "has_accelerator", lambda: True)
    monkeypatch.setattr(SharedProgram, "__call__", intercept_call)
    return simulated


def assert_batched_scores_equal_single_scores(table, model, sizes):
    spec, examples, job, _ = prepare_job(table, model, training=SHORT_TRAINING)
    jobs = [truncate_job(job, row_count, seed) for seed, row_count in enumerate(sizes)]
    jobs[1] = replace(jobs[1], scored_rows=job.scored_rows[1:])
    trainer = build_trainer(spec, examples)
    for job, batched in zip(jobs, train_jobs(trainer, jobs), strict=True):
        (single,) = train_jobs(trainer, [job])
        assert batched.step_count == single.step_count
        for scores, expected in zip(batched.scores, single.scores, strict=True):
            np.testing.assert_allclose(scores, expected, atol=2e-3)


@pytest.mark.parametrize(
    ("make_table", "model"),
    [(make_mixed_table, "tabular"), (make_image_table, {"kind": "resnet", "width": 4})],
    ids=["tabular", "resnet"],
)
def test_runs_that_share_a_lane_score_as_single_runs(make_table, model, accelerator):
    assert_batched_scores_equal_single_scores(make_table(), model, [48, 144, 96])
    assert accelerator.calls[0][0] == 2


def compare_on_two_devices():
    assert jax.local_device_count() == 2
    table = make_text_table().assign(x=make_mixed_table(600)["plain"])
    assert_batched_scores_equal_single_scores(table, "mlp", [30, 90, 60] * 2)


def test_runs_on_two_devices_score_as_single_runs(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_force_host_platform_device_count=2")
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "true")
    script = f"from {__name__} import *; compare_on_two_devices()"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_at_most_a_tenth_of_the_steps_are_padding(accelerator, caplog):
    training = SHORT_TRAINING | {"epochs": 4}
    spec, examples, job, _ = prepare_job(make_mixed_table(), "linear", training=training)
    jobs = [truncate_job(job, 640 >> halvings, seed) for halvings in range(6) for seed in range(5)]
    with jax.log_compiles():
        results = train_jobs(build_trainer(spec, examples), jobs)
    useful_steps = sum(result.step_count for result in results)
    total_steps = sum(lane_count * step_count for lane_count, step_count in accelerator.calls)
    assert useful_steps <= total_steps <= 1.1 * useful_steps
    assert accelerator.calls[0][0] >= 9
    assert caplog.text.count("Finished XLA compilation of jit(take_steps)") == 1


def test_lanes_are_halved_until_they_fit_in_memory(accelerator):
    spec, examples, job, _ = prepare_job(make_mixed_table(), "linear", training=SHORT_TRAINING)
    trainer = build_trainer(spec, examples)
    accelerator.max_lane_count = 3
    assert len(train_jobs(trainer, [job] * 8)) == 8
    assert {lane_count for lane_count, _ in accelerator.calls} == {2}
    accelerator.max_lane_count = 0
    with pytest.raises(ValueError, match="RESOURCE_EXHAUSTED"):
        train_jobs(trainer, [job] * 8)


def test_batched_embedding_update_is_sparse(accelerator):
    spec, examples, job, _ = prepare_job(make_text_table(), "linear", training=SHORT_TRAINING)
    train_jobs(build_trainer(spec, examples), [job] * 3)
    function, arguments = accelerator.last_call
    shapes = jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype), arguments)
    program = function.lower(*shapes).compile()
    table_operations = rf"= f32\[\S*{1 << BUCKET_BITS}\S* ([a-z-]+)\("
    operations = set(re.findall(table_operations, program.as_text()))
    assert "scatter" in operations
    assert not operations & {"select", "copy", "add", "transpose"}
    assert program.memory_analysis().temp_size_in_bytes < 2 << BUCKET_BITS


@given(st.lists(st.integers(1, 1_000), min_size=1, max_size=40), st.integers(1, 50))
def test_chosen_lanes_are_nearly_always_busy(step_counts, max_lane_count):
    step_counts.sort(reverse=True)
    lane_count = choose_lane_count(step_counts, max_lane_count)
    end_steps = np.zeros(lane_count)
    for step_count in step_counts:
        end_steps[end_steps.argmin()] += step_count
    assert lane_count <= max_lane_count
    assert lane_count * end_steps.max() <= 1.1 * sum(step_counts)
