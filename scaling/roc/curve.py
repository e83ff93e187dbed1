"""A ROC curve defined by its vertices, without scores."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from scaling.core.errors import DataValueError
from scaling.core.types import FloatArray
from scaling.roc.metrics import Metric
from scaling.roc.polylines import Polylines
from scaling.roc.validation import validate_probability

_MONOTONICITY_TOLERANCE = 1e-12


@dataclass(frozen=True, eq=False)
class Curve:
    """A monotone curve, linear between its vertices and from its ends to the corners.

    Attributes:
        tpr: The TPR of each vertex, in ascending or descending order.
        tnr: The TNR of each vertex.
        prevalence: The share of positives, which affects only precision, AP and F1.
    """

    tpr: FloatArray
    tnr: FloatArray
    prevalence: float = 0.5

    def __post_init__(self) -> None:
        tpr = np.asarray(self.tpr, dtype=float)
        tnr = np.asarray(self.tnr, dtype=float)
        if tpr.ndim != 1 or tpr.shape != tnr.shape or not len(tpr):
            raise DataValueError(
                "`tpr` and `tnr` must be non-empty vectors of equal length, "
                f"got shapes {tpr.shape} and {tnr.shape}."
            )
        if not np.all((tpr >= 0) & (tpr <= 1) & (tnr >= 0) & (tnr <= 1)):
            raise DataValueError("`tpr` and `tnr` must be in [0, 1], with no missing values.")
        steps = np.concatenate([np.diff(tpr), -np.diff(tnr)])
        if (steps > _MONOTONICITY_TOLERANCE).any() and (steps < -_MONOTONICITY_TOLERANCE).any():
            raise DataValueError("The curve must be monotone: `tnr` must fall as `tpr` rises.")
        validate_probability(self.prevalence, "prevalence")
        object.__setattr__(self, "tpr", tpr)
        object.__setattr__(self, "tnr", tnr)

    @cached_property
    def polyline(self) -> Polylines:
        """The curve with both corners, by ascending TPR."""
        return Polylines.from_vertices(self.tpr, self.tnr, self.prevalence)

    @property
    def is_point(self) -> bool:
        """Whether there is one vertex between the corners, as for hard predictions."""
        return self.polyline.is_point

    def metric(self, name: str | Metric) -> float:
        """Return the metric `name`, such as "TNR@99.9%TPR", interpolating between vertices."""
        return float(Metric.parse(name).evaluate_polylines(self.polyline))

    def at_prevalence(self, prevalence: float) -> Self:
        """Return a copy that evaluates precision, AP and F1 at `prevalence`, in (0, 1)."""
        return replace(self, prevalence=prevalence)

    def slope(self, name: str | Metric) -> float:
        """Return the smoothed dTPR/dFPR, or likelihood ratio, at the operating point of `name`."""
        return Metric.parse(name).estimate_slope(self.polyline)
