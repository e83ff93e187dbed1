"""A small residual network, trained from scratch on one image column."""

from typing import Any, Literal

from pydantic import Field

from scaling.training.models.base import Model, ModelArtifacts, Network, TrainingSettings
from scaling.training.preprocessing.encodings import ColumnTypes, PixelEncoding, list_columns
lazy from scaling.data.column_types import ColumnType
lazy from scaling.training.devices import get_training_dtype
lazy from scaling.training.layers import residual
lazy from scaling.training.layers.nnx_module import NnxModule


class ResNet(Model):
    """The settings of `layers.residual.ResNet`. Images are resized to `image_size` pixels."""

    version = 2
    hashed_keys = ("width", "depth", "augment", "image_size")
    is_light = False
    seconds_per_example = 1e-3

    kind: Literal["resnet"] = "resnet"
    width: int = Field(32, gt=0, le=512)
    depth: int = Field(1, gt=0, le=32)
    augment: bool = True
    image_size: int | None = Field(None, ge=8, le=4_096)

    def get_encoding(self, column_types: ColumnTypes) -> PixelEncoding:
        image_columns = list_columns(column_types, ColumnType.IMAGE)
        self.require_only_columns(image_columns[:1], column_types, "one image column")
        return PixelEncoding(self.image_size)

    def get_default_training(self, column_types: ColumnTypes) -> TrainingSettings:
        return TrainingSettings(
            epochs=30, batch_size=64, learning_rate=0.005, weight_decay=0.05, min_steps=1_000
        )

    def build_network(self, examples: Any, artifacts: ModelArtifacts) -> Network:
        def build_module(rngs: Any, pretrained: None) -> residual.ResNet:
            return residual.ResNet(self.width, self.depth, self.augment, rngs)

        return Network(lambda _: NnxModule(build_module, get_training_dtype()))
