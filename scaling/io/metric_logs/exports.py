"""Conversion of the layouts that scikit-learn, trackers and spreadsheets use to a row a run."""

import ast
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from scaling.core.errors import AmbiguousInputError, ParameterError
from scaling.core.text import format_names
from scaling.io.metric_logs import headers
from scaling.io.metric_logs.headers import parse_header
from scaling.io.numbers import COUNT_PATTERN
from scaling.io.tables import read_table

CHART_LINE_COLUMN = "line"
"""The column that names each line of a chart: a run, or a group of runs."""

_RECORD_COLUMNS = {"summary", "config", "metrics", "params"}
_METRIC_NAME = re.compile("metric(_name)?|measure|variable|key")
_METRIC_VALUE = re.compile("(metric_)?value|score|result")
_SIZE_HEADER = re.compile(rf"(?P<stem>\D*?)[\s_=@]*(?P<number>{COUNT_PATTERN})")
_REPEAT_HEADER = re.compile(
    rf"(?i)(?:(?P<stem>.*?)[\s_/.-]+)?(?:{headers.REPEAT.pattern})[\s_=-]*(?P<number>\d+)"
)


class UnnamedMetricError(AmbiguousInputError):
    """The table has a column for each size or repeat, and does not name its metric."""


def convert_learning_curve(result: Sequence[ArrayLike], metric_name: str) -> pd.DataFrame:
    """Convert the sizes, training scores and test scores from scikit-learn's `learning_curve`."""
    try:
        sizes, training_scores, test_scores = (np.asarray(part, float) for part in result[:3])
        fold_count = test_scores.reshape(len(sizes), -1).shape[1]
        return pd.DataFrame(
            {
                "n": sizes.repeat(fold_count),
                "seed": np.tile(np.arange(fold_count), len(sizes)),
                metric_name: test_scores.ravel(),
                f"train_{metric_name}": training_scores.ravel(),
            }
        )
    except TypeError, ValueError:
        raise ParameterError(
            "A tuple must be the result of scikit-learn's learning_curve: the sizes, then training "
            "and test scores with a row for each size. Pass anything else as a DataFrame."
        ) from None


def expand_records(table: pd.DataFrame) -> pd.DataFrame:
    """Replace columns of dictionaries, such as `summary` and `config`, by a column for each key."""
    for name in [name for name in table.columns if name in _RECORD_COLUMNS]:
        records = [_parse_record(cell) for cell in table[name].tolist()]
        expanded = pd.json_normalize(records).add_prefix(f"{name}.").set_axis(table.index)
        if expanded.replace("", None).notna().to_numpy().any():
            table = pd.concat([table.drop(columns=name), read_table(expanded)], axis="columns")
    return table


def stack_chart_lines(table: pd.DataFrame) -> pd.DataFrame:
    """Stack the lines of a Weights & Biases chart export.

    It has a column for the x axis, and for each line `RUN - METRIC` with `__MIN` and `__MAX`.
    """
    plotted = [name for name in table.columns if f"{name}__MIN" in table]
    bands = [f"{name}__{bound}" for name in plotted for bound in ("MIN", "MAX")]
    lines: dict[str, dict[str, str]] = {}
    for name in plotted:
        line, _, metric = name.rpartition(" - ")
        lines.setdefault(re.sub(r"^[\w./]+: ", "", line), {})[name] = metric
    if not any(lines):
        return table.drop(columns=bands, errors="ignore")
    axis = table.drop(columns=[*plotted, *bands], errors="ignore")
    parts = []
    for line, metrics in lines.items():
        part = table[list(metrics)].rename(columns=metrics).dropna(how="all")
        part[CHART_LINE_COLUMN] = line
        parts.append(part.drop(columns=axis.columns, errors="ignore").join(axis))
    return pd.concat(parts)


def stack_numbered_columns(
    table: pd.DataFrame, metric: str | None, has_size_column: bool
) -> pd.DataFrame:
    """Stack a column for each repeat (`run_0`), or for each size (`100`, `n=100`, `auc_100`).

    Raises:
        UnnamedMetricError: Neither the headers, a column nor `metric` names the metric.
    """
    key, pattern = ("seed", _REPEAT_HEADER) if has_size_column else ("n", _SIZE_HEADER)
    matches = [match for name in table.columns if (match := pattern.fullmatch(name))]
    stems = {match["stem"] or "" for match in matches}
    columns = [match.string for match in matches]
    if len(matches) < 2 or len(stems) > 1 or key in table or metric in columns:
        return table
    value_name = stems.pop()
    if value_name.lower() in ("", "n") or parse_header(value_name).matches(headers.SIZE):
        if any(parse_header(name).matches(_METRIC_NAME) for name in table.columns):
            value_name = "value"
        elif metric is None:
            raise UnnamedMetricError(
                f"The table has a column for each {'repeat' if has_size_column else 'size'} "
                f"({format_names(columns, 3)}). Name the metric that they hold with --metric."
            )
        else:
            value_name = metric
    if value_name in table:
        return table
    shared = table.drop(columns=columns)
    return pd.concat(
        shared.assign(**{key: match["number"], value_name: table[match.string]})
        for match in matches
    )


def pivot_metric_rows(table: pd.DataFrame, referenced_columns: Collection[str]) -> pd.DataFrame:
    """Convert a long table, with the columns `metric` and `value`, to a column for each metric.

    The table is unchanged if `referenced_columns`, which the user named, include either.
    """
    referenced_keys = {parse_header(name).key for name in referenced_columns}
    candidates = [name for name in table.columns if parse_header(name).key not in referenced_keys]
    name_columns = [name for name in candidates if parse_header(name).matches(_METRIC_NAME)]
    value_columns = [name for name in candidates if parse_header(name).matches(_METRIC_VALUE)]
    if len(name_columns) != 1 or len(value_columns) != 1:
        return table
    names = table[name_columns[0]].astype("str").fillna(value_columns[0]).to_numpy()
    shared = table.drop(columns=[*name_columns, *value_columns])
    if shared.empty or shared.columns.isin(names).any():
        return table
    # Rows that agree in all other columns are one run, unless they repeat a metric.
    groups = pd.MultiIndex.from_frame(shared.astype("str").fillna("")).factorize()[0]
    repeats = pd.Series(groups).groupby([groups, names]).cumcount()
    runs = pd.MultiIndex.from_arrays([groups, repeats]).factorize()[0]
    values = pd.DataFrame({"run": runs, "name": names, "value": table[value_columns[0]].array})
    metrics = values.pivot(index="run", columns="name", values="value")[pd.unique(names)]
    first_rows: pd.DataFrame = shared[~pd.Index(runs).duplicated()]
    return first_rows.assign(**{str(name): column.array for name, column in metrics.items()})


class _LiteralNormalizer(ast.NodeTransformer):
    """Replaces the bare names that `repr` and JSON write, such as `nan` and `null`, by NaN."""

    def visit_Name(self, node: ast.Name) -> ast.Constant:
        return ast.Constant({"true": True, "false": False}.get(node.id, np.nan))

    def visit_Call(self, node: ast.Call) -> Any:
        """Unwrap a typed scalar, such as `np.float64(0.5)`."""
        return self.visit(node.args[0]) if node.args else ast.Constant(np.nan)


def _parse_record(cell: object) -> dict[str, object]:
    if isinstance(cell, str):
        try:
            cell = ast.literal_eval(_LiteralNormalizer().visit(ast.parse(cell, mode="eval")))
        except SyntaxError, TypeError, ValueError, RecursionError, MemoryError:
            return {}
    return cell if isinstance(cell, dict) else {}
