"""The two baseline forecasts that backtests report: the last value, and `pow3`."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from scaling.core.types import FloatArray
from scaling.laws.runs import Runs
from scaling.laws.sizes import BALANCE_TOLERANCE, Sizes, assign_groups

_EXPONENT_GRID = np.geomspace(1e-3, 5, 600)[:, None]
_MIN_ERROR = 1e-6  # pow3 can leave a rate's range, where its logit would be infinite.


class BaselineForecasts(NamedTuple):
    """Forecasts on the working scale, each with shape [size]."""

    last: FloatArray
    pow3: FloatArray


def forecast_baselines(runs: Runs, targets: Sizes) -> BaselineForecasts:
    """Forecast each target from the learning curve of the nearest class ratio and model size."""
    cells = runs.cells
    is_rate = runs.quantity.is_rate
    log_parameters = np.log(cells.sizes.parameters)
    balance_groups = assign_groups(cells.sizes.balance, BALANCE_TOLERANCE)
    curve_ids = balance_groups * len(cells.y) + assign_groups(log_parameters, 0.1)
    distances = np.abs(targets.balance[:, None] - cells.sizes.balance)
    distances += np.abs(np.log(targets.parameters)[:, None] - log_parameters)
    target_curve_ids = curve_ids[distances.argmin(axis=1)]

    errors = expit(cells.y) if is_rate else np.exp(cells.y)
    last = np.empty(len(targets))
    pow3 = np.empty(len(targets))
    for curve_id in np.unique(target_curve_ids):
        is_target = target_curve_ids == curve_id
        indices = np.flatnonzero(curve_ids == curve_id)
        indices = indices[cells.sizes.total[indices].argsort()]
        totals = cells.sizes.total[indices]
        target_totals = targets.total[is_target]
        last[is_target] = np.interp(np.log(target_totals), np.log(totals), cells.y[indices])
        forecast = forecast_pow3(totals, errors[indices], target_totals)
        if is_rate:
            pow3[is_target] = logit(np.clip(forecast, _MIN_ERROR, 1 - _MIN_ERROR))
        else:
            pow3[is_target] = np.log(forecast)
    return BaselineForecasts(last, pow3)


def forecast_pow3(sizes: FloatArray, errors: FloatArray, target_sizes: FloatArray) -> FloatArray:
    """Fit a·n^−b + c by least squares, with a, c ≥ 0 and b ≤ 5, and evaluate it at the targets.

    The fit is linear for each b of a grid, so it finds the global optimum.
    """
    powers = (sizes / sizes.min()) ** -_EXPONENT_GRID  # [exponent, size]
    centred = powers - powers.mean(axis=1, keepdims=True)
    scales = np.maximum(centred @ errors / (np.sum(centred**2, axis=1) + 1e-300), 0)
    floors = errors.mean() - scales * powers.mean(axis=1)
    scales = np.where(floors < 0, powers @ errors / np.sum(powers**2, axis=1), scales)
    floors = np.maximum(floors, 0)
    best = np.sum((floors[:, None] + scales[:, None] * powers - errors) ** 2, axis=1).argmin()
    target_powers = (target_sizes / sizes.min()) ** -_EXPONENT_GRID[best]
    return np.asarray(floors[best] + scales[best] * target_powers)
