"""A user's training command as a model. The command is never read from a file."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field
lazy import pandas as pd

from scaling.core.errors import ModelError, ParameterError
from scaling.core.filesystem import compute_digest
from scaling.training.commands.template import CommandTemplate
from scaling.training.commands.trainer import WEIGHT_COLUMN, CommandTrainer, PreparedCommand
from scaling.training.models.base import Model, ModelArtifacts
from scaling.training.preprocessing.encodings import ColumnTypes
from scaling.training.worker_pool import WORKER_ENVIRONMENT


@dataclass(frozen=True)
class UnchangedEncoding:
    """Keeps the input columns as the user's table has them."""

    def encode(self, table: pd.DataFrame, column_types: ColumnTypes) -> pd.DataFrame:
        return table[list(column_types)].reset_index(drop=True)


class Command(Model):
    """`timeout` is in seconds per job. `threshold` is the score from which a row is positive."""

    version = 1
    hashed_keys = ("threshold",)
    preload_module = None
    scores_training_rows = False

    kind: Literal["command"] = "command"
    timeout: float | None = Field(None, gt=0, le=1e8)
    threshold: float | None = None

    def get_encoding(self, column_types: ColumnTypes) -> UnchangedEncoding:
        return UnchangedEncoding()

    def load_artifacts(self, module_directory: Path, model_object: Any) -> ModelArtifacts:
        if not isinstance(model_object, CommandTemplate):
            raise ParameterError(
                "This model is a training command, which an experiment file never stores or runs. "
                "Pass it with --command, or with `command=` in Python."
            )
        if not hasattr(os, "fork"):
            raise ModelError("`command` requires Linux or macOS. On Windows, use WSL.")
        file_digests = model_object.compute_file_digests()
        driver_environment = {name: os.environ.get(name) for name in WORKER_ENVIRONMENT}
        hashed_values = [model_object.arguments, list(file_digests.values())]
        return ModelArtifacts(
            origin=compute_digest(json.dumps(hashed_values).encode()),
            custom_model=PreparedCommand(model_object, file_digests, driver_environment),
        )

    def require_weight_support(self, artifacts: ModelArtifacts, column_types: ColumnTypes) -> None:
        if WEIGHT_COLUMN in (*column_types, artifacts.custom_model.template.label_column):
            raise ModelError(
                f"An arm with `weights` adds the column {WEIGHT_COLUMN!r} to {{train}}, and the "
                "data already has one. Rename that column."
            )

    def is_network(self, artifacts: ModelArtifacts) -> bool:
        return False

    def build_trainer(self, examples: pd.DataFrame, artifacts: ModelArtifacts) -> CommandTrainer:
        return CommandTrainer(artifacts.custom_model, examples, self.timeout, self.threshold)
