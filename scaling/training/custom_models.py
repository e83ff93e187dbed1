"""Import, instantiate and pickle a user's model. An import path can call only a model class."""

import copy
import functools
import importlib
import importlib.util
import inspect
import io
import pkgutil
import re
import sys
from annotationlib import Format, get_annotations
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from pickle import PicklingError
from typing import Any

import cloudpickle
lazy from sklearn.base import clone

from scaling.core.errors import ModelError


def get_import_path(model: Any) -> str:
    """Return the public import path of `model`, or of its class if it is an instance."""
    definition = model.func if isinstance(model, functools.partial) else model
    if not hasattr(definition, "__name__"):
        definition = type(definition)
    module_name = definition.__module__
    public_name = ".".join(part for part in module_name.split(".") if not part.startswith("_"))
    if hasattr(sys.modules.get(public_name), definition.__name__):
        module_name = public_name
    return f"{module_name}.{definition.__name__.strip('<>')}"


def is_defined_in(directory: Path, path: str) -> bool:
    """Return whether `path` is an import path into a module or package in `directory`."""
    top_level_name, *rest = re.split("[.:]", path)
    return bool(rest) and (
        (directory / f"{top_level_name}.py").is_file() or (directory / top_level_name).is_dir()
    )


def is_estimator(candidate: Any) -> bool:
    """Return whether `candidate` has `fit`, and `decision_function` or `predict_proba`."""
    # A stack that chooses its own final estimator has the methods of its class only after `fit`.
    owner = type(candidate) if getattr(candidate, "final_estimator", False) is None else candidate
    can_score = hasattr(owner, "decision_function") or hasattr(owner, "predict_proba")
    return hasattr(candidate, "fit") and can_score


def load_custom_model(path: str, arguments: Mapping[str, Any], model_object: Any = None) -> Any:
    """Return an unfitted estimator, or a function from `(input_width, rngs)` to an NNX module.

    Args:
        path: The import path of the model's class. It is imported only if `model_object` is None.
        arguments: The constructor's keyword arguments. They are never imported or evaluated.
        model_object: An estimator, a class or a factory that the user passed as an object.

    Raises:
        ModelError: The import or the constructor fails, or the result is not a model.
    """
    try:
        model = _import_model_class(path) if model_object is None else model_object
        if isinstance(model, functools.partial) and not model.args:
            arguments = {**model.keywords, **arguments}
            model = model.func
        if signature := _get_module_signature(model):
            signature.bind(1, rngs=None, **arguments)
            return functools.partial(model, **arguments)
        if inspect.isclass(model) or inspect.isroutine(model):
            model = model(**arguments)
        elif is_estimator(model):
            model = _clone_unfitted(model)
            if arguments:
                model.set_params(**arguments)
    except ModelError:
        raise
    # The user's code may raise anything.
    except Exception as error:
        raise ModelError(
            f"Cannot build the model {path} ({type(error).__name__}: {error}). "
            "Check its import path and its settings under [model]."
        ) from error
    if not is_estimator(model):
        raise _build_invalid_model_error(path)
    return model


@contextmanager
def extend_import_path(directory: Path | None) -> Iterator[None]:
    """Prepend `directory`, unless it is None, to `sys.path`.

    Modules imported from it are unloaded on exit, so that an edited module is read again.
    """
    previous_modules = set(sys.modules)
    previous_bytecode_setting = sys.dont_write_bytecode
    directories = [] if directory is None else [directory.resolve()]
    sys.path[:0] = map(str, directories)
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.dont_write_bytecode = previous_bytecode_setting
        for added_directory in directories:
            sys.path.remove(str(added_directory))
            for name in set(sys.modules) - previous_modules:
                is_new_package = name.partition(".")[0] not in previous_modules
                if is_new_package and is_defined_in(added_directory, f"{name}."):
                    del sys.modules[name]


def pickle_for_worker(value: Any) -> bytes:
    """Pickle `value`, with the code of any class or function that a worker cannot import.

    Raises:
        ModelError: `value` contains an unpicklable object, such as a lock or an open file.
    """
    file = io.BytesIO()
    try:
        _Pickler(file).dump(value)
    except (TypeError, PicklingError) as error:
        raise ModelError(
            f"The model cannot be pickled for a worker ({error}). Create that object in `fit`."
        ) from None
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        try:
            return super().reducer_override(value)
        except NameError:  # Cloudpickle evaluates annotations, which may use undefined names.
            value.__annotations__ = get_annotations(value, format=Format.STRING)
            return super().reducer_override(value)


def _import_model_class(path: str) -> type:
    """Import `path`, and raise ModelError unless it is an estimator or NNX module class."""
    top_level_name, *rest = re.split("[.:]", path)
    # Importing a package's `__main__`, or some standard library modules, runs a program.
    if top_level_name in sys.stdlib_module_names or any(part.startswith("__") for part in rest):
        raise _build_invalid_model_error(path)
    candidate = pkgutil.resolve_name(path)
    nnx = sys.modules.get("flax.nnx")
    if inspect.isclass(candidate) and (
        is_estimator(candidate) or (nnx and issubclass(candidate, nnx.Module))
    ):
        return candidate
    raise _build_invalid_model_error(path)


def _build_invalid_model_error(path: str) -> ModelError:
    return ModelError(
        f"{path} is not a model that can be trained. Name the class of an estimator, with `fit` "
        "and either `decision_function` or `predict_proba`, or of an nnx.Module that takes "
        "`(inputs, rngs)`."
    )


def _clone_unfitted(estimator: Any) -> Any:
    if hasattr(estimator, "get_params") and importlib.util.find_spec("sklearn"):
        # `clone` rejects a constructor that modifies its arguments. A deep copy is then enough.
        with suppress(RuntimeError):
            estimator = clone(estimator)
    return copy.deepcopy(estimator)


def _get_module_signature(model: Any) -> inspect.Signature | None:
    """Return the signature of `model` if it takes `rngs`, and None otherwise."""
    # NNX's metaclass hides the signature of a class.
    if inspect.isclass(model):
        model = functools.partial(model.__init__, None)
    elif not inspect.isroutine(model):
        return None
    signature = inspect.signature(model)
    return signature if "rngs" in signature.parameters else None
