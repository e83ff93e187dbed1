"""The ROC convex hull of several models, and its optimum for given costs (Fawcett, 2006)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from scaling.core.errors import ParameterError
from scaling.core.types import FloatArray
from scaling.roc.curve import Curve
from scaling.roc.measured import RocCurve
from scaling.roc.validation import validate_probability

_TOLERANCE = 1e-15


@dataclass(frozen=True)
class Vertex:
    """A model at one threshold.

    `model` is None at the two corners, which are constant predictions. `threshold` is None there
    and for a curve without scores.
    """

    model: str | None
    threshold: float | None
    tpr: float
    tnr: float

    def compute_loss(self, slope: float) -> float:
        """Return FNR + `slope` × FPR, which is constant along an iso-performance line."""
        return 1 - self.tpr + slope * (1 - self.tnr)


@dataclass(frozen=True)
class OptimalVertex(Vertex):
    """The vertex of minimum `cost` per example, and the `slope` of its iso-performance line."""

    slope: float
    cost: float


@dataclass(frozen=True)
class Hull:
    """The hull's `vertices` by ascending TPR. Models in `ruled_out` are optimal for no costs."""

    vertices: tuple[Vertex, ...]
    ruled_out: tuple[str, ...]
    prevalence: float

    def best(
        self, cost_fp: float = 1, cost_fn: float = 1, prevalence: float | None = None
    ) -> OptimalVertex:
        """Return the model and threshold of minimum expected cost.

        Args:
            cost_fp: The cost of a false positive, finite and above 0.
            cost_fn: The cost of a false negative, finite and above 0.
            prevalence: The share of positives. The default is the hull's.
        """
        if not (0 < cost_fp < math.inf and 0 < cost_fn < math.inf):
            raise ParameterError(f"Costs must be finite and above 0, got {cost_fp} and {cost_fn}.")
        if prevalence is None:
            prevalence = self.prevalence
        validate_probability(prevalence, "prevalence")
        slope = (1 - prevalence) * cost_fp / (prevalence * cost_fn)
        optimum = min(self.vertices, key=lambda vertex: vertex.compute_loss(slope))
        cost = prevalence * cost_fn * optimum.compute_loss(slope)
        return OptimalVertex(**vars(optimum), slope=slope, cost=cost)


def convex_hull(curves: Mapping[str, RocCurve | Curve]) -> Hull:
    """Return the hull of `curves`, keyed by model name, at the prevalence of the first.

    Pass a classifier that is known only by its rates as `Curve([tpr], [tnr])`.
    """
    if not curves:
        raise ParameterError("`curves` must contain at least one named curve.")
    candidates = [
        Vertex(name, _get_threshold(curve, index), float(curve.tpr[index]), float(curve.tnr[index]))
        for name, curve in curves.items()
        for index in _find_hull_indices(curve.tpr, curve.tnr)
    ]
    tpr, tnr = np.array([(vertex.tpr, vertex.tnr) for vertex in candidates]).reshape(-1, 2).T
    interior_vertices = [candidates[index] for index in _find_hull_indices(tpr, tnr)]
    vertices = (Vertex(None, None, 0.0, 1.0), *interior_vertices, Vertex(None, None, 1.0, 0.0))

    # A model that ties with the hull, at a vertex or on an edge, is also optimal.
    slopes = [1.0] + [
        (end.tpr - start.tpr) / (start.tnr - end.tnr)
        for start, end in pairwise(vertices)
        if end.tpr > start.tpr and start.tnr > end.tnr
    ]
    optimal_models = set()
    for slope in slopes if candidates else []:
        accuracies = (tpr + slope * tnr) / (1 + slope)
        optimal_indices = np.flatnonzero(accuracies >= accuracies.max() - _TOLERANCE)
        optimal_models |= {candidates[index].model for index in optimal_indices}
    ruled_out = tuple(name for name in curves if name not in optimal_models)
    return Hull(vertices, ruled_out, next(iter(curves.values())).prevalence)


def _get_threshold(curve: RocCurve | Curve, vertex_index: int) -> float | None:
    return curve.thresholds[vertex_index - 1].item() if isinstance(curve, RocCurve) else None


def _find_hull_indices(tpr: FloatArray, tnr: FloatArray) -> list[int]:
    """Return the indices of the upper hull without its corners, by ascending TPR (Quickhull)."""
    hull_indices = []
    chords = [((0.0, 1.0), (1.0, 0.0), np.arange(len(tpr)))]
    while chords:
        start, end, indices = chords.pop()
        tpr_change = end[0] - start[0]
        fpr_change = start[1] - end[1]
        heights = (tpr[indices] - start[0]) * fpr_change + (tnr[indices] - start[1]) * tpr_change
        if len(indices) and heights.max() > _TOLERANCE:
            # Of collinear points parallel to the chord, only the outermost are vertices.
            farthest = indices[heights >= heights.max() - _TOLERANCE]
            apex_index = int(farthest[np.argmin(tpr[farthest] - tnr[farthest])])
            hull_indices.append(apex_index)
            apex = tpr[apex_index], tnr[apex_index]
            indices_above = indices[heights > _TOLERANCE]
            chords += [(start, apex, indices_above), (apex, end, indices_above)]
    return sorted(hull_indices, key=lambda index: tpr[index] - tnr[index])
