"""A study directory: its manifest, run scores, splits, rows and earlier rounds."""

import errno
import hashlib
import io
import json
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import filelock
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pydantic import ConfigDict, Field, ValidationError

from scaling.core.errors import StudyStateError
from scaling.core.filesystem import OutputDirectory, write_atomically
from scaling.core.types import BoolArray
from scaling.data.splits import Split
from scaling.study.config.run_spec import KEY_LENGTH
from scaling.study.storage import migrations
from scaling.study.storage.cache import CACHE_DIRECTORY_NAME
from scaling.study.storage.manifest import FORMAT_VERSION, Manifest, StoredModel

logger = logging.getLogger(__name__)

MANIFEST_FILE_NAME = "study.json"
ROWS_FILE_NAME = "rows.parquet"
TABLE_FILE_NAMES = ("features.csv", "runs.csv", "cells.csv", "curves.parquet", "pooled.parquet")
REPORT_FILE_NAMES = ("laws.json", "report.html")

_ROUND_FILE_NAMES = (*TABLE_FILE_NAMES, *REPORT_FILE_NAMES, ROWS_FILE_NAME)
_ALIASES_FILE_NAME = "splits/aliases.parquet"
_READ_ONLY_ERRNOS = (errno.EACCES, errno.EPERM, errno.EROFS)
_KEY_PATTERN = re.compile(f"[0-9a-f]{{{KEY_LENGTH}}}")
# The Parquet column of each field of a split.
_SPLIT_COLUMNS = {
    "identities": "identities",
    "folds": "folds",
    "is_validation": "validates",
    "is_training": "trains",
}


class Provenance(StoredModel):
    """How a run was trained. The keys are columns of `runs.csv`; extra ones are label counts."""

    model_config = ConfigDict(extra="allow")

    threshold: float
    row_count: Annotated[int | None, Field(alias="rows")] = None
    step_count: Annotated[int | None, Field(alias="steps")] = None
    seconds: float | None = None
    device: str | None = None
    parameter_count: Annotated[int | None, Field(alias="parameters")] = None
    training_auc: float | None = None


@dataclass(frozen=True)
class RunRecord:
    """The true labels and the scores of a run, in the order of its split's validation rows."""

    labels: BoolArray
    scores: NDArray[np.floating]
    provenance: Provenance


def make_safe_file_name(text: str) -> str:
    """Return a portable file name for `text`. Different texts give different names."""
    slug = re.sub(r"[^a-z0-9_]+", "-", text.lower()).strip("-")[:40]
    if slug == text:
        return slug
    return f"{slug}-{hashlib.sha256(text.encode()).hexdigest()[:6]}"


class StudyStore:
    """Reads and writes the study in `directory`, and never overwrites `input_paths`.

    An archived round is a study too. Its `root_files` are those of the enclosing study, which holds
    the runs, splits and forecasts of all rounds.
    """

    def __init__(self, directory: str | Path, input_paths: Iterable[Path] = ()) -> None:
        self.files = OutputDirectory(directory, input_paths)
        self.directory = self.files.path
        parent = self.directory.resolve().parent
        is_round = parent.name == "rounds" and (parent.parent / MANIFEST_FILE_NAME).is_file()
        self.root_files = OutputDirectory(parent.parent) if is_round else self.files

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Hold the write lock, which the operating system releases if this process is killed."""
        if self.directory.is_file():
            raise StudyStateError(f"{self.directory} is a file. Name a directory for the study.")
        is_new_directory = not self.directory.exists()
        lock_path = self.files.resolve_path(".lock")
        lock = self._acquire_lock(lock_path)
        self.files.reload_journal()
        try:
            yield
        finally:
            lock.release()
            # A command that was refused leaves no files behind.
            if set(self.directory.iterdir()) <= {lock_path}:
                with suppress(OSError):
                    lock_path.unlink(missing_ok=True)
                    if is_new_directory:
                        self.directory.rmdir()

    def load_manifest(self) -> Manifest:
        """Read the manifest. Raises StudyStateError if it is absent, corrupt or too new."""
        path = self.directory / MANIFEST_FILE_NAME
        try:
            content = json.loads(path.read_bytes())
            if content["format"] not in range(1, FORMAT_VERSION + 1):
                raise StudyStateError(
                    f"{self.directory} is a study of format {content['format']}, and this release "
                    f"reads up to format {FORMAT_VERSION}. Upgrade roc-scaling to open it."
                )
            return Manifest.model_validate(migrations.upgrade_manifest(content, self.directory))
        except FileNotFoundError, NotADirectoryError:
            raise StudyStateError(
                f"{self.directory} is not a study: it has no {MANIFEST_FILE_NAME}. "
                "Create one with `scaling run`."
            ) from None
        except json.JSONDecodeError, UnicodeDecodeError, ValidationError, KeyError, TypeError:
            raise StudyStateError(
                f"{path} is corrupt. Delete it and run the experiment again: its runs are kept."
            ) from None

    def find_manifest(self) -> Manifest | None:
        """Return the manifest, or None if the directory has none."""
        return self.load_manifest() if (self.directory / MANIFEST_FILE_NAME).exists() else None

    def list_earlier_rounds(self) -> list[StudyStore]:
        """Return the archived rounds, oldest first."""
        paths = self.directory.glob(f"rounds/*/{MANIFEST_FILE_NAME}")
        numbers = sorted(
            (path.parent.name for path in paths if path.parent.name.isdecimal()), key=int
        )
        return [StudyStore(self.directory / "rounds" / number) for number in numbers]

    def iter_manifests(self) -> Iterator[Manifest]:
        """Yield the manifest of every round, newest first."""
        for store in [self, *reversed(self.list_earlier_rounds())]:
            if manifest := store.find_manifest():
                yield manifest

    def prepare_to_write(self) -> None:
        """Raise OverwriteError if a study's files would replace the user's. Migrates old ones."""
        manifest = self.find_manifest()
        if manifest is None:
            self.files.require_writable(_ROUND_FILE_NAMES)
        elif manifest.format_version == 1:
            migrations.register_format_1_files(self.files)
        elif manifest.format_version == 2:
            migrations.delete_format_2_caches(self.files)
        self.files.require_not_inputs(_ROUND_FILE_NAMES)

    def save_manifest(self, manifest: Manifest) -> None:
        """Write `manifest`. One of format 1 is written as format 2, which has the same meaning."""
        if (self.directory / MANIFEST_FILE_NAME).exists():
            # It was read as a valid manifest, so it may be replaced even if it was edited.
            self.files.register_file(MANIFEST_FILE_NAME)
        current = manifest.model_copy(update={"format_version": max(2, manifest.format_version)})
        self.files.write(MANIFEST_FILE_NAME, current.model_dump_json(indent=1))

    def archive_round(self, round_number: int) -> None:
        """Copy the study's files to `rounds/`. The manifest is last, and completes the copy."""
        manifest_path = self.files.resolve_path(f"rounds/{round_number}/{MANIFEST_FILE_NAME}")
        archive = OutputDirectory(manifest_path.parent)
        cached_tables = self.directory.glob(f"{CACHE_DIRECTORY_NAME}/tables*")
        cache_names = [f"{CACHE_DIRECTORY_NAME}/{path.name}" for path in cached_tables]
        for name in (*_ROUND_FILE_NAMES, *cache_names, MANIFEST_FILE_NAME):
            path = self.files.resolve_path(name)
            if path.is_file():
                archive.write_if_unmodified(name, path.read_bytes())

    def has_run(self, key: str) -> bool:
        return self.get_run_path(key).exists()

    def get_run_path(self, key: str) -> Path:
        return self._get_keyed_path("runs", key)

    def save_run(self, key: str, record: RunRecord) -> None:
        """Store `record` under `key`, and delete any earlier failure."""
        table = pa.table(
            {"label": record.labels, "score": record.scores},
            metadata={"provenance": record.provenance.model_dump_json(exclude_none=True)},
        )
        self._write_keyed_file(f"runs/{key}.parquet", _serialize_parquet(table))
        self._get_failure_path(key).unlink(missing_ok=True)

    def load_run(self, key: str) -> RunRecord | None:
        """Return the record under `key`, or None if it is missing or corrupt."""
        table = _read_parquet(self.get_run_path(key))
        if table is None:
            return None
        try:
            provenance = Provenance.model_validate_json(table.schema.metadata[b"provenance"])
        except ValidationError:
            return None
        return RunRecord(table["label"].to_numpy(), table["score"].to_numpy(), provenance)

    def save_failure(self, key: str, reason: str) -> None:
        self._write_keyed_file(f"runs/{key}.failed", reason.encode())

    def load_failure(self, key: str) -> str | None:
        """Return why the run under `key` failed, or None if it did not."""
        path = self._get_failure_path(key)
        return path.read_text("utf-8") if path.is_file() and not path.is_symlink() else None

    def save_split(self, split: Split) -> None:
        """Store `split` under its digest, unless an intact copy is stored."""
        if _read_parquet(self._get_keyed_path("splits", split.digest)) is None:
            columns = {column: getattr(split, field) for field, column in _SPLIT_COLUMNS.items()}
            content = _serialize_parquet(pa.table(columns))
            self._write_keyed_file(f"splits/{split.digest}.parquet", content)

    def load_split(self, digest: str, identities: NDArray[np.uint64]) -> Split | None:
        """Return the split under `digest`, with row indices into `identities`.

        Returns None if the file is missing or corrupt, or has a row that `identities` lacks.
        """
        table = _read_parquet(self._get_keyed_path("splits", digest))
        if table is None:
            return None
        fields = {field: table[column].to_numpy() for field, column in _SPLIT_COLUMNS.items()}
        row_indices = pd.Index(identities).get_indexer(pd.Index(fields["identities"]))
        return Split(**fields, row_indices=row_indices) if row_indices.min() >= 0 else None

    def save_identity_aliases(self, aliases: pd.Series) -> None:
        table = pa.table({"identity": aliases.index.to_numpy(), "alias": aliases.to_numpy()})
        self._write_keyed_file(_ALIASES_FILE_NAME, _serialize_parquet(table))

    def load_identity_aliases(self) -> pd.Series:
        """Return the identities that rows had in format 1 or 2, indexed by their current ones."""
        table = _read_parquet(self.root_files.path / _ALIASES_FILE_NAME)
        if table is None:
            return pd.Series(index=pd.Index([], dtype=np.uint64), dtype=np.uint64)
        return pd.Series(table["alias"].to_numpy(), table["identity"].to_numpy())

    def save_rows(self, rows: pd.DataFrame) -> None:
        table = pa.Table.from_pandas(rows, preserve_index=False)
        self.files.write(ROWS_FILE_NAME, _serialize_parquet(table))

    def load_rows(self) -> pd.DataFrame | None:
        """Return each row's `identity` and `row`, and any `cluster`, `segment` and `selection`."""
        table = _read_parquet(self.directory / ROWS_FILE_NAME)
        return None if table is None else table.to_pandas()

    def _acquire_lock(self, path: Path) -> filelock.BaseFileLock:
        lock = filelock.FileLock(path)
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            lock.acquire(blocking=False)
        except filelock.Timeout:
            logger.info("Waiting for another command to finish with %s.", self.directory)
            lock.acquire()
        except OSError as error:
            if error.errno not in _READ_ONLY_ERRNOS:
                raise
            raise StudyStateError(
                f"{self.directory} is read-only ({error.strerror}), and this command writes to it. "
                "Make it writable, or use a writable copy. `forecast`, `plan`, `fit` and `check` "
                "only read a study."
            ) from None
        return lock

    def _get_keyed_path(self, subdirectory: str, key: str) -> Path:
        if not _KEY_PATTERN.fullmatch(key):
            raise StudyStateError(
                f"{self.directory / MANIFEST_FILE_NAME} is corrupt: {key[:40]!r} is not a hash."
            )
        return self.root_files.path / subdirectory / f"{key}.parquet"

    def _get_failure_path(self, key: str) -> Path:
        return self.get_run_path(key).with_suffix(".failed")

    def _write_keyed_file(self, name: str, content: bytes) -> None:
        """Write to `runs/` or `splits/`, whose files cannot be the user's and are not journaled."""
        path = self.root_files.resolve_path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)


def _serialize_parquet(table: pa.Table) -> bytes:
    sink = io.BytesIO()
    pq.write_table(table, sink, use_dictionary=False, write_page_checksum=True)
    return sink.getvalue()


def _read_parquet(path: Path) -> pa.Table | None:
    """Return the table at `path`, or None if the file is missing or fails its checksums."""
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            return file.read(use_threads=False)
    except FileNotFoundError, pa.ArrowException:
        return None
    except OSError as error:
        # Arrow reports corrupt content as an OSError without an errno.
        if error.errno is not None:
            raise
        return None
