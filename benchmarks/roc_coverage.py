"""How often nominal 95% intervals contain the true value, in simulation.

    python benchmarks/roc_coverage.py [--tables tail metrics precision clusters segments]

Positives and negatives are normal, so every true value is known. `tail` sets the interval of
TNR@99.9%TPR beside the percentile bootstrap's. `metrics` and `precision` cover the other metrics,
and the paired difference between two models. `clusters` has rows that come in groups, and
`segments` counts how often one of several equal segments is reported as lagging.
"""

import argparse
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from scaling.roc import Metric, by_segment, compare, roc_curve

TAIL_METRIC = "TNR@99.9%TPR"
METRICS = ("AUC", "AP", "balanced_accuracy", "EER", "pAUC@90%TNR", "TNR@99%TPR", "TPR@90%TNR")
PRECISION_METRICS = ("F1", "precision@80%recall", "recall@90%precision", "recall@50%precision")
CLUSTER_METRICS = ("AUC", "TNR@95%TPR", "TPR@99%TNR", "AP", "EER", "precision@80%recall")
RESAMPLE_COUNT = 2_000


@dataclass(frozen=True)
class Binormal:
    """Standard normal negatives, and normal positives with this mean and std."""

    mean: float
    std: float = 1.0
    step: float = 0.0
    """Scores are rounded down to multiples of this, which ties them."""

    def compute_scores(self, labels, noise):
        exact = np.where(labels, self.mean + self.std * noise, noise)
        return np.floor(exact / self.step) * self.step if self.step else exact

    def compute_true_value(self, name, prevalence=0.5):
        metric = Metric.parse(name)
        thresholds = np.arange(-8, self.mean + 8 * self.std, self.step or 0.001)
        tpr, tnr = ndtr((self.mean - thresholds) / self.std), ndtr(thresholds)
        if self.step:  # between real thresholds there is no operating point
            return metric.evaluate_rates(tpr, tnr, prevalence).max()
        return float(metric.of_curves(tpr, tnr, prevalence))


def compute_bootstrap_interval(curve, rng):
    """Return the stratified bootstrap of the tail rate, drawn from its exact distribution.

    A resample's threshold is an order statistic, whose rank in the sample is one Beta draw.
    The negatives below it are then one binomial draw.
    """
    order = curve.n_pos // 1000 + 1
    ranks = (curve.n_pos * rng.beta(order, curve.n_pos + 1 - order, RESAMPLE_COUNT)).astype(int)
    rates = curve.negatives.compute_share_below(curve.positives.scores[ranks])
    return np.quantile(rng.binomial(curve.n_neg, rates) / curve.n_neg, [0.025, 0.975])


def format_coverage(intervals, truth):
    low, high = np.asarray(intervals).T
    return f"{np.mean((low <= truth) & (truth <= high)):.1%}"


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_tail_table(trial_count, rng):
    print_row("Positives", "Negatives", "True value", "Coverage", "Bootstrap's", "Width ratio")
    print_row(*["--:"] * 6)
    for n_pos, n_neg in ((1_000, 1_000), (10_000, 10_000), (10_000, 1_000), (100_000, 100_000)):
        labels = np.arange(n_pos + n_neg) < n_pos
        for model in (Binormal(3), Binormal(3, 0.7), Binormal(3, 1.4)):
            intervals = []
            bootstrap = []
            for _ in range(trial_count):
                curve = roc_curve(
                    labels, model.compute_scores(labels, rng.standard_normal(len(labels)))
                )
                intervals.append(tuple(curve.interval(TAIL_METRIC)))
                bootstrap.append(compute_bootstrap_interval(curve, rng))
            truth = model.compute_true_value(TAIL_METRIC)
            print_row(
                f"{n_pos:,}",
                f"{n_neg:,}",
                f"{truth:.3f}",
                format_coverage(intervals, truth),
                format_coverage(bootstrap, truth),
                f"{np.diff(intervals).mean() / np.diff(bootstrap).mean():.2f}",
            )


def print_coverages(title, comparisons, models, metrics, prevalence, paired_metric_count=None):
    """Print a row for the first model's intervals, and one for its difference from the second.

    Differences take longer, so `paired_metric_count` can limit their number.
    """
    single = {metric: [] for metric in metrics}
    paired = {metric: [] for metric in metrics[:paired_metric_count]}
    for comparison in comparisons:
        for metric in single:
            single[metric].append(comparison.curves["0"].interval(metric))
        for metric in paired:
            difference = comparison.difference("0", "1", metric)
            paired[metric].append((difference.low, difference.high))
    first, second = (
        {m: model.compute_true_value(m, prevalence) for m in metrics} for model in models
    )
    print_row(title, "one model", *(format_coverage(single[m], first[m]) for m in metrics))
    if paired:
        cells = (
            format_coverage(paired[m], first[m] - second[m]) if m in paired else "" for m in metrics
        )
        print_row(title, "a difference", *cells)


def print_header(title, metrics):
    print_row(title, "Interval of", *metrics)
    print_row("---", "---", *["--:"] * len(metrics))


def compute_paired_scores(models, labels, noises):
    """The second model's noise has a correlation of 0.8 with the first's."""
    noise, independent_noise = noises
    return {
        "0": models[0].compute_scores(labels, noise),
        "1": models[1].compute_scores(labels, 0.8 * noise + 0.6 * independent_noise),
    }


def print_metrics_table(trial_count, rng):
    print_header("Examples of each class", METRICS)
    models = Binormal(2), Binormal(2, 1.3)
    for size in (50, 2_000):
        labels = np.arange(2 * size) < size
        noises = (rng.standard_normal((2, len(labels))) for _ in range(trial_count))
        comparisons = (
            compare(labels, compute_paired_scores(models, labels, n)).at_prevalence(0.5)
            for n in noises
        )
        print_coverages(f"{size:,}", comparisons, models, METRICS, 0.5)


def print_precision_table(trial_count, rng):
    print_header("Examples", PRECISION_METRICS)

    def sample_comparison(models, size, prevalence, weighted):
        labels = rng.random(size) < prevalence
        weights = rng.lognormal(0, 0.7, size) if weighted else None
        return compare(
            labels, compute_paired_scores(models, labels, rng.standard_normal((2, size))), weights
        )

    for size, prevalence, mean, step, weighted in (
        (200, 0.3, 2, 0, False),
        (2_000, 0.3, 1, 0, False),
        (5_000, 0.02, 3, 0, False),
        (20_000, 0.2, 2, 0, False),
        (2_000, 0.3, 2, 0.5, False),
        (2_000, 0.3, 2, 0, True),
    ):
        models = Binormal(mean, 1, step), Binormal(mean, 1.3, step)
        title = f"{size:,}, {prevalence:.0%} positive"
        if step:
            title += ", tied"
        if weighted:
            title += ", weighted"
        comparisons = (
            sample_comparison(models, size, prevalence, weighted) for _ in range(trial_count)
        )
        print_coverages(title, comparisons, models, PRECISION_METRICS, prevalence)


def print_clusters_table(trial_count, rng):
    """The clusters share 70% of the variance of the scores."""
    print_header("Clusters", CLUSTER_METRICS)
    models = Binormal(1.5), Binormal(1.5, 1.3)

    def sample_comparison(sizes, design, grouped):
        groups = np.repeat(np.arange(len(sizes)), sizes)
        is_pure = design == "one label each"
        labels = rng.random(len(sizes))[groups] < 0.5 if is_pure else rng.random(len(groups)) < 0.5
        shared = rng.standard_normal((2, len(sizes)))[:, groups]
        if design == "hard or easy":
            shared *= np.where(labels, 1, -1)
        noises = 0.7**0.5 * shared + 0.3**0.5 * rng.standard_normal((2, len(groups)))
        return compare(
            labels,
            compute_paired_scores(models, labels, noises),
            groups=groups if grouped else None,
        )

    even, uneven = [20] * 100, np.geomspace(2, 80, 100).astype(int)
    for name, sizes, design, grouped in (
        ("100 of 20 rows, groups not given", even, "one label each", False),
        ("100 of 20 rows", even, "one label each", True),
        ("100 of 20 rows", even, "high or low", True),
        ("100 of 20 rows", even, "hard or easy", True),
        ("100 of 2 to 80 rows", uneven, "one label each", True),
        ("30 of 20 rows", even[:30], "one label each", True),
    ):
        comparisons = (sample_comparison(sizes, design, grouped) for _ in range(trial_count))
        print_coverages(f"{name}, {design}", comparisons, models, CLUSTER_METRICS, 0.5, 2 * grouped)


def print_segments_table(trial_count, rng):
    print_row("Equal segments", "Rows each", "Any reported as lagging")
    print_row(*["--:"] * 3)
    for count, size in ((3, 1_000), (12, 100)):
        false_positive_count = 0
        for _ in range(trial_count):
            labels = rng.random(count * size) < 0.3
            scores = Binormal(2).compute_scores(labels, rng.standard_normal(len(labels)))
            false_positive_count += bool(
                by_segment(labels, scores, np.arange(len(labels)) % count).lagging
            )
        print_row(f"{count}", f"{size:,}", f"{false_positive_count / trial_count:.1%}")


TABLES = {
    "tail": print_tail_table,
    "metrics": print_metrics_table,
    "precision": print_precision_table,
    "clusters": print_clusters_table,
    "segments": print_segments_table,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=1_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    options = parser.parse_args()
    error = np.sqrt(0.95 * 0.05 / options.trials)
    print(f"{options.trials:,} trials a row, so a coverage has a standard error of {error:.1%}.\n")
    for name in options.tables:
        TABLES[name](options.trials, np.random.default_rng(options.seed))
        print()


if __name__ == "__main__":
    main()
