"""Text for a `ForecastSummary`, which a study and a table of metrics share."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from scaling.analysis.forecast_summary import ForecastSummary
from scaling.analysis.recommendations import Recommendation
from scaling.laws import Amount, Diagnosis, PowerLaw, formatting
from scaling.laws.formatting import NumberFormat, format_percent, join_phrases
from scaling.report.formatting import Answer, Table, TableCell
from scaling.report.text.glossary import describe_metric

AT_CHANCE_HEADLINE = "The model is not measurably better than chance."

_EXPONENT_FORMAT = NumberFormat(2)
_MAX_GAIN_COLUMNS = 4
_SCALE_FACTOR_NAMES = {2: "Twice", 10: "Ten times"}


def choose_number_formats(summary: ForecastSummary) -> dict[str, NumberFormat]:
    """Return the format of each law's values and gains, by display name."""
    return {
        name: NumberFormat.for_values(gain.now_low, gain.now_high, is_rate=gain.quantity.is_rate)
        for name, gain in summary.gains.items()
    }


def format_row_count(amount: Amount) -> str:
    return amount.format_total() if amount.is_relative else f"{amount.n:,} rows"


def format_forecast_headline(summary: ForecastSummary) -> str:
    if summary.at_chance:
        return AT_CHANCE_HEADLINE
    name, gain = next(iter(summary.gains.items()))
    if gain.diagnosis.too_few:
        return formatting.list_warnings(gain.diagnosis)[0]
    format_value = choose_number_formats(summary)[name].format_value
    if summary.primary_law.diagnosis.stopped:
        return f"Ten times the data would hardly change {name} from {format_value(gain.now)}."
    caveat = "" if gain.gain_low > 0 else ", but a gain is not certain"
    return (
        f"Ten times the data would take {name} from {format_value(gain.now)} to about "
        f"{format_value(gain.estimate)}{caveat}."
    )


def build_forecast_answer(summary: ForecastSummary) -> Answer:
    """Return each law's current value, and its gain and value with ten times the data."""
    rows = []
    for name, number_format in choose_number_formats(summary).items():
        gain = summary.gains[name]
        note = describe_metric(gain.quantity.metric)
        if not gain.quantity.higher_is_better:
            note += " Lower is better, so a gain is a decrease."
        rows.append(
            [
                TableCell(name, note),
                number_format.format_estimate(*gain.before),
                number_format.format_gain(*gain.change),
                number_format.format_estimate(*gain.after),
            ]
        )
    (current, total), *other_sizes = {
        (format_row_count(gain.have), format_row_count(gain.total))
        for gain in summary.gains.values()
    }
    before, after = f"Current, {current}", f"With {total}"
    if other_sizes:
        before, after = "At its largest size", "With ten times that"
    header = ["Metric", before, "Gain (90% interval)", after]
    table = Table.from_rows(header, rows, "Values are the law's, with 90% intervals.")
    return Answer("What would ten times the data give?", [], table, "growth", key="forecast")


def build_power_law_answer(summary: ForecastSummary) -> Answer:
    """Return each law's exponent and asymptote, beside the error of its backtest."""
    rows = []
    for name, number_format in choose_number_formats(summary).items():
        power_law = summary.laws[name].power_law
        row = [
            TableCell(name, str(power_law)),
            *format_power_law(power_law, number_format),
            TableCell("untested"),
        ]
        if backtest := summary.backtests.get(name):
            error = number_format.format_value(backtest.absolute_error)
            baseline_error = number_format.format_value(backtest.baseline_error)
            note = f"Forecast from {backtest.size_factor} times fewer rows."
            row[-1] = TableCell(f"{error} ({baseline_error})", note)
        rows.append(row)
    header = ["Metric", "Exponent", "Asymptote", "Backtest error (constant baseline)"]
    caption = (
        "The reducible error falls as rows^−exponent. A backtest forecasts the largest cells from "
        "smaller ones alone, and the constant baseline assumes no gain."
    )
    table = Table.from_rows(header, rows, caption)
    return Answer("What is the power law?", [], table, "formula", key="power_law")


def format_power_law(power_law: PowerLaw, number_format: NumberFormat) -> list[TableCell]:
    """Return the exponent and the asymptote. An unidentified one has no point estimate."""
    exponent, limit = power_law.exponent, power_law.limit
    exponent_text = (
        f"unidentified ({_EXPONENT_FORMAT.format_interval(exponent.low, exponent.high)})"
    )
    if exponent.identified:
        exponent_text = _EXPONENT_FORMAT.format_estimate(
            exponent.value, exponent.low, exponent.high
        )
    limit_text = "unidentified"
    if limit.identified:
        limit_text = number_format.format_estimate(limit.value, limit.low, limit.high)
    return [TableCell(exponent_text), TableCell(limit_text)]


def build_recommendation_table(
    recommendations: Sequence[Recommendation],
    number_formats: Mapping[str, NumberFormat],
    format_label: Callable[[Recommendation], TableCell],
) -> Table:
    """Return one row per recommendation, with its gain in the first few target metrics."""
    metrics = list(number_formats)[:_MAX_GAIN_COLUMNS]
    rows = []
    for recommendation in recommendations:
        row = [format_label(recommendation)]
        for metric in metrics:
            gain = recommendation.gains[metric]
            row.append(TableCell(number_formats[metric].format_gain(*gain), gain=gain))
        rows.append(row)
    caption = "Each bar is a gain's 90% interval. One that crosses zero is not significant."
    return Table.from_rows(["Option, and its gain in", *metrics], rows, caption)


def build_recommendation_answer(table: Table, advice: list[str], evidence: str = "") -> Answer:
    return Answer("What would help most?", advice, table, evidence, key="recommendations")


def format_data_label(recommendation: Recommendation) -> TableCell:
    """Return the label of a recommendation that changes only the training rows."""
    if counts := recommendation.training_counts:
        text = f"Use {format_percent(counts.positive_share)} positives"
        if recommendation.undersampled_class:
            text = f"Free: fewer {recommendation.undersampled_class}"
        return TableCell(text, f"Train on {counts}.")
    row_count = recommendation.row_count
    if recommendation.scale_factor:
        scale = f"{_SCALE_FACTOR_NAMES[recommendation.scale_factor]} the data"
        if row_count is None:
            return TableCell(scale)
        return TableCell(f"Add {row_count:,} rows", f"{scale}, at the current class ratio.")
    return TableCell(
        f"Add {row_count:,} {_get_class_name(recommendation)}", "If you can choose the class."
    )


def list_data_advice(summary: ForecastSummary, diagnosis: Diagnosis) -> Iterator[str]:
    """Yield advice on the class ratio, then on the bottleneck in the primary law's `diagnosis`."""
    by_action = {item.action: item for item in summary.recommendations}
    if undersampling := by_action.get("undersample"):
        law = next(law for law in summary.laws.values() if law.diagnosis.thinning)
        yield from formatting.describe_thinning(law.quantity, law.diagnosis)
        if undersampling.degraded_metrics:
            yield f"That degrades {join_phrases(undersampling.degraded_metrics)}."
    elif "add_positives" in by_action:
        yield _compare_classes(by_action["add_positives"], by_action["add_negatives"])
    elif summary.primary_law.by_class:
        yield from formatting.describe_class_ratio(diagnosis)
    yield from formatting.describe_bottleneck(diagnosis)


def describe_table_values(summary: ForecastSummary) -> Iterator[str]:
    """Yield how a table's values were interpreted: percentages and skipped runs."""
    yield from dict.fromkeys(
        note for law in summary.laws.values() for note in formatting.describe_table(law.log)
    )


def _compare_classes(positives: Recommendation, negatives: Recommendation) -> str:
    """Name the class whose gain exceeds the upper bound of the other's, for each metric."""
    metrics_by_class: dict[str, list[str]] = {}
    for candidate, other in ((positives, negatives), (negatives, positives)):
        for metric, gain in candidate.gains.items():
            if gain.value > max(other.gains[metric].high, 0):
                metrics_by_class.setdefault(_get_class_name(candidate), []).append(metric)
    if not metrics_by_class:
        return "Per label, neither class gains significantly more."
    clauses = [
        f"{class_name} gain more"
        if len(metrics) == len(positives.gains)
        else f"{class_name} gain more in {join_phrases(metrics)}"
        for class_name, metrics in metrics_by_class.items()
    ]
    return f"Per label, {'; '.join(clauses)}."


def _get_class_name(recommendation: Recommendation) -> str:
    return "positives" if recommendation.action == "add_positives" else "negatives"
