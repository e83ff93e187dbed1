"""Measure how many random labels a label from `scaling select` is worth, on a corpus of tasks.

    python -m benchmarks.selection REFERENCE_DIRECTORY [--model boosting default] [--tasks 20]

Each task's pilot is an eighth of its training rows, with the rarer class as positive. One batch
doubles it from the other rows. The gain is the change in a metric's logit on separate test rows.
The prior that chooses a task's strategy, and that of its pilot's law, are fitted without the tasks
of its source. Results are cached in build/selection, and the report covers all cached tasks.
"""

import argparse
import json
import random
import tempfile
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from skactiveml.pool import uncertainty_scores

from scaling.analysis.selection import count_batch_random_rows
from scaling.roc import Metric, roc_curve
from scaling.selection.committee import TrainingRequest
from scaling.selection.decision import (
    DEFAULT_PRIOR,
    Decision,
    choose_strategy,
    convert_to_logits,
    forecast_batch_gain,
    is_at_chance,
)
from scaling.selection.replay import Replay
from scaling.selection.strategies import Strategy, list_candidate_strategies
from scaling.study.config.arms import BASELINE
from scaling.study.config.sources import resolve_source
from scaling.study.execution import worker
from scaling.study.execution.executor import open_executor
from scaling.study.execution.resources import ComputeResources
from scaling.study.row_selection import load_trained_design, score_pool
from scaling.training.compilation import enable_compilation_cache
from tuning.make_pilots import list_corpus_tasks
from tuning.records import read_pilots
from tuning.sources import load_held_out_prior

CACHE_DIRECTORY = Path(__file__).parent.parent / "build" / "selection"
# Each metric, and its equivalent in a task whose rarer class is the negative one.
MIRRORED_METRICS = {"AUC": "AUC", "TPR@99%TNR": "TNR@99%TPR", "TNR@90%TPR": "TPR@90%TNR"}
RANDOM_FACTORS = (1, 2, 3, 5, 8)
RANDOM_NAMES = [f"random {factor}" for factor in RANDOM_FACTORS]
MODELS = ["boosting", "default"]
PEER = "scikit-activeml"
BOOTSTRAP_COUNT = 1_000


class MemoizingResources(ComputeResources):
    """Trains in this process, and only once for each job of one table. It is its own backend."""

    worker_count = 1

    def __init__(self):
        super().__init__(workers=1)
        self._results = {}

    def create_backend(self, context, run_count, network_seconds=()):
        worker.install_context(context)
        self._context_name = context.name
        return self

    def submit(self, spec_hash, jobs):
        (job,) = jobs
        key = job.seed, job.rows.tobytes(), *(rows.tobytes() for rows in job.scored_rows)
        if key not in self._results:
            self._results[key] = worker.run_jobs(self._context_name, spec_hash, jobs)
        future = Future()
        future.set_result(self._results[key])
        return future

    def count_accelerators(self):
        return 0

    def close(self):
        worker.uninstall_context(self._context_name)


def measure_task(task, model):
    """Cache the replay, and the test metrics of every strategy's batch."""
    path = CACHE_DIRECTORY / f"{model}-{task.name}.json"
    if path.exists():
        return
    table = pd.concat([task.rows, task.test_rows], ignore_index=True)
    labels = table.pop("label").to_numpy(bool)
    names = MIRRORED_METRICS.values() if labels.mean() > 0.5 else MIRRORED_METRICS
    metrics = list(map(Metric.parse, names))
    pilot = task.get_pilot_rows(0)
    count = len(pilot)
    pool = table[count : len(task.rows)]
    settings = task.settings | {"label": "label", "model": None if model == "default" else model}
    records = []
    with tempfile.TemporaryDirectory() as directory:
        study = task.run_study(model, "pilot 0", pilot)
        design = load_trained_design(resolve_source(pilot, settings), study.store)
        resources = MemoizingResources()
        scored_pools = [
            score_pool(design, BASELINE, pool, count, metric, resources, study.store)
            for metric in metrics
        ]
        (spec,) = design.training_specs.values()
        column_types = design.dataset.column_types
        with open_executor(
            spec, table, column_types, labels, [count], MemoizingResources(), Path(directory)
        ) as executor:
            test_rows = np.arange(len(task.rows), len(table))

            def train_and_score(rows, scored_rows):
                return executor.train([TrainingRequest(0, rows, (scored_rows,))])[0][0]

            def measure_batch(pool_indices, metric):
                scores = train_and_score(np.r_[:count, count + pool_indices], test_rows)
                return roc_curve(labels[test_rows], scores).metric(metric)

            probabilities = expit(train_and_score(np.arange(count), count + np.arange(len(pool))))
            uncertainties = uncertainty_scores(np.c_[1 - probabilities, probabilities])
            for metric_name, metric, scored_pool in zip(
                MIRRORED_METRICS, metrics, scored_pools, strict=True
            ):
                random_count = count_batch_random_rows(study, count, metric, BASELINE)
                batches = {PEER: np.argsort(-uncertainties)[:count]}
                for factor in RANDOM_FACTORS:
                    batches[f"random {factor}"] = np.arange((factor - 1) * count)
                for strategy in list_candidate_strategies(metric):
                    indices, _ = scored_pool.choose_batch(strategy, metric, count, random_count)
                    batches[strategy] = scored_pool.sample.rows.positions[indices]
                records.append(
                    {
                        "model": model,
                        "source": task.source,
                        "task": task.name,
                        "metric": metric_name,
                        "study_metric": metric.name,
                        "prevalence": min(labels.mean(), 1 - labels.mean()),
                        "count": count,
                        "random_count": random_count,
                        "pool_size": scored_pool.pool_size,
                        "at_chance": bool(is_at_chance(scored_pool.committee.curve)),
                        "replay": scored_pool.replay and vars(scored_pool.replay),
                        "values": {
                            name: measure_batch(rows, metric) for name, rows in batches.items()
                        },
                    }
                )
    path.write_text(json.dumps(records, default=np.ndarray.tolist))


def load_records():
    """Return one row per model, task and metric, with the logit gain of each batch in `gains`."""
    paths = sorted(CACHE_DIRECTORY.glob("*.json"))
    records = [record for path in paths for record in json.loads(path.read_text())]
    for record in records:
        values = pd.Series(record["values"])
        logits = convert_to_logits(Metric.parse(record["metric"]), values.to_numpy())
        gains = pd.Series(logits, values.index)
        record["gains"] = (gains - gains["random 1"]).to_dict()
    return pd.DataFrame(records)


def fit_prior(records):
    """Return the prior whose means are the advantages that `records` show."""

    def compute_means(subset, strategies):
        gains = pd.DataFrame(subset["gains"].tolist()).mean()
        doublings = np.log2(RANDOM_FACTORS)
        random_gains = gains[RANDOM_NAMES].to_numpy()
        gain_per_doubling = random_gains @ doublings / (doublings @ doublings)
        return {strategy: gains[strategy] / gain_per_doubling - 1 for strategy in strategies}

    is_area = records["metric"] == "AUC"
    return replace(
        DEFAULT_PRIOR,
        area_means=compute_means(records[is_area], DEFAULT_PRIOR.area_means),
        threshold_means=compute_means(records[~is_area], DEFAULT_PRIOR.threshold_means),
    )


@cache
def fit_pilot_laws():
    """Return the law of each stored corpus pilot, by task and model."""
    return {
        (summary["task"], summary["model"]): pilot.fit(load_held_out_prior(summary["source"]))
        for pilot in read_pilots()
        if (summary := pilot.summary)["collection"] == "corpus" and summary["model"] in MODELS
    }


def evaluate_decision(record, prior):
    """Return the chosen strategy, its logit gain, and whether its forecast interval covered."""
    replay = None
    if record.replay:
        doubled = {name: np.array(values) for name, values in record.replay["doubled"].items()}
        replay = Replay(np.array(record.replay["base"]), np.array(record.replay["full"]), doubled)
    decision = Decision(Strategy.RANDOM, {})
    if not record.at_chance:
        decision = choose_strategy(Metric.parse(record.metric), replay, prior)

    law = fit_pilot_laws()[record.task, record.model].law(record.study_metric)
    forecast = forecast_batch_gain(
        lambda row_count: law.gain(row_count).change,
        decision.worth,
        record.count - record.random_count,
        record.random_count,
        record.pool_size,
    )
    batch_name = "random 2" if decision.strategy is Strategy.RANDOM else decision.strategy
    gain = record.values[batch_name] - record.values["random 1"]
    return decision.strategy, record.gains[batch_name], forecast.low <= gain <= forecast.high


def compute_worth(gains):
    """Return the random labels per selected label that give the same gain.

    `gains` has the gain of the selected batch, and then that of each of `RANDOM_FACTORS`.
    """
    random_gains = np.maximum.accumulate(gains[1:])
    return np.exp(np.interp(gains[0], random_gains, np.log(RANDOM_FACTORS))) - 1


def format_worth(gains, sources, name):
    """Format the worth of the batch `name`, with a 90% bootstrap interval over sources."""
    sums = gains.groupby(sources).sum()[[name, *RANDOM_NAMES]].to_numpy()
    resamples = np.random.default_rng(0).choice(sums, (BOOTSTRAP_COUNT, len(sums))).sum(axis=1)
    low, high = np.quantile(list(map(compute_worth, resamples)), [0.05, 0.95])
    return f"{compute_worth(sums.sum(axis=0)):.2f} ({low:.1f} to {high:.1f})"


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|")


def print_report(records):
    priors = {
        source: fit_prior(records[records["source"] != source]) for source in set(records["source"])
    }
    outcomes = [evaluate_decision(record, priors[record.source]) for record in records.itertuples()]
    records = records.join(pd.DataFrame(outcomes, columns=["strategy", "gain", "is_covered"]))
    print("# Row selection\n\nWritten by `python -m benchmarks.selection`. The method is in")
    print("[Selecting rows to label](../docs/selection.md#measured-worth).")
    subsets = {"All tasks": records, "Under 15% positives": records.query("prevalence < 0.15")}
    for title, subset in subsets.items():
        print(f"\n## {title}\n")
        print_row("Model", "Metric", "Tasks", "Sources", "select", PEER, "Coverage", "Chose random")
        print_row("---", "---", *["--:"] * 6)
        for (model, metric), group in subset.groupby(["model", "metric"], sort=False):
            gains = pd.DataFrame(group["gains"].tolist(), group.index).assign(select=group["gain"])
            print_row(
                model,
                metric,
                len(group),
                group["source"].nunique(),
                *(format_worth(gains, group["source"], name) for name in ("select", PEER)),
                f"{group['is_covered'].mean():.0%}",
                sum(group["strategy"] == Strategy.RANDOM),
            )
    prior = fit_prior(records)
    print("\n## Mean advantages, for the prior\n")
    print_row("Strategy", "AUC", "Metrics with a threshold")
    print_row("---", "--:", "--:")
    for strategy, mean in prior.threshold_means.items():
        area_mean = prior.area_means.get(strategy)
        print_row(strategy, "" if area_mean is None else f"{area_mean:.2f}", f"{mean:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("reference", type=Path, help="the directory that has corpus/")
    parser.add_argument("--model", nargs="*", default=MODELS)
    parser.add_argument("--tasks", type=int, help="measure only so many, in a seeded random order")
    parser.add_argument("--processes", type=int, default=1)
    options = parser.parse_args()
    CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    tasks = list(list_corpus_tasks(options.reference)) if options.model else []
    random.Random(0).shuffle(tasks)
    tasks = tasks[: options.tasks]
    with ProcessPoolExecutor(options.processes, initializer=enable_compilation_cache) as pool:
        for model in options.model:
            list(pool.map(partial(measure_task, model=model), tasks))
    print_report(load_records())


if __name__ == "__main__":
    main()
