"""What the speed benchmarks share: timers, worker processes and the results table."""

import argparse
import compileall
import os
import platform
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import loky
import pandas as pd
import psutil

from scaling.core.resources import count_usable_cores
from scaling.training.worker_pool import WORKER_ENVIRONMENT

ROOT = Path(__file__).resolve().parents[1]
CORE_COUNT = count_usable_cores()


@dataclass
class CommandUsage:
    seconds: float = 0.0
    answer_seconds: float = 0.0
    """The time of the last line of output before the report's path."""
    peak_bytes: int = 0
    """The resident memory of the command and its workers."""
    output: str = ""


@contextmanager
def create_scratch_directory():
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory)


def time_python(*arguments, **environment):
    """Run Python with `arguments` and the added `environment`, from start to exit."""
    start = time.perf_counter()
    usage = CommandUsage()
    has_exited = threading.Event()
    process = psutil.Popen(
        [sys.executable, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {name: str(value) for name, value in environment.items()},
    )

    def sample_memory():
        while not has_exited.wait(0.1):
            with suppress(psutil.Error):
                sizes = [each.memory_info().rss for each in (process, *process.children())]
                usage.peak_bytes = max(usage.peak_bytes, sum(sizes))

    error_lines = []
    error_reader = threading.Thread(target=error_lines.extend, args=[process.stderr])
    error_reader.start()
    threading.Thread(target=sample_memory, daemon=True).start()
    for line in process.stdout:
        usage.output += line
        if line.strip() and not line.startswith("Report:"):
            usage.answer_seconds = time.perf_counter() - start
    exit_code = process.wait()
    usage.seconds = time.perf_counter() - start
    has_exited.set()
    error_reader.join()
    if exit_code:
        sys.exit(f"{arguments} failed:\n{''.join(error_lines)}")
    return usage


def time_command(*arguments, **environment):
    """Run `scaling` with `arguments`."""
    return time_python("-m", "scaling", *arguments, **environment)


def time_study(*arguments, cache_directory=None, **environment):
    """Return the usage and the mean AUC of `scaling run` in a new study directory.

    Without a `cache_directory`, the run is cold: it has no compiled program to reuse.
    """
    with create_scratch_directory() as directory:
        environment["XDG_CACHE_HOME"] = cache_directory or directory / "cache"
        usage = time_command("run", *arguments, "--out", directory / "study", **environment)
        return usage, pd.read_csv(directory / "study/features.csv")["AUC"].mean()


def time_call(function, *arguments):
    """Return the seconds and the result of `function(*arguments)`."""
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def start_workers(count=CORE_COUNT, modules=()):
    """Start processes with the product's thread and allocator settings, and import `modules`."""
    pool = loky.ProcessPoolExecutor(count, env=WORKER_ENVIRONMENT)
    list(pool.map(_import_modules, [modules] * count))
    return pool


def _import_modules(modules):
    for module in modules:
        import_module(module)
        time.sleep(1)  # So that each worker gets one of these calls.


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


COMPARISON_HEADER = "Work", "Ours", "Peer", "Theirs", "Speed-up"


def print_comparison(work, our_seconds, peer, peer_seconds):
    speedup = f"{peer_seconds / our_seconds:.2f}×"
    print_row(work, f"{our_seconds:,.1f} s", peer, f"{peer_seconds:,.1f} s", speedup)


def run_benchmarks(description, benchmarks, header, parser=None, optional=()):
    """Call the `benchmarks` that the command line names, by default all but `optional`."""
    parser = parser or argparse.ArgumentParser()
    parser.description = description.splitlines()[0]
    default_names = [name for name in benchmarks if name not in optional]
    parser.add_argument("names", nargs="*", default=default_names, help=", ".join(benchmarks))
    arguments = parser.parse_intermixed_args()
    if unknown_names := set(arguments.names) - set(benchmarks):
        parser.error(f"unknown benchmark {unknown_names.pop()!r}")
    compileall.compile_dir(ROOT / "scaling", quiet=1)  # As an installer does.
    print(f"{CORE_COUNT} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print_row(*header)
    print("|---" * len(header) + "|", flush=True)
    for name in arguments.names:
        benchmarks[name](arguments)
