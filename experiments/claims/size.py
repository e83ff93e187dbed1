"""C1: the effect of more data along the whole curve."""

import numpy as np
from estimates import LEVEL, format_estimate, get_values_by_seed

import scaling
from claims.verdict import ACCURACY, PANEL_SIZE, Verdict
from scaling import charts
from scaling.core.types import Estimate


def reconstruct_curve(study, n_pos, n_neg):
    """Return the curve of seed 0 from its stored vertices, because scores are not committed."""
    vertices = study.curves.query("n_pos == @n_pos and n_neg == @n_neg and seed == 0")
    class_counts = study.manifest.validation_counts
    scores = []
    for rates, count in zip((vertices["tpr"], 1 - vertices["tnr"]), class_counts, strict=True):
        cumulative_counts = np.round(np.r_[0, np.sort(rates), 1] * count).astype(int)
        scores.append(np.repeat(-np.arange(len(rates) + 1), np.diff(cumulative_counts)))
    return scaling.roc_curve(np.repeat([1, 0], class_counts), np.concatenate(scores))


def estimate_metric(study, metric, size):
    """Return the mean of `metric` over seeds, with an interval over the validation rows."""
    cell = size // 2, size // 2
    value = get_values_by_seed(study, metric, *cell).mean()
    curve = reconstruct_curve(study, *cell)
    # The stored vertices approximate one seed's curve, so its interval is shifted to the mean.
    margins = np.subtract(curve.interval(metric, level=LEVEL), curve.metric(metric))
    return Estimate(value, *np.minimum(value + margins, 1))


def evaluate_size_effect(studies):
    """C1: compare the ResNet on 2,000 and 10,000 images with the claimed accuracies."""
    study = studies["cifar-resnet"]
    metrics = study.manifest.metrics
    estimates = {
        size: {metric: estimate_metric(study, metric, size) for metric in metrics}
        for size in sorted(set(2 * study.features["n_pos"]))
    }
    table = [
        {"Images": f"{size:,}"} | {name: format_estimate(row[name], ".3f") for name in metrics}
        for size, row in estimates.items()
    ]
    small = estimates[2_000]
    large = estimates[10_000]
    rejection_rate = large["TPR@50%TNR"]  # The claim's positives are the cats, and ours the dogs.
    checks = {
        "every metric improves with data": all(
            large[metric].value > small[metric].value for metric in metrics
        ),
        "about 80% on 2,000 images": small[ACCURACY].high >= 0.78,
        "about 90% on 10,000 images": large[ACCURACY].high >= 0.88,
        "keeping half of the cats rejects nearly all dogs": rejection_rate.value >= 0.98,
    }
    evidence = (
        "The ResNet reached a best-threshold accuracy of "
        f"{format_estimate(small[ACCURACY], '.3f')} on 2,000 images and "
        f"{format_estimate(large[ACCURACY], '.3f')} on 10,000, where a threshold that keeps half "
        f"of the cats rejected {format_estimate(rejection_rate, '.3f')} of the dogs. Intervals are "
        f"over the test images (seeds: {study.features['seed'].nunique()})."
    )
    claim = "A small ResNet improves across the curve with data, from about 80% to 90% accuracy."
    chart = charts.curves_by_size(study, view=["whole", "logit"], size=PANEL_SIZE)
    return Verdict(claim, checks, evidence, table), chart
