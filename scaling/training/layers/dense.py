"""The linear model, the MLP and the tabular network, as functions of plain arrays.

They are initialised in NumPy and do not use Flax, which is slow to import and to trace.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from scaling.training.layers.random_bits import Dropout

_DROPOUT_RATE = 0.15
_OUTPUT_INITIAL_SCALE = 0.05


@dataclass(frozen=True)
class Dense:
    """A ReLU network with one output. With no `hidden_widths` it is logistic regression."""

    input_width: int
    hidden_widths: Sequence[int]

    def init(self, seed: int, padding_count: int, pretrained: None) -> tuple[Any, None]:
        widths = [self.input_width, *self.hidden_widths]
        parameters = {
            "kernels": _sample_kernels(np.random.default_rng(seed), widths, padding_count),
            "biases": [np.zeros(width, np.float32) for width in (*self.hidden_widths, 1)],
            "output_weights": np.zeros(widths[-1], np.float32),
        }
        return parameters, None

    def apply(
        self, parameters: Any, statistics: None, inputs: jax.Array, seed: jax.Array | None
    ) -> tuple[jax.Array, None]:
        *hidden_biases, output_bias = parameters["biases"]
        activations = inputs
        for kernel, bias in zip(parameters["kernels"], hidden_biases, strict=True):
            activations = jax.nn.relu(activations @ kernel + bias)
        return activations @ parameters["output_weights"] + output_bias, None

    def count_parameters(self, padding_count: int) -> int:
        return _count_dense_parameters([self.input_width - padding_count, *self.hidden_widths, 1])


@dataclass(frozen=True)
class SparseDense:
    """The sum of a linear function and a ReLU network with dropout.

    `optimizers.ProximalAdam` selects each parameter's penalty by its key.
    """

    input_width: int
    hidden_widths: Sequence[int]

    def init(self, seed: int, padding_count: int, pretrained: None) -> tuple[Any, None]:
        generator = np.random.default_rng(seed)
        widths = [self.input_width, *self.hidden_widths]
        input_kernel, *hidden_kernels = _sample_kernels(generator, widths, padding_count)
        parameters = {
            "input_kernel": input_kernel,
            "hidden_kernels": hidden_kernels,
            "output_weights": _sample_uniform(generator, [widths[-1]], _OUTPUT_INITIAL_SCALE),
            "linear_weights": np.zeros(self.input_width, np.float32),
            "biases": [np.zeros(width, np.float32) for width in (*self.hidden_widths, 1)],
        }
        return parameters, None

    def apply(
        self, parameters: Any, statistics: None, inputs: jax.Array, seed: jax.Array | None
    ) -> tuple[jax.Array, None]:
        dropout = Dropout(seed)
        *hidden_biases, output_bias = parameters["biases"]
        kernels = [parameters["input_kernel"], *parameters["hidden_kernels"]]
        activations = inputs
        for kernel, bias in zip(kernels, hidden_biases, strict=True):
            activations = dropout(jax.nn.relu(activations @ kernel + bias), _DROPOUT_RATE)
        network_logits = jnp.matmul(activations, parameters["output_weights"])
        return network_logits + inputs @ parameters["linear_weights"] + output_bias, None

    def count_parameters(self, padding_count: int) -> int:
        used_width = self.input_width - padding_count
        return used_width + _count_dense_parameters([used_width, *self.hidden_widths, 1])


def _sample_kernels(
    generator: np.random.Generator, widths: Sequence[int], padding_count: int
) -> list[NDArray[np.float32]]:
    """Sample a kernel for each pair of `widths`, with variance 1 / fan-in, not counting padding."""
    fan_ins = [max(widths[0] - padding_count, 1), *widths[1:]]
    return [
        _sample_uniform(generator, shape, fan_in**-0.5)
        for shape, fan_in in zip(pairwise(widths), fan_ins, strict=False)
    ]


def _sample_uniform(
    generator: np.random.Generator, shape: Sequence[int], standard_deviation: float
) -> NDArray[np.float32]:
    bound = 3**0.5 * standard_deviation
    return generator.uniform(-bound, bound, shape).astype(np.float32)


def _count_dense_parameters(widths: Sequence[int]) -> int:
    return sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(widths))
