"""The model and hyperparameters that all runs of an arm share. Does not import JAX."""

from dataclasses import dataclass
from typing import Any

from scaling.training.models.base import Model, ModelArtifacts, TrainingSettings


@dataclass(frozen=True)
class TrainingSpec:
    """Everything that a worker needs to train a model, except the data.

    Attributes:
        model: The validated [model] section.
        training: The validated [training] section, with the model's defaults filled in.
        default_training: The model's defaults for [training] on this dataset's column types.
        artifacts: The code or checkpoint that `model` refers to.
    """

    model: Model
    training: TrainingSettings
    default_training: TrainingSettings
    artifacts: ModelArtifacts

    @property
    def is_network(self) -> bool:
        """Whether the JAX training loop trains the model."""
        return self.model.is_network(self.artifacts)

    @property
    def is_light(self) -> bool:
        """Whether the model trains on 100,000 rows in seconds."""
        return self.model.is_light

    @property
    def custom_model(self) -> Any:
        """The user's estimator or module factory, or None for a built-in model."""
        return self.artifacts.custom_model

    @property
    def hashed_settings(self) -> dict[str, Any]:
        """The JSON-serialisable values that determine the scores, for a run's hash.

        The keys are part of the storage format. Settings at their default values are omitted, so
        adding a setting invalidates no stored run.
        """
        model_values = self.model.model_dump(mode="json", exclude_defaults=True, exclude_none=True)
        model_keys = (*self.model.hashed_keys, *(self.model.model_extra or {}))
        model_settings = {key: model_values[key] for key in model_keys if key in model_values}
        training_settings = {
            key: getattr(self.training, key)
            for key in self.training.hashed_keys
            if getattr(self.training, key) != getattr(self.default_training, key)
        }
        return {
            "model": model_settings | {"kind": self.model.kind},
            "training": training_settings,
            "origin": self.artifacts.origin,
            "version": self.model.version,
        }

    def estimate_cost(self, row_count: int) -> float:
        """Return the approximate number of examples processed in training on `row_count` rows."""
        return self.training.count_steps(row_count) * self.training.batch_size

    def estimate_cpu_seconds(self, row_count: int) -> float:
        """Return the approximate time to train a network on `row_count` rows with one core."""
        return self.estimate_cost(row_count) * self.model.seconds_per_example
