"""A BERT for inference on packed sequences.

Texts are packed end to end into blocks of one size, so the position-wise layers, which are most of
the work, compile once and multiply almost no padding. Attention gathers each text's own tokens,
padded according to its own length, so a text's states do not depend on the other texts.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import batched
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from scaling.training.checkpoint import get_weight, read_config, read_weights
from scaling.training.layers.cpu_kernels import apply_gelu, prevent_cpu_fusion

type _Affine = tuple[jax.Array, jax.Array]
"""A kernel [input_width, output_width] or a layer norm's scale [width], and a bias."""

# The tokens per block and per attention call. A CPU's keep the activations in its cache.
_CPU_TOKEN_COUNTS = (1_024, 128)
_ACCELERATOR_TOKEN_COUNTS = (16_384, 4_096)
_CPU_FEED_FORWARD_TOKENS = 512
_LENGTH_MULTIPLE = 32


class FrozenBert:
    """The encoder of the checkpoint in `directory`."""

    def __init__(self, directory: Path) -> None:
        self._config = config = read_config(directory)
        get_array = partial(get_weight, read_weights(directory))
        width = config.hidden_size

        def get_linear(name: str, input_width: int, output_width: int) -> _Affine:
            kernel = get_array(f"{name}.weight", (output_width, input_width)).T
            return jnp.asarray(kernel), jnp.asarray(get_array(f"{name}.bias", (output_width,)))

        def get_norm(name: str) -> _Affine:
            scale = get_array(f"{name}.LayerNorm.weight", (width,))
            return jnp.asarray(scale), jnp.asarray(get_array(f"{name}.LayerNorm.bias", (width,)))

        def get_table(name: str, row_count: int) -> NDArray[np.float32]:
            return np.asarray(get_array(f"embeddings.{name}_embeddings.weight", (row_count, width)))

        self._word_embeddings = get_table("word", config.vocab_size)
        self._position_embeddings = (
            get_table("position", config.max_position_embeddings)
            + get_table("token_type", config.type_vocab_size)[0]
        )
        self._embedding_norm = get_norm("embeddings")
        self._layers = []
        for index in range(config.num_hidden_layers):
            layer = f"encoder.layer.{index}"
            projections = [
                get_linear(f"{layer}.attention.self.{name}", width, width)
                for name in ("query", "key", "value")
            ]
            feed_forward = {
                "attention_output": get_linear(f"{layer}.attention.output.dense", width, width),
                "attention_norm": get_norm(f"{layer}.attention.output"),
                "intermediate": get_linear(
                    f"{layer}.intermediate.dense", width, config.intermediate_size
                ),
                "output": get_linear(f"{layer}.output.dense", config.intermediate_size, width),
                "output_norm": get_norm(f"{layer}.output"),
            }
            self._layers.append((projections, feed_forward))
        is_cpu = jax.default_backend() == "cpu"
        block_size, self._attention_size = (
            _CPU_TOKEN_COUNTS if is_cpu else _ACCELERATOR_TOKEN_COUNTS
        )
        self._block_size = max(block_size, config.max_position_embeddings)

    def iter_hidden_states(
        self, texts: Sequence[NDArray[np.int32]]
    ) -> Iterator[tuple[int, NDArray[np.float32]]]:
        """Yield the index and the last hidden states of each of `texts`, in any order.

        A text is an array of unpadded token ids. Its states have shape [token_count, hidden_size].
        """
        for indices in _pack_blocks([len(text) for text in texts], self._block_size):
            with jax.default_matmul_precision("highest"):
                states = self._encode_block([texts[index] for index in indices])
            yield from zip(indices, states, strict=True)

    def _encode_block(self, texts: list[NDArray[np.int32]]) -> list[NDArray[np.float32]]:
        lengths = np.array([len(text) for text in texts])
        ends = np.cumsum(lengths)
        embeddings = np.zeros((self._block_size, self._config.hidden_size), np.float32)
        for text, end in zip(texts, ends, strict=True):
            positions = self._position_embeddings[: len(text)]
            embeddings[end - len(text) : end] = self._word_embeddings[text] + positions
        attention_batches = jax.device_put(
            list(self._iter_attention_batches(ends - lengths, lengths))
        )
        epsilon = self._config.layer_norm_eps
        hidden = _apply_layer_norm(self._embedding_norm, embeddings, epsilon)
        context = jnp.zeros_like(hidden)
        for projections, feed_forward in self._layers:
            projected = _apply_projections(projections, hidden)
            for token_indices in attention_batches:
                context = _update_context(
                    context, projected, token_indices, self._config.num_attention_heads
                )
            hidden = _apply_feed_forward(feed_forward, hidden, context, epsilon)
        return np.split(np.asarray(hidden), ends)[:-1]

    def _iter_attention_batches(
        self, starts: NDArray[np.intp], lengths: NDArray[np.intp]
    ) -> Iterator[NDArray[np.int32]]:
        """Yield indices into the block [batch_size, padded_length]. Padding is out of bounds."""
        padded_lengths = -(-lengths // _LENGTH_MULTIPLE) * _LENGTH_MULTIPLE
        for padded_length in sorted(set(padded_lengths.tolist())):
            batch_size = max(1, self._attention_size // padded_length)
            texts = np.flatnonzero(padded_lengths == padded_length)
            for batch in batched(texts, batch_size, strict=False):
                indices = np.full((batch_size, padded_length), self._block_size, np.int32)
                for row, text in enumerate(batch):
                    indices[row, : lengths[text]] = starts[text] + np.arange(lengths[text])
                yield indices


load_frozen_bert = lru_cache(maxsize=1)(FrozenBert)


def _pack_blocks(lengths: Sequence[int], block_size: int) -> list[list[int]]:
    """Partition the indices of `lengths` into blocks of at most `block_size`, by first fit."""
    blocks: list[list[int]] = []
    free_sizes: list[int] = []
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        fitting = (block for block, size in enumerate(free_sizes) if size >= lengths[index])
        block = next(fitting, len(blocks))
        if block == len(blocks):
            blocks.append([])
            free_sizes.append(block_size)
        blocks[block].append(index)
        free_sizes[block] -= lengths[index]
    return blocks


def _apply_linear(parameters: _Affine, inputs: jax.Array) -> jax.Array:
    kernel, bias = parameters
    return inputs @ kernel + bias


@jax.jit
def _apply_layer_norm(parameters: _Affine, inputs: jax.Array, epsilon: float) -> jax.Array:
    scale, bias = parameters
    centered = inputs - inputs.mean(axis=-1, keepdims=True)
    variance = (centered**2).mean(axis=-1, keepdims=True)
    return centered * jax.lax.rsqrt(variance + epsilon) * scale + bias


@jax.jit
def _apply_projections(projections: list[_Affine], hidden: jax.Array) -> list[jax.Array]:
    """Return the queries, keys and values, each with the shape of `hidden`."""
    return [_apply_linear(projection, hidden) for projection in projections]


@partial(jax.jit, donate_argnums=0, static_argnums=3)
def _update_context(
    context: jax.Array, projected: list[jax.Array], token_indices: jax.Array, head_count: int
) -> jax.Array:
    """Write the self-attention of the texts at `token_indices` into their rows of `context`."""
    query, key, value = (
        array.at[token_indices].get(mode="clip").reshape(*token_indices.shape, head_count, -1)
        for array in projected
    )
    is_padding = (token_indices >= len(context))[:, None, None, :]
    query = prevent_cpu_fusion(query.transpose(0, 2, 1, 3) / math.sqrt(query.shape[-1]))
    key = prevent_cpu_fusion(key.transpose(0, 2, 3, 1))
    value = prevent_cpu_fusion(value.transpose(0, 2, 1, 3))
    weights = jax.nn.softmax(query @ key + jnp.where(is_padding, -1e30, 0))
    outputs = prevent_cpu_fusion(prevent_cpu_fusion(weights @ value).transpose(0, 2, 1, 3))
    return context.at[token_indices].set(outputs.reshape(*token_indices.shape, -1), mode="drop")


@jax.jit
def _apply_feed_forward(
    layer: dict[str, _Affine], hidden: jax.Array, context: jax.Array, epsilon: float
) -> jax.Array:
    """Apply the part of a layer after attention to `hidden` and `context` [block_size, width]."""

    def apply_to_slice(arrays: tuple[jax.Array, jax.Array]) -> Any:
        states, attended = arrays
        states += _apply_linear(layer["attention_output"], attended)
        states = _apply_layer_norm(layer["attention_norm"], states, epsilon)
        activations = apply_gelu(_apply_linear(layer["intermediate"], states))
        states += _apply_linear(layer["output"], activations)
        return _apply_layer_norm(layer["output_norm"], states, epsilon)

    slice_size = len(hidden)
    if jax.default_backend() == "cpu":
        slice_size = math.gcd(slice_size, _CPU_FEED_FORWARD_TOKENS)
    shape = (-1, slice_size, hidden.shape[1])
    outputs: jax.Array = jax.lax.map(
        apply_to_slice, (hidden.reshape(shape), context.reshape(shape))
    )
    return outputs.reshape(hidden.shape)
