"""`scaling roc`: the ROC analysis of a file of scores or of a study."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from scaling.cli.output import print_json
from scaling.core.errors import ParameterError
lazy from scaling.cli.roc_charts import save_charts
lazy from scaling.cli.roc_input import (
    ColumnOptions,
    read_class_files,
    read_score_table,
    read_study_scores,
)
lazy from scaling.cli.roc_json import serialize_analysis
lazy from scaling.core.filesystem import OutputDirectory
lazy from scaling.report.text.roc import DisplayOptions, format_analysis
lazy from scaling.roc import Metric, compare, pool_segments
lazy from scaling.roc.analysis import AnalysisOptions, analyze_models
lazy from scaling.study.storage.store import MANIFEST_FILE_NAME

DEFAULT_METRICS = (
    "AUC",
    "AP",
    "balanced_accuracy",
    "EER",
    "TNR@99%TPR",
    "TNR@99.9%TPR",
    "TPR@99%TNR",
    "TPR@99.9%TNR",
)

_COLUMNS_PANEL = "Columns"
_ANALYSIS_PANEL = "Analysis"
_OUTPUT_PANEL = "Output"

logger = logging.getLogger(__name__)


def analyze_scores(
    path: Annotated[
        Path | None, Argument(help="A table of labels and scores, or a study directory.")
    ] = None,
    positives: Annotated[
        Path | None, Option(help="The scores of the positives, in place of PATH.", metavar="FILE")
    ] = None,
    negatives: Annotated[
        Path | None, Option(help="The scores of the negatives, with --positives.", metavar="FILE")
    ] = None,
    lower_is_positive: Annotated[
        bool, Option("--lower-is-positive", help="Lower scores mean positive, as distances do.")
    ] = False,
    arms: Annotated[
        list[str] | None,
        Option(
            "--arm", help="An arm of a study. Repeat it to compare.", show_default="the best model"
        ),
    ] = None,
    label: Annotated[
        str | None,
        Option(
            help="The column of true labels.",
            metavar="COLUMN",
            show_default="label",
            rich_help_panel=_COLUMNS_PANEL,
        ),
    ] = None,
    score: Annotated[
        list[str] | None,
        Option(
            help="A column of scores, higher for positives. Repeat it to compare models.",
            metavar="COLUMN",
            show_default="score",
            rich_help_panel=_COLUMNS_PANEL,
        ),
    ] = None,
    weight: Annotated[
        str | None,
        Option(help="A column of weights.", metavar="COLUMN", rich_help_panel=_COLUMNS_PANEL),
    ] = None,
    group: Annotated[
        str | None,
        Option(
            help="A column of cluster ids, such as a patient id. "
            "Every interval then accounts for them.",
            metavar="COLUMN",
            rich_help_panel=_COLUMNS_PANEL,
        ),
    ] = None,
    independent: Annotated[
        bool,
        Option(
            "--independent",
            help="Treat all rows as independent, even if a column marks repeats.",
            rich_help_panel=_COLUMNS_PANEL,
        ),
    ] = False,
    by: Annotated[
        str | None,
        Option(
            help="A column of segments, each to be shown at the one shared threshold.",
            metavar="COLUMN",
            rich_help_panel=_COLUMNS_PANEL,
        ),
    ] = None,
    positive: Annotated[
        str | None,
        Option(
            help="The positive class, if labels are names.",
            metavar="CLASS",
            rich_help_panel=_COLUMNS_PANEL,
        ),
    ] = None,
    negative: Annotated[
        str | None,
        Option(
            help="The negative class, to exclude any others.",
            metavar="CLASS",
            rich_help_panel=_COLUMNS_PANEL,
        ),
    ] = None,
    metric: Annotated[
        list[str] | None,
        Option(
            help="AUC, AP, F1, balanced_accuracy, EER, recall@1%FPR, TNR@99.9%TPR, "
            "precision@80%recall, recall@90%precision, pAUC@90%TNR or McClish@90%TNR, "
            "with any percentage. Repeatable.",
            metavar="NAME",
            rich_help_panel=_ANALYSIS_PANEL,
        ),
    ] = None,
    level: Annotated[
        float,
        Option(help="The confidence of intervals and guarantees.", rich_help_panel=_ANALYSIS_PANEL),
    ] = 0.95,
    prevalence: Annotated[
        float | None,
        Option(
            help="Evaluate precision, AP, F1 and costs at this share of positives.",
            rich_help_panel=_ANALYSIS_PANEL,
        ),
    ] = None,
    threshold: Annotated[
        float | None,
        Option(help="Add the confusion matrix at this threshold.", rich_help_panel=_ANALYSIS_PANEL),
    ] = None,
    costs: Annotated[
        tuple[float, float] | None,
        Option(
            help="Add the best model and threshold for these costs of a "
            "false positive and a false negative.",
            metavar="FP FN",
            rich_help_panel=_ANALYSIS_PANEL,
        ),
    ] = None,
    hull: Annotated[
        bool,
        Option(
            "--hull",
            help="Add the convex hull and the crossings to --json and --charts.",
            rich_help_panel=_ANALYSIS_PANEL,
        ),
    ] = False,
    deciding: Annotated[
        bool,
        Option(
            "--deciding",
            help="List the rows that decide each tail rate.",
            rich_help_panel=_ANALYSIS_PANEL,
        ),
    ] = False,
    charts: Annotated[
        Path | None,
        Option(
            help="Save charts in this directory, as SVG, PNG and PDF.",
            metavar="DIR",
            rich_help_panel=_OUTPUT_PANEL,
        ),
    ] = None,
    as_json: Annotated[
        bool, Option("--json", help="Print JSON.", rich_help_panel=_OUTPUT_PANEL)
    ] = False,
) -> None:
    """Analyse a classifier's scores: metrics with intervals, thresholds, comparisons and charts."""
    parsed_metrics = map(Metric.parse, metric or DEFAULT_METRICS)
    metrics = list({parsed.name: parsed for parsed in parsed_metrics}.values())
    columns = ColumnOptions(label, score or [], weight, group, by, positive, negative, independent)
    is_study = path is not None and path.is_dir() and (path / MANIFEST_FILE_NAME).is_file()
    if independent and group:
        raise ParameterError("Pass --group or --independent, but not both.")
    if arms and not is_study:
        raise ParameterError("--arm applies to a study. For a table, pass --score.")
    if lower_is_positive and is_study:
        raise ParameterError("--lower-is-positive cannot be used with a study.")
    if positives and negatives and not path:
        table = read_class_files(positives, negatives, columns)
    elif positives or negatives or not path:
        raise ParameterError("Pass a table, a study, or both --positives and --negatives.")
    elif is_study:
        table = read_study_scores(path, arms or [], columns)
    else:
        table = read_score_table(path, columns)
    if lower_is_positive:
        table = table.negate_scores()
        threshold = None if threshold is None else -threshold

    labels = table.labels
    comparison = compare(labels, table.scores, table.weights, groups=table.groups)
    prevalence = table.prevalence if prevalence is None else prevalence
    if prevalence is not None:
        comparison = comparison.at_prevalence(prevalence)
    options = AnalysisOptions(
        metrics,
        level,
        threshold,
        include_deciding_rows=deciding,
        include_hull=hull or (len(table.scores) > 1 and not as_json),
        costs=costs,
        segment_assignment=None
        if table.segments is None
        else pool_segments(labels, table.segments),
        segment_metrics=metrics if metric else metrics[:1],
    )
    analysis = analyze_models(comparison, options)
    display = DisplayOptions(table.row_numbers, lower_is_positive, shows_flagged_share=is_study)
    if charts:
        input_paths = list(filter(None, [path, positives, negatives]))
        save_charts(
            OutputDirectory(charts, input_paths), analysis, options, hull, lower_is_positive
        )
    if as_json:
        for note in table.notes:
            logger.info(note)
        print_json(serialize_analysis(analysis, display))
    else:
        print(format_analysis(analysis, display, table.class_names, table.notes, by))
        if charts:
            print(f"\nCharts are in {charts}")
