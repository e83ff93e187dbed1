"""The schema of `study.json`, which suffices to analyse the runs without the data.

A field's alias, or else its name, is its key in the file. Changing a key needs a new format.
"""

import hashlib
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from scaling.core.text import normalize_name
from scaling.core.types import BoolArray, ClassCounts
from scaling.study.config.arms import Treatment
from scaling.study.config.experiment import PlanRequest

FORMAT_VERSION = 3


class StoredModel(BaseModel):
    """A record that is constructed by field name and serialized by alias."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


class RunEntry(StoredModel):
    """One run of the current experiment, which may not have been trained yet."""

    arm: str
    n_pos: int
    n_neg: int
    seed: int
    key: str
    split_index: Annotated[int, Field(alias="split")] = 0
    """The index of the run's split in `Manifest.split_digests`."""

    @property
    def cell(self) -> ClassCounts:
        return ClassCounts(self.n_pos, self.n_neg)

    @property
    def file_name(self) -> str:
        return f"{self.key}.parquet"

    def __str__(self) -> str:
        return f"{self.arm}, {self.n_pos:,} + {self.n_neg:,}, seed {self.seed}"


class DataSummary(StoredModel):
    """The data of a study, and how it was interpreted and split."""

    data_file_name: Annotated[str | None, Field(alias="data")]
    label_column: Annotated[str, Field(alias="label")]
    negative_classes: Annotated[list[str], Field(alias="negatives")]
    """There are several if one class is set against the rest."""
    columns_by_type: Annotated[dict[str, list[str]], Field(alias="columns")]
    input_columns: list[str] = []
    """The same columns in the order that models read them. Format 2 did not store it."""
    dropped_columns: Annotated[dict[str, str], Field(alias="left_out")]
    """The reason for each column that was excluded automatically."""
    has_validation_file: Annotated[bool, Field(alias="validation_file")]
    is_random_split: Annotated[bool, Field(alias="random")]
    is_order_split: bool = False
    group_column: Annotated[str | None, Field(alias="group")]
    group_count: Annotated[int | None, Field(alias="groups")]
    time_column: Annotated[str | None, Field(alias="time")]
    split_notes: list[str] = []
    """A sentence for each choice about the split that a measurement decided."""
    repeated_row_count: int = 0
    """The rows that are ignored because the study had them and they were appended again."""
    duplicate_count: Annotated[int, Field(alias="copies")]
    """The rows that are exact or near duplicates of another."""
    withheld_count: Annotated[int, Field(alias="set_aside")]
    """The rows that neither train nor validate, as they share a cluster with a validation row."""
    capacity: ClassCounts
    """The largest training set that every seed can draw."""
    capacity_cost_ratio: Annotated[float | None, Field(alias="cost_of_capacity")]
    """The cost of a cell of `capacity` relative to the whole grid, if the grid is much smaller."""


class AppendedRows(StoredModel):
    """The rows that were appended most recently."""

    before: ClassCounts
    added: ClassCounts
    shifted_columns: list[str]
    """The columns whose distribution within a class differs from that of the earlier rows."""
    has_class_ratio_shift: Annotated[bool, Field(alias="mix_shifted")]


class ReturnedSelection(StoredModel):
    """The rows of a selected batch that were labelled and appended."""

    number: int
    selected: ClassCounts
    """The rows that train and never validate. The batch's random share is not among them."""
    split_index: int
    """The index in `Manifest.split_digests` of the first split that has any of them."""


class Manifest(StoredModel):
    """One round of a study."""

    format_version: Annotated[int, Field(alias="format")] = FORMAT_VERSION
    title: str
    round_number: Annotated[int, Field(alias="round")] = 1
    """The version of the data, from 1. Earlier rounds are in `rounds/`."""
    positive_class: Annotated[str, Field(alias="positive")]
    negative_class: Annotated[str, Field(alias="negative")]
    prevalence: float
    owned: ClassCounts | None = None
    """The user's labelled rows, excluding a validation file. Gains are relative to these."""
    validation_counts: Annotated[ClassCounts, Field(alias="validation")]
    """The rows in a cell's pooled curve."""
    validation_digest: str | None = None
    """A digest of the validation rows' indices and labels, which collected runs must match."""
    fold_count: Annotated[int, Field(alias="folds")] = 1
    split_rule: str | None = None
    split_digests: Annotated[list[str], Field(alias="splits")] = []
    """The files in `splits/`: one for each size that the data has had, oldest first."""
    chosen_cells: list[ClassCounts] = []
    """The experiment's cells that were chosen automatically."""
    appended_rows: Annotated[AppendedRows | None, Field(alias="purchase")] = None
    is_external: Annotated[bool, Field(alias="imported")] = False
    """Whether the runs are trained by another system, through `export` and `collect`."""
    allows_folds: bool = False
    """Whether `export` was asked for cross-validation."""
    exported_digests: list[list[str]] = []
    """After `export`, the validation digest of each split and fold. Collected scores are then
    stored in split order, like other runs. Without it, they are in order of `row`."""
    returned_selections: list[ReturnedSelection] = []
    segment_column: Annotated[str | None, Field(alias="by")] = None
    metrics: list[str] = []
    """The metrics that the experiment names."""
    data_summary: Annotated[DataSummary | None, Field(alias="setup")] = None
    began_in_format_1: bool = False
    legacy_notes: Annotated[list[str], Field(alias="notes")] = []
    """The sentences that format 1 stored in place of `data_summary`."""
    model_kinds: Annotated[dict[str, str], Field(alias="models")] = {}
    """By arm."""
    treatments: dict[str, Treatment] = {}
    """By arm, where known."""
    reference_arms: Annotated[dict[str, str], Field(alias="references")] = {}
    """For each arm except the baseline, the arm that it is compared with."""
    plans: list[PlanRequest] = []
    runs: list[RunEntry]

    @property
    def is_cross_validated(self) -> bool:
        return self.fold_count > 1

    def has_classes(self, label_column: str, positive_class: str, negative_class: str) -> bool:
        """Return whether this round had the same label column and classes, in any spelling."""
        own_column = self.data_summary.label_column if self.data_summary else label_column
        own_names = own_column, self.positive_class, self.negative_class
        names = label_column, positive_class, negative_class
        return list(map(normalize_name, own_names)) == list(map(normalize_name, names))


def compute_validation_digest(rows: NDArray[np.integer], labels: BoolArray) -> str:
    """Return a digest of the validation `rows` and their `labels` that ignores their order."""
    return hashlib.sha256(np.sort(2 * rows.astype(np.int64) + labels).data).hexdigest()
