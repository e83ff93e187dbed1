"""Test cheaply whether pairs of rows are more alike than control pairs."""

import math
from collections.abc import Sequence

import numpy as np

from scaling.core.types import BoolArray, IndexArray
from scaling.data.column_types import ColumnType
from scaling.data.duplicates import link_equal_keys
from scaling.data.split_measurement import Probe

MAX_SCREENED_PAIRS = 2_000
_MAX_SCREENED_FEATURES = 24
MIN_PAIR_COUNT = 30
_MIN_SIMILARITY = 0.1
_MIN_LABEL_SIMILARITY = 0.01


def pair_equal_values(codes: IndexArray) -> tuple[IndexArray, IndexArray]:
    """Return pairs of rows with equal `codes`, and for each a control row with the next code.

    `codes` are contiguous from 0, and −1 where missing. The shapes are [2, n] and [n].
    """
    present = np.flatnonzero(codes >= 0)
    pairs = present[link_equal_keys(codes[present])]
    order = present[np.argsort(codes[present])]
    counts = np.bincount(codes[present])
    pair_codes = codes[pairs[0]]
    control_codes = np.where(pair_codes + 1 < len(counts), pair_codes + 1, pair_codes - 1)
    starts = np.cumsum(counts) - counts
    return pairs, order[starts[control_codes] + pairs[0] % counts[control_codes]]


def list_comparable_features(probe: Probe, rows: IndexArray) -> dict[str, np.ndarray]:
    """Return `rows` of some features: floats for numbers, and integer codes for categories."""
    features = {}
    for column in probe.features[:_MAX_SCREENED_FEATURES]:
        if column.numbers is not None:
            features[column.name] = column.numbers[rows]
        elif column.type in (ColumnType.CATEGORICAL, ColumnType.TEXT):
            features[column.name] = column.values.iloc[rows].factorize()[0]
    return features


def compute_similarity(
    labels: BoolArray, features: Sequence[np.ndarray], pairs: IndexArray, controls: IndexArray
) -> float:
    """Return how much closer `pairs[0]` is to `pairs[1]` than to `controls`, net of noise.

    The result is the larger of the value for the label and the mean for the closest few features,
    each minus a minimum, so it is positive only where a measurement is worthwhile.
    """
    first, second = pairs
    label_gains = (labels[first] != labels[controls]).astype(int) - (
        labels[first] != labels[second]
    )
    label_excess = label_gains.sum() - 2 * np.linalg.norm(label_gains)
    label_similarity = label_excess / max(1, 2 * labels[first].var() * len(first))
    step = 1 + len(first) // MAX_SCREENED_PAIRS
    first, second, controls = first[::step], second[::step], controls[::step]
    similarities: list[float] = []
    for values in features:
        with np.errstate(invalid="ignore", over="ignore"):
            distances = np.abs(values[first] - values[np.stack([second, controls])])
        if values.dtype.kind == "i":
            distances = distances.clip(max=1)
        closer_count = np.count_nonzero(distances[0] < distances[1])
        farther_count = np.count_nonzero(distances[0] > distances[1])
        similarities.append(
            int(closer_count - farther_count) / len(first) - 2 / math.sqrt(len(first))
        )
    feature_similarity = np.mean(sorted(similarities)[-3:] or [0])
    return float(
        max(label_similarity - _MIN_LABEL_SIMILARITY, feature_similarity - _MIN_SIMILARITY)
    )
