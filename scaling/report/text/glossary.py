"""One-sentence definitions of metrics, models and arms."""

from collections.abc import Iterator

from scaling.analysis.findings import Findings
from scaling.laws.formatting import format_percent
from scaling.roc import Metric
from scaling.study.config.arms import BASELINE, ClassWeights, RelabelSettings, Treatment

_RATES = {
    "TPR": "TPR (recall)",
    "recall": "recall (TPR)",
    "FNR": "false negative rate",
    "TNR": "TNR (specificity)",
    "FPR": "false positive rate",
    "precision": "precision",
}
_SUMMARY_METRICS = {
    "AUC": "The probability that a positive scores higher than a negative.",
    "AP": "Average precision: precision averaged over recall.",
    "balanced_accuracy": "The mean of TPR and TNR. Chance is 0.5.",
    "EER": "Equal error rate: the error at the threshold where FPR equals FNR.",
    "F1": "The harmonic mean of precision and recall, at the best threshold.",
    "pAUC": "The area under one part of the ROC curve.",
    "McClish": "The area under one part of the ROC curve, scaled so that chance is 0.5.",
}
_MODELS = {
    "tabular": "a neural network for tables",
    "boosting": "gradient-boosted trees",
    "linear": "logistic regression",
    "mlp": "a multilayer perceptron",
    "probe": "regularised logistic regression",
    "encoder": "a linear probe on a frozen text encoder",
    "bert": "a fine-tuned BERT",
    "resnet": "a residual network",
}
_RELABEL_STRATEGIES = {
    "disagreement": "those whose label a model most disagrees with",
    "confusion": "those with the most uncertain predictions",
    "random": "selected at random",
}


def describe_metric(metric: Metric | None) -> str:
    """Return the definition of `metric`, or "" for a table's column that is no ROC metric."""
    if metric is None:
        return ""
    subject, _, condition = metric.canonical.partition("@")
    level, _, fixed_rate = condition.partition("%")
    if subject in _RATES and fixed_rate in _RATES:
        return f"The {_RATES[subject]} at {level}% {_RATES[fixed_rate]}."
    return _SUMMARY_METRICS.get(subject, "")


def describe_model(model_kind: str) -> str:
    return _MODELS.get(model_kind, model_kind)


def describe_arm(findings: Findings, arm: str) -> str:
    """Return how `arm` differs from the baseline, or "" for a collected arm."""
    treatment = findings.manifest.treatments.get(arm)
    if treatment is None:
        return ""
    model_kinds = findings.manifest.model_kinds
    changes = list(_describe_treatment(treatment))
    has_other_model = model_kinds.get(arm) != model_kinds.get(BASELINE)
    if has_other_model or (arm == BASELINE and findings.model_arms):
        changes.append(f"the model is {describe_model(model_kinds.get(arm, 'unknown'))}")
    if not changes:
        return "The data and model as given." if arm == BASELINE else "Other model settings."
    description = "; ".join(changes)
    return f"{description[0].upper()}{description[1:]}."


def describe_flip_rates(treatment: Treatment) -> str:
    """Return the share of labels that `treatment` flips, as a noun phrase."""
    positive_rate = format_percent(treatment.flip_rates.positive)
    if treatment.flip_rates.positive == treatment.flip_rates.negative:
        return f"{positive_rate} of the labels"
    negative_rate = format_percent(treatment.flip_rates.negative)
    return f"{positive_rate} of the positive and {negative_rate} of the negative labels"


def describe_relabel_strategy(relabel: RelabelSettings) -> str:
    description = _RELABEL_STRATEGIES[relabel.strategy]
    return f"{description}, scored in sample" if relabel.in_sample else description


def _describe_treatment(treatment: Treatment) -> Iterator[str]:
    if treatment.flip_rates.positive or treatment.flip_rates.negative:
        yield f"{describe_flip_rates(treatment)} are flipped"
    if relabel := treatment.relabel:
        strategy = describe_relabel_strategy(relabel)
        yield f"{format_percent(relabel.share)} are relabelled, {strategy}"
    if treatment.add_rows:
        yield f"{100 * treatment.add_rows:,.10g}% more rows are labelled"
    if isinstance(weights := treatment.weights, ClassWeights):
        yield f"a positive has {weights.positive / weights.negative:.3g} times a negative's weight"
    elif weights:
        yield "class weights are balanced"
