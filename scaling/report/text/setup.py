"""Descriptions of a study's data, split, model and grid."""

from collections.abc import Iterator

from scaling.analysis.findings import Findings
from scaling.core.text import format_names
from scaling.core.types import ClassCounts
from scaling.laws.formatting import format_percent, join_phrases
from scaling.report.text.glossary import describe_model
from scaling.study.storage.manifest import DataSummary, Manifest


def summarize_setup(findings: Findings) -> str:
    """Return the data, the positive class and the model, in one line."""
    manifest = findings.manifest
    data = manifest.data_summary
    owned = findings.owned
    source = f"{data.data_file_name}: " if data and data.data_file_name else ""
    size = f"{owned.total:,} rows" if manifest.owned else f"Runs of up to {owned.total:,} rows"
    label = data.label_column if data else "the label"
    summary = (
        f"{source}{size}, {format_percent(owned.positive_share)} positive "
        f"({label} is {manifest.positive_class!r})."
    )
    if models := [findings.arm_labels[arm] for arm in findings.model_arms]:
        best_model = findings.arm_labels[findings.arm]
        return f"{summary} Models: {join_phrases(models)}. The answers are for {best_model}."
    model_kind = manifest.model_kinds.get(findings.arm)
    return f"{summary} The model is {describe_model(model_kind)}." if model_kind else summary


def describe_setup(manifest: Manifest) -> list[str]:
    """Return a sentence for each choice that was made for the study."""
    data = manifest.data_summary
    if data is None:
        return manifest.legacy_notes or [
            f"The runs were trained elsewhere, and scored on {manifest.validation_counts}."
        ]
    return [
        *_describe_data(manifest, data),
        describe_split(manifest, data),
        *data.split_notes,
        *_describe_grid(manifest, data),
    ]


def describe_split(manifest: Manifest, data: DataSummary) -> str:
    """Return how the rows were split, and why."""
    counts = manifest.validation_counts
    if data.has_validation_file:
        method = f"the validation file has {counts}"
    elif data.time_column:
        method = f"the latest rows by {data.time_column!r} are the validation set ({counts})"
    elif manifest.is_cross_validated:
        method = f"{manifest.fold_count}-fold cross-validation"
    else:
        method = f"{counts} are held out"
    constraints = []
    if data.group_column:
        constraints.append(
            f"the rows of each {data.group_column!r} ({data.group_count:,} groups) stay together"
        )
    if data.is_order_split:
        constraints.append("blocks of consecutive rows stay together")
    if data.duplicate_count:
        constraints.append(
            f"duplicates and near-duplicates ({data.duplicate_count:,}) stay with their originals"
        )
    if data.withheld_count:
        constraints.append(
            f"rows that would cross the split are withheld ({data.withheld_count:,})"
        )
    if not (constraints or data.time_column or data.has_validation_file):
        method += " at random, as requested" if data.is_random_split else " at random"
    sentence = f"Split: {'; '.join([method, *constraints])}."
    if data.group_column or data.time_column:
        sentence += " To ignore this structure, add --split random."
    return sentence


def _describe_data(manifest: Manifest, data: DataSummary) -> Iterator[str]:
    negatives = f"the negative class is {manifest.negative_class!r}"
    if len(data.negative_classes) > 1:
        negatives = f"all others are negative: {format_names(data.negative_classes, 8)}"
    yield (
        f"The positive class is {manifest.positive_class!r} ({manifest.prevalence:.1%} of the "
        f"rows), and {negatives}."
    )
    columns = (f"{kind} {format_names(names, 6)}" for kind, names in data.columns_by_type.items())
    yield f"Columns: {'; '.join(columns)}."
    for name, reason in data.dropped_columns.items():
        yield f"Column {name!r} is excluded because {reason}. To use it, put it in `keep`."


def _describe_grid(manifest: Manifest, data: DataSummary) -> Iterator[str]:
    runs = manifest.runs
    if not runs:
        return
    if model_kinds := list(dict.fromkeys(manifest.model_kinds.values())):
        yield f"{'Models' if len(model_kinds) > 1 else 'Model'}: {', '.join(model_kinds)}."
    sizes = [cell.total for cell in {run.cell for run in runs}]
    size_range = " to ".join(f"{size:,}" for size in sorted({min(sizes), max(sizes)}))
    seed_count = len({run.seed for run in runs})
    is_one_per_fold = manifest.is_cross_validated and seed_count <= manifest.fold_count
    factors = [
        f"{_format_count(len(sizes), 'cell')} of {size_range} rows",
        _format_count(seed_count, "fold" if is_one_per_fold else "seed"),
    ]
    if (arm_count := len({run.arm for run in runs})) > 1:
        factors.append(f"{arm_count} arms")
    yield f"Grid: {' × '.join(factors)} = {len(runs)} runs."
    if data.capacity_cost_ratio:
        yield _describe_unused_rows(data.capacity, data.capacity_cost_ratio)


def _describe_unused_rows(capacity: ClassCounts, cost_ratio: float) -> str:
    return (
        f"The grid ends below the {capacity.total:,} rows available for training. A cell of that "
        f"size would take about {float(f'{cost_ratio:.2g}'):g} times as long as this grid: to "
        f"train it, add [{capacity.n_pos}, {capacity.n_neg}] to `cells` in the study's "
        "experiment.toml."
    )


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
