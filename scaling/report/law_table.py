"""A table of fitted laws for a write-up, and its LaTeX and Markdown forms."""

import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from scaling.analysis.forecast_summary import select_longest_backtest
from scaling.core.errors import ParameterError
from scaling.core.text import clean_name
from scaling.io.spreadsheet import encode_csv
from scaling.laws import Law, Parameter
from scaling.laws.formatting import NumberFormat
from scaling.report.law_selection import LawSources, Metrics, select_laws

type TableFormat = Literal["latex", "markdown", "csv"]

_PARAMETER_TITLES = {"exponent": "Exponent", "asymptote": "Asymptote", "weight_pos": "Class weight"}
_FORECASTER_TITLES = {"law": "Law", "constant": "Constant", "pow3": "pow3"}
_BACKTEST_COLUMNS = {
    "law": ("estimate", "error"),
    "constant": ("last", "last_error"),
    "pow3": ("pow3", "pow3_error"),
}
_NOT_IDENTIFIED = "†"
_CAPTION = (
    "Power laws, with 90% intervals in brackets. The class weight is that of the positives in the "
    "effective training size. The held-out error is the mean absolute error, in the metric's "
    "units, at the largest training sets when they are forecast from sets smaller by the given "
    "factor. Its baselines are the last value (constant) and a least-squares power law (pow3)."
)
_NOT_IDENTIFIED_NOTE = f"{_NOT_IDENTIFIED} Not identified by the data."
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "`": r"\textasciigrave{}",
        "-": "-{}",  # prevents the ligatures -- and ---
        "−": "$-$",
        "–": "--",
        "×": r"$\times$",
        _NOT_IDENTIFIED: r"$^\dagger$",
    }
)
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>|&~$]")


class _TextRow(NamedTuple):
    study: str
    arm: str
    cells: list[str]


def build_law_table(
    sources: LawSources, metrics: Metrics = None, *, arms: str | Sequence[str] | None = None
) -> pd.DataFrame:
    """Return the parameters and the held-out error of each law, in one row per law.

    Args:
        sources: A study, its directory or a law; a list of them; or a dictionary by display name.
        metrics: One name or several. The default is the target metrics of all the studies.
        arms: The default is each model of each study.

    Returns:
        The columns `study`, `arm` and `metric`. For each of `exponent`, `asymptote` and
        `weight_pos`: the value, `_low` and `_high` (its 90% interval) and `_identified`. For the
        longest backtest: `size_factor`, `held_out_cells`, `coverage`, and the mean absolute errors
        `error_law`, `error_constant` and `error_pow3`, also as `logit_error_law` and so on (in log
        for a loss). What a law lacks is missing.
    """
    rows = [
        {"study": item.study_name or item.label, "arm": item.arm_name, "metric": item.law.metric}
        | _tabulate_parameters(item.law)
        | _tabulate_backtest(item.law)
        for item in select_laws(sources, metrics, arms)
    ]
    column_types = {f"{name}_identified": "boolean" for name in _PARAMETER_TITLES}
    return pd.DataFrame(rows).astype(column_types | {"size_factor": "Int64"})


def format_law_table(table: pd.DataFrame, table_format: TableFormat) -> str:
    """Return rows of `build_law_table` as text, with users' text escaped.

    "latex" is a full-width float that needs only the package booktabs. "csv" has every column.
    """
    match table_format:
        case "csv":
            return encode_csv(table).decode()
        case "latex":
            return _format_latex(_format_rows(table))
        case "markdown":
            return _format_markdown(_format_rows(table))
    raise ParameterError(f"The format must be latex, markdown or csv, got {table_format!r}.")


def _tabulate_parameters(law: Law) -> dict[str, Any]:
    power_law = law.power_law
    parameters = power_law.exponent, power_law.limit, power_law.weight_pos
    missing = Parameter(np.nan, np.nan, np.nan, identified=False)
    columns: dict[str, Any] = {}
    for name, parameter in zip(_PARAMETER_TITLES, parameters, strict=True):
        columns[name] = (parameter or missing).value
        columns[f"{name}_low"] = (parameter or missing).low
        columns[f"{name}_high"] = (parameter or missing).high
        columns[f"{name}_identified"] = bool(parameter.identified) if parameter else None
    return columns


def _tabulate_backtest(law: Law) -> dict[str, Any]:
    backtest = select_longest_backtest(law)
    points = backtest.points if backtest else law.backtests.points[:0]
    errors, logit_errors = {}, {}
    for name, (forecast_column, logit_error_column) in _BACKTEST_COLUMNS.items():
        errors[f"error_{name}"] = (points[forecast_column] - points["observed"]).abs().mean()
        logit_errors[f"logit_error_{name}"] = points[logit_error_column].mean()
    return {
        "size_factor": backtest.size_factor if backtest else None,
        "held_out_cells": len(points),
        "coverage": points["coverage"].mean(),
        **errors,
        **logit_errors,
    }


def _format_rows(table: pd.DataFrame) -> list[_TextRow]:
    """Return each row's unescaped text: its metric, parameters, size factor and errors."""
    rows = []
    for row in table.to_dict("records"):
        bounds = row["asymptote_low"], row["asymptote_high"]
        value_format = NumberFormat.for_values(*bounds, is_rate=max(bounds) <= 1)
        errors = [row[f"error_{name}"] for name in _FORECASTER_TITLES]
        # Use the decimals that give the constant baseline's error three significant digits.
        error_scale = np.nan_to_num(row["error_constant"]) or 1
        error_format = NumberFormat(int(np.clip(2 - np.floor(np.log10(error_scale)), 3, 6)))
        cells = [
            clean_name(row["metric"]),
            _format_parameter(row, "exponent", NumberFormat(2)),
            _format_parameter(row, "asymptote", value_format),
            _format_parameter(row, "weight_pos", NumberFormat(2)),
            "–" if pd.isna(row["size_factor"]) else f"{row['size_factor']}×",
            *map(error_format.format_value, errors),
        ]
        rows.append(_TextRow(clean_name(row["study"]), clean_name(row["arm"]), cells))
    return rows


def _format_parameter(row: Mapping[Any, Any], name: str, number_format: NumberFormat) -> str:
    if pd.isna(row[name]):
        return "–"
    value, low, high = (number_format.format_value(row[name + s]) for s in ("", "_low", "_high"))
    marker = "" if row[f"{name}_identified"] else _NOT_IDENTIFIED
    return f"{value} [{low}, {high}]{marker}"


def _format_caption(rows: Sequence[_TextRow]) -> str:
    has_marker = any(cell.endswith(_NOT_IDENTIFIED) for row in rows for cell in row.cells)
    return f"{_CAPTION} {_NOT_IDENTIFIED_NOTE}" if has_marker else _CAPTION


def _format_latex(rows: Sequence[_TextRow]) -> str:
    """Each study and arm is a heading row, so that long names cannot widen the table."""

    def escape(text: str) -> str:
        return text.translate(_LATEX_ESCAPES)

    def format_line(cells: Sequence[str]) -> str:
        first, *rest = map(escape, cells)
        # The braces stop the preceding \\ from reading a leading [ or * as its argument.
        return " & ".join([f"{{{first}}}", *rest]) + r" \\"

    header = ["Metric", *_PARAMETER_TITLES.values(), "Factor", *_FORECASTER_TITLES.values()]
    lines = [
        r"% Requires \usepackage{booktabs}.",
        r"\begin{table*}",
        rf"\caption{{{escape(_format_caption(rows))}}}",
        r"\label{tab:laws}",
        r"\smallskip\footnotesize\setlength{\tabcolsep}{2pt}",
        r"\begin{tabular*}{\linewidth}{@{\extracolsep{\fill}}llllrrrr@{}}",
        r"\toprule",
        r" & & & & \multicolumn{4}{c}{Held-out error} \\",
        r"\cmidrule{5-8}",
        format_line(header),
    ]
    has_several_arms = len({row.arm for row in rows}) > 1
    for (study, arm), group in groupby(rows, key=lambda row: (row.study, row.arm)):
        lines.append(r"\midrule")
        names = dict.fromkeys(filter(None, [study, arm if has_several_arms else ""]))
        if heading := escape(": ".join(names)):
            lines.append(rf"\rlap{{\parbox[t]{{\linewidth}}{{\strut\itshape {heading}\strut}}}} \\")
        lines += [format_line(row.cells) for row in group]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular*}", r"\end{table*}", ""])


def _format_markdown(rows: Sequence[_TextRow]) -> str:
    def escape(text: str) -> str:
        return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", text)

    error_titles = [f"Error: {name}" for name in _FORECASTER_TITLES]
    lines = [
        ["Study", "Arm", "Metric", *_PARAMETER_TITLES.values(), "Factor", *error_titles],
        ["---"] * 6 + ["---:"] * 4,
    ]
    for study, arm, (metric, *numbers) in rows:
        lines.append([*map(escape, (study, arm, metric)), *numbers])
    text = "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
    return f"{text}\n{_format_caption(rows)}\n"
