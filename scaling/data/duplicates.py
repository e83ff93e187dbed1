"""Link rows that share too many cells for coincidence.

Future rows repeat a common value as often as these rows do, so such rows are not linked.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
lazy from scipy.sparse import coo_array, csgraph

from scaling.core.types import BoolArray, FloatArray, IndexArray
from scaling.data.column_types import Column, ColumnType
from scaling.data.hashing import HashArray, hash_values, sum_hashes

type RowPairs = IndexArray
"""Pairs of row indices, with shape [2, pair_count]."""

MIN_LABEL_AGREEMENT = 0.8
"""The least Cohen's κ at which linked rows count as copies of one example."""

# The expected number of other rows that would match a row if the columns were independent.
_IMPROBABLE_MATCH_COUNT = 0.01
_IMPOSSIBLE_MATCH_COUNT = 1e-15
_MIN_EXPECTED_DISAGREEMENTS = 3
_MAX_SURPRISAL = 1e3
_PREFIX_LENGTH = 48
_BLOCKING_KEY_COUNT = 40
_MIN_PILOT_ROW_COUNT = 20_000
_PILOT_PAIR_COUNT = 1_000
_MIN_LINKED_SHARE = 0.02
_MAX_COPY_RATE = 0.95


@dataclass(frozen=True)
class CellIndex:
    """The feature cells of a table, prepared for comparison. Shapes are [column_count, row_count].

    Attributes:
        hashes: Equal for equal cells. Texts ignore case, whitespace and punctuation.
        surprisals: The negative log probability of each cell's value.
    """

    hashes: list[HashArray]
    surprisals: list[NDArray[np.float32]]

    @classmethod
    def from_columns(cls, columns: Sequence[Column], hashes: Sequence[HashArray]) -> CellIndex:
        """Index `columns`, given the result of `hash_column` for each."""
        comparable = [
            _hash_bare_texts(column.values) * np.uint64(2 * index + 1)
            if column.type is ColumnType.TEXT
            else hashes[index]
            for index, column in enumerate(columns)
        ]
        return cls(comparable, list(map(_compute_surprisals, columns, comparable, strict=True)))


def find_exact_duplicates(cells: CellIndex, labels: BoolArray) -> RowPairs:
    """Link equal rows if the match is improbable and labels agree, or is beyond all chance."""
    row_count = len(labels)
    pairs = link_equal_keys(sum_hashes(cells.hashes, row_count))
    surprisals = sum(column[pairs[0]] for column in cells.surprisals)
    improbable = pairs[:, surprisals > math.log(row_count / _IMPROBABLE_MATCH_COUNT)]
    is_unanimous = np.array_equal(*labels[improbable])
    if is_unanimous or compute_label_agreement(improbable, labels) >= MIN_LABEL_AGREEMENT:
        return improbable
    return pairs[:, surprisals > math.log(row_count / _IMPOSSIBLE_MATCH_COUNT)]


def find_partial_duplicates(cells: CellIndex, labels: BoolArray, rows: IndexArray) -> RowPairs:
    """Link `rows`, in pseudo-random order, that are equal in some columns, if their labels agree.

    This is record linkage. Random sets of columns serve as blocking keys, and a pair with an equal
    key is linked if its Fellegi–Sunter likelihood ratio makes coincidence improbable.
    """
    min_log_ratio = math.log(len(rows) / _IMPROBABLE_MATCH_COUNT)
    # Each key is first tried on a sample, whose share of the pairs is its share of rows squared.
    sample = rows[: max(_MIN_PILOT_ROW_COUNT, len(rows) // 16)]
    min_link_count = _MIN_LINKED_SHARE * len(sample) ** 2 / len(rows)
    sample_hashes = [hashes[sample] for hashes in cells.hashes]
    links = [np.empty((2, 0), np.intp)]
    for key_columns in _choose_blocking_keys(cells, len(rows)):
        keys = sum_hashes((sample_hashes[index] for index in key_columns), len(sample))
        pairs = sample[link_equal_keys(keys)]
        if pairs.shape[1] < min_link_count:
            continue
        step = 1 + pairs.shape[1] // _PILOT_PAIR_COUNT
        pilot = pairs[:, ::step]
        copy_rates = _estimate_copy_rates(cells, pilot)
        linked_pilot = pilot[:, _compute_log_ratios(cells, pilot, copy_rates) > min_log_ratio]
        if (
            step * linked_pilot.shape[1] >= min_link_count
            and compute_label_agreement(linked_pilot, labels) >= MIN_LABEL_AGREEMENT
        ):
            keys = sum_hashes((cells.hashes[index][rows] for index in key_columns), len(rows))
            pairs = rows[link_equal_keys(keys)]
            links.append(pairs[:, _compute_log_ratios(cells, pairs, copy_rates) > min_log_ratio])
    return np.concatenate(links, axis=1)


def merge_clusters(clusters: IndexArray, pairs: RowPairs, max_size: float) -> IndexArray:
    """Merge the `clusters` that `pairs` link, except where that exceeds `max_size` rows.

    `clusters` and the result have an integer below the row count for each row.
    """
    if not pairs.size:
        return clusters
    row_count = len(clusters)
    edges = (clusters[pairs[0]], clusters[pairs[1]])
    graph = coo_array((np.ones(pairs.shape[1], bool), edges), (row_count, row_count))
    components = csgraph.connected_components(graph, directed=False)[1][clusters]
    is_too_large = np.bincount(components)[components] > max_size
    return pd.factorize(np.where(is_too_large, -1 - clusters, components))[0]


def link_equal_keys(keys: NDArray[np.integer]) -> RowPairs:
    """Link each row to the next row with an equal key."""
    sorted_keys = np.sort(keys)
    repeated_keys = sorted_keys[1:][sorted_keys[1:] == sorted_keys[:-1]]
    if not len(repeated_keys):
        return np.empty((2, 0), np.intp)
    rows = np.flatnonzero(pd.Index(keys).isin(repeated_keys))  # A stable sort is slower.
    order = rows[np.argsort(keys[rows], kind="stable")]
    is_repeat = keys[order[1:]] == keys[order[:-1]]
    return np.stack([order[:-1][is_repeat], order[1:][is_repeat]])


def compute_label_agreement(pairs: RowPairs, labels: BoolArray) -> float:
    """Return Cohen's κ of the labels in `pairs`, or 0 if they are too few to estimate it."""
    is_minority = labels[pairs] != (labels.mean() > 0.5)
    # Pairs within the minority class alone, as after oversampling, do not agree by chance.
    share = min(is_minority.mean() if pairs.size else 0, 0.5)
    expected_disagreements = 2 * share * (1 - share) * pairs.shape[1]
    if expected_disagreements <= _MIN_EXPECTED_DISAGREEMENTS:
        return 0.0
    return float(1 - np.sum(is_minority[0] != is_minority[1]) / expected_disagreements)


def _choose_blocking_keys(cells: CellIndex, row_count: int) -> list[tuple[int, ...]]:
    """Return random sets of columns that have just enough entropy to identify a row."""
    rng = np.random.default_rng(0)
    entropies = np.array([column.mean(dtype=np.float64) for column in cells.surprisals])
    keys = set()
    for _ in range(_BLOCKING_KEY_COUNT):
        order = rng.permutation(len(entropies))
        size = 1 + np.searchsorted(np.cumsum(entropies[order]), math.log(2 * row_count))
        if size < len(order):
            keys.add(tuple(sorted(order[:size].tolist())))
    return sorted(keys)


def _split_pairs(pairs: RowPairs) -> tuple[IndexArray, IndexArray]:
    """Return the first and the second row of each pair, typed: mypy is slow to index by `Any`."""
    return pairs[0], pairs[1]


def _estimate_copy_rates(cells: CellIndex, pairs: RowPairs) -> list[float]:
    """Estimate for each column how often a duplicate keeps the value, from matches in `pairs`."""
    first, second = _split_pairs(pairs)
    copy_rates = []
    for hashes, surprisals in zip(cells.hashes, cells.surprisals, strict=True):
        is_equal: BoolArray = hashes[first] == hashes[second]
        match_rate = is_equal.mean()
        frequencies = np.exp(-surprisals[first])
        chance_rate = min(float(frequencies.mean()), _MAX_COPY_RATE)
        copy_rate = (match_rate - chance_rate) / (1 - chance_rate)
        copy_rates.append(float(np.clip(copy_rate, 1 - _MAX_COPY_RATE, _MAX_COPY_RATE)))
    return copy_rates


def _compute_log_ratios(cells: CellIndex, pairs: RowPairs, copy_rates: list[float]) -> FloatArray:
    """Return the log likelihood ratio that each pair is one example rather than two."""
    first, second = _split_pairs(pairs)
    log_ratios = np.zeros(pairs.shape[1])
    for hashes, surprisals, rate in zip(cells.hashes, cells.surprisals, copy_rates, strict=True):
        is_equal: BoolArray = hashes[first] == hashes[second]
        log_redrawn = math.log(1 - rate)
        log_copied = surprisals[first] + math.log(rate)
        match_ratios = np.logaddexp(log_copied, log_redrawn)
        log_ratios += np.where(is_equal, match_ratios, log_redrawn)
    return log_ratios


def _hash_bare_texts(values: pd.Series) -> HashArray:
    def strip_formatting(texts: pd.Series) -> pd.Series:
        return texts.str.lower().str.replace(r"[\s!-/:-@]+", "", regex=True)

    # Most texts differ within a prefix, which is much faster to strip.
    texts = values.astype("str")
    hashes = hash_values(strip_formatting(texts.str[:_PREFIX_LENGTH]).str[: _PREFIX_LENGTH // 2])
    if (has_shared_prefix := pd.Index(hashes).duplicated(keep=False)).any():
        hashes[has_shared_prefix] = hash_values(strip_formatting(texts[has_shared_prefix]))
    return hashes


def _compute_surprisals(column: Column, hashes: HashArray) -> NDArray[np.float32]:
    """Estimate surprisal in nats from frequency, and for a text as at least one per character."""
    if column.type in (ColumnType.IMAGE, ColumnType.VECTOR):
        return np.full(len(hashes), _MAX_SURPRISAL, np.float32)
    codes, _ = pd.factorize(hashes)
    surprisals = np.log(len(codes) / np.bincount(codes))[codes]
    if column.type is ColumnType.TEXT:
        lengths = column.values.astype("str").str.len().fillna(0).to_numpy()
        capped_lengths: FloatArray = np.minimum(lengths, _MAX_SURPRISAL)
        surprisals = np.maximum(surprisals, capped_lengths)
    return np.asarray(surprisals, np.float32)
