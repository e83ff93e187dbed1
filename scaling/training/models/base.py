"""The base class of all models, and the types that they exchange with the training loop.

Only `Model.build_network` and `Model.build_trainer` run in a worker, and only they may import JAX.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat

from scaling.core.config import Settings
from scaling.core.errors import ModelError
from scaling.core.types import BoolArray, IndexArray
from scaling.training.job import Trainer
from scaling.training.padding import WIDTH_MULTIPLE
from scaling.training.preprocessing.encodings import ColumnTypes, Encoding, list_columns
from scaling.training.preprocessing.features import Features
from scaling.training.preprocessing.input_map import InputMap, SourceColumns
from scaling.training.preprocessing.standardizer import Standardizer
lazy from scaling.data.column_types import ColumnType

TRAINING_LOOP_MODULE = "scaling.training.loop"
EMBEDDING_WIDTH = 16


class TrainingSettings(Settings):
    """The [training] section. The learning rate has a linear warm-up and a linear decay to zero.

    Attributes:
        epochs: The number of passes over the training rows.
        batch_size: The number of rows per optimiser step.
        learning_rate: The peak learning rate.
        weight_decay: The strength of regularisation.
        min_steps: The lower bound on optimiser steps, so that small training sets converge.
        token_learning_rate: The peak Adagrad learning rate of the n-gram embeddings.
    """

    hashed_keys: ClassVar[tuple[str, ...]] = (
        "epochs",
        "batch_size",
        "learning_rate",
        "weight_decay",
        "min_steps",
        "token_learning_rate",
    )

    epochs: float = Field(default=25, gt=0, le=10_000)
    batch_size: int = Field(default=128, gt=0, le=65_536)
    learning_rate: PositiveFloat = 0.01
    weight_decay: NonNegativeFloat = 0.01
    min_steps: int = Field(default=200, ge=0, le=10_000_000)
    token_learning_rate: PositiveFloat = 0.8

    def count_steps(self, row_count: int) -> int:
        """Return the number of optimiser steps for a training set of `row_count` rows."""
        return max(math.ceil(self.epochs * row_count / self.batch_size), self.min_steps)


class Preprocessor(Protocol):
    """Fits the inputs of a model to one job's training rows."""

    columns: SourceColumns

    def fit(self, rows: IndexArray, labels: BoolArray) -> InputMap:
        """Return the map from `columns` to inputs. No row outside `rows` affects it."""


class Module(Protocol):
    """A network's architecture, as pure functions of its variables.

    `padding_count` is the number of a run's inputs that are always zero.
    """

    def init(self, seed: int, padding_count: int, pretrained: Any) -> tuple[Any, Any]:
        """Return the initial parameters, and the other variables such as batch statistics."""

    def apply(self, parameters: Any, statistics: Any, inputs: Any, seed: Any) -> tuple[Any, Any]:
        """Return float32 logits [batch_size] and new statistics. `seed` is None in scoring."""

    def count_parameters(self, padding_count: int) -> int: ...


class Optimizer(Protocol):
    """A gradient descent method that `jax.jit` can trace."""

    def init(self, parameters: Any) -> Any:
        """Return the optimiser's state before the first step."""

    def update(
        self,
        parameters: Any,
        gradients: Any,
        state: Any,
        step: Any,
        learning_rate: Any,
        row_count: Any,
    ) -> tuple[Any, Any]:
        """Return the parameters and the state after `step`, counted from 0.

        `row_count` is the size of the run's training set.
        """


@dataclass(frozen=True)
class Network:
    """A model that the JAX training loop trains.

    Attributes:
        build_module: Creates the module, given the padded number of inputs.
        preprocessor: Fits each run's inputs. None if the module reads the examples directly.
        width_multiple: A run's inputs are padded to a multiple of this, so that runs with
            similar widths share a compiled program.
        pretrained: Weights that are passed to `Module.init`, not compiled as constants.
        embedding_width: A hashed token has an embedding of `1 + embedding_width` values. The first
            is added to the logit, and the others are appended to the module's inputs.
        uses_token_embeddings: False if the preprocessor handles text itself.
        build_optimizer: Creates the optimiser from the weight decay and the batch size. None
            selects AdamW.
        decays_all_parameters: Whether weight decay applies to vectors and token embeddings as
            well as to matrices.
    """

    build_module: Callable[[int], Module]
    preprocessor: Preprocessor | None = None
    width_multiple: int = WIDTH_MULTIPLE
    pretrained: Any = None
    embedding_width: int = 0
    uses_token_embeddings: bool = True
    build_optimizer: Callable[[float, int], Optimizer] | None = None
    decays_all_parameters: bool = False

    @property
    def is_light(self) -> bool:
        """Whether a step is so cheap that many steps are best compiled into one loop."""
        return self.preprocessor is not None

    @classmethod
    def from_features(
        cls,
        features: Features,
        build_module: Callable[[int], Module],
        width_multiple: int = WIDTH_MULTIPLE,
    ) -> Self:
        """Define a network whose inputs are standardised columns and pooled token embeddings."""
        embedding_width = EMBEDDING_WIDTH if features.bags else 0
        standardizer = Standardizer(features.dense)
        return cls(build_module, standardizer, width_multiple, embedding_width=embedding_width)


@dataclass(frozen=True)
class ModelArtifacts:
    """The external code or weights that a model's settings refer to.

    Attributes:
        origin: A digest of the user's code or of a checkpoint, or a library's version.
        custom_model: The user's estimator, or a factory of their NNX module.
        module_directory: The directory from which the user's modules are imported.
        sklearn_config: The options that the caller changed with `sklearn.set_config`.
    """

    origin: str | None = None
    custom_model: Any = None
    module_directory: Path | None = None
    sklearn_config: dict[str, Any] = field(default_factory=dict)


class Model(Settings):
    """The [model] section. A subclass implements either `build_network` or `build_trainer`."""

    version: ClassVar[int]
    """Part of each run's hash. Increment it with any code change that changes scores."""
    hashed_keys: ClassVar[tuple[str, ...]]
    """The settings in each run's hash: all but `kind` and those that `origin` covers."""
    is_light: ClassVar[bool] = True
    """Whether the model trains on 100,000 rows in seconds."""
    seconds_per_example: ClassVar[float] = 1.5e-6
    """The approximate time of a network's training step on one core, per row of the batch."""
    preload_module: ClassVar[str | None] = TRAINING_LOOP_MODULE
    """The module that a worker imports while the driver reads the data."""
    scores_training_rows: ClassVar[bool] = True
    """Whether a job also scores a sample of its training rows, to report the training AUC."""

    kind: str

    @property
    def failure_hint(self) -> str:
        """A sentence, with a leading space, on the likely fix if the first runs all fail."""
        return ""

    @abstractmethod
    def get_encoding(self, column_types: ColumnTypes) -> Encoding:
        """Return the encoding of the model's inputs.

        Raises:
            ModelError: The model cannot use one of the columns, or needs a type that is absent.
        """

    def get_default_training(self, column_types: ColumnTypes) -> TrainingSettings:
        """Return the defaults of [training] for a dataset with `column_types`."""
        if ColumnType.TEXT in column_types.values():
            return TrainingSettings(epochs=2, batch_size=32, min_steps=100)
        return TrainingSettings()

    def resolve_paths(self, base_directory: Path) -> Self:
        """Return the settings with relative paths resolved against `base_directory`."""
        return self

    def load_artifacts(self, module_directory: Path, model_object: Any) -> ModelArtifacts:
        """Load what the settings refer to.

        Args:
            module_directory: The directory that contains the user's modules.
            model_object: The model that the user passed as a Python object, or None.
        """
        return ModelArtifacts()

    def infer_settings(self, artifacts: ModelArtifacts) -> Self:
        """Return the settings, with defaults that depend on `artifacts` filled in."""
        return self

    def require_weight_support(self, artifacts: ModelArtifacts, column_types: ColumnTypes) -> None:
        """Raise ModelError if sample weights cannot reach the model."""

    def is_network(self, artifacts: ModelArtifacts) -> bool:
        """Return True if the model implements `build_network`, and False for `build_trainer`."""
        return True

    def build_network(self, examples: Any, artifacts: ModelArtifacts) -> Network:
        """Define the network for `examples`, which the model's encoding produced."""
        raise NotImplementedError

    def build_trainer(self, examples: Any, artifacts: ModelArtifacts) -> Trainer:
        """Create the trainer for `examples`, which the model's encoding produced."""
        raise NotImplementedError

    def require_only_columns(
        self, supported_columns: list[str], column_types: ColumnTypes, description: str
    ) -> None:
        """Raise ModelError unless `supported_columns` is not empty and includes every column.

        `description` names the supported columns in the message.
        """
        if not supported_columns:
            raise ModelError(
                f"The {self.kind} model requires {description}, and the data has none. "
                "Choose another model."
            )
        if unsupported_columns := [name for name in column_types if name not in supported_columns]:
            raise ModelError(
                f"The {self.kind} model supports only {description}, but the data also has "
                f"{unsupported_columns}. List those in `drop` under [data], or change the model."
            )

    def require_no_images(self, column_types: ColumnTypes) -> None:
        """Raise ModelError if `column_types` has an image column."""
        if image_columns := list_columns(column_types, ColumnType.IMAGE):
            raise ModelError(
                f"The {self.kind} model does not support the image columns {image_columns}. "
                'Use kind = "resnet" under [model].'
            )
