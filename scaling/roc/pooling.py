"""The assignment of rows to segments, with the segments that are too small pooled into one."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from scaling.core.types import IndexArray
from scaling.data.labels import align_by_index, binarize_labels
from scaling.roc.metrics import MIN_TAIL_EXAMPLES
from scaling.roc.validation import factorize_column

MISSING_SEGMENT_NAME = "(missing)"
POOLED_SEGMENT_NAME = "(small segments)"


@dataclass(frozen=True, eq=False)
class SegmentAssignment:
    """Row i is in segment `names[indices[i]]`.

    Attributes:
        names: By descending size, followed by `POOLED_SEGMENT_NAME` if any segment was pooled.
        pooled: The original names of the pooled segments.
    """

    indices: IndexArray
    names: tuple[str, ...]
    pooled: tuple[str, ...]

    def group_row_indices(self) -> dict[str, IndexArray]:
        """Return the ascending row indices of each segment, by name."""
        # NumPy uses a radix sort for narrow integer types.
        narrow_indices = self.indices.astype(np.min_scalar_type(len(self.names)))
        boundaries = np.cumsum(np.bincount(narrow_indices))[:-1]
        row_groups = np.split(np.argsort(narrow_indices, kind="stable"), boundaries)
        return dict(zip(self.names, row_groups, strict=True))


def pool_segments(
    labels: ArrayLike, segments: ArrayLike, positive: object = None
) -> SegmentAssignment:
    """Assign rows to their `segments`, pooling those with under 10 examples of either class.

    `labels` and `positive` are as in `roc_curve`.
    """
    labels, segments = align_by_index({"labels": labels, "segments": segments})
    binary_labels = binarize_labels(labels, positive)
    codes, values = factorize_column(segments, "segment", len(binary_labels))
    # Values with equal names merge, and the code −1 of a missing value selects the last name.
    value_names = [*map(_format_segment_name, values), MISSING_SEGMENT_NAME]
    names, name_indices = np.unique(value_names, return_inverse=True)
    codes = name_indices[codes]
    class_counts = np.bincount(2 * codes + binary_labels, minlength=2 * len(names)).reshape(-1, 2)
    order = np.argsort(-class_counts.sum(axis=1), kind="stable")
    order = order[class_counts[order].any(axis=1)]
    is_large = class_counts[order].min(axis=1) >= MIN_TAIL_EXAMPLES
    is_large &= names[order] != POOLED_SEGMENT_NAME
    large_codes = order[is_large]
    final_indices = np.full(len(names), len(large_codes))
    final_indices[large_codes] = np.arange(len(large_codes))
    final_names = names[large_codes].tolist()
    pooled_names = names[order[~is_large]].tolist()
    if pooled_names:
        final_names.append(POOLED_SEGMENT_NAME)
    return SegmentAssignment(final_indices[codes], tuple(final_names), tuple(pooled_names))


def _format_segment_name(value: object) -> str:
    """Format 3.0 as "3": an integer column with missing values is loaded as floats."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
