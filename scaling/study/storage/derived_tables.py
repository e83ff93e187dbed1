"""The tables of metrics and thinned curves that are derived from a study's scores."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.csv

from scaling.core.errors import StudyStateError
from scaling.core.filesystem import compute_digest
from scaling.io.spreadsheet import encode_csv, escape_formula
from scaling.roc import Curve, RocCurve, roc_curve
from scaling.study.storage.cache import CACHE_DIRECTORY_NAME, CacheEntry, compute_file_digests
from scaling.study.storage.manifest import Manifest, RunEntry
from scaling.study.storage.scores import ScoreReader, StoredRuns
from scaling.study.storage.store import ROWS_FILE_NAME

STANDARD_METRICS = (
    "AUC",
    "AP",
    "balanced_accuracy",
    *(name for level in ("90", "99", "99.9") for name in (f"TNR@{level}%TPR", f"TPR@{level}%TNR")),
)
RUN_COLUMNS = ["n_pos", "n_neg", "seed", "arm"]
CELL_COLUMNS = ["n_pos", "n_neg", "arm"]

type CellKey = tuple[Any, ...]
"""The values of `CELL_COLUMNS`."""

_TABLE_NAMES = ("features", "runs", "cells", "curves", "pooled")
# A bridge curve needs this share of the earlier split's validation rows.
_MIN_BRIDGE_OVERLAP = 0.8


@dataclass(frozen=True)
class DerivedTables:
    """The tables that every analysis starts from."""

    features: pd.DataFrame
    """One row a finished run, and one column a metric."""
    runs: pd.DataFrame
    """One row a finished run, with its provenance."""
    cells: pd.DataFrame
    """One row a cell and arm: the metrics of its pooled folds, or the mean over its seeds."""
    curves: pd.DataFrame
    """One row for each vertex of each run's thinned curve."""
    pooled: pd.DataFrame
    """The same for each cell's pooled folds, and for its rows of each earlier `split`."""

    @classmethod
    def concatenate(cls, parts: Sequence[DerivedTables]) -> DerivedTables:
        columns = ([getattr(part, name) for part in parts] for name in _TABLE_NAMES)
        return cls(*(pd.concat(tables, ignore_index=True) for tables in columns))

    def group_by_cell(self) -> dict[CellKey, DerivedTables]:
        """Split every table by `CELL_COLUMNS`. This is the inverse of `concatenate`."""
        tables = (getattr(self, name) for name in _TABLE_NAMES)
        groups = [dict(list(table.groupby(CELL_COLUMNS))) if len(table) else {} for table in tables]
        features, runs, *_ = groups
        return {
            cell: DerivedTables(*(group.get(cell, pd.DataFrame()) for group in groups))
            for cell in features.keys() & runs.keys()
        }


def list_metrics(manifest: Manifest) -> list[str]:
    """Return the standard metrics, then those that the experiment adds."""
    return list(dict.fromkeys([*STANDARD_METRICS, *manifest.metrics]))


def group_runs_by_cell(manifest: Manifest) -> dict[CellKey, list[RunEntry]]:
    cells: dict[CellKey, list[RunEntry]] = {}
    for entry in manifest.runs:
        cells.setdefault((entry.n_pos, entry.n_neg, entry.arm), []).append(entry)
    return cells


def compute_tables(reader: ScoreReader, metrics: Sequence[str]) -> DerivedTables:
    """Derive the tables for `metrics` from the stored scores, without the cache.

    Raises:
        StudyStateError: No run is stored.
    """
    cells = group_runs_by_cell(reader.manifest).values()
    return _concatenate_cells(reader, [_compute_cell(reader, runs, metrics) for runs in cells])


def load_tables(reader: ScoreReader) -> DerivedTables:
    """Return the study's tables, deriving only the cells whose score files have changed.

    A run whose score file was deleted keeps its rows. Nothing is written.

    Raises:
        StudyStateError: The study has no finished run.
    """
    manifest = reader.manifest
    digests = _digest_run_files(reader)
    cached, cached_digests = _load_cache(reader)
    run_files = [entry.file_name for entry in manifest.runs]
    if cached and cached.runs["file"].tolist() == run_files and digests == cached_digests:
        return cached

    cached_cells = cached.group_by_cell() if cached else {}
    get_exported_cells = cache(lambda: _recover_exported_cells(reader))
    parts: list[DerivedTables | None] = []
    for cell, entries in group_runs_by_cell(manifest).items():
        expected = {entry.file_name for entry in entries}
        stored = expected & digests.keys()
        is_unchanged = all(digests[name] == cached_digests.get(name) for name in stored)
        if is_unchanged and stored <= _get_run_files(cached_cells.get(cell)) <= expected:
            part = cached_cells.get(cell)
        else:
            part = None
        if part is None and stored < expected:
            exported = get_exported_cells().get(cell)
            part = exported if stored < _get_run_files(exported) <= expected else None
        parts.append(part or _compute_cell(reader, entries, list_metrics(manifest)))
    return _concatenate_cells(reader, parts)


def save_tables(reader: ScoreReader, tables: DerivedTables) -> dict[str, str]:
    """Write `tables` for users and for the cache. Returns each file's digest by relative path."""
    parquet_files = {
        name: getattr(tables, name).to_parquet(index=False, compression="zstd")
        for name in _TABLE_NAMES
    }
    cache_files = {_get_cache_file_name(name): parquet_files[name] for name in _TABLE_NAMES}
    exported_files = {
        "features.csv": encode_csv(tables.features),
        "runs.csv": encode_csv(tables.runs.convert_dtypes()),
        "cells.csv": encode_csv(tables.cells),
        "curves.parquet": parquet_files["curves"],
        "pooled.parquet": parquet_files["pooled"],
    }
    digests = {}
    for name, content in (exported_files | cache_files).items():
        reader.store.files.write_if_unmodified(name, content)
        digests[name] = compute_digest(content)
    cache_digests = {name: digests[name] for name in cache_files}
    _get_cache_entry(reader).save(_digest_inputs(reader), _digest_run_files(reader), cache_digests)
    return digests


def build_vertex_table(curves: list[tuple[dict[str, Any], Curve]]) -> pd.DataFrame:
    """Return a long table of `tpr` and `tnr`, from pairs of identifying columns and a curve."""
    if not curves:
        return pd.DataFrame()
    keys = pd.DataFrame([key for key, _ in curves])
    repeated_keys = keys.loc[keys.index.repeat([len(curve.tpr) for _, curve in curves])]
    return repeated_keys.reset_index(drop=True).assign(
        tpr=np.concatenate([curve.tpr for _, curve in curves]),
        tnr=np.concatenate([curve.tnr for _, curve in curves]),
    )


def _concatenate_cells(reader: ScoreReader, parts: list[DerivedTables | None]) -> DerivedTables:
    if finished := [part for part in parts if part]:
        return DerivedTables.concatenate(finished)
    store = reader.store
    reasons = filter(None, (store.load_failure(entry.key) for entry in reader.manifest.runs))
    hint = next((f"The first failed because {reason}." for reason in reasons), "Run it.")
    raise StudyStateError(f"The study in {store.directory} has no finished run. {hint}")


def _compute_cell(
    reader: ScoreReader, entries: Sequence[RunEntry], metrics: Sequence[str]
) -> DerivedTables | None:
    """Derive the tables of one cell from its `entries`, or return None if none is stored."""
    stored_runs = reader.load_records(entries)
    if not stored_runs:
        return None
    features = []
    runs = []
    curves = []
    for entry, record in stored_runs:
        key = _get_run_columns(entry)
        curve = roc_curve(record.labels, record.scores).at_prevalence(reader.manifest.prevalence)
        point = curve.at_threshold(record.provenance.threshold)
        default_rates = {"default_TPR": point.tpr, "default_TNR": point.tnr}
        features.append(key | _measure_curve(curve, metrics) | default_rates)
        provenance = record.provenance.model_dump(exclude_none=True)
        runs.append(key | provenance | {"file": entry.file_name})
        curves.append((key, curve.thinned()))
    pooled_values, pooled_curves = _pool_cell(reader, stored_runs, metrics)
    cell = _average_runs(features) | {"split": stored_runs[0][0].split_index} | pooled_values
    return DerivedTables(
        features=pd.DataFrame(features),
        runs=pd.DataFrame(runs),
        cells=pd.DataFrame([cell]),
        curves=build_vertex_table(curves),
        pooled=build_vertex_table(pooled_curves),
    )


def _pool_cell(
    reader: ScoreReader, stored_runs: StoredRuns, metrics: Sequence[str]
) -> tuple[dict[str, float], list[tuple[dict[str, Any], Curve]]]:
    """Return the columns of `cells` and the curves of `pooled` that need a cell's row tables."""
    first_entry = stored_runs[0][0]
    split_index = first_entry.split_index
    is_cross_validated = reader.manifest.is_cross_validated
    is_clustered = reader.rows is not None and "cluster" in reader.rows
    if not (is_cross_validated or is_clustered or split_index):
        return {}, []
    values: dict[str, float] = {}
    curves = []
    for seed, table in reader.pool_runs(stored_runs).items():
        key = _get_run_columns(first_entry) | {"seed": seed}
        curve = reader.build_curve(table)
        if is_cross_validated:
            values |= _measure_curve(curve, metrics)
            curves.append((key | {"split": split_index}, curve.thinned()))
        if is_clustered:
            values["effective_pos"], values["effective_neg"] = np.round(curve.effective_sizes, 1)
        for earlier_index, bridge in _iter_bridge_curves(reader, table, split_index):
            curves.append((key | {"split": earlier_index}, bridge))
    return values, curves


def _iter_bridge_curves(
    reader: ScoreReader, table: pd.DataFrame, split_index: int
) -> Iterator[tuple[int, Curve]]:
    """Yield the index of each earlier split, and the curve of `table` on its validation rows."""
    split = reader.load_split(split_index)
    for earlier_index in range(split_index):
        earlier = reader.load_split(earlier_index)
        if not earlier or not split:
            continue
        shared = table[table.index.isin(earlier.row_indices[earlier.is_validation])]
        expected_count = len(table) * earlier.is_validation.sum() / split.is_validation.sum()
        if len(shared) >= _MIN_BRIDGE_OVERLAP * expected_count and shared["label"].nunique() == 2:
            yield earlier_index, roc_curve(shared["label"], shared["score"]).thinned()


def _get_run_columns(entry: RunEntry) -> dict[str, Any]:
    return {"n_pos": entry.n_pos, "n_neg": entry.n_neg, "seed": entry.seed, "arm": entry.arm}


def _measure_curve(curve: RocCurve, metrics: Sequence[str]) -> dict[str, float]:
    counts = {"val_pos": curve.n_pos, "val_neg": curve.n_neg}
    return counts | {name: curve.metric(name) for name in metrics}


def _average_runs(features: Sequence[Mapping[Any, Any]]) -> dict[str, Any]:
    """Return the row of `cells` that is the mean of one cell's rows of `features`."""
    first = features[0]
    names = [name for name in first if name not in RUN_COLUMNS]
    means = {name: np.mean([run[name] for run in features]) for name in names}
    counts = {name: round(means[name]) for name in ("val_pos", "val_neg")}
    return {name: first[name] for name in CELL_COLUMNS} | means | counts


def _get_run_files(tables: DerivedTables | None) -> set[str]:
    return set(tables.runs["file"]) if tables else set()


def _get_cache_entry(reader: ScoreReader) -> CacheEntry[dict[str, str]]:
    """Return the entry whose value has the digest of each score file that the tables came from."""
    return CacheEntry(reader.store.files, "tables", dict[str, str])


def _get_cache_file_name(table_name: str) -> str:
    return f"{CACHE_DIRECTORY_NAME}/tables-{table_name}.parquet"


def _digest_inputs(reader: ScoreReader) -> str:
    """Return a digest of all that the tables depend on, other than the runs."""
    manifest = reader.manifest
    inputs = [
        manifest.prevalence,
        list_metrics(manifest),
        manifest.split_digests,
        compute_file_digests(reader.store.directory, [ROWS_FILE_NAME]),
    ]
    return compute_digest(json.dumps(inputs).encode())


def _digest_run_files(reader: ScoreReader) -> dict[str, str]:
    file_names = [reader.store.get_run_path(entry.key).name for entry in reader.manifest.runs]
    return compute_file_digests(reader.store.root_files.path / "runs", file_names)


def _load_cache(reader: ScoreReader) -> tuple[DerivedTables | None, dict[str, str]]:
    """Return the cached tables, if they are valid, and the digests of their score files."""
    run_digests = _get_cache_entry(reader).load(_digest_inputs(reader))
    if run_digests is None:
        return None, {}
    paths = (reader.store.directory / _get_cache_file_name(name) for name in _TABLE_NAMES)
    return DerivedTables(*map(pd.read_parquet, paths)), run_digests


def _recover_exported_cells(reader: ScoreReader) -> dict[CellKey, DerivedTables]:
    """Read the users' tables, which are the only record of runs whose score files were deleted."""
    directory = reader.store.directory
    arm_names = {escape_formula(entry.arm): entry.arm for entry in reader.manifest.runs}
    options = pyarrow.csv.ConvertOptions(column_types={"arm": "string"})

    def read_csv(name: str) -> pd.DataFrame:
        table: pd.DataFrame = pyarrow.csv.read_csv(
            directory / name, None, None, options
        ).to_pandas()
        return table.assign(arm=table["arm"].map(arm_names)).dropna(subset=CELL_COLUMNS)

    try:
        features = read_csv("features.csv")
        curves = pd.read_parquet(directory / "curves.parquet")
        curves.attrs.clear()
        if (directory / "cells.csv").exists() or reader.manifest.is_cross_validated:
            cells = read_csv("cells.csv")
            pooled = pd.read_parquet(directory / "pooled.parquet")
        else:  # Format 1 had neither table.
            groups = features.groupby(CELL_COLUMNS, sort=False)
            cells = pd.DataFrame(_average_runs(runs.to_dict("records")) for _, runs in groups)
            cells["split"] = 0
            pooled = pd.DataFrame()
        return DerivedTables(features, read_csv("runs.csv"), cells, curves, pooled).group_by_cell()
    except OSError, ValueError, KeyError:
        return {}
