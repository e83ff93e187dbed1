"""A small forest of extremely randomized trees, which scores rows out of bag.

Each tree has its own training rows, so one fit measures a whole cross-validation scheme. The trees
are deep, and so memorize whatever a split lets leak. All of them grow together, level by level.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scaling.core.types import BoolArray, FloatArray, IndexArray
from scaling.data.column_types import Column, ColumnType
from scaling.data.hashing import hash_values
from scaling.io.vectors import stack_vectors

type RankMatrix = NDArray[np.int16]
"""The rank of each row's value within each feature, with shape [feature_count, row_count]."""

_MAX_DEPTH = 16
_CANDIDATES_PER_NODE = 4
_PRIOR_WEIGHT = 2.0  # In rows. A node's positive rate is shrunk toward its parent's.
_PROJECTION_WIDTH = 8
_MAX_TEXT_LENGTH = 300


def encode_features(columns: Iterable[Column], rows: IndexArray) -> RankMatrix:
    """Encode at most 32,767 `rows` of `columns`. Images are skipped."""
    features = [values for column in columns for values in _encode_column(column, rows)]
    ranks = [np.unique(values, return_inverse=True)[1] for values in features]
    return np.array([rank for rank in ranks if rank.any()], np.int16).reshape(-1, len(rows))


def predict_out_of_bag(
    features: RankMatrix, labels: BoolArray, is_training: BoolArray, is_scored: BoolArray
) -> FloatArray:
    """Return each row's estimated positive rate, or NaN if no tree scores it.

    Args:
        features: The result of `encode_features`.
        labels: Shape [row_count].
        is_training: The rows that each tree trains on. Shape [tree_count, row_count].
        is_scored: The rows that each tree scores. Shape [tree_count, row_count].
    """
    rng = np.random.default_rng(0)
    feature_count, row_count = features.shape
    flat_features = features.ravel()
    # An entry is a row in a tree, and `nodes` has the index of its node within the current level.
    nodes, rows = np.nonzero(is_training)
    order = rng.permutation(len(rows))
    nodes, rows = nodes[order], rows[order]
    scored_nodes, scored_rows = np.nonzero(is_scored)
    rates = (is_training & labels).sum(axis=1) / is_training.sum(axis=1).clip(min=1)
    # Trees differ in their positive rate when whole groups are held out, which would bias the AUC.
    totals = np.bincount(scored_rows, labels.mean() - rates[scored_nodes], row_count)
    for _ in range(_MAX_DEPTH if feature_count else 0):
        offsets, thresholds, counts = _choose_splits(features, labels, rows, nodes, len(rates), rng)
        nodes = 2 * nodes + (flat_features[offsets[nodes] + rows] >= thresholds[nodes])
        scored_values = flat_features[offsets[scored_nodes] + scored_rows]
        scored_nodes = 2 * scored_nodes + (scored_values >= thresholds[scored_nodes])
        rates = (counts[:, 1] + _PRIOR_WEIGHT * rates.repeat(2)) / (counts.sum(1) + _PRIOR_WEIGHT)

        is_mixed = (counts[:, 0] > 0) & (counts[:, 1] > 0)
        is_finished = ~is_mixed[scored_nodes]
        totals += np.bincount(scored_rows[is_finished], rates[scored_nodes[is_finished]], row_count)
        next_indices = np.cumsum(is_mixed) - 1
        scored_rows = scored_rows[~is_finished]
        scored_nodes = next_indices[scored_nodes[~is_finished]]
        is_active = is_mixed[nodes]
        rows = rows[is_active]
        nodes = next_indices[nodes[is_active]]
        rates = rates[is_mixed]
    totals += np.bincount(scored_rows, rates[scored_nodes], row_count)
    tree_counts = is_scored.sum(axis=0)
    return np.divide(totals, tree_counts, out=np.full(row_count, np.nan), where=tree_counts > 0)


def _choose_splits(
    features: RankMatrix,
    labels: BoolArray,
    rows: IndexArray,
    nodes: IndexArray,
    node_count: int,
    rng: np.random.Generator,
) -> tuple[IndexArray, NDArray[np.int16], IndexArray]:
    """Choose the best of a few random splits for each node, by Gini impurity.

    Returns:
        Each split's offset into the flattened `features` and its threshold, with shape
        [node_count], and the class counts of the children, with shape [2 * node_count, 2].
    """
    feature_count, row_count = features.shape
    flat_features = features.ravel()
    shape = (_CANDIDATES_PER_NODE, node_count)
    pivot_rows = np.zeros(node_count, np.intp)
    np.maximum.at(pivot_rows, nodes, rng.integers(1 << 40, size=len(rows)) * row_count + rows)
    offsets = rng.integers(feature_count, size=shape) * row_count
    thresholds = flat_features[offsets + pivot_rows % row_count]
    thresholds += rng.integers(2, size=shape, dtype=np.int16)
    cells = 4 * nodes + labels[rows]
    counts = np.empty((*shape, 2, 2), np.intp)
    for index in range(_CANDIDATES_PER_NODE):
        is_right = flat_features[offsets[index][nodes] + rows] >= thresholds[index][nodes]
        counts[index].flat = np.bincount(cells + 2 * is_right, minlength=4 * node_count)
    negatives, positives = counts[..., 0], counts[..., 1]
    impurities = negatives * positives / (negatives + positives).clip(min=1)
    best = (impurities[..., 0] + impurities[..., 1]).argmin(axis=0), np.arange(node_count)
    return offsets[best], thresholds[best], counts[best].reshape(-1, 2)


def _encode_column(column: Column, rows: IndexArray) -> NDArray[np.number]:
    """Return ordinal features of `rows`, with shape [feature_count, len(rows)]."""
    if column.numbers is not None:
        return column.numbers[None, rows]
    values = column.values.iloc[rows]
    if column.type is ColumnType.CATEGORICAL:
        return hash_values(values)[None]
    if column.type is ColumnType.VECTOR:
        vectors = np.nan_to_num(stack_vectors(values))
        projection = np.random.default_rng(0).normal(size=(_PROJECTION_WIDTH, vectors.shape[1]))
        return np.asarray(projection @ vectors.T)
    if column.type is ColumnType.TEXT:
        return _project_words(values)
    return np.empty((0, len(rows)))


def _project_words(texts: pd.Series) -> FloatArray:
    """Return a random projection of each text's bag of words."""
    prefixes = texts.astype("str").fillna("").str[:_MAX_TEXT_LENGTH].reset_index(drop=True)
    words = prefixes.str.lower().str.split(" ").explode()
    components = hash_values(words).view(np.int8).reshape(-1, _PROJECTION_WIDTH)
    text_indices = words.index.to_numpy()
    sums = np.array([np.bincount(text_indices, component) for component in components.T])
    return np.asarray(sums / np.sqrt(np.bincount(text_indices)))
