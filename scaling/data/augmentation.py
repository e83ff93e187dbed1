"""Find rows that were generated from others: noisy copies, and interpolations such as SMOTE's.

Both searches first compare a fixed number of probe rows with all others, so they take linear time.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from scaling.core.types import BoolArray, FloatArray, IndexArray
from scaling.data.column_types import Column
from scaling.data.duplicates import RowPairs

_MIN_DIMENSION = 2
_MAX_DIMENSION = 24
_MIN_DISTINCT_VALUES = 16
_SAMPLE_SIZE = 2_000
_PROBE_COUNT = 64
_PROBE_BATCH_SIZE = 8

MAX_COPY_COUNT = 100
# A row has copies if the ball around it grows this much from one neighbour to the next.
_MIN_VOLUME_RATIO = 40
_MIN_RADIUS_RATIO = 1.4
_MIN_SHARE_WITH_COPIES = 0.2
_TREE_COUNT = 6
_LEAF_SIZE = 64
_LEAF_BATCH_SIZE = 256

# The numbers of neighbours that are tried as the near and as the far end of a segment.
_NEAR_END_COUNT = 16
_FAR_END_COUNT = 300
_MIN_SEGMENT_DIMENSION = 4
# A point is on a segment if it deviates by less than this solid angle and this many radians.
_MAX_SOLID_ANGLE = 2e-5
_MAX_ANGLE = 0.15
_MIN_COMPONENT = 0.05  # Of a unit vector, for its axis to count as a dimension.
_MIN_INTERPOLATED_SHARE = 0.3


def select_continuous_columns(columns: Sequence[Column], rows: IndexArray) -> list[np.ndarray]:
    """Return the numbers of the many-valued `columns`, or nothing if they are too few to search."""
    continuous = [
        column.numbers
        for column in columns
        if column.numbers is not None
        and len(pd.unique(column.numbers[rows[:_SAMPLE_SIZE]])) >= _MIN_DISTINCT_VALUES
    ]
    return continuous[:_MAX_DIMENSION] if len(continuous) >= _MIN_DIMENSION else []


def find_noisy_copies(columns: Sequence[np.ndarray], rows: IndexArray) -> RowPairs:
    """Link `rows` that are much closer to each other in `columns` than to any other row."""
    no_pairs = np.empty((2, 0), np.intp)
    if not columns or len(rows) < _PROBE_COUNT:
        return no_pairs
    points = np.column_stack([_transform_to_quantiles(values[rows]) for values in columns])
    radius = _estimate_copy_radius(points)
    if radius is None:
        return no_pairs
    rng = np.random.default_rng(0)
    links = [
        _link_within_leaves(points, _partition(points, rng), radius) for _ in range(_TREE_COUNT)
    ]
    return rows[np.concatenate(links, axis=1)]


def find_interpolated_rows(
    columns: Sequence[np.ndarray], rows: IndexArray, labels: BoolArray, probe_count: int
) -> tuple[IndexArray, BoolArray] | None:
    """Find a class whose rows lie between two others of it far more often than the other's do.

    Returns:
        Up to `probe_count` of the `rows` of that class, and whether each is interpolated.
    """
    if len(columns) < _MIN_SEGMENT_DIMENSION:
        return None
    points = np.column_stack([_standardize(values[rows]) for values in columns])
    class_indices = [np.flatnonzero(labels[rows] == label) for label in (False, True)]
    if min(map(len, class_indices)) <= _NEAR_END_COUNT:
        return None
    shares = [_is_on_segment(points[indices], _PROBE_COUNT).mean() for indices in class_indices]
    if max(shares) < _MIN_INTERPOLATED_SHARE / 2 + 3 * min(shares):
        return None
    indices = class_indices[int(np.argmax(shares))]
    is_interpolated = _is_on_segment(points[indices], probe_count)
    if is_interpolated.mean() < _MIN_INTERPOLATED_SHARE:
        return None
    return rows[indices[:probe_count]], is_interpolated


def _transform_to_quantiles(values: np.ndarray) -> FloatArray:
    """Map `values` roughly to their ranks in [0, 1], so that scale and skew have no effect."""
    levels = np.linspace(0, 1, 17)
    sample = values[:_SAMPLE_SIZE]
    quantiles = np.quantile(sample[np.isfinite(sample)], levels)
    return np.asarray(np.nan_to_num(np.interp(values, quantiles, levels), nan=0.5))


def _standardize(values: np.ndarray) -> FloatArray:
    """Scale `values` linearly to unit variance, with zero where they are not finite."""
    is_finite = np.isfinite(values)
    scaled = values[is_finite] / np.abs(values[is_finite]).max().astype(np.float64)
    standardized = np.zeros(len(values))
    standardized[is_finite] = (scaled - scaled.mean()) / scaled.std()
    return standardized


def _iterate_neighbor_offsets(
    points: FloatArray, probe_count: int, neighbor_count: int
) -> Iterator[tuple[FloatArray, FloatArray]]:
    """Yield the offsets and distances from each of the first points to its nearest distinct ones.

    The shapes are [at most neighbor_count, dimension] and [at most neighbor_count], nearest first.
    """
    half_norms = np.einsum("ij,ij->i", points, points) / 2
    neighbor_count = min(neighbor_count, len(points) - 1)
    probes = points[:probe_count]
    for start in range(0, len(probes), _PROBE_BATCH_SIZE):
        batch = probes[start : start + _PROBE_BATCH_SIZE]
        for index, products in enumerate(np.dot(batch, points.T)):
            nearest = np.argpartition(half_norms - products, neighbor_count)[: neighbor_count + 1]
            offsets = points[nearest] - batch[index]
            distances = np.linalg.norm(offsets, axis=1)
            order = np.argsort(distances)[np.count_nonzero(distances == 0) :]
            yield offsets[order], distances[order]


def _estimate_copy_radius(points: FloatArray) -> float | None:
    """Return a distance between that of copies and that of other neighbours, if there is a gap."""
    min_ratio = max(_MIN_RADIUS_RATIO, _MIN_VOLUME_RATIO ** (1 / points.shape[1]))
    radii = []
    for _, distances in _iterate_neighbor_offsets(points, _PROBE_COUNT, MAX_COPY_COUNT):
        gaps = np.flatnonzero(distances[1:] > min_ratio * distances[:-1])
        if len(gaps):
            radii.append(np.sqrt(distances[gaps[-1]] * distances[gaps[-1] + 1]))
    return float(np.median(radii)) if len(radii) >= _MIN_SHARE_WITH_COPIES * _PROBE_COUNT else None


def _partition(points: FloatArray, rng: np.random.Generator) -> IndexArray:
    """Return the leaves of a random projection tree, with shape [leaf_count, leaf_size].

    A few points appear twice, so that all leaves have the same size.
    """
    depth = max(0, (len(points) // _LEAF_SIZE).bit_length() - 1)
    leaves = np.resize(np.arange(len(points)), (1, -(-len(points) >> depth) << depth))
    for _ in range(depth):
        projections = np.dot(points, rng.normal(size=points.shape[1]))[leaves]
        order = np.argpartition(projections, leaves.shape[1] // 2, axis=1)
        leaves = np.take_along_axis(leaves, order, axis=1).reshape(2 * len(leaves), -1)
    return leaves


def _link_within_leaves(points: FloatArray, leaves: IndexArray, radius: float) -> RowPairs:
    """Link each point to the first point of its leaf that lies within `radius`."""
    links = []
    for start in range(0, len(leaves), _LEAF_BATCH_SIZE):
        indices = leaves[start : start + _LEAF_BATCH_SIZE]
        members = points[indices].astype(np.float32)
        members -= members[:, :1].copy()  # Centering preserves precision.
        half_norms = np.einsum("ijk,ijk->ij", members, members) / 2
        similarities = members @ members.mT - half_norms[:, None, :]
        is_close = similarities > (half_norms - np.float32(radius**2 / 2))[:, :, None]
        partners = np.take_along_axis(indices, is_close.argmax(axis=2), axis=1)
        is_link = (partners != indices) & is_close.any(axis=2)
        links.append(np.stack([indices[is_link], partners[is_link]]))
    return np.concatenate(links, axis=1)


def _is_on_segment(points: FloatArray, probe_count: int) -> BoolArray:
    """Return whether each of the first `probe_count` points lies between two of its neighbours."""
    is_on_segment = []
    for offsets, distances in _iterate_neighbor_offsets(points, probe_count, _FAR_END_COUNT):
        directions = offsets / distances[:, None]
        # Ties and outliers confine rows to a subspace, where they are often collinear by chance.
        dimensions = np.count_nonzero(np.abs(directions) > _MIN_COMPONENT, axis=1)
        near_ends = np.flatnonzero(dimensions >= _MIN_SEGMENT_DIMENSION)[:_NEAR_END_COUNT]
        max_angles = np.minimum(_MAX_ANGLE, _MAX_SOLID_ANGLE ** (1 / (dimensions[near_ends] - 1)))
        cosines = np.dot(directions, directions[near_ends].T)
        is_on_segment.append(np.any(cosines < -np.cos(max_angles)))
    return np.array(is_on_segment)
