"""Laws for tables that hold a metric's values, and no ROC curves."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from scaling.core.errors import AmbiguousInputError, InputError
from scaling.core.types import ClassCounts
from scaling.io.metric_logs import MetricLog, MetricLogSource, list_metric_columns, read_metric_logs
from scaling.laws.diagnostics import is_near_chance
from scaling.laws.fits import TableFit
from scaling.laws.inference.prior import Prior, load_prior
from scaling.laws.law import Law
from scaling.laws.quantity import Quantity
from scaling.laws.runs import Runs
from scaling.laws.sizes import Sizes, TooFewSizesError, require_enough_sizes
from scaling.laws.square_root import compute_slope_from_logs
from scaling.roc import Metric

logger = logging.getLogger(__name__)


def fit(
    source: MetricLogSource, metric: str | None = None, arm: str | None = None, **options: Any
) -> Law:
    """Fit a law to a table with a row for each run. `options` are those of `read_metric_logs`.

    Raises AmbiguousInputError if the table has several models and `arm` names none.

    >>> import pandas as pd
    >>> n = 100 * 2 ** np.arange(5)
    >>> print(fit(pd.DataFrame({"n": n, "error": 0.1 + 2 / n**0.5}), "error").power_law)
    error = 0.1 + 2·n^−0.5
    """
    laws = fit_each(source, metric, arm, **options)
    if len(laws) > 1:
        raise AmbiguousInputError(
            f"The table has several models: {', '.join(laws)}. Name one as the `arm`."
        )
    return next(iter(laws.values()))


def fit_each(
    source: MetricLogSource, metric: str | None = None, arm: str | None = None, **options: Any
) -> dict[str, Law]:
    """Fit a law to each model of a table, and return them by name.

    A model with too few sizes is skipped with a warning. Raises TooFewSizesError if all have.
    """

    def read_all_metrics(model_name: str) -> Iterator[MetricLog[Metric]]:
        for column in list_metric_columns(source, parse_metric=Metric.parse):
            with suppress(InputError, KeyError):  # Columns that were not requested may be invalid.
                yield read_metric_logs(
                    source, column, parse_metric=Metric.parse, arm=arm, by=options.get("by")
                )[model_name]

    def fit_model(model_name: str, log: MetricLog[Metric]) -> Law:
        return fit_log(
            log,
            model_name,
            compute_slope=lambda: compute_slope_from_logs(log.metric, read_all_metrics(model_name)),
        )

    logs = read_metric_logs(source, metric, parse_metric=Metric.parse, arm=arm, **options)
    laws = {}
    errors = {}
    for model_name, log in logs.items():
        try:
            laws[model_name] = fit_model(model_name, log)
        except TooFewSizesError as error:
            errors[model_name] = error
    if not laws:
        raise next(iter(errors.values()))
    for model_name, skipped in errors.items():
        logger.warning("Model %r is skipped for %s. %s", model_name, logs[model_name].name, skipped)
    return laws


def fit_log(
    log: MetricLog[Metric],
    arm: str | None = None,
    *,
    compute_slope: Callable[[], float | None] = lambda: None,
    prior: Prior | None = None,
) -> Law:
    """Fit a law to one model's runs. Raises TooFewSizesError with fewer than three sizes."""
    runs = convert_log(log)
    require_enough_sizes(runs.sizes)
    table_fit = TableFit(runs, prior or load_prior())
    return Law(
        table_fit, log, arm, is_near_chance=is_near_chance(runs), compute_slope=compute_slope
    )


def convert_log(log: MetricLog[Metric]) -> Runs:
    columns = dict(zip(log.runs.columns, log.runs.to_numpy(float).T, strict=True))
    half_sizes = columns["n"] / 2
    unknown = np.full(len(log.runs), np.nan)
    validation = None
    if "val_pos" in columns:
        counts = (max(int(columns[name].min()), 1) for name in ("val_pos", "val_neg"))
        validation = ClassCounts(*counts)
    # Values such as 0.2 or 2 are more often exact than rounded, so the step is capped.
    max_rounding_step = 0.01 if log.is_rate else 0.02 * float(np.median(columns["value"]))
    return Runs(
        Quantity(log.name, log.higher_is_better, log.is_rate, log.metric),
        Sizes.broadcast(
            columns.get("n_pos", half_sizes),
            columns.get("n_neg", half_sizes),
            columns.get("parameters", 1),
        ),
        columns["value"],
        training_values=columns.get("training_value", unknown),
        standard_errors=columns.get("stderr", unknown),
        validation=validation,
        rounding_step=min(log.rounding_step, max_rounding_step),
    )
