"""LightGBM's gradient-boosted trees, with its native handling of categories and missing values."""

import importlib.metadata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveFloat
lazy from scipy import sparse

from scaling.core.errors import MissingDependencyError
from scaling.core.types import IndexArray
from scaling.training.job import FatalJobError, Job, JobResult
from scaling.training.models.base import Model, ModelArtifacts
from scaling.training.preprocessing.encodings import ColumnTypes, FeatureEncoding
from scaling.training.preprocessing.features import Features
from scaling.training.preprocessing.ngrams import NgramUnit
lazy from scaling.training.lightgbm_import import lightgbm

_LIGHTGBM_MODULE = "scaling.training.lightgbm_import"
_MAX_ROW_WISE_COLUMNS = 64


class Boosting(Model):
    """The settings and defaults of `lightgbm.LGBMClassifier`. `ngrams` is the unit of text."""

    version = 1
    hashed_keys = ("n_estimators", "num_leaves", "learning_rate", "min_child_samples", "ngrams")
    preload_module = _LIGHTGBM_MODULE

    kind: Literal["boosting"] = "boosting"
    n_estimators: int = Field(100, gt=0, le=100_000)
    num_leaves: int = Field(31, ge=2, le=131_072)
    learning_rate: PositiveFloat = 0.1
    min_child_samples: int = Field(20, gt=0, le=1_000_000)
    ngrams: NgramUnit | None = None

    def get_encoding(self, column_types: ColumnTypes) -> FeatureEncoding:
        self.require_no_images(column_types)
        return FeatureEncoding(self.ngrams)

    def load_artifacts(self, module_directory: Path, model_object: Any) -> ModelArtifacts:
        try:
            return ModelArtifacts(origin=f"lightgbm {importlib.metadata.version('lightgbm')}")
        except importlib.metadata.PackageNotFoundError:
            raise MissingDependencyError(
                "The boosting model requires LightGBM: pip install 'roc-scaling[boosting]'."
            ) from None

    def is_network(self, artifacts: ModelArtifacts) -> bool:
        return False

    def build_trainer(self, examples: Features, artifacts: ModelArtifacts) -> _BoostingTrainer:
        try:
            importlib.import_module(_LIGHTGBM_MODULE)
        except (ImportError, OSError) as error:
            raise FatalJobError(
                f"LightGBM is installed but cannot be loaded ({error}). It requires OpenMP: "
                "`brew install libomp` on macOS, or the package libgomp1 on Debian."
            ) from None
        return _BoostingTrainer(self, examples)


@dataclass
class _BoostingTrainer:
    settings: Boosting
    features: Features

    def train(self, jobs: Sequence[Job]) -> list[JobResult]:
        return [self._train_job(job) for job in jobs]

    def _train_job(self, job: Job) -> JobResult:
        tokens = self._find_frequent_tokens(job.rows)
        training_inputs = self._build_inputs(job.rows, tokens)
        dataset = lightgbm.Dataset(
            training_inputs,
            job.labels,
            weight=job.weights,
            categorical_feature=list(range(self.features.dense.codes.shape[1])),
        )
        # Without a fixed layout LightGBM times both, and their sums differ by rounding.
        is_row_wise = self.features.bags or training_inputs.shape[1] <= _MAX_ROW_WISE_COLUMNS
        layout = "force_row_wise" if is_row_wise else "force_col_wise"
        parameters = {
            "objective": "binary",
            "num_leaves": self.settings.num_leaves,
            "learning_rate": self.settings.learning_rate,
            "min_child_samples": self.settings.min_child_samples,
            "seed": job.seed,
            "num_threads": 1,
            "verbosity": -1,
            layout: True,
        }
        booster = lightgbm.train(
            parameters, dataset, self.settings.n_estimators, keep_training_booster=True
        )
        scores = []
        for rows in job.scored_rows:
            inputs = self._build_inputs(rows, tokens)
            scores.append(np.asarray(booster.predict(inputs, raw_score=True, num_threads=1)))
        leaf_count = booster.num_trees() + int(booster.feature_importance("split").sum())
        return JobResult(
            tuple(scores), threshold=0.0, step_count=None, device="cpu", parameter_count=leaf_count
        )

    def _find_frequent_tokens(self, rows: IndexArray) -> IndexArray:
        """Return the buckets that occur at least `min_child_samples` times in `rows`.

        A rarer token cannot fill a leaf, and binning a million columns takes seconds.
        """
        if self.features.bags is None:
            return np.empty(0, np.intp)
        counts = np.bincount(self.features.bags.take(rows).tokens)
        return np.flatnonzero(counts >= self.settings.min_child_samples)

    def _build_inputs(self, rows: IndexArray, tokens: IndexArray) -> Any:
        """Return a matrix of category codes, numbers, vectors and the presence of `tokens`."""
        numbers, codes, vectors, _ = self.features.dense.take(rows)
        dense = np.hstack([codes, numbers, *vectors], dtype=np.float32)
        if self.features.bags is None:
            return dense
        token_matrix = self.features.bags.take(rows).to_matrix()[:, tokens]
        token_matrix.sum_duplicates()
        padding = np.zeros((len(rows), 1), np.float32)  # LightGBM rejects a matrix with no column.
        blocks = [sparse.csr_array(block) for block in (dense, token_matrix.sign(), padding)]
        return sparse.csr_matrix(sparse.hstack(blocks))
