"""Measurements of one quantity, and their means by cell. A cell is one point of `Sizes`."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from scaling.core.types import BoolArray, ClassCounts, FloatArray, IndexArray
from scaling.laws.quantity import Quantity
from scaling.laws.sizes import BALANCE_TOLERANCE, Sizes

MAX_CELL_COUNT = 100
"""More cells are merged, which bounds the time of a fit."""
_MAX_CELLS_PER_CURVE = 12  # Close neighbours have correlated errors, so more would be overweighted.
_SATURATED_VARIANCE = 1.0  # A value of exactly 0 or 1 is only a bound.
_MIN_TRAINING_ERROR = 1e-3
_TRAINING_SLOPE_SPAN = 4.5  # Two doublings, with a margin for rounding.


@dataclass(frozen=True)
class Cells:
    """The mean of the runs at each size. Each array has shape [cell].

    Attributes:
        y: The log of an error, of its odds or of a loss.
        seed_variance: The variance of `y` that repeated runs show.
        validation_variance: The variance of `y` across validation sets.
        rounding_variance: The variance of `y` from rounded or saturated values.
        generalization_gap: 1 − training error / validation error, or NaN if unknown.
    """

    sizes: Sizes
    y: FloatArray
    run_count: FloatArray
    seed_variance: FloatArray
    validation_variance: FloatArray
    rounding_variance: FloatArray
    generalization_gap: FloatArray

    def __getitem__(self, index: BoolArray | list[int]) -> Cells:
        return Cells(**{name: column[index] for name, column in vars(self).items()})

    @property
    def largest_known_gap(self) -> float:
        """The generalization gap of the largest cell that has one, or NaN if none has."""
        known = self[~np.isnan(self.generalization_gap)]
        return (
            float(known.generalization_gap[known.sizes.largest_index]) if len(known.y) else np.nan
        )

    def compute_training_slope(self) -> float:
        """Return −d ln(training error) / d ln(size) near the largest cell, or 0 if unknown."""
        known = self[~np.isnan(self.generalization_gap)]
        anchor = self.sizes[[self.sizes.largest_index]]
        recent = known[
            (np.abs(known.sizes.balance - anchor.balance) < BALANCE_TOLERANCE)
            & np.isclose(known.sizes.parameters, anchor.parameters, rtol=0.1)
            & (_TRAINING_SLOPE_SPAN * known.sizes.total > anchor.total)
        ]
        if not len(recent.y) or recent.sizes.count_distinct_totals() < 2:
            return 0.0
        errors = np.exp(recent.y) * (1 - recent.generalization_gap)
        log_errors = np.log(np.maximum(errors, _MIN_TRAINING_ERROR))
        return -float(np.polyfit(np.log(recent.sizes.total), log_errors, 1)[0])

    def to_log_error(self) -> Cells:
        """Convert `y` and its variances from the log of the odds to the log of the error."""
        squared_derivative = expit(-self.y) ** 2
        return replace(
            self,
            y=-np.logaddexp(0, -self.y),
            seed_variance=self.seed_variance * squared_derivative,
            validation_variance=self.validation_variance * squared_derivative,
            rounding_variance=self.rounding_variance * squared_derivative,
        )

    def merge_neighbours(self, max_cells_per_curve: int = _MAX_CELLS_PER_CURVE) -> Cells:
        """Average neighbouring cells, in wider bins at smaller sizes, until few enough remain."""
        sizes = self.sizes
        is_grid = sizes.balance_varies or sizes.model_varies
        max_count = MAX_CELL_COUNT if is_grid else max_cells_per_curve
        if len(sizes) <= max_count:
            return self
        depth = np.sqrt(np.log(sizes.total.max() / sizes.total) + 0.01)
        positions = np.array([depth, sizes.balance / 4, np.log(sizes.parameters) / 4])
        positions -= positions.min(axis=1, keepdims=True)
        bin_width = 0.02
        bin_indices = np.arange(len(sizes))
        while bin_indices.max() >= max_count:
            bin_keys = 1e4 ** np.arange(3) @ (positions // bin_width)
            bin_indices = np.unique(bin_keys, return_inverse=True)[1]
            bin_width *= 1.15
        log_means = [compute_group_means(bin_indices, np.log(axis)) for axis in sizes.coordinates]
        columns = {
            name: compute_group_means(bin_indices, column)
            for name, column in vars(self).items()
            if name != "sizes"
        }
        return Cells(Sizes(*np.exp(log_means)), **columns)


@dataclass(frozen=True)
class Runs:
    """One measurement for each run. Each array has shape [run], with NaN where unknown.

    Attributes:
        training_values: The quantity on each run's own training rows.
        validation: The class counts of the validation set, if known.
        rounding_step: The step to which `values` were rounded, or 0.
    """

    quantity: Quantity
    sizes: Sizes
    values: FloatArray
    training_values: FloatArray
    standard_errors: FloatArray
    validation: ClassCounts | None = None
    rounding_step: float = 0.0

    @classmethod
    def from_values(
        cls, quantity: Quantity, sizes: Sizes, values: FloatArray, validation: ClassCounts | None
    ) -> Runs:
        unknown = np.full(len(values), np.nan)
        return cls(quantity, sizes, values, unknown, unknown, validation)

    def __getitem__(self, mask: BoolArray) -> Runs:
        return replace(
            self,
            sizes=self.sizes[mask],
            values=self.values[mask],
            training_values=self.training_values[mask],
            standard_errors=self.standard_errors[mask],
        )

    @property
    def is_saturated(self) -> BoolArray:
        """Whether each value is at an end of the quantity's range."""
        is_at_maximum = self.quantity.is_rate & (self.values >= self.quantity.max_value - 1e-12)
        return np.asarray((self.values <= 0) | is_at_maximum)

    @property
    def cell_means(self) -> FloatArray:
        """The plain mean of `values` in each of `cells`."""
        return compute_group_means(self.sizes.find_unique()[1], self.values)

    @cached_property
    def cells(self) -> Cells:
        """The cell means on the working scale: the logit of the mean, not the mean logit."""
        quantity = self.quantity
        values = self._clip_saturated_values()
        sizes, cell_indices = self.sizes.find_unique()
        run_count = np.bincount(cell_indices).astype(float)
        means = compute_group_means(cell_indices, values)
        y = quantity.to_working(means)
        errors = quantity.to_error(means)

        # The seed variance is pooled over the cells, and scaled to each cell's size.
        variance_ratio = sizes.compute_variance_ratio(sizes[[sizes.largest_index]])
        squares = (quantity.to_working(values) - y[cell_indices]) ** 2
        degrees_of_freedom = max(len(values) - len(sizes), 1)
        pooled_variance = np.sum(squares / variance_ratio[cell_indices]) / degrees_of_freedom

        if quantity.is_rate:
            derivative = 1 / (quantity.max_value * errors * (1 - errors))  # |dy / d value|
            training_means = compute_group_means(cell_indices, self.training_values)
            gap = np.clip(1 - quantity.to_error(training_means) / errors, 0, 1)
        else:
            derivative = 1 / (means + 1e-100)
            gap = np.full(len(sizes), np.nan)
        standard_errors = derivative * compute_group_means(cell_indices, self.standard_errors)
        rounding_variance = np.minimum(derivative * self.rounding_step, 3) ** 2 / 12
        saturated_share = compute_group_means(cell_indices, self.is_saturated)
        return Cells(
            sizes,
            y,
            run_count,
            seed_variance=np.fmax(pooled_variance * variance_ratio, standard_errors**2) / run_count,
            validation_variance=quantity.compute_validation_variance(y, self.validation),
            rounding_variance=rounding_variance + _SATURATED_VARIANCE * saturated_share**2,
            generalization_gap=gap,
        )

    def compute_seed_variance(self, sizes: Sizes, one_run: bool) -> FloatArray:
        """Return the seed variance at `sizes`, of one run or of a mean over the measured seeds."""
        largest = self.cells[[self.cells.sizes.largest_index]]
        variance = largest.seed_variance * (largest.run_count if one_run else 1)
        return np.asarray(variance * sizes.compute_variance_ratio(largest.sizes))

    def _clip_saturated_values(self) -> FloatArray:
        """Move 0 and 1 inwards by half an example, or half way to the nearest other value."""
        if not self.is_saturated.any():
            return self.values
        maximum = self.quantity.max_value if self.quantity.is_rate else np.inf
        resolution = 1 / max(self.validation) if self.validation else 0.01
        distances = np.minimum(self.values, maximum - self.values)[~self.is_saturated]
        margin = distances.min(initial=resolution * min(maximum, 1)) / 2
        return np.clip(self.values, margin, maximum - margin)


def compute_group_means(group_indices: IndexArray, values: FloatArray | BoolArray) -> FloatArray:
    return np.asarray(np.bincount(group_indices, values) / np.bincount(group_indices))
