"""Simulate label noise, and rank rows for relabelling."""

from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scaling.core.types import BoolArray, IndexArray

RelabelStrategy = Literal["disagreement", "confusion", "random"]

# With one random stream for both, the "random" strategy would select exactly the flipped rows.
_FLIP_STREAM = 1
_RANKING_STREAM = 2


def flip_labels(
    labels: BoolArray, positive_share: float, negative_share: float, seed: int
) -> BoolArray:
    """Return `labels` with `positive_share` of positives and `negative_share` of negatives flipped.

    The counts are exact up to rounding, and `seed` selects the rows.
    """
    rng = np.random.default_rng([seed, _FLIP_STREAM])
    noisy_labels = labels.copy()
    for label, share in ((True, positive_share), (False, negative_share)):
        class_indices = rng.permutation(np.flatnonzero(labels == label))
        flip_count = round(share * len(class_indices))
        noisy_labels[class_indices[:flip_count]] = not label
    return noisy_labels


def assign_folds(cluster_ids: NDArray[np.uint64], fold_count: int, seed: int) -> IndexArray:
    """Return an unstratified fold index per row. Rows with equal `cluster_ids` share a fold."""
    hashes = pd.util.hash_array(cluster_ids + np.uint64(seed))
    _, cluster_ranks = np.unique(hashes, return_inverse=True)
    return cluster_ranks % fold_count


def rank_for_relabelling(
    strategy: RelabelStrategy, noisy_labels: BoolArray, margins: NDArray[np.floating], seed: int
) -> IndexArray:
    """Return row indices in descending order of relabelling priority.

    Args:
        strategy: "disagreement" ranks by the margin against the label, and "confusion" by the
            distance to the threshold.
        noisy_labels: The current labels, errors included. Shape [n].
        margins: A model's scores minus its default threshold. Shape [n].
        seed: Breaks ties, and determines the order under "random".
    """
    order = np.random.default_rng([seed, _RANKING_STREAM]).permutation(len(noisy_labels))
    if strategy == "random":
        return order
    if strategy == "disagreement":
        sort_keys = np.where(noisy_labels, margins, -margins)
    else:
        sort_keys = np.abs(margins)
    return np.asarray(order[np.argsort(sort_keys[order], kind="stable")])
