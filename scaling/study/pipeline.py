"""The sequence of steps behind each command that creates or updates a study.

Each function holds the study's lock while it writes, and leaves the derived tables up to date.
"""

import hashlib
import json
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from scaling.core.config import parse_settings
from scaling.core.errors import InputError
from scaling.core.filesystem import compute_digest
from scaling.data.column_types import ColumnType
from scaling.io.tables import TableSource
from scaling.study.config.arms import RelabelSettings
from scaling.study.config.experiment import EXPERIMENT_FILE_NAME
from scaling.study.config.sources import ExperimentSource, choose_study_directory, resolve_source
from scaling.study.design import build_design, resolve_training_spec
from scaling.study.execution.resources import ComputeResources
from scaling.study.execution.runner import Runner
from scaling.study.export import export_rows
from scaling.study.external_runs import CollectOptions, import_scores
from scaling.study.initialization import AppendCallback, initialize_study
from scaling.study.relabel_ranking import rank_rows_for_relabelling
from scaling.study.storage.cache import CacheEntry, compute_file_digests
from scaling.study.storage.derived_tables import load_tables, save_tables
from scaling.study.storage.manifest import Manifest
from scaling.study.storage.scores import ScoreReader
from scaling.study.storage.store import MANIFEST_FILE_NAME, ROWS_FILE_NAME, StudyStore
from scaling.training.resolve import get_preload_module

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class StudyCallbacks:
    """The steps that higher layers supply. They are called with the lock held."""

    on_start: Callable[[Manifest], None] = lambda manifest: None
    """Called once the manifest is known, before any training."""
    before_append: AppendCallback | None = None
    """Called before a round is archived because rows were appended."""


_NO_CALLBACKS = StudyCallbacks()


def train_study(
    experiment: Any,
    output_directory: str | Path | None,
    settings: Mapping[str, Any],
    *,
    workers: int | None = None,
    scheduler: Any = None,
    callbacks: StudyCallbacks = _NO_CALLBACKS,
) -> Path:
    """Train the runs that a study lacks, and return its directory.

    Args:
        experiment: The subject of `resolve_source`.
        output_directory: The study directory, by default NAME-study.
        settings: Overrides of the experiment's settings.
        workers: The number of local workers, by default one a core.
        scheduler: A Dask address or client to use instead of local workers.
        callbacks: The steps that higher layers supply.
    """
    source = resolve_source(experiment, settings)
    resources = ComputeResources(workers, scheduler)
    store = StudyStore(output_directory or choose_study_directory(source), source.input_paths)
    with store.lock(), resources:
        manifest = store.find_manifest()
        if manifest is None:
            resources.prestart_workers(preload_module=get_preload_module(source.experiment.model))
        request = _RequestCache(source, store)
        trained_count = 0
        if manifest and request.is_complete(manifest):
            callbacks.on_start(manifest)
        else:
            design = build_design(source, store)
            manifest = initialize_study(design, store, before_append=callbacks.before_append)
            callbacks.on_start(manifest)
            runner = Runner(store, design.dataset, design.history.splits, design.training_specs)
            trained_count = runner.train(design.runs.values(), "validation", resources)
            request.save_if_complete(manifest, _update_tables(store))
    if not trained_count:
        logger.info("Nothing to train: all %d runs are stored.", len(manifest.runs))
    return store.directory


def export_study(
    experiment: Any,
    output_directory: str | Path | None,
    settings: Mapping[str, Any],
    *,
    folds: bool | None = None,
    callbacks: StudyCallbacks = _NO_CALLBACKS,
) -> Path:
    """Write each run's row indices for another system to train, and return their directory.

    `folds` asks for cross-validation, in place of a holdout. None keeps the study's last choice.
    The other arguments are those of `train_study`.
    """
    source = resolve_source(experiment, settings)
    store = StudyStore(output_directory or choose_study_directory(source), source.input_paths)
    with store.lock():
        if folds is None:
            previous = store.find_manifest()
            folds = bool(previous and previous.allows_folds)
        design = build_design(source, store, train=False, cross_validate=folds)
        manifest = export_rows(design, store, folds, callbacks.before_append)
        callbacks.on_start(manifest)
        if manifest.runs:
            _update_tables(store)
    return store.directory / "rows"


def collect_study(
    scores: TableSource | Sequence[TableSource],
    output_directory: str | Path,
    options: CollectOptions,
) -> Path:
    """Add externally trained runs to a study, and return its directory.

    `scores` is a table, a file or a directory of files, or a list of those.
    """
    sources: list[Any] = list(scores) if isinstance(scores, list | tuple) else [scores]
    input_paths = [Path(source) for source in sources if isinstance(source, str | Path)]
    store = StudyStore(output_directory, input_paths)
    with store.lock():
        import_scores(sources, store, options)
        _update_tables(store)
    return store.directory


def refresh_tables(directory: str | Path) -> Path:
    """Bring the derived tables of the study in `directory` up to date, and return its path."""
    store = StudyStore(directory)
    store.load_manifest()  # Raises before the lock would create a directory.
    with store.lock():
        store.prepare_to_write()
        _update_tables(store)
    return store.directory


def rank_for_relabelling(
    data: Any,
    settings: Mapping[str, Any],
    *,
    strategy: str,
    share: float,
    in_sample: bool,
    workers: int | None,
) -> pd.DataFrame:
    """Return the `share` of the rows of `data` that `strategy` ranks first for relabelling."""
    values = {"strategy": strategy, "share": share, "in_sample": in_sample}
    relabel: RelabelSettings = parse_settings(RelabelSettings, values)
    source = resolve_source(data, settings)
    return rank_rows_for_relabelling(source, relabel, ComputeResources(workers))


def _update_tables(store: StudyStore) -> dict[str, str]:
    """Write the derived tables, and return the digest of each file."""
    reader = ScoreReader(store, store.load_manifest())
    return save_tables(reader, load_tables(reader))


class _RequestCache:
    """Detects a repeated `train_study` call without parsing its data.

    The data files are hashed on construction, before they are parsed, so a file that changes during
    training is read again by the next call. In-memory data and directories are never cached.
    """

    def __init__(self, source: ExperimentSource, store: StudyStore) -> None:
        self._source = source
        self._store = store
        self._entry = CacheEntry(store.files, "request", bool)
        self._data_digests: list[str] = []
        has_only_paths = source.table is None and source.validation_table is None
        if has_only_paths and all(path.is_file() for path in source.input_paths):
            for path in source.input_paths:
                with path.open("rb") as file:
                    self._data_digests.append(hashlib.file_digest(file, "sha256").hexdigest())

    def is_complete(self, manifest: Manifest) -> bool:
        """Return whether this request finished before, and its files are unchanged since."""
        # An experiment may be invalid for the earlier column types. The design reports real errors.
        with suppress(OSError, InputError):
            return bool(self._data_digests and self._entry.load(self._digest_inputs(manifest)))
        return False

    def save_if_complete(self, manifest: Manifest, table_digests: dict[str, str]) -> None:
        """Record the request, unless a run of `manifest` is missing."""
        if not self._data_digests or not all(self._store.has_run(run.key) for run in manifest.runs):
            return
        names = [MANIFEST_FILE_NAME, EXPERIMENT_FILE_NAME, ROWS_FILE_NAME]
        names += [f"splits/{digest}.parquet" for digest in manifest.split_digests]
        names += [f"runs/{run.file_name}" for run in manifest.runs]
        output_digests = compute_file_digests(self._store.directory, names) | table_digests
        self._entry.save(self._digest_inputs(manifest), True, output_digests)

    def _digest_inputs(self, manifest: Manifest) -> str:
        columns_by_type = manifest.data_summary.columns_by_type if manifest.data_summary else {}
        column_types = {
            name: ColumnType(column_type)
            for column_type, names in columns_by_type.items()
            for name in names
        }
        experiment = self._source.experiment
        models = [
            resolve_training_spec(self._source, column_types, arm).hashed_settings
            for arm in experiment.all_arms
        ]
        inputs = [experiment.model_dump(mode="json"), models, self._data_digests]
        return compute_digest(json.dumps(inputs).encode())
