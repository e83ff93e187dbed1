"""Strategies that choose a batch of unlabelled rows from a committee's predictions.

Each strategy samples without replacement in proportion to a weight. Unlike taking the top rows,
this does not collapse onto one point of a very large pool, and it gives the same distribution on a
uniform sample of the pool as on all of it.
"""

import math
from enum import StrEnum

import numpy as np

from scaling.core.types import FloatArray, IndexArray
from scaling.roc import Metric
from scaling.selection.committee import Committee

_SHARPNESS = 6
_DISAGREEMENT_EXPONENT = 2
_SHORTLIST_FACTOR = 2
_MAX_TRAVERSAL_SIZE = 4_000  # The traversal is quadratic, so a longer shortlist is partitioned.


class Strategy(StrEnum):
    """With p the committee's probability, the sampling weight of each strategy is as follows."""

    RANDOM = "random"
    """1."""
    UNCERTAINTY = "uncertainty"
    """(p (1 − p))⁶, which peaks at p = 0.5."""
    DISAGREEMENT = "disagreement"
    """That of uncertainty, times the squared variance of the members' logits."""
    DIVERSITY = "diversity"
    """That of disagreement for twice the rows, of which the most dissimilar half is kept."""
    THRESHOLD = "threshold"
    """That of disagreement, with its peak halfway, in log odds, to the metric's threshold."""


def list_candidate_strategies(metric: Metric) -> list[Strategy]:
    """Return the strategies to compare with random sampling for `metric`."""
    strategies = [Strategy.UNCERTAINTY, Strategy.DISAGREEMENT, Strategy.DIVERSITY]
    return [*strategies, Strategy.THRESHOLD] if metric.has_operating_point else strategies


def choose_rows(
    strategy: Strategy, committee: Committee, metric: Metric, count: int, seed: int
) -> IndexArray:
    """Return the indices of `count` distinct columns of `committee.logits`.

    Strategies with the same `seed` share their random numbers, which pairs their comparison.
    """
    logits = committee.logits
    # The top k of log weight plus Gumbel noise are a weighted sample without replacement.
    row_count: int = logits.shape[1]
    keys = np.random.default_rng(seed).gumbel(size=row_count)
    if strategy is not Strategy.RANDOM:
        center = committee.find_threshold(metric) / 2 if strategy is Strategy.THRESHOLD else 0.0
        distances = logits.mean(axis=0) - center
        keys -= _SHARPNESS * (np.logaddexp(0, distances) + np.logaddexp(0, -distances))
    if strategy not in (Strategy.RANDOM, Strategy.UNCERTAINTY):
        keys += _DISAGREEMENT_EXPONENT * np.log(logits.var(axis=0) + 1e-12)
    order = np.argsort(-keys)
    if strategy is not Strategy.DIVERSITY:
        return order[:count]
    shortlist = order[: _SHORTLIST_FACTOR * count]
    embeddings = logits.T[shortlist]
    embeddings -= embeddings.mean(axis=1, keepdims=True)
    return shortlist[_choose_dissimilar_rows(embeddings, count)]


def _choose_dissimilar_rows(embeddings: FloatArray, count: int) -> IndexArray:
    """Return `count` indices of `embeddings`, [row_count, dimension], that are far apart."""
    part_count = math.ceil(len(embeddings) / _MAX_TRAVERSAL_SIZE)
    ranks = np.empty(len(embeddings), np.intp)
    for start in range(part_count):
        ranks[start::part_count] = _rank_farthest_first(embeddings[start::part_count])
    return np.argsort(ranks, kind="stable")[:count]


def _rank_farthest_first(embeddings: FloatArray) -> IndexArray:
    """Return each row's position in the farthest-first traversal that starts at row 0."""
    squared_norms = (embeddings**2).sum(axis=1)
    distances = np.full(len(embeddings), np.inf)
    ranks = np.empty(len(embeddings), np.intp)
    index = 0
    for rank in range(len(embeddings)):
        ranks[index] = rank
        new_distances = squared_norms + squared_norms[index] - 2 * (embeddings @ embeddings[index])
        np.minimum(distances, new_distances, out=distances)
        distances[index] = -np.inf
        index = int(distances.argmax())
    return ranks
