"""A training command with placeholders, and the files that determine what it does."""

import hashlib
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib.machinery import PathFinder
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

from scaling.core.errors import ModelError, ParameterError
from scaling.training.source_digest import compute_source_digest, follow_imports, list_imports

COMMAND_KIND = "command"
"""The `kind` of the model that runs a command."""

_REQUIRED_PLACEHOLDERS = ("{train}", "{validation}", "{output}")
_PLACEHOLDER_PATTERN = re.compile(r"\{(train|validation|output|seed)\}")
_SHELL_OPERATORS = frozenset({"|", "||", "&", "&&", ";", "<", ">", ">>", "2>", "2>&1"})
_EXAMPLE = "python train.py {train} {validation} {output} {seed}"


@dataclass(frozen=True)
class CommandTemplate:
    """The `arguments` of a command, with placeholders, to run in `working_directory`.

    `label_column` is the name under which the command finds the label in its training file.
    """

    arguments: tuple[str, ...]
    working_directory: Path
    label_column: str = "label"

    @classmethod
    def parse(cls, command: str | Sequence[Any]) -> Self:
        """Split a string by the shell's quoting rules, or accept a list of arguments.

        Raises:
            ParameterError: `command` is malformed, lacks a placeholder, or needs a shell.
        """
        try:
            arguments = shlex.split(command) if isinstance(command, str) else map(str, command)
        except (ValueError, TypeError) as error:
            raise ParameterError(f"Cannot parse `command` {command!r}: {error}.") from None
        template = cls(tuple(arguments), Path.cwd())
        if missing := [name for name in _REQUIRED_PLACEHOLDERS if name not in str(template)]:
            raise ParameterError(
                f"`command` must contain {' and '.join(missing)}, as in {_EXAMPLE!r}, "
                f"got {command!r}."
            )
        if isinstance(command, str) and (operators := _SHELL_OPERATORS & set(template.arguments)):
            raise ParameterError(
                f"`command` runs without a shell, so it cannot contain {min(operators)!r}. "
                "Put the steps in a script."
            )
        return template

    def __str__(self) -> str:
        return shlex.join(self.arguments)

    def fill_placeholders(self, values: Mapping[str, object]) -> list[str]:
        """Return the arguments with each `{name}` replaced by `values[name]`."""
        return [
            _PLACEHOLDER_PATTERN.sub(lambda match: str(values[match[1]]), argument)
            for argument in self.arguments
        ]

    def compute_file_digests(self) -> dict[Path, str]:
        """Return a digest of each file that the command names, and of their local imports.

        Raises:
            ModelError: The program does not exist, or a file cannot be read.
        """
        try:
            paths = list(self._iter_named_files())
            paths += [path for script in paths for path in self._list_script_imports(script)]
            paths += self._list_module_files()
            return {path: compute_file_digest(path) for path in paths}
        except OSError as error:
            raise ModelError(f"Cannot read {error.filename}: {error.strerror}.") from None

    def _iter_named_files(self) -> Iterator[Path]:
        """Yield the program if it is a script, and each `FILE` or `NAME=FILE` argument."""
        program, *arguments = self.arguments
        location = shutil.which(self.working_directory / program if os.sep in program else program)
        if location is None:
            raise ModelError(
                f"The program {program!r} of `command` does not exist or is not executable."
            )
        with Path(location).open("rb") as file:
            is_script = file.read(2) == b"#!"
        if is_script:
            yield Path(location)
        for argument in arguments:
            # One argument can be a whole command, as after `sh -c`.
            for name in dict.fromkeys([argument, argument.partition("=")[2], *argument.split()]):
                if os.path.isfile(path := self.working_directory / name):  # noqa: PTH113
                    yield path

    def _list_script_imports(self, script: Path) -> list[Path]:
        if script.suffix != ".py":
            return []
        return self._find_local_modules(list_imports(script), script.resolve().parent)

    def _list_module_files(self) -> list[Path]:
        """Return the local files of each `-m MODULE` argument."""
        names = [f"{name}.__main__" for flag, name in pairwise(self.arguments) if flag == "-m"]
        return self._find_local_modules(names)

    def _find_local_modules(self, names: list[str], *directories: Path) -> list[Path]:
        """Follow imports in `directories`, the working directory and PYTHONPATH."""
        python_path = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        search_path = [*map(str, (*directories, self.working_directory)), *python_path]
        PathFinder.invalidate_caches()
        paths, _ = follow_imports(names, lambda name: PathFinder.find_spec(name, search_path))
        return list(paths.values())


def parse_commands(argument: str | Sequence[Any]) -> list[CommandTemplate]:
    """Parse the `command` argument: a string, a list of arguments, or a list of those."""
    first = argument[0] if isinstance(argument, list | tuple) and argument else ""
    # A program's name has no placeholder, and every command has one.
    is_several = isinstance(first, list | tuple) or _PLACEHOLDER_PATTERN.search(str(first))
    return list(map(CommandTemplate.parse, argument if is_several else [argument]))


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 of a file, or of its syntax tree if it is Python source."""
    status = path.stat()
    return _compute_cached_digest(path, status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=4_096)
def _compute_cached_digest(path: Path, size: int, change_time_ns: int) -> str:
    """`size` and `change_time_ns` invalidate the cache, so that every job can check large files."""
    if path.suffix == ".py":
        return compute_source_digest(path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
