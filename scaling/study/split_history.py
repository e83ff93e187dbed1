"""Extend a study's stored splits to appended rows, and test those rows for distribution shift."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from scaling.core.types import BoolArray, ClassCounts, IndexArray
from scaling.data.column_types import Column, ColumnType
from scaling.data.dataset import Dataset, DataSettings, ValidationRows
from scaling.data.splits import Split, split_dataset
from scaling.study.storage.legacy_runs import recover_format_1_split
from scaling.study.storage.manifest import AppendedRows, Manifest
from scaling.study.storage.store import StudyStore

# A stored split is discarded if more of its validation rows share a cluster with training rows.
_MAX_LEAKED_SHARE = 0.01
# A shift must be both significant and large.
_SIGNIFICANCE_LEVEL = 1e-3
_MIN_TOTAL_VARIATION = 0.15
_MIN_ODDS_RATIO = 1.3
_BIN_COUNT = 10


@dataclass(frozen=True)
class SplitHistory:
    """The splits of a dataset that has grown by appended rows.

    Attributes:
        rule: The settings that determine a split. Only splits with an equal rule are extended.
        splits: One split for each size that the dataset has had, the current one last.
    """

    rule: str
    splits: list[Split]

    def describe_added_rows(self, dataset: Dataset, is_selected: BoolArray) -> AppendedRows | None:
        """Compare the most recently appended rows of `dataset`, if any, with the earlier rows.

        Rows with `is_selected` are counted but not tested, since they differ by design.
        """
        if len(self.splits) < 2:
            return None
        is_new = np.ones(len(dataset.labels), bool)
        is_new[self.splits[-2].row_indices] = False
        is_old = ~is_new & ~dataset.in_validation_file
        old_sample = is_old & ~is_selected
        new_sample = is_new & ~is_selected
        return AppendedRows(
            before=ClassCounts.from_labels(dataset.labels[is_old]),
            added=ClassCounts.from_labels(dataset.labels[is_new]),
            shifted_columns=_find_shifted_columns(dataset, old_sample, new_sample),
            has_class_ratio_shift=_has_class_ratio_shift(
                ClassCounts.from_labels(dataset.labels[old_sample]),
                ClassCounts.from_labels(dataset.labels[new_sample]),
            ),
        )


def extend_split_history(
    store: StudyStore,
    dataset: Dataset,
    settings: DataSettings,
    cross_validate: bool,
    is_selected: BoolArray,
) -> SplitHistory:
    """Return the longest stored history that `dataset` extends, with a split for any new rows.

    Any change other than appending rows starts a new history. All earlier rounds are searched, so
    reverting a change restores the runs of that round. Rows with `is_selected` never validate.
    """
    validation_size = _get_validation_size(settings)
    rule = _format_split_rule(dataset, settings, cross_validate)
    histories = (
        _load_compatible_splits(store, manifest, dataset)
        if manifest.split_rule == rule
        else recover_format_1_split(manifest, dataset, validation_size)
        for manifest in store.iter_manifests()
    )
    splits = max(histories, key=_count_covered_rows, default=[])
    if _count_covered_rows(splits) < len(dataset.labels):
        previous = splits[-1] if splits else None
        split = split_dataset(dataset, validation_size, previous, cross_validate, is_selected)
        splits = [*splits, split]
    return SplitHistory(rule, splits)


def _get_validation_size(settings: DataSettings) -> ClassCounts | int | None:
    if isinstance(settings.validation, ValidationRows):
        return ClassCounts(settings.validation.positive, settings.validation.negative)
    return None if isinstance(settings.validation, str) else settings.validation


def _format_split_rule(dataset: Dataset, settings: DataSettings, cross_validate: bool) -> str:
    """Return `split_rule` as `study.json` stores it."""
    size = _get_validation_size(settings)
    size_text = repr(size)
    if isinstance(size, ClassCounts):
        size_text = f"Counts(n_pos={size.n_pos}, n_neg={size.n_neg})"
    return (
        f"({dataset.group!r}, {dataset.time!r}, {settings.split!r}, {size_text}, {cross_validate})"
    )


def _count_covered_rows(splits: list[Split]) -> int:
    return len(splits[-1].row_indices) if splits else 0


def _load_compatible_splits(store: StudyStore, manifest: Manifest, dataset: Dataset) -> list[Split]:
    """Return the splits of `manifest` if they are all valid for `dataset`, or an empty list."""
    loaded = [store.load_split(digest, dataset.identities) for digest in manifest.split_digests]
    splits = [split for split in loaded if split]
    if not splits or len(splits) < len(loaded):
        return []
    validation_indices = splits[-1].get_validation_indices(0)
    validation_file_indices = np.flatnonzero(dataset.in_validation_file)
    if len(validation_file_indices) and set(validation_indices) != set(validation_file_indices):
        return []
    # Appended rows can reveal duplicates that were too few to detect before.
    training_clusters = dataset.cluster_ids[splits[-1].get_training_indices(0)]
    leaked_share = pd.Index(dataset.cluster_ids[validation_indices]).isin(training_clusters).mean()
    return [] if leaked_share > _MAX_LEAKED_SHARE else splits


def _find_shifted_columns(dataset: Dataset, is_old: BoolArray, is_new: BoolArray) -> list[str]:
    """Return the numeric and categorical columns whose distribution shifted within a class."""
    test_count = 2 * len(dataset.columns)
    shifted_columns = []
    for name, column in dataset.columns.items():
        if column.type not in (ColumnType.NUMERIC, ColumnType.CATEGORICAL):
            continue
        bins = _bin_column(column)
        if any(
            _has_distribution_shift(bins[is_old & in_class], bins[is_new & in_class], test_count)
            for in_class in (dataset.labels, ~dataset.labels)
        ):
            shifted_columns.append(name)
    return shifted_columns


def _bin_column(column: Column) -> IndexArray:
    """Return each row's decile, or its category's frequency rank, below `_BIN_COUNT + 2`."""
    if column.numbers is not None:
        deciles = np.ceil(pd.Series(column.numbers).rank(pct=True) * _BIN_COUNT)
        return np.asarray(np.nan_to_num(deciles, nan=_BIN_COUNT + 1), np.intp)
    codes, _ = column.values.factorize(use_na_sentinel=False)
    frequency_ranks = np.argsort(np.argsort(-np.bincount(codes)))
    return frequency_ranks.take(codes).clip(max=_BIN_COUNT)


def _has_distribution_shift(old_bins: IndexArray, new_bins: IndexArray, test_count: int) -> bool:
    """Compare two samples of bin indices, with a Bonferroni correction for `test_count` tests."""
    if not len(new_bins):
        return False
    old_counts = np.bincount(old_bins, minlength=_BIN_COUNT + 2)
    new_counts = np.bincount(new_bins, minlength=_BIN_COUNT + 2)
    total_variation = np.abs(old_counts / len(old_bins) - new_counts / len(new_bins)).sum() / 2
    return bool(
        total_variation > _MIN_TOTAL_VARIATION
        and _compute_p_value(np.array([old_counts, new_counts])) < _SIGNIFICANCE_LEVEL / test_count
    )


def _has_class_ratio_shift(before: ClassCounts, added: ClassCounts) -> bool:
    if not added.total:
        return False
    odds_ratio = (added.n_pos + 0.5) / (added.n_neg + 0.5) * before.n_neg / before.n_pos
    is_large = max(odds_ratio, 1 / odds_ratio) > _MIN_ODDS_RATIO
    return is_large and _compute_p_value(np.array([before, added])) < _SIGNIFICANCE_LEVEL


def _compute_p_value(counts: IndexArray) -> float:
    """Return the p-value of Pearson's χ² test of homogeneity for `counts` of shape [2, k]."""
    counts = counts[:, counts.sum(axis=0) > 0]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    return float(chdtrc(counts.shape[1] - 1, np.sum((counts - expected) ** 2 / expected)))
