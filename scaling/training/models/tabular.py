"""The default model for tables: a network whose regularisation depends on the training set size."""

from functools import partial
from typing import Literal

from scaling.training.models.base import Model, ModelArtifacts, Network, TrainingSettings
from scaling.training.models.mlp import HiddenWidths
from scaling.training.preprocessing.encodings import ColumnTypes
from scaling.training.preprocessing.features import Features
from scaling.training.preprocessing.ngrams import NgramUnit
from scaling.training.preprocessing.tabular import KeyedFeatureEncoding, TabularPreprocessor
lazy from scaling.training.layers.dense import SparseDense
lazy from scaling.training.optimizers import ProximalAdam


class Tabular(Model):
    """`hidden` has the width of each hidden layer, and `ngrams` overrides the unit of text."""

    version = 3
    hashed_keys = ("hidden", "ngrams")

    kind: Literal["tabular"] = "tabular"
    hidden: HiddenWidths = (96, 48)
    ngrams: NgramUnit | None = None

    def get_encoding(self, column_types: ColumnTypes) -> KeyedFeatureEncoding:
        self.require_no_images(column_types)
        return KeyedFeatureEncoding(self.ngrams)

    def get_default_training(self, column_types: ColumnTypes) -> TrainingSettings:
        return TrainingSettings(epochs=20, learning_rate=0.013, weight_decay=0.6, min_steps=150)

    def build_network(self, examples: Features, artifacts: ModelArtifacts) -> Network:
        return Network(
            partial(SparseDense, hidden_widths=self.hidden),
            TabularPreprocessor(examples),
            build_optimizer=ProximalAdam,
            uses_token_embeddings=False,
        )
