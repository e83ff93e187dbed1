"""A linear probe on a frozen sentence encoder. Each text is embedded once for all runs."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field
lazy import pandas as pd

from scaling.core.errors import ModelError
from scaling.core.resources import require_memory
from scaling.training.checkpoint import locate_checkpoint
from scaling.training.models.base import ModelArtifacts
from scaling.training.models.bert import PretrainedModel
from scaling.training.models.probe import LinearProbeModel
from scaling.training.preprocessing.encodings import (
    EXAMPLE_COPY_COUNT,
    ColumnTypes,
    FeatureEncoding,
    join_text_columns,
)
from scaling.training.preprocessing.features import Features
from scaling.training.preprocessing.sentence_embeddings import embed_texts
from scaling.training.sentence_config import DEFAULT_MAX_TOKENS, read_sentence_config
lazy from scaling.data.column_types import ColumnType


@dataclass(frozen=True)
class SentenceEncoding:
    """Encodes all text columns as one vector, and other columns as `FeatureEncoding` does."""

    checkpoint: str
    max_tokens: int

    def encode(self, table: pd.DataFrame, column_types: ColumnTypes) -> Features:
        directory = locate_checkpoint(self.checkpoint)
        values_per_row = (
            EXAMPLE_COPY_COUNT * read_sentence_config(directory).width + self.max_tokens
        )
        require_memory(4 * len(table) * values_per_row, "The embeddings")
        other_types = {
            name: column_type
            for name, column_type in column_types.items()
            if column_type is not ColumnType.TEXT
        }
        features = FeatureEncoding(None).encode(table, other_types)
        texts = join_text_columns(table, column_types).to_pylist()
        vectors = (*features.dense.vectors, embed_texts(directory, texts, self.max_tokens))
        return replace(features, dense=features.dense._replace(vectors=vectors))


class Encoder(PretrainedModel, LinearProbeModel):
    """The settings of the encoder and of the probe. `max_tokens` defaults to the checkpoint's."""

    version = 1
    hashed_keys = ("max_tokens", "prior_variance")

    kind: Literal["encoder"] = "encoder"
    checkpoint: str = "sentence-transformers/all-MiniLM-L6-v2"
    max_tokens: int = Field(DEFAULT_MAX_TOKENS, ge=3)

    def load_artifacts(self, module_directory: Path, model_object: Any) -> ModelArtifacts:
        settings = self.infer_settings(ModelArtifacts())
        artifacts = PretrainedModel.load_artifacts(settings, module_directory, model_object)
        config = read_sentence_config(locate_checkpoint(self.checkpoint))
        return replace(artifacts, origin=f"{artifacts.origin}{config.digest_suffix}")

    def infer_settings(self, artifacts: ModelArtifacts) -> Self:
        if "max_tokens" in self.model_fields_set:
            return self
        config = read_sentence_config(locate_checkpoint(self.checkpoint))
        return self.model_copy(update={"max_tokens": config.max_tokens})

    def get_encoding(self, column_types: ColumnTypes) -> SentenceEncoding:
        self.require_no_images(column_types)
        if ColumnType.TEXT not in column_types.values():
            raise ModelError(
                "The encoder model requires a text column, and the data has none. List a column "
                'under `text` in [data], or use kind = "probe" for precomputed embeddings.'
            )
        return SentenceEncoding(self.checkpoint, self.max_tokens)
