"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

TABLE_PANEL = "Tables of metrics"

_MODEL_KINDS = "tabular, boosting, linear, mlp, probe, encoder, bert, resnet, or an import path."


def build_column_option(help_text: str, panel: str | None = None) -> Any:
    return Option(metavar="COLUMN", help=help_text, rich_help_panel=panel)


def build_count_option(help_text: str) -> Any:
    return Option(metavar="COUNT", help=help_text)


# Studies
Experiment = Annotated[
    str, Argument(help="An experiment file, a data file, a directory of images, or `towns`.")
]
StudyDirectory = Annotated[Path, Argument(metavar="STUDY", help="A study directory.")]
OutputDirectory = Annotated[
    Path | None, Option(metavar="DIR", help="The study directory.", show_default="NAME-study")
]
Workers = Annotated[
    int | None, Option(help="The number of worker processes.", show_default="one per core")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Train on this Dask cluster.")]
Model = Annotated[str | None, Option(metavar="KIND", help=_MODEL_KINDS)]
Models = Annotated[
    list[str] | None,
    Option("--model", metavar="KIND", help=f"{_MODEL_KINDS} Repeat it to compare models."),
]
Commands = Annotated[
    list[str] | None,
    Option(
        "--command",
        metavar="COMMAND",
        help="Train with this program, as in 'python train.py {train} {validation} {output} "
        "{seed}'. Repeat it to compare commands.",
    ),
]
Timeout = Annotated[
    float | None, Option(metavar="SECONDS", help="The time limit of each job of --command.")
]

# Training data
DataPath = Annotated[
    Path | None, Option(metavar="PATH", help="The experiment's data file, or its directory.")
]
Label = Annotated[str | None, build_column_option("The label column.")]
Positive = Annotated[str | None, Option(metavar="CLASS", help="The positive class.")]
Negative = Annotated[
    str | None, Option(metavar="CLASS", help="The negative class. Other classes are excluded.")
]
Categorical = Annotated[
    list[str] | None, build_column_option("A column to read as categorical. Repeatable.")
]
Text = Annotated[list[str] | None, build_column_option("A column to read as text. Repeatable.")]
Drop = Annotated[list[str] | None, build_column_option("A column to exclude. Repeatable.")]
Keep = Annotated[
    list[str] | None,
    build_column_option(
        "A column to use as an ordinary input: never excluded, or taken as the group or time. "
        "Repeatable."
    ),
]
Group = Annotated[
    str | None, build_column_option("Rows with the same value stay on one side of the split.")
]
Time = Annotated[
    str | None, build_column_option("The time of each row. The latest rows are for validation.")
]
Split = Annotated[
    str | None,
    Option(
        metavar="random|order",
        help="Split at random, ignoring groups, dates and duplicates, or into blocks of "
        "consecutive rows.",
    ),
]
Validation = Annotated[
    str | None, Option(metavar="ROWS|FILE", help="The number of validation rows, or their file.")
]

# Laws
Results = Annotated[
    Path, Argument(help="A study directory, or a table with one row per training run.")
]
Metrics = Annotated[
    list[str] | None,
    Option("--metric", metavar="NAME", help="A target metric, such as TNR@95%TPR. Repeatable."),
]
Arm = Annotated[
    str | None,
    Option(
        help="The arm (experiment variant), or one model of --by.", show_default="the best model"
    ),
]
SizeColumn = Annotated[str | None, build_column_option("The training set size.", TABLE_PANEL)]
ModelColumns = Annotated[
    list[str] | None,
    build_column_option("Identifies the model. Each model gets its own law.", TABLE_PANEL),
]
ParameterColumn = Annotated[
    str | None, build_column_option("The parameter count, for a joint law.", TABLE_PANEL)
]
HigherIsBetter = Annotated[
    bool | None,
    Option(
        "--higher-is-better/--lower-is-better",
        help="The direction of a metric with an unknown name.",
        show_default=False,
        rich_help_panel=TABLE_PANEL,
    ),
]

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
