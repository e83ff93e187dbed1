"""Matrix products and convolutions with fast gradients on a CPU.

XLA's CPU backend computes weight gradients at about half the speed of a plain product, so here
they are rewritten as plain products. Accelerators, and scoring, use JAX's standard operations.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

_ArrayPair = tuple[jax.Array, jax.Array]
_PIXELS_IN_CACHE = 1_024
_MAX_UNFOLDED_CHANNELS = 7

# Winograd's F(4×4, 3×3), after Lavin and Gray (2016): 36 products where a tile would take 144.
_INPUT_TRANSFORM_1D = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_KERNEL_TRANSFORM_1D = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]
_OUTPUT_TRANSFORM_1D = [
    [1, 1, 1, 1, 1, 0],
    [0, 1, -1, 2, -2, 0],
    [0, 1, 1, 4, 4, 0],
    [0, 1, -1, 8, -8, 1],
]
_INPUT_TRANSFORM = np.kron(_INPUT_TRANSFORM_1D, _INPUT_TRANSFORM_1D).astype(np.float32)
_KERNEL_TRANSFORM = np.kron(_KERNEL_TRANSFORM_1D, _KERNEL_TRANSFORM_1D).astype(np.float32) / 24**2
_OUTPUT_TRANSFORM = np.kron(_OUTPUT_TRANSFORM_1D, _OUTPUT_TRANSFORM_1D).astype(np.float32)


@jax.custom_vjp
def matmul(inputs: jax.Array, kernel: jax.Array) -> jax.Array:
    """Return `inputs @ kernel`, for inputs [..., fan_in] and a kernel [fan_in, fan_out]."""
    return inputs @ kernel


def _matmul_forward(inputs: jax.Array, kernel: jax.Array) -> tuple[jax.Array, _ArrayPair]:
    return inputs @ kernel, (inputs, kernel)


def _matmul_backward(residuals: _ArrayPair, gradient: jax.Array) -> _ArrayPair:
    inputs, kernel = residuals
    flat_inputs = inputs.reshape(-1, len(kernel))
    flat_gradient = gradient.reshape(-1, gradient.shape[-1])
    # The narrower matrix is much cheaper to transpose.
    if flat_inputs.shape[1] > flat_gradient.shape[1]:
        return gradient @ kernel.T, prevent_cpu_fusion(
            prevent_cpu_fusion(flat_gradient.T) @ flat_inputs
        ).T
    return gradient @ kernel.T, prevent_cpu_fusion(flat_inputs.T) @ flat_gradient


matmul.defvjp(_matmul_forward, _matmul_backward)


@jax.custom_vjp
def convolve(images: jax.Array, kernel: jax.Array) -> jax.Array:
    """Convolve images [batch, height, width, fan_in] with a kernel [3, 3, fan_in, fan_out].

    The images are padded with zeros, and so keep their size.
    """
    return _convolve_with_xla(images, kernel)


def _convolve_with_xla(images: jax.Array, kernel: jax.Array) -> jax.Array:
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(images, kernel, (1, 1), "SAME", dimension_numbers=layout)


def _convolve_forward(images: jax.Array, kernel: jax.Array) -> tuple[jax.Array, _ArrayPair]:
    outputs = lax.platform_dependent(
        images, kernel, cpu=_convolve_on_cpu, default=_convolve_with_xla
    )
    return outputs, (images, kernel)


def _convolve_backward(residuals: _ArrayPair, gradient: jax.Array) -> _ArrayPair:
    def compute_default_gradients(
        images: jax.Array, kernel: jax.Array, gradient: jax.Array
    ) -> _ArrayPair:
        image_gradient, kernel_gradient = jax.vjp(_convolve_with_xla, images, kernel)[1](gradient)
        return image_gradient, kernel_gradient

    def compute_cpu_gradients(
        images: jax.Array, kernel: jax.Array, gradient: jax.Array
    ) -> _ArrayPair:
        if _should_use_winograd(kernel):
            kernel_gradient = _compute_kernel_gradient_winograd(images, gradient)
        elif images.shape[-1] <= _MAX_UNFOLDED_CHANNELS:
            kernel_gradient = _compute_kernel_gradient_unfolded(images, gradient)
        else:
            kernel_gradient = _compute_kernel_gradient_shifted(images, gradient)
        mirrored = kernel[::-1, ::-1].swapaxes(2, 3)
        return _convolve_on_cpu(gradient, mirrored), kernel_gradient.reshape(kernel.shape)

    gradients: _ArrayPair = lax.platform_dependent(
        *residuals, gradient, cpu=compute_cpu_gradients, default=compute_default_gradients
    )
    return gradients


convolve.defvjp(_convolve_forward, _convolve_backward)


def _convolve_on_cpu(images: jax.Array, kernel: jax.Array) -> jax.Array:
    return (_convolve_with_winograd if _should_use_winograd(kernel) else _convolve_ungrouped)(
        images, kernel
    )


@jax.custom_batching.custom_vmap
def _convolve_ungrouped(images: jax.Array, kernel: jax.Array) -> jax.Array:
    """Convolve, and under `vmap` loop over the batch: a grouped convolution is slow on a CPU."""
    return _convolve_with_xla(images, kernel)


@_convolve_ungrouped.def_vmap
def _convolve_ungrouped_batched(
    axis_size: int, is_batched: list[bool], *operands: jax.Array
) -> tuple[jax.Array, bool]:
    images, kernels = (
        operand if has_batch_axis else [operand] * axis_size
        for operand, has_batch_axis in zip(operands, is_batched, strict=True)
    )
    return jnp.stack(list(map(_convolve_with_xla, images, kernels, strict=True))), True


def _should_use_winograd(kernel: jax.Array) -> bool:
    """Return whether Winograd's method is faster for `kernel`: from 32 by 64 channels."""
    return kernel.shape[2] * kernel.shape[3] >= 2_048


def _convolve_with_winograd(images: jax.Array, kernel: jax.Array) -> jax.Array:
    batch, height, width, fan_in = images.shape
    kernels = (_KERNEL_TRANSFORM @ kernel.reshape(9, -1)).reshape(36, fan_in, -1)
    tiles = jnp.matmul(
        _OUTPUT_TRANSFORM, (_transform_input_tiles(images) @ kernels).reshape(36, -1)
    )
    rows = -(-height // 4)
    columns = -(-width // 4)
    outputs = tiles.reshape(4, 4, batch, rows, columns, -1).transpose(2, 3, 0, 4, 1, 5)
    return prevent_cpu_fusion(outputs.reshape(batch, 4 * rows, 4 * columns, -1)[:, :height, :width])


def _compute_kernel_gradient_winograd(images: jax.Array, gradient: jax.Array) -> jax.Array:
    gradients = (_OUTPUT_TRANSFORM.T @ _extract_tiles(gradient, border=0)).reshape(
        36, -1, gradient.shape[-1]
    )
    products = prevent_cpu_fusion(_transform_input_tiles(images).swapaxes(1, 2)) @ gradients
    return jnp.matmul(_KERNEL_TRANSFORM.T, products.reshape(36, -1))


def _transform_input_tiles(images: jax.Array) -> jax.Array:
    return jnp.matmul(_INPUT_TRANSFORM, _extract_tiles(images, border=1)).reshape(
        36, -1, images.shape[-1]
    )


def _extract_tiles(images: jax.Array, border: int) -> jax.Array:
    """Return 4×4 tiles with a `border`, as [pixels per tile, tile count × channels]."""
    _, height, width, _ = images.shape
    margins = (border, border + -height % 4), (border, border + -width % 4)
    padded = prevent_cpu_fusion(jnp.pad(images, ((0, 0), *margins, (0, 0))))
    offsets = range(4 + 2 * border)
    strips = prevent_cpu_fusion(jnp.stack([padded[:, :, x : x + width : 4] for x in offsets]))
    tiles = prevent_cpu_fusion(jnp.stack([strips[:, :, y : y + height : 4] for y in offsets]))
    return tiles.reshape(len(offsets) ** 2, -1)


def _compute_kernel_gradient_unfolded(images: jax.Array, gradient: jax.Array) -> jax.Array:
    """Compute the kernel's gradient from nine shifted copies of `images`, for few channels."""
    _, height, width, fan_in = images.shape
    planes = prevent_cpu_fusion(
        jnp.pad(images.transpose(3, 0, 1, 2), ((0, 0), (0, 0), (1, 1), (1, 1)))
    )
    taps = [planes[..., y : y + height, x : x + width] for y in range(3) for x in range(3)]
    return jnp.concatenate(taps).reshape(9 * fan_in, -1) @ gradient.reshape(-1, gradient.shape[-1])


def _compute_kernel_gradient_shifted(images: jax.Array, gradient: jax.Array) -> jax.Array:
    """Compute the kernel's gradient as a sum of matrix products that each fit in the cache.

    Three vertical shifts of the gradient times three horizontal shifts of the images give all nine
    taps, from six copies of the data where unfolding every patch would take nine.
    """
    batch, height, width, fan_in = images.shape
    fan_out = gradient.shape[-1]
    chunk_size = math.gcd(batch, 2 ** (_PIXELS_IN_CACHE // (height * width) // 2).bit_length())

    def add_chunk(total: jax.Array, chunk: _ArrayPair) -> tuple[jax.Array, None]:
        padded_images = jnp.pad(chunk[0], ((0, 0), (0, 0), (1, 1), (0, 0)))
        padded_gradient = jnp.pad(chunk[1], ((0, 0), (1, 1), (0, 0), (0, 0)))
        shifted_images = jnp.concatenate(
            [padded_images[:, :, x : x + width] for x in (0, 1, 2)], -1
        )
        shifted_gradient = jnp.concatenate(
            [padded_gradient[:, y : y + height] for y in (2, 1, 0)], -1
        )
        return total + prevent_cpu_fusion(
            shifted_gradient.reshape(-1, 3 * fan_out).T
        ) @ shifted_images.reshape(-1, 3 * fan_in), None

    chunks = (
        images.reshape(-1, chunk_size, *images.shape[1:]),
        gradient.reshape(-1, chunk_size, *gradient.shape[1:]),
    )
    total, _ = lax.scan(add_chunk, jnp.zeros((3 * fan_out, 3 * fan_in), images.dtype), chunks)
    return total.reshape(3, fan_out, 3, fan_in).transpose(0, 2, 3, 1)


def prevent_cpu_fusion(values: jax.Array) -> jax.Array:
    """Return `values`. On a CPU, stop XLA from fusing a transpose or gather into its consumers."""
    result: jax.Array = lax.platform_dependent(
        values, cpu=lax.optimization_barrier, default=lambda operand: operand
    )
    return result


def apply_gelu(values: jax.Array) -> jax.Array:
    """Apply the exact GELU. `jax.nn.gelu` uses erfc, which is several times slower on a CPU."""
    return 0.5 * values * (1 + lax.erf(values * math.sqrt(0.5)))
