"""A ReLU network on standardised columns and embeddings of hashed n-grams."""

from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from scaling.training.models.base import Model, ModelArtifacts, Network
from scaling.training.preprocessing.encodings import ColumnTypes, FeatureEncoding
from scaling.training.preprocessing.features import Features
from scaling.training.preprocessing.ngrams import NgramUnit
lazy from scaling.training.layers.dense import Dense

HiddenWidths = Annotated[
    tuple[Annotated[int, Field(gt=0, le=4_096)], ...], Field(min_length=1, max_length=16)
]


class Mlp(Model):
    """`hidden` has the width of each hidden layer, and `ngrams` overrides the unit of text."""

    version = 3
    hashed_keys = ("hidden", "ngrams")

    kind: Literal["mlp"] = "mlp"
    hidden: HiddenWidths = (96, 96)
    ngrams: NgramUnit | None = None

    def get_encoding(self, column_types: ColumnTypes) -> FeatureEncoding:
        self.require_no_images(column_types)
        return FeatureEncoding(self.ngrams)

    def build_network(self, examples: Features, artifacts: ModelArtifacts) -> Network:
        return Network.from_features(examples, partial(Dense, hidden_widths=self.hidden))
