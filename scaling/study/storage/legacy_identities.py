"""The row identities of formats 1 and 2, which depended on column order and on every digit.

Stored splits and run keys contain them. So a study that began in those formats keeps an alias from
each row's current identity to its stored one, and goes on using the stored one.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scaling.data.column_types import Column, ColumnType
from scaling.data.dataset import Dataset
from scaling.data.hashing import HashArray, make_unique
from scaling.io.columns import merge_spellings
from scaling.io.images import compute_content_hashes
from scaling.io.vectors import stack_vectors
from scaling.study.storage.store import StudyStore


def resolve_aliases(store: StudyStore, dataset: Dataset) -> pd.Series:
    """Return the stored aliases, plus those of other rows while a round has an earlier format."""
    aliases = store.load_identity_aliases()
    if all(manifest.format_version >= 3 for manifest in store.iter_manifests()):
        return aliases
    legacy = pd.Series(convert_to_legacy_hashes(dataset).identities, dataset.identities)
    is_new = ~legacy.index.isin(aliases.index) & ~legacy.isin(aliases)
    extended: pd.Series = pd.concat([aliases, legacy[is_new]])
    return extended


def apply_aliases(identities: HashArray, aliases: pd.Series) -> HashArray:
    """Replace those `identities` that are in the index of `aliases`."""
    if aliases.empty:
        return identities
    indices = aliases.index.get_indexer(pd.Index(identities))
    return np.where(indices < 0, identities, aliases.to_numpy()[indices])


def convert_to_legacy_hashes(dataset: Dataset) -> Dataset:
    """Return `dataset` with legacy `identities` and `feature_hashes`, and format 1's clusters."""
    feature_hashes = _chain_hashes(map(_hash_column, dataset.columns.values()))
    group_hashes = feature_hashes
    if (groups := dataset.groups) is not None:
        exceeds_float = groups.dtype.kind in "iu" and groups.abs().max() > 2**53
        hashes = _hash_values(groups.astype("str") if exceeds_float else groups)
        group_hashes = np.where(groups.isna(), feature_hashes, hashes)
    dated_hashes = feature_hashes
    if dataset.times is not None:
        dated_hashes = _chain_hashes([feature_hashes, pd.util.hash_array(dataset.times)])
    row_hashes = pd.util.hash_array(dated_hashes ^ dataset.labels) + group_hashes
    cluster_ids = feature_hashes
    if groups is not None:
        cluster_ids = (
            pd.Series(group_hashes).groupby(dataset.cluster_ids).transform("min").to_numpy()
        )
    return replace(
        dataset,
        identities=make_unique(row_hashes, dataset.in_validation_file),
        feature_hashes=feature_hashes,
        cluster_ids=cluster_ids,
    )


def _hash_column(column: Column) -> HashArray:
    if column.numbers is not None:
        return _hash_numbers(column.numbers)
    if column.type is ColumnType.IMAGE:
        return compute_content_hashes(column.values)
    if column.type is ColumnType.VECTOR:
        return _chain_hashes(map(_hash_numbers, stack_vectors(column.values).T))
    if column.type is ColumnType.CATEGORICAL:
        return _hash_values(merge_spellings(column.values))
    return _hash_values(column.values)


def _hash_values(values: pd.Series) -> HashArray:
    if pd.api.types.is_numeric_dtype(values):
        return pd.util.hash_array(values.to_numpy(np.float64, na_value=np.nan))
    return pd.util.hash_array(values.astype("str").fillna("").to_numpy(object))


def _hash_numbers(numbers: NDArray[np.floating]) -> HashArray:
    return pd.util.hash_array(numbers.astype(np.float64) + 0.0)  # Adding zero turns −0 into 0.


def _chain_hashes(columns: Iterable[HashArray]) -> HashArray:
    hashes = np.zeros(1, np.uint64)
    for cell_hashes in columns:
        hashes = pd.util.hash_array(hashes ^ cell_hashes)
    return hashes
