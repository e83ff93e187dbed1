"""The commands that train models, or that create or rebuild a study."""

import re
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from scaling.cli import options
from scaling.cli.output import print_answers, print_json
from scaling.core.errors import OverwriteError, ParameterError
lazy from scaling import api
lazy from scaling.core.filesystem import write_atomically
lazy from scaling.core.text import escape_control_characters
lazy from scaling.io.numbers import COUNT_PATTERN, parse_count
lazy from scaling.io.spreadsheet import encode_csv
lazy from scaling.public_study import Study
lazy from scaling.study import pipeline
lazy from scaling.study.external_runs import CollectOptions

_INTERRUPTED_EXIT_CODE = 130


def run_study(
    experiment: options.Experiment,
    out: options.OutputDirectory = None,
    label: options.Label = None,
    positive: options.Positive = None,
    negative: options.Negative = None,
    categorical: options.Categorical = None,
    text: options.Text = None,
    drop: options.Drop = None,
    keep: options.Keep = None,
    group: options.Group = None,
    time: options.Time = None,
    split: options.Split = None,
    validation: options.Validation = None,
    by: Annotated[
        str | None, options.build_column_option("Also report on each segment of this column.")
    ] = None,
    models: options.Models = None,
    commands: options.Commands = None,
    timeout: options.Timeout = None,
    metrics: options.Metrics = None,
    data: options.DataPath = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    as_json: options.AsJson = False,
) -> None:
    """Train a grid, fit laws and write a report. Repeat it to resume or to extend."""
    settings = {
        "data": data,
        "label": label,
        "positive": positive,
        "negative": negative,
        "categorical": categorical,
        "text": text,
        "drop": drop,
        "keep": keep,
        "group": group,
        "time": time,
        "split": split,
        "validation": _parse_validation(validation),
        "by": by,
        "model": models,
        "command": commands,
        "timeout": timeout,
        "metrics": metrics,
    }
    try:
        directory = pipeline.train_study(
            experiment,
            out,
            settings,
            workers=workers,
            scheduler=scheduler,
            callbacks=api.STUDY_CALLBACKS,
        )
    except KeyboardInterrupt:
        print("Stopped. Finished runs are kept: repeat the command to resume.", file=sys.stderr)
        raise Exit(_INTERRUPTED_EXIT_CODE) from None
    study = Study(directory)
    print_summary_and_write_report(study, as_json)
    if study.failures:
        lines = [f"Failed ({name}): {reason}." for name, reason in study.failures.items()]
        sys.exit(escape_control_characters("\n".join(lines)))


def rebuild_report(directory: options.StudyDirectory, as_json: options.AsJson = False) -> None:
    """Rebuild a study's features, laws, figures and report from its runs."""
    print_summary_and_write_report(Study(pipeline.refresh_tables(directory)), as_json)


def export_rows(
    experiment: options.Experiment,
    out: options.OutputDirectory = None,
    label: options.Label = None,
    positive: options.Positive = None,
    negative: options.Negative = None,
    categorical: options.Categorical = None,
    text: options.Text = None,
    drop: options.Drop = None,
    keep: options.Keep = None,
    group: options.Group = None,
    time: options.Time = None,
    split: options.Split = None,
    validation: options.Validation = None,
    data: options.DataPath = None,
    folds: Annotated[
        bool | None,
        Option(
            "--folds/--holdout",
            help="Cross-validate, or score one validation file.",
            show_default="a holdout, or as last time",
        ),
    ] = None,
) -> None:
    """Write each run's row indices, to train the grid with another system."""
    directory = api.export(
        experiment,
        out,
        folds=folds,
        data=data,
        label=label,
        positive=positive,
        negative=negative,
        categorical=categorical,
        text=text,
        drop=drop,
        keep=keep,
        group=group,
        time=time,
        split=split,
        validation=_parse_validation(validation),
    )
    print(f"The row indices are in {directory}. They count the data's rows from 0.")
    command = f"scaling collect SCORES --out {directory.parent}"
    print(f"Train and score each run in {directory.parent / 'jobs.csv'}, then: {command}")


def collect_scores(
    scores: Annotated[
        list[Path],
        Argument(
            help="Tables, or a directory of them, with n_pos, n_neg, seed, row, label and score."
        ),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The study directory.")],
    arm: Annotated[str, Option(help="The arm of runs that have no arm column.")] = "baseline",
    positive: options.Positive = None,
    prevalence: Annotated[float | None, Option(help="The positive share, for AP.")] = None,
    threshold: Annotated[
        float | None,
        Option(help="The default threshold.", show_default="0.5 for probabilities, else 0"),
    ] = None,
    metrics: options.Metrics = None,
    as_json: options.AsJson = False,
) -> None:
    """Create a study, with its laws and report, from runs trained elsewhere."""
    collect_options = CollectOptions(arm, positive, prevalence, threshold, metrics or ())
    directory = pipeline.collect_study(scores, out, collect_options)
    print_summary_and_write_report(Study(directory), as_json)


def rank_labels(
    data: options.Experiment,
    out: Annotated[Path, Option(metavar="FILE", help="The CSV to write.")] = Path("relabel.csv"),
    label: options.Label = None,
    strategy: Annotated[str, Option(help="disagreement, confusion or random.")] = "disagreement",
    share: Annotated[float, Option(help="The fraction of the rows to list.")] = 0.1,
    in_sample: Annotated[
        bool, Option("--in-sample", help="Score rows with a model that trained on them.")
    ] = False,
    positive: options.Positive = None,
    negative: options.Negative = None,
    categorical: options.Categorical = None,
    text: options.Text = None,
    drop: options.Drop = None,
    keep: options.Keep = None,
    group: options.Group = None,
    time: options.Time = None,
    split: options.Split = None,
    model: options.Model = None,
    workers: options.Workers = None,
) -> None:
    """Rank your rows by how likely their labels are to be wrong."""
    require_new_file(out)
    ranked_rows = api.relabel(
        data,
        strategy=strategy,
        share=share,
        in_sample=in_sample,
        workers=workers,
        label=label,
        positive=positive,
        negative=negative,
        categorical=categorical,
        text=text,
        drop=drop,
        keep=keep,
        group=group,
        time=time,
        split=split,
        model=model,
    )
    write_atomically(out, encode_csv(ranked_rows))
    print(f"{out} lists {len(ranked_rows):,} rows, the most likely mislabelled first.")


def require_new_file(path: Path) -> None:
    """Raise unless the `--out` file `path` does not exist and its directory does."""
    if path.exists(follow_symlinks=False):
        raise OverwriteError(f"{path} already exists. Choose another file with --out.")
    if not path.parent.is_dir():
        raise ParameterError(f"The directory of {path} does not exist. Choose another with --out.")


def print_summary_and_write_report(study: Study, as_json: bool) -> None:
    """Print the answers first, because rendering the report takes seconds."""
    report = api.open_report(study)
    if as_json:
        print_json(report.get_summary())
    else:
        print(file=sys.stderr)
        print_answers(report.get_answers(), truncate_tables=True)
    sys.stdout.flush()
    report.write()
    if not as_json:
        print(escape_control_characters(f"Report: {report.path}"))


def _parse_validation(validation: str | None) -> int | str | None:
    """Return `--validation` as a row count if it is one and names no file, or else unchanged."""
    if validation and re.fullmatch(COUNT_PATTERN, validation) and not Path(validation).exists():
        return parse_count(validation)
    return validation
