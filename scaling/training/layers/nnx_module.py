"""Flax NNX modules as the pure functions that the training step calls."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from flax import nnx

from scaling.training.compilation import SharedProgram


class NnxModule:
    """Implements `models.base.Module` for an NNX module that maps `(inputs, key)` to logits.

    Args:
        build: `build(rngs, pretrained)` creates the module.
        training_dtype: If given, parameters are cast to it in training. They are stored, updated
            and scored in float32.
    """

    def __init__(self, build: Callable[[nnx.Rngs, Any], Any], training_dtype: Any = None) -> None:
        self._build = build
        self._training_dtype = training_dtype
        self._init = SharedProgram(self._build_variables)
        # Set when `_build_variables` is traced.
        self._graph: nnx.GraphDef[Any]
        self._parameter_count: int

    def init(self, seed: int, padding_count: int, pretrained: Any) -> tuple[Any, Any]:
        parameters, statistics = self._init(np.uint32(seed), pretrained)
        return parameters, statistics

    def apply(
        self, parameters: Any, statistics: Any, inputs: jax.Array, seed: jax.Array | None
    ) -> tuple[jax.Array, Any]:
        key = None if seed is None else jax.random.key(seed)
        if seed is not None and self._training_dtype is not None:
            parameters = jax.tree.map(lambda array: array.astype(self._training_dtype), parameters)
        module = nnx.merge(self._graph, parameters, statistics, copy=True)
        logits = module(inputs, key)
        return logits.astype(np.float32), nnx.state(module, nnx.Not(nnx.Param))

    def count_parameters(self, padding_count: int) -> int:
        return self._parameter_count

    def _build_variables(self, seed: jax.Array, pretrained: Any) -> tuple[Any, Any]:
        module = self._build(nnx.Rngs(jax.random.key(seed)), pretrained)
        self._graph = nnx.graphdef(module)
        parameters, statistics = nnx.state(module, nnx.Param, ...)
        self._parameter_count = sum(array.size for array in jax.tree.leaves(parameters))
        return parameters, statistics
