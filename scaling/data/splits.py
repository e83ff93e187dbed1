"""Split a dataset into training and validation rows: k-fold, holdout, or by time."""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scaling.core.errors import InsufficientDataError
from scaling.core.types import BoolArray, ClassCounts, FloatArray, IndexArray
lazy from scaling.data.dataset import Dataset

type FoldArray = NDArray[np.int8]

FOLD_COUNT = 5
MAX_VALIDATION_ROWS = 200_000
"""The limit per class on a default holdout, which otherwise has the size of one fold."""

# At either size, a holdout is as precise as a forecast needs, so cross-validation adds nothing.
_MIN_HOLDOUT_CLASS_COUNT = 50_000
_MIN_HOLDOUT_ROW_COUNT = 1_000_000
# A time split that would discard more rows for sharing a cluster with validation rows uses folds.
_MAX_DISCARDED_SHARE = 0.03
_UNASSIGNED = -1


@dataclass(frozen=True, eq=False)
class Split:
    """The role of each row. Arrays are sorted by identity, so file order has no effect.

    With several folds, a seed validates on one fold and trains on the others.

    Attributes:
        identities: The sorted row identities. Shape [n], like the other arrays.
        folds: The fold index of each row; all zero for a holdout.
        is_validation: Whether the row validates in its fold.
        is_training: Whether the row may be trained on.
        row_indices: The index of the row in the current dataset.
    """

    identities: NDArray[np.uint64]
    folds: FoldArray
    is_validation: BoolArray
    is_training: BoolArray
    row_indices: IndexArray

    @classmethod
    def from_training_rows(cls, identities: NDArray[np.uint64]) -> Split:
        """Return a split that trains on all rows and validates on none."""
        order = np.argsort(identities)
        all_rows = np.ones(len(order), bool)
        return cls(identities[order], np.zeros(len(order), np.int8), ~all_rows, all_rows, order)

    @cached_property
    def fold_count(self) -> int:
        return int(self.folds.max()) + 1

    @cached_property
    def digest(self) -> str:
        arrays = (self.identities, self.folds, self.is_validation, self.is_training)
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:24]

    def get_validation_indices(self, seed: int) -> IndexArray:
        """Return the dataset indices of the rows that runs with `seed` validate on."""
        is_in_fold = self.folds == seed % self.fold_count
        return self.row_indices.compress(self.is_validation & is_in_fold)

    def get_training_indices(self, seed: int) -> IndexArray:
        """Return the dataset indices of the rows that runs with `seed` may train on."""
        if self.fold_count == 1:
            return self.row_indices.compress(self.is_training)
        is_in_fold = self.folds == seed % self.fold_count
        return self.row_indices.compress(self.is_training & ~is_in_fold)

    def compute_capacity(self, labels: BoolArray) -> ClassCounts:
        """Return the largest class counts that every fold can train on, given dataset `labels`."""
        fold_counts = [
            ClassCounts.from_labels(labels[self.get_training_indices(fold)])
            for fold in range(self.fold_count)
        ]
        return ClassCounts(*map(min, zip(*fold_counts, strict=True)))


@dataclass(frozen=True)
class _SortedRows:
    """A dataset's rows in identity order, with their roles in the previous split."""

    row_indices: IndexArray
    identities: NDArray[np.uint64]
    labels: BoolArray
    cluster_ids: NDArray[np.uint64]
    previous_folds: FoldArray
    was_validation: BoolArray


def split_dataset(
    dataset: Dataset,
    validation_size: ClassCounts | int | None = None,
    previous: Split | None = None,
    cross_validate: bool = True,
    training_only: BoolArray | None = None,
) -> Split:
    """Split `dataset` so that no cluster both trains and validates for one seed.

    Args:
        dataset: The rows, with their clusters and times.
        validation_size: The size of a holdout. An integer is divided equally between the classes.
        previous: A split of a subset of the rows, which keep their folds.
        cross_validate: If False, always return a holdout.
        training_only: A mask of rows that never validate. Like other rows, they do not train for
            the fold of their cluster, or if they are as late as the validation rows.

    Raises:
        InsufficientDataError: The training or the validation rows would lack a class.
    """
    rows = _sort_rows(dataset, previous)
    is_eligible = np.ones(len(rows.labels), bool)
    if training_only is not None:
        is_eligible = ~training_only[rows.row_indices]
    counts = ClassCounts.from_labels(rows.labels[is_eligible])
    if dataset.in_validation_file.any():
        return _build_holdout(rows, dataset.in_validation_file[rows.row_indices])
    if dataset.times is not None:
        times = dataset.times[rows.row_indices]
        is_latest = _select_latest_rows(
            times, rows.labels, is_eligible, validation_size, str(dataset.time)
        )
        is_discarded = _find_cluster_members(rows.cluster_ids, is_latest) & ~is_latest
        if cross_validate and is_discarded.mean() > _MAX_DISCARDED_SHARE:
            return _build_folds(rows, is_validation=is_latest & is_eligible, is_training=~is_latest)
        return _build_holdout(rows, is_latest & is_eligible, is_withheld=is_latest)
    if previous and previous.fold_count == 1:
        return _build_holdout(rows, rows.was_validation)
    is_large = min(counts) >= _MIN_HOLDOUT_CLASS_COUNT or counts.total >= _MIN_HOLDOUT_ROW_COUNT
    if previous or (cross_validate and validation_size is None and not is_large):
        return _build_folds(rows, is_validation=is_eligible, is_training=np.ones_like(is_eligible))
    holdout_counts = _resolve_holdout_counts(validation_size, counts)
    return _build_holdout(rows, _select_holdout_rows(rows, is_eligible, holdout_counts))


def _sort_rows(dataset: Dataset, previous: Split | None) -> _SortedRows:
    order = np.argsort(dataset.identities)
    identities = dataset.identities[order]
    previous_folds = np.full(len(order), _UNASSIGNED, np.int8)
    was_validation = np.zeros(len(order), bool)
    if previous:
        indices = np.searchsorted(identities, previous.identities)
        was_validation[indices] = previous.is_validation
        if previous.fold_count > 1:
            previous_folds[indices] = previous.folds
    labels = dataset.labels[order]
    cluster_ids = dataset.cluster_ids[order]
    return _SortedRows(order, identities, labels, cluster_ids, previous_folds, was_validation)


def _build_holdout(
    rows: _SortedRows, is_validation: BoolArray, is_withheld: BoolArray | bool = False
) -> Split:
    """Return a split that trains on all rows but the validation clusters and `is_withheld`."""
    is_training = ~(_find_cluster_members(rows.cluster_ids, is_validation) | is_withheld)
    training_counts = ClassCounts.from_labels(rows.labels[is_training])
    if min(training_counts) == 0:
        raise InsufficientDataError(
            f"Only {training_counts} remain for training after removing the rows that duplicate a "
            "validation row or share its group. Add rows, lower `validation`, or use finer groups."
        )
    folds = np.zeros(len(is_training), np.int8)
    return Split(rows.identities, folds, is_validation, is_training, rows.row_indices)


def _build_folds(rows: _SortedRows, is_validation: BoolArray, is_training: BoolArray) -> Split:
    """Return a split with the most folds, up to `FOLD_COUNT`, that all validate both classes."""
    previous_fold_count = int(rows.previous_folds.max()) + 1
    for fold_count in [previous_fold_count] if previous_fold_count else range(FOLD_COUNT, 1, -1):
        folds = _assign_stratified_folds(rows, fold_count)
        strata = 2 * folds[is_validation] + rows.labels[is_validation]
        if np.bincount(strata, minlength=2 * fold_count).all():
            return Split(rows.identities, folds, is_validation, is_training, rows.row_indices)
    raise InsufficientDataError(
        f"Cannot split {ClassCounts.from_labels(rows.labels)} so that every fold has both "
        "classes: the minority class has too few rows or groups. Add rows, use finer groups, or "
        "pass --split random."
    )


def _assign_stratified_folds(rows: _SortedRows, fold_count: int) -> FoldArray:
    """Assign clusters to folds in serpentine order, by descending positive count and then size.

    Rows keep their previous fold, and new rows of an existing cluster join its fold.
    """
    unique_ids, cluster_indices = np.unique(rows.cluster_ids, return_inverse=True)
    cluster_folds = np.full(len(unique_ids), _UNASSIGNED, np.int8)
    np.maximum.at(cluster_folds, cluster_indices, rows.previous_folds)
    sizes = np.bincount(cluster_indices)
    positive_counts = np.bincount(cluster_indices, rows.labels)
    order = np.lexsort([-sizes, -positive_counts])
    new_clusters = order[cluster_folds[order] == _UNASSIGNED]
    phases = np.arange(len(new_clusters)) % (2 * fold_count)
    cluster_folds[new_clusters] = np.minimum(phases, 2 * fold_count - 1 - phases)
    is_new_row = rows.previous_folds == _UNASSIGNED
    return np.where(is_new_row, cluster_folds[cluster_indices], rows.previous_folds)


def _resolve_holdout_counts(size: ClassCounts | int | None, available: ClassCounts) -> ClassCounts:
    if size is None:
        fold_sizes = (math.ceil(count / FOLD_COUNT) for count in available)
        size = ClassCounts(*(min(count, MAX_VALIDATION_ROWS) for count in fold_sizes))
    counts = ClassCounts.from_positive_share(size, 0.5) if isinstance(size, int) else size
    if counts.n_pos >= available.n_pos or counts.n_neg >= available.n_neg:
        raise InsufficientDataError(
            f"A validation set of {counts} leaves no training rows: the data has {available}. "
            "Lower `validation` under [data], or omit it for the default size."
        )
    return counts


def _select_latest_rows(
    times: FloatArray,
    labels: BoolArray,
    is_eligible: BoolArray,
    size: ClassCounts | int | None,
    column_name: str,
) -> BoolArray:
    """Return a mask of the rows from a cutoff on, which has `size` eligible rows or a fifth.

    Equal times are not separated, and missing times count as the earliest.
    """
    all_times = np.nan_to_num(times, nan=-np.inf, neginf=-np.inf)
    times, labels = all_times[is_eligible], labels[is_eligible]
    if isinstance(size, ClassCounts):
        n_pos, n_neg = _resolve_holdout_counts(size, ClassCounts.from_labels(labels))
        cutoff = min(np.sort(times[labels])[-n_pos], np.sort(times[~labels])[-n_neg])
    else:
        row_count = min(size or math.ceil(len(times) / FOLD_COUNT), len(times))
        cutoff = np.sort(times)[-row_count]
    is_latest: BoolArray = all_times >= cutoff if cutoff > times.min() else all_times > cutoff
    latest_counts = ClassCounts.from_labels(labels[is_latest[is_eligible]])
    earlier_counts = ClassCounts.from_labels(labels[~is_latest[is_eligible]])
    if min(*latest_counts, *earlier_counts) == 0:
        raise InsufficientDataError(
            f"The latest rows by {column_name!r} have {latest_counts}, and the earlier rows "
            f"{earlier_counts}. Each needs both classes: add rows, change `validation`, or pass "
            "--split random if time order does not matter."
        )
    return is_latest


def _select_holdout_rows(
    rows: _SortedRows, is_eligible: BoolArray, counts: ClassCounts
) -> BoolArray:
    """Return a mask of `counts` eligible rows from the clusters with the smallest ids.

    Both classes come from the same clusters, so that cluster effects do not separate them.
    """
    order = np.argsort(rows.cluster_ids, kind="stable")
    order = order[is_eligible[order]]
    cluster_ranks = np.cumsum(np.r_[False, np.diff(rows.cluster_ids[order]) != 0])
    class_indices = np.flatnonzero(rows.labels[order]), np.flatnonzero(~rows.labels[order])
    cluster_count = 1 + max(
        int(cluster_ranks[indices[:count]].max(initial=0))
        for indices, count in zip(class_indices, counts, strict=True)
    )
    is_selected = np.zeros(len(is_eligible), bool)
    for indices, count in zip(class_indices, counts, strict=True):
        eligible = indices[cluster_ranks[indices] < cluster_count]
        interleaved = eligible[_interleave_clusters(cluster_ranks[eligible], cluster_count)]
        is_selected[order[interleaved[:count]]] = True
    return is_selected


def _interleave_clusters(cluster_ranks: NDArray[np.integer], cluster_count: int) -> IndexArray:
    """Order the sorted `cluster_ranks` so that each prefix samples clusters proportionally."""
    cluster_starts = np.searchsorted(cluster_ranks, cluster_ranks)
    offsets = np.arange(len(cluster_ranks)) - cluster_starts
    cluster_sizes = np.bincount(cluster_ranks)[cluster_ranks]
    quantiles = (offsets + cluster_ranks / cluster_count) / cluster_sizes
    return np.argsort(quantiles, kind="stable")


def _find_cluster_members(cluster_ids: NDArray[np.uint64], mask: BoolArray) -> BoolArray:
    """Return a mask of all rows that share a cluster with a row in `mask`."""
    return pd.Index(cluster_ids).isin(cluster_ids[mask])
