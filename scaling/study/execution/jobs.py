"""Convert a run's training set to a job, and the job's result to stored records."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from scaling.core.types import BoolArray, IndexArray
from scaling.roc import roc_curve
from scaling.study.config.run_spec import RunSpec, ScoreTarget, TrainingSet
from scaling.study.storage.store import Provenance, RunRecord
from scaling.training.job import Job, JobResult

_MAX_SCORED_TRAINING_ROWS = 4_000


@dataclass(frozen=True)
class Assignment:
    """A run, its training set, and the targets whose scores are missing.

    Attributes:
        scores_training_rows: Whether the job also scores a sample of its training rows.
        log_path: Where a command's output is kept.
    """

    run: RunSpec
    training_set: TrainingSet
    targets: Sequence[ScoreTarget]
    scores_training_rows: bool = True
    log_path: Path | None = None

    def create_job(self, example_indices: IndexArray) -> Job:
        """Return the job. `example_indices` maps each dataset row to its encoded example."""
        training_set = self.training_set
        scored_rows = [training_set.rows[self._training_sample]]
        scored_rows += [training_set.target_rows[target] for target in self.targets]
        return Job(
            seed=self.run.seed,
            rows=example_indices[training_set.rows],
            labels=training_set.labels,
            weights=training_set.weights,
            scored_rows=tuple(example_indices[rows] for rows in scored_rows),
            log_path=self.log_path,
        )

    def iter_records(
        self, result: JobResult, true_labels: BoolArray
    ) -> Iterator[tuple[str, RunRecord]]:
        """Yield the store key and record of each target. `true_labels` are the dataset's."""
        training_scores, *target_scores = result.scores
        training_labels = self.training_set.labels[self._training_sample]
        training_auc = None
        if training_labels.any() and not training_labels.all():
            training_auc = roc_curve(training_labels, training_scores).metric("AUC")
        provenance = Provenance(
            threshold=result.threshold,
            step_count=result.step_count,
            seconds=round(result.seconds, 3),
            device=result.device,
            training_auc=training_auc,
            parameter_count=result.parameter_count,
            row_count=len(self.training_set.rows),
            **self.training_set.label_counts,
        )
        for target, scores in zip(self.targets, target_scores, strict=True):
            labels = true_labels[self.training_set.target_rows[target]]
            yield self.run.compute_key(target), RunRecord(labels, scores, provenance)

    @property
    def _training_sample(self) -> slice:
        """The training rows to score. Their AUC distinguishes underfitting from a lack of data."""
        if not self.scores_training_rows:
            return slice(0)
        step = math.ceil(len(self.training_set.rows) / _MAX_SCORED_TRAINING_ROWS)
        return slice(None, None, step)
