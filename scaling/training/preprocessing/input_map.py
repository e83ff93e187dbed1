"""The function from a table's columns to a model's inputs, as arrays that one job fitted.

One formula covers standard scores, bins, missing-value flags and one-hot categories. Its
coefficients are arguments of the compiled programs, which therefore serve any table.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from scaling.training.padding import MAX_PADDED_LENGTH, pad_axis, round_up
from scaling.training.preprocessing.cross_fitting import FOLD_COUNT
from scaling.training.preprocessing.features import DenseFeatures

_VALUE_COLUMN_MULTIPLE = 32
_KEY_COLUMN_MULTIPLE = 8


class SourceColumns(NamedTuple):
    """The arrays that inputs are computed from, in NumPy or JAX."""

    values: Any
    """The numbers, the category codes, then padding: float32 [row_count, column_count]."""
    keys: Any
    """Indices into `InputMap.target_encodings`: int32 [row_count, key_column_count]."""
    vectors: tuple[Any, ...]
    """One float32 array [row_count, dimension] for each vector column."""

    @classmethod
    def from_features(cls, dense: DenseFeatures, keys: Any = None) -> Self:
        """Stack `dense`, with `keys` if the model has target encodings."""
        values = np.hstack([dense.numbers, dense.codes], dtype=np.float32)

        def pad_columns(array: Any, multiple: int) -> Any:
            column_count = max(array.shape[1], 1)  # JAX cannot index an empty array.
            if len(array) <= MAX_PADDED_LENGTH:
                column_count = round_up(column_count, multiple)
            return pad_axis(array, column_count, axis=1)

        if keys is not None:
            keys = pad_columns(keys, _KEY_COLUMN_MULTIPLE)
        return cls(pad_columns(values, _VALUE_COLUMN_MULTIPLE), keys, dense.vectors)

    def take(self, rows: Any) -> SourceColumns:
        """Select `rows` from every array."""
        keys = None if self.keys is None else self.keys[rows]
        return SourceColumns(self.values[rows], keys, tuple(block[rows] for block in self.vectors))


class ScalarInputs(NamedTuple):
    """The coefficients of each scalar input, as arrays with shape [input_count].

    With x the value of the column `source`, an input is y - `mean`, where y is

        `missing`                      if x is NaN,
        `high` · [x = `origin`]        if `is_indicator`,
        z / √(1 + `curvature` · z²)    otherwise,

    and z = clip((x - `origin`) · `factor`, `low`, `high`).
    """

    source: Any
    is_indicator: Any
    origin: Any
    factor: Any
    low: Any
    high: Any
    curvature: Any
    missing: Any
    mean: Any

    @classmethod
    def define(cls, source: ArrayLike, is_indicator: bool = False, **values: ArrayLike) -> Self:
        """Define an input for each of the columns `source`. Omitted coefficients are zero."""
        source = np.asarray(source, np.int32)
        coefficients = {name: np.zeros(len(source), np.float32) for name in cls._fields[2:]}
        for name, value in values.items():
            coefficients[name][:] = value
        return cls(source, np.full(len(source), is_indicator), **coefficients)

    @classmethod
    def concatenate(cls, blocks: Sequence[ScalarInputs]) -> Self:
        return cls(*map(np.concatenate, zip(*blocks, strict=True)))

    def evaluate(self, selected: Any) -> Any:
        """Return the inputs, given the `selected` source values [batch_size, input_count]."""
        xp = selected.__array_namespace__()
        clipped = xp.minimum(
            xp.maximum((selected - self.origin) * self.factor, self.low), self.high
        )
        smoothed = clipped / xp.sqrt(1 + self.curvature * clipped * clipped)
        inputs = xp.where(self.is_indicator, (selected == self.origin) * self.high, smoothed)
        return xp.where(xp.isnan(selected), self.missing, inputs) - self.mean


class VectorInputs(NamedTuple):
    """`(x - origin) · factor` for one vector column. A missing value maps to zero."""

    origin: Any
    factor: Any

    def evaluate(self, block: Any) -> Any:
        xp = block.__array_namespace__()
        return (xp.where(xp.isnan(block), self.origin, block) - self.origin) * self.factor


class InputMap(NamedTuple):
    """A model's inputs: the scalar ones, then those of each vector column."""

    scalars: ScalarInputs
    vectors: tuple[VectorInputs, ...]
    target_encodings: Any = None
    """The encoding of each key: [FOLD_COUNT + 1, key_count]. The last row is fitted to all folds.

    The encodings of a row's keys are further source columns, after its `values`.
    """

    @property
    def width(self) -> int:
        return len(self.scalars.source) + sum(len(vector.origin) for vector in self.vectors)

    def pad(self, multiple: int) -> InputMap:
        """Append scalar inputs that are always zero, until the width is a `multiple`."""
        padding = ScalarInputs.define(np.zeros(round_up(self.width, multiple) - self.width))
        return self._replace(scalars=ScalarInputs.concatenate([self.scalars, padding]))

    def gather_sources(self, columns: SourceColumns, training_indices: Any = None) -> Any:
        """Return the source columns of a batch: its values, then its target encodings.

        In training, `training_indices` has each row's index in the job, which decides its fold.
        """
        if self.target_encodings is None:
            return columns.values
        fold = FOLD_COUNT if training_indices is None else training_indices[:, None] % FOLD_COUNT
        encodings = self.target_encodings[fold, columns.keys]
        return encodings.__array_namespace__().concat([columns.values, encodings], axis=1)

    def compute_inputs(self, columns: SourceColumns, training_indices: Any = None) -> Any:
        """Return the float32 inputs of a batch, with shape [batch_size, width], in NumPy or JAX."""
        sources = self.gather_sources(columns, training_indices)
        with np.errstate(over="ignore"):
            blocks = [self.scalars.evaluate(sources[:, self.scalars.source])]
        for vector, block in zip(self.vectors, columns.vectors, strict=True):
            blocks.append(vector.evaluate(block))
        return sources.__array_namespace__().concat(blocks, axis=1)
