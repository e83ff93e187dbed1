"""Time studies on one GPU against PyTorch and against the host's cores, start-up included.

    python benchmarks/gpu_speed.py DATA_DIRECTORY [BENCHMARK ...] [--checkpoint NAME_OR_DIRECTORY]

Each side is a command with an empty compilation cache. Ours is timed to its printed answers.
"""

import argparse
import pickle
from functools import partial
from pathlib import Path

import numpy as np
import timing
import tomli_w
from timing import ROOT, create_scratch_directory, print_comparison, time_python, time_study
from workloads import design_study, encode_study, list_jobs

from scaling.training.checkpoint import locate_checkpoint
from scaling.training.preprocessing.standardizer import Standardizer

SHARES = [0.1, 0.3, 0.5, 0.7, 0.9]
PEER_NAMES = {
    "batched": "PyTorch, batched models in CUDA graphs",
    "graph": "PyTorch in bfloat16, in a CUDA graph",
    "compiled": "the same with `torch.compile`",
}
# Eager PyTorch takes minutes, so it trains every 15th run, and its loops are scaled up by steps.
EAGER_RUN_STRIDE = 15


def define_experiment(kind, arguments):
    """Return the sections of the experiment file for the model `kind`."""
    data = {"label": "label", "split": "random"}
    sections = {"data": data, "model": {"kind": kind}}
    if kind == "mlp":
        data["path"] = str(arguments.data / "covertype.parquet")
        data |= {"validation": 120_000, "categorical": ["wilderness_area", "soil_type"]}
        sizes = [1_000 << doublings for doublings in range(8)]
        sections["grid"] = {"sizes": sizes, "positive_shares": SHARES, "seeds": 3}
    elif kind == "resnet":
        data["path"] = str(arguments.data / "cifar10_cat_dog_train.parquet")
        data["validation"] = str(arguments.data / "cifar10_cat_dog_test.parquet")
        data["positive"] = "dog"
        sections["training"] = {"epochs": 30, "min_steps": 0}
        sections["grid"] = {"sizes": [2_500, 5_000], "positive_shares": SHARES, "seeds": 3}
    else:
        data |= {"path": str(arguments.data / "arxiv_cs_math.parquet"), "validation": 8_000}
        sections["model"]["checkpoint"] = arguments.checkpoint
        sizes = [2_000, 4_000, 8_000, 16_000]
        sections["grid"] = {"sizes": sizes, "positive_shares": [0.2, 0.5, 0.8], "seeds": 2}
    return sections


def build_workload(design):
    """Return the runs of `design` in the form that peers/torch_gpu.py reads."""
    jobs = list_jobs(design)
    spec, inputs = encode_study(design)
    if spec.is_light:
        standardizer = Standardizer(inputs.dense)
        inputs = standardizer.fit(jobs[0].rows, jobs[0].labels).compute_inputs(standardizer.columns)
    is_bert = spec.model.kind == "bert"
    return {
        "inputs": inputs.astype(np.int64) if is_bert else inputs,
        "labels": design.dataset.labels,
        "validation_rows": jobs[0].scored_rows[0],
        "runs": [(job.rows, spec.training.count_steps(len(job.rows))) for job in jobs],
        "batch_size": spec.training.batch_size,
        "learning_rate": spec.training.learning_rate,
        "checkpoint": str(locate_checkpoint(spec.model.checkpoint)) if is_bert else None,
    }


def time_peer(method, workload):
    with create_scratch_directory() as directory:
        (directory / "workload").write_bytes(pickle.dumps(workload))
        script = ROOT / "benchmarks/peers/torch_gpu.py"
        caches = {"TORCHINDUCTOR_CACHE_DIR": directory, "TRITON_CACHE_DIR": directory}
        return time_python(script, method, directory / "workload", **caches)


def estimate_eager_seconds(workload):
    """Return the time of eager PyTorch for all the runs, from the time of a subset."""
    subset = workload["runs"][EAGER_RUN_STRIDE::EAGER_RUN_STRIDE]
    usage = time_peer("eager", workload | {"runs": subset})
    loop_seconds = float(usage.output.split()[0])
    step_ratio = sum(steps for _, steps in workload["runs"]) / sum(steps for _, steps in subset)
    return usage.seconds + loop_seconds * (step_ratio - 1)


def compare_grid(kind, methods, arguments):
    with create_scratch_directory() as directory:
        path = directory / "experiment.toml"
        path.write_text(tomli_w.dumps(define_experiment(kind, arguments)))
        usage, auc = time_study(path, JAX_PLATFORMS="cuda")
        workload = build_workload(design_study(path))
    work = f"`{kind}` grid of {len(workload['runs'])} runs (mean AUC {auc:.4f})"
    for method in methods:
        peer = time_peer(method, workload)
        peer_name = f"{PEER_NAMES[method]} ({peer.output.strip()})"
        print_comparison(work, usage.answer_seconds, peer_name, peer.seconds)
    if kind == "mlp":
        peer_name = "eager PyTorch, run after run, scaled up"
        print_comparison(work, usage.answer_seconds, peer_name, estimate_eager_seconds(workload))


def compare_devices(arguments):
    """Time the default choice of device against the faster of the two."""
    with create_scratch_directory() as directory:
        path = directory / "mlp.toml"
        path.write_text(tomli_w.dumps(define_experiment("mlp", arguments)))
        for name, experiment in {"`towns`": "towns", "`mlp` grid": path}.items():
            default, _ = time_study(experiment)
            for platform in ("cpu", "cuda"):
                usage, auc = time_study(experiment, JAX_PLATFORMS=platform)
                peer_name = f"JAX_PLATFORMS={platform} (mean AUC {auc:.4f})"
                work = f"{name} on the default device"
                print_comparison(work, default.answer_seconds, peer_name, usage.answer_seconds)


BENCHMARKS = {
    "mlp": partial(compare_grid, "mlp", ["batched"]),
    "resnet": partial(compare_grid, "resnet", ["graph", "compiled"]),
    "bert": partial(compare_grid, "bert", ["graph", "compiled"]),
    "devices": compare_devices,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=lambda path: Path(path).absolute(), help="see docs/data.md")
    parser.add_argument("--checkpoint", default="google/bert_uncased_L-2_H-128_A-2")
    timing.run_benchmarks(__doc__, BENCHMARKS, timing.COMPARISON_HEADER, parser)
