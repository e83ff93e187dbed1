"""Batches of piecewise-linear ROC curves, with the vertices on the last axis."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scaling.core.types import FloatArray
from scaling.roc.rates import Rate, divide_or_zero, logit

type RatePair = tuple[FloatArray, FloatArray]
"""The TPR and the TNR of one point on each curve, each with the batch shape."""

_SLOPE_BANDWIDTH = 1.0  # in logit TPR − logit TNR
_MAX_LOGIT_GRADIENT = 0.49  # At ±0.5 the slope is 0 or infinite.


@dataclass(frozen=True, eq=False)
class Polylines:
    """Curves from (TPR 0, TNR 1) to (TPR 1, TNR 0), linear between their vertices.

    Attributes:
        tpr: Ascending, with shape [..., vertex_count].
        tnr: Descending, with the same shape.
        prevalence: Shape [..., 1], so that it broadcasts against the vertices.
    """

    tpr: FloatArray
    tnr: FloatArray
    prevalence: FloatArray

    @classmethod
    def from_vertices(cls, tpr: ArrayLike, tnr: ArrayLike, prevalence: ArrayLike) -> Polylines:
        """Add both corners to monotone `tpr` and `tnr`, which may be in either order."""
        prevalence = np.asarray(prevalence, dtype=float)[..., None]
        shape = np.broadcast_shapes(np.shape(tpr), np.shape(tnr), prevalence.shape)
        ascending = np.empty((2, *shape[:-1], shape[-1] + 2))
        ascending[..., 0] = 0
        ascending[..., -1] = 1
        ascending[0, ..., 1:-1] = np.sort(tpr)
        ascending[1, ..., 1:-1] = np.sort(tnr)
        return cls(ascending[0], ascending[1, ..., ::-1], prevalence)

    @property
    def is_point(self) -> bool:
        """Whether a single curve has one vertex between its corners, as hard predictions do."""
        return int(np.sum(np.abs(self.tpr - self.tnr) < 1)) == 1

    def order_by(self, rate: Rate) -> RatePair:
        """Return `rate` in ascending order, and the other rate at the same vertices."""
        if rate == "TPR":
            return self.tpr, self.tnr
        return self.tnr[..., ::-1], self.tpr[..., ::-1]

    def get_vertex(self, index: Any) -> RatePair:
        """Return one vertex of each curve. `index` has the batch shape."""
        return _take_last_axis(self.tpr, index), _take_last_axis(self.tnr, index)

    def interpolate_root(self, values: FloatArray, segment_index: Any) -> RatePair:
        """Return the point of each curve's segment at which the interpolated `values` are 0.

        `values` has one entry per vertex, and `segment_index` has the batch shape.
        """
        segment_index = np.clip(segment_index, 0, values.shape[-1] - 2)
        start_value = _take_last_axis(values, segment_index)
        end_value = _take_last_axis(values, segment_index + 1)
        fraction = divide_or_zero(start_value, start_value - end_value).clip(0, 1)
        start_tpr, start_tnr = self.get_vertex(segment_index)
        end_tpr, end_tnr = self.get_vertex(segment_index + 1)
        return (
            (1 - fraction) * start_tpr + fraction * end_tpr,
            (1 - fraction) * start_tnr + fraction * end_tnr,
        )

    def find_constrained_point(self, rate: Rate, level: float) -> RatePair:
        """Return the point that maximizes the other rate subject to `rate` ≥ `level`."""
        if rate == "TPR":
            return self.interpolate_root(self.tpr - level, (self.tpr < level).sum(axis=-1) - 1)
        last_feasible_index = (self.tnr >= level).sum(axis=-1) - 1
        tpr, tnr = self.interpolate_root(self.tnr - level, last_feasible_index)
        return np.maximum(tpr, _take_last_axis(self.tpr, last_feasible_index)), tnr

    def estimate_slope(self, tpr: float, tnr: float) -> float:
        """Return the smoothed dTPR/dFPR of a single curve at the point (`tpr`, `tnr`).

        With u = logit TPR − logit TNR and v = (logit TPR + logit TNR) / 2, v(u) is nearly linear
        even in the tails. A local linear fit of it is stable where the curve is a step function.
        """
        tpr_logits = logit(self.tpr)
        tnr_logits = logit(self.tnr)
        is_finite = np.isfinite(tpr_logits) & np.isfinite(tnr_logits)
        u = tpr_logits[is_finite] - tnr_logits[is_finite]
        v = (tpr_logits[is_finite] + tnr_logits[is_finite]) / 2
        if not len(u):
            return 1.0
        query_u = 0.0 if tpr == tnr else float(logit(tpr) - logit(tnr))
        query_u = float(np.clip(query_u, u[0], u[-1]))
        offsets = np.linspace(-3, 3, 61) * _SLOPE_BANDWIDTH
        offsets = offsets[(query_u + offsets >= u[0]) & (query_u + offsets <= u[-1])]
        local_v = np.interp(query_u + offsets, u, v)
        gradient = 0.0
        query_v = local_v[0]
        if len(offsets) > 1:
            kernel_weights = np.exp(-((offsets / _SLOPE_BANDWIDTH) ** 2) / 4)
            gradient, query_v = np.polyfit(offsets, local_v, 1, w=kernel_weights)
        gradient = float(np.clip(gradient, -_MAX_LOGIT_GRADIENT, _MAX_LOGIT_GRADIENT))
        # The derivative of expit(x) is 1 / (4 cosh²(x / 2)).
        cosh_ratio = np.cosh((query_v - query_u / 2) / 2) / np.cosh((query_v + query_u / 2) / 2)
        return float(cosh_ratio**2 * (0.5 + gradient) / (0.5 - gradient))


def _take_last_axis(values: FloatArray, index: Any) -> FloatArray:
    return np.take_along_axis(values, np.asarray(index)[..., None], axis=-1)[..., 0]
