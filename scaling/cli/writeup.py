"""The commands that produce tables and figures for a write-up."""

import inspect
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from scaling.cli import options
from scaling.core.errors import ParameterError
lazy from scaling import charts, tables
lazy from scaling.report.law_selection import open_studies

ChartName = Literal[
    "law",
    "predicted-against-observed",
    "backtest-curve",
    "curves-by-size",
    "curves-by-balance",
    "curves-by-arm",
    "curve-differences",
    "arm-gains",
    "heat-maps",
]
Studies = Annotated[list[Path], Argument(metavar="STUDY...", help="Study directories.")]
Arms = Annotated[
    list[str] | None, Option("--arm", help="An arm (experiment variant) to include. Repeatable.")
]
Names = Annotated[
    list[str] | None,
    Option("--name", help="The display name of each study, in order.", show_default="its title"),
]


def print_law_table(
    directories: Studies,
    metrics: options.Metrics = None,
    arms: Arms = None,
    names: Names = None,
    table_format: Annotated[
        Literal["latex", "markdown", "csv"], Option("--format", help="LaTeX needs booktabs.")
    ] = "markdown",
) -> None:
    """Print the exponent, asymptote, class weight and held-out error of each law."""
    table = tables.build_law_table(_name_studies(directories, names), metrics, arms=arms)
    sys.stdout.buffer.write(tables.format_law_table(table, table_format).encode())


def save_figure(
    chart_name: Annotated[ChartName, Argument(help="The chart to draw.")],
    directories: Studies,
    paths: Annotated[
        list[Path], Option("--out", metavar="FILE", help="A .pdf, .svg or .png file. Repeatable.")
    ],
    metrics: options.Metrics = None,
    arms: Arms = None,
    names: Names = None,
    views: Annotated[
        list[str] | None,
        Option(
            "--view",
            help="For a law: linear, logit or log-log. For curves, repeatable: whole, top-right, "
            "logit, fpr or a metric.",
        ),
    ] = None,
    size: Annotated[
        Literal["column", "page"], Option(help="The width, in a two-column paper.")
    ] = "column",
    font: Annotated[str | None, Option(help="An installed font family.")] = None,
) -> None:
    """Draw a chart for a paper. The first three charts take several studies."""
    plot = getattr(charts, chart_name.replace("-", "_"))
    parameters = inspect.signature(plot).parameters
    studies = open_studies(_name_studies(directories, names))
    source: Any = studies
    if "study" in parameters:
        source = _require_one(list(studies.values()), "STUDY", chart_name)
    arguments: dict[str, Any] = {"metrics": metrics, "size": size}
    if arms and "arms" in parameters:
        arguments["arms"] = arms
    elif arms:
        arguments["arm"] = _require_one(arms, "--arm", chart_name)
    if views and "view" not in parameters:
        raise ParameterError(f"The chart {chart_name} takes no --view.")
    if views:
        arguments["view"] = views if len(views) > 1 else views[0]
    chart = plot(source, **arguments)
    charts.save(chart.configure(font=font) if font else chart, *paths)


def _name_studies(directories: list[Path], names: list[str] | None) -> list[Path] | dict[str, Path]:
    if not names:
        return directories
    if len(set(names)) != len(names) or len(names) != len(directories):
        raise ParameterError(
            f"--name must give {len(directories)} distinct names, one per study, got {names}."
        )
    return dict(zip(names, directories, strict=True))


def _require_one[T](values: list[T], name: str, chart_name: str) -> T:
    if len(values) > 1:
        raise ParameterError(f"The chart {chart_name} takes one {name}, got {len(values)}.")
    return values[0]
