"""Selection of the columns that hold the sizes and the metric."""

import re
from collections.abc import Sequence

import pandas as pd

from scaling.core.errors import AmbiguousInputError, ColumnNotFoundError
from scaling.core.text import format_names
from scaling.io.metric_logs import headers
from scaling.io.metric_logs.headers import identify_measure, parse_header
from scaling.io.metric_logs.log import MetricDefinition, MetricParser

_METRIC_HINT = "Name one with --metric."
_SIZE_HINT = "Name one with --size."
# Two values of a parameter count are two models, and too few for a law in model size.
_MIN_MODEL_SIZES = 3


def match_column(table: pd.DataFrame, name: str) -> str | None:
    """Return the column `name` in any spelling, with or without a prefix such as `params.`."""
    expected = parse_header(name)
    matches = [column for column in table.columns if parse_header(column).key == expected.key]
    in_section = [column for column in matches if parse_header(column).section == expected.section]
    return _get_single_match(in_section or matches, repr(name), "Keep one of them.")


def require_column(table: pd.DataFrame, name: str) -> str:
    """Return `match_column(table, name)`, or raise ColumnNotFoundError."""
    column = match_column(table, name)
    if column is None:
        raise ColumnNotFoundError(
            f"The table has no column {name!r}. Its columns are {format_names(table.columns)}."
        )
    return column


def find_metric_columns(
    table: pd.DataFrame, parse_metric: MetricParser[MetricDefinition]
) -> list[str]:
    """Return the columns of held-out metrics, or of training metrics if there are no others."""
    names = [name for name in table.columns if headers.is_metric_column(table[name], parse_metric)]
    return [name for name in names if not _is_training_metric(name, names, parse_metric)] or names


def find_value_columns(
    table: pd.DataFrame, metric: str | None, parse_metric: MetricParser[MetricDefinition]
) -> dict[str, str]:
    """Return the source columns for `value`, and if present `training_value` and `stderr`."""
    metric_columns = find_metric_columns(table, parse_metric)
    value_column = _select_metric_column(table, metric, metric_columns, parse_metric)
    measure = identify_measure(value_column, parse_metric)
    same_measure = [
        name for name in table.columns if identify_measure(name, parse_metric) == measure
    ]
    training_columns = [
        name
        for name in same_measure
        if _is_training_metric(name, same_measure, parse_metric)
        and not parse_header(name).is_setting
    ]
    # The name of a standard error may omit the metric if there is only one.
    stderr_prefixes: list[str | None] = [parse_header(value_column).key]
    if set(metric_columns) <= {value_column}:
        stderr_prefixes.append(None)
    columns = {"value": value_column}
    for name in table.columns:
        stderr_match = headers.STDERR.fullmatch(parse_header(name).key)
        if stderr_match and stderr_match[1] in stderr_prefixes:
            columns.setdefault("stderr", name)
        elif name in training_columns and value_column not in training_columns:
            columns.setdefault("training_value", name)
    return columns


def find_size_columns(
    table: pd.DataFrame, size: str | None, parameters: str | None
) -> dict[str, str]:
    """Return the source columns for `n` or `n_pos` and `n_neg`, and for the other counts."""
    columns = {"n": require_column(table, size)} if size else _find_class_columns(table, "n")
    if not columns:
        total_column = match_column(table, "n") or _get_single_match(
            _find_varying_columns(table, headers.SIZE, 2), "the training size", _SIZE_HINT
        )
        if total_column is None:
            raise ColumnNotFoundError(
                "The table needs training sizes, in a column 'n' or in 'n_pos' and 'n_neg'. Its "
                f"columns are {format_names(table.columns)}. {_SIZE_HINT}"
            )
        columns = {"n": total_column}
    if parameters:
        columns["parameters"] = require_column(table, parameters)
    else:
        varying = _find_varying_columns(table, headers.PARAMETERS, _MIN_MODEL_SIZES)
        candidates = [name for name in varying if name not in columns.values()]
        if candidates and table[candidates[0]].astype("str").dropna().str.match(r"\d").all():
            columns["parameters"] = candidates[0]
    return columns | _find_class_columns(table, "val")


def _select_metric_column(
    table: pd.DataFrame,
    metric: str | None,
    metric_columns: list[str],
    parse_metric: MetricParser[MetricDefinition],
) -> str:
    if metric is None:
        column = _get_single_match(metric_columns, "a metric", _METRIC_HINT)
        if column is None:
            raise ColumnNotFoundError(
                "No column has both a metric's name and numeric values: "
                f"{format_names(table.columns)}. {_METRIC_HINT}"
            )
        return column
    split = parse_header(metric).split
    measure = identify_measure(metric, parse_metric)
    matches = [
        name
        for name in (table.columns if split else metric_columns)
        if identify_measure(name, parse_metric) == measure
        and split in ("", parse_header(name).split)
    ]
    # Only its exact name selects a training metric over a held-out one.
    named = match_column(table, metric)
    if named and (named == metric or named in matches or not matches):
        return named
    return _get_single_match(matches, repr(metric), _METRIC_HINT) or require_column(table, metric)


def _is_training_metric(
    name: str, columns: Sequence[str], parse_metric: MetricParser[MetricDefinition]
) -> bool:
    """Return whether `name` is measured on training data, as Keras' `loss` beside `val_loss` is."""
    if parse_header(name).split:
        return parse_header(name).is_training
    return any(
        parse_header(other).split
        and not parse_header(other).is_training
        and identify_measure(other, parse_metric) == identify_measure(name, parse_metric)
        for other in columns
    )


def _find_class_columns(table: pd.DataFrame, prefix: str) -> dict[str, str]:
    keys = (f"{prefix}_pos", f"{prefix}_neg")
    columns = {key: name for key in keys if (name := match_column(table, key))}
    return columns if len(columns) == 2 else {}


def _find_varying_columns(
    table: pd.DataFrame, role: re.Pattern[str], min_distinct_count: int
) -> list[str]:
    names = (name for name in table.columns if parse_header(name).matches(role))
    return [name for name in names if table[name].astype("str").nunique() >= min_distinct_count]


def _get_single_match(matches: list[str], description: str, hint: str) -> str | None:
    if len(matches) > 1:
        raise AmbiguousInputError(
            f"The table has several columns for {description}: {format_names(matches)}. {hint}"
        )
    return matches[0] if matches else None
