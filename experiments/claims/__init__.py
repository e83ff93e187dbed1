"""Tests of the claims C1 to C8. Each maps the studies, by name, to a verdict and a chart."""

from claims.balance import evaluate_balanced_optimum, evaluate_crossing_curves
from claims.cleaning import evaluate_label_noise, evaluate_relabelling
from claims.forecasts import evaluate_recorded_forecasts
from claims.size import evaluate_size_effect
from claims.textbook import evaluate_convex_hull, evaluate_prevalence_effect

CLAIMS = {
    "C1": evaluate_size_effect,
    "C2": evaluate_balanced_optimum,
    "C3": evaluate_crossing_curves,
    "C4": evaluate_recorded_forecasts,
    "C5": evaluate_label_noise,
    "C6": evaluate_relabelling,
    "C7": evaluate_prevalence_effect,
    "C8": evaluate_convex_hull,
}
