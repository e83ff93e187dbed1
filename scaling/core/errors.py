"""Errors that a user's input or environment can cause. The command line prints their messages."""


class InputError(ValueError):
    """Base class of all such errors. The message names the cause and the fix."""


class ParameterError(InputError):
    """An argument, option or experiment setting has an invalid value."""


class FileFormatError(InputError):
    """A file is missing, corrupt or in an unsupported format or layout."""


class ColumnNotFoundError(InputError):
    """A table has no column with the requested name."""


class DataValueError(InputError):
    """A column or array has invalid values, an invalid type or an invalid shape."""


class AmbiguousInputError(InputError):
    """The input has several interpretations. The message names the option that selects each."""


class InsufficientDataError(InputError):
    """There are too few rows, examples of a class, sizes or runs for the computation."""


class ResourceLimitError(InputError):
    """The job exceeds the available memory or a documented limit."""


class MissingDependencyError(InputError):
    """An optional package or a pretrained checkpoint is unavailable."""


class OverwriteError(InputError):
    """Writing would replace a file that this package did not write, or that was edited since."""


class StudyStateError(InputError):
    """A study directory is missing, incomplete, read-only or incompatible with the request."""


class ModelError(InputError):
    """A model cannot be loaded, does not support the data, or fails on every job."""


class DeviceError(InputError):
    """An accelerator or a cluster is unavailable or out of memory."""
