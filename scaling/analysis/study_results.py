"""Read-only access to a study's derived tables and stored scores."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from scaling.core.errors import ParameterError, StudyStateError
from scaling.core.text import format_names, normalize_name
from scaling.core.types import ClassCounts
from scaling.roc import Metric, RocCurve
from scaling.study import grid
from scaling.study.config.arms import BASELINE, Treatment
from scaling.study.storage import derived_tables
from scaling.study.storage.derived_tables import CELL_COLUMNS, RUN_COLUMNS, STANDARD_METRICS
from scaling.study.storage.manifest import RunEntry
from scaling.study.storage.scores import ScoreReader
from scaling.study.storage.store import StudyStore


@dataclass(frozen=True)
class RunStatus:
    """The completeness of a study.

    Attributes:
        planned_count: The number of runs in the experiment.
        finished_count: The number of runs that have results.
        missing_score_count: The number of finished runs whose score file was deleted.
        failures: The reason for each run that diverged or raised, by run name.
    """

    planned_count: int
    finished_count: int
    missing_score_count: int
    failures: dict[str, str]

    @property
    def unfinished_count(self) -> int:
        return self.planned_count - self.finished_count


def filter_cell(table: pd.DataFrame, cell: ClassCounts) -> pd.DataFrame:
    """Return the rows of `table` whose `n_pos` and `n_neg` equal `cell`."""
    return table[(table["n_pos"] == cell.n_pos) & (table["n_neg"] == cell.n_neg)]


class StudyResults:
    """The results stored in `directory`. No method modifies the directory or a public table.

    A cell is a grid point, (n_pos, n_neg). An arm is a variant of the experiment.
    """

    def __init__(self, directory: str | Path) -> None:
        self.store = StudyStore(directory)
        self.directory = self.store.directory
        self.manifest = self.store.load_manifest()
        self.score_store = ScoreReader(self.store, self.manifest)
        self.tables = derived_tables.load_tables(self.score_store)
        self.metrics = derived_tables.list_metrics(self.manifest)
        self._extra_tables: dict[str, derived_tables.DerivedTables] = {}

    @property
    def features(self) -> pd.DataFrame:
        """One row per run: `n_pos`, `n_neg`, `seed`, `arm`, `val_pos`, `val_neg`, the metrics."""
        return self.tables.features

    @property
    def runs(self) -> pd.DataFrame:
        """One row per run: its row count, steps, seconds, device and label changes."""
        return self.tables.runs

    @property
    def cells(self) -> pd.DataFrame:
        """One row per cell and arm: the metrics of the pooled folds, or the mean over seeds."""
        return self.tables.cells

    @property
    def curves(self) -> pd.DataFrame:
        """One row per vertex of each run's thinned ROC curve."""
        return self.tables.curves

    @cached_property
    def pooled_curves(self) -> pd.DataFrame:
        """The curves that laws are fitted to: one per cell, or one per run with a holdout."""
        curves = self.tables.pooled if self.manifest.is_cross_validated else self.curves
        return curves.merge(self.cells[[*CELL_COLUMNS, "split"]])

    @cached_property
    def bridge_curves(self) -> pd.DataFrame:
        """After an append: the largest cell's curves on each earlier split's validation rows."""
        curves = self.tables.pooled
        latest_split = len(self.manifest.split_digests) - 1
        if latest_split < 1 or curves.empty:
            return self.pooled_curves[:0]
        cells = self.cells[self.cells["split"] == latest_split]
        sizes = cells["n_pos"] + cells["n_neg"]
        largest_cells = cells.loc[sizes == sizes.max(), CELL_COLUMNS]
        return curves[curves["split"] < latest_split].merge(largest_cells)

    @cached_property
    def comparable_runs(self) -> pd.DataFrame:
        """`runs`, without the `training_auc` of runs that trained on a selected batch.

        Selected rows are harder than validation rows, so that AUC would hide overfitting.
        """
        selection_splits = [batch.split_index for batch in self.manifest.returned_selections]
        if not selection_splits or "training_auc" not in self.runs:
            return self.runs
        runs = self.runs.merge(self.cells[[*CELL_COLUMNS, "split"]], how="left")
        is_random_sample = runs.pop("split") < min(selection_splits)
        return runs.assign(training_auc=runs["training_auc"].where(is_random_sample))

    @cached_property
    def effective_validation_counts(self) -> ClassCounts:
        """The effective sample size of each validation class, allowing for clusters."""
        counts = self.cells.filter(["effective_pos", "effective_neg"]).dropna()
        if counts.empty:
            return self.manifest.validation_counts
        return ClassCounts(*(max(2, round(count)) for count in counts.iloc[-1]))

    @cached_property
    def arms(self) -> list[str]:
        """The arms that have a finished run."""
        return list(self.features["arm"].unique())

    @cached_property
    def failures(self) -> dict[str, str]:
        """The reason for each run that diverged or raised, by run name."""
        reasons = {str(entry): self.store.load_failure(entry.key) for entry in self.manifest.runs}
        return {name: reason for name, reason in reasons.items() if reason}

    @property
    def unfinished_run_count(self) -> int:
        return len(self.manifest.runs) - len(self.features)

    @cached_property
    def missing_score_count(self) -> int:
        """The number of finished runs whose score file was deleted. Their table rows remain."""
        keys = self.runs["file"].str.removesuffix(".parquet")
        return sum(not self.store.has_run(key) for key in keys)

    @property
    def run_status(self) -> RunStatus:
        return RunStatus(
            len(self.manifest.runs), len(self.features), self.missing_score_count, self.failures
        )

    @cached_property
    def target_metrics(self) -> list[str]:
        """The experiment's metrics, or AUC and the most extreme resolved rate of each tail."""
        if self.manifest.metrics:
            return list(dict.fromkeys(self.manifest.metrics))
        metrics = filter(self.resolves_tail, map(Metric.parse, STANDARD_METRICS))
        return ["AUC", *{metric.constrained_rate: metric.name for metric in metrics}.values()]

    @cached_property
    def comparison_cell(self) -> ClassCounts | None:
        """The largest cell that all arms share, or None if there is none or only one arm."""
        arm_counts = self.features.groupby(["n_pos", "n_neg", "seed"]).size()
        shared_runs = arm_counts[arm_counts == len(self.arms)].index
        cells = {ClassCounts(int(n_pos), int(n_neg)) for n_pos, n_neg, _ in shared_runs}
        if len(self.arms) < 2 or not cells:
            return None
        return self.select_largest_cell(cells)

    @property
    def reference_arms(self) -> dict[str, str]:
        """The arm that each arm is compared with, where both have finished runs."""
        return {
            arm: reference
            for arm, reference in self.manifest.reference_arms.items()
            if arm in self.arms and reference in self.arms
        }

    @property
    def model_arms(self) -> list[str]:
        """The arms that differ only in their model. Empty unless there are at least two."""
        arms = [arm for arm in self.arms if self.manifest.treatments.get(arm) == Treatment()]
        return arms if len(arms) > 1 and self.comparison_cell else []

    def resolves_tail(self, metric: Metric) -> bool:
        """Return whether `metric` fixes a rate that the validation counts resolve.

        The measured value is ignored, so the target metrics do not change as runs are added.
        """
        is_resolved = metric.is_resolved(0.5, *self.manifest.validation_counts)
        return bool(metric.constrained_rate) and is_resolved

    def resolve_arm(self, name: str | None = None) -> str:
        """Return the arm with this arm or model `name`, in any letter case, or the baseline.

        Raises:
            ParameterError: No arm matches `name`.
            StudyStateError: The arm has no finished run.
        """
        if name is None:
            return BASELINE if BASELINE in self.arms else self.arms[0]
        if name in self.arms:
            return name
        planned_arms = dict.fromkeys(run.arm for run in self.manifest.runs)
        aliases = [*((arm, arm) for arm in planned_arms), *self.manifest.model_kinds.items()]
        matches = [arm for arm, alias in aliases if normalize_name(alias) == normalize_name(name)]
        for arm in matches:
            if arm in self.arms:
                return arm
        if matches:
            raise StudyStateError(
                f"The study is incomplete: arm {name!r} has no finished run. Resume with "
                f"`scaling run {self.directory}`."
            )
        raise ParameterError(
            f"The study has no arm {name!r}. Available arms: {format_names(self.arms)}."
        )

    def get_arm_label(self, arm: str) -> str:
        """Return the display name of `arm`. Among several models, the baseline has its model's."""
        model_kind = self.manifest.model_kinds.get(arm, arm)
        is_baseline_model = arm == BASELINE and arm in self.model_arms
        return model_kind if is_baseline_model and model_kind not in self.arms else arm

    def filter_arm(self, table: pd.DataFrame, arm: str | None = None) -> pd.DataFrame:
        return table[table["arm"] == self.resolve_arm(arm)]

    def list_cells(self, arm: str | None = None) -> list[ClassCounts]:
        """Return the cells of `arm` that have a finished run, in ascending order of size."""
        pairs = self.filter_arm(self.cells, arm)[["n_pos", "n_neg"]].to_numpy(int).tolist()
        return grid.sort_cells([ClassCounts(*pair) for pair in pairs])

    def get_largest_cell(self, arm: str | None = None) -> ClassCounts:
        return self.select_largest_cell(self.list_cells(arm))

    def select_largest_cell(self, cells: Collection[ClassCounts]) -> ClassCounts:
        """Return the largest of `cells`. Ties go to the class ratio nearest the prevalence."""
        max_size = max(cell.total for cell in cells)
        largest = sorted(cell for cell in cells if grid.is_same_size(cell.total, max_size))
        return min(largest, key=lambda cell: abs(cell.positive_share - self.manifest.prevalence))

    def get_run_metrics(self, metrics: Iterable[str]) -> pd.DataFrame:
        """Return a copy of `features` that has a column for each of `metrics`."""
        return self._join_metrics("features", RUN_COLUMNS, metrics)

    def get_cell_metrics(self, metrics: Iterable[str]) -> pd.DataFrame:
        """Return a copy of `cells` that has a column for each of `metrics`."""
        return self._join_metrics("cells", CELL_COLUMNS, metrics)

    def get_measured_value(self, metric: str, cell: ClassCounts, arm: str | None = None) -> float:
        """Return `metric` at a trained `cell`: of its pooled folds, or the mean over its seeds."""
        rows = filter_cell(self.filter_arm(self.get_cell_metrics([metric]), arm), cell)
        return float(rows[Metric.parse(metric).name].mean())

    def scores(self, n_pos: int, n_neg: int, seed: int = 0, arm: str | None = None) -> pd.DataFrame:
        """Return one run's `label` and `score` for each validation `row`, counted from 0."""
        return self._load_run(ClassCounts(n_pos, n_neg), seed, arm)[["row", "label", "score"]]

    def curve(self, n_pos: int, n_neg: int, seed: int = 0, arm: str | None = None) -> RocCurve:
        """Return one run's exact ROC curve, at the data's prevalence."""
        return self.score_store.build_curve(self._load_run(ClassCounts(n_pos, n_neg), seed, arm))

    def load_pooled_scores(
        self, cell: ClassCounts, arm: str | None = None
    ) -> dict[int, pd.DataFrame]:
        """Return the scores of `cell`'s `pooled_curves` by seed. Empty if they were deleted."""
        records = self.score_store.load_records(self._list_entries(cell, arm))
        return self.score_store.pool_runs(records) if records else {}

    def _join_metrics(
        self, table_name: str, key_columns: list[str], metrics: Iterable[str]
    ) -> pd.DataFrame:
        """Return the derived table `table_name`, with missing `metrics` computed from the scores.

        Raises:
            StudyStateError: A metric is missing and all score files were deleted.
        """
        table: pd.DataFrame = getattr(self.tables, table_name).copy(deep=False)
        names = sorted({Metric.parse(metric).name for metric in metrics} - set(table.columns))
        if uncached := [name for name in names if name not in self._extra_tables]:
            self._require_scores(f"Computing {uncached[0]}")
            computed = derived_tables.compute_tables(self.score_store, uncached)
            self._extra_tables |= dict.fromkeys(uncached, computed)
        for name in names:
            extra_table = getattr(self._extra_tables[name], table_name)
            table = table.merge(extra_table[[*key_columns, name]], how="left")
        return table

    def _list_entries(self, cell: ClassCounts, arm: str | None) -> list[RunEntry]:
        entries = derived_tables.group_runs_by_cell(self.manifest)
        return entries.get((*cell, self.resolve_arm(arm)), [])

    def _load_run(self, cell: ClassCounts, seed: int, arm: str | None) -> pd.DataFrame:
        self._require_scores("Reading a run")
        entries = [entry for entry in self._list_entries(cell, arm) if entry.seed == seed]
        for entry, record in self.score_store.load_records(entries):
            return self.score_store.build_run_table(entry, record).reset_index(drop=True)
        raise ParameterError(f"The study has no run of {cell} with seed={seed}. See `features`.")

    def _require_scores(self, operation: str) -> None:
        if self.missing_score_count == len(self.runs):
            raise StudyStateError(
                f"{operation} needs the score files, which {self.directory} lacks. "
                "Run the study again."
            )
