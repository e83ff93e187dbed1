"""Reader of a table of runs into a log for each model."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from scaling.core.errors import DataValueError, InsufficientDataError, ParameterError
from scaling.core.text import clean_name, format_names, normalize_name
from scaling.core.types import BoolArray, FloatArray
from scaling.io.columns import merge_spellings
from scaling.io.metric_logs import column_roles, exports, headers
from scaling.io.metric_logs.headers import identify_measure, parse_header
from scaling.io.metric_logs.log import MetricDefinition, MetricLog, MetricParser
from scaling.io.metric_logs.repeats import require_repeats
from scaling.io.metric_logs.values import read_values
from scaling.io.numbers import parse_mixed_numbers
from scaling.io.tables import TableSource, read_raw_table

MetricLogSource = TableSource | tuple[ArrayLike, ...]

_DEFAULT_ARM = "baseline"
_MAX_SIZE = 1e30
_TRAINING_SIZE = re.compile(rf"n|n_(pos|neg)|{headers.SIZE.pattern}")
_OTHER_COUNT = re.compile(rf"val_(pos|neg)|{headers.PARAMETERS.pattern}")
_FINISHED_STATE = r"finished|completed?|succe(ss|eded)|done|ok|terminated|converged|early.?stop\w*"
_UNFINISHED_STATE = r"crashed|fail(ed)?|killed|pending|preempt\w+|pruned|running|scheduled"


def list_metric_columns(
    source: MetricLogSource, parse_metric: MetricParser[MetricDefinition]
) -> list[str]:
    """Return the columns that are named as metrics, except those measured on training data."""
    if isinstance(source, tuple):
        return ["score"]
    try:
        table, _ = _read_runs(source)
    except exports.UnnamedMetricError:
        return []
    return column_roles.find_metric_columns(table, parse_metric)


def read_metric_logs[M: MetricDefinition](
    source: MetricLogSource,
    metric: str | None = None,
    *,
    parse_metric: MetricParser[M],
    size: str | None = None,
    by: str | Sequence[str] | None = None,
    arm: str | None = None,
    parameters: str | None = None,
    higher_is_better: bool | None = None,
) -> dict[str, MetricLog[M]]:
    """Return a log for each value of the columns `by`, or else one log under its arm's name.

    Args:
        source: A table, or the result of scikit-learn's `learning_curve`.
        metric: The metric or its column. The default is the only column named as a metric.
        parse_metric: The parser of ROC metric names.
        size: The column of training sizes, if its header is not a known one.
        by: The columns whose values distinguish the models.
        arm: The value of the column `arm` to read, or without that column, the group to read.
        parameters: The column of model sizes, if its header is not a known one.
        higher_is_better: The direction of a metric whose name is not a known one.

    Raises:
        ColumnNotFoundError: The sizes or the metric are absent.
        AmbiguousInputError: Several columns fit, or runs of one size differ in a setting.
        DataValueError: A size or a value is invalid.
    """
    metric = None if metric is None else str(metric)
    if isinstance(source, tuple):
        metric = metric or "score"
        has_known_direction = identify_measure(metric, parse_metric).higher_is_better is not None
        if higher_is_better is None and not has_known_direction:
            higher_is_better = True
        source = exports.convert_learning_curve(source, metric)
    by = [by] if isinstance(by, str) else list(by or ())
    table, percent_columns = _read_runs(source, metric, size, parameters, by)
    value_columns = column_roles.find_value_columns(table, metric, parse_metric)
    size_columns = column_roles.find_size_columns(table, size, parameters)
    group_columns = _find_group_columns(table, by)
    table, log_names = _select_arm(table, group_columns, arm)

    is_finished = _find_finished_runs(table)
    full_log = read_values(
        {key: table[name].where(is_finished) for key, name in value_columns.items()},
        {
            key: _find_percent_signs(table[name], name in percent_columns)
            for key, name in value_columns.items()
        },
        (metric or value_columns["value"]).strip(),
        higher_is_better,
        parse_metric,
    )
    has_value = full_log.runs["value"].notna().to_numpy()
    ignored_columns = [*value_columns.values(), *size_columns.values(), *group_columns]
    ignored_columns += [
        name for name in table.columns if headers.is_metric_column(table[name], parse_metric)
    ]
    logs = {}
    for name in pd.unique(log_names[has_value]):
        is_in_log = log_names == name
        rows = is_in_log & has_value
        runs = _build_runs(table[rows], size_columns, full_log.runs[rows])
        require_repeats(table[rows], runs, ignored_columns)
        missing_count = int(np.sum(is_in_log & ~has_value))
        logs[str(name)] = replace(full_log, runs=runs, missing_count=missing_count)
    return logs


def _read_runs(
    source: TableSource,
    metric: str | None = None,
    size: str | None = None,
    parameters: str | None = None,
    by: Sequence[str] = (),
) -> tuple[pd.DataFrame, set[str]]:
    """Return a table with a row for each run, and the source columns that had % signs."""
    if isinstance(
        source, pd.DataFrame
    ):  # The result of groupby("n").mean() has sizes as its index.
        levels = [name for name in source.index.names if name and name not in source]
        source = source.reset_index(levels) if levels else source
    raw_table = read_raw_table(source)
    cells = raw_table.cells
    percent_columns = {name for name in cells.columns if _find_percent_signs(cells[name]).any()}
    named_keys = {parse_header(name).key for name in (size, parameters) if name}
    count_columns = [
        name
        for name in cells.columns
        if parse_header(name).matches(_TRAINING_SIZE, _OTHER_COUNT)
        or parse_header(name).key in named_keys
    ]
    table = raw_table.parse_columns(text_columns=count_columns)
    table = exports.stack_chart_lines(exports.expand_records(table))
    has_sizes = any(parse_header(name).matches(_TRAINING_SIZE) for name in table.columns)
    table = exports.stack_numbered_columns(table, metric, has_sizes or size is not None)
    referenced_columns = [name for name in (metric, *by) if name]
    return exports.pivot_metric_rows(table, referenced_columns), percent_columns


def _find_percent_signs(column: pd.Series, had_signs: bool = False) -> BoolArray:
    """Find the cells with a % sign. If `had_signs`, all cells of a parsed column had one."""
    if column.dtype.kind not in "OU":
        return np.full(len(column), had_signs)
    return np.array([isinstance(cell, str) and "%" in cell for cell in column.tolist()])


def _find_group_columns(table: pd.DataFrame, by: Sequence[str]) -> list[str]:
    line_column = exports.CHART_LINE_COLUMN
    if not by and line_column in table and not table[line_column].is_unique:
        return [line_column]
    return [column_roles.require_column(table, name) for name in by]


def _select_arm(
    table: pd.DataFrame, group_columns: list[str], arm: str | None
) -> tuple[pd.DataFrame, NDArray[np.str_]]:
    """Return the rows of `arm`, and for each the name of the log that it belongs to."""
    arm_column = column_roles.match_column(table, "arm")
    name_columns = group_columns or ([arm_column] if arm_column else [])
    log_names = np.full(len(table), _DEFAULT_ARM)
    if name_columns:
        log_names = _format_group_names(table, name_columns)
    arm_names = log_names
    if arm_column and arm_column not in group_columns:
        arm_names = _format_group_names(table, [arm_column])
        arm = arm or (arm_names[0] if len(set(arm_names)) == 1 else _DEFAULT_ARM)
    if arm is None:
        return table, log_names
    available = list(dict.fromkeys(arm_names.tolist()))
    matches = [name for name in available if normalize_name(name) == normalize_name(arm)]
    if not matches:
        raise ParameterError(
            f"The table has no arm {arm!r}. Available arms: {format_names(available)}."
        )
    is_selected = arm_names == (arm if arm in matches else matches[0])
    return table[is_selected], log_names[is_selected]


def _format_group_names(table: pd.DataFrame, columns: list[str]) -> NDArray[np.str_]:
    def format_column(name: str) -> pd.Series:
        text = merge_spellings(table[name].astype("str"))
        if table[name].dtype.kind == "f":
            text = text.str.removesuffix(".0")
        return text.fillna(_DEFAULT_ARM if parse_header(name).key == "arm" else "none")

    rows = zip(*map(format_column, columns), strict=True)
    return np.array([clean_name(", ".join(values)) for values in rows])


def _find_finished_runs(table: pd.DataFrame) -> BoolArray:
    """Find the runs that finished. A tracker keeps the last logged value of any other run too."""
    columns = [name for name in table.columns if parse_header(name).matches(headers.STATE)]
    if not columns:
        return np.ones(len(table), bool)
    states = table[columns[0]].astype("str").str.lower()
    is_finished = states.str.fullmatch(_FINISHED_STATE)
    if is_finished.any():
        return (is_finished | states.isna()).to_numpy()
    is_unfinished = states.str.fullmatch(_UNFINISHED_STATE)
    if is_unfinished.all():
        raise InsufficientDataError(
            f"Column {columns[0]!r} shows no finished run. Delete the column to use all runs."
        )
    return ~is_unfinished.to_numpy()


def _build_runs(
    table: pd.DataFrame, size_columns: dict[str, str], values: pd.DataFrame
) -> pd.DataFrame:
    columns = {key: _parse_sizes(table[name]) for key, name in size_columns.items()}
    if "n" not in columns:
        columns["n"] = columns["n_pos"] + columns["n_neg"]
    columns |= {str(key): cells.to_numpy() for key, cells in values.items() if cells.notna().any()}
    runs = pd.DataFrame(columns, table.index)
    repeat_columns = [name for name in table.columns if headers.is_repeat_column(table[name])]
    seed_columns = [name for name in repeat_columns if not table[name].is_unique] or repeat_columns
    if seed_columns:
        runs["seed"] = pd.factorize(_format_group_names(table, seed_columns))[0]
    return runs


def _parse_sizes(column: pd.Series) -> FloatArray:
    sizes = parse_mixed_numbers(column, is_size=True)
    invalid_rows = np.flatnonzero(~((sizes >= 1 / _MAX_SIZE) & (sizes <= _MAX_SIZE)))
    if invalid_rows.size:
        row = int(invalid_rows[0])
        value = "no value" if np.isnan(sizes[row]) else f"{sizes[row]:g}"
        raise DataValueError(
            f"Row {column.index[row]} has {value} in column {column.name!r}, which must hold "
            "positive, finite sizes. Correct the cell, or delete the row."
        )
    return sizes
