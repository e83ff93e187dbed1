"""Choose the cells of a grid. A cell is the class counts of one training set."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from scaling.core.errors import InsufficientDataError, ParameterError
from scaling.core.types import ClassCounts
from scaling.laws.sizes import SIZE_TOLERANCE
from scaling.study.config.experiment import GridSettings

MAX_RUN_COUNT = 100_000
DEFAULT_POSITIVE_SHARES = (0.1, 0.3, 0.5, 0.7, 0.9)
# The largest automatic cell, in rows, for a model that trains quickly and for one that does not.
MAX_SIZE_LIGHT_MODEL = 256_000
MAX_SIZE_HEAVY_MODEL = 8_000

_SHARE_TOLERANCE = 0.15  # Relative to the share of the minority class.
_SIZE_COUNT = 6
_UNDERSAMPLING_FACTORS = (4, 16, 64)
_MIN_CLASS_COUNT = 3
_MIN_ROW_COUNT = 16
# The growth of the largest cell from which an extension adds a size, and other class ratios.
_MIN_GROWTH_FOR_SIZE = 1.4
_MIN_GROWTH_FOR_RATIOS = 2


def list_grid_cells(grid: GridSettings) -> list[ClassCounts]:
    """Return the cells that `grid` specifies: every size at every share, and its `cells`."""
    shares = grid.positive_shares or DEFAULT_POSITIVE_SHARES
    product = [
        ClassCounts.from_positive_share(size, share) for size in grid.sizes for share in shares
    ]
    return sort_cells([*product, *(ClassCounts(*cell) for cell in grid.cells)])


def sort_cells(cells: Iterable[ClassCounts]) -> list[ClassCounts]:
    """Return the distinct `cells` by ascending size, and then by positive count."""
    return sorted(set(cells), key=lambda cell: (cell.total, cell.n_pos))


def is_same_size(first: int, second: int) -> bool:
    """Return whether two row counts are equal within `SIZE_TOLERANCE`."""
    return math.isclose(first, second, rel_tol=SIZE_TOLERANCE)


def compute_nominal_shares(shares: ArrayLike, sizes: ArrayLike) -> list[float]:
    """Snap each cell's positive share to that of a larger cell with the same class ratio.

    Rounding moves a cell's share by up to one row, and random subsampling moves it further.

    Args:
        shares: The actual positive share of each cell. Shape [cell_count].
        sizes: The row count of each cell. Shape [cell_count].
    """
    actual_shares = np.asarray(shares, float)
    row_counts = np.asarray(sizes)
    nominal_shares: dict[int, float] = {}
    for index in np.argsort(-row_counts, kind="stable").tolist():
        actual = float(actual_shares[index])
        errors = {share: abs(actual - share) for share in nominal_shares.values()}
        matches = [
            share
            for share, error in errors.items()
            if error < _SHARE_TOLERANCE * min(share, 1 - share) + 1 / row_counts[index]
        ]
        nominal_shares[index] = min(matches, key=errors.__getitem__, default=actual)
    return [nominal_shares[index] for index in range(len(actual_shares))]


def require_fillable(cell: ClassCounts, capacity: ClassCounts) -> None:
    """Raise unless `cell` has both classes and fits within the training `capacity`."""
    if min(cell) == 0:
        raise ParameterError(
            f"The grid has a cell of {cell}. Increase its smallest size to include both classes."
        )
    if not cell.fits_within(capacity):
        raise InsufficientDataError(
            f"A cell of the grid needs {cell}, but the data has only {capacity} outside the "
            "validation rows. Remove that size or share, or lower `validation`."
        )


def compute_largest_cell(capacity: ClassCounts, is_light: bool) -> ClassCounts:
    """Scale `capacity` down to the size limit of a light or a heavy model, if it exceeds it."""
    max_size = MAX_SIZE_LIGHT_MODEL if is_light else MAX_SIZE_HEAVY_MODEL
    n_pos, n_neg = capacity.scale(min(1, max_size / capacity.total))
    return ClassCounts(max(1, n_pos), max(1, n_neg))


def choose_cells(largest: ClassCounts, shares: tuple[float, ...] | None) -> list[ClassCounts]:
    """Return an automatic grid within `largest`.

    Halving `largest` measures the effect of size, and undersampling one class at a time measures
    the effect of each class. With `shares`, the grid instead halves the largest cell at each share.
    """
    if shares is None:
        quarter_cells = _undersample_classes(largest.scale(1 / 4), _UNDERSAMPLING_FACTORS[:1])
        return sort_cells([*_halve_cell(largest), *_undersample_classes(largest), *quarter_cells])
    cells = []
    for share in shares:
        size = int(min(largest.n_pos / share, largest.n_neg / (1 - share)))
        cells += _halve_cell(ClassCounts.from_positive_share(size, share))
    return sort_cells(cell for cell in cells if min(cell) > 0) or [largest]


def choose_extension_cells(previous: ClassCounts, largest: ClassCounts) -> list[ClassCounts]:
    """Return the cells to add to a grid whose largest cell grows from `previous` to `largest`."""
    min_size = _MIN_GROWTH_FOR_SIZE * previous.total
    cells = [largest, *(cell for cell in _halve_cell(largest) if cell.total > min_size)]
    if not largest.fits_within(previous.scale(_MIN_GROWTH_FOR_RATIOS)):
        cells += _undersample_classes(largest)
    return sort_cells(cells)


def _halve_cell(cell: ClassCounts) -> list[ClassCounts]:
    """Return `cell` and its successive halves that are large enough to train on."""
    halves = (cell.scale(0.5**step) for step in range(1, _SIZE_COUNT))
    return [cell, *filter(_has_minimum_class_counts, halves)]


def _undersample_classes(
    cell: ClassCounts, factors: tuple[int, ...] = _UNDERSAMPLING_FACTORS
) -> list[ClassCounts]:
    """Divide each class by the first of `factors`, and by each next while it is the majority."""
    cells = []
    for factor in factors:
        n_pos, n_neg = cell.scale(1 / factor)
        # 4 × count is the class count at the previous factor.
        if factor == factors[0] or 4 * n_pos > 1.5 * cell.n_neg:
            cells.append(ClassCounts(n_pos, cell.n_neg))
        if factor == factors[0] or 4 * n_neg > 1.5 * cell.n_pos:
            cells.append(ClassCounts(cell.n_pos, n_neg))
    return list(filter(_has_minimum_class_counts, cells))


def _has_minimum_class_counts(cell: ClassCounts) -> bool:
    return min(cell) >= _MIN_CLASS_COUNT and cell.total >= _MIN_ROW_COUNT
