"""The specification and hash of one run, and the construction of its training set.

An arm that relabels ranks its rows by the scores of other runs, its *selectors*. These are stored,
and shared between arms, like any run.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from scaling.core.errors import InsufficientDataError
from scaling.core.types import BoolArray, ClassCounts, FloatArray, IndexArray
from scaling.data.dataset import Dataset
from scaling.data.label_noise import assign_folds
from scaling.data.sampling import NestedSampler
from scaling.data.splits import Split
from scaling.study.config.arms import TreatedLabels, Treatment

KEY_LENGTH = 24
"""The number of hexadecimal digits in the key of a stored run."""

ScoreTarget = Literal["validation", "sample"]
"""The rows that a run scores: its validation rows, or the (held-out) rows of its cell."""


@dataclass(frozen=True)
class RunSpec:
    """Everything that determines the scores of one run."""

    spec_hash: str
    """The hash of the training spec and the column types."""
    split_digest: str
    cell: ClassCounts
    seed: int
    treatment: Treatment
    selector_fold: tuple[int, int] | None = None
    """The index of the fold of the cell that a selector holds out, and the number of folds."""
    legacy_key: str | None = field(default=None, compare=False)
    """The key under which a study of format 1 stored the validation scores."""

    def compute_key(self, target: ScoreTarget = "validation") -> str:
        """Return the key under which the scores of `target` are stored."""
        if self.legacy_key and target == "validation":
            return self.legacy_key
        return hashlib.sha256(f"{self._hashed_text}|{target}".encode()).hexdigest()[:KEY_LENGTH]

    @cached_property
    def _hashed_text(self) -> str:
        """A change to this text orphans every stored run."""
        treatment = self.treatment.model_dump_json(exclude_defaults=True)
        parts = (self.spec_hash, self.split_digest, tuple(self.cell), self.seed, treatment)
        return "|".join(map(str, (*parts, self.selector_fold)))

    def list_selectors(self) -> list[RunSpec]:
        """Return the runs whose scores rank this run's rows for relabelling, in fold order."""
        relabel = self.treatment.relabel
        if relabel is None or relabel.strategy == "random":
            return []
        noise_only = self.treatment.model_copy(update={"relabel": None, "add_rows": 0.0})
        selector = replace(self, treatment=noise_only, legacy_key=None)
        if relabel.in_sample:
            return [selector]
        fold_count = relabel.folds
        return [replace(selector, selector_fold=(fold, fold_count)) for fold in range(fold_count)]


@dataclass(frozen=True)
class TrainingSet(TreatedLabels):
    """The dataset `rows` that a run trains on, and the `target_rows` that it can score."""

    rows: IndexArray
    target_rows: dict[ScoreTarget, IndexArray]


class TrainingSetBuilder:
    """Draws and treats the training rows of runs.

    Args:
        dataset: The study's rows.
        splits: Every split that a run may refer to.
        load_margins: Returns a selector's stored scores minus its threshold.
    """

    def __init__(
        self,
        dataset: Dataset,
        splits: list[Split],
        load_margins: Callable[[RunSpec], NDArray[np.floating]],
    ) -> None:
        self._dataset = dataset
        self._splits = {split.digest: split for split in splits}
        self._load_margins = load_margins
        self._get_sampler = cache(self._create_sampler)

    def draw_rows(self, run: RunSpec) -> IndexArray:
        """Return the indices of the rows of `run`'s cell, then of those that its arm adds."""
        fold = run.seed % self._splits[run.split_digest].fold_count
        sampler = self._get_sampler(run.split_digest, fold)
        added_counts = run.treatment.count_added_rows(run.cell)
        added_rows = sampler.draw_sample(added_counts, run.seed, offset=run.cell)
        return np.append(sampler.draw_sample(run.cell, run.seed), added_rows)

    def get_validation_rows(self, run: RunSpec) -> IndexArray:
        return self._splits[run.split_digest].get_validation_indices(run.seed)

    def build(self, run: RunSpec) -> TrainingSet:
        """Return the training set of `run`. The scores of its selectors must be stored.

        Raises:
            InsufficientDataError: A selector's cell has fewer clusters than folds.
        """
        rows = self.draw_rows(run)
        cell_rows = rows[: run.cell.total]
        treated = run.treatment.apply(
            self._dataset.labels[rows],
            len(cell_rows),
            run.seed,
            lambda: self.gather_margins(run, cell_rows),
        )
        labels = treated.labels
        scored_rows = cell_rows
        if run.selector_fold:
            is_held_out = self._find_held_out_rows(run, cell_rows, *run.selector_fold)
            rows = cell_rows[~is_held_out]
            labels = labels[~is_held_out]
            scored_rows = cell_rows[is_held_out]
        return TrainingSet(
            labels=labels,
            weights=run.treatment.compute_weights(labels),
            label_counts=treated.label_counts,
            rows=rows,
            target_rows={"validation": self.get_validation_rows(run), "sample": scored_rows},
        )

    def gather_margins(self, run: RunSpec, cell_rows: IndexArray) -> FloatArray:
        """Return the margin of each of `cell_rows`, from the selector that held it out."""
        selectors = run.list_selectors()
        folds = self._assign_folds(cell_rows, max(1, len(selectors)), run.seed)
        margins = np.zeros(len(cell_rows))
        for fold, selector in enumerate(selectors):
            margins[folds == fold] = self._load_margins(selector)
        return margins

    def _find_held_out_rows(
        self, run: RunSpec, cell_rows: IndexArray, fold: int, fold_count: int
    ) -> BoolArray:
        is_held_out: BoolArray = self._assign_folds(cell_rows, fold_count, run.seed) == fold
        if is_held_out.all() or not is_held_out.any():
            raise InsufficientDataError(
                f"A cell of {run.cell} has fewer groups or distinct rows than its {fold_count} "
                "folds. Use larger cells, finer groups or fewer folds."
            )
        return is_held_out

    def _create_sampler(self, split_digest: str, fold: int) -> NestedSampler:
        training_rows = self._splits[split_digest].get_training_indices(fold)
        return NestedSampler(training_rows, self._dataset.labels)

    def _assign_folds(self, rows: IndexArray, fold_count: int, seed: int) -> IndexArray:
        return assign_folds(self._dataset.cluster_ids[rows], fold_count, seed)
