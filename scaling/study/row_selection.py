"""Score a pool of unlabelled rows with a study's model, and compose a batch of them to label."""

import logging
from dataclasses import dataclass

import numpy as np
import pandas as pd

from scaling.core.errors import ParameterError, StudyStateError
from scaling.core.types import BoolArray, IndexArray
from scaling.data.column_types import ColumnType, parse_column
from scaling.data.dataset import Dataset
from scaling.data.hashing import hash_column, sum_hashes
from scaling.data.splits import FOLD_COUNT
from scaling.io.columns import find_column
from scaling.io.tables import TableSource, read_table
from scaling.roc import Metric
from scaling.selection.committee import Committee, Fold, build_committee, list_committee_requests
from scaling.selection.decision import is_at_chance
from scaling.selection.replay import Replay, list_training_sizes, replay_strategies
from scaling.selection.strategies import Strategy, choose_rows
from scaling.study.config.sources import ExperimentSource
from scaling.study.design import Design, build_design
from scaling.study.execution.executor import open_executor
from scaling.study.execution.resources import ComputeResources
from scaling.study.pool_sample import PoolSample, sample_pool
from scaling.study.storage.store import StudyStore
from scaling.training.spec import TrainingSpec

_MAX_REPLAY_TRAINING_ROWS = 24_000
_MAX_VALIDATION_ROWS = 50_000
_MAX_CANDIDATE_COUNT = 500_000
_MIN_CANDIDATES_PER_ROW = 5
# Above this share of duplicates among the labelled rows, equal inputs are distinct examples.
_MAX_DUPLICATE_SHARE = 0.05
_SEED = 0

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class ScoredPool:
    """The candidates for a batch, with the evidence for choosing among them.

    Attributes:
        sample: The uniform sample of the pool.
        candidate_indices: The rows of `sample` that are neither labelled already nor repeats.
        committee: The predictions for those candidates.
        replay: None if the model is at chance, or a class is too small for a replay.
    """

    sample: PoolSample
    candidate_indices: IndexArray
    committee: Committee
    replay: Replay | None

    @property
    def pool_size(self) -> int:
        """The estimated number of candidates in the whole pool."""
        candidate_share = len(self.candidate_indices) / len(self.sample.rows.cells)
        return round(candidate_share * self.sample.total_row_count)

    def choose_batch(
        self, strategy: Strategy, metric: Metric, count: int, random_count: int
    ) -> tuple[IndexArray, BoolArray]:
        """Return `count` shuffled indices of `sample`, and a mask of the `random_count` random."""
        rng = np.random.default_rng(_SEED)
        shuffled = rng.permutation(len(self.candidate_indices))
        random_indices, remaining = np.split(shuffled, [random_count])
        committee = Committee(self.committee.logits[:, remaining], self.committee.curve)
        chosen = choose_rows(strategy, committee, metric, count - random_count, _SEED + 1)
        order = rng.permutation(count)
        indices = np.concatenate([random_indices, remaining[chosen]])[order]
        return self.candidate_indices[indices], order < random_count


def load_trained_design(source: ExperimentSource, store: StudyStore) -> Design:
    """Return the design of `source`. Raises StudyStateError unless `store` was trained on it."""
    design = build_design(source, store)
    manifest = store.load_manifest()
    stored_keys = {entry.key for entry in manifest.runs}
    has_same_split = manifest.split_digests[-1:] == [design.split.digest]
    stale_arms = {arm for arm, _, _ in design.runs} - {
        arm for (arm, _, _), run in design.runs.items() if run.compute_key() in stored_keys
    }
    if not has_same_split or stale_arms:
        changed = "model" if has_same_split else "data"
        raise StudyStateError(
            f"The {changed} has changed since {store.directory} was trained. Run the study again."
        )
    return design


def score_pool(
    design: Design,
    arm: str,
    pool: TableSource,
    count: int,
    metric: Metric,
    resources: ComputeResources,
    store: StudyStore,
) -> ScoredPool:
    """Sample `pool`, score the sample with the model of `arm`, and replay the strategies.

    Raises:
        ParameterError: The pool has fewer than `count` distinct unlabelled rows.
        ModelError: A training job failed.
    """
    dataset = design.dataset
    spec_hash = next(run.spec_hash for (name, _, _), run in design.runs.items() if name == arm)
    spec = design.training_specs[spec_hash]
    min_size = _MIN_CANDIDATES_PER_ROW * count
    max_size = max(_choose_candidate_count(count, spec, dataset), min_size)
    sample = sample_pool(pool, list(dataset.columns), min_size, max_size)
    table = _append_inputs(dataset, parse_pool_inputs(sample, dataset))
    candidate_indices = _find_new_rows(table, dataset)
    if len(candidate_indices) < count:
        raise ParameterError(
            f"`count` is {count:,}, but only {len(candidate_indices):,} of "
            f"{len(sample.rows.cells):,} rows of the pool are distinct and not labelled already."
        )

    committee_folds = _list_folds(design, design.largest_cell.total, include_selected=True)
    replay_size = min(design.largest_cell.total, _MAX_REPLAY_TRAINING_ROWS)
    replay_folds = _list_folds(design, replay_size, include_selected=False)
    # Only the rows that a job uses are encoded, which matters for text and images.
    labelled_rows = np.unique(
        np.concatenate([np.r_[fold] for fold in committee_folds + replay_folds])
    )
    committee_folds = _reindex_folds(committee_folds, labelled_rows)
    replay_folds = _reindex_folds(replay_folds, labelled_rows)
    labels = dataset.labels[labelled_rows]
    table = table.iloc[np.r_[labelled_rows, len(dataset.labels) + candidate_indices]]

    requests = list_committee_requests(committee_folds, np.arange(len(labels), len(table)))
    training_sizes = [len(request.training_rows) for request in requests]
    training_sizes += list_training_sizes(replay_folds, metric)
    log_directory = store.root_files.resolve_path("logs").absolute()
    with open_executor(
        spec, table, dataset.column_types, labels, training_sizes, resources, log_directory
    ) as executor:
        logger.info(
            "Scoring %s of the pool's %s rows.",
            f"{len(candidate_indices):,}",
            f"{sample.total_row_count:,}",
        )
        committee = build_committee(labels, committee_folds, executor.train(requests))
        replay = None
        if not is_at_chance(committee.curve):
            logger.info("Replaying the strategies in the labelled rows.")
            replay = replay_strategies(labels, replay_folds, metric, executor.train)
    return ScoredPool(sample, candidate_indices, committee, replay)


def parse_pool_inputs(sample: PoolSample, dataset: Dataset) -> pd.DataFrame:
    """Return the input columns of `dataset` from `sample`. Strings in the study stay strings."""
    rows = sample.rows
    names = {name: find_column(rows.cells, name) for name in dataset.columns}
    string_columns = [
        pool_name
        for name, pool_name in names.items()
        if pd.api.types.is_string_dtype(dataset.table[name])
    ]
    table = rows.parse_columns(text_columns=string_columns)
    return table[list(names.values())].set_axis(list(names), axis=1)


def _choose_candidate_count(count: int, spec: TrainingSpec, dataset: Dataset) -> int:
    """Return how many pool rows to score for a batch of `count`: fewer if scoring is costly."""
    has_media = {ColumnType.TEXT, ColumnType.IMAGE} & set(dataset.column_types.values())
    if has_media or not spec.is_light:
        return min(max(10 * count, 20_000), _MAX_CANDIDATE_COUNT)
    return min(max(100 * count, 100_000), _MAX_CANDIDATE_COUNT)


def _append_inputs(dataset: Dataset, pool_inputs: pd.DataFrame) -> pd.DataFrame:
    """Return the inputs of `dataset` followed by `pool_inputs`, with one dtype per column."""
    concatenated = pd.concat([dataset.table, pool_inputs])
    return read_table(concatenated.reset_index(drop=True)).set_axis(concatenated.index)


def _find_new_rows(table: pd.DataFrame, dataset: Dataset) -> IndexArray:
    """Return the indices, among the pool rows of `table`, of those that repeat no earlier row."""
    columns = (parse_column(table[name], type_) for name, type_ in dataset.column_types.items())
    is_repeat = pd.Index(sum_hashes(map(hash_column, columns), len(table))).duplicated()
    is_labelled_repeat, is_pool_repeat = np.split(is_repeat, [len(dataset.labels)])
    if is_labelled_repeat.mean() > _MAX_DUPLICATE_SHARE:
        return np.arange(len(is_pool_repeat))
    return np.flatnonzero(~is_pool_repeat)


def _list_folds(design: Design, max_training_size: int, include_selected: bool) -> list[Fold]:
    """Return the study's folds. A holdout gives five, with different four fifths of its rows."""
    split = design.split
    labels = design.dataset.labels
    is_holdout = split.fold_count == 1
    folds = []
    for seed in range(FOLD_COUNT if is_holdout else split.fold_count):
        rng = np.random.default_rng(seed)
        rows = split.get_training_indices(seed)
        if not include_selected:
            rows = rows[design.data.selection_numbers[rows] == 0]
        size = len(rows) - len(rows) // FOLD_COUNT if is_holdout else len(rows)
        validation_rows = split.get_validation_indices(seed)
        folds.append(
            Fold(
                _subsample(rows, labels, min(size, max_training_size), rng),
                _subsample(validation_rows, labels, _MAX_VALIDATION_ROWS, rng),
            )
        )
    return folds


def _subsample(
    rows: IndexArray, labels: BoolArray, max_size: int, rng: np.random.Generator
) -> IndexArray:
    """Return a shuffled sample of at most `max_size` of `rows`, with their class ratio."""
    shuffled = rng.permutation(rows)
    by_class = np.argsort(labels[shuffled], kind="stable")
    positions = np.linspace(0, len(rows) - 1, min(max_size, len(rows))).round().astype(np.intp)
    return shuffled[np.sort(by_class[positions])]


def _reindex_folds(folds: list[Fold], sorted_rows: IndexArray) -> list[Fold]:
    """Replace each row index in `folds` by its index in `sorted_rows`."""
    return [Fold(*(np.searchsorted(sorted_rows, rows) for rows in fold)) for fold in folds]
