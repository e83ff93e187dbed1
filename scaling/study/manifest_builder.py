"""Describe a design as the content of `study.json` and `rows.parquet`."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from scaling.core.types import ClassCounts
from scaling.data.column_types import ColumnType
from scaling.data.dataset import Dataset
from scaling.study.config.arms import find_reference_arms
from scaling.study.config.overrides import shorten_model_kind
from scaling.study.design import Design
from scaling.study.storage.manifest import (
    DataSummary,
    Manifest,
    ReturnedSelection,
    RunEntry,
    compute_validation_digest,
)
from scaling.study.storage.store import StudyStore

logger = logging.getLogger(__name__)

# A notice is logged if the data's positive share is this far from the prevalence, relatively.
_MIN_PREVALENCE_CHANGE = 0.1
# A grid whose largest cell is below this share of the capacity reports the cost of a larger one.
_MIN_CAPACITY_SHARE = 0.75
# Fewer duplicates than this share change no interval, and exact intervals need unclustered rows.
_MAX_IGNORED_DUPLICATE_SHARE = 0.01


def has_results(manifest: Manifest, store: StudyStore) -> bool:
    """Return whether `store` has a finished run of `manifest`, or the tables of one."""
    has_runs = any(store.has_run(run.key) for run in manifest.runs)
    return has_runs or (store.directory / "features.csv").exists()


def build_manifest(design: Design, previous: Manifest | None, store: StudyStore) -> Manifest:
    """Describe `design` as the round that follows `previous`, under the same round number."""
    dataset = design.dataset
    experiment = design.experiment
    split = design.split
    seeds = range(min(experiment.grid.seeds or 1, split.fold_count))
    validation_rows = np.concatenate([split.get_validation_indices(seed) for seed in seeds])
    validation_labels = dataset.labels[validation_rows]
    return Manifest(
        title=str(experiment.title),
        round_number=previous.round_number if previous else 1,
        began_in_format_1=bool(previous and previous.began_in_format_1),
        positive_class=dataset.classes.positive,
        negative_class=dataset.classes.negative,
        prevalence=_resolve_prevalence(design, previous, store),
        owned=ClassCounts.from_labels(dataset.classes.labels),
        validation_counts=ClassCounts.from_labels(validation_labels),
        validation_digest=compute_validation_digest(
            dataset.file_indices[validation_rows], validation_labels
        ),
        fold_count=split.fold_count,
        split_rule=design.history.rule,
        split_digests=[earlier.digest for earlier in design.history.splits],
        chosen_cells=design.chosen_cells,
        appended_rows=design.history.describe_added_rows(
            dataset, design.data.selection_numbers > 0
        ),
        returned_selections=_list_returned_selections(design),
        segment_column=None if dataset.segments is None else str(dataset.segments.name),
        metrics=experiment.metric_names,
        data_summary=_summarize_data(design),
        model_kinds=_list_model_kinds(design),
        treatments={name: arm.treatment for name, arm in experiment.all_arms.items()},
        reference_arms=find_reference_arms(experiment.arms),
        plans=list(experiment.plans),
        runs=_list_run_entries(design),
    )


def _resolve_prevalence(design: Design, previous: Manifest | None, store: StudyStore) -> float:
    """Return the positive share of the study's first rows, since later ones may be chosen by class.

    It is measured again only for other classes, or if all rows were replaced.
    """
    dataset = design.dataset
    is_sample = ~dataset.in_validation_file & (design.data.selection_numbers == 0)
    first_rows = design.history.splits[0].row_indices
    share = float(dataset.labels[first_rows[is_sample[first_rows]]].mean())
    if not previous or not has_results(previous, store) or _is_replaced(design, previous, store):
        return share
    label, classes = design.experiment.data.label, dataset.classes
    if previous.has_classes(label, classes.positive, classes.negative):
        prevalence = previous.prevalence
    elif previous.has_classes(label, classes.negative, classes.positive):
        prevalence = 1 - previous.prevalence
    else:
        return share
    current_share = dataset.labels[is_sample].mean()
    if abs(current_share - prevalence) > _MIN_PREVALENCE_CHANGE * min(prevalence, 1 - prevalence):
        logger.info(
            "Positives are now %.1f%% of the rows. AP and precision stay at the study's first "
            "prevalence, %.1f%%. A new study directory measures it again.",
            100 * current_share,
            100 * prevalence,
        )
    return prevalence


def _is_replaced(design: Design, previous: Manifest, store: StudyStore) -> bool:
    """Return whether no `previous` row remains, which shows only under the same column roles."""
    dataset, summary, rows = design.dataset, previous.data_summary, store.load_rows()
    if summary is None or rows is None:
        return False
    has_same_roles = (
        summary.columns_by_type == _group_columns_by_type(dataset)
        and (summary.group_column, summary.time_column) == (dataset.group, dataset.time)
        and previous.positive_class == dataset.classes.positive
    )
    return has_same_roles and not rows["identity"].isin(dataset.identities).any()


def _list_returned_selections(design: Design) -> list[ReturnedSelection]:
    numbers = design.data.selection_numbers
    selections = []
    for number in np.unique(numbers[numbers > 0]).tolist():
        is_in_batch = numbers == number
        has_rows = [bool(is_in_batch[split.row_indices].any()) for split in design.history.splits]
        counts = ClassCounts.from_labels(design.dataset.labels[is_in_batch])
        selections.append(
            ReturnedSelection(number=number, selected=counts, split_index=has_rows.index(True))
        )
    return selections


def _group_columns_by_type(dataset: Dataset) -> dict[str, list[str]]:
    return {
        column_type: names
        for column_type in ColumnType
        if (names := dataset.list_columns(column_type))
    }


def _list_model_kinds(design: Design) -> dict[str, str]:
    return {
        arm: shorten_model_kind(spec.model.kind)
        for (arm, _, _), run in design.runs.items()
        if (spec := design.training_specs.get(run.spec_hash))
    }


def _list_run_entries(design: Design) -> list[RunEntry]:
    split_digests = [split.digest for split in design.history.splits]
    return [
        RunEntry(
            arm=arm,
            n_pos=cell.n_pos,
            n_neg=cell.n_neg,
            seed=seed,
            key=run.compute_key(),
            split_index=split_digests.index(run.split_digest),
        )
        for (arm, cell, seed), run in design.runs.items()
    ]


def _summarize_data(design: Design) -> DataSummary:
    dataset = design.dataset
    split = design.split
    settings = design.experiment.data
    capacity = split.compute_capacity(dataset.labels)
    cell_sizes = [cell.total for cell in {cell for _, cell, _ in design.runs}]
    is_capped = max(design.largest_cell.total, *cell_sizes) < _MIN_CAPACITY_SHARE * capacity.total
    return DataSummary(
        data_file_name=settings.path and Path(settings.path).name,
        label_column=settings.label,
        negative_classes=list(dataset.classes.negatives),
        columns_by_type=_group_columns_by_type(dataset),
        input_columns=list(dataset.columns),
        dropped_columns={name: str(reason) for name, reason in dataset.excluded_columns.items()},
        has_validation_file=bool(dataset.in_validation_file.any()),
        is_random_split=settings.split == "random",
        is_order_split=settings.split == "order",
        group_column=dataset.group,
        group_count=len(pd.unique(dataset.cluster_ids)) if dataset.group else None,
        time_column=dataset.time,
        split_notes=list(dataset.split_notes),
        repeated_row_count=design.data.repeated_row_count,
        duplicate_count=dataset.duplicate_count,
        withheld_count=int((~split.is_validation & ~split.is_training).sum()),
        capacity=capacity,
        capacity_cost_ratio=capacity.total / sum(cell_sizes) if is_capped else None,
    )


def build_row_table(design: Design) -> pd.DataFrame:
    """Return the content of `rows.parquet`."""
    dataset = design.dataset
    rows = pd.DataFrame({"identity": dataset.identities, "row": dataset.file_indices})
    has_groups = dataset.group or design.experiment.data.split == "order"
    if has_groups or dataset.duplicate_count > _MAX_IGNORED_DUPLICATE_SHARE * len(rows):
        rows["cluster"] = pd.factorize(dataset.cluster_ids)[0]
    if dataset.segments is not None:
        rows["segment"] = dataset.segments.astype("str").array
    if design.data.selection_numbers.any():
        rows["selection"] = design.data.selection_numbers
    return rows
