"""Simulate each strategy inside the labelled rows, with the labels of most of them hidden.

In each fold, a sixth of the training rows is the labelled base and the rest is the pool. A
committee that is trained on the base alone selects as many rows again. A model that is trained on
the base and the batch is then evaluated on the fold's validation rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from typing import NamedTuple

import numpy as np

from scaling.core.types import BoolArray, FloatArray, IndexArray
from scaling.roc import Metric, roc_curve
from scaling.selection.committee import (
    Fold,
    TrainFunction,
    TrainingRequest,
    build_committee,
    list_committee_requests,
)
from scaling.selection.strategies import Strategy, choose_rows, list_candidate_strategies

GROWTH_FACTOR = 6
"""The ratio of a fold's training rows to its base."""

_MEMBER_COUNT = 5


@dataclass(frozen=True, eq=False)
class Replay:
    """A metric's value in each fold. All arrays have shape [fold_count].

    Attributes:
        base: After training on the base alone.
        full: After training on the base and the whole pool.
        doubled: After training on the base and each strategy's batch, random included.
    """

    base: FloatArray
    full: FloatArray
    doubled: dict[Strategy, FloatArray]


class _Partition(NamedTuple):
    """The training rows of one fold. `inner_folds` cross-validate `base_rows`."""

    base_rows: IndexArray
    pool_rows: IndexArray
    inner_folds: list[Fold]


def replay_strategies(
    labels: BoolArray, folds: Sequence[Fold], metric: Metric, train: TrainFunction
) -> Replay | None:
    """Replay random sampling and every candidate strategy for `metric` in each of `folds`.

    Returns None, without training, if a base would have too few rows of a class to cross-validate.
    """
    partitions = [_partition_rows(labels, fold, seed) for seed, fold in enumerate(folds)]
    if any(len(partition.inner_folds) < _MEMBER_COUNT for partition in partitions):
        return None
    member_scores = train(
        [
            request
            for partition in partitions
            for request in list_committee_requests(partition.inner_folds, partition.pool_rows)
        ]
    )
    strategies = [Strategy.RANDOM, *list_candidate_strategies(metric)]
    requests = []
    for seed, scores in enumerate(batched(member_scores, _MEMBER_COUNT, strict=True)):
        base_rows, pool_rows, inner_folds = partitions[seed]
        committee = build_committee(labels, inner_folds, scores)
        training_sets = [base_rows, folds[seed].training_rows]
        for strategy in strategies:
            batch = pool_rows[choose_rows(strategy, committee, metric, len(base_rows), seed)]
            training_sets.append(np.concatenate([base_rows, batch]))
        scored_rows = (folds[seed].validation_rows,)
        requests += [TrainingRequest(seed, rows, scored_rows) for rows in training_sets]
    values = [
        roc_curve(labels[request.scored_rows[0]], scores).metric(metric)
        for request, (scores,) in zip(requests, train(requests), strict=True)
    ]
    base, full, *doubled = np.reshape(values, (len(folds), -1)).T
    return Replay(base, full, dict(zip(strategies, doubled, strict=True)))


def list_training_sizes(folds: Sequence[Fold], metric: Metric) -> list[int]:
    """Return the approximate row count of each model that `replay_strategies` trains."""
    batch_count = 1 + len(list_candidate_strategies(metric))
    multiples = [1] * (_MEMBER_COUNT + 1) + [2] * batch_count + [GROWTH_FACTOR]
    return [
        multiple * len(fold.training_rows) // GROWTH_FACTOR
        for fold in folds
        for multiple in multiples
    ]


def _partition_rows(labels: BoolArray, fold: Fold, seed: int) -> _Partition:
    """Draw a stratified base. It has fewer inner folds than members if a class is too small."""
    shuffled = np.random.default_rng(seed).permutation(fold.training_rows)
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    base_rows = by_class[::GROWTH_FACTOR]
    pool_rows = shuffled[~np.isin(shuffled, base_rows)]
    positive_count = int(labels[base_rows].sum())
    fold_count = min(_MEMBER_COUNT, positive_count, len(base_rows) - positive_count)
    fold_indices = np.arange(len(base_rows)) % _MEMBER_COUNT
    inner_folds = [
        Fold(base_rows[fold_indices != index], base_rows[fold_indices == index])
        for index in range(fold_count)
    ]
    return _Partition(base_rows, pool_rows, inner_folds)
