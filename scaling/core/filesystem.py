"""Atomic writes that never replace a file which this package did not write."""

import hashlib
import logging
import os
import secrets
import threading
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path

from scaling.core.errors import OverwriteError

JOURNAL_FILE_NAME = ".written"
_SOURCE_SUFFIXES = (".py", ".json", ".html", ".css", ".js")

logger = logging.getLogger(__name__)


def write_atomically(path: Path, content: bytes) -> None:
    """Write `content` to a temporary file, then rename it to `path`.

    A symbolic link at `path` is replaced, not followed.

    Raises:
        OSError: The write failed. `path` is unchanged, and the temporary file is deleted.
    """
    temporary_path = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with temporary_path.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        hint = "No data was lost. Fix the cause and repeat the command"
        raise OSError(error.errno, f"Cannot write {path}: {error.strerror}. {hint}") from error
    finally:
        temporary_path.unlink(missing_ok=True)


def get_cache_directory() -> Path:
    """Return the user's directory for files that are slow to compute and safe to delete."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "roc-scaling"


class OutputDirectory:
    """A directory with a journal of the digests of the files that this package wrote.

    A digest is recorded before its file is written, so a crash cannot leave an unrecorded file.

    Args:
        path: The directory. It is created by the first write.
        inputs: Files that the command reads, which are never overwritten.
    """

    def __init__(self, path: str | Path, inputs: Iterable[Path] = ()) -> None:
        self.path = Path(path).expanduser()
        self._input_paths = {input_path.resolve() for input_path in inputs}
        self._journal_lock = threading.Lock()

    def resolve_path(self, name: str) -> Path:
        """Return the path of the file `name`, which is relative to the directory.

        Raises:
            OverwriteError: The path is a symbolic link, or resolves to outside the directory.
        """
        path = self.path / name
        if path.is_symlink() or not path.resolve().is_relative_to(self.path.resolve()):
            raise OverwriteError(
                f"{path} is a symbolic link, or is under a link that points outside {self.path}. "
                "Delete the link, or choose another output directory."
            )
        return path

    def find_overwrite_conflict(self, name: str) -> str | None:
        """Return the reason why the file `name` must not be overwritten, or None."""
        path = self.resolve_path(name)
        if not path.exists():
            return None
        if path.resolve() in self._input_paths:
            return f"{path} is an input of this command"
        if name not in self._journal or not path.is_file():
            return f"{path} was not written by scaling"
        if compute_digest(path.read_bytes()) not in self._journal[name]:
            return f"{path} was modified after scaling wrote it"
        return None

    def require_writable(self, names: Iterable[str]) -> None:
        """Raise OverwriteError if any of the files `names` must not be overwritten."""
        for name in names:
            if conflict := self.find_overwrite_conflict(name):
                raise OverwriteError(
                    f"{conflict}, and would be overwritten. "
                    "Move it, or choose another output directory."
                )

    def require_not_inputs(self, names: Iterable[str]) -> None:
        """Raise OverwriteError if any of the files `names` is an input of the command."""
        self.require_writable(
            name for name in names if (self.path / name).resolve() in self._input_paths
        )

    def reload_journal(self) -> None:
        """Discard the journal in memory, so that writes by other processes are seen."""
        vars(self).pop("_journal", None)

    def write(self, name: str, content: str | bytes) -> None:
        """Write the file `name` atomically, or raise OverwriteError. Text is encoded as UTF-8."""
        self.require_writable([name])
        content = content.encode() if isinstance(content, str) else content
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        self._record_digest(name, content)
        if not path.exists() or path.read_bytes() != content:
            write_atomically(path, content)

    def write_if_unmodified(self, name: str, content: str | bytes) -> None:
        """Write a derived file, or log a warning and keep the user's file of that `name`."""
        if conflict := self.find_overwrite_conflict(name):
            logger.warning("%s, so it was not replaced. Move it to get a new one.", conflict)
        else:
            self.write(name, content)

    def register_file(self, name: str) -> None:
        """Record the current content of the file `name` as written by this package."""
        self._record_digest(name, self.resolve_path(name).read_bytes())

    def delete_stale_files(self, prefix: str, current_names: Iterable[str]) -> None:
        """Delete recorded, unmodified files that start with `prefix`, except `current_names`."""
        for name in self._journal.keys() - set(current_names):
            has_prefix = name.startswith(prefix) and ".." not in Path(name).parts
            if has_prefix and not self.find_overwrite_conflict(name):
                (self.path / name).unlink(missing_ok=True)

    @cached_property
    def _journal(self) -> dict[str, set[str]]:
        """The digests of every version that was written, by file name."""
        path = self.resolve_path(JOURNAL_FILE_NAME)
        journal: dict[str, set[str]] = {}
        if path.exists():
            for line in path.read_text("utf-8", "replace").splitlines():
                digest, _, name = line.partition(" ")
                journal.setdefault(name, set()).add(digest)
        return journal

    def _record_digest(self, name: str, content: bytes) -> None:
        digest = compute_digest(content)
        with self._journal_lock:
            if digest not in self._journal.get(name, ()):
                # The leading newline terminates a line that was truncated by a full disk.
                with self.resolve_path(JOURNAL_FILE_NAME).open("a", encoding="utf-8") as file:
                    file.write(f"\n{digest} {name}")
                    file.flush()
                    os.fsync(file.fileno())
                self._journal.setdefault(name, set()).add(digest)


def compute_digest(*parts: bytes) -> str:
    """Return the first 128 bits of the SHA-256 of the concatenated `parts`, in hexadecimal."""
    return hashlib.sha256(b"".join(parts)).hexdigest()[:32]


@cache
def compute_package_digest() -> str:
    """Return a digest of this package's source. Unlike the version, it changes with any edit."""
    paths = sorted(Path(__file__).parents[1].rglob("*"))
    return compute_digest(*(path.read_bytes() for path in paths if path.suffix in _SOURCE_SUFFIXES))
