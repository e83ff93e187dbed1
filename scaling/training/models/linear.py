"""Logistic regression on standardised columns and hashed n-grams."""

from functools import partial
from typing import Literal

from scaling.training.models.base import Model, ModelArtifacts, Network, TrainingSettings
from scaling.training.preprocessing.encodings import ColumnTypes, FeatureEncoding
from scaling.training.preprocessing.features import Features
from scaling.training.preprocessing.ngrams import NgramUnit
from scaling.training.preprocessing.standardizer import Standardizer
lazy from scaling.training.layers.dense import Dense


class Linear(Model):
    """`ngrams` overrides the unit of text."""

    version = 3
    hashed_keys = ("ngrams",)

    kind: Literal["linear"] = "linear"
    ngrams: NgramUnit | None = None

    def get_encoding(self, column_types: ColumnTypes) -> FeatureEncoding:
        self.require_no_images(column_types)
        return FeatureEncoding(self.ngrams)

    def get_default_training(self, column_types: ColumnTypes) -> TrainingSettings:
        return super().get_default_training(column_types).model_copy(update={"weight_decay": 0.0})

    def build_network(self, examples: Features, artifacts: ModelArtifacts) -> Network:
        build_module = partial(Dense, hidden_widths=())
        return Network(build_module, Standardizer(examples.dense), decays_all_parameters=True)
