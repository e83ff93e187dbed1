"""Test whether consecutive rows are related, and divide them into blocks."""

import math

import numpy as np

from scaling.core.types import BoolArray, IndexArray
from scaling.data.row_similarity import (
    MAX_SCREENED_PAIRS,
    MIN_PAIR_COUNT,
    compute_similarity,
    list_comparable_features,
)
from scaling.data.split_measurement import Probe

# A file that is sorted by label, or is two such files, has no more changes of label.
_MAX_SORTED_LABEL_CHANGES = 3
_MIN_BLOCK_SIZE = 50
_BLOCK_GROWTH = 1.2


def has_similar_neighbors(probe: Probe) -> bool:
    """Return whether consecutive rows are more alike than rows a fiftieth of the file apart."""
    row_count = len(probe.labels)
    distance = max(row_count // 50, _MIN_BLOCK_SIZE)
    if row_count < 4 * distance:
        return False
    first = np.unique(np.linspace(0, row_count - distance - 1, MAX_SCREENED_PAIRS, dtype=np.intp))
    first = first[probe.clusters[first] != probe.clusters[first + 1]]
    if np.count_nonzero(np.diff(probe.labels)) <= _MAX_SORTED_LABEL_CHANGES:
        first = first[probe.labels[first] == probe.labels[first + distance]]
    if len(first) < MIN_PAIR_COUNT:
        return False
    rows = np.concatenate([first, first + 1, first + distance])
    indices = np.arange(len(rows)).reshape(3, -1)
    features = list(list_comparable_features(probe, rows).values())
    similarity = compute_similarity(probe.labels[rows], features, indices[:2], indices[2])
    return similarity > 0


def assign_order_blocks(labels: BoolArray) -> IndexArray:
    """Return the index of each row's block of consecutive rows.

    Blocks grow geometrically, so there are few boundaries and appending rows moves none. If a block
    would hold most of a class, as in a file sorted by label, each class has its own blocks.
    """

    def find_blocks(positions: IndexArray) -> IndexArray:
        constant_count = round(1 / (_BLOCK_GROWTH - 1))
        scaled = positions / (_MIN_BLOCK_SIZE * constant_count)
        grown = constant_count + np.log(np.maximum(scaled, 1)) / math.log(_BLOCK_GROWTH)
        return np.where(scaled < 1, positions // _MIN_BLOCK_SIZE, grown.astype(np.intp))

    blocks = find_blocks(np.arange(len(labels)))
    block_counts = [np.count_nonzero(np.bincount(blocks[labels == label])) for label in (0, 1)]
    if min(block_counts) > (blocks[-1] + 1) / 2:
        return blocks
    class_positions = np.where(labels, np.cumsum(labels), np.cumsum(~labels)) - 1
    return 2 * find_blocks(class_positions) + labels
