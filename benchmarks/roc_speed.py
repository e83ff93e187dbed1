"""Time ROC analysis against the fastest peers, side by side, and measure its peak memory.

    pip install -r benchmarks/requirements.txt scikit-learn
    python benchmarks/roc_speed.py [--rows auc recall clusters] [--sizes 2e5]

Every call starts from raw labels and scores, through each library's public interface with its
default checks, and must agree with ours. Times are the best of several calls.
"""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from scaling.roc import roc_curve

RESAMPLE_COUNT = 2_000
CLUSTER_RESAMPLE_COUNT = 1_000
CLUSTER_SIZE = 20
SEGMENT_COUNT = 200
RATES = ("TNR@99.9%TPR", "TPR@99.9%TNR")


def generate_data(row_count, dtype):
    """Return balanced, shuffled labels, and normal scores two standard deviations apart."""
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=row_count, dtype=bool)
    scores = rng.standard_normal(row_count, dtype=dtype)
    np.add(scores, 2, out=scores, where=labels)
    return labels, scores


def compute_auc(labels, scores):
    return roc_curve(labels, scores).metric("AUC")


def compute_auc_with_scors(labels, scores):
    import scors

    return scors.roc_auc(labels, scores)


def compute_auc_with_rapidstats(labels, scores):
    import rapidstats

    return rapidstats.metrics.roc_auc(labels, scores)


def compute_auc_with_sklearn(labels, scores):
    from sklearn.metrics import roc_auc_score

    return roc_auc_score(labels, scores)


def compute_rates(labels, scores):
    curve = roc_curve(labels, scores)
    return [curve.metric(name) for name in ("AUC", *RATES)]


def compute_rates_with_torchmetrics(labels, scores):
    """Evaluate three metrics on one curve, which is faster than its three metric functions."""
    import torch
    from torchmetrics.functional.classification import binary_roc

    fpr, tpr, _ = binary_roc(torch.from_numpy(scores), torch.from_numpy(labels))
    return [torch.trapezoid(tpr, fpr), 1 - fpr[tpr >= 0.999].min(), tpr[fpr <= 0.001].max()]


def compute_recall(labels, scores):
    return roc_curve(labels, scores).metric("recall@90%precision")


def compute_recall_with_torchmetrics(labels, scores):
    import torch
    from torchmetrics.functional.classification import binary_recall_at_fixed_precision

    return binary_recall_at_fixed_precision(
        torch.from_numpy(scores), torch.from_numpy(labels), 0.9
    )[0]


def compute_precision(labels, scores):
    return roc_curve(labels, scores).metric("precision@80%recall")


def compute_precision_with_torchmetrics(labels, scores):
    import torch
    from torchmetrics.functional.classification import binary_precision_at_fixed_recall

    return binary_precision_at_fixed_recall(
        torch.from_numpy(scores), torch.from_numpy(labels), 0.8
    )[0]


def compute_cluster_interval(labels, scores, groups):
    return roc_curve(labels, scores, groups=groups).interval("AUC")


def bootstrap_cluster_aucs(labels, scores, cluster_rows, resamples):
    """`cluster_rows` holds each cluster's rows, computed before timing."""
    rng = np.random.default_rng(0)
    resampled_indices = (
        cluster_rows[rng.integers(len(cluster_rows), size=len(cluster_rows))].ravel()
        for _ in range(resamples)
    )
    return [compute_auc_with_sklearn(labels[rows], scores[rows]) for rows in resampled_indices]


def compute_delong(labels, scores):
    result = roc_curve(labels, scores).delong()
    return [result.low, result.high]


def compute_delong_with_pauc(labels, scores):
    import pauc

    return pauc.ci_auc(pauc.ROC(labels, scores, direction="<"))


def compute_tail_interval(labels, scores):
    return list(roc_curve(labels, scores).interval(RATES[0]))


def bootstrap_tail_interval(labels, scores, resamples=RESAMPLE_COUNT):
    from score_analysis import BootstrapConfig, Scores

    return Scores.from_labels(labels, scores).bootstrap_ci(
        lambda resample: resample.tnr(resample.threshold_at_tpr(0.999)),
        config=BootstrapConfig(nb_samples=resamples, bootstrap_method="quantile"),
    )


@dataclass(frozen=True)
class Task:
    name: str
    function: Callable
    peers: dict[str, Callable]
    tolerance: float
    max_size: float = np.inf


# These have no wheels for Python 3.15, and are timed where they have been built from source.
RUST_PEERS = {"scors": compute_auc_with_scors, "rapidstats": compute_auc_with_rapidstats}
RUST_PEERS = {name: peer for name, peer in RUST_PEERS.items() if find_spec(name)}
TASKS = {
    "auc": Task("AUC", compute_auc, RUST_PEERS | {"scikit-learn": compute_auc_with_sklearn}, 1e-9),
    # torchmetrics passes scores through a sigmoid and counts in float32.
    "rates": Task(
        "AUC and both 99.9% rates",
        compute_rates,
        {"torchmetrics": compute_rates_with_torchmetrics},
        1e-3,
    ),
    "delong": Task("DeLong interval", compute_delong, {"pauc": compute_delong_with_pauc}, 1e-9),
    "recall": Task(
        "Recall at a precision",
        compute_recall,
        {"torchmetrics": compute_recall_with_torchmetrics},
        1e-4,
    ),
    # torchmetrics loops over the thresholds in Python, which takes minutes on more scores.
    "precision": Task(
        "Precision at a recall",
        compute_precision,
        {"torchmetrics": compute_precision_with_torchmetrics},
        1e-4,
        1e6,
    ),
}
ROWS = [*TASKS, "tail", "clusters", "segments"]


def measure_time(function, *arguments, clock, budget_seconds=0.4):
    """Return the result, and the minimum time of the calls that fit in `budget_seconds`."""
    times = []
    while sum(times) < budget_seconds:
        start = clock()
        result = function(*arguments)
        times.append(clock() - start)
    return np.asarray(result, dtype=float), min(times)


def time_bootstrap(data, interval, clock):
    """Return the peer's time and its label, which says if it was scaled from fewer resamples."""
    resamples = RESAMPLE_COUNT if len(data[0]) <= 200_000 else 10
    peer_interval, seconds = measure_time(
        partial(bootstrap_tail_interval, resamples=resamples), *data, clock=clock
    )
    if max(interval[0], peer_interval[0]) > min(interval[1], peer_interval[1]):
        sys.exit(f"The intervals do not overlap: {interval} and {peer_interval}.")
    if resamples == RESAMPLE_COUNT:
        return seconds, "score-analysis"
    _, fixed = measure_time(partial(bootstrap_tail_interval, resamples=1), *data, clock=clock)
    seconds += (seconds - fixed) / (resamples - 1) * (RESAMPLE_COUNT - resamples)
    return seconds, f"score-analysis, scaled from {resamples} resamples"


def time_cluster_intervals(data, clock):
    """Return our time, the peer's label, and its time scaled from a few resamples."""
    labels, scores = data
    rng = np.random.default_rng(1)
    groups = rng.permutation(len(labels)) // CLUSTER_SIZE
    scores = scores + rng.standard_normal(len(labels), dtype=scores.dtype)[groups]
    (low, high), our_seconds = measure_time(
        compute_cluster_interval, labels, scores, groups, clock=clock
    )
    cluster_rows = np.argsort(groups).reshape(-1, CLUSTER_SIZE)
    resamples = max(4_000_000 // len(labels), 2)
    aucs, peer_seconds = measure_time(
        bootstrap_cluster_aucs, labels, scores, cluster_rows, resamples, clock=clock
    )
    if abs(aucs.mean() - (low + high) / 2) > high - low:
        sys.exit(f"The bootstrap's mean {aucs.mean()} is far from our interval {low} to {high}.")
    return (
        our_seconds,
        f"scikit-learn, scaled from {resamples} resamples",
        peer_seconds / resamples * CLUSTER_RESAMPLE_COUNT,
    )


def print_timings(row_count, dtype, rows, clock):
    data = generate_data(row_count, dtype)

    def print_row(task, our_seconds, peer, peer_seconds):
        cells = [
            task,
            f"{row_count:,}",
            dtype,
            f"{1e3 * our_seconds:,.2f}",
            peer,
            f"{1e3 * peer_seconds:,.2f}",
        ]
        print("|", " | ".join(cells), f"| {peer_seconds / our_seconds:,.1f}× |", flush=True)

    for task in (TASKS[row] for row in rows if row in TASKS and row_count <= TASKS[row].max_size):
        expected, our_seconds = measure_time(
            task.function, *data, clock=clock, budget_seconds=1 if row_count > 1e6 else 0.4
        )
        for peer, function in task.peers.items():
            result, peer_seconds = measure_time(function, *data, clock=clock)
            np.testing.assert_allclose(result, expected, rtol=0, atol=task.tolerance, err_msg=peer)
            print_row(task.name, our_seconds, peer, peer_seconds)
    if "tail" in rows:
        interval, our_seconds = measure_time(compute_tail_interval, *data, clock=clock)
        peer_seconds, peer = time_bootstrap(data, interval, clock)
        print_row("Interval of a tail rate", our_seconds, peer, peer_seconds)
    if "clusters" in rows:
        print_row("Interval of AUC, in clusters of 20", *time_cluster_intervals(data, clock))


def print_segment_timings(row_count, clock):
    """Time the whole command on a Parquet file, without `--by` and with it."""
    import pandas as pd

    labels, scores = generate_data(row_count, "float64")
    names = pd.array([f"region {number}" for number in range(SEGMENT_COUNT)], "str")
    segments = names.take(np.random.default_rng(1).integers(SEGMENT_COUNT, size=row_count))
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "scores.parquet")
        pd.DataFrame({"label": labels, "score": scores, "region": segments}).to_parquet(path)

        def run_command(*options):
            arguments = [sys.executable, "-m", "scaling", "roc", path, *options]
            return subprocess.run(arguments, check=True, capture_output=True).returncode

        for options in ([], ["--json"], ["--metric", "recall@1%FPR"]):
            plain, by = (
                measure_time(run_command, *options, *extra_options, clock=clock, budget_seconds=2)[
                    1
                ]
                for extra_options in ([], ["--by", "region"])
            )
            cells = [" ".join(["roc", *options]), f"{row_count:,}", f"{plain:.2f}", f"{by:.2f}"]
            print("|", " | ".join(cells), f"| {by / plain:.1f}× |", flush=True)


def get_cpu_time():
    """Return the CPU seconds of this process and its finished children."""
    return time.process_time() + os.times().children_user + os.times().children_system


def detect_numpy_sort():
    """NumPy picks its sort by the CPU, and on AMD Zen 4 its AVX-512 sort is the slower."""
    extensions = " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", []))
    for flags, name in ((("AVX512", "X86_V4"), "AVX-512"), (("AVX2", "X86_V3"), "AVX2")):
        if any(flag in extensions for flag in flags):
            return name
    return f"default for {platform.machine()}"


def analyse_and_print_peak_memory(row_count):
    import resource

    curve = roc_curve(*generate_data(row_count, "float64"))
    for name in ("AP", "balanced_accuracy", "EER"):
        curve.metric(name)
    for name in ("AUC", *RATES):
        curve.interval(name)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    print(
        f"Peak memory for {row_count:,} float64 scores, with the input, six metrics and the "
        f"intervals of AUC and both rates: {peak / 1e9:.2f} GB.\n"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", type=float, nargs="*", default=[1e4, 2e5, 1e7])
    parser.add_argument("--types", nargs="+", default=["float32", "float64"])
    parser.add_argument("--rows", nargs="+", choices=[*ROWS, "memory"], default=[*ROWS, "memory"])
    parser.add_argument("--memory-size", type=float, default=1e8)
    parser.add_argument("--cpu-time", action="store_true", help="steadier on a busy machine")
    parser.add_argument("--memory-only", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.memory_only:
        analyse_and_print_peak_memory(int(options.memory_size))
        return

    clock = get_cpu_time if options.cpu_time else time.perf_counter
    print(
        f"NumPy {np.__version__} with its {detect_numpy_sort()} sort, {os.cpu_count()} cores, "
        f"{'CPU' if options.cpu_time else 'wall'} time.\n",
        flush=True,
    )
    if "memory" in options.rows:  # in a fresh process, before the peers are loaded
        command = [
            sys.executable,
            __file__,
            "--memory-only",
            f"--memory-size={options.memory_size}",
        ]
        subprocess.run(command, check=True)

    warm_up = generate_data(2_000, "float64")
    for task in (TASKS[row] for row in options.rows if row in TASKS):
        for function in (task.function, *task.peers.values()):
            function(*warm_up)
    if "tail" in options.rows:
        compute_tail_interval(*warm_up)
        bootstrap_tail_interval(*warm_up, resamples=2)
    if "clusters" in options.rows:
        compute_cluster_interval(*warm_up, np.arange(2_000) // CLUSTER_SIZE)
        compute_auc_with_sklearn(*warm_up)

    print("| Task | n | Scores | Ours (ms) | Peer | Peer (ms) | Ratio |")
    print("|---|--:|---|--:|---|--:|--:|")
    for row_count in options.sizes:
        for dtype in options.types:
            print_timings(int(row_count), dtype, options.rows, clock)
    if "segments" in options.rows:
        print(f"\n| Command | n | Without `--by` (s) | By {SEGMENT_COUNT} segments (s) | Ratio |")
        print("|---|--:|--:|--:|--:|")
        for row_count in options.sizes:
            print_segment_timings(int(row_count), clock)


if __name__ == "__main__":
    main()
