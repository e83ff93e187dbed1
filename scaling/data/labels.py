"""Convert array-likes of labels and group keys to NumPy arrays, without importing pandas."""

from collections.abc import Mapping
from itertools import combinations, repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scaling.core.errors import AmbiguousInputError, DataValueError, InputError
from scaling.core.types import BoolArray, IndexArray

_MAX_LISTED_LABELS = 5


def binarize_labels(labels: ArrayLike, positive: object = None) -> BoolArray:
    """Return a boolean array that is True where the label is the positive class.

    Args:
        labels: Booleans, 0/1, −1/1, or any two values if `positive` is given. Shape [n].
        positive: The positive class. It is never inferred from class names, because the wrong
            choice would invert every metric.

    Raises:
        AmbiguousInputError: The two classes follow no convention and `positive` is None.
        DataValueError: A label is missing, there are over two classes, or none is `positive`.
    """
    values = to_1d_array(labels, "labels")
    if positive is None and values.dtype == bool:
        return values
    try:
        is_positive: BoolArray = values == (1 if positive is None else positive)
        if _has_one_negative_class(values, is_positive, positive):
            return is_positive
    except TypeError:  # Comparing pandas' NA raises.
        pass
    raise _build_label_error(values, positive)


def to_1d_array(values: ArrayLike, name: str) -> NDArray[Any]:
    """Return `values`, of shape [n] or [n, 1], with shape [n] and an unchanged dtype.

    Raises:
        DataValueError: `values` has another shape. The message calls the argument `name`.
    """
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise DataValueError(f"The {name} are ragged. Pass one value per example.") from error
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim != 1:
        raise DataValueError(
            f"The {name} must have shape (n,), got shape {array.shape}. If there is one column "
            "per class, pass the column of the positive class, such as [:, 1]."
        )
    return array


def align_by_index(columns: Mapping[str, Any]) -> list[Any]:
    """Return the values of `columns`, reindexed if their pandas indexes are permutations.

    All other inputs are matched by position. That includes indexes with different labels, as when
    scores are wrapped in a new Series and the labels come from a train/test split.

    Args:
        columns: Array-likes or None, keyed by the name to use in an error message.

    Raises:
        AmbiguousInputError: Two indexes are permutations, but matching by position is plausible.
    """
    indexes = {name: column.index for name, column in columns.items() if hasattr(column, "reindex")}
    permuted_pairs = [
        (first, second)
        for first, second in combinations(indexes, 2)
        if _is_permutation(indexes[first], indexes[second])
    ]
    if not permuted_pairs:
        return list(columns.values())
    reference = next(iter(indexes.values()))
    all_have_index = all(name in indexes or column is None for name, column in columns.items())
    if not (all_have_index and all(_can_align(index, reference) for index in indexes.values())):
        first, second = permuted_pairs[0]
        raise AmbiguousInputError(
            f"The {first} and the {second} have the same index in different orders. To match rows "
            "by index, pass series.loc[labels.index]; to match them by position, series.to_numpy()."
        )
    return [None if column is None else column.reindex(reference) for column in columns.values()]


def factorize_values(values: NDArray[Any]) -> tuple[IndexArray, list[Any]]:
    """Return an integer code for each of `values`, −1 if missing, and the value of each code."""
    if values.dtype.kind in "iu" and len(values):
        minimum = values.min()
        if int(values.max()) - int(minimum) < len(values):  # Dense integers need no sort.
            offsets = np.subtract(values, minimum, dtype=np.intp, casting="unsafe")
            is_present = np.bincount(offsets) > 0
            integers = [int(minimum) + offset for offset in np.flatnonzero(is_present).tolist()]
            return (np.cumsum(is_present) - 1)[offsets], integers
    if values.dtype.kind in "OUST":
        items = values.tolist()
        names = [name for name in dict.fromkeys(items) if not _is_missing(name)]
        code_by_name = {name: code for code, name in enumerate(names)}
        return np.fromiter(map(code_by_name.get, items, repeat(-1)), np.intp, len(items)), names
    unique_values, codes = np.unique(values, return_inverse=True)
    is_valid = unique_values == unique_values  # NaN and NaT sort last, so codes stay contiguous.
    return np.where(is_valid[codes], codes, -1), list(unique_values[is_valid])


def _has_one_negative_class(values: NDArray[Any], is_positive: BoolArray, positive: object) -> bool:
    """Return whether all non-positive `values` are equal: to 0 or −1, if `positive` is None."""
    negative_count = len(values) - np.count_nonzero(is_positive)
    if negative_count == 0:
        return True
    candidates = (0, -1) if positive is None else (values[np.argmin(is_positive)],)
    return any(
        not _is_missing(negative) and np.count_nonzero(values == negative) == negative_count
        for negative in candidates
    )


def _is_permutation(first: Any, second: Any) -> bool:
    """Return whether two pandas indexes hold the same labels in different orders."""
    if len(first) != len(second) or first.equals(second):
        return False
    return bool(first.isin(second).all() and second.isin(first).all())


def _can_align(index: Any, reference: Any) -> bool:
    """Return whether `index` identifies the rows of `reference`, unlike a default 0, 1, 2, …"""
    is_default = index.dtype.kind == "i" and np.array_equal(index, np.arange(len(index)))
    has_same_labels = index.equals(reference) or _is_permutation(index, reference)
    return bool(index.is_unique and has_same_labels and not is_default)


def _is_missing(label: object) -> bool:
    try:
        return label is None or bool(label != label)
    except TypeError:
        return True


def _build_label_error(values: NDArray[Any], positive: object) -> InputError:
    labels = values.tolist()
    for row, label in enumerate(labels):
        if _is_missing(label):
            return DataValueError(
                f"The label in row {row} (counting from 0) is missing. Fill it or drop the row."
            )
    classes = list(dict.fromkeys(labels))
    listed = ", ".join(map(repr, classes[:_MAX_LISTED_LABELS]))
    if len(classes) > _MAX_LISTED_LABELS:
        listed += ", …"
    if len(classes) > 2:
        return DataValueError(
            f"The labels must have two classes, got {len(classes)} values ({listed}). "
            "Keep two, or pass booleans such as labels == name."
        )
    if positive is None:
        return AmbiguousInputError(
            f"The labels are {listed}. Specify the positive class with positive=."
        )
    return DataValueError(f"No label equals positive={positive!r}. The labels are {listed}.")
