"""The runs of one model, measured by one metric."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from scaling.core.errors import AmbiguousInputError, ParameterError
from scaling.io.numbers import parse_number


class MetricDefinition(Protocol):
    """The part of a ROC metric that the reader uses. The `roc` layer above implements it."""

    @property
    def name(self) -> str: ...

    @property
    def higher_is_better(self) -> bool: ...

    @property
    def max_value(self) -> float: ...


type MetricParser[M: MetricDefinition] = Callable[[str], M]
"""Returns the ROC metric with the given name, or raises InputError."""


@dataclass(frozen=True, eq=False)
class MetricLog[M: MetricDefinition]:
    """The runs of one model that have a value for one metric.

    Attributes:
        runs: A row for each run, indexed by its row number in the source. The columns are `n` and
            `value`, and where known `n_pos`, `n_neg`, `seed` (from 0), `parameters`, `val_pos`,
            `val_neg`, `stderr` and `training_value`.
        name: The metric's display name.
        metric: The ROC metric, or None for any other, such as a loss.
        is_rate: Whether values are fractions. Otherwise they are unbounded and non-negative.
        in_percent: Whether the source gave the rates as percentages.
        rounding_step: The step to which the values were rounded, in their units, or 0.
        missing_count: The number of runs that have no value or did not finish.
        column: The source column of the values.
    """

    runs: pd.DataFrame
    name: str
    metric: M | None
    higher_is_better: bool
    is_rate: bool
    in_percent: bool = False
    rounding_step: float = 0.0
    missing_count: int = 0
    column: str = ""

    @property
    def by_class(self) -> bool:
        return "n_pos" in self.runs

    @property
    def has_relative_sizes(self) -> bool:
        """Whether sizes are multiples of some amount, such as 0.1 to 1, and not counts."""
        sizes = self.runs["n"]
        return bool(sizes.min() < 10 and (sizes % 1).any())

    @property
    def max_value(self) -> float:
        """The upper bound of the values: 1 for a rate, but less for a raw partial AUC."""
        if self.metric:
            return self.metric.max_value
        return 1.0 if self.is_rate else np.inf

    def parse_target(self, target: float | str) -> float:
        """Return `target`, given as 0.85, 85 or "85%", in the units of the values.

        Raises:
            ParameterError: `target` is not a number in the metric's range.
            AmbiguousInputError: It may be a fraction or a percentage.
        """
        text = str(target).strip()
        value = parse_number(text)
        if np.isnan(value):
            raise ParameterError(f"`target` must be a number such as 0.85 or 85%, got {target!r}.")
        if self.is_rate and not text.endswith("%"):
            is_met_as_fraction = not self.higher_is_better and value > self.runs["value"].max()
            if value > 1:
                value /= 100
            elif self.in_percent and is_met_as_fraction:
                raise AmbiguousInputError(
                    f"The table is in percent, so the target {text} may be {text}% or "
                    f"{100 * value:g}%. Write it with a % sign."
                )
        if not 0 < value < self.max_value:
            raise ParameterError(
                f"`target` for {self.name} must be in (0, {self.max_value:g}), got {text}."
            )
        return value
