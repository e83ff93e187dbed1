"""Shows the package's log messages in programs that have not configured logging."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from scaling.core.text import escape_control_characters


class _EscapingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return escape_control_characters(super().format(record))


@contextmanager
def log_to_stderr() -> Iterator[None]:
    """Print the messages of the "scaling" logger on standard error, unless it has a handler.

    The level is INFO unless the caller has set one on that logger. Usable as a decorator.
    """
    logger = logging.getLogger("scaling")
    if logger.hasHandlers():
        yield
        return
    handler = logging.StreamHandler()
    handler.setFormatter(_EscapingFormatter())
    previous_level = logger.level
    logger.setLevel(previous_level or logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
