"""Compiled programs, shared between workers and between commands through JAX's persistent cache."""

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import jax
from filelock import FileLock

from scaling.core.filesystem import compute_digest, get_cache_directory

MAX_CACHE_BYTES = 1 << 30

_LOCK_TIMEOUT_SECONDS = 120
_LOCK_NAME_LENGTH = 2
_GROUP_OR_OTHER_WRITABLE = 0o022


def enable_compilation_cache() -> None:
    """Make this process keep its compiled programs in the user's cache directory.

    JAX executes whatever its cache holds, so a directory that another user can write is not used.
    A directory that the user configured in JAX takes precedence.
    """
    if jax.config.jax_compilation_cache_dir:
        return
    directory = get_cache_directory() / "programs"
    with suppress(OSError):
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if _is_private(directory):
            options = {
                "jax_compilation_cache_dir": str(directory),
                "jax_compilation_cache_max_size": MAX_CACHE_BYTES,
                "jax_persistent_cache_min_compile_time_secs": 0,
            }
            for name, value in options.items():
                jax.config.update(name, value)  # type: ignore[no-untyped-call]


class SharedProgram:
    """`jax.jit(function)`, compiled by one process while the others wait to load it."""

    def __init__(self, function: Callable[..., Any], **jit_options: Any) -> None:
        self._function = jax.jit(function, **jit_options)
        self._is_compiled = False

    def __call__(self, *arguments: Any) -> Any:
        if not self._is_compiled:
            self._compile(arguments)
        return self._function(*arguments)

    def _compile(self, arguments: tuple[Any, ...]) -> None:
        lowered = self._function.lower(*arguments)
        directory = get_cache_directory() / "programs"
        with ExitStack() as stack:
            if jax.config.jax_compilation_cache_dir == str(directory):
                name = compute_digest(lowered.as_text().encode())[:_LOCK_NAME_LENGTH]
                # Without the lock, the only cost is a duplicate compilation.
                with suppress(OSError):
                    stack.enter_context(FileLock(directory / f"{name}.lock", _LOCK_TIMEOUT_SECONDS))
            lowered.compile()
        self._is_compiled = True


def _is_private(directory: Path) -> bool:
    """Return whether only the current user can write to `directory`."""
    if not os.access(directory, os.W_OK):
        return False
    if not hasattr(os, "getuid"):  # On Windows, the user's profile is private.
        return True
    status = directory.stat()
    return status.st_uid == os.getuid() and not status.st_mode & _GROUP_OR_OTHER_WRITABLE
