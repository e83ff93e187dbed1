"""Text for a study's arms: models, controls, and relabelling against new labels."""

from collections.abc import Iterator, Mapping
from functools import partial

from scaling.analysis.findings import Findings
from scaling.analysis.label_noise import LabelNoiseAnalysis
from scaling.analysis.model_comparison import Crossover, ModelComparison
from scaling.analysis.recommendations import Recommendation
from scaling.core.types import Estimate
from scaling.laws.formatting import NumberFormat, join_phrases
from scaling.report.formatting import Answer, TableCell
from scaling.report.text import glossary
from scaling.report.text.forecast_summary import build_recommendation_table, format_data_label

_MAX_ADVISED_ARMS = 2


def format_recommendation_label(findings: Findings, recommendation: Recommendation) -> TableCell:
    arm = recommendation.arm
    row_count = recommendation.row_count
    if recommendation.action == "label_new_rows":
        note = f"Measured by the arm {arm!r}." if arm else "A forecast: no arm measured it."
        return TableCell(f"Label {row_count:,} new rows", note)
    if arm is None:
        return format_data_label(recommendation)
    name = findings.arm_labels[arm]
    treatment = findings.manifest.treatments.get(arm)
    if treatment and treatment.relabel:
        strategy = glossary.describe_relabel_strategy(treatment.relabel)
        return TableCell(f"Relabel {row_count:,} rows: {name}", f"{strategy.capitalize()}.")
    note = glossary.describe_arm(findings, arm)
    if recommendation.reference_arm and recommendation.reference_arm != findings.arm:
        note += f" Relative to {findings.arm_labels[recommendation.reference_arm]}."
    return TableCell(f"{'Free: use' if recommendation.is_free else 'Use'} {name}", note.strip())


def list_arm_advice(findings: Findings) -> Iterator[str]:
    """Yield the arms that gain without new labels, and any caveat about where they were trained."""
    free_arms = {item.arm: item for item in findings.recommendations if item.arm and item.is_free}
    improving_arms = [arm for arm, item in free_arms.items() if item.is_free_gain]
    for arm in improving_arms[:_MAX_ADVISED_ARMS]:
        effect = f"gains in {join_phrases(free_arms[arm].improved_metrics)}"
        if degraded_metrics := free_arms[arm].degraded_metrics:
            effect += f", but loses in {join_phrases(degraded_metrics)}"
        name = findings.arm_labels[arm]
        yield f"Before adding data, try {name!r}: with no new labels it {effect}."
    if free_arms and not improving_arms and not findings.model_comparison:
        yield "No arm gains significantly without new labels."
    has_measured_gains = any(item.reference_arm for item in findings.recommendations)
    if findings.arm_comparison and findings.forecast and has_measured_gains:
        size = findings.arm_comparison.cell.total
        if size < findings.owned.total / 2:
            yield f"The arms were compared at {size:,} rows, and may rank differently with more."


def build_model_answer(
    findings: Findings, comparison: ModelComparison, number_format: NumberFormat
) -> Answer:
    labels = findings.arm_labels

    def describe_ranking(size: str, values: dict[str, float], lead: Estimate) -> str:
        best, second, *_ = values
        verdict = "is best" if lead.low > 0 else "leads, but not significantly"
        return (
            f"{size}, {labels[best]} {verdict}: {comparison.metric} "
            f"{number_format.format_value(values[best])} against "
            f"{number_format.format_value(values[second])} for {labels[second]}, "
            f"{number_format.format_gain(*lead)}."
        )

    sentences = [describe_ranking("At the current size", comparison.now, comparison.lead_now)]
    if comparison.lead_after:
        sentences.append(
            describe_ranking("With ten times the data", comparison.after, comparison.lead_after)
        )
        if crossover := comparison.crossing:
            sentences.append(
                f"{labels[crossover.above]} overtakes {labels[crossover.below]} at about "
                f"{crossover.rows:,} rows ({_format_crossover_interval(crossover)})."
            )
        else:
            sentences.append("No crossover is forecast.")
    return Answer("Which model should I use?", sentences, evidence="models", key="models")


def build_label_noise_answer(
    findings: Findings, analysis: LabelNoiseAnalysis, number_formats: Mapping[str, NumberFormat]
) -> Answer:
    def format_gains(gains: dict[str, Estimate]) -> str:
        return join_phrases(
            [f"{number_formats[name].format_gain(*gain)} in {name}" for name, gain in gains.items()]
        )

    sentences = []
    if verdict := format_relabelling_verdict(analysis, number_formats):
        sentences.append(f"{verdict[0].upper()}{verdict[1:]}")
    if analysis.best_relabelling and analysis.lead_over_new_rows:
        lead = format_gains(analysis.lead_over_new_rows)
        sentences.append(f"The lead of {analysis.best_relabelling.arm!r} is {lead}.")
    if analysis.noise_effect:
        labels = glossary.describe_flip_rates(findings.manifest.treatments[analysis.noisy_arm])
        sentences.append(
            f"Flipping {labels} (the arm {analysis.noisy_arm!r}) gives "
            f"{format_gains(analysis.noise_effect)}."
        )
    table = None
    if analysis.remedies:
        format_label = partial(format_recommendation_label, findings)
        table = build_recommendation_table(analysis.remedies, number_formats, format_label)
        sentences.append("The table's gains are relative to the simulated label noise.")
    question = "What does label noise cost?"
    if analysis.best_relabelling:
        question = "Should I relabel, or label new rows?"
        if not any(remedy.action == "label_new_rows" for remedy in analysis.remedies):
            sentences.append("To compare relabelling with new rows, add an arm with `add_rows`.")
    if len(findings.label_noise) > 1:
        question += f" ({analysis.noisy_arm})"
    return Answer(question, sentences, table, "arms", key="label_noise")


def format_relabelling_verdict(
    analysis: LabelNoiseAnalysis, number_formats: Mapping[str, NumberFormat]
) -> str | None:
    """Compare the best relabelling with new rows, in a sentence with a lower-case first letter."""
    best = analysis.best_relabelling
    if best is None:
        return None
    subject = f"relabelling {best.row_count:,} rows"
    if leads := analysis.lead_over_new_rows:
        return f"{subject} {_describe_leads(leads)}."
    metric = next(iter(best.gains))
    format_gain = number_formats[metric].format_gain
    verdict = f"{subject} changes {metric} by {format_gain(*best.primary_gain)}"
    if additions := [remedy for remedy in analysis.remedies if remedy.action == "label_new_rows"]:
        nearest = min(
            additions, key=lambda item: abs((item.row_count or 0) - (best.row_count or 0))
        )
        verdict += f", and {nearest.row_count:,} new rows by {format_gain(*nearest.primary_gain)}"
    return f"{verdict}."


def _describe_leads(leads: dict[str, Estimate]) -> str:
    alternative = "labelling as many new ones"
    wins = [metric for metric, lead in leads.items() if lead.low > 0]
    losses = [metric for metric, lead in leads.items() if lead.high < 0]
    if wins and losses:
        return f"beats {alternative} in {join_phrases(wins)}, but loses in {join_phrases(losses)}"
    if wins:
        return f"beats {alternative} in {join_phrases(wins)}"
    if losses:
        return f"is worse than {alternative} in {join_phrases(losses)}"
    return f"does not differ significantly from {alternative}"


def _format_crossover_interval(crossover: Crossover) -> str:
    if crossover.low and crossover.high:
        return f"90% interval {crossover.low:,} to {crossover.high:,}"
    if crossover.low:
        return f"not before {crossover.low:,}, and possibly never"
    if crossover.high:
        return f"by {crossover.high:,} at the latest"
    return "with an unbounded interval"
