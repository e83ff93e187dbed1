"""One run's initialisation, training and scoring as pure functions, for every kind of device.

No shape depends on the size of the training set, so a grid compiles once for each input width.
"""

from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from scaling.training import embedding
from scaling.training.batches import Batches, Cursor, TrainingRows, draw_batches
from scaling.training.layers.random_bits import hash_counter
from scaling.training.models.base import Module, Network, Optimizer, TrainingSettings
from scaling.training.optimizers import AdamW
from scaling.training.preprocessing.input_map import InputMap
from scaling.training.preprocessing.ngrams import TokenBags

WARMUP_SHARE = 0.05
"""The share of a run's steps over which the learning rate rises."""

_MAX_STEPS_PER_CALL = 128
_MAX_ROWS_PER_CALL = 1 << 20
# The counters from which a run's independent random streams are derived.
_SHUFFLE_STREAM = 1
_MODULE_STREAM = 2


class DeviceData(NamedTuple):
    """The arrays that all runs share."""

    examples: Any
    """`SourceColumns` if the network has a preprocessor, else pixels or token ids."""
    bags: TokenBags | None
    pretrained: Any


class RunData(NamedTuple):
    """The arrays that are constant during one run."""

    seed: Any
    step_count: Any
    training_rows: TrainingRows
    input_map: InputMap | None


class TrainState(NamedTuple):
    """The arrays that training updates."""

    step: Any
    cursor: Cursor
    parameters: Any
    statistics: Any
    """The module's other variables, such as those of batch normalisation."""
    optimizer_state: Any
    embedding_table: Any


class TrainStep:
    """The traceable functions that train and score `module`, which `network` built."""

    def __init__(self, network: Network, module: Module, settings: TrainingSettings) -> None:
        self._network = network
        self._module = module
        self._settings = settings
        self._optimizer: Optimizer
        if network.build_optimizer:
            self._optimizer = network.build_optimizer(settings.weight_decay, settings.batch_size)
        else:
            self._optimizer = AdamW(settings.weight_decay, network.decays_all_parameters)
        self.steps_per_call = min(_MAX_STEPS_PER_CALL, _MAX_ROWS_PER_CALL // settings.batch_size)
        if not network.is_light and jax.default_backend() == "cpu":
            # On a CPU, a convolution inside a compiled loop is many times slower than outside one.
            self.steps_per_call = 1

    def init(self, data: DeviceData, seed: Any, parameters: Any, statistics: Any) -> TrainState:
        """Return the state before the first step, given the module's initial variables."""
        table = None
        if data.bags is not None:
            table = embedding.init_table(self._network.embedding_width, seed)
        cursor = Cursor(np.uint32(0), np.uint32(0))
        optimizer_state = self._optimizer.init(parameters)
        return TrainState(np.int32(0), cursor, parameters, statistics, optimizer_state, table)

    def take_steps(
        self, data: DeviceData, state: TrainState, run: RunData, step_count: Any
    ) -> TrainState:
        """Return `state` after `step_count` steps, a uint32 of at most `steps_per_call`."""
        batch_size = self._settings.batch_size
        shuffle_seed = hash_counter(run.seed, _SHUFFLE_STREAM)
        shape = (self.steps_per_call, batch_size)
        batches = draw_batches(run.training_rows, shuffle_seed, state.cursor, shape)

        def take_step(index: Any, state: TrainState) -> TrainState:
            return self._take_step(data, state, run, jax.tree.map(itemgetter(index), batches))

        if self.steps_per_call == 1:
            state = take_step(0, state)
        else:
            state = jax.lax.fori_loop(np.uint32(0), step_count, take_step, state)
        cursor = state.cursor.advance(step_count * batch_size, run.training_rows.count)
        return state._replace(cursor=cursor)

    def score(
        self,
        data: DeviceData,
        state: TrainState,
        input_map: InputMap | None,
        rows: jax.Array,
        pooled: jax.Array | None,
    ) -> jax.Array:
        """Return the float32 logits of `rows`. `pooled` has their embeddings, if precomputed."""
        # An accelerator's default precision would round nearly equal scores to ties.
        with jax.default_matmul_precision("highest"):
            if pooled is None:
                pooled = _pool_embeddings(data, state, rows)
            inputs = _gather_inputs(data, input_map, rows, None)
            return self._compute_logits(state.parameters, state.statistics, inputs, pooled, None)[0]

    def _take_step(
        self, data: DeviceData, state: TrainState, run: RunData, batch: Batches
    ) -> TrainState:
        inputs = _gather_inputs(data, run.input_map, batch.rows, batch.training_indices)
        seed = hash_counter(hash_counter(run.seed, _MODULE_STREAM), state.step)

        def compute_logits(parameters: Any, pooled: jax.Array | None) -> tuple[jax.Array, Any]:
            return self._compute_logits(parameters, state.statistics, inputs, pooled, seed)

        pooled = _pool_embeddings(data, state, batch.rows)
        logits, backpropagate, statistics = jax.vjp(
            compute_logits, state.parameters, pooled, has_aux=True
        )
        # The derivative of the mean weighted cross-entropy with respect to the logits.
        residuals = batch.weights * (jax.nn.sigmoid(logits) - batch.labels) / len(logits)
        gradients, pooled_gradient = backpropagate(residuals)

        progress = (state.step + 0.5) / run.step_count
        schedule = jnp.minimum(progress / WARMUP_SHARE, (1 - progress) / (1 - WARMUP_SHARE))
        parameters, optimizer_state = self._optimizer.update(
            state.parameters,
            gradients,
            state.optimizer_state,
            state.step,
            schedule * self._settings.learning_rate,
            run.training_rows.count,
        )
        table = state.embedding_table
        if data.bags is not None:
            table = embedding.apply_adagrad_update(
                table,
                data.bags,
                batch.rows,
                pooled_gradient * len(logits),
                schedule * self._settings.token_learning_rate,
                self._settings.weight_decay if self._network.decays_all_parameters else 0,
            )
        return TrainState(
            state.step + 1, state.cursor, parameters, statistics, optimizer_state, table
        )

    def _compute_logits(
        self,
        parameters: Any,
        statistics: Any,
        inputs: jax.Array,
        pooled: jax.Array | None,
        seed: jax.Array | None,
    ) -> tuple[jax.Array, Any]:
        """Apply the module. The first column of `pooled` is added to the logit directly."""
        if pooled is None:
            return self._module.apply(parameters, statistics, inputs, seed)
        inputs = jnp.concatenate([inputs, pooled[:, 1:]], axis=1)
        logits, statistics = self._module.apply(parameters, statistics, inputs, seed)
        return logits + pooled[:, 0], statistics


def _gather_inputs(
    data: DeviceData, input_map: InputMap | None, rows: jax.Array, training_indices: Any
) -> Any:
    def take_rows(array: jax.Array) -> jax.Array:
        return array.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)

    examples = jax.tree.map(take_rows, data.examples)
    if input_map is None:
        return examples
    return input_map.compute_inputs(examples, training_indices)


def _pool_embeddings(data: DeviceData, state: TrainState, rows: jax.Array) -> jax.Array | None:
    if data.bags is None:
        return None
    return embedding.pool_embeddings(state.embedding_table, data.bags, rows)
