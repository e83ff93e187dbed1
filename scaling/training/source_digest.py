"""Find and hash the user's Python source files by following their imports, without running them."""

import ast
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

type ModuleFinder = Callable[[str], ModuleSpec | None]
"""Returns the spec of a top-level module if it is the user's code, and None otherwise."""

_DYNAMIC_IMPORT_FUNCTIONS = ("import_module", "__import__")


def compute_source_digest(path: Path) -> str:
    """Return the SHA-256 of the syntax tree of `path`, which ignores comments and formatting."""
    tree = _parse_file(path)
    return hashlib.sha256(ast.dump(tree).encode() if tree else path.read_bytes()).hexdigest()


def list_imports(path: Path, package: str = "") -> list[str]:
    """Return the absolute names of the modules that the file `path` may import, in any scope.

    `package` resolves relative imports. In a file that calls `importlib.import_module`, every
    string constant counts as a name.
    """
    tree = _parse_file(path)
    nodes = list(ast.walk(tree)) if tree else []
    has_dynamic_import = any(
        getattr(node, "id", getattr(node, "attr", None)) in _DYNAMIC_IMPORT_FUNCTIONS
        for node in nodes
    )
    names = []
    for node in nodes:
        match node:
            case ast.Import():
                names += [alias.name for alias in node.names]
            case ast.ImportFrom():
                parent = package.rsplit(".", node.level - 1)[0] if node.level else None
                module = ".".join(filter(None, [parent, node.module]))
                names += [f"{module}.{alias.name}" for alias in node.names]
            case ast.Constant(value=str(text)) if has_dynamic_import:
                names.append(text)
    return names


def follow_imports(
    module_names: Iterable[str], find_module: ModuleFinder
) -> tuple[dict[str, Path], set[str]]:
    """Find the user's modules among `module_names`, their parent packages, and their imports.

    Returns:
        The file of each of the user's modules by name, and the other top-level names.
    """
    paths: dict[str, Path] = {}
    external_names = set()
    pending = set(module_names)
    visited = set()
    while pending:
        name = pending.pop()
        visited.add(name)
        top_level_name, *submodule_names = name.split(".")
        if not top_level_name.isidentifier():
            continue
        top_level_spec = find_module(top_level_name)
        if top_level_spec is None:
            external_names.add(top_level_name)
            continue
        for module_name, spec in _iter_module_chain(top_level_spec, submodule_names):
            if spec.origin and module_name not in paths:
                paths[module_name] = Path(spec.origin)
                is_package = spec.submodule_search_locations is not None
                package = module_name if is_package else module_name.rpartition(".")[0]
                pending |= set(list_imports(paths[module_name], package)) - visited
    return dict(sorted(paths.items())), external_names


def _iter_module_chain(
    spec: ModuleSpec, submodule_names: Sequence[str]
) -> Iterator[tuple[str, ModuleSpec]]:
    """Yield the name and spec of a top-level module and of each submodule that exists under it."""
    name = spec.name
    yield name, spec
    for submodule_name in submodule_names:
        # The short name makes the finder independent of parents that are not imported.
        child = PathFinder.find_spec(submodule_name, list(spec.submodule_search_locations or ()))
        if child is None:
            return
        name = f"{name}.{submodule_name}"
        spec = child
        yield name, spec


def _parse_file(path: Path) -> ast.Module | None:
    """Return the syntax tree of `path`, or None if it is not valid Python."""
    try:
        return ast.parse(path.read_bytes())
    except SyntaxError, ValueError:
        return None
