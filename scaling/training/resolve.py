"""Resolve the [model] and [training] sections of an experiment to a training spec."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scaling.core.config import parse_settings
from scaling.core.errors import ParameterError
from scaling.training.commands.template import COMMAND_KIND
from scaling.training.models import BUILT_IN
from scaling.training.models.base import Model, TrainingSettings
from scaling.training.models.command import Command
from scaling.training.models.custom import Custom
from scaling.training.preprocessing.encodings import ColumnTypes
from scaling.training.spec import TrainingSpec
lazy from scaling.data.column_types import ColumnType

_MODEL_CLASSES: dict[str, type[Model]] = BUILT_IN | {COMMAND_KIND: Command}


def choose_default_model(column_types: ColumnTypes) -> str:
    """Return the `kind` of model for a dataset with `column_types`, if the user names none."""
    present_types = set(column_types.values())
    if ColumnType.IMAGE in present_types:
        return "resnet"
    if present_types == {ColumnType.VECTOR}:
        return "probe"
    return "linear" if present_types == {ColumnType.TEXT} else "tabular"


def get_preload_module(model_settings: Mapping[str, Any]) -> str | None:
    """Return the module that workers can import for `model_settings` before the data is read."""
    model_class = BUILT_IN.get(str(model_settings.get("kind", "tabular")))
    return model_class.preload_module if model_class else None


def resolve_training_spec(
    model_settings: Mapping[str, Any],
    training_settings: Mapping[str, Any],
    column_types: ColumnTypes,
    *,
    base_directory: Path,
    module_directory: Path,
    model_object: Any = None,
    section: str = "",
    is_weighted: bool = False,
) -> TrainingSpec:
    """Validate the settings against the data, and load the model that they refer to.

    Args:
        model_settings: The [model] section, with its `kind`.
        training_settings: The [training] section.
        column_types: The types of the input columns.
        base_directory: The directory against which relative paths are resolved.
        module_directory: The directory that contains the user's modules.
        model_object: The model that the user passed as a Python object, if any.
        section: The prefix of the sections' names in error messages.
        is_weighted: Whether jobs will have sample weights.

    Raises:
        ParameterError: A setting is invalid.
        ModelError: The model cannot be loaded, or does not support the columns or the weights.
        MissingDependencyError: The model's library or checkpoint is unavailable.
    """
    model = parse_model_settings(model_settings, f"{section}model").resolve_paths(base_directory)
    model.get_encoding(column_types)  # Rejects unsupported columns before anything is loaded.
    artifacts = model.load_artifacts(module_directory, model_object)
    model = model.infer_settings(artifacts)
    if training_settings and not model.is_network(artifacts):
        raise ParameterError(
            f"[training] applies only to networks, and {model.kind} is not one. "
            "Put its settings under [model]."
        )
    if is_weighted:
        model.require_weight_support(artifacts, column_types)
    defaults = model.get_default_training(column_types)
    training: TrainingSettings = parse_settings(
        TrainingSettings, {**dict(defaults), **training_settings}, f"{section}training"
    )
    return TrainingSpec(model, training, defaults, artifacts)


def parse_model_settings(settings: Mapping[str, Any], section: str) -> Model:
    """Validate a [model] section, named `section` in errors, without loading the model."""
    kind = str(settings.get("kind"))
    is_import_path = "." in kind or ":" in kind
    if kind not in _MODEL_CLASSES and not is_import_path:
        raise ParameterError(
            f"`kind` under [{section}] must be {', '.join(BUILT_IN)} or an import path, "
            f"got {kind!r}."
        )
    model: Model = parse_settings(_MODEL_CLASSES.get(kind, Custom), dict(settings), section)
    return model
