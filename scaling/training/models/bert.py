"""A pretrained BERT, with all its weights fine-tuned on the text columns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PositiveInt
lazy import pandas as pd

from scaling.core.errors import ParameterError
from scaling.core.resources import require_memory
from scaling.training.checkpoint import (
    compute_checkpoint_digest,
    locate_checkpoint,
    read_config,
    read_weights,
    tokenize_texts,
)
from scaling.training.models.base import Model, ModelArtifacts, Network, TrainingSettings
from scaling.training.preprocessing.encodings import (
    EXAMPLE_COPY_COUNT,
    ColumnTypes,
    join_text_columns,
    list_columns,
)
from scaling.training.preprocessing.features import Examples
lazy from scaling.data.column_types import ColumnType
lazy from scaling.training.devices import get_training_dtype
lazy from scaling.training.layers import transformer
lazy from scaling.training.layers.nnx_module import NnxModule


@dataclass(frozen=True)
class WordPieceEncoding:
    """Encodes all text columns as token ids with shape [row_count, at most max_tokens]."""

    checkpoint: str
    max_tokens: int

    def encode(self, table: pd.DataFrame, column_types: ColumnTypes) -> Examples:
        require_memory(EXAMPLE_COPY_COUNT * len(table) * self.max_tokens * 4, "The tokens")
        texts = join_text_columns(table, column_types)
        return tokenize_texts(locate_checkpoint(self.checkpoint), texts, self.max_tokens)


class PretrainedModel(Model):
    """A model that starts from `checkpoint`: a name on the Hugging Face hub, or a directory.

    A run's hash covers the checkpoint's content, not its name. Texts are truncated to `max_tokens`.
    """

    checkpoint: str
    max_tokens: int

    def resolve_paths(self, base_directory: Path) -> Self:
        directory = base_directory / Path(self.checkpoint).expanduser()
        if not directory.is_dir():
            return self
        return self.model_copy(update={"checkpoint": str(directory.resolve())})

    def load_artifacts(self, module_directory: Path, model_object: Any) -> ModelArtifacts:
        directory = locate_checkpoint(self.checkpoint)
        config = read_config(directory)
        limits = {"max_tokens": config.max_position_embeddings, "layers": config.num_hidden_layers}
        for key, limit in limits.items():
            value = getattr(self, key, None)
            if value is not None and value > limit:
                raise ParameterError(
                    f"`{key}` must be at most {limit} for this checkpoint, got {value}."
                )
        return ModelArtifacts(origin=compute_checkpoint_digest(directory))


class Bert(PretrainedModel):
    """`layers` keeps only that many of the checkpoint's first layers."""

    version = 2
    hashed_keys = ("layers", "max_tokens")
    is_light = False
    seconds_per_example = 1e-3

    kind: Literal["bert"] = "bert"
    checkpoint: str = "google/bert_uncased_L-2_H-128_A-2"
    layers: PositiveInt | None = None
    max_tokens: int = Field(64, ge=3)

    def get_encoding(self, column_types: ColumnTypes) -> WordPieceEncoding:
        text_columns = list_columns(column_types, ColumnType.TEXT)
        self.require_only_columns(text_columns, column_types, "text columns")
        return WordPieceEncoding(self.checkpoint, self.max_tokens)

    def get_default_training(self, column_types: ColumnTypes) -> TrainingSettings:
        return TrainingSettings(epochs=2, batch_size=32, learning_rate=3e-4, min_steps=100)

    def build_network(self, examples: Any, artifacts: ModelArtifacts) -> Network:
        directory = locate_checkpoint(self.checkpoint)
        config = read_config(directory)

        def build_module(rngs: Any, weights: Any) -> transformer.Bert:
            module = transformer.Bert(config, self.layers, rngs)
            module.load_weights(weights)
            return module

        return Network(
            lambda _: NnxModule(build_module, get_training_dtype()),
            pretrained=read_weights(directory),
        )
