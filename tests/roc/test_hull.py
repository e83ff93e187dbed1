import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scaling.core.errors import (
    ParameterError,
)
from scaling.roc import Curve, compare, convex_hull


@given(st.integers(0, 10**6), st.floats(0.05, 20), st.floats(0.05, 0.95))
def test_optimal_vertex_matches_brute_force(seed, cost_fp, prevalence):
    rng = np.random.default_rng(seed)
    labels = np.arange(30) < 12
    scores = {name: rng.integers(6, size=30) + shift * labels for shift, name in enumerate("abc")}

    def compute_cost(predictions):
        fnr = np.mean(~predictions[labels])
        fpr = np.mean(predictions[~labels])
        return prevalence * fnr + (1 - prevalence) * cost_fp * fpr

    hull = compare(labels, scores).hull
    best = hull.best(cost_fp=cost_fp, prevalence=prevalence)
    min_cost = min(compute_cost(values >= t) for values in scores.values() for t in range(10))
    assert best.cost == pytest.approx(min_cost)
    assert best.model not in hull.ruled_out
    if best.model:
        assert compute_cost(scores[best.model] >= best.threshold) == pytest.approx(min_cost)


def test_points_are_ruled_out_only_below_the_hull():
    rates = {
        "strict": (0.5, 1.0),
        "stricter": (0.2, 1.0),
        "lax": (0.9, 0.6),
        "duplicate": (0.9, 0.6),
        "on the edge": (0.7, 0.8),
        "under the edge": (0.69, 0.8),
        "below chance": (0.2, 0.2),
    }
    hull = convex_hull({name: Curve([tpr], [tnr]) for name, (tpr, tnr) in rates.items()})
    assert [vertex.model for vertex in hull.vertices] == [None, "strict", "lax", None]
    assert hull.ruled_out == ("stricter", "under the edge", "below chance")
    assert hull.best(cost_fn=2).model == "lax"
    assert hull.best(cost_fn=100).tpr == 1
    with pytest.raises(ParameterError):
        hull.best(cost_fp=0)


def test_model_below_chance_is_ruled_out():
    hull = compare([1, 0], {"backwards": [0, 1]}).hull
    assert hull.ruled_out == ("backwards",)
    assert hull.best().model is None
