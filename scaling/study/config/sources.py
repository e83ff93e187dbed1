"""Resolve the subject of a command: a built-in experiment, a TOML file, a data file or an array."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from scaling.core.errors import FileFormatError, ParameterError
from scaling.core.text import format_names
from scaling.data.dataset import Dataset, NumberedTable, load_dataset
from scaling.io.tables import TableSource, read_rows, read_table
from scaling.study.config.arrays import LABEL_COLUMN, convert_to_table
from scaling.study.config.experiment import (
    EXPERIMENT_FILE_NAME,
    Experiment,
    parse_experiment,
    read_sections,
)
from scaling.study.config.overrides import is_in_memory, merge_sections, parse_model_arguments
from scaling.training.commands.template import CommandTemplate

_BUILT_IN_DIRECTORY = Path(__file__).parents[2] / "builtin"
BUILT_IN_DATA = {"towns": _BUILT_IN_DIRECTORY / "towns.parquet"}

_COMPRESSION_SUFFIX = re.compile(r"(?i)\.(gz|bz2|zst)$")


@dataclass(frozen=True)
class ExperimentSource:
    """An experiment, its location, and the arguments that were passed as Python objects."""

    experiment: Experiment
    base_directory: Path
    """The directory that the experiment's paths are relative to."""
    name: str
    """The default title, and the stem of the default study directory."""
    file: Path | None
    """The experiment file, if there is one."""
    table: TableSource | None
    validation_table: TableSource | None
    models: dict[str, Any]
    """Model objects and commands by arm."""

    def resolve_path(self, path: str) -> Path:
        """Return the location of a `path` in the experiment."""
        return BUILT_IN_DATA.get(path) or self.base_directory / Path(path).expanduser()

    @property
    def data(self) -> TableSource:
        """The in-memory table, or else the path of the data."""
        if self.table is not None:
            return self.table
        if self.experiment.data.path is None:
            raise ParameterError("The experiment names no data. Set `path` under [data].")
        return self.resolve_path(self.experiment.data.path)

    @property
    def input_paths(self) -> list[Path]:
        """The paths of the data and of any validation file."""
        paths = self.experiment.data.path, self.experiment.data.validation
        return [self.resolve_path(path) for path in paths if isinstance(path, str)]

    def read_validation_rows(self) -> NumberedTable | None:
        """Read the separate validation table, if there is one."""
        validation = self.experiment.data.validation
        if isinstance(validation, str):
            return read_rows(self.resolve_path(validation))
        return None if self.validation_table is None else read_rows(self.validation_table)

    def load_dataset(self, with_validation: bool = True) -> Dataset:
        """Read the data and, if `with_validation`, any validation table, regardless of a study."""
        validation = self.read_validation_rows() if with_validation else None
        return load_dataset(self.experiment.data, read_rows(self.data), validation)


def resolve_source(subject: Any, settings: Mapping[str, Any]) -> ExperimentSource:
    """Combine `subject` and `settings` into a validated experiment.

    Args:
        subject: "towns", an experiment file, a study directory, a data path, a frame or an array.
        settings: Keys of [data] or whole sections, which override the file's. None is ignored.

    Raises:
        ParameterError: A setting is invalid or missing.
        FileFormatError: The experiment file is missing or is not TOML.
    """
    overrides = _flatten_settings(settings)
    file = _find_experiment_file(subject)
    if not file and "data" in overrides:
        raise ParameterError("`data` is valid only with an experiment file. Name the data once.")
    data = overrides.get("data") if file else subject
    table = None
    if data is not None and not isinstance(data, str | Path):
        table = convert_to_table(data, overrides.get("label"))
        if not isinstance(overrides.get("label", ""), str):
            overrides |= {"label": LABEL_COLUMN}
    validation_table = _convert_validation(overrides.get("validation"))
    models = parse_model_arguments(overrides)

    sections = merge_sections(read_sections(file) if file else {}, data, overrides, models)
    if not file and "label" not in sections["data"]:
        columns = read_table(sections["data"]["path"] if table is None else table).columns
        raise ParameterError(
            f"Name the label column with --label. The columns are {format_names(columns)}."
        )
    _require_python_arguments(sections, overrides, file)
    commands = {
        arm: model for arm, model in models.objects.items() if isinstance(model, CommandTemplate)
    }
    has_model_object = len(models.objects) > len(commands)
    is_object = {"validation": validation_table is not None, "model": has_model_object}
    sections["passed_from_python"] = [name for name in is_object if is_object[name]]
    experiment = parse_experiment(sections)
    commands = {
        arm: replace(command, label_column=experiment.data.label)
        for arm, command in commands.items()
    }
    return ExperimentSource(
        experiment=experiment,
        base_directory=file.parent if file else Path(),
        name=_derive_name(file or subject),
        file=file,
        table=table,
        validation_table=validation_table,
        models=models.objects | commands,
    )


def choose_study_directory(source: ExperimentSource) -> Path:
    """Return NAME-study, or NAME-2-study and so on if that is a study of another data file."""
    if source.file and source.file.name == EXPERIMENT_FILE_NAME:
        return source.file.parent
    suffixes = ("" if number == 1 else f"-{number}" for number in count(1))
    candidates = (Path(f"{source.name}{suffix}-study") for suffix in suffixes)
    return next(path for path in candidates if not _is_study_of_other_data(path, source))


def _is_study_of_other_data(directory: Path, source: ExperimentSource) -> bool:
    try:
        saved_path = read_sections(directory / EXPERIMENT_FILE_NAME)["data"].get("path")
    except FileFormatError, KeyError, AttributeError, NotADirectoryError:
        return False
    saved_data = None
    if isinstance(saved_path, str):
        saved_data = (BUILT_IN_DATA.get(saved_path) or directory / saved_path).resolve()
    current_data = source.data.resolve() if isinstance(source.data, Path) else None
    return saved_data != current_data


def _flatten_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Drop None values, and expand a `data` section into its keys."""
    overrides = {key: value for key, value in settings.items() if value is not None}
    if isinstance(overrides.get("data"), Mapping):
        data_section = overrides.pop("data")
        return dict(data_section) | overrides
    return overrides


def _find_experiment_file(subject: Any) -> Path | None:
    if not isinstance(subject, str | Path):
        return None
    if subject == "towns":
        return _BUILT_IN_DIRECTORY / "towns.toml"
    path = Path(subject).expanduser()
    if (path / EXPERIMENT_FILE_NAME).is_file():
        return path / EXPERIMENT_FILE_NAME
    return path if path.suffix.lower() == ".toml" else None


def _convert_validation(validation: Any) -> TableSource | None:
    """Return the `validation` argument as a table, or None if it is a path or a size."""
    if not is_in_memory(validation):
        return None
    if isinstance(validation, tuple):
        return convert_to_table(*validation)
    return convert_to_table(validation)


def _require_python_arguments(
    sections: Mapping[str, Any], overrides: Mapping[str, Any], file: Path | None
) -> None:
    """Raise ParameterError if `file` was saved with a Python object that `overrides` lacks."""
    for name in sections.get("passed_from_python", ()):
        if name not in overrides:
            raise ParameterError(
                f"{file} was saved with a `{name}` passed from Python. Pass it again, or describe "
                "it in the file and delete `passed_from_python`."
            )


def _derive_name(subject: Any) -> str:
    """Return the stem of a file, the name of a directory, or "data" for an in-memory table."""
    if not isinstance(subject, str | Path):
        return "data"
    path = Path(subject).absolute()
    if path.name == EXPERIMENT_FILE_NAME:
        path = path.parent
    return path.name if path.is_dir() else Path(_COMPRESSION_SUFFIX.sub("", path.name)).stem
