"""How runs share a device: one at a time, or several at once in the lanes of a `vmap`.

A compact model leaves an accelerator idle, so many runs step together. When one ends, the next
takes its lane. Short runs thus follow each other beside a long one, and few steps are padding.
"""

import heapq
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from scaling.training.train_step import RunData, TrainState

_MAX_PADDING_RATIO = 1.1


class SingleLane:
    """Holds one run's arrays as they are."""

    state: TrainState
    run: RunData

    def assign(self, lane: int, state: TrainState, run: RunData) -> None:
        self.state = state
        self.run = run

    def get_state(self, lane: int) -> TrainState:
        return self.state


class BatchedLanes:
    """Holds the arrays of `lane_count` runs, stacked along a new first axis."""

    state: TrainState
    run: RunData

    def __init__(self, lane_count: int) -> None:
        self._lane_count = lane_count
        self._is_allocated = False

    def assign(self, lane: int, state: TrainState, run: RunData) -> None:
        """Start a run in `lane`. The first run is copied to all lanes, to allocate them."""
        if self._is_allocated:
            self.state, self.run = _set_lane((self.state, self.run), lane, (state, run))
        else:
            self.state, self.run = _repeat((state, run), self._lane_count)
            self._is_allocated = True

    def get_state(self, lane: int) -> TrainState:
        state: TrainState = _get_lane(self.state, lane)
        return state


def choose_lane_count(step_counts: Sequence[int], max_lane_count: int) -> int:
    """Return the most lanes that runs of `step_counts`, in that order, keep nearly always busy."""
    max_padded_steps = _MAX_PADDING_RATIO * sum(step_counts)
    for lane_count in range(min(max_lane_count, len(step_counts)), 1, -1):
        if lane_count * _compute_makespan(step_counts, lane_count) <= max_padded_steps:
            return lane_count
    return 1


def _compute_makespan(step_counts: Sequence[int], lane_count: int) -> int:
    """Return the step at which the last run ends, if each takes the first lane to become free."""
    end_steps = [0] * lane_count
    for step_count in step_counts:
        heapq.heapreplace(end_steps, end_steps[0] + step_count)
    return max(end_steps)


@partial(jax.jit, static_argnums=1)
def _repeat(arrays: Any, lane_count: int) -> Any:
    return jax.tree.map(lambda array: jnp.broadcast_to(array, (lane_count, *array.shape)), arrays)


@jax.jit
def _get_lane(stacks: Any, lane: int) -> Any:
    return jax.tree.map(lambda stack: stack[lane], stacks)


@partial(jax.jit, donate_argnums=0)
def _set_lane(stacks: Any, lane: int, arrays: Any) -> Any:
    return jax.tree.map(lambda stack, array: stack.at[lane].set(array), stacks, arrays)
