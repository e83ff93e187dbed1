"""The cache rule for a study's request, derived tables and report.

An entry is valid if the package, the content of its inputs and the content of its output files are
unchanged. File times are never used.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from scaling.core.filesystem import OutputDirectory, compute_digest, compute_package_digest

CACHE_DIRECTORY_NAME = ".scaling-cache"


class _StoredEntry[T](BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants", defer_build=True)

    package_digest: str
    input_digest: str
    output_digests: dict[str, str]
    value: T


class CacheEntry[T]:
    """One named entry in the cache of a study.

    Args:
        files: The study directory.
        name: The name of the entry.
        value_type: The type of the cached value, which pydantic must be able to serialize.
    """

    def __init__(self, files: OutputDirectory, name: str, value_type: type[T]) -> None:
        self._files = files
        self._file_name = f"{CACHE_DIRECTORY_NAME}/{name}.json"
        self._schema = _StoredEntry[value_type]  # type: ignore[valid-type]

    def load(self, input_digest: str) -> T | None:
        """Return the value that was saved for `input_digest`, or None if it is stale or absent."""
        try:
            content = self._files.resolve_path(self._file_name).read_bytes()
            entry = self._schema.model_validate_json(content)
        except OSError, ValueError:
            return None
        is_valid = (
            entry.package_digest == compute_package_digest()
            and entry.input_digest == input_digest
            and entry.output_digests == compute_file_digests(self._files.path, entry.output_digests)
        )
        return entry.value if is_valid else None

    def save(self, input_digest: str, value: T, output_digests: Mapping[str, str]) -> None:
        """Save `value`, after its output files have been written.

        Args:
            input_digest: A digest of everything that `value` and the outputs depend on.
            value: The value that `load` returns.
            output_digests: The digest of the intended content of each output, by relative path.
        """
        entry = self._schema(
            package_digest=compute_package_digest(),
            input_digest=input_digest,
            output_digests=dict(output_digests),
            value=value,
        )
        self._files.write_if_unmodified(self._file_name, entry.model_dump_json())


def compute_file_digests(directory: Path, names: Iterable[str]) -> dict[str, str]:
    """Return the content digest of each of `names` that is a regular file in `directory`."""
    paths = {name: directory / name for name in names}
    return {
        name: compute_digest(path.read_bytes()) for name, path in paths.items() if path.is_file()
    }
