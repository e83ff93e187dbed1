"""The answers that the terminal prints and the report starts with, in order of importance."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from scaling.analysis.appended_data import AppendCheck
from scaling.analysis.findings import Findings
from scaling.analysis.forecast_summary import ForecastSummary
from scaling.analysis.segments import SegmentForecasts
from scaling.analysis.size_series import get_observed_sizes
from scaling.laws.formatting import NumberFormat, format_percent, join_phrases, list_warnings
from scaling.report.formatting import Answer, Table, TableCell
from scaling.report.text import arms, forecast_summary, glossary, selection, setup, warnings
from scaling.roc import Metric
from scaling.roc.pooling import POOLED_SEGMENT_NAME

_MAX_LISTED_SEGMENTS = 4


def build_study_answers(findings: Findings) -> list[Answer]:
    return _drop_empty(_generate_study_answers(findings))


def build_table_answers(summary: ForecastSummary, source_name: str) -> list[Answer]:
    """Return the answers for laws that were fitted to the table of metrics `source_name`."""
    sizes = [size for law in summary.laws.values() for size in get_observed_sizes(law)]
    size_range = f"{min(sizes):,.0f} to {max(sizes):,.0f} training rows"
    if summary.primary_law.owned.is_relative:
        size_range = f"relative training sizes of {min(sizes):g} to {max(sizes):g}"
    description = [f"{source_name}: {join_phrases(list(summary.laws))}, with {size_range}."]
    if "parameters" in summary.primary_law.observed:
        description.append("The answers are for the largest model.")
    setup_answer = _build_setup_answer(description)
    diagnosis = summary.primary_law.diagnosis
    if summary.at_chance:
        return [setup_answer, warnings.build_at_chance_answer(list_warnings(diagnosis))]
    recommendations = forecast_summary.build_recommendation_table(
        summary.recommendations,
        forecast_summary.choose_number_formats(summary),
        forecast_summary.format_data_label,
    )
    advice = list(forecast_summary.list_data_advice(summary, diagnosis))
    answers = [
        warnings.build_warning_answer(list(warnings.list_forecast_warnings(summary))),
        setup_answer,
        forecast_summary.build_forecast_answer(summary),
        forecast_summary.build_power_law_answer(summary),
        forecast_summary.build_recommendation_answer(recommendations, advice),
        warnings.build_reliability_answer(list(warnings.describe_forecast_reliability(summary))),
    ]
    return _drop_empty(answers)


def serialize_answers(answers: Iterable[Answer]) -> dict[str, list[str]]:
    """Return the `answers` of laws.json: table rows and sentences, by each answer's `key`."""
    sentences: dict[str, list[str]] = {}
    for answer in answers:
        table_sentences = answer.table.sentences if answer.table else []
        sentences.setdefault(answer.key, []).extend([*table_sentences, *answer.sentences])
    return sentences


def format_headline(findings: Findings) -> str:
    """Return the study's most important result in one or two sentences."""
    if findings.at_chance:
        return forecast_summary.AT_CHANCE_HEADLINE
    number_formats = choose_study_formats(findings)
    if findings.batch_checks:
        return selection.format_batch_verdict(findings.batch_checks[-1])
    if findings.append_check and len(checks := findings.append_check.forecasts):
        metric, check = checks.index[0], checks.to_dict("records")[0]
        value = number_formats[metric].format_value(check["observed"])
        return f"The added data took {metric} to {value}, {_format_verdict(metric, check)}."
    for analysis in findings.label_noise:
        if verdict := arms.format_relabelling_verdict(analysis, number_formats):
            return f"With simulated label noise, {verdict}"
    if findings.forecast:
        headline = forecast_summary.format_forecast_headline(findings.forecast)
    else:
        metric = findings.target_metrics[0]
        value = number_formats[metric].format_value(findings.measured[metric])
        headline = f"{metric} is {value} with {findings.largest_cell.total:,} rows."
    if any(recommendation.is_free_gain for recommendation in findings.recommendations):
        headline += " Try the free gain below first."
    return headline


def choose_study_formats(findings: Findings) -> dict[str, NumberFormat]:
    """Return the format of each target metric's values and gains."""
    if findings.forecast:
        return forecast_summary.choose_number_formats(findings.forecast)
    return {metric: NumberFormat.for_values(value) for metric, value in findings.measured.items()}


def _generate_study_answers(findings: Findings) -> Iterator[Answer]:
    number_formats = choose_study_formats(findings)
    primary_format = number_formats[findings.target_metrics[0]]
    yield warnings.build_warning_answer(list(warnings.list_study_warnings(findings)))
    if findings.batch_checks:
        yield selection.build_batch_check_answer(findings.batch_checks)
    elif findings.append_check:
        yield _build_append_answer(findings, findings.append_check)
    yield _build_setup_answer([setup.summarize_setup(findings)], evidence="setup")
    if findings.at_chance:
        yield warnings.build_at_chance_answer(warnings.explain_chance_level(findings))
    if summary := findings.usable_forecast:
        yield forecast_summary.build_forecast_answer(summary)
        yield forecast_summary.build_power_law_answer(summary)
    else:
        yield _build_measured_answer(findings)
    if findings.recommendations:
        yield _build_recommendation_answer(findings)
    if findings.model_comparison:
        yield arms.build_model_answer(findings, findings.model_comparison, primary_format)
    for analysis in findings.label_noise:
        yield arms.build_label_noise_answer(findings, analysis, number_formats)
    if findings.segments:
        yield _build_segment_answer(findings, findings.segments, primary_format)
    yield warnings.build_reliability_answer(list(warnings.describe_study_reliability(findings)))


def _drop_empty(answers: Iterable[Answer]) -> list[Answer]:
    return [answer for answer in answers if answer.sentences or answer.table]


def _build_setup_answer(sentences: list[str], evidence: str = "") -> Answer:
    return Answer("What was studied?", sentences, evidence=evidence, key="setup")


def _build_measured_answer(findings: Findings) -> Answer:
    number_formats = choose_study_formats(findings)
    rows = [
        [
            TableCell(metric, glossary.describe_metric(Metric.parse(metric))),
            number_formats[metric].format_value(value),
        ]
        for metric, value in findings.measured.items()
    ]
    table = Table.from_rows(["Metric", f"Measured with {findings.largest_cell.total:,} rows"], rows)
    sentences = [] if findings.forecast else ["A forecast needs runs of at least three sizes."]
    return Answer("What was measured?", sentences, table, "curves", key="measured")


def _build_recommendation_answer(findings: Findings) -> Answer:
    table = forecast_summary.build_recommendation_table(
        findings.recommendations,
        choose_study_formats(findings),
        partial(arms.format_recommendation_label, findings),
    )
    advice = list(arms.list_arm_advice(findings))
    if findings.usable_forecast and findings.diagnosis:
        advice += forecast_summary.list_data_advice(findings.usable_forecast, findings.diagnosis)
    has_arms = any(recommendation.arm for recommendation in findings.recommendations)
    return forecast_summary.build_recommendation_answer(
        table, advice, "arms" if has_arms else "mix"
    )


def _build_append_answer(findings: Findings, check: AppendCheck) -> Answer:
    appended = check.appended_rows
    summary = f"You added {appended.added.total:,} rows to {appended.before.total:,}."
    table = None
    if check.forecasts.empty:
        summary += " The earlier rows gave no forecast for this size."
    else:
        table = _build_append_table(findings, check)
        if findings.manifest.is_cross_validated:
            training_share = format_percent(1 - 1 / findings.manifest.fold_count)
            summary += f" The table counts training rows: a fold trains on {training_share}."
        else:
            summary += " The table counts training rows, without the validation set."
    sentences = [summary]

    shifts = []
    if check.has_auc_shift and check.auc_by_origin:
        old, new = (NumberFormat(3).format_value(auc.value) for auc in check.auc_by_origin)
        shifts.append(f"AUC is {new} on them, and {old} on the old")
    if appended.has_class_ratio_shift:
        new = format_percent(appended.added.positive_share)
        old = format_percent(appended.before.positive_share)
        shifts.append(f"{new} of them are positive, against {old}")
    if appended.shifted_columns:
        shifts.append(f"they differ in {join_phrases(list(map(repr, appended.shifted_columns)))}")
    if shifts:
        sentences.append(
            f"The new rows have another distribution: {'; '.join(shifts)}. Check which rows match "
            "the model's future inputs."
        )
    question = "Did the added data match the forecast?"
    if len(findings.arm_labels) > 1:
        question += f" ({findings.arm_labels[findings.arm]})"
    return Answer(question, sentences, table, "recorded", key="added_data")


def _build_append_table(findings: Findings, check: AppendCheck) -> Table:
    number_formats = choose_study_formats(findings)
    forecasts = check.forecasts
    rows = [
        [
            metric,
            number_formats[metric].format_value(row["before"]),
            number_formats[metric].format_estimate(row["estimate"], row["low"], row["high"]),
            number_formats[metric].format_value(row["observed"]),
            _format_verdict(metric, row),
        ]
        for metric, row in zip(forecasts.index, forecasts.to_dict("records"), strict=True)
    ]
    size, previous_size = forecasts[["n", "n_before"]].iloc[0]
    before = f"Before, {previous_size:,} rows" if previous_size else "Before"
    header = ["Metric", before, f"Forecast for {size:,} rows", "Observed", "Verdict"]
    caption = "The first two values are from the law of the earlier rows alone."
    return Table.from_rows(header, rows, caption)


def _format_verdict(metric: str, check: Mapping[Any, Any]) -> str:
    if check["held"]:
        return "as forecast"
    is_better = (check["observed"] > check["estimate"]) == Metric.parse(metric).higher_is_better
    return "better than forecast" if is_better else "worse than forecast"


def _build_segment_answer(
    findings: Findings, segments: SegmentForecasts, number_format: NumberFormat
) -> Answer:
    metric = findings.target_metrics[0]
    table = segments.table
    sentences = []
    is_ranked = table["value"].notna() & (table["segment"] != POOLED_SEGMENT_NAME)
    if len(ranked := table[is_ranked].to_dict("records")) > 1:
        weakest, strongest = (
            f"{row['segment']!r}, at "
            f"{number_format.format_estimate(row['value'], row['value_low'], row['value_high'])}"
            for row in (ranked[0], ranked[-1])
        )
        sentences.append(f"The weakest in {metric} is {weakest}. The strongest is {strongest}.")
        lagging = list(map(repr, table["segment"][table["lags"]]))
        if lagging:
            names = join_phrases(lagging, _MAX_LISTED_SEGMENTS)
            sentences.append(f"Significantly worse than the other rows in {metric}: {names}.")
        else:
            sentences.append(f"No segment is significantly worse than the other rows in {metric}.")
    top_gains = table[table["gains_most"]].sort_values("gain", ascending=False)
    if len(top_gains):
        gains = [
            f"{name!r} (+{number_format.format_value(gain)})"
            for name, gain in zip(top_gains["segment"], top_gains["gain"], strict=True)
        ]
        sentences.append(
            f"Ten times the data would improve {metric} most in {join_phrases(gains)}."
        )
    if pooled := list(map(repr, segments.measured.pooled)):
        names = join_phrases(pooled, _MAX_LISTED_SEGMENTS)
        sentences.append(f"Pooled, as too small to measure alone: {names}.")
    question = f"How does the model perform by {findings.manifest.segment_column!r}?"
    return Answer(question, sentences, evidence="segments", key="segments")
