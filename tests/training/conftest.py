import jax
import pytest


@pytest.fixture(autouse=True)
def disable_optimizations(request):
    """Halve the compilation time, unless the test's module sets `NEEDS_OPTIMIZATIONS`."""
    is_disabled = not getattr(request.module, "NEEDS_OPTIMIZATIONS", False)
    jax.config.update("jax_disable_most_optimizations", is_disabled)
    yield
    jax.config.update("jax_disable_most_optimizations", False)
