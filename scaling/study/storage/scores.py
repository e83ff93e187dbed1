"""Join stored scores with their rows, for one run or pooled over the folds of a cell."""

from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np
import pandas as pd

from scaling.core.types import FloatArray
from scaling.data.splits import Split
from scaling.roc import RocCurve, roc_curve
from scaling.study.storage.manifest import Manifest, RunEntry
from scaling.study.storage.store import RunRecord, StudyStore

type StoredRuns = list[tuple[RunEntry, RunRecord]]


class ScoreReader:
    """Reads the scores of the runs in `manifest` from `store`."""

    def __init__(self, store: StudyStore, manifest: Manifest) -> None:
        self.store = store
        self.manifest = manifest
        self.load_split = cache(self._read_split)

    @cached_property
    def rows(self) -> pd.DataFrame | None:
        """The content of `rows.parquet`, or None if the study has none."""
        return self.store.load_rows()

    def load_records(self, entries: Sequence[RunEntry]) -> StoredRuns:
        """Return the records of those `entries` that are stored and intact."""
        return [(entry, record) for entry in entries if (record := self.store.load_run(entry.key))]

    def build_run_table(self, entry: RunEntry, record: RunRecord) -> pd.DataFrame:
        """Return one run's `row`, `label`, `score` and any `cluster` and `segment`.

        The index is each row's index in `rows`. `row` is missing if the study lacks its rows.
        """
        columns = {"label": record.labels, "score": record.scores}
        split = self.load_split(entry.split_index)
        if self.rows is None or (split is None and not self.manifest.is_external):
            return pd.DataFrame({"row": pd.array([None] * len(record.labels), "Int64"), **columns})
        rows = self.rows
        if split is not None:
            rows = rows.iloc[split.get_validation_indices(entry.seed)]
        return rows.drop(columns="identity").assign(**columns)

    def pool_runs(self, runs: StoredRuns) -> dict[int, pd.DataFrame]:
        """Return the score tables of one cell's `runs`, by seed.

        A holdout gives one table a run. Folds are rank-normalized and concatenated under seed 0.
        """
        tables = {entry.seed: self.build_run_table(entry, record) for entry, record in runs}
        if not self.manifest.is_cross_validated:
            return tables
        prevalence = self.manifest.prevalence
        folds = [fold.assign(score=_normalize_ranks(fold, prevalence)) for fold in tables.values()]
        return {0: pd.concat(folds)}

    def build_curve(self, table: pd.DataFrame) -> RocCurve:
        """Return the ROC curve of `table` at the study's prevalence, with clusters as groups."""
        groups = table["cluster"].to_numpy() if "cluster" in table else None
        curve = roc_curve(table["label"].to_numpy(), table["score"].to_numpy(), groups=groups)
        return curve.at_prevalence(self.manifest.prevalence)

    def _read_split(self, index: int) -> Split | None:
        digests = self.manifest.split_digests
        if self.rows is None or index >= len(digests):
            return None
        return self.store.load_split(digests[index], self.rows["identity"].to_numpy())


def _normalize_ranks(fold: pd.DataFrame, prevalence: float) -> FloatArray:
    """Map each score of `fold` to its mid-rank in (0, 1), since each model has its own scale.

    Rows are weighted to `prevalence`. Otherwise a fold with more positives would rank them lower.
    """
    labels = fold["label"].to_numpy()
    weights = np.where(labels, prevalence / labels.sum(), (1 - prevalence) / (~labels).sum())
    _, score_indices = np.unique(fold["score"].to_numpy(), return_inverse=True)
    score_weights = np.bincount(score_indices, weights)
    mid_ranks = np.cumsum(score_weights) - score_weights / 2
    return np.asarray(mid_ranks[score_indices].round(12))
