"""The coordinates of training runs: positive count, negative count and parameter count."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from scaling.core.errors import InsufficientDataError, ParameterError
from scaling.core.types import BoolArray, FloatArray, IndexArray

type ScaleFactors = float | Sequence[float] | FloatArray

MIN_SIZE_COUNT = 3
MAX_SIZE = 1e30
MIN_SIZE_SPAN = 8
"""The ratio of the largest to the smallest size below which a law relies mostly on its prior."""
DEFAULT_SCALE_FACTOR = 10
"""The default gain is for this multiple of the owned rows."""
MAX_REACH = 50
"""The extrapolation limit: the benchmarks test forecasts up to this multiple of the data."""
SIZE_TOLERANCE = 0.02
"""Totals within this distance in ln(total) are one size, so rounding creates no new size."""
BALANCE_TOLERANCE = 0.5
"""Class ratios within this distance in ln(n_pos / n_neg) are one ratio, as in random subsets."""
NOISE_EXPONENT = 0.7
"""The variance of a run falls as its size to this power."""


class TooFewSizesError(InsufficientDataError):
    """The runs have fewer than `MIN_SIZE_COUNT` distinct training sizes."""


@dataclass(frozen=True)
class Sizes:
    """Points at which runs were trained or are forecast. Each field has shape [point].

    A table with one size column has n_pos = n_neg = n / 2. One model has parameters = 1.
    """

    n_pos: FloatArray
    n_neg: FloatArray
    parameters: FloatArray

    @classmethod
    def broadcast(cls, n_pos: ArrayLike, n_neg: ArrayLike, parameters: ArrayLike = 1) -> Sizes:
        """Broadcast the three coordinates against each other and flatten them."""
        axes = np.broadcast_arrays(n_pos, n_neg, parameters)
        return cls(*(axis.astype(float).ravel() for axis in axes))

    @classmethod
    def concatenate(cls, *parts: Sizes) -> Sizes:
        return cls(*np.hstack([part.coordinates for part in parts]))

    def __len__(self) -> int:
        return len(self.n_pos)

    def __getitem__(self, index: IndexArray | BoolArray | slice | list[int]) -> Sizes:
        return Sizes(*self.coordinates[:, index])

    @property
    def coordinates(self) -> FloatArray:
        """n_pos, n_neg and parameters, with shape [3, point]."""
        return np.array([self.n_pos, self.n_neg, self.parameters])

    @property
    def class_counts(self) -> FloatArray:
        """n_pos and n_neg, with shape [2, point]."""
        return np.array([self.n_pos, self.n_neg])

    @property
    def total(self) -> FloatArray:
        return self.n_pos + self.n_neg

    @property
    def balance(self) -> FloatArray:
        """ln(n_pos / n_neg), which is the logit of the positive share."""
        return np.log(self.n_pos / self.n_neg)

    @property
    def harmonic_mean(self) -> FloatArray:
        """The harmonic mean of the two class counts."""
        return 2 / (1 / self.n_pos + 1 / self.n_neg)

    @property
    def balance_varies(self) -> bool:
        """Whether the class ratios differ by more than those of random subsets would."""
        margin = 3 * np.sqrt(2 / self.harmonic_mean)
        return bool((self.balance - margin).max() > (self.balance + margin).min() + 0.1)

    @property
    def model_varies(self) -> bool:
        return bool(self.parameters.max() > 1.1 * self.parameters.min())

    @property
    def largest_index(self) -> int:
        """The index of the point with the most of both classes and the largest model."""
        return int(np.argmax(self.harmonic_mean * self.parameters))

    def select_below(self, factor: float) -> BoolArray:
        """Select points at least `factor` times below the maximum, in total and in each class."""
        counts = np.array([self.n_pos, self.n_neg, self.total])
        return np.asarray(np.all(factor * counts.T <= 1.03 * counts.max(axis=1), axis=1))

    def compute_variance_ratio(self, anchor: Sizes) -> FloatArray:
        """Return the variance of a run at each point, relative to a run at `anchor`."""
        relative_size = np.clip(self.harmonic_mean / anchor.harmonic_mean, 1e-3, 8)
        return np.asarray(relative_size**-NOISE_EXPONENT)

    def scale(self, row_factor: ScaleFactors, parameter_factor: ScaleFactors = 1) -> Sizes:
        """Multiply both class counts by `row_factor`, and the parameters by `parameter_factor`."""
        return Sizes.broadcast(
            self.n_pos * row_factor, self.n_neg * row_factor, self.parameters * parameter_factor
        )

    def with_class_counts(self, counts: FloatArray) -> Sizes:
        """Replace n_pos and n_neg with `counts`, which has shape [2, point]."""
        return Sizes(counts[0], counts[1], self.parameters)

    def find_unique(self) -> tuple[Sizes, IndexArray]:
        """Return the sorted unique points, and the index of each point among them."""
        order = np.lexsort(self.coordinates[::-1])
        is_new = np.r_[True, np.diff(self.coordinates[:, order]).any(axis=0)]
        return self[order[is_new]], (is_new.cumsum() - 1)[order.argsort()]

    def count_distinct_totals(self) -> int:
        return int(assign_groups(np.log(self.total), SIZE_TOLERANCE).max(initial=-1)) + 1

    def compute_reach(self, targets: Sizes) -> FloatArray:
        """Return each target's largest ratio to these points, on any axis or in total, or 1."""
        ratios = targets.coordinates / self.coordinates.max(axis=1, keepdims=True)
        total_ratio = targets.total / self.total.max()
        return np.asarray(np.maximum(ratios.max(axis=0, initial=1), total_ratio))


@dataclass(frozen=True)
class SizeColumns:
    """Converts between `Sizes` and the size columns of a law's public interface.

    Attributes:
        by_class: Whether the columns are `n_pos` and `n_neg`, rather than `n`.
        default_parameters: The default of `parameters`, or None if the law has no such column.
        full_size: If sizes are relative rather than counts, the largest measured one.
    """

    by_class: bool
    default_parameters: float | None = None
    full_size: float | None = None

    def parse_sizes(
        self,
        n: ArrayLike | None = None,
        n_pos: ArrayLike | None = None,
        n_neg: ArrayLike | None = None,
        parameters: ArrayLike | None = None,
    ) -> Sizes:
        """Validate a caller's size arguments. Raises ParameterError if they do not fit the law."""
        if self.by_class and (n is not None or n_pos is None or n_neg is None):
            raise ParameterError("This law was fitted to class counts. Pass `n_pos` and `n_neg`.")
        if not self.by_class and (n is None or n_pos is not None or n_neg is not None):
            raise ParameterError("This law was fitted to one size column. Pass `n` alone.")
        if parameters is not None and self.default_parameters is None:
            raise ParameterError("This law was fitted to one model size. Omit `parameters`.")
        if n is None:
            positive_counts = validate_sizes(n_pos, "n_pos")
            negative_counts = validate_sizes(n_neg, "n_neg")
        else:
            positive_counts = negative_counts = validate_sizes(n, "n") / 2
        if parameters is None:
            parameters = self.default_parameters or 1
        parameter_counts = validate_sizes(parameters, "parameters")
        try:
            return Sizes.broadcast(positive_counts, negative_counts, parameter_counts)
        except ValueError:
            lengths = [positive_counts.size, negative_counts.size, parameter_counts.size]
            raise ParameterError(
                f"`n_pos`, `n_neg` and `parameters` must have equal lengths, got {lengths}."
            ) from None

    def to_columns(self, sizes: Sizes) -> dict[str, FloatArray]:
        if self.by_class:
            columns = {"n_pos": sizes.n_pos, "n_neg": sizes.n_neg}
        else:
            columns = {"n": sizes.total}
        if self.default_parameters:
            columns["parameters"] = sizes.parameters
        return columns


def validate_sizes(values: object, name: str) -> FloatArray:
    """Return `values` as floats. Raises ParameterError unless each is positive and finite."""
    try:
        sizes = np.asarray(values, dtype=float)
    except TypeError, ValueError, OverflowError:
        raise ParameterError(f"`{name}` must be a number or a list of numbers.") from None
    invalid = sizes[~((sizes >= 1 / MAX_SIZE) & (sizes <= MAX_SIZE))]
    if invalid.size:
        raise ParameterError(f"`{name}` must be positive and finite, got {invalid[0]:g}.")
    return sizes


def require_enough_sizes(sizes: Sizes) -> None:
    size_count = sizes.count_distinct_totals()
    if size_count < MIN_SIZE_COUNT:
        largest = sizes.total.max()
        raise TooFewSizesError(
            f"A law needs runs at {MIN_SIZE_COUNT} or more training sizes, and these runs have "
            f"{size_count}. Add sizes: five that double, such as {largest / 16:,.0f} to "
            f"{largest:,.0f}, also allow backtests."
        )


def assign_groups(values: FloatArray, tolerance: float) -> IndexArray:
    """Return a group index for each value. A group spans `tolerance` above its minimum."""
    ordered = np.sort(values)
    group_minimums = []
    position = 0
    while position < len(ordered):
        group_minimums.append(ordered[position])
        position = int(ordered.searchsorted(ordered[position] + tolerance, side="right"))
    return np.searchsorted(group_minimums, values, side="right") - 1
