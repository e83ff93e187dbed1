"""Two Gaussian classes with a known optimal ROC curve, and a local learner for them."""

import numpy as np
import pandas as pd
from scipy.stats import norm

SEPARATION = 2.0
"""The distance between the class means, in standard deviations."""


def make_gaussian_classes(row_count, dimension_count):
    """Return a balanced table whose class means differ in the column `x0` alone."""
    labels = np.arange(row_count) % 2
    generator = np.random.default_rng(0)
    values = generator.standard_normal((row_count, dimension_count), dtype=np.float32)
    values[:, 0] += SEPARATION * (labels - 0.5)
    return pd.DataFrame(values).add_prefix("x").assign(label=labels)


def compute_true_slope(metric):
    """Return dTPR/dFPR of the optimal curve: the likelihood ratio at the metric's threshold."""
    if not metric.constrained_rate:
        return 1.0
    threshold = SEPARATION / 2 - norm.ppf(metric.level)
    sign = 1 if metric.constrained_rate == "TPR" else -1
    return float(np.exp(sign * SEPARATION * threshold))


class Histogram:
    """Scores by the log ratio of the class counts in each bin of a grid, with no pooling.

    Within a bin the score follows the true direction, so the error is variance and not bias.

    Args:
        width: The bin width along `x0`.
        strips: The number of equally probable bins along `x1`.
    """

    def __init__(self, width=0.25, strips=50):
        self.width = width
        self.strips = strips

    def fit(self, table, labels):
        bins, _ = self._assign_bins(table)
        bin_count = (2 * round(4 / self.width) + 1) * self.strips
        negative_counts = np.bincount(bins[labels == 0], minlength=bin_count)
        positive_counts = np.bincount(bins[labels == 1], minlength=bin_count)
        # Adding half a count makes the log of a Poisson count unbiased to second order.
        self.log_ratios = np.log((positive_counts + 0.5) / (negative_counts + 0.5))
        self.log_ratios -= np.log(positive_counts.sum() / negative_counts.sum())
        return self

    def decision_function(self, table):
        bins, offsets = self._assign_bins(table)
        return (self.log_ratios[bins] + SEPARATION * offsets).astype(np.float32)

    def _assign_bins(self, table):
        """Return each row's bin index, and its offset along `x0` from the bin's centre."""
        positions = table["x0"].to_numpy()
        max_column = round(4 / self.width)
        columns = np.clip(np.round(positions / self.width), -max_column, max_column).astype(int)
        strip_edges = norm.ppf(np.arange(1, self.strips) / self.strips)
        strips = np.searchsorted(strip_edges, table["x1"])
        return (columns + max_column) * self.strips + strips, positions - columns * self.width
