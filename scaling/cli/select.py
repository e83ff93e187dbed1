"""`scaling select`: choose the unlabelled rows to label next."""

from pathlib import Path
from typing import Annotated

from typer import Option
lazy import pandas as pd

from scaling.cli import options
from scaling.cli.output import print_answers, print_json
from scaling.cli.studies import require_new_file
lazy from scaling.core.filesystem import write_atomically
lazy from scaling.core.text import escape_control_characters
lazy from scaling.io.numbers import parse_count
lazy from scaling.io.spreadsheet import encode_csv, simplify_column
lazy from scaling.public_study import Study
lazy from scaling.report.text.selection import build_selection_answers


def select_rows(
    directory: options.StudyDirectory,
    pool: Annotated[
        Path, Option(metavar="PATH", help="The unlabelled rows, with the study's input columns.")
    ],
    count: Annotated[str, options.build_count_option("The number of rows to select.")],
    metric: Annotated[
        str | None,
        Option(metavar="NAME", help="The metric to improve.", show_default="the study's first"),
    ] = None,
    out: Annotated[Path, Option(metavar="FILE", help="The CSV to write.")] = Path("batch.csv"),
    arm: options.Arm = None,
    commands: options.Commands = None,
    timeout: options.Timeout = None,
    data: options.DataPath = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    as_json: options.AsJson = False,
) -> None:
    """Choose which unlabelled rows to label, and forecast what they will gain."""
    require_new_file(out)
    settings = {"command": commands, "timeout": timeout, "data": data}
    batch = Study(directory).select_batch(
        pool, parse_count(count), metric, arm=arm, workers=workers, scheduler=scheduler, **settings
    )
    columns = batch.build_raw_table().items()
    table = pd.DataFrame({name: simplify_column(values) for name, values in columns})
    write_atomically(out, encode_csv(table))
    if as_json:
        print_json(batch.forecast.model_dump(mode="json"))
        return
    print_answers(build_selection_answers(batch.forecast))
    print(
        escape_control_characters(
            f"{out} lists the rows. Label them, append them to your data, and run the study again."
        )
    )
