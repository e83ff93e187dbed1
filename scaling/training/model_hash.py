"""A hash of a user's model that changes with its parameters, its code and its libraries.

`joblib.hash` covers the parameters, but identifies a class or function only by its name. Here a
library's name and version, or a digest of the user's source files, stand for the code.
"""

import dis
import functools
import importlib.metadata
import importlib.util
import json
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib.machinery import ModuleSpec
from pathlib import Path
from pickle import PicklingError, _Pickler
from types import CodeType, FunctionType, LazyImportType, MappingProxyType, ModuleType
from typing import Any

import numpy as np
from joblib.hashing import NumpyHasher

from scaling.core.filesystem import compute_digest
from scaling.training.source_digest import compute_source_digest, follow_imports

_LIBRARY_DIRECTORY_NAMES = {"site-packages", "dist-packages"}
_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# Class attributes that the interpreter adds, and that do not affect behaviour.
_IGNORED_CLASS_ATTRIBUTES = {
    "__annotate_func__",
    "__annotations_cache__",
    "__dict__",
    "__doc__",
    "__firstlineno__",
    "__module__",
    "__slotnames__",
    "__weakref__",
    "_abc_impl",
}


def compute_model_hash(model: Any) -> str:
    """Return a hash of `model` that is equal across processes. Its modules must be importable."""
    hasher = _ModelHasher()
    object_hash = hasher.hash(model)
    modules = _describe_modules(hasher.module_names)
    return compute_digest(json.dumps([object_hash, modules], sort_keys=True).encode())


class _ModelHasher(NumpyHasher):  # type: ignore[misc]
    """The pickler behind `joblib.hash`, with a description in place of each reference to code.

    Attributes:
        module_names: The modules that define, or may be imported by, the user's code so far.
    """

    def __init__(self) -> None:
        super().__init__(hash_name="sha256")
        self._definition_indices: dict[Any, int] = {}
        self.module_names: set[str] = set()

    def save(self, value: Any, save_persistent_id: bool = True) -> None:
        try:
            super().save(self._substitute(value))
        except TypeError, PicklingError:  # A lock or an open file has no state to hash.
            super().save(type(value).__qualname__)

    def _batch_setitems(self, *arguments: Any) -> None:
        """Keep a dict's order, which joblib discards and a model may depend on."""
        _Pickler._batch_setitems(self, *arguments)  # type: ignore[attr-defined]

    def _substitute(self, value: Any) -> Any:
        """Return the picklable value that stands for `value` in the hash."""
        match value:
            case type() | FunctionType() | ModuleType():
                if value in self._definition_indices:
                    return f"definition {self._definition_indices[value]}"
                self._definition_indices[value] = len(self._definition_indices)
                if isinstance(value, ModuleType):
                    return self._describe_module(value)
                return self._describe_definition(value)
            case np.ma.MaskedArray():
                return [value.data, value.mask]
            case CodeType():
                return [value.co_code, list(value.co_consts), list(value.co_names)]
            case property():
                return [value.fget]
            case functools.cached_property():
                return [value.func]
            case frozenset():
                return set(value)
            case MappingProxyType():
                return dict(value)
        if value is np.random.mtrand._rand:  # SciPy's distributions refer to it, and jobs seed it.
            return "global random state"
        if callable(value) or isinstance(value, classmethod):
            with suppress(AttributeError):  # Decorators such as `cache` and `jit` pickle by name.
                return [value.__wrapped__]
        return value

    def _describe_module(self, module: ModuleType) -> list[Any]:
        """Describe a library by its version, and a user's module by its globals."""
        if _is_library(module.__name__):
            return [module.__name__, _get_library_version(module.__name__.partition(".")[0])]
        self.module_names.add(module.__name__)
        return [module.__name__, _resolve_globals(vars(module), vars(module))]

    def _describe_definition(self, definition: Any) -> list[Any]:
        """Describe a class or a function by its code and by the values that it refers to."""
        module_name = definition.__module__ or ""
        # A library's function can enclose the user's settings, as an initialiser does.
        closure = [cell.cell_contents for cell in getattr(definition, "__closure__", None) or ()]
        description = [definition.__qualname__, closure]
        if _is_library(module_name):
            return [*description, module_name, _get_library_version(module_name.partition(".")[0])]
        self.module_names.add(module_name)
        description.append(module_name)
        if isinstance(definition, type):
            members = {
                name: member
                for name, member in vars(definition).items()
                if name not in _IGNORED_CLASS_ATTRIBUTES
            }
            return [*description, list(definition.__bases__), members]
        global_names, imported_names = _list_references(definition.__code__)
        description += [
            definition.__defaults__,
            definition.__kwdefaults__,
            _resolve_globals(definition.__globals__, global_names),
        ]
        # No file and name identify a lambda, a nested function, or code in a script or notebook.
        has_file = module_name != "__main__" and _find_user_module(module_name.partition(".")[0])
        if not has_file or "<" in definition.__qualname__:
            description.append(definition.__code__)
            self.module_names |= imported_names
        return description


def _describe_modules(module_names: set[str]) -> dict[str, str]:
    """Return the source digest or library version of `module_names` and of what they import."""
    paths, external_names = follow_imports(module_names - {"__main__"}, _find_user_module)
    versions = {name: _get_library_version(name) for name in external_names}
    digests = {name: compute_source_digest(path) for name, path in paths.items()}
    return digests | {name: version for name, version in versions.items() if version}


def _find_user_module(top_level_name: str) -> ModuleSpec | None:
    """Return the spec of a module, unless it is absent or belongs to an installed library."""
    if top_level_name in sys.stdlib_module_names:
        return None
    try:
        spec = importlib.util.find_spec(top_level_name)
    except ImportError, ValueError:
        return None
    if spec is None:
        return None
    locations = spec.submodule_search_locations or [spec.origin or ""]
    return None if any(map(_is_installed, locations)) else spec


def _is_library(module_name: str) -> bool:
    path = getattr(sys.modules.get(module_name), "__file__", None) or ""
    top_level_name = module_name.partition(".")[0]
    if top_level_name in sys.stdlib_module_names:
        return True
    return module_name != "__main__" and _is_installed(path)


def _is_installed(location: str) -> bool:
    """Return whether a file or directory belongs to an installed library, or to this package."""
    path = Path(location)
    return bool(_LIBRARY_DIRECTORY_NAMES & set(path.parts)) or path.is_relative_to(
        _PACKAGE_DIRECTORY
    )


@functools.cache
def _get_library_version(top_level_name: str) -> str:
    """Return the versions of the distributions that provide a module, or "" if there is none."""
    distributions = _get_distributions_by_module().get(top_level_name, [])
    return " ".join(sorted(map(importlib.metadata.version, distributions)))


_get_distributions_by_module = functools.cache(importlib.metadata.packages_distributions)


def _list_references(code: CodeType) -> tuple[set[str], set[str]]:
    """Return the globals that `code` and its nested functions read, and the modules they import."""
    instructions = list(dis.get_instructions(code))
    global_names = {each.argval for each in instructions if each.opname == "LOAD_GLOBAL"}
    module_names = {each.argval for each in instructions if each.opname == "IMPORT_NAME"}
    module_names |= {f"{module}.{name}" for module in module_names for name in code.co_names}
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            nested_globals, nested_modules = _list_references(constant)
            global_names |= nested_globals
            module_names |= nested_modules
        elif isinstance(constant, str) and "import_module" in code.co_names:
            module_names.add(constant)
    return global_names, module_names


def _resolve_globals(namespace: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Return the entries of `namespace` for `names`.

    Lazy imports are resolved in `namespace` too, since a pending one cannot be pickled.
    """
    values = {}
    for name in sorted(namespace.keys() & set(names)):
        if name.startswith("__"):
            continue
        if isinstance(namespace[name], LazyImportType):
            with suppress(ImportError):
                namespace[name] = namespace[name].resolve()
        values[name] = namespace[name]
    return values
