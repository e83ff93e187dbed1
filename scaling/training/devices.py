"""The devices that JAX can train on, and clear errors when one is unavailable.

Importing this module does not import JAX. Once initialised, JAX holds its accelerators until the
process ends.
"""

import importlib.util
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
lazy from importlib import metadata

lazy import jax
lazy from jax.errors import JaxRuntimeError

from scaling.core.errors import DeviceError

_OUT_OF_MEMORY_CODE = "RESOURCE_EXHAUSTED"
# XLA's status codes for the other faults of a device, as opposed to those of a program.
_DEVICE_FAULT_CODES = ("FAILED_PRECONDITION", "UNAVAILABLE", "INTERNAL")
_MIN_BFLOAT16_COMPUTE_CAPABILITY = 8


def is_accelerator_requested() -> bool:
    """Return whether the environment selects accelerators, real or simulated."""
    is_simulated = "device_count" in os.environ.get("XLA_FLAGS", "")
    return is_simulated or (os.environ.get("JAX_PLATFORMS") or "cpu") != "cpu"


def may_have_accelerator() -> bool:
    """Return False if JAX would offer only the CPU, without the seconds that asking it takes."""
    if is_accelerator_requested():
        return True
    if os.environ.get("JAX_PLATFORMS"):
        return False
    has_plugin_module = any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))
    return has_plugin_module or bool(metadata.entry_points(group="jax_plugins"))


def is_accelerator_held() -> bool:
    """Return whether this process has initialised JAX on accelerators, which it then owns."""
    bridge = sys.modules.get("jax._src.xla_bridge")
    return bridge is not None and bridge.backends_are_initialized() and has_accelerator()


def restrict_to_cpu() -> None:
    """Keep this process off the accelerators. It must not have initialised JAX yet."""
    jax.config.update("jax_platforms", "cpu")  # type: ignore[no-untyped-call]


@cache
def has_accelerator() -> bool:
    """Initialise JAX, and return whether it has an accelerator.

    Several simulated CPU devices count as accelerators, so that any machine can test that path.

    Raises:
        DeviceError: The requested platform cannot be initialised.
    """
    bridge_logger = logging.getLogger("jax._src.xla_bridge")
    bridge_logger.addFilter(_remove_traceback)
    try:
        return jax.default_backend() != "cpu" or jax.local_device_count() > 1
    except RuntimeError as error:
        cause = str(error).partition(" (set JAX_")[0].partition(" (you may need")[0]
        raise build_device_error(cause) from None
    except AssertionError:  # JAX skips `cuda` if it finds no GPU, and then has no backend.
        raise build_device_error("JAX finds no device of the platform in JAX_PLATFORMS") from None
    finally:
        bridge_logger.removeFilter(_remove_traceback)


def get_training_dtype() -> Any:
    """Return bfloat16 if the local devices have hardware for it, and otherwise None."""
    device = jax.local_devices()[0]
    major_version = str(getattr(device, "compute_capability", "")).partition(".")[0]
    is_recent_gpu = (
        major_version.isdecimal() and int(major_version) >= _MIN_BFLOAT16_COMPUTE_CAPABILITY
    )
    return jax.numpy.bfloat16 if device.platform == "tpu" or is_recent_gpu else None


def is_out_of_memory(error: Exception) -> bool:
    """Return whether `error` reports that a device ran out of memory.

    JAX raises JaxRuntimeError on a function's first call, and ValueError on later calls.
    """
    return isinstance(error, JaxRuntimeError | ValueError) and _OUT_OF_MEMORY_CODE in str(error)


@contextmanager
def translate_device_errors() -> Iterator[None]:
    """Raise DeviceError for a fault of an accelerator, which would fail every run alike."""
    is_accelerated = has_accelerator()
    try:
        yield
    except (JaxRuntimeError, ValueError) as error:
        if is_accelerated and is_out_of_memory(error):
            raise DeviceError(
                f"The accelerator has too little memory for one run: {_get_first_line(error)}. "
                "Reduce `batch_size` or the model, stop other programs that use the device, or set "
                "JAX_PLATFORMS=cpu."
            ) from None
        if is_accelerated and str(error).startswith(_DEVICE_FAULT_CODES):
            raise build_device_error(str(error)) from None
        raise


def build_device_error(cause: str) -> DeviceError:
    return DeviceError(
        f"The accelerator cannot be used: {_get_first_line(cause)}. Stop any other program that "
        "holds it and check its driver, or set JAX_PLATFORMS=cpu to train on the CPU."
    )


def _get_first_line(message: object) -> str:
    return str(message).partition("\n")[0].rstrip(".")


def _remove_traceback(record: logging.LogRecord) -> bool:
    """Shorten JAX's log record of a plug-in that failed to load to one line."""
    if record.exc_info:
        record.msg = "JAX continues without a plug-in that failed to load: %s"
        record.args = (_get_first_line(record.exc_info[1]),)
        record.exc_info = None
    return True
