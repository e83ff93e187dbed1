from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from safetensors.numpy import save_file
from scipy.special import ndtr, softmax

from scaling.core.errors import ModelError, ParameterError
from scaling.training.checkpoint import BertConfig, read_weights
from scaling.training.layers.random_bits import Dropout
from scaling.training.layers.transformer import Bert

WIDTH, HEADS, INNER = 12, 3, 20
CONFIG = BertConfig(30, WIDTH, 2, HEADS, INNER, max_position_embeddings=10)
IDS = np.array([[2, 7, 29, 11, 3, 0], [2, 3, 0, 0, 0, 0], [2, 5, 5, 9, 8, 3]], np.int32)

score = nnx.jit(Bert.__call__)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    shapes = {"embeddings.LayerNorm": (WIDTH,), "pooler.dense": (WIDTH, WIDTH)}
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        for name in ("self.query", "self.key", "self.value", "output.dense"):
            shapes[f"{layer}.attention.{name}"] = (WIDTH, WIDTH)
        shapes[f"{layer}.attention.output.LayerNorm"] = (WIDTH,)
        shapes[f"{layer}.intermediate.dense"] = (INNER, WIDTH)
        shapes[f"{layer}.output.dense"] = (WIDTH, INNER)
        shapes[f"{layer}.output.LayerNorm"] = (WIDTH,)
    random = np.random.default_rng(0)
    stored = {}
    for name, shape in shapes.items():
        stored[f"bert.{name}.weight"] = random.normal("Norm" in name, 0.3, shape)
        stored[f"bert.{name}.bias"] = random.normal(0, 0.3, shape[0])
    for name, rows in {"word": 30, "position": 10, "token_type": 2}.items():
        # Small, so that a wrong epsilon in the layer norm would show.
        stored[f"bert.embeddings.{name}_embeddings.weight"] = random.normal(0, 1e-3, (rows, WIDTH))
    directory = tmp_path_factory.mktemp("checkpoint")
    save_file(stored, directory / "model.safetensors")
    return read_weights(directory)


def build_bert(weights, layers=None, config=CONFIG):
    model = Bert(config, layers, rngs=nnx.Rngs(0))
    model.load_weights(weights)
    model.head.kernel[...] = jnp.ones((WIDTH, 1))
    return model


def compute_reference_logit(weights, ids, layers):
    """Compute the logit of one unpadded text, head by head, in float64."""

    def apply_dense(x, name):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def apply_norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-12)
        return x * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    x = weights["embeddings.word_embeddings.weight"][ids].astype(float)
    x += weights["embeddings.position_embeddings.weight"][: len(ids)]
    x = apply_norm(x + weights["embeddings.token_type_embeddings.weight"][0], "embeddings")
    for layer in (f"encoder.layer.{index}" for index in range(layers)):
        parts = [
            apply_dense(x, f"{layer}.attention.self.{name}") for name in ("query", "key", "value")
        ]
        heads = zip(*(np.hsplit(part, HEADS) for part in parts), strict=True)
        context = np.hstack([softmax(q @ k.T / np.sqrt(WIDTH / HEADS), 1) @ v for q, k, v in heads])
        x = apply_norm(
            x + apply_dense(context, f"{layer}.attention.output.dense"), f"{layer}.attention.output"
        )
        inner = apply_dense(x, f"{layer}.intermediate.dense")
        x = apply_norm(
            x + apply_dense(inner * ndtr(inner), f"{layer}.output.dense"), f"{layer}.output"
        )
    return np.tanh(apply_dense(x[0], "pooler.dense")).sum()


@pytest.mark.parametrize("layers", [1, 2])
def test_logits_match_reference(weights, layers):
    logits = score(build_bert(weights, layers), IDS)
    assert logits.dtype == np.float32
    expected = [compute_reference_logit(weights, row[row != 0], layers) for row in IDS]
    np.testing.assert_allclose(logits, expected, atol=2e-5)


def test_gradients_match_finite_differences(weights):
    random = np.random.default_rng(1)
    direction = {name: w * random.normal(size=w.shape) for name, w in weights.items()}

    def compute_perturbed_sum(step):
        shifted = {name: w + step * direction[name] for name, w in weights.items()}
        return sum(compute_reference_logit(shifted, row[row != 0], 2) for row in IDS)

    gradient = jax.jit(jax.grad(lambda weights: build_bert(weights)(IDS).sum()))(weights)
    directional_derivative = sum(np.vdot(gradient[name], direction[name]) for name in weights)
    assert directional_derivative == pytest.approx(
        (compute_perturbed_sum(1e-6) - compute_perturbed_sum(-1e-6)) / 2e-6, rel=1e-3
    )


def test_dropout_depends_on_key_and_rates(weights):
    keys = jax.vmap(jax.random.key)(jnp.array([0, 0, 1]))
    first, repeated, other = jax.jit(jax.vmap(build_bert(weights, 1), (None, 0)))(IDS, keys)
    np.testing.assert_allclose(first, repeated, atol=1e-5)
    assert np.abs(first - other).min() > 1e-3
    config = replace(CONFIG, hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    plain = score(build_bert(weights, 1, config), IDS, keys[0])
    np.testing.assert_allclose(plain, score(build_bert(weights, 1), IDS), atol=1e-6)


def test_dropout_masks_are_unbiased_and_uncorrelated():
    dropout = Dropout.from_key(jax.random.key(0))
    first, second = (np.asarray(dropout(jnp.ones(200_000), 0.1)) for _ in range(2))
    assert np.mean(first == 0) == pytest.approx(0.1, abs=0.003)
    assert first.mean() == pytest.approx(1, abs=0.003)
    correlations = np.corrcoef([first, second, np.roll(first, 1), np.roll(first, 128)])
    np.testing.assert_allclose(correlations, np.eye(4), atol=0.01)


def test_only_pooler_weights_may_be_missing(weights):
    def remove_weights(part):
        return {name: values for name, values in weights.items() if part not in name}

    assert np.isfinite(score(build_bert(remove_weights("pooler")), IDS)).all()
    with pytest.raises(ModelError, match=r"encoder\.layer\.1\."):
        build_bert(remove_weights("layer.1"))


def test_shape_mismatch_raises(weights):
    with pytest.raises(ParameterError, match=r"layers.*2.*3"):
        build_bert(weights, layers=3)
    with pytest.raises(ModelError, match=r"\(31, 12\)"):
        build_bert(weights, config=replace(CONFIG, vocab_size=31))
