"""Measure the work that `vmap` adds to a training step, as far as a CPU can show it.

    python benchmarks/vmap_overhead.py DATA_DIRECTORY [BENCHMARK ...]

One core plays the accelerator. It gains nothing from lanes, so a ratio near 1 means that `vmap`
adds no work. The ratio says nothing about a GPU's speed.
"""

import argparse
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import timing
from workloads import design_study, encode_study

from scaling.training import devices
from scaling.training.job import Job
from scaling.training.trainer import build_trainer, train_jobs

# The data, the model, the number of lanes, and the steps of each run.
CASES = {
    "linear": ("covertype.parquet", "linear", 16, 2_000),
    "mlp": ("covertype.parquet", "mlp", 16, 300),
    "tabular": ("covertype.parquet", "tabular", 16, 200),
    "linear-text": ("towns", "linear", 16, 1_000),
    "mlp-text": ("towns", "mlp", 4, 1_000),
    "resnet": ("cifar10_cat_dog_test.parquet", "resnet", 3, 4),
    "bert": ("arxiv_cs_math.parquet", "bert", 3, 4),
}


def time_step(spec, examples, jobs, uses_lanes):
    """Return the CPU seconds of one run's step, once compiled."""
    with patch.object(devices, "has_accelerator", lambda: uses_lanes):
        trainer = build_trainer(spec, examples)
    train_jobs(trainer, jobs)
    start = time.process_time()
    step_count = sum(result.step_count for result in train_jobs(trainer, jobs))
    return (time.process_time() - start) / step_count


def compare_steps(name, arguments):
    file_name, model, lane_count, step_count = CASES[name]
    if file_name == "towns":
        dataset = design_study("towns").dataset
        table = dataset.table.assign(label=dataset.labels)
    else:
        table = pd.read_parquet(arguments.data / file_name)
    table = table.sample(20_000 if step_count > 100 else 500, random_state=0)
    settings = {"model": model, "training": {"epochs": 0.001, "min_steps": step_count}}
    design = design_study(
        table, label="label", split="random", positive=table["label"].iloc[0], **settings
    )
    rows = np.arange(len(design.dataset.labels))
    job = Job(0, rows, design.dataset.labels, None, (rows[:1],))
    jobs = [replace(job, seed=seed) for seed in range(lane_count)]
    measure = partial(time_step, *encode_study(design), jobs)
    batched, single = (arguments.pool.submit(measure, flag).result() for flag in (True, False))
    cells = f"{1e3 * batched:.3f} ms", f"{1e3 * single:.3f} ms", f"{batched / single:.2f}"
    timing.print_row(f"{name}, {lane_count} lanes", *cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path, help="see docs/data.md")
    benchmarks = {name: partial(compare_steps, name) for name in CASES}
    with timing.start_workers(1) as pool:
        parser.set_defaults(pool=pool)
        timing.run_benchmarks(__doc__, benchmarks, ("Step", "In lanes", "Alone", "Ratio"), parser)
