import jax
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from scaling.training.layers.cpu_kernels import convolve, matmul


def sample_normal(*shapes):
    generator = np.random.default_rng(0)
    return [generator.normal(size=shape).astype(np.float32) for shape in shapes]


def add_gradient_outputs(function):
    def compute_value_and_gradients(inputs, kernel, gradient):
        value, pull_back = jax.vjp(function, inputs, kernel)
        return value, *pull_back(gradient)

    return compute_value_and_gradients


def extract_patches(images):
    return sliding_window_view(np.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0))), (3, 3), (1, 2))


def assert_close(actual, expected):
    for actual_array, expected_array in zip(actual, expected, strict=True):
        np.testing.assert_allclose(
            actual_array, expected_array, atol=1e-4 * np.abs(expected_array).max()
        )


@pytest.mark.parametrize(("fan_in", "fan_out"), [(3, 5), (5, 3)])
def test_matmul_and_gradients_match_numpy(fan_in, fan_out):
    inputs, kernel, gradient = sample_normal((2, 4, fan_in), (fan_in, fan_out), (2, 4, fan_out))
    expected = inputs @ kernel, gradient @ kernel.T, np.einsum("abi,abo->io", inputs, gradient)
    assert_close(jax.jit(add_gradient_outputs(matmul))(inputs, kernel, gradient), expected)


@pytest.mark.parametrize(
    ("size", "fan_in", "fan_out"),
    [((2, 5, 7), 3, 4), ((6, 15, 17), 8, 12), ((3, 9, 6), 32, 64), ((1, 1, 1), 64, 32)],
)
def test_vmapped_convolution_and_gradients_match_numpy(size, fan_in, fan_out):
    stack = sample_normal((2, *size, fan_in), (2, 3, 3, fan_in, fan_out), (2, *size, fan_out))
    actual = jax.jit(jax.vmap(add_gradient_outputs(convolve)))(*stack)
    images, kernel, gradient = (array[1] for array in stack)
    expected = (
        np.einsum("bhwiyx,yxio->bhwo", extract_patches(images), kernel),
        np.einsum("bhwoyx,yxio->bhwi", extract_patches(gradient), kernel[::-1, ::-1]),
        np.einsum("bhwiyx,bhwo->yxio", extract_patches(images), gradient),
    )
    assert_close([array[1] for array in actual], expected)
