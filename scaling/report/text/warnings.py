"""Warnings about a study, and statements of how reliable its forecasts are."""

from collections.abc import Iterator

from scaling.analysis.findings import Findings
from scaling.analysis.forecast_summary import Coverage, ForecastSummary
from scaling.analysis.study_results import RunStatus
from scaling.laws import formatting
from scaling.laws.formatting import NumberFormat, join_phrases
from scaling.report.formatting import Answer
from scaling.roc import MIN_TAIL_EXAMPLES

_MAX_LISTED_FAILURES = 3
_MAX_LISTED_MISSES = 3
_MAX_CURRENT_REACH = 1.5
"""Current values are flagged as forecasts beyond this multiple of the largest cell."""
_MIN_COVERAGE_SAMPLE_SIZE = 5
_MAX_REVERSED_AUC = 0.35


def build_warning_answer(warnings: list[str]) -> Answer:
    return Answer("Warnings", warnings, is_urgent=True, key="warnings")


def build_reliability_answer(sentences: list[str]) -> Answer:
    return Answer("How far can I trust this?", sentences, evidence="tests", key="reliability")


def build_at_chance_answer(sentences: list[str]) -> Answer:
    return Answer("Is the model better than chance?", sentences, is_urgent=True, key="at_chance")


def explain_chance_level(findings: Findings) -> list[str]:
    """Return why the model of `findings` is not measurably better than chance."""
    if findings.auc < _MAX_REVERSED_AUC:
        return ["It ranks the classes in reverse. Check the positive class and the scores' sign."]
    if findings.diagnosis:
        return formatting.list_warnings(findings.diagnosis)
    return [
        f"Its AUC of {findings.auc:.2f} is within the noise of chance, for a validation set of "
        f"{findings.manifest.validation_counts}."
    ]


def list_study_warnings(findings: Findings) -> Iterator[str]:
    """Yield the problems that a reader must know before any result."""
    yield from describe_run_status(findings.run_status)
    for name, reason in list(findings.run_status.failures.items())[:_MAX_LISTED_FAILURES]:
        yield f"The run ({name}) failed because {reason}."
    if findings.usable_forecast:
        yield from list_forecast_warnings(findings.usable_forecast)


def describe_run_status(status: RunStatus) -> Iterator[str]:
    if status.unfinished_count:
        yield (
            f"The study is incomplete: {status.unfinished_count} of its {status.planned_count} "
            "runs failed or are not yet trained. Run it again to finish."
        )
    if status.missing_score_count:
        yield (
            f"{status.missing_score_count} of the {status.finished_count} runs have no score file, "
            "so the results use their stored curves. Run the study again to restore them."
        )


def list_forecast_warnings(summary: ForecastSummary) -> Iterator[str]:
    """Yield the laws' own warnings or, if there are none, a significantly low backtest coverage."""
    warnings = _group_warnings(summary)
    yield from warnings
    coverage = summary.coverage
    if not warnings and coverage.total_count and coverage.is_low:
        yield (
            f"The forecasts failed their backtest: its intervals {format_coverage(coverage)}. Add "
            "data in small batches, and check each."
        )


def describe_study_reliability(findings: Findings) -> Iterator[str]:
    """Yield the record of the checked forecasts, then of the backtests, then any caveats."""
    if findings.at_chance:
        return
    yield from _describe_checked_forecasts(findings)
    if findings.forecast:
        yield from describe_forecast_reliability(findings.forecast)
        largest_size = findings.largest_cell.total
        if findings.owned.total > _MAX_CURRENT_REACH * largest_size:
            yield f"The current values are forecasts too, from runs of {largest_size:,} rows."
    elif findings.seed_count == 1:
        yield "Each value is from one run, so seed variance is unknown. Raise `seeds` under [grid]."
    elif findings.recommendations or findings.label_noise:
        yield (
            "The gains were measured, not forecast. Their 90% intervals allow for seed variance, "
            "validation noise and multiple comparisons."
        )
    for metric, required_counts in findings.required_validation_counts.items():
        classes = zip(
            required_counts,
            findings.manifest.validation_counts,
            ("positives", "negatives"),
            strict=True,
        )
        deficits = [
            f"{required:,} {class_name} (not {actual:,})"
            for required, actual, class_name in classes
            if actual < required
        ]
        yield (
            f"{metric} has fewer than {MIN_TAIL_EXAMPLES} validation examples in its tail. "
            f"Validate on {' and '.join(deficits)}, or choose a less extreme metric."
        )
    if findings.forecast and findings.is_undertrained:
        yield (
            "The smallest runs have a higher training error than the largest, which can overstate "
            "the gain from data. Raise `min_steps` under [training] to check."
        )


def describe_forecast_reliability(summary: ForecastSummary) -> Iterator[str]:
    """Yield the backtests' coverage, the share of validation noise, and any caveats."""
    if summary.backtests:
        factor = next(iter(summary.backtests.values())).size_factor
        yield (
            f"In a backtest from {factor} times fewer rows, the 90% intervals "
            f"{format_coverage(summary.coverage)}."
        )
    else:
        yield "The forecast has no backtest, which needs more sizes. Add smaller ones."
    for index, (name, law) in enumerate(summary.laws.items()):
        if index == 0 or law.diagnosis.worsening:
            yield from formatting.describe_trend(name, law.diagnosis)
    yield from formatting.describe_size_span(summary.primary_law.diagnosis)
    yield from next(iter(summary.gains.values())).describe_validation_noise()
    for message in formatting.describe_reach(max(gain.reach for gain in summary.gains.values())):
        yield f"The forecast is for ten times the current rows. {message}"


def format_coverage(coverage: Coverage) -> str:
    """Return a predicate for the subject "the intervals"."""
    counts = f"{coverage.covered_count} of {coverage.total_count} observed values"
    if coverage.is_low:
        return f"covered only {counts}, significantly too few"
    is_below_nominal = coverage.covered_count < 0.8 * coverage.total_count
    if is_below_nominal and coverage.total_count >= _MIN_COVERAGE_SAMPLE_SIZE:
        return f"covered {counts}, slightly too few"
    return f"covered {counts}"


def _describe_checked_forecasts(findings: Findings) -> Iterator[str]:
    """Yield the largest misses among all checked forecasts, then the coverage."""
    checks = findings.forecast_checks.dropna(subset="observed")
    if checks.empty:
        return
    misses = checks[~checks["held"].astype(bool)].nlargest(_MAX_LISTED_MISSES, "logit_error")
    descriptions = []
    for miss in misses.to_dict("records"):
        number_format = NumberFormat.for_values(miss["low"], miss["high"])
        subject = f"{miss['metric']} at {miss['n_pos'] + miss['n_neg']:,} rows"
        if len(findings.arm_labels) > 1:
            subject += f" ({findings.arm_labels[miss['arm']]})"
        forecast = number_format.format_estimate(miss["estimate"], miss["low"], miss["high"])
        observed = number_format.format_value(miss["observed"])
        descriptions.append(f"{subject} was {observed}, against {forecast}")
    if descriptions:
        yield f"An earlier forecast missed: {'; '.join(descriptions)}."
    coverage = Coverage.from_flags(checks["held"])
    yield f"The intervals of forecasts recorded before their runs {format_coverage(coverage)}."


def _group_warnings(summary: ForecastSummary) -> list[str]:
    """Return each distinct warning once, prefixed with its laws unless it applies to all."""
    names_by_message: dict[str, list[str]] = {}
    for name, law in summary.laws.items():
        for message in formatting.list_warnings(law.diagnosis):
            names_by_message.setdefault(message, []).append(name)
    return [
        message if len(names) == len(summary.laws) else f"{join_phrases(names)}: {message}"
        for message, names in names_by_message.items()
    ]
