import numpy as np

from scaling.roc import Metric
from scaling.selection.committee import Fold
from scaling.selection.replay import list_training_sizes, replay_strategies
from scaling.selection.strategies import Strategy

METRIC = Metric.parse("balanced_accuracy")
INPUTS = np.random.default_rng(0).normal(size=1_500)
ROWS = np.arange(1_500)
FOLDS = [Fold(ROWS[index != ROWS % 5], ROWS[index == ROWS % 5]) for index in range(5)]


def record_replay(labels):
    """Replay with a model that ignores its labels, and return the replay and its requests."""
    recorded = []

    def train(requests):
        recorded.extend(requests)
        return [tuple(INPUTS[rows] for rows in request.scored_rows) for request in requests]

    return replay_strategies(labels, FOLDS, METRIC, train), recorded


def test_no_model_trains_on_a_row_that_it_scores():
    replay, requests = record_replay(INPUTS + np.sin(ROWS) > 1)
    assert set(replay.doubled) == set(Strategy)
    assert len(requests) == len(list_training_sizes(FOLDS, METRIC))
    for request in requests:
        assert len(set(request.training_rows)) == len(request.training_rows)
        assert set(request.training_rows).isdisjoint(np.concatenate(request.scored_rows))
    assert {len(request.training_rows) for request in requests} == {160, 200, 400, 1_200}
    np.testing.assert_array_equal(replay.base, replay.full)


def test_replay_with_too_few_positives_trains_nothing():
    assert record_replay(ROWS < 20) == (None, [])
