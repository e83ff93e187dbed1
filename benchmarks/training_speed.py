"""Time training on the CPU against PyTorch, scikit-learn, LightGBM and transformers.

    python benchmarks/training_speed.py DATA_DIRECTORY [BENCHMARK ...]

Both sides get one single-threaded worker process per core. Run it on an idle machine. The tables
of `default` and `lightgbm` are in the directory `tasks` beside DATA_DIRECTORY.
"""

import argparse
import itertools
import os
import pickle
import statistics
import tomllib
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import timing
import tomli_w
from peers import grids
from timing import (
    CORE_COUNT,
    ROOT,
    create_scratch_directory,
    print_comparison,
    start_workers,
    time_call,
    time_study,
)
from workloads import design_study, encode_study, list_jobs
lazy from distributed import Client
lazy from huggingface_hub.constants import HF_HOME
lazy from scipy import sparse
lazy from sentence_transformers import SentenceTransformer

from scaling import roc_curve
from scaling.study.execution.resources import ComputeResources
from scaling.study.execution.runner import Runner
from scaling.study.storage.store import StudyStore
from scaling.training.checkpoint import locate_checkpoint
from scaling.training.job import Job
from scaling.training.trainer import build_trainer, train_jobs

FIFTH_OF_GRID = {"positive_shares": [0.1, 0.5, 0.9], "seeds": 1}
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
REPEAT_COUNT = 3


def time_peer_script(name, path, design):
    """Return the usage of a peer's script that trains the runs of `design`."""
    (spec,) = design.training_specs.values()
    fits = []
    for job in list_jobs(design):
        steps_per_epoch = -(-len(job.rows) // spec.training.batch_size)
        epochs = round(spec.training.count_steps(len(job.rows)) / steps_per_epoch)
        fits.append((job.rows, job.scored_rows[0], epochs))
    with create_scratch_directory() as directory:
        (directory / "fits").write_bytes(pickle.dumps(fits))
        script = ROOT / "benchmarks/peers/scripts.py"
        return timing.time_python(script, name, path, directory / "fits", CORE_COUNT)


def compare_mlp_grid(arguments, grid, peer_names=("eager PyTorch", "MLPClassifier")):
    """Ours includes start-up, storing scores, laws and the report. The peers stop at AUC."""
    settings = tomllib.loads((ROOT / "experiments/covertype.toml").read_text())
    settings["grid"] |= grid
    with create_scratch_directory() as directory:
        (path := directory / "grid.toml").write_text(tomli_w.dumps(settings))
        usage, auc = time_study(path, "--data", arguments.data)
        design = design_study(path, data=arguments.data)
    runs = sorted(((*cell, seed) for _, cell, seed in design.runs), key=lambda run: -sum(run[:2]))
    work = f"MLP grid of {len(runs)} runs, whole command, cold (mean AUC {auc:.4f})"
    fit_by_name = {"eager PyTorch": grids.fit_torch_mlp, "MLPClassifier": grids.fit_sklearn_mlp}
    for name in peer_names:
        train_run = partial(
            grids.train_mlp_run, fit_by_name[name], arguments.data / "covertype.parquet"
        )
        with start_workers() as pool:
            peer_seconds, aucs = time_call(list, pool.map(train_run, runs))
        print_comparison(work, usage.seconds, f"{name} ({np.mean(aucs):.4f})", peer_seconds)


def compare_default_study(arguments):
    """Each side is a command. The peer trains the network of `--model mlp` for the same steps.

    The warm cache was filled by a study of other rows. Each time is the median of three.
    """
    table = pd.read_parquet(arguments.data.parent / "tasks/bank_campaign.parquet")
    with create_scratch_directory() as directory:
        path, other_path, cache = directory / "a.csv", directory / "b.csv", directory / "cache"
        table.sample(5_000, random_state=0).to_csv(path, index=False)
        table.sample(6_000, random_state=1).to_csv(other_path, index=False)
        time_study(other_path, "--label", "label", cache_directory=cache)
        design = design_study(path, label="label", model="mlp")
        seconds = {"cold": [], "warm": [], "peer": []}
        for _ in range(REPEAT_COUNT):
            for name, cache_directory in {"cold": None, "warm": cache}.items():
                usage, auc = time_study(path, "--label", "label", cache_directory=cache_directory)
                seconds[name].append(usage.answer_seconds)
            peer = time_peer_script("learning_curve", path, design)
            seconds["peer"].append(peer.seconds)
    peer_name = f"`learning_curve` with `MLPClassifier` ({peer.output.strip()})"
    medians = {name: statistics.median(values) for name, values in seconds.items()}
    for name in ("cold", "warm"):
        work = f"A default study of 5,000 rows, to the answers, {name} (mean AUC {auc:.4f})"
        print_comparison(work, medians[name], peer_name, medians["peer"])


def compare_lightgbm(arguments):
    """Ours also checks the split, scores training rows, stores all scores and fits the laws.

    Each time is the median of three.
    """
    path = arguments.data.parent / "tasks/connect4.parquet"
    design = design_study(path, label="label", model="boosting")
    seconds = []
    for _ in range(REPEAT_COUNT):
        usage, auc = time_study(path, "--label", "label", "--model", "boosting")
        peer = time_peer_script("lightgbm", path, design)
        seconds.append((usage.answer_seconds, peer.seconds))
    our_seconds, peer_seconds = np.median(seconds, axis=0)
    peer_name = f"a bare loop in {CORE_COUNT} processes ({peer.output.strip()})"
    work = f"A study of LightGBM, to the answers (mean AUC {auc:.4f})"
    print_comparison(work, our_seconds, peer_name, peer_seconds)


def score_jobs(spec, examples, jobs):
    return [result.scores[0] for result in train_jobs(build_trainer(spec, examples), jobs)]


def compare_ngrams(_):
    """The peer gets the fewest epochs, and the best rate, that reach our mean AUC on a few runs."""
    design = design_study("towns")
    jobs = list_jobs(design)
    trial_jobs = jobs[2::21]
    names = design.dataset.table["name"].tolist()
    labels = design.dataset.labels[jobs[0].scored_rows[0]]

    def map_over_cores(pool, function, jobs):
        parts = pool.map(function, [jobs[core::CORE_COUNT] for core in range(CORE_COUNT)])
        return list(itertools.chain(*parts))

    def compute_mean_auc(run_scores):
        return np.mean([roc_curve(labels, scores).metric("AUC") for scores in run_scores])

    def train_ours(pool, jobs):
        return map_over_cores(pool, partial(score_jobs, *encode_study(design)), jobs)

    def hash_all_names(pool):
        blocks = pool.map(grids.hash_names, np.array_split(names, CORE_COUNT))
        return sparse.vstack(list(blocks), "csr")

    def train_peer(pool, matrix, jobs, epochs, rate):
        return map_over_cores(pool, partial(grids.train_sgd_runs, matrix, epochs, rate), jobs)

    with start_workers(modules=["scaling.training.loop"]) as pool:
        our_seconds, scores = time_call(train_ours, pool, jobs)
        target_auc = compute_mean_auc(train_ours(pool, trial_jobs))
    with start_workers(modules=["sklearn.linear_model", "sklearn.feature_extraction.text"]) as pool:
        matrix = hash_all_names(pool)
        for epochs in (2, 3, 5, 8, 12):
            best_auc, rate = max(
                (compute_mean_auc(train_peer(pool, matrix, trial_jobs, epochs, rate)), rate)
                for rate in (1, 2, 4, 8)
            )
            if best_auc >= target_auc - 0.001:
                break
        peer_seconds, peer_scores = time_call(
            lambda: train_peer(pool, hash_all_names(pool), jobs, epochs, rate)
        )
    work = f"Hashed n-gram grid (mean AUC {compute_mean_auc(scores):.4f})"
    peer = f"SGDClassifier, {epochs} epochs at rate {rate} ({compute_mean_auc(peer_scores):.4f})"
    print_comparison(work, our_seconds, peer, peer_seconds)


def compare_encoder(arguments, text_count=2_000):
    """From texts to vectors, with nothing cached. The peer has all the cores in one process."""
    table = pd.read_parquet(arguments.data / "arxiv_cs_math.parquet")
    SentenceTransformer(ENCODER, device="cpu")  # Downloads any missing files.
    usages = {}
    with create_scratch_directory() as directory:
        texts_path = directory / "texts.json"
        table["text"].sample(text_count, random_state=0).to_json(texts_path, orient="values")
        caches = {"XDG_CACHE_HOME": directory, "HF_HOME": HF_HOME}
        for side in ("ours", "peer"):
            script_arguments = side, ENCODER, texts_path, directory / side
            usages[side] = timing.time_python(
                ROOT / "benchmarks/embed.py", *script_arguments, **caches
            )
        difference = np.load(directory / "ours.npy") - np.load(directory / "peer.npy")
    ours, peer = usages.values()
    work = f"Embedding {text_count:,} texts (within {np.abs(difference).max():.0e}), whole command"
    print_comparison(work, ours.seconds, "sentence-transformers", peer.seconds)
    work = "The same, after the script's imports"
    print_comparison(work, float(ours.output), "sentence-transformers", float(peer.output))


def time_training_loops(spec, examples, labels):
    """Return the seconds of one epoch in our loop and in PyTorch's, each the best of three."""
    # A function that uses a module-level lazy import cannot be pickled for a worker.
    import torch
    from peers import torch_networks

    rows = np.arange(len(labels))
    trainer = build_trainer(spec, examples)
    job = Job(0, rows, labels, None, (rows[:1],))
    if spec.model.kind == "bert":
        network = torch_networks.Bert(locate_checkpoint(spec.model.checkpoint))
        inputs = torch.as_tensor(examples, dtype=torch.long)
    else:
        network = torch_networks.ResNet()
        inputs = torch.as_tensor(examples)
    batch_size, rate = spec.training.batch_size, spec.training.learning_rate
    our_seconds, peer_seconds = [], []
    for _ in range(REPEAT_COUNT):
        our_seconds.append(train_jobs(trainer, [job])[0].seconds)
        peer_seconds.append(
            torch_networks.train_eagerly(network, inputs, labels, batch_size, 1, rate)
        )
    return min(our_seconds), min(peer_seconds)


def compare_deep_network(experiment, peer_name, arguments, row_count=1_280):
    design = design_study(experiment, data=arguments.data, training={"epochs": 1, "min_steps": 0})
    rows = np.sort(list_jobs(design)[0].rows[:row_count])
    spec, examples = encode_study(design, rows)
    with start_workers(1) as pool:
        future = pool.submit(time_training_loops, spec, examples, design.dataset.labels[rows])
        our_seconds, peer_seconds = future.result()
    work = f"`{spec.model.kind}`, {row_count:,} examples on one core"
    print_comparison(work, our_seconds, peer_name, peer_seconds)


def time_runner(design, **resources):
    with create_scratch_directory() as directory:
        splits, specs = design.history.splits, design.training_specs
        runner = Runner(StudyStore(directory), design.dataset, splits, specs)
        compute = ComputeResources(**resources)
        with patch.dict(os.environ, XDG_CACHE_HOME=str(directory / "cache")):
            return time_call(runner.train, design.runs.values(), "validation", compute)[0]


def compare_dask(arguments):
    """The cluster starts before the timer, as a real one does. Neither side has imported JAX."""
    design = design_study("covertype", data=arguments.data, grid={"sizes": [4_000, 8_000, 16_000]})
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, threads_per_worker=1, **loopback) as client:
        dask_seconds = time_runner(design, scheduler=client)
    local_seconds = time_runner(design, workers=2)
    print_comparison("MLP grid on two Dask workers", dask_seconds, "two local ones", local_seconds)


BENCHMARKS = {
    "mlp": partial(compare_mlp_grid, grid=FIFTH_OF_GRID),
    "mlp-full": partial(compare_mlp_grid, grid={}, peer_names=["MLPClassifier"]),
    "default": compare_default_study,
    "ngrams": compare_ngrams,
    "lightgbm": compare_lightgbm,
    "encoder": compare_encoder,
    "resnet": partial(compare_deep_network, "cifar-resnet", "eager PyTorch, channels last"),
    "bert": partial(compare_deep_network, "arxiv-bert", "transformers"),
    "dask": compare_dask,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=lambda path: Path(path).absolute(), help="see docs/data.md")
    timing.run_benchmarks(__doc__, BENCHMARKS, timing.COMPARISON_HEADER, parser, ["mlp-full"])
