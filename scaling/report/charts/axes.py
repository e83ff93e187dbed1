"""Linear and logit axes for metric values, and logarithmic axes for counts."""

import json
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from scaling.core.types import BoolArray, FloatArray
from scaling.report.charts.chart import Spec
from scaling.roc.rates import logit

MAX_LOGIT = 40.0
"""Replaces the infinite logit of a rate of 0 or 1."""

_POSITION_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Axis:
    """An axis from the value `low` to the value `high`.

    Vega-Lite has no logit scale, so callers transform a column with `to_positions` and encode the
    result with `encode_field`. On a linear axis, positions equal values.
    """

    title: str
    low: float = 0.0
    high: float = 1.0
    is_logit: bool = False
    number_format: str = "~%"

    @classmethod
    def fit_linear(cls, title: str, values: ArrayLike, number_format: str = "~%") -> Axis:
        """Return a linear axis that spans `values`, with a 5% margin that stops at 0 and at 1."""
        numbers = np.asarray(values, dtype=float)
        low, high = np.nanmin(numbers), np.nanmax(numbers)
        margin = 0.05 * (high - low) or 0.01
        lower_limit = 0 if low >= 0 else -np.inf
        upper_limit = 1 if high <= 1 else np.inf
        bounds = float(max(low - margin, lower_limit)), float(min(high + margin, upper_limit))
        return cls(title, *bounds, number_format=number_format)

    @classmethod
    def fit_logit(cls, title: str, rates: ArrayLike) -> Axis:
        """Return a logit axis from the tick below `rates` to the tick above, ignoring 0 and 1."""
        values = np.asarray(rates, dtype=float)
        values = values[(values > 0) & (values < 1)]
        low, high = (values.min(), values.max()) if len(values) else (0.1, 0.9)
        ticks = _choose_logit_ticks(low, high)
        first = np.clip(np.searchsorted(ticks, low, "right") - 1, 0, len(ticks) - 2)
        last = np.clip(np.searchsorted(ticks, high), first + 1, len(ticks) - 1)
        return cls(title, float(ticks[first]), float(ticks[last]), is_logit=True)

    @property
    def domain(self) -> list[float]:
        """The positions of `low` and `high`."""
        return [float(position) for position in self.to_positions([self.low, self.high])]

    def to_positions(self, values: ArrayLike) -> FloatArray:
        """Return the coordinates of `values` along the axis."""
        if self.is_logit:
            return logit(values).clip(-MAX_LOGIT, MAX_LOGIT)
        return np.asarray(values, dtype=float)

    def to_clipped_positions(self, values: ArrayLike) -> FloatArray:
        """Return positions limited to the domain. SVG clipping would slow PNG export."""
        return self.to_positions(np.clip(np.asarray(values, dtype=float), self.low, self.high))

    def contains(self, positions: ArrayLike) -> BoolArray:
        """Return a mask of the `positions` that are in the domain."""
        low, high = self.domain
        values = np.asarray(positions, dtype=float)
        return (values >= low - _POSITION_TOLERANCE) & (values <= high + _POSITION_TOLERANCE)

    def encode_field(self, field: str) -> Spec:
        """Return the `x` or `y` encoding of the column `field`, which holds positions."""
        axis: Spec = {"format": self.number_format, "tickCount": 5}
        if self.is_logit:
            ticks = _choose_logit_ticks(self.low, self.high)
            ticks = ticks[self.contains(self.to_positions(ticks))]
            positions = self.to_positions(ticks).tolist()
            labels = [f"{100 * tick:.10f}".rstrip("0").rstrip(".") + "%" for tick in ticks]
            axis = {
                "values": positions,
                "labelExpr": f"{json.dumps(labels)}[indexof({positions}, datum.value)]",
                "labelOverlap": "greedy",
                "labelSeparation": 4,
            }
        scale = {"domain": self.domain, "nice": False, "zero": False}
        return _encode_quantitative(field, self.title, scale, axis)


def encode_log_field(field: str, title: str, values: ArrayLike, number_format: str = "~s") -> Spec:
    """Return the encoding of `field` on a logarithmic axis that spans the positive `values`."""
    numbers = np.asarray(values, dtype=float)
    low, high = float(numbers.min() / 1.2), float(numbers.max() * 1.2)
    if high / low > 300:
        mantissas = [1]
    elif high / low > 30:
        mantissas = [1, 3]
    else:
        mantissas = [1, 2, 5]
    exponents = range(int(np.floor(np.log10(low))), int(np.ceil(np.log10(high))) + 1)
    ticks = [float(f"{mantissa}e{exponent}") for exponent in exponents for mantissa in mantissas]
    ticks = [tick for tick in ticks if low <= tick <= high]
    # Vega hides some labels of a log scale unless `labelExpr` is set.
    axis: Spec = {"labelExpr": f"format(datum.value, '{number_format}')", "labelOverlap": "greedy"}
    if len(ticks) > 1:
        axis["values"] = ticks
    scale = {"type": "log", "domain": [low, high], "nice": False}
    return _encode_quantitative(field, title, scale, axis)


def _encode_quantitative(field: str, title: str, scale: Spec, axis: Spec) -> Spec:
    return {"field": field, "type": "quantitative", "title": title, "scale": scale, "axis": axis}


def _choose_logit_ticks(low: float, high: float) -> FloatArray:
    """Return round rates in ascending order, spaced so that a few lie between `low` and `high`."""
    logit_span = float(logit(high) - logit(low))
    decades = 10.0 ** -np.arange(1, 10)
    if logit_span > 6:
        lower_half = decades
    elif logit_span > 2:
        lower_half = np.r_[0.3, 0.2, np.outer(decades, [1, 0.5, 0.2]).ravel()]
    else:
        subdivisions = np.outer(decades, [1, 0.7, 0.5, 0.3, 0.2, 0.15]).ravel()
        lower_half = np.r_[0.4, 0.3, 0.2, 0.15, subdivisions]
    return np.unique(np.r_[lower_half, 0.5, 1 - lower_half].round(12))
