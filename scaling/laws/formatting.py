"""The number formatter, and the messages for a diagnosis.

Each `describe_` and `list_` function returns sentences, and none if its finding does not apply.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from scaling.io.metric_logs import MetricLog
from scaling.laws.answers import Diagnosis
from scaling.laws.backtest import BALANCE_HOLDOUT, Backtests
from scaling.laws.power_law import PowerLaw
from scaling.laws.quantity import Quantity
from scaling.laws.runs import Runs
from scaling.laws.sizes import MAX_REACH, MIN_SIZE_SPAN
from scaling.roc import MIN_TAIL_EXAMPLES, Metric

_MIN_EFFECTIVE_SAMPLE_SIZE = 50
_PARAMETER_LABELS = {
    "exponent": "exponent",
    "floor": "asymptote",
    "weight_pos": "class weights",
    "model_exponent": "exponent of model size",
}


@dataclass(frozen=True)
class NumberFormat:
    """Formats one metric's values and gains, all to the same number of decimals."""

    decimals: int

    @classmethod
    def for_values(cls, *values: float, is_rate: bool = True) -> NumberFormat:
        """Choose three significant digits for a loss, or enough to tell 0.9991 from 0.9996."""
        if not is_rate:
            return cls(max(2 - math.floor(math.log10(max(*values, 1e-12))), 0))
        distance_to_end = max(min(value, 1 - value) for value in values)
        if distance_to_end <= 0:
            return cls(3)
        return cls(min(max(1 - math.floor(math.log10(distance_to_end)), 3), 6))

    def format_value(self, value: float) -> str:
        return "–" if math.isnan(value) else f"{value:z,.{self.decimals}f}".replace("-", "−")

    def format_interval(self, low: float, high: float) -> str:
        return f"{self.format_value(low)} to {self.format_value(high)}"

    def format_estimate(self, value: float, low: float, high: float) -> str:
        """Format a value with its interval. A non-finite interval is that of a single run."""
        if math.isnan(value):
            return "–"
        interval = self.format_interval(low, high) if math.isfinite(low) else "one run"
        return f"{self.format_value(value)} ({interval})"

    def format_gain(self, value: float, low: float, high: float) -> str:
        """Format an estimate with an explicit sign."""
        text = self.format_estimate(value, low, high)
        return text if text.startswith(("−", "–")) else f"+{text}"


def format_percent(share: float) -> str:
    """Format two significant digits of `share` or, above 0.99, of its complement."""
    if share > 0.99:
        complement = float(f"{100 * (1 - share):.2g}")
        return f"{100 - complement:.10g}%"
    return f"{float(f'{100 * share:.2g}'):g}%"


def format_chance(probability: float) -> str:
    """Format to the nearest 5%, which is as finely as the benchmarks test probabilities."""
    if 0.05 <= probability <= 0.95:
        return f"about {round(20 * probability) * 5}%"
    return "over 95%" if probability > 0.95 else "under 5%"


def format_backtest(backtests: Backtests) -> str:
    """Format the error of the backtest with the longest reach."""
    by_size = backtests.summary[backtests.summary["holdout"] != BALANCE_HOLDOUT]
    if by_size.empty:
        return "untested"
    return f"{by_size['error'].iloc[-1]:.2f} logit, {by_size['holdout'].iloc[-1]}"


def join_phrases(phrases: Sequence[str], max_count: int = 6) -> str:
    """Join as "a, b and c". Phrases beyond `max_count` are counted, not listed."""
    listed = list(phrases[:max_count])
    if len(phrases) > max_count:
        listed.append(f"{len(phrases) - max_count:,} more")
    *leading, last = listed
    return f"{', '.join(leading)} and {last}" if leading else last


def list_warnings(diagnosis: Diagnosis) -> list[str]:
    """Return the findings that undermine a forecast, and so precede it."""
    if counts := diagnosis.too_few:
        class_name = "positives" if counts.n_pos <= counts.n_neg else "negatives"
        return [
            f"The runs are validated on only {min(counts)} {class_name}, too few to tell how good "
            f"the model is or what limits it. Add {class_name}, then fit again."
        ]
    if diagnosis.at_chance:
        return [
            "The model is at chance: it ranks no better than guessing. Check the labels, add "
            "predictive columns, or try another model."
        ]
    messages = []
    if diagnosis.widening > 1:
        messages.append(
            "The law failed its own backtest: fitted to the smaller runs, it missed the largest. "
            f"Its intervals are widened {diagnosis.widening:.1f} times."
        )
    if diagnosis.effective_sample_size < _MIN_EFFECTIVE_SAMPLE_SIZE:
        messages.append(
            f"The sampler's effective sample size is only {diagnosis.effective_sample_size}, so "
            "intervals and chances are imprecise."
        )
    return messages


def describe_trend(metric_name: str, diagnosis: Diagnosis) -> list[str]:
    if diagnosis.worsening:
        return [f"{metric_name} gets worse at the larger sizes. Check how those runs were trained."]
    if diagnosis.stopped and not diagnosis.at_chance:
        cause = (
            "its capacity" if diagnosis.bottleneck == "capacity" else "its capacity or the labels"
        )
        return [
            f"The learning curve of {metric_name} is flat: the model may be limited by {cause}."
        ]
    return []


def describe_bottleneck(diagnosis: Diagnosis) -> list[str]:
    if diagnosis.bottleneck == "capacity":
        return ["Capacity is the limit, more than data: try a larger model, or better inputs."]
    if diagnosis.bottleneck == "data":
        return ["Data is the limit, more than capacity."]
    return []


def describe_thinning(quantity: Quantity, diagnosis: Diagnosis) -> list[str]:
    thinning = diagnosis.thinning
    if thinning is None:
        return []
    numbers = NumberFormat.for_values(thinning.now, is_rate=quantity.is_rate)
    return [
        f"Use fewer of your {thinning.dropped}, which is free: with {thinning.kept}, "
        f"{quantity.name} would go from {numbers.format_value(thinning.now)} to "
        f"{numbers.format_value(thinning.estimate)} (the chance of a gain is "
        f"{format_chance(thinning.chance)})."
    ]


def describe_size_span(diagnosis: Diagnosis) -> list[str]:
    if diagnosis.span >= 0.99 * MIN_SIZE_SPAN:
        return []
    return [
        f"The sizes span only {diagnosis.span:.2g}×, too short a range to identify a law, so "
        f"forecasts rely on the prior. Measure a span of {MIN_SIZE_SPAN}× or more: smaller sizes "
        "are cheap."
    ]


def describe_class_ratio(diagnosis: Diagnosis) -> list[str]:
    if diagnosis.mix_varied:
        return []
    return ["The class ratio was not varied, so the runs cannot show which class is worth more."]


def describe_reach(reach: float) -> list[str]:
    if reach <= MAX_REACH:
        return []
    return [f"That is {reach:,.0f}× beyond the data, and forecasts are tested to {MAX_REACH}×."]


def describe_unidentified(power_law: PowerLaw) -> list[str]:
    parameters = power_law.parameters
    labels = [
        label
        for name, label in _PARAMETER_LABELS.items()
        if name in parameters and not parameters[name].identified
    ]
    return [f"The data cannot identify the power law's {' or '.join(labels)}."] if labels else []


def describe_table(log: MetricLog[Metric]) -> list[str]:
    """Describe how the values of a table were read."""
    messages = []
    if log.in_percent:
        messages.append(f"{log.name} was read as percentages, and is reported as fractions.")
    if log.missing_count:
        run_count = len(log.runs) + log.missing_count
        messages.append(
            f"{log.name} has no value in {log.missing_count} of {run_count} runs (skipped)."
        )
    if log.is_rate and "val_pos" not in log.runs:
        messages.append(
            "The intervals omit validation noise, which dominates on a small validation set. Add "
            "the columns val_pos and val_neg, with its class counts, to include it."
        )
    return messages


def describe_imprecise_values(runs: Runs) -> list[str]:
    """Describe measurements in an unresolved tail, or at an end of the metric's range."""
    name = runs.quantity.name
    metric = runs.quantity.metric
    messages = []
    if metric and runs.validation:
        unresolved_count = sum(not metric.is_resolved(v, *runs.validation) for v in runs.values)
        if unresolved_count:
            messages.append(
                f"{name} has fewer than {MIN_TAIL_EXAMPLES} validation examples in the tail in "
                f"{unresolved_count} of {len(runs.values)} measurements, which count as noisy."
            )
    if saturated_count := runs.is_saturated.sum():
        messages.append(
            f"{name} is at the end of its range in {saturated_count} of {len(runs.values)} "
            "measurements, which count as noisy."
        )
    return messages
