"""Time a study of the manual's PyTorch script against a bare loop over the same script.

    python benchmarks/training_command.py TABLE [--python TORCH_PYTHON] [--rows N]

TABLE is a Parquet file with numeric columns and `label`. TORCH_PYTHON needs PyTorch, pandas and
PyArrow. Both sides run the same jobs, one per core. The study's time is the whole command, with
its split, laws and report. The loop writes each job's files, runs the script and reads its scores.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from scaling import roc_curve
from scaling.core.resources import count_usable_cores
from scaling.study.config.run_spec import TrainingSetBuilder
from scaling.study.config.sources import resolve_source
from scaling.study.design import build_design
from scaling.study.storage.store import StudyStore

MANUAL_PATH = Path(__file__).parents[1] / "docs/training-commands.md"


def time_study(data_path, command):
    """Return the seconds of `scaling run`, and its mean AUC."""
    study_directory = data_path.with_name("study")
    arguments = ["run", data_path, "--label", "y", "--out", study_directory, "--command", command]
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "scaling", *arguments], check=True, capture_output=True)
    seconds = time.perf_counter() - start
    return seconds, pd.read_csv(study_directory / "features.csv")["AUC"].mean()


def time_bare_loop(design, program):
    """Return the seconds of running `program` on each job of `design`, and the mean AUC."""
    builder = TrainingSetBuilder(design.dataset, design.history.splits, None)
    runs = sorted(design.runs.values(), key=lambda run: -run.cell.total)
    jobs = [(run.seed, builder.build(run)) for run in runs]
    table = design.dataset.table
    environment = {"OMP_NUM_THREADS": "1"} | os.environ

    def run_job(job):
        seed, training_set = job
        validation_rows = training_set.target_rows["validation"]
        with tempfile.TemporaryDirectory() as directory:
            paths = [Path(directory, name) for name in ("train", "validation", "output")]
            table.iloc[training_set.rows].assign(y=training_set.labels).to_parquet(paths[0])
            table.iloc[validation_rows].to_parquet(paths[1])
            subprocess.run([*program, *paths, str(seed)], check=True, env=environment)
            scores = pd.read_csv(paths[2])["score"]
        return roc_curve(design.dataset.labels[validation_rows], scores.to_numpy()).metric("AUC")

    start = time.perf_counter()
    with ThreadPoolExecutor(count_usable_cores()) as pool:
        aucs = list(pool.map(run_job, jobs))
    return time.perf_counter() - start, np.mean(aucs)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", type=Path)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--rows", type=int, default=5_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        script_path = Path(directory, "train.py")
        script_path.write_text(re.search(r"(?s)```py\n(.*?)```", MANUAL_PATH.read_text())[1])
        data_path = Path(directory, "mine.csv")
        table = pd.read_parquet(arguments.table).rename(columns={"label": "y"})
        table.sample(arguments.rows, random_state=0).to_csv(data_path, index=False)
        program = [arguments.python, str(script_path)]
        command = f"{shlex.join(program)} {{train}} {{validation}} {{output}} {{seed}}"
        source = resolve_source(data_path, {"label": "y", "command": command})
        design = build_design(source, StudyStore(Path(directory, "study")))
        subprocess.run(
            [arguments.python, "-c", "import torch"], check=True
        )  # Warms the disk cache.
        loop_seconds, loop_auc = time_bare_loop(design, program)
        study_seconds, study_auc = time_study(data_path, command)
    print(f"{len(design.runs)} jobs on {count_usable_cores()} cores")
    print(f"scaling run: {study_seconds:.1f} s (mean AUC {study_auc:.4f})")
    print(f"bare loop: {loop_seconds:.1f} s (mean AUC {loop_auc:.4f})")
    print(f"ratio: {study_seconds / loop_seconds:.2f}")


if __name__ == "__main__":
    main()
