"""Rounding of array shapes, so that different tables and runs share compiled programs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_PADDED_LENGTH = 1 << 17
"""Longer tables are not padded: their training time dwarfs compilation, and memory matters more."""
WIDTH_MULTIPLE = 64
"""A network's inputs are padded to a multiple of this, which depends only on the run's rows."""

_MIN_PADDED_LENGTH = 1 << 14


def round_up(count: int, multiple: int) -> int:
    """Return the least multiple of `multiple` that is at least `count`."""
    return -(-count // multiple) * multiple


def round_length(length: int) -> int:
    """Return the padded length of an axis that grows with the number of rows."""
    if length <= _MIN_PADDED_LENGTH:
        return _MIN_PADDED_LENGTH
    return max(length, MAX_PADDED_LENGTH)


def pad_axis(array: NDArray[Any], length: int, axis: int = 0) -> NDArray[Any]:
    """Append zeros to `axis` of `array` until it has `length`."""
    if array.shape[axis] == length:
        return array
    shape = list(array.shape)
    shape[axis] = length
    padded = np.zeros(shape, array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded
