"""The commands that query the laws of a study or of a table of metrics."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from scaling.cli import options
from scaling.cli.options import build_count_option
from scaling.cli.output import print_answers, print_json
from scaling.core.errors import ParameterError
lazy from scaling import fitting
lazy from scaling.analysis.findings import collect_backtests
lazy from scaling.analysis.recorded_forecasts import check_curves
lazy from scaling.core.text import escape_control_characters
lazy from scaling.io.numbers import parse_count
lazy from scaling.laws import Law
lazy from scaling.public_study import Study
lazy from scaling.report.text import commands
lazy from scaling.report.writer import write_table_report

_JOINT_LAW_LABEL = "all model sizes"


def fit_laws(
    results: options.Results,
    metrics: options.Metrics = None,
    arm: options.Arm = None,
    size: options.SizeColumn = None,
    by: options.ModelColumns = None,
    parameters: options.ParameterColumn = None,
    higher_is_better: options.HigherIsBetter = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Write the figures and the report here.",
            rich_help_panel=options.TABLE_PANEL,
        ),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Fit a power law to each metric, and backtest it on held-out sizes."""
    study, laws_by_model = _fit_results(
        results, metrics, arm, size, by, parameters, higher_is_better
    )
    if out and study:
        raise ParameterError(
            f"--out is for a table of metrics. Write a study's report with "
            f"`scaling report {results}`."
        )
    if out:
        all_laws = [law for laws in laws_by_model.values() for law in laws]
        report_path = write_table_report(all_laws, out, results)
        print(escape_control_characters(f"Report: {report_path}"), file=sys.stderr)
    if as_json:
        has_one_metric = len(metrics or ()) == 1
        json_by_model = {
            model: laws[0].to_dict()
            if has_one_metric
            else {law.metric: law.to_dict() for law in laws}
            for model, laws in laws_by_model.items()
        }
        _print_json_by_model(json_by_model, by)
        return
    if study and study.parameter_counts:
        laws_by_model |= _fit_joint_laws(study, metrics)
    print_answers(commands.build_fit_answers(study, laws_by_model))


def forecast_metrics(
    results: options.Results,
    add: Annotated[
        str | None, build_count_option("Rows to add, at the current class ratio.")
    ] = None,
    add_pos: Annotated[str | None, build_count_option("Positives to add.")] = None,
    add_neg: Annotated[str | None, build_count_option("Negatives to add.")] = None,
    n_pos: Annotated[str | None, build_count_option("Total training positives.")] = None,
    n_neg: Annotated[str | None, build_count_option("Total training negatives.")] = None,
    n: Annotated[
        str | None, build_count_option("Total training rows, at the current class ratio.")
    ] = None,
    n_parameters: Annotated[
        str | None, build_count_option("The parameter count, for a joint law.")
    ] = None,
    metrics: options.Metrics = None,
    arm: options.Arm = None,
    level: Annotated[float, Option(help="The level of the intervals.")] = 0.9,
    record: Annotated[
        bool, Option("--record", help="Store the forecast in the study, for `scaling check`.")
    ] = False,
    size: options.SizeColumn = None,
    by: options.ModelColumns = None,
    parameters: options.ParameterColumn = None,
    higher_is_better: options.HigherIsBetter = None,
    as_json: options.AsJson = False,
) -> None:
    """Forecast the metrics with more rows, by default with ten times the current data."""
    added_counts = _parse_counts(add=add, add_pos=add_pos, add_neg=add_neg)
    total_counts = _parse_counts(n=n, n_pos=n_pos, n_neg=n_neg, parameters=n_parameters)
    if added_counts and total_counts:
        raise ParameterError(
            "--add, --add-pos and --add-neg cannot be combined with --n, --n-pos, --n-neg or "
            "--n-parameters."
        )
    study, laws_by_model = _fit_results(
        results, metrics, arm, size, by, parameters, higher_is_better
    )
    if record and (n_parameters or not study):
        raise ParameterError("--record needs a study, and cannot be combined with --n-parameters.")
    if study and n_parameters:
        laws_by_model = _fit_joint_laws(study, metrics)

    def compute_forecast(law: Law) -> Any:
        if total_counts:
            return law.predict(**_complete_counts(law, total_counts), level=level).iloc[0].to_dict()
        return law.gain(**added_counts, level=level).to_dict()

    recorded_path = None
    if study and record:
        ((model, laws),) = laws_by_model.items()
        forecast = compute_forecast(laws[0])
        counts = forecast.get("total", forecast)
        cell = round(counts["n_pos"]), round(counts["n_neg"])
        recorded_path = study.record_forecast(*cell, arm=model, metrics=metrics or (), level=level)
    forecasts_by_model = {
        model: {
            law.metric: commands.annotate_forecast(study, law, compute_forecast(law), recorded_path)
            for law in laws
        }
        for model, laws in laws_by_model.items()
    }
    if as_json:
        _print_json_by_model(forecasts_by_model, by)
        return
    has_several_models = len(study.arms if study else laws_by_model) > 1
    for model, laws in laws_by_model.items():
        rows = [forecasts_by_model[model][law.metric] for law in laws]
        model_name = model if has_several_models else None
        print_answers(commands.build_forecast_answers(study, laws, rows, model_name, level))


def plan_data(
    results: options.Results,
    metric: Annotated[str, Option(metavar="NAME", help="The metric, such as TNR@99.9%TPR.")],
    target: Annotated[str | None, Option(help="The value to reach, such as 0.6 or 60%.")] = None,
    budget: Annotated[float | None, Option(help="The maximum cost of the training set.")] = None,
    cost_pos: Annotated[
        float | None,
        Option(help="The cost of a positive. With a cost, a study's plan chooses the class ratio."),
    ] = None,
    cost_neg: Annotated[float | None, Option(help="The cost of a negative.")] = None,
    have: Annotated[
        tuple[int, int] | None,
        Option(metavar="POS NEG", help="Rows already paid for. --budget then covers new rows."),
    ] = None,
    arm: options.Arm = None,
    size: options.SizeColumn = None,
    by: options.ModelColumns = None,
    parameters: options.ParameterColumn = None,
    higher_is_better: options.HigherIsBetter = None,
    as_json: options.AsJson = False,
) -> None:
    """Find the rows that a target needs, or the best training set for a budget."""
    study, laws_by_model = _fit_results(
        results, [metric], arm, size, by, parameters, higher_is_better
    )
    costs: dict[str, Any] = {"budget": budget, "cost_pos": cost_pos, "cost_neg": cost_neg}
    plans = {}
    for model, (law,) in laws_by_model.items():
        if study:
            plans[model] = study.plan(metric, target, have=have, arm=arm, **costs)
        else:
            paid_counts = sum(have) if have and not law.by_class else have
            plans[model] = law.plan(target, have=paid_counts, **costs)
    if as_json:
        notes = {"notes": commands.list_study_warnings(study)}
        _print_json_by_model({model: plan.to_dict() | notes for model, plan in plans.items()}, by)
    else:
        print_answers(commands.build_plan_answers(study, plans, is_new_money=have is not None))


def check_forecasts(directory: options.StudyDirectory, as_json: options.AsJson = False) -> None:
    """Compare recorded forecasts and backtests with the observed values."""
    study = Study(directory)
    if as_json:
        checks = {
            "metrics": study.check(),
            "curves": check_curves(study),
            "backtests": collect_backtests(study).summary,
        }
        print_json(checks)
    else:
        print_answers(commands.build_check_answers(study))


def _fit_results(
    results: Path,
    metrics: list[str] | None,
    arm: str | None,
    size: str | None,
    by: list[str] | None,
    parameters: str | None,
    higher_is_better: bool | None,
) -> tuple[Study | None, dict[str, list[Law]]]:
    """Return the study at `results`, or None for a table, and each model's law of each metric."""
    table_options = {
        "size": size,
        "by": by,
        "parameters": parameters,
        "higher_is_better": higher_is_better,
    }
    study = fitting.open_if_study(results, table_options)
    return study, fitting.fit_all(study or results, metrics or (), arm, **table_options)


def _fit_joint_laws(study: Study, metrics: list[str] | None) -> dict[str, list[Law]]:
    return {_JOINT_LAW_LABEL: [study.joint_law(name) for name in metrics or study.metrics]}


def _parse_counts(**texts: str | None) -> dict[str, Any]:
    return {name: parse_count(text) for name, text in texts.items() if text is not None}


def _complete_counts(law: Law, counts: dict[str, Any]) -> dict[str, Any]:
    """Return arguments for `law.predict`, dividing a total `n` at the current class ratio.

    If `counts` has no row count, the current one is used.
    """
    if "n_pos" in counts or "n_neg" in counts:
        return counts
    owned = law.owned
    total = counts.get("n", owned.n)
    parameters = counts.get("parameters")
    if owned.n_pos is None or owned.n_neg is None:
        return {"n": total, "parameters": parameters}
    factor = total / owned.n
    return {"n_pos": factor * owned.n_pos, "n_neg": factor * owned.n_neg, "parameters": parameters}


def _print_json_by_model(results_by_model: dict[str, Any], by: list[str] | None) -> None:
    """Print JSON keyed by model if there can be several models, or else the one model's result."""
    if by or len(results_by_model) > 1:
        print_json(results_by_model)
    else:
        print_json(next(iter(results_by_model.values())))
