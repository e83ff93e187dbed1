"""Minimises the pinball loss of forecasts and their intervals, by chord (frozen Jacobian) steps.

The Jacobian is taken once, at the initial prior, which no data were fitted to. Each fold then
iterates from that prior on its own training problems, so a held-out source reaches no stage of it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from scaling.laws.inference.prior import Prior
from tuning.sources import get_fold

# One step adds this much to these hyperparameters, and multiplies any other by e^½.
ADDITIVE_STEPS = {
    "slope_mean": 0.1,
    "decay_mean": 0.1,
    "decay_per_span": 0.05,
    "drift_growth": 0.3,
    "gap_slope_mean": 0.1,
    "gap_decay_mean": 0.05,
    "network_log_gain": 0.2,
    "log_gain_per_gap": 0.3,
    "log_gain_per_training_slope": 0.3,
    "log_gain_shift": 0.2,
    "log_gain_per_log_size": 0.2,
}
DIFFERENCE_STEP = 0.5
RIDGE_PENALTY = 0.005  # towards the initial prior, for each squared step
BIAS_PENALTY = 1.0  # for each suite's squared mean error, in units of its typical error
MAX_ERROR = 2.0
PINBALL_SLOPES = 1 - 2 * np.array([[0.5], [0.05], [0.95]])
# Each suite's weight in the loss, and its typical error.
SUITES = {
    "LCDB": (2.5, 0.1),
    "LCDB, three sizes": (0.4, 0.12),
    "IC": (2.5, 0.025),
    "language": (0.2, 0.02),
    "Harvey, long": (0.5, 0.12),
    "Harvey, short": (0.4, 0.05),
    "grids": (1.5, 0.15),
    "practice tails": (0.7, 0.25),
    "practice AUC": (0.7, 0.1),
    "noisy laws": (0.5, 0.06),
    "simulated tails": (1.5, 0.07),
    "studies": (0.4, 0.15),
}
PILOT_WEIGHTS = {"corpus": 2, "tables": 0.7, "practice": 0.1}  # for each model
PILOT_ERROR = 0.2


def move_prior(prior: Prior, names: Sequence[str], steps: np.ndarray) -> Prior:
    """Return `prior`, with each of `names` set to `steps` away from its initial value."""
    values = {}
    for name, step in zip(names, steps.tolist(), strict=True):
        initial = getattr(Prior(), name)
        if name in ADDITIVE_STEPS:
            values[name] = initial + ADDITIVE_STEPS[name] * step
        else:
            values[name] = initial * float(np.exp(step / 2))
    return replace(prior, **values)


def compute_jacobian(problem, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the errors at the initial prior, and their derivatives with shape [name, 3, point]."""
    errors = problem.compute_errors(Prior())
    steps = DIFFERENCE_STEP * np.eye(len(names))
    shifted = np.array([problem.compute_errors(move_prior(Prior(), names, row)) for row in steps])
    return errors, (shifted - errors) / DIFFERENCE_STEP


class Stage:
    """Learns the hyperparameters `names` from `problems`."""

    def __init__(self, problems: Sequence, names: Sequence[str]) -> None:
        self.problems = problems
        self.names = names
        errors, jacobians = zip(*(compute_jacobian(p, names) for p in problems), strict=True)
        self._initial_errors = np.hstack(errors)
        self._jacobian = np.concatenate(jacobians, axis=-1)

        point_counts = [problem_errors.shape[1] for problem_errors in errors]
        table = pd.DataFrame({"suite": [problem.suite for problem in problems]})
        table["fold"] = [get_fold(problem.source) for problem in problems]
        table[["weight", "scale"]] = [_get_suite_settings(suite) for suite in table["suite"]]
        table["weight"] /= table.groupby("suite")["suite"].transform("size") * point_counts
        self._points = table.loc[table.index.repeat(point_counts)]

    def fit(self, prior: Prior, held_out_fold: int | None, iteration_count: int) -> Prior:
        """Return `prior` with `names` learnt from the problems outside `held_out_fold`."""
        is_training = (self._points["fold"] != held_out_fold).to_numpy()
        problems = [p for p in self.problems if get_fold(p.source) != held_out_fold]
        steps = np.zeros(len(self.names))
        errors = self._initial_errors[:, is_training]
        for iteration in range(iteration_count):
            if iteration:
                current = move_prior(prior, self.names, steps)
                errors = np.hstack([problem.compute_errors(current) for problem in problems])
            steps = self._solve(errors, steps, is_training)
        return move_prior(prior, self.names, steps)

    def score(self, fold_priors: Sequence[Prior]) -> tuple[float, float, float]:
        """Return the held-out absolute error, interval loss and bias, in typical errors."""
        errors = np.hstack(
            [p.compute_errors(fold_priors[get_fold(p.source)]) for p in self.problems]
        )
        weights = self._points["weight"] / self._points["weight"].sum() / self._points["scale"]
        losses = (np.abs(errors) + PINBALL_SLOPES * errors) @ weights.to_numpy()
        return losses[0], losses[1:].sum(), errors[0] @ weights

    def _solve(self, errors: np.ndarray, start: np.ndarray, is_training: np.ndarray) -> np.ndarray:
        """Minimise the loss, with `errors` linear in the steps about `start`."""
        points = self._points[is_training]
        scales = points["scale"].to_numpy()
        weights = (points["weight"] / points["weight"].sum()).to_numpy()
        jacobian = self._jacobian[..., is_training] / scales
        errors = errors.clip(-MAX_ERROR, MAX_ERROR) / scales
        corner_radii = np.array([[0.5], [0.1], [0.1]])  # The loss's corner is rounded.
        suite_weights = pd.get_dummies(points["suite"]).to_numpy().T * weights  # [suite, point]
        suite_totals = suite_weights.sum(axis=1)

        def compute_loss(steps):
            moved = errors + np.tensordot(steps - start, jacobian, 1)
            magnitudes = np.hypot(moved, corner_radii)
            biases = suite_weights @ moved[0] / suite_totals
            loss = np.sum(weights * (magnitudes + PINBALL_SLOPES * moved))
            loss += BIAS_PENALTY * suite_totals @ biases**2 + RIDGE_PENALTY * steps @ steps
            derivatives = weights * (moved / magnitudes + PINBALL_SLOPES)
            derivatives[0] += 2 * BIAS_PENALTY * biases @ suite_weights
            return loss, np.tensordot(jacobian, derivatives, 2) + 2 * RIDGE_PENALTY * steps

        return minimize(compute_loss, start, jac=True, method="L-BFGS-B", tol=1e-6).x


def _get_suite_settings(suite: str) -> tuple[float, float]:
    """A pilot suite is named `collection, model`. A suffix `, AUC` makes no difference."""
    suite = suite.removesuffix(", AUC")
    return SUITES.get(suite) or (PILOT_WEIGHTS[suite.partition(",")[0]], PILOT_ERROR)
