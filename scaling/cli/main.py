"""The entry point. Commands import their dependencies lazily, so that `--help` starts quickly."""

import atexit
import gc
import sys
from collections.abc import Callable
from typing import Annotated
lazy from importlib.metadata import version

import typer

from scaling.cli import analysis, roc, select, studies, writeup
from scaling.cli.output import configure_streams
from scaling.core.errors import InputError
lazy from scaling.core.console_logging import log_to_stderr
lazy from scaling.core.text import escape_control_characters

_COMMANDS: dict[str, Callable[..., None]] = {
    "run": studies.run_study,
    "roc": roc.analyze_scores,
    "fit": analysis.fit_laws,
    "forecast": analysis.forecast_metrics,
    "plan": analysis.plan_data,
    "select": select.select_rows,
    "check": analysis.check_forecasts,
    "report": studies.rebuild_report,
    "table": writeup.print_law_table,
    "figure": writeup.save_figure,
    "relabel": studies.rank_labels,
    "export": studies.export_rows,
    "collect": studies.collect_scores,
}
_GC_THRESHOLD = 100_000

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name, command in _COMMANDS.items():
    app.command(name)(command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(version("roc-scaling"))
        raise typer.Exit


@app.callback()
def _prepare_command(
    context: typer.Context,
    _: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Scaling laws for ROC curves. Start with `scaling run towns`."""
    context.with_resource(log_to_stderr())


def main() -> None:
    """Run the command in `sys.argv`. An input or system error exits with its message only."""
    # Imports create long-lived objects, which the garbage collector would rescan, also at exit.
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)
    configure_streams()
    try:
        app()
    except (InputError, OSError, MemoryError) as error:
        sys.exit("\n".join(map(escape_control_characters, f"Error: {error}".splitlines())))
