import jax
import numpy as np
import optax
import pytest
from flax import nnx

from scaling.training.layers.residual import ResNet, _downsample, flip_and_crop


@pytest.mark.parametrize(("depth", "size"), [(1, (8, 8)), (2, (9, 23))])
def test_any_image_size_gives_one_logit(depth, size):
    images = np.zeros((5, *size, 3), np.uint8)
    logits = jax.eval_shape(lambda: ResNet(4, depth, True, nnx.Rngs(0))(images, jax.random.key(0)))
    assert (logits.shape, logits.dtype) == ((5,), np.float32)
    model = nnx.eval_shape(lambda: ResNet(4, depth, True, nnx.Rngs(0)))
    assert sum(leaf.ndim == 4 for leaf in jax.tree.leaves(model)) == 1 + 6 * depth


def test_augmentation_samples_every_flip_and_crop():
    image = np.arange(8 * 16, dtype=np.uint8).reshape(8, 16, 1)
    padded = np.pad(image, ((1, 1), (2, 2), (0, 0)), "reflect")
    crops = [padded[y : y + 8, x : x + 16] for y in range(3) for x in range(5)]
    expected = {crop[:, ::step].tobytes() for crop in crops for step in (1, -1)}
    augmented = jax.jit(flip_and_crop)(np.stack([image] * 500), jax.random.key(0))
    assert {crop.tobytes() for crop in np.asarray(augmented)} == expected


def test_downsampling_matches_max_pooling_with_ties():
    random = np.random.default_rng(0)
    feature_maps = random.integers(0, 3, (2, 5, 6, 3)).astype(np.float32)
    output_gradient = random.normal(size=(2, 2, 3, 3)).astype(np.float32)

    def compute_max_pool(feature_maps):
        return feature_maps[:, :4].reshape(2, 2, 2, 3, 2, 3).max((2, 4))

    @jax.jit(static_argnums=0)
    def compute_value_and_gradient(function):
        value, pull_back = jax.vjp(function, feature_maps)
        return value, pull_back(output_gradient)[0]

    for actual, expected in zip(
        compute_value_and_gradient(_downsample),
        compute_value_and_gradient(compute_max_pool),
        strict=True,
    ):
        np.testing.assert_allclose(actual, expected, rtol=1e-6)


def test_resnet_learns_stripes_and_scores_images_independently():
    labels = np.arange(64) % 2
    stripes = np.indices((8, 8))[labels, :, :, None] % 2
    images = (100 * stripes + np.random.default_rng(0).integers(0, 150, (64, 8, 8, 3))).astype("u1")
    model = nnx.jit(lambda: ResNet(4, 1, True, nnx.Rngs(0)))()
    optimizer = nnx.Optimizer(model, optax.sgd(0.1), wrt=nnx.Param)

    @nnx.jit
    def train_step(model, optimizer, seed):
        def compute_loss(model):
            logits = model(images[:32], jax.random.key(seed))
            return optax.sigmoid_binary_cross_entropy(logits, labels[:32]).mean()

        optimizer.update(model, nnx.grad(compute_loss)(model))

    for seed in range(80):
        train_step(model, optimizer, seed)
    score = nnx.jit(ResNet.__call__)
    logits = score(model, images[32:])
    assert np.mean((logits > 0) == labels[32:]) > 0.9
    repeated_logits = score(model, np.stack([images[32]] * 32))
    np.testing.assert_allclose(repeated_logits, logits[0], rtol=1e-4)
