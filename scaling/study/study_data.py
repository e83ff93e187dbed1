"""Load an experiment's data consistently with the earlier rounds of its study.

The study keeps the user's split settings, the positive class, the order and types of the input
columns, and the identities of its rows. All else is inferred from the data again.
"""

import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scaling.core.config import parse_settings
from scaling.core.errors import InputError
from scaling.core.text import normalize_name
from scaling.core.types import BoolArray
from scaling.data.column_types import ColumnType, parse_column
from scaling.data.dataset import Dataset, DataSettings, NumberedTable, load_dataset
from scaling.data.dependence import AmbiguousSplitError
from scaling.data.hashing import (
    HashArray,
    compute_row_identities,
    hash_column,
    make_unique,
    sum_hashes,
)
from scaling.data.positive_class import resolve_classes
from scaling.io.columns import find_column
from scaling.io.tables import read_rows
from scaling.study.config.experiment import EXPERIMENT_FILE_NAME, read_sections
from scaling.study.config.sources import ExperimentSource
from scaling.study.repeated_rows import find_repeated_rows
from scaling.study.selections import find_selected_rows, load_selections, remove_batch_artifacts
from scaling.study.storage.legacy_identities import apply_aliases, resolve_aliases
from scaling.study.storage.manifest import DataSummary, Manifest
from scaling.study.storage.store import StudyStore

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class StudyData:
    """The data of a study's current round.

    Attributes:
        settings: The [data] section, with the user's earlier choices and nothing inferred.
        dataset: The rows, under the identities that the study knows them by.
        identity_aliases: The identity in format 1 or 2, indexed by the current one.
        selection_numbers: For each row, the batch that selected it, or 0.
        repeated_row_count: The rows that were ignored because they were appended again.
    """

    settings: DataSettings
    dataset: Dataset
    identity_aliases: pd.Series
    selection_numbers: NDArray[np.int64]
    repeated_row_count: int


def load_study_data(source: ExperimentSource, store: StudyStore) -> StudyData:
    """Read the data of `source`, without writing to `store`. Raises as `load_dataset` does."""
    validation = source.read_validation_rows()
    table, file_indices = read_rows(source.data)
    settings = source.experiment.data
    previous = store.find_manifest()
    repeated_row_count = 0
    answered_settings = settings
    if previous:
        settings = _keep_positive_class(settings, table, previous)
        settings = _forget_inferred_drops(settings, source, store, previous)
        answered_settings = _add_saved_answers(settings, table, store, previous)
    if previous and previous.data_summary:
        if previous.owned and load_selections(store):
            table = remove_batch_artifacts(
                table, previous.owned.total, previous.data_summary, settings
            )
        table = _restore_column_order(table, previous.data_summary)
        is_repeated = _find_reappended_rows(table, settings, store, previous)
        repeated_row_count = int(is_repeated.sum())
        if repeated_row_count:
            table, file_indices = table[~is_repeated], file_indices[~is_repeated]

    # An experiment file states all its settings, so it gets saved answers only to a question.
    candidates = [settings, answered_settings] if source.file else [answered_settings]
    used_settings, dataset = _load_first_unambiguous(candidates, (table, file_indices), validation)
    if used_settings != settings:
        logger.info(
            "The split settings are those of %s. To discard them, add --split auto.",
            store.directory / EXPERIMENT_FILE_NAME,
        )
    aliases = resolve_aliases(store, dataset)
    dataset = replace(dataset, identities=apply_aliases(dataset.identities, aliases))
    if previous:
        dataset = _keep_string_types(dataset, settings, store, previous)
    selection_numbers = find_selected_rows(store, dataset)
    if repeated_row_count:
        logger.warning(
            "%s rows repeat rows that the study already has. They are ignored.",
            f"{repeated_row_count:,}",
        )
    return StudyData(used_settings, dataset, aliases, selection_numbers, repeated_row_count)


def _load_first_unambiguous(
    candidates: list[DataSettings], data: NumberedTable, validation: NumberedTable | None
) -> tuple[DataSettings, Dataset]:
    first, last = candidates[0], candidates[-1]
    if first != last:
        with suppress(AmbiguousSplitError):
            return first, load_dataset(first, data, validation)
    return last, load_dataset(last, data, validation)


def _keep_positive_class(
    settings: DataSettings, table: pd.DataFrame, previous: Manifest
) -> DataSettings:
    """Name the previous positive class, if the user names none and the classes are the same."""
    if settings.positive is None and settings.negative is None:
        with suppress(InputError):
            classes = resolve_classes(table, settings.label, previous.positive_class)
            if previous.has_classes(settings.label, classes.positive, classes.negative):
                return settings.model_copy(update={"positive": classes.positive})
    return settings


def _forget_inferred_drops(
    settings: DataSettings, source: ExperimentSource, store: StudyStore, previous: Manifest
) -> DataSettings:
    """Remove the columns from `drop` that format 2 wrote into the unedited saved experiment."""
    if previous.format_version != 2 or not previous.data_summary or not source.file:
        return settings
    is_saved_file = source.file.resolve() == (store.directory / EXPERIMENT_FILE_NAME).resolve()
    if not is_saved_file or store.files.find_overwrite_conflict(EXPERIMENT_FILE_NAME):
        return settings
    inferred = previous.data_summary.dropped_columns
    drop = tuple(name for name in settings.drop if name not in inferred)
    return settings.model_copy(update={"drop": drop})


def _add_saved_answers(
    settings: DataSettings, table: pd.DataFrame, store: StudyStore, previous: Manifest
) -> DataSettings:
    """Add the `split`, `group`, `time` and `keep` of the saved experiment that do not conflict.

    An explicit `split = "auto"` discards them. Formats 1 and 2 saved inferred values there too.
    """
    is_reset = "split" in settings.model_fields_set and settings.split == "auto"
    if is_reset or previous.format_version < 3:
        return settings
    try:
        sections = read_sections(store.directory / EXPERIMENT_FILE_NAME)
        saved: DataSettings = parse_settings(DataSettings, sections.get("data"))
    except InputError:
        return settings
    if normalize_name(saved.label) != normalize_name(settings.label):
        return settings
    assigned = {settings.group, settings.time, *settings.drop, *settings.keep}
    unassigned = _normalize_names(table.columns) - _normalize_names(filter(None, assigned))
    kept = [name for name in saved.keep if normalize_name(name) in unassigned]
    updates: dict[str, Any] = {"keep": (*settings.keep, *kept)}
    if settings.split == "auto":
        if not settings.group and not settings.time:
            updates["split"] = saved.split
        for key, name in {"group": saved.group, "time": saved.time}.items():
            if name and normalize_name(name) in unassigned and not getattr(settings, key):
                updates[key] = name
    return settings.model_copy(update=updates)


def _normalize_names(names: Iterable[str]) -> set[str]:
    return set(map(normalize_name, names))


def _restore_column_order(table: pd.DataFrame, summary: DataSummary) -> pd.DataFrame:
    """Put the study's input columns in their stored order, on which models' scores depend."""
    names = list(table.columns)
    # Format 2 stored only the order among the columns of each type.
    orders = [summary.input_columns] if summary.input_columns else summary.columns_by_type.values()
    for order in orders:
        ranks = {normalize_name(name): rank for rank, name in enumerate(order)}
        indices = [index for index, name in enumerate(names) if normalize_name(name) in ranks]
        inputs = sorted((names[i] for i in indices), key=lambda name: ranks[normalize_name(name)])
        for index, name in zip(indices, inputs, strict=True):
            names[index] = name
    return table[names]


def _keep_string_types(
    dataset: Dataset, settings: DataSettings, store: StudyStore, previous: Manifest
) -> Dataset:
    """Undo an inferred change between text and categorical that only appended rows caused.

    The choice depends on the rows per distinct value, and changing it would retrain every run.
    """
    if previous.data_summary is None or previous.owned is None:
        return dataset
    columns_by_type = previous.data_summary.columns_by_type
    previous_types = {name: key for key, names in columns_by_type.items() for name in names}
    declared = _normalize_names([*settings.categorical, *settings.text])
    restored = {
        name: replace(column, type=ColumnType(previous_types[name]))
        for name, column in dataset.columns.items()
        if {column.type, previous_types.get(name)} == {ColumnType.TEXT, ColumnType.CATEGORICAL}
        and normalize_name(name) not in declared
    }
    has_grown = previous.appended_rows or len(dataset.classes.labels) > previous.owned.total
    rows = store.load_rows() if restored and has_grown else None
    if rows is None or not rows["identity"].isin(dataset.identities).all():
        return dataset
    return replace(dataset, columns=dataset.columns | restored)


def _find_reappended_rows(
    table: pd.DataFrame, settings: DataSettings, store: StudyStore, previous: Manifest
) -> BoolArray:
    """Return a mask of the rows of `table` that repeat rows of the `previous` round.

    This precedes `load_dataset`, whose judgement of columns and splits the copies would change.
    """
    is_repeated = np.zeros(len(table), bool)
    has_grown = previous.owned is not None and len(table) > previous.owned.total
    rows = store.load_rows() if has_grown else None
    if rows is None or previous.data_summary is None:
        return is_repeated
    with suppress(InputError):  # The columns or classes have changed, so no row is the same.
        classes = resolve_classes(
            table, settings.label, settings.positive, settings.negative, default_to_minority=True
        )
        hashes = _hash_rows(table[classes.row_mask], classes.labels, previous.data_summary)
        identities = make_unique(hashes, np.zeros(len(hashes), bool))
        identities = apply_aliases(identities, store.load_identity_aliases())
        is_known = pd.Index(identities).isin(rows["identity"])
        is_repeated[classes.row_mask] = find_repeated_rows(hashes, is_known)
    return is_repeated


def _hash_rows(table: pd.DataFrame, labels: BoolArray, summary: DataSummary) -> HashArray:
    """Hash the rows of `table` with the column roles and types of `summary`."""
    column_hashes = (
        hash_column(parse_column(table[find_column(table, name)], ColumnType(column_type)))
        for column_type, names in summary.columns_by_type.items()
        for name in names
    )
    group, time = summary.group_column, summary.time_column
    return compute_row_identities(
        sum_hashes(column_hashes, len(table)),
        labels,
        table[find_column(table, group)] if group else None,
        parse_column(table[find_column(table, time)]) if time else None,
    )
