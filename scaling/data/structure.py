"""Combine the user's settings with measurements into the structure that a split must respect."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from scaling.core.types import BoolArray, IndexArray
from scaling.data import augmentation, dependence
from scaling.data.column_types import Column
from scaling.data.duplicates import (
    CellIndex,
    find_exact_duplicates,
    find_partial_duplicates,
    link_equal_keys,
    merge_clusters,
)
from scaling.data.group_candidates import assign_groups
from scaling.data.hashing import HashArray, sum_hashes
from scaling.data.row_order import assign_order_blocks
from scaling.data.split_measurement import AucGap, Probe

# Below this, no AUC gap is distinguishable from noise.
_MIN_MEASURED_CLASS_COUNT = 5
# More equal rows than this, and than 1% of all, are a common value such as all zeros.
_MAX_DUPLICATE_COUNT = 40


@dataclass(frozen=True)
class SplitRequest:
    """What the user's settings leave to be measured.

    Attributes:
        group: The group column that the user gave.
        time: The name of the time column that the user gave.
        by_order: Whether the user asked for a split along the order of the rows.
        candidates: The columns that may become the group or the time, features or not. None if a
            validation file determines the split.
    """

    group: Column | None
    time: str | None
    by_order: bool
    candidates: Sequence[Column] | None


@dataclass(frozen=True)
class RowStructure:
    """The dependence between rows.

    Attributes:
        clusters: An integer for each row, equal for rows that a split keeps together.
        duplicate_count: The number of rows that duplicate another, exactly or nearly.
        group: The name of the group column.
        time: The name of the time column.
        notes: A line for each choice that a measurement decided.
    """

    clusters: IndexArray
    duplicate_count: int = 0
    group: str | None = None
    time: str | None = None
    notes: tuple[str, ...] = ()


def find_row_structure(
    features: Sequence[Column],
    feature_hashes: Mapping[str, HashArray],
    labels: BoolArray,
    request: SplitRequest,
) -> RowStructure:
    """Find duplicates, the group and the time, each given the ones before.

    Args:
        features: The model inputs, in an order that does not depend on the file's.
        feature_hashes: The result of `hash_column` for each feature, by name.
        labels: Shape [row_count].
        request: The user's settings.

    Raises:
        AmbiguousSplitError: Two splits differ in AUC, and the data does not show which is right.
    """
    hashes = [feature_hashes[column.name] for column in features]
    rows = np.argsort(pd.util.hash_array(sum_hashes(hashes, len(labels)) ^ labels))
    probe = Probe(features, labels, rows, clusters=np.arange(len(labels)))
    probe, copy_gaps = _link_duplicates(probe, CellIndex.from_columns(features, hashes))
    is_measured = (
        request.candidates is not None and np.bincount(labels).min() >= _MIN_MEASURED_CLASS_COUNT
    )
    candidates = {column.name: column for column in request.candidates or () if is_measured}
    notes = dependence.reject_interpolated_rows(probe) if is_measured else ()

    group = request.group
    if group is None and not request.by_order:
        choice = dependence.choose_group(probe, list(candidates.values()))
        group = candidates.pop(choice.column) if choice.column else None
        notes += choice.notes
    if group is None:
        probe, noisy_copy_gaps = _link_noisy_copies(probe)
        copy_gaps += noisy_copy_gaps
    if copy_gaps:
        total_gap = replace(copy_gaps[-1], random_auc=copy_gaps[0].random_auc)
        notes += (f"Near-duplicate rows are related: {total_gap}.",)
    duplicate_count = len(labels) - len(pd.unique(probe.clusters))
    if request.by_order:
        clusters = _merge_linked(assign_order_blocks(labels), probe)
        return RowStructure(clusters, duplicate_count, notes=notes)
    if group is not None:
        clusters = _merge_linked(assign_groups(group), probe)
        probe = replace(probe.drop_features(group.name), clusters=clusters)

    time = request.time
    if time is None:
        choice = dependence.choose_time(probe, list(candidates.values()))
        time = choice.column
        notes += choice.notes
    if time is None and is_measured:
        dependence.reject_predictive_counters(probe, list(candidates.values()))
        if group is None:
            dependence.reject_order_dependence(probe)
    return RowStructure(probe.clusters, duplicate_count, group.name if group else None, time, notes)


def _link_duplicates(probe: Probe, cells: CellIndex) -> tuple[Probe, list[AucGap]]:
    """Cluster exact duplicates always, and partial ones if that changes the AUC."""
    max_size = max(_MAX_DUPLICATE_COUNT, len(probe.labels) // 100)
    clusters = merge_clusters(probe.clusters, find_exact_duplicates(cells, probe.labels), max_size)
    probe = replace(probe, clusters=clusters)
    pairs = find_partial_duplicates(cells, probe.labels, probe.select_representatives().rows)
    return dependence.link_copies(probe, pairs)


def _link_noisy_copies(probe: Probe) -> tuple[Probe, list[AucGap]]:
    rows = probe.select_representatives().rows
    columns = augmentation.select_continuous_columns(probe.features, rows)
    return dependence.link_copies(probe, augmentation.find_noisy_copies(columns, rows))


def _merge_linked(units: IndexArray, probe: Probe) -> IndexArray:
    """Merge `units` that share a cluster of `probe`, unless that exceeds a tenth of the rows."""
    pairs = link_equal_keys(probe.clusters)
    return merge_clusters(pd.factorize(units)[0], pairs, max(20, len(units) / 10))
