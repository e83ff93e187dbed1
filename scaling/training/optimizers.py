"""The optimisers of the networks. Each implements `models.base.Optimizer`."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
lazy import optax

_FIRST_MOMENT_DECAY = 0.9
_SECOND_MOMENT_DECAY = 0.99

# `weight_decay` is ProximalAdam's penalty for this training set size and batch size.
_REFERENCE_ROW_COUNT = 4_000
_REFERENCE_BATCH_SIZE = 128
_PENALTY_EXPONENT = 0.7
# Multiples of that penalty.
_GROUP_LASSO_FACTOR = 0.08
_LINEAR_LASSO_FACTOR = 0.45
_UPPER_LAYER_DECAY_FACTOR = 0.3
# Below these sizes a lasso stops growing, or it would prune every input and all scores would tie.
_GROUP_LASSO_MIN_ROW_COUNT = 125
_LINEAR_LASSO_MIN_ROW_COUNT = 1_000


class AdamW:
    """Adam with decoupled `weight_decay`, on matrices only unless `decays_all_parameters`."""

    def __init__(self, weight_decay: float, decays_all_parameters: bool) -> None:
        mask = None if decays_all_parameters else _mask_matrices
        self._transformation = optax.chain(
            optax.scale_by_adam(b1=_FIRST_MOMENT_DECAY, b2=_SECOND_MOMENT_DECAY),
            optax.add_decayed_weights(weight_decay, mask=mask),
        )

    def init(self, parameters: Any) -> Any:
        return self._transformation.init(parameters)

    def update(
        self,
        parameters: Any,
        gradients: Any,
        state: Any,
        step: Any,
        learning_rate: Any,
        row_count: Any,
    ) -> tuple[Any, Any]:
        directions, state = self._transformation.update(gradients, state, parameters)
        updated = jax.tree.map(
            lambda parameter, direction: parameter - learning_rate * direction,
            parameters,
            directions,
        )
        return updated, state


class _Moments(NamedTuple):
    """Exponential moving averages of the gradients and of their squares."""

    first: Any
    second: Any


class ProximalAdam:
    """Adam with proximal steps, for the parameters of `layers.dense.SparseDense`.

    Each step applies weight decay, a group lasso to each input's first-layer weights, and a lasso
    to the linear path. Adam divides a gradient by its noise in one batch, so a penalty of
    c·√(batch_size / row_count) keeps the weights whose full gradient is c standard errors from
    zero, whatever the label noise or class ratio. The penalties decrease as row_count^-0.7, which
    was more accurate on real tables than the square root.
    """

    def __init__(self, weight_decay: float, batch_size: int) -> None:
        batch_ratio = batch_size / _REFERENCE_BATCH_SIZE
        self._weight_decay = weight_decay * math.sqrt(batch_ratio)

    def init(self, parameters: Any) -> _Moments:
        zeros = jax.tree.map(jnp.zeros_like, parameters)
        return _Moments(zeros, jax.tree.map_with_path(_square_gradient, zeros))

    def update(
        self,
        parameters: Any,
        gradients: Any,
        state: _Moments,
        step: Any,
        learning_rate: Any,
        row_count: Any,
    ) -> tuple[Any, _Moments]:
        squared_gradients = jax.tree.map_with_path(_square_gradient, gradients)
        moments = _Moments(
            _update_moving_average(state.first, gradients, _FIRST_MOMENT_DECAY),
            _update_moving_average(state.second, squared_gradients, _SECOND_MOMENT_DECAY),
        )
        # A long run at the full learning rate leaves dead ReLUs, especially if one class is rare.
        learning_rate *= jnp.sqrt(jnp.minimum(_REFERENCE_ROW_COUNT / row_count, 1))
        bias_corrected_rate = (
            learning_rate
            * jnp.sqrt(1 - _SECOND_MOMENT_DECAY ** (step + 1))
            / (1 - _FIRST_MOMENT_DECAY ** (step + 1))
        )

        def compute_penalty(min_row_count: int) -> Any:
            size_ratio = _REFERENCE_ROW_COUNT / jnp.maximum(row_count, min_row_count)
            return learning_rate * self._weight_decay * size_ratio**_PENALTY_EXPONENT

        decay = compute_penalty(1)
        group_lasso = _GROUP_LASSO_FACTOR * compute_penalty(_GROUP_LASSO_MIN_ROW_COUNT)
        linear_lasso = _LINEAR_LASSO_FACTOR * compute_penalty(_LINEAR_LASSO_MIN_ROW_COUNT)

        def update_parameter(
            path: Any, weights: jax.Array, first_moment: jax.Array, second_moment: jax.Array
        ) -> Any:
            name = path[0].key
            if name == "input_kernel":
                # One scale for the layer, or a rare category would move as fast as a frequent one.
                second_moment = (second_moment**2).sum() / (second_moment.sum() + 1e-30)
            weights -= bias_corrected_rate * first_moment * jax.lax.rsqrt(second_moment + 1e-16)
            if name == "biases":
                return weights
            if name in ("hidden_kernels", "output_weights"):
                return weights * jnp.exp(-_UPPER_LAYER_DECAY_FACTOR * decay)
            weights *= jnp.exp(-decay)
            if name == "linear_weights":
                return weights - weights.clip(-linear_lasso, linear_lasso)
            inverse_norms = jax.lax.rsqrt((weights**2).mean(axis=1, keepdims=True) + 1e-12)
            return weights * jnp.maximum(1 - group_lasso * inverse_norms, 0)

        return jax.tree.map_with_path(update_parameter, parameters, *moments), moments


def _mask_matrices(parameters: Any) -> Any:
    return jax.tree.map(lambda parameter: parameter.ndim > 1, parameters)


def _square_gradient(path: Any, gradient: jax.Array) -> jax.Array:
    """Return `gradient` squared, averaged over each input's row for the input kernel."""
    return (gradient**2).mean(axis=1) if path[0].key == "input_kernel" else gradient**2


def _update_moving_average(average: Any, values: Any, decay: float) -> Any:
    return jax.tree.map(lambda old, new: decay * old + (1 - decay) * new, average, values)
