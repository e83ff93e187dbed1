"""Means with confidence intervals, and lookups of a study's runs."""

import numpy as np
from scipy import stats

from scaling.core.types import Estimate

LEVEL = 0.9


def estimate_mean(values):
    """Return the mean of independent `values`, such as seeds, with Student's interval at LEVEL."""
    values = np.asarray(values, float)
    mean = float(values.mean())
    margin = float(stats.t.ppf((1 + LEVEL) / 2, len(values) - 1) * stats.sem(values))
    return Estimate(mean, mean - margin, mean + margin)


def format_number(value, spec):
    """Format `value` by the format `spec`, with a typographic minus sign."""
    return format(value, spec).replace("-", "−")


def format_estimate(estimate, spec):
    """Format `estimate` as "value (low to high)"."""
    value, low, high = (format_number(number, spec) for number in estimate)
    return f"{value} ({low} to {high})"


def get_values_by_seed(study, metric, n_pos, n_neg, arm="baseline"):
    """Return `metric` for the runs of one cell and arm, indexed by seed."""
    runs = study.features.query("n_pos == @n_pos and n_neg == @n_neg and arm == @arm")
    return runs.set_index("seed")[metric]


def estimate_gain(study, metric, before, after):
    """Return the paired change in `metric` between two tuples (n_pos, n_neg[, arm])."""
    before_values = get_values_by_seed(study, metric, *before)
    after_values = get_values_by_seed(study, metric, *after)
    return estimate_mean(after_values - before_values)


def select_studies(studies, prefix):
    """Return the `studies` whose names start with `prefix`, by the end of their titles."""
    selected = (study for name, study in studies.items() if name.startswith(prefix))
    return {study.manifest.title.rpartition(": ")[2]: study for study in selected}
