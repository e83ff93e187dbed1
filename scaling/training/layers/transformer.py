"""BERT (Devlin et al., 2019) with a classification head on its first token, [CLS]."""

import math
from collections.abc import Mapping

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import ArrayLike

from scaling.core.errors import ParameterError
from scaling.training.checkpoint import PADDING_ID, BertConfig, get_weight
from scaling.training.layers.cpu_kernels import apply_gelu, matmul
from scaling.training.layers.random_bits import Dropout

_INITIALIZER = nnx.initializers.normal(0.02)
_CHECKPOINT_NAME_BY_ATTRIBUTE = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "attention_output": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "intermediate": "intermediate.dense",
    "output": "output.dense",
    "output_norm": "output.LayerNorm",
}


class Bert(nnx.Module):
    """The equivalent of `transformers.BertForSequenceClassification` with one label.

    It has the first `layer_count` layers of the architecture in `config`, or all for None.
    """

    def __init__(self, config: BertConfig, layer_count: int | None, rngs: nnx.Rngs) -> None:
        if layer_count is None:
            layer_count = config.num_hidden_layers
        if not 1 <= layer_count <= config.num_hidden_layers:
            raise ParameterError(
                f"`layers` must be 1 to {config.num_hidden_layers} for this checkpoint, "
                f"got {layer_count}."
            )
        width = config.hidden_size
        self.config = config
        self.word_embeddings = nnx.Param(_INITIALIZER(rngs.params(), (config.vocab_size, width)))
        self.position_embeddings = nnx.Param(jnp.zeros((config.max_position_embeddings, width)))
        self.segment_embeddings = nnx.Param(jnp.zeros((config.type_vocab_size, width)))
        self.embedding_norm = _build_layer_norm(config, rngs)
        self.layers = nnx.List([_EncoderLayer(config, rngs) for _ in range(layer_count)])
        self.pooler = nnx.Linear(width, width, kernel_init=_INITIALIZER, rngs=rngs)
        self.head = nnx.Linear(width, 1, kernel_init=_INITIALIZER, rngs=rngs)

    def load_weights(self, weights: Mapping[str, ArrayLike]) -> None:
        """Set all parameters but the head's to `weights`, from `checkpoint.read_weights`.

        Under `jax.jit`, pass `weights` as an argument, so that they are not compiled as constants.

        Raises:
            ModelError: A weight is missing or has the wrong shape.
        """
        _load_parameter(self.word_embeddings, weights, "embeddings.word_embeddings.weight")
        _load_parameter(self.position_embeddings, weights, "embeddings.position_embeddings.weight")
        _load_parameter(self.segment_embeddings, weights, "embeddings.token_type_embeddings.weight")
        modules: dict[str, nnx.Linear | nnx.LayerNorm] = {
            "embeddings.LayerNorm": self.embedding_norm
        }
        for index, layer in enumerate(self.layers):
            for attribute, name in _CHECKPOINT_NAME_BY_ATTRIBUTE.items():
                modules[f"encoder.layer.{index}.{name}"] = getattr(layer, attribute)
        if "pooler.dense.weight" in weights:  # Masked language models are saved without a pooler.
            modules["pooler.dense"] = self.pooler
        for name, module in modules.items():
            if isinstance(module, nnx.Linear):
                _load_parameter(module.kernel, weights, f"{name}.weight", transpose=True)
            else:
                _load_parameter(module.scale, weights, f"{name}.weight")
            _load_parameter(module.bias, weights, f"{name}.bias")

    def __call__(self, token_ids: jax.Array, key: jax.Array | None = None) -> jax.Array:
        """Map `token_ids` [batch_size, length] to logits [batch_size]. `key` enables dropout."""
        pooled = jnp.tanh(self.pooler(self.encode_first_token(token_ids, key)))
        dropout = Dropout.from_key(None if key is None else jax.random.fold_in(key, 1))
        return self.head(dropout(pooled, self.config.hidden_dropout_prob))[:, 0]

    def encode_first_token(self, token_ids: jax.Array, key: jax.Array | None = None) -> jax.Array:
        """Return the first token's last hidden state, with shape [batch_size, hidden_size]."""
        dropout = Dropout.from_key(key)
        mask = token_ids != PADDING_ID
        positions = self.position_embeddings[: token_ids.shape[1]] + self.segment_embeddings[0]
        hidden = self.embedding_norm(self.word_embeddings[token_ids] + positions)
        hidden = dropout(hidden, self.config.hidden_dropout_prob)
        *earlier_layers, last_layer = self.layers
        for layer in earlier_layers:
            hidden = layer(hidden, mask, dropout)
        context = last_layer.compute_first_token_attention(hidden, mask, dropout)
        return last_layer.apply_feed_forward(hidden[:, 0], context, dropout)


class _Linear(nnx.Linear):
    """`nnx.Linear` with the faster CPU gradient of `matmul`."""

    def __call__(self, inputs: jax.Array, out_sharding: object = None) -> jax.Array:
        outputs: jax.Array = matmul(inputs, self.kernel[...])
        return outputs if self.bias is None else outputs + self.bias[...]


class _EncoderLayer(nnx.Module):
    """One transformer layer.

    In its methods, `hidden` has shape [batch_size, length, hidden_size], and `mask` has shape
    [batch_size, length] and is False for padding.
    """

    def __init__(self, config: BertConfig, rngs: nnx.Rngs) -> None:
        width = config.hidden_size
        self.config = config
        self.query = _Linear(width, width, rngs=rngs)
        self.key = _Linear(width, width, use_bias=False, rngs=rngs)  # Softmax cancels its bias.
        self.value = _Linear(width, width, rngs=rngs)
        self.attention_output = _Linear(width, width, rngs=rngs)
        self.attention_norm = _build_layer_norm(config, rngs)
        self.intermediate = _Linear(width, config.intermediate_size, rngs=rngs)
        self.output = _Linear(config.intermediate_size, width, rngs=rngs)
        self.output_norm = _build_layer_norm(config, rngs)

    def __call__(self, hidden: jax.Array, mask: jax.Array, dropout: Dropout) -> jax.Array:
        """Return the next hidden states of all tokens."""
        context = self.compute_attention(hidden, mask, dropout)
        return self.apply_feed_forward(hidden, context, dropout)

    def compute_attention(self, hidden: jax.Array, mask: jax.Array, dropout: Dropout) -> jax.Array:
        """Return every token's context vector, with the shape of `hidden`."""
        query = self._split_heads(self.query(hidden))
        key = self._split_heads(self.key(hidden))
        value = self._split_heads(self.value(hidden))
        scores = jnp.einsum("bqhd,bkhd->bhqk", query, key)
        weights = self._normalize_scores(scores, mask[:, None, None], dropout)
        return jnp.einsum("bhqk,bkhd->bqhd", weights, value).reshape(hidden.shape)

    def compute_first_token_attention(
        self, hidden: jax.Array, mask: jax.Array, dropout: Dropout
    ) -> jax.Array:
        """Return the first token's context vector, with shape [batch_size, hidden_size].

        With a single query, the products are reassociated so that no key or value is computed.
        """
        query = self._split_heads(self.query(hidden[:, 0]))
        projected_query = jnp.einsum("bhd,whd->bhw", query, self._split_heads(self.key.kernel[...]))
        scores = jnp.einsum("bhw,bkw->bhk", projected_query, hidden)
        weights = self._normalize_scores(scores, mask[:, None], dropout)
        mixture = jnp.einsum("bhk,bkw->bhw", weights, hidden)
        context = jnp.einsum("bhw,whd->bhd", mixture, self._split_heads(self.value.kernel[...]))
        context += weights.sum(-1, keepdims=True) * self._split_heads(jnp.asarray(self.value.bias))
        return context.reshape(len(hidden), -1)

    def apply_feed_forward(
        self, hidden: jax.Array, context: jax.Array, dropout: Dropout
    ) -> jax.Array:
        """Apply the position-wise part of the layer to `hidden` and `context`, of equal shape."""
        rate = self.config.hidden_dropout_prob
        hidden = self.attention_norm(hidden + dropout(self.attention_output(context), rate))
        activations = apply_gelu(self.intermediate(hidden))
        return jnp.asarray(self.output_norm(hidden + dropout(self.output(activations), rate)))

    def _split_heads(self, values: jax.Array) -> jax.Array:
        return values.reshape(*values.shape[:-1], self.config.num_attention_heads, -1)

    def _normalize_scores(self, scores: jax.Array, mask: jax.Array, dropout: Dropout) -> jax.Array:
        scale = math.sqrt(self.config.num_attention_heads / self.config.hidden_size)
        weights = jax.nn.softmax(scores * scale + jnp.where(mask, 0, -1e30))
        return dropout(weights, self.config.attention_probs_dropout_prob)


def _load_parameter(
    parameter: nnx.Param[jax.Array] | None,
    weights: Mapping[str, ArrayLike],
    name: str,
    transpose: bool = False,
) -> None:
    """Set `parameter`, unless it is None, to `weights[name]` or to its transpose."""
    if parameter is None:
        return
    shape = parameter.shape[::-1] if transpose else parameter.shape
    values = jnp.array(get_weight(weights, name, shape))
    parameter.set_value(values.T if transpose else values)


def _build_layer_norm(config: BertConfig, rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(config.hidden_size, epsilon=config.layer_norm_eps, rngs=rngs)
