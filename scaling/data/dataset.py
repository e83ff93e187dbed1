"""Load a table as the [data] section of an experiment describes it."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from scaling.core.config import PositiveCount, Settings
from scaling.core.errors import ColumnNotFoundError, DataValueError, InputError
from scaling.core.text import normalize_name
from scaling.core.types import BoolArray, FloatArray, IndexArray
from scaling.data.column_types import Column, ColumnType, parse_column
from scaling.data.hashing import (
    HashArray,
    compute_row_identities,
    hash_column,
    make_unique,
    sum_hashes,
)
from scaling.data.leakage import ExclusionReason, find_excluded_columns
from scaling.data.positive_class import BinaryClasses, resolve_classes
from scaling.data.structure import RowStructure, SplitRequest, find_row_structure
from scaling.data.time_candidates import parse_times
from scaling.io.columns import find_column, merge_spellings
from scaling.io.tables import get_index_columns, read_table

ClassName = str | bool | int | float
type NumberedTable = tuple[pd.DataFrame, IndexArray]
"""A table and the zero-based index of each row in its file, as `read_rows` returns them."""


class ValidationRows(Settings):
    """The size of a holdout, by class."""

    positive: PositiveCount
    negative: PositiveCount


class DataSettings(Settings):
    """The [data] section of an experiment."""

    path: str | None = None
    label: str
    positive: ClassName | None = None
    negative: ClassName | None = None
    categorical: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    group: str | None = None
    time: str | None = None
    split: Literal["auto", "random", "order"] = "auto"
    by: str | None = None
    validation: Annotated[PositiveCount, Field(ge=2)] | ValidationRows | str | None = None

    @model_validator(mode="after")
    def _require_one_split(self) -> Self:
        if self.split != "auto" and (self.group or self.time):
            raise ValueError(f'`split = "{self.split}"` cannot be combined with `group` or `time`')
        return self


@dataclass(frozen=True)
class Dataset:
    """The rows of the two classes, followed by those of the validation file, if there is one.

    Attributes:
        table: The feature columns, indexed by the row numbers to use in messages.
        columns: The same columns, parsed.
        excluded_columns: The columns that were excluded automatically, with the reason.
        classes: The class assignment of the main file.
        labels: True for positives. Shape [row_count], like the other arrays.
        file_indices: The zero-based index of each row in its file.
        in_validation_file: True for the rows of the validation file.
        identities: Unique hashes of each row's features, label, group and time.
        feature_hashes: Hashes of each row's features alone.
        cluster_ids: Equal for rows that a split keeps together: groups and duplicates.
        duplicate_count: The number of rows that duplicate another, exactly or nearly.
        group: The name of the group column.
        time: The name of the time column.
        groups: The values of the group column.
        times: The values of the time column.
        segments: The values of the `by` column.
        split_notes: A line for each choice about the split that a measurement decided.
    """

    table: pd.DataFrame
    columns: dict[str, Column]
    excluded_columns: dict[str, ExclusionReason]
    classes: BinaryClasses
    labels: BoolArray
    file_indices: IndexArray
    in_validation_file: BoolArray
    identities: HashArray
    feature_hashes: HashArray
    cluster_ids: HashArray
    duplicate_count: int
    group: str | None
    time: str | None
    groups: pd.Series | None
    times: FloatArray | None
    segments: pd.Series | None
    split_notes: tuple[str, ...]

    @property
    def column_types(self) -> dict[str, ColumnType]:
        return {name: column.type for name, column in self.columns.items()}

    def list_columns(self, column_type: ColumnType) -> list[str]:
        """Return the names of the feature columns of `column_type`."""
        return [name for name, column in self.columns.items() if column.type is column_type]


@dataclass(frozen=True)
class _LabelledRows:
    """The rows of both files that belong to the two classes. See `Dataset` for the fields."""

    table: pd.DataFrame
    classes: BinaryClasses
    labels: BoolArray
    file_indices: IndexArray
    in_validation_file: BoolArray


@dataclass(frozen=True)
class _ColumnRoles:
    """The columns that `DataSettings` names, in the table's spelling."""

    label: str
    group: str | None
    time: str | None
    kept: list[str]
    dropped: list[str]
    declared_types: dict[str, ColumnType]


def load_dataset(
    settings: DataSettings, data: NumberedTable, validation: NumberedTable | None = None
) -> Dataset:
    """Select the rows and feature columns of `data`, and find the dependence between its rows.

    Args:
        settings: The label column, the classes, and any explicit column roles.
        data: The main table.
        validation: A separate validation table with the same columns.

    Raises:
        AmbiguousSplitError: The right split cannot be determined from the data.
        ColumnNotFoundError: `settings` names an absent column, or `validation` lacks one.
        DataValueError: A label or a column is invalid, or no feature column remains.
    """
    rows = _select_labelled_rows(settings, data, validation)
    table = rows.table
    roles = _resolve_column_roles(table, settings)
    columns = _parse_columns(table, roles)
    inputs = [name for name in columns if name not in (roles.group, *roles.dropped)]
    screened = [columns[name] for name in inputs if name not in (roles.time, *roles.kept)]
    excluded = find_excluded_columns(screened, rows.labels)
    usable = [name for name in inputs if name not in excluded]
    if roles.time not in roles.kept:
        usable = [name for name in usable if name != roles.time]
    hashes = {name: hash_column(columns[name]) for name in usable}
    _require_features(usable, excluded)

    structure = RowStructure(np.arange(len(table)))
    if settings.split != "random":
        request = _build_split_request(rows, columns, roles, settings)
        features = [columns[name] for name in sorted(usable, key=normalize_name)]
        structure = find_row_structure(features, hashes, rows.labels, request)
    group, time = structure.group, structure.time
    names = [name for name in usable if name in roles.kept or name not in (group, time)]
    _require_features(names, excluded)

    groups = table[group] if group else None
    time_column = columns[time] if time else None
    feature_hashes = sum_hashes((hashes[name] for name in names), len(table))
    row_hashes = compute_row_identities(feature_hashes, rows.labels, groups, time_column)
    identities = make_unique(row_hashes, rows.in_validation_file)
    return Dataset(
        table=table[names],
        columns={name: columns[name] for name in names},
        excluded_columns={name: excluded[name] for name in excluded if name not in (group, time)},
        classes=rows.classes,
        labels=rows.labels,
        file_indices=rows.file_indices,
        in_validation_file=rows.in_validation_file,
        identities=identities,
        feature_hashes=feature_hashes,
        cluster_ids=_name_clusters(structure.clusters, identities),
        duplicate_count=structure.duplicate_count,
        group=group,
        time=time,
        groups=groups,
        times=_require_times(time_column) if time_column else None,
        segments=merge_spellings(table[find_column(table, settings.by)]) if settings.by else None,
        split_notes=structure.notes,
    )


def _select_labelled_rows(
    settings: DataSettings, data: NumberedTable, validation: NumberedTable | None
) -> _LabelledRows:
    table, file_indices = data
    classes = resolve_classes(
        table, settings.label, settings.positive, settings.negative, default_to_minority=True
    )
    labels = classes.labels
    file_indices = file_indices[classes.row_mask]
    if not classes.row_mask.all():
        table = table[classes.row_mask]
    if validation is not None:
        validation_table, validation_indices = validation
        validation_classes = classes.apply_to(validation_table, settings.label)
        table = _append_rows(table, validation_table[validation_classes.row_mask], settings)
        labels = np.append(labels, validation_classes.labels)
        file_indices = np.append(file_indices, validation_indices[validation_classes.row_mask])
    in_validation_file = np.arange(len(table)) >= len(classes.labels)
    return _LabelledRows(table, classes, labels, file_indices, in_validation_file)


def _append_rows(table: pd.DataFrame, other: pd.DataFrame, settings: DataSettings) -> pd.DataFrame:
    """Append the validation table `other`, and give each column one dtype across both."""
    dropped = _resolve_column_roles(table, settings).dropped
    required = [name for name in table.columns if name not in dropped]
    try:
        other = other[[find_column(other, name) for name in required]].set_axis(required, axis=1)
    except ColumnNotFoundError as error:
        raise ColumnNotFoundError(
            f"The validation file must have the columns of the data. {error}"
        ) from None
    concatenated = pd.concat([table, other])
    combined = read_table(concatenated.reset_index(drop=True)).set_axis(concatenated.index)
    combined.attrs = table.attrs
    return combined


def _resolve_column_roles(table: pd.DataFrame, settings: DataSettings) -> _ColumnRoles:
    def find_columns(names: tuple[str, ...]) -> list[str]:
        return [find_column(table, name) for name in names]

    kept = find_columns(settings.keep)
    dropped = [*find_columns(settings.drop), *get_index_columns(table)]
    return _ColumnRoles(
        label=find_column(table, settings.label),
        group=settings.group and find_column(table, settings.group),
        time=settings.time and find_column(table, settings.time),
        kept=kept,
        dropped=[name for name in dropped if name not in kept],
        declared_types={
            **dict.fromkeys(find_columns(settings.categorical), ColumnType.CATEGORICAL),
            **dict.fromkeys(find_columns(settings.text), ColumnType.TEXT),
        },
    )


def _parse_columns(table: pd.DataFrame, roles: _ColumnRoles) -> dict[str, Column]:
    """Parse all columns but the label. A dropped column may still be the group or the time."""
    columns = {}
    for name in table.columns:
        if name == roles.group:
            columns[name] = Column(ColumnType.CATEGORICAL, table[name])
        elif name in roles.dropped and name != roles.time:
            with suppress(InputError):
                columns[name] = parse_column(table[name])
        elif name != roles.label or name == roles.time:
            columns[name] = parse_column(table[name], roles.declared_types.get(name))
    return columns


def _require_features(names: Collection[str], excluded: dict[str, ExclusionReason]) -> None:
    if not names:
        reasons = "".join(f" {name!r} is excluded because {excluded[name]}." for name in excluded)
        raise DataValueError(
            f"No feature column remains.{reasons} Add one, or list it in `keep` under [data]."
        )


def _build_split_request(
    rows: _LabelledRows, columns: dict[str, Column], roles: _ColumnRoles, settings: DataSettings
) -> SplitRequest:
    assigned = {roles.label, roles.group, roles.time, *roles.kept, *roles.declared_types}
    names = sorted((name for name in columns if name not in assigned), key=normalize_name)
    return SplitRequest(
        group=columns[roles.group] if roles.group else None,
        time=roles.time,
        by_order=settings.split == "order",
        candidates=None if rows.in_validation_file.any() else [columns[name] for name in names],
    )


def _require_times(column: Column) -> FloatArray:
    times = parse_times(column)
    if times is None:
        raise DataValueError(
            f"Column {column.name!r} holds neither dates nor numbers, so it cannot order the rows "
            "in time. Write its dates as year-month-day, or specify another column."
        )
    return times


def _name_clusters(clusters: IndexArray, identities: HashArray) -> HashArray:
    """Return an id for each row's cluster that does not depend on the order of the rows."""
    minima = np.full(clusters.max() + 1, np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(minima, clusters, identities)
    return pd.util.hash_array(minima)[clusters]
