"""Interpretation of a metric's column: its direction, units, range and rounding."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from scaling.core.errors import (
    AmbiguousInputError,
    DataValueError,
    InputError,
    InsufficientDataError,
    ParameterError,
)
from scaling.core.types import BoolArray, FloatArray
from scaling.io.metric_logs.headers import identify_measure, parse_header
from scaling.io.metric_logs.log import MetricDefinition, MetricLog, MetricParser
from scaling.io.numbers import parse_mixed_numbers

_MAX_DECIMALS = 6


def read_values[M: MetricDefinition](
    columns: Mapping[str, pd.Series],
    has_percent_sign: Mapping[str, BoolArray],
    name: str,
    higher_is_better: bool | None,
    parse_metric: MetricParser[M],
) -> MetricLog[M]:
    """Return a log of all rows, without sizes.

    Args:
        columns: The source column for `value`, and any for `stderr` and `training_value`.
        has_percent_sign: For each of `columns`, the cells that are fractions once parsed.
        name: The metric's name, as the user or the header gave it.
        higher_is_better: The user's direction, or None to infer it from the name.
        parse_metric: The parser of ROC metric names.
    """
    column_name = str(columns["value"].name)
    measure = identify_measure(name, parse_metric)
    if measure.higher_is_better is None:
        measure = identify_measure(column_name, parse_metric)
    runs = pd.DataFrame({key: parse_mixed_numbers(column) for key, column in columns.items()})
    runs = runs.where(runs.abs() < np.inf)
    if runs["value"].isna().all():
        raise InsufficientDataError(f"Column {column_name!r} has no value for any finished run.")
    known_direction = measure.higher_is_better
    is_loss = measure.is_loss
    # scikit-learn negates a loss, so that a higher score is always better.
    is_negative = runs["value"].min() < runs["value"].max() <= 0
    if is_negative and (known_direction is False or higher_is_better):
        runs = runs.abs()
        if known_direction is not False:
            name = f"−{name}"
            is_loss = True
        name = name.replace("neg_", "")
        known_direction = higher_is_better = False
    higher_is_better = _resolve_direction(column_name, known_direction, higher_is_better)

    values = runs["value"].to_numpy(copy=True)
    has_percent_header = parse_header(column_name).in_percent
    is_in_rate_range = np.nanmax(values) <= (100 if higher_is_better else 1)
    is_rate = not is_loss and bool(
        known_direction is not None or is_in_rate_range or has_percent_header
    )
    in_percent = False
    if is_rate:
        bare_values = values[~has_percent_sign["value"]]
        in_percent = has_percent_header or _are_percentages(bare_values, column_name)
        for key in columns if in_percent else ():
            runs[key] /= np.where(has_percent_sign[key], 1, 100)
        in_percent |= bool(has_percent_sign["value"].any())
    min_decimals = 2 if in_percent else int(is_rate)
    log = MetricLog(
        runs,
        _format_metric_name(name, parse_metric),
        measure.metric,
        higher_is_better,
        is_rate,
        in_percent,
        rounding_step=_find_rounding_step(runs["value"].dropna().to_numpy(), min_decimals),
        column=column_name,
    )
    _require_range(log, columns["value"].index, values)
    return log


def _resolve_direction(column_name: str, known: bool | None, requested: bool | None) -> bool:
    if known is None:
        if requested is None:
            raise AmbiguousInputError(
                f"The name {column_name!r} does not show which direction is better. Give "
                "--higher-is-better or --lower-is-better."
            )
        return requested
    if requested not in (None, known):
        raise ParameterError(
            f"{column_name!r} is better when {'higher' if known else 'lower'}. Rename the column "
            "if it is another metric."
        )
    return known


def _require_range(
    log: MetricLog[MetricDefinition], row_numbers: pd.Index, source_values: FloatArray
) -> None:
    values = log.runs["value"].to_numpy()
    invalid_rows = np.flatnonzero((values < 0) | (values > log.max_value + 1e-9))
    if not invalid_rows.size:
        return
    row = int(invalid_rows[0])
    hint = "Check that the column holds that metric."
    if values[row] < 0 and log.higher_is_better:
        hint = (
            "A negative R², MCC or kappa is worse than a constant prediction, and no law of a rate "
            "describes it. Delete the sizes at which it is negative, or fit an error such as MSE."
        )
    raise DataValueError(
        f"{log.column!r} must be in [0, {log.max_value:g}], but row {row_numbers[row]} has "
        f"{source_values[row]:g}. {hint}"
    )


def _are_percentages(values: FloatArray, column_name: str) -> bool:
    """Return whether rates without a % sign are percentages. Reject a mix with fractions."""
    hint = "Write every value as a fraction or with a % sign; if it is not a rate, name it 'loss'."
    small = values[(values > 0) & (values <= 1)]
    large = values[values > 1]
    if large.size and large.max() > 100:
        raise DataValueError(f"{column_name!r} is a rate, but one value is {large.max():g}. {hint}")
    # An error that falls from 4% to 0.7% crosses 1 without a large ratio between neighbours.
    max_ratio = 10 if large.size > 1 else 4
    if small.size and large.size and (large.max() <= 2 or large.min() >= max_ratio * small.max()):
        raise AmbiguousInputError(
            f"{column_name!r} holds both {small.max():g} and {large.min():g}, which may be "
            f"fractions or percentages. {hint}"
        )
    return large.size > 0


def _find_rounding_step(values: FloatArray, min_decimals: int) -> float:
    for decimals in range(min_decimals, _MAX_DECIMALS + 1):
        if np.allclose(values.round(decimals), values, rtol=1e-7, atol=0):
            return float(f"1e-{decimals}")
    return 0.0


def _format_metric_name(name: str, parse_metric: MetricParser[MetricDefinition]) -> str:
    if name.lower() in ("accuracy", "error", "loss"):
        return name.lower()
    with suppress(InputError):
        return parse_metric(name).name
    return name
