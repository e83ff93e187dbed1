"""A small residual network (He et al., 2016) for colour images of any size from 8 pixels."""

import jax
import jax.numpy as jnp
from flax import nnx

from scaling.training.layers.cpu_kernels import convolve, prevent_cpu_fusion

_STAGE_COUNT = 3


class ResNet(nnx.Module):
    """A classifier of uint8 images [batch, height, width, 3].

    One convolution is followed by three stages of `depth` blocks, with `width` channels and then
    twice and four times as many. Each stage starts by halving the resolution, since a CPU computes
    faster over channels than over pixels. `augment` enables random mirroring and cropping.
    """

    def __init__(self, width: int, depth: int, augment: bool, rngs: nnx.Rngs) -> None:
        self.augment = augment
        self.stem = _NormalizedConvolution(3, width, rngs, downsamples=True)
        blocks = []
        fan_in = width
        for fan_out in (width * 2**stage for stage in range(_STAGE_COUNT) for _ in range(depth)):
            blocks.append(_ResidualBlock(fan_in, fan_out, rngs))
            fan_in = fan_out
        self.blocks = nnx.List(blocks)
        self.head = nnx.Linear(fan_in, 1, rngs=rngs)

    def __call__(self, inputs: jax.Array, key: jax.Array | None = None) -> jax.Array:
        """Return logits [batch]. `key` enables augmentation and the batch's own statistics."""
        is_training = key is not None
        if key is not None and self.augment:
            inputs = flip_and_crop(inputs, key)
        pixels = inputs.astype(self.stem.kernel.dtype) / 64 - 2
        feature_maps = jax.nn.relu(self.stem(pixels, is_training))
        for block in self.blocks:
            feature_maps = block(feature_maps, is_training)
        return self.head(feature_maps.mean((1, 2)))[:, 0]


def flip_and_crop(images: jax.Array, key: jax.Array) -> jax.Array:
    """Mirror half of `images` and shift each by up to 1/8 of its size, with reflect padding."""
    batch, height, width, _ = images.shape
    flip_samples, row_samples, column_samples = jax.random.uniform(key, (3, batch, 1))

    def sample_shifted_indices(size: int, samples: jax.Array) -> jax.Array:
        max_shift = size // 8
        indices = jnp.arange(size) + (samples * (2 * max_shift + 1)).astype(int) - max_shift
        return size - 1 - abs(size - 1 - abs(indices))

    rows = sample_shifted_indices(height, row_samples)
    columns = sample_shifted_indices(width, column_samples)
    columns = jnp.where(flip_samples < 0.5, columns[:, ::-1], columns)
    image_indices = jnp.arange(batch)[:, None, None]
    return jnp.asarray(images)[image_indices, rows[:, :, None], columns[:, None, :]]


class _ResidualBlock(nnx.Module):
    """Two convolutions and a shortcut. A block that adds channels downsamples its input."""

    def __init__(self, fan_in: int, fan_out: int, rngs: nnx.Rngs) -> None:
        self.added_channels = fan_out - fan_in
        self.first = _NormalizedConvolution(fan_in, fan_out, rngs)
        self.second = _NormalizedConvolution(fan_out, fan_out, rngs)

    def __call__(self, feature_maps: jax.Array, is_training: bool) -> jax.Array:
        if self.added_channels:
            feature_maps = _downsample(feature_maps)
        residual = self.second(jax.nn.relu(self.first(feature_maps, is_training)), is_training)
        shortcut = jnp.pad(feature_maps, ((0, 0), (0, 0), (0, 0), (0, self.added_channels)))
        return jax.nn.relu(residual + shortcut)


class _NormalizedConvolution(nnx.Module):
    """A 3×3 convolution, optional max pooling, and batch normalisation."""

    def __init__(
        self, fan_in: int, fan_out: int, rngs: nnx.Rngs, downsamples: bool = False
    ) -> None:
        # On a CPU, XLA takes over a second to compile a sampler with four axes.
        samples = nnx.initializers.lecun_uniform()(rngs.params(), (9 * fan_in, fan_out))
        self.kernel = nnx.Param(samples.reshape(3, 3, fan_in, fan_out))
        self.norm = nnx.BatchNorm(fan_out, momentum=0.9, rngs=rngs)
        self.downsamples = downsamples

    def __call__(self, feature_maps: jax.Array, is_training: bool) -> jax.Array:
        feature_maps = convolve(feature_maps, self.kernel[...])
        feature_maps = _downsample(feature_maps) if self.downsamples else feature_maps
        normalized = self.norm(feature_maps, use_running_average=not is_training)
        return jnp.asarray(normalized, feature_maps.dtype)


def _downsample(feature_maps: jax.Array) -> jax.Array:
    """Max-pool `feature_maps` [batch, height, width, channels], dropping an odd row or column."""
    _, height, width, _ = feature_maps.shape
    pooled: jax.Array = _max_pool(feature_maps[:, : height - height % 2, : width - width % 2])
    return pooled


@jax.custom_vjp
def _max_pool(feature_maps: jax.Array) -> jax.Array:
    """Return the maximum of each 2×2 window. JAX's own gradient of it is slow on a CPU."""
    top_left, top_right, bottom_left, bottom_right = _split_pool_windows(feature_maps)
    return jnp.maximum(jnp.maximum(top_left, top_right), jnp.maximum(bottom_left, bottom_right))


def _max_pool_backward(feature_maps: jax.Array, gradient: jax.Array) -> tuple[jax.Array]:
    def upsample(pooled: jax.Array) -> jax.Array:
        return jnp.repeat(prevent_cpu_fusion(jnp.repeat(pooled, 2, axis=2)), 2, axis=1)

    maxima = _max_pool(feature_maps)
    tie_counts = sum(
        jnp.where(corner == maxima, 1.0, 0.0) for corner in _split_pool_windows(feature_maps)
    )
    return (jnp.where(feature_maps == upsample(maxima), upsample(gradient / tie_counts), 0),)


_max_pool.defvjp(lambda feature_maps: (_max_pool(feature_maps), feature_maps), _max_pool_backward)


def _split_pool_windows(feature_maps: jax.Array) -> list[jax.Array]:
    """Return four arrays, one for each position in the 2×2 windows."""
    return [feature_maps[:, y::2, x::2] for y in (0, 1) for x in (0, 1)]
