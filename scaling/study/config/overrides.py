"""Merge keyword arguments and command-line options into the sections of an experiment file.

No function here modifies its arguments.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scaling.core.errors import ParameterError
from scaling.data.dataset import DataSettings
from scaling.io.tables import is_frame
from scaling.study.config.arms import BASELINE
from scaling.study.config.arrays import LABEL_COLUMN
from scaling.training.commands.template import COMMAND_KIND, parse_commands
from scaling.training.custom_models import get_import_path

type Section = dict[str, Any]

# These arguments are not merged as sections of the same name.
_SPECIAL_ARGUMENTS = frozenset({"data", "model", "inputs", "command", "timeout"})


@dataclass(frozen=True)
class ModelArguments:
    """The `model`, `command`, `inputs` and `timeout` arguments, as sections."""

    baseline: Section
    """Overrides of [model], from the first model."""
    arms: dict[str, Section]
    """An arm for each further model."""
    objects: dict[str, Any]
    """The models that were passed as Python objects, by arm."""


def shorten_model_kind(kind: str) -> str:
    """Return `kind` without the module that it is imported from."""
    return re.split("[.:]", kind)[-1]


def is_in_memory(validation: Any) -> bool:
    """Return whether `validation` is a data frame or a pair of examples and labels."""
    return is_frame(validation) or isinstance(validation, tuple)


def parse_model_arguments(overrides: Mapping[str, Any]) -> ModelArguments:
    """Read `model`: a kind, a section or an object, or a list of those to compare.

    Each command is a further model, and the first command is the baseline.
    """
    argument = overrides.get("model", [])
    models = list(argument) if isinstance(argument, list | tuple) else [argument]
    inputs = {"inputs": overrides["inputs"]} if "inputs" in overrides else {}
    commands = parse_commands(overrides["command"]) if "command" in overrides else []
    timeout = {"timeout": overrides["timeout"]} if "timeout" in overrides else {}
    if timeout and not commands:
        raise ParameterError("`timeout` applies only to a training command. Pass `command` too.")
    sections = [{"kind": COMMAND_KIND} | timeout for _ in commands]
    first, *others = [*sections, *map(_convert_to_section, models)] or [{}]
    arms: dict[str, Section] = {}
    for section in others:
        name = shorten_model_kind(str(section.get("kind", "model")))
        if name in arms or name == shorten_model_kind(str(first.get("kind"))):
            name = f"{name} {len(arms) + 2}"
        is_custom = "." in section.get("kind", "")
        arms[name] = {"model": section | inputs if is_custom else section}
    objects = {
        arm: model
        for arm, model in zip([BASELINE, *arms], [*commands, *models], strict=False)
        if not isinstance(model, str | Mapping)
    }
    return ModelArguments(first if commands else first | inputs, arms, objects)


def merge_sections(
    sections: Section, data: Any, overrides: Mapping[str, Any], models: ModelArguments
) -> Section:
    """Return the `sections` of an experiment file with the arguments applied.

    Args:
        sections: The parsed file, or an empty dict.
        data: A path or an in-memory table that replaces the file's data, or None.
        overrides: Keys of [data], and whole sections.
        models: The result of `parse_model_arguments(overrides)`.
    """
    merged = _merge_model_section(sections, models.baseline)
    relocated = _replace_data_path(_get_section(sections, "data"), data)
    merged["data"] = _merge_data_section(relocated, overrides)
    for key, value in overrides.items():
        if key not in DataSettings.model_fields and key not in _SPECIAL_ARGUMENTS:
            merged[key] = _get_section(merged, key) | value if isinstance(value, dict) else value
    if models.arms:
        merged["arms"] = _get_section(merged, "arms") | models.arms
    return merged


def _merge_model_section(sections: Section, overrides: Section) -> Section:
    """Apply `overrides` to [model]. Another `kind` discards the file's [model] and [training]."""
    model = _get_section(sections, "model")
    if "kind" in overrides and model.get("kind", overrides["kind"]) != overrides["kind"]:
        return _omit_keys(sections, "training") | {"model": overrides}
    return sections | {"model": model | overrides}


def _replace_data_path(section: Section, data: Any) -> Section:
    """Return the [data] `section` with its paths pointing at `data`."""
    if data is None:
        return section
    if not isinstance(data, str | Path):
        return _omit_keys(section, "path")
    path = Path(data).expanduser().absolute()
    # A directory that contains the experiment's data file stands for that file.
    contained_file = path / Path(section.get("path", "")).name
    if contained_file.exists():
        path = contained_file
    relocated = section | {"path": str(path)}
    if isinstance(section.get("validation"), str):
        relocated["validation"] = str(path.parent / Path(section["validation"]).name)
    if path.is_dir():
        relocated.setdefault("label", LABEL_COLUMN)
    return relocated


def _merge_data_section(section: Section, overrides: Mapping[str, Any]) -> Section:
    """Apply `overrides` to [data]. A split option replaces those of the file that contradict it."""
    if overrides.get("split") in ("random", "order"):
        section = _omit_keys(section, "group", "time")
    elif overrides.keys() & {"group", "time"}:
        section = _omit_keys(section, "split")
    merged = section | {
        key: overrides[key] for key in DataSettings.model_fields if key in overrides
    }
    validation = overrides.get("validation")
    if is_in_memory(validation):
        del merged["validation"]
    elif isinstance(validation, str | Path):
        merged["validation"] = str(Path(validation).expanduser().absolute())
    return merged


def _get_section(sections: Section, name: str) -> Section:
    section = sections.get(name, {})
    if not isinstance(section, dict):
        raise ParameterError(f"`{name}` must be a section, got {section!r}. Write it as [{name}].")
    return section


def _omit_keys(section: Section, *keys: str) -> Section:
    return {key: value for key, value in section.items() if key not in keys}


def _convert_to_section(model: Any) -> Section:
    if isinstance(model, Mapping):
        return dict(model)
    return {"kind": model if isinstance(model, str) else get_import_path(model)}
