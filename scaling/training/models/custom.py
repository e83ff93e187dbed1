"""A user's model: a scikit-learn-style estimator or an NNX module."""

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field
lazy import pandas as pd

from scaling.core.errors import ParameterError
from scaling.training.custom_models import extend_import_path, is_estimator, load_custom_model
from scaling.training.estimator import EstimatorTrainer
from scaling.training.estimator_setup import (
    get_sklearn_config,
    route_weights,
    selects_columns_by_name,
)
from scaling.training.models.base import Model, ModelArtifacts, Network
from scaling.training.preprocessing.encodings import (
    ColumnTypes,
    Encoding,
    FeatureEncoding,
    PixelEncoding,
    list_columns,
)
from scaling.training.preprocessing.features import Examples, Features
from scaling.training.preprocessing.ngrams import NgramUnit
lazy from scaling.data.column_types import ColumnType, parse_column
lazy from scaling.io.columns import merge_spellings
lazy from scaling.training.layers.adapter import ModuleAdapter
lazy from scaling.training.layers.nnx_module import NnxModule
lazy from scaling.training.model_hash import compute_model_hash


@dataclass(frozen=True)
class DataFrameEncoding:
    """Keeps the DataFrame, with each column in the dtype of its type."""

    def encode(self, table: pd.DataFrame, column_types: ColumnTypes) -> pd.DataFrame:
        inputs = table[list(column_types)].reset_index(drop=True)
        columns = {name: _convert_column(inputs[name], column_types[name]) for name in column_types}
        return pd.DataFrame(columns)


def _convert_column(values: pd.Series, column_type: ColumnType) -> pd.Series:
    """Return `values` as categories, text without gaps, numbers or dates."""
    if column_type is ColumnType.TEXT:
        return values.fillna("")
    if column_type is ColumnType.CATEGORICAL:
        return _convert_to_categories(values)
    if column_type is not ColumnType.NUMERIC or values.dtype.kind in "biufmM":
        return values
    column = parse_column(values, column_type)
    numbers = pd.Series(column.numbers)
    return pd.to_datetime(numbers, unit="D").dt.round("ms") if column.is_date else numbers


def _convert_to_categories(values: pd.Series) -> pd.Series:
    """Return a categorical of integers or strings, the only kinds that XGBoost accepts."""
    column = merge_spellings(values).astype("category")
    categories = column.cat.categories
    if categories.dtype.kind in "iu":
        return column
    is_whole = categories.dtype.kind in "bf" and (categories.to_numpy(float) % 1 == 0).all()
    return column.cat.rename_categories(list(categories.astype("int64" if is_whole else "str")))


class Custom(Model):
    """`kind` is the import path of a class, and any undeclared key is an argument of the class."""

    model_config = ConfigDict(extra="allow")
    version = 3
    hashed_keys = ("inputs", "ngrams")

    kind: str = Field(pattern=r"^\w+([.:]\w+)+$")
    inputs: Literal["encoded", "columns"] = "encoded"
    ngrams: NgramUnit | None = None

    @property
    def failure_hint(self) -> str:
        if self.inputs == "columns":
            return ""
        return ' If it selects columns by name, set inputs = "columns" to pass it the DataFrame.'

    def get_encoding(self, column_types: ColumnTypes) -> Encoding:
        if self.inputs == "columns":
            return DataFrameEncoding()
        if image_columns := list_columns(column_types, ColumnType.IMAGE):
            self.require_only_columns(image_columns[:1], column_types, "one image column")
            return PixelEncoding(None)
        return FeatureEncoding(self.ngrams)

    def load_artifacts(self, module_directory: Path, model_object: Any) -> ModelArtifacts:
        with extend_import_path(module_directory):
            model = load_custom_model(self.kind, self.model_extra or {}, model_object)
            config = get_sklearn_config() if is_estimator(model) else {}
            origin = compute_model_hash([model, config])
        artifacts = ModelArtifacts(origin, model, module_directory.resolve(), config)
        if self.inputs == "columns" and self.is_network(artifacts):
            raise ParameterError(
                f'inputs = "columns" requires an estimator, and {self.kind} is an NNX module.'
            )
        return artifacts

    def infer_settings(self, artifacts: ModelArtifacts) -> Self:
        if "inputs" in self.model_fields_set or not selects_columns_by_name(artifacts.custom_model):
            return self
        return self.model_copy(update={"inputs": "columns"})

    def require_weight_support(self, artifacts: ModelArtifacts, column_types: ColumnTypes) -> None:
        if not self.is_network(artifacts):
            route_weights(copy.deepcopy(artifacts.custom_model), artifacts.sklearn_config)

    def is_network(self, artifacts: ModelArtifacts) -> bool:
        return not is_estimator(artifacts.custom_model)

    def build_trainer(self, examples: Examples, artifacts: ModelArtifacts) -> EstimatorTrainer:
        return EstimatorTrainer(
            artifacts.custom_model, examples, artifacts.module_directory, artifacts.sklearn_config
        )

    def build_network(self, examples: Any, artifacts: ModelArtifacts) -> Network:
        def build_module(input_width: int) -> NnxModule:
            def build_adapter(rngs: Any, pretrained: None) -> ModuleAdapter:
                with extend_import_path(artifacts.module_directory):
                    module = artifacts.custom_model(input_width, rngs=rngs)
                    return ModuleAdapter(module, artifacts.module_directory)

            return NnxModule(build_adapter)

        if not isinstance(examples, Features):
            channel_count = examples.shape[-1]
            return Network(lambda _: build_module(channel_count))
        if examples.dense.codes.shape[1]:
            return Network.from_features(examples, build_module)
        # With no categories, a module may rely on getting exactly one input per column.
        return Network.from_features(examples, build_module, width_multiple=1)
