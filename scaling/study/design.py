"""Resolve an experiment against its data and its stored study into training specs and runs."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from scaling.core.errors import InsufficientDataError, ResourceLimitError
from scaling.core.text import normalize_name
from scaling.core.types import ClassCounts
from scaling.data.column_types import ColumnType
from scaling.data.dataset import Dataset, DataSettings
from scaling.data.splits import Split
from scaling.study.config.arms import BASELINE, Arm
from scaling.study.config.experiment import Experiment, GridSettings
from scaling.study.config.run_spec import RunSpec
from scaling.study.config.sources import BUILT_IN_DATA, ExperimentSource
from scaling.study.grid import (
    DEFAULT_POSITIVE_SHARES,
    MAX_RUN_COUNT,
    choose_cells,
    choose_extension_cells,
    compute_largest_cell,
    list_grid_cells,
    require_fillable,
    sort_cells,
)
from scaling.study.split_history import SplitHistory, extend_split_history
from scaling.study.storage.legacy_runs import get_format_2_version, make_format_1_key_finder
from scaling.study.storage.store import StudyStore
from scaling.study.study_data import StudyData, load_study_data
from scaling.training import resolve
from scaling.training.custom_models import is_defined_in
from scaling.training.examples import resolve_encoding
from scaling.training.preprocessing.encodings import FeatureEncoding
from scaling.training.spec import TrainingSpec

_HOLDOUT_SEED_COUNT = 3

type GridRuns = dict[tuple[str, ClassCounts, int], RunSpec]
"""Runs by arm name, cell and seed."""


@dataclass(frozen=True)
class Design:
    """Everything that a study will train.

    Attributes:
        source: The experiment as the user gave it.
        experiment: That experiment with its model, grid and positive class filled in.
        data: The loaded data.
        history: The splits of this round and of the rounds that it extends.
        training_specs: The specs by their hash. Empty if runs are trained externally.
        runs: The runs of all arms.
        chosen_cells: The cells of `experiment.grid` that were chosen automatically.
        largest_cell: The largest cell that an automatic grid has, or would have.
    """

    source: ExperimentSource
    experiment: Experiment
    data: StudyData
    history: SplitHistory
    training_specs: dict[str, TrainingSpec]
    runs: GridRuns
    chosen_cells: list[ClassCounts]
    largest_cell: ClassCounts

    @property
    def dataset(self) -> Dataset:
        return self.data.dataset

    @property
    def split(self) -> Split:
        return self.history.splits[-1]

    def format_experiment(self, directory: Path) -> str:
        """Return the resolved experiment as TOML, with paths relative to `directory`."""

        def rebase_path(path: str) -> str:
            if path in BUILT_IN_DATA:
                return path
            return _make_relative_path(self.source.resolve_path(path), directory)

        data = self.experiment.data
        paths = {"path": data.path, "validation": data.validation}
        rebased = {key: rebase_path(path) for key, path in paths.items() if isinstance(path, str)}
        updates: dict[str, Any] = {"data": data.model_copy(update=rebased)}
        module_directory = self.source.resolve_path(self.experiment.module_folder)
        if any(
            is_defined_in(module_directory, spec.model.kind)
            for spec in self.training_specs.values()
            if spec.custom_model is not None
        ):
            updates["module_folder"] = rebase_path(self.experiment.module_folder)
        return self.experiment.model_copy(update=updates).to_toml()


def build_design(
    source: ExperimentSource, store: StudyStore, train: bool = True, cross_validate: bool = True
) -> Design:
    """Validate the experiment of `source` and list its runs, without writing to `store`.

    Args:
        source: The experiment and its data.
        store: The study, whose splits and finished runs are reused.
        train: False for runs that are trained externally: no model is loaded.
        cross_validate: False to use a holdout where the default is folds.

    Raises:
        InputError: The data, a model or the grid is invalid.
    """
    data = load_study_data(source, store)
    dataset = data.dataset
    experiment = source.experiment
    arms = experiment.all_arms
    specs = {}
    if train:
        specs = {name: resolve_training_spec(source, dataset.column_types, name) for name in arms}
    spec_hashes = {name: compute_spec_hash(specs[name], dataset) if train else "" for name in arms}
    is_selected = data.selection_numbers > 0
    history = extend_split_history(store, dataset, data.settings, cross_validate, is_selected)
    capacities = {split: split.compute_capacity(dataset.labels) for split in history.splits}
    is_light = all(spec.is_light for spec in specs.values())
    largest_cells = [compute_largest_cell(capacity, is_light) for capacity in capacities.values()]

    first_split = history.splits[0]
    grid, chosen_cells = _resolve_grid(experiment.grid, largest_cells[0], first_split, store)
    automatic_cells = _extend_chosen_cells(chosen_cells, largest_cells, arms, bool(dataset.time))
    cells = sort_cells([*list_grid_cells(grid), *automatic_cells])
    seeds = range(grid.seeds or 0)
    _require_run_limit(len(cells) * len(arms) * len(seeds))
    for cell in cells:
        if cell not in automatic_cells:  # An arm skips the automatic cells that it cannot fill.
            for arm in arms.values():
                counts = cell.add(arm.count_added_rows(cell))
                _require_training_rows(counts, capacities[history.splits[-1]], history.splits[-1])

    find_legacy_key = _make_legacy_key_finder(store, dataset, first_split, specs)
    exported_cells = set() if train else _list_collected_cells(store)

    def is_started(run: RunSpec) -> bool:
        return (run.cell, run.split_digest) in exported_cells or store.has_run(run.compute_key())

    def list_runs(cell: ClassCounts, split: Split) -> GridRuns:
        """Return the runs of `cell` that `split` has enough rows for."""
        runs: GridRuns = {}
        for name, arm in arms.items():
            if not cell.add(arm.count_added_rows(cell)).fits_within(capacities[split]):
                continue
            for seed in seeds:
                run = RunSpec(spec_hashes[name], split.digest, cell, seed, arm.treatment)
                runs[name, cell, seed] = replace(run, legacy_key=find_legacy_key(name, run))
        return runs

    runs: GridRuns = {}
    for cell in cells:
        # A cell stays on the split that it was started on, so that no finished run is lost.
        runs_by_split = [list_runs(cell, split) for split in history.splits]
        started = (option for option in runs_by_split if any(map(is_started, option.values())))
        runs |= next(started, runs_by_split[-1])
    arm_names = list(arms)
    return Design(
        source=source,
        experiment=_resolve_experiment(source, data, grid, specs.get(BASELINE)),
        data=data,
        history=history,
        training_specs={spec_hashes[name]: spec for name, spec in specs.items()},
        runs={key: runs[key] for key in sorted(runs, key=lambda key: arm_names.index(key[0]))},
        chosen_cells=chosen_cells,
        largest_cell=largest_cells[-1],
    )


def resolve_training_spec(
    source: ExperimentSource, column_types: dict[str, ColumnType], arm_name: str
) -> TrainingSpec:
    """Return the spec of an arm. It inherits the baseline's settings unless its model differs."""
    experiment = source.experiment
    arm = experiment.all_arms[arm_name]
    model = {"kind": resolve.choose_default_model(column_types), **experiment.model}
    training = experiment.training
    model_object = source.models.get(BASELINE)
    has_model_object = arm_name != BASELINE and arm_name in source.models
    if has_model_object or arm.model.get("kind", model["kind"]) != model["kind"]:
        model = {}
        training = {}
        model_object = source.models.get(arm_name)
    return resolve.resolve_training_spec(
        model | arm.model,
        training | arm.training,
        column_types,
        base_directory=source.base_directory,
        module_directory=source.resolve_path(experiment.module_folder),
        model_object=model_object,
        is_weighted=arm.weights is not None,
        section="" if arm_name == BASELINE else f"arms.{arm_name}.",
    )


def compute_spec_hash(
    spec: TrainingSpec, dataset: Dataset, format_2_version: int | None = None
) -> str:
    """Return the SHA-256 of the settings of `spec` and the names and types of the features.

    With `format_2_version`, it is the hash that format 2 had for that version of the model.
    """
    columns = [(normalize_name(name), column.type) for name, column in dataset.columns.items()]
    description: list[Any] = [columns, spec.hashed_settings]
    if format_2_version:
        description[1] = spec.hashed_settings | {"version": format_2_version}
    else:
        # Whether a text has word or character n-grams is chosen from the whole column.
        encoding = resolve_encoding(spec, dataset.table, dataset.column_types)
        if isinstance(encoding, FeatureEncoding) and encoding.column_units:
            description.append(list(encoding.column_units))
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()


def _make_legacy_key_finder(
    store: StudyStore, dataset: Dataset, first_split: Split, specs: Mapping[str, TrainingSpec]
) -> Callable[[str, RunSpec], str | None]:
    """Return a function from an arm's name and a run to its stored key of format 1 or 2."""
    find_format_1_key = make_format_1_key_finder(store, dataset, first_split, specs)
    format_2_hashes = {
        name: compute_spec_hash(spec, dataset, version)
        for name, spec in specs.items()
        if (version := get_format_2_version(spec))
    }

    def find_key(arm: str, run: RunSpec) -> str | None:
        if arm in format_2_hashes:
            key = replace(run, spec_hash=format_2_hashes[arm]).compute_key()
            if store.load_run(key):
                return key
        return find_format_1_key(arm, run) if run.split_digest == first_split.digest else None

    return find_key


def _list_collected_cells(store: StudyStore) -> set[tuple[ClassCounts, str]]:
    """Return the cell and the split digest of each run that `collect` stored, in any round."""
    return {
        (entry.cell, manifest.split_digests[entry.split_index])
        for manifest in store.iter_manifests()
        if manifest.is_external and manifest.split_digests
        for entry in manifest.runs
    }


def _require_training_rows(counts: ClassCounts, capacity: ClassCounts, split: Split) -> None:
    """Raise unless `counts` fit in `capacity`, and name any rows that `split` withholds."""
    try:
        require_fillable(counts, capacity)
    except InsufficientDataError as error:
        withheld_count = int((~split.is_validation & ~split.is_training).sum())
        if not withheld_count:
            raise
        raise InsufficientDataError(
            f"{error} {withheld_count:,} rows are withheld from training, because they are "
            "duplicates of validation rows or share their group."
        ) from None


def _resolve_grid(
    grid: GridSettings, largest_cell: ClassCounts, split: Split, store: StudyStore
) -> tuple[GridSettings, list[ClassCounts]]:
    """Return `grid` with its defaults filled in, and its automatically chosen cells.

    A saved experiment lists the cells that were chosen for its split. For another split those are
    chosen again, and the cells that the user added are kept.
    """
    shares = grid.positive_shares
    user_cells = {ClassCounts(*cell) for cell in grid.cells}
    chosen_cells = [] if grid.sizes or user_cells else choose_cells(largest_cell, shares)
    for manifest in store.iter_manifests():
        if manifest.chosen_cells and user_cells.issuperset(manifest.chosen_cells):
            is_same_split = manifest.split_digests[0] == split.digest
            chosen_cells = (
                manifest.chosen_cells if is_same_split else choose_cells(largest_cell, shares)
            )
            user_cells.difference_update(manifest.chosen_cells)
            break
    default_seed_count = split.fold_count if split.fold_count > 1 else _HOLDOUT_SEED_COUNT
    updates = {
        "seeds": grid.seeds or default_seed_count,
        "cells": tuple(sort_cells([*user_cells, *chosen_cells])),
        "positive_shares": shares or (DEFAULT_POSITIVE_SHARES if grid.sizes else None),
    }
    return grid.model_copy(update=updates), chosen_cells


def _extend_chosen_cells(
    chosen_cells: list[ClassCounts],
    largest_cells: list[ClassCounts],
    arms: Mapping[str, Arm],
    is_time_split: bool,
) -> list[ClassCounts]:
    """Add cells for each growth in `largest_cells`, and one that arms with `add_rows` can fill."""
    cells = list(chosen_cells)
    for previous, largest in pairwise(largest_cells):
        if largest == previous:
            continue
        if is_time_split:  # The validation rows have changed, so all sizes are measured again.
            cells += choose_cells(largest, None)
        else:
            cells += choose_extension_cells(previous, largest)
    max_added_share = max(arm.add_rows for arm in arms.values())
    if cells and max_added_share:
        counts = (max(1, int(count / (1 + max_added_share))) for count in largest_cells[-1])
        cells.append(ClassCounts(*counts))
    return cells


def _require_run_limit(run_count: int) -> None:
    if run_count > MAX_RUN_COUNT:
        raise ResourceLimitError(
            f"The grid must have at most {MAX_RUN_COUNT:,} runs, got {run_count:,}."
        )


def _resolve_experiment(
    source: ExperimentSource, data: StudyData, grid: GridSettings, baseline: TrainingSpec | None
) -> Experiment:
    experiment = source.experiment
    updates: dict[str, Any] = {
        "title": experiment.title or source.name,
        "data": _pin_positive_class(data.settings, data.dataset),
        "grid": grid,
    }
    if baseline:
        updates["model"] = baseline.model.model_dump(mode="json", exclude_none=True)
        updates["training"] = {}
        if baseline.is_network:
            updates["training"] = baseline.training.model_dump(exclude_none=True)
    return experiment.model_copy(update=updates)


def _pin_positive_class(settings: DataSettings, dataset: Dataset) -> DataSettings:
    """Return `settings` with the positive class. Inferred column roles are only in the manifest."""
    if len(dataset.classes.positives) > 1:
        return settings
    return settings.model_copy(update={"positive": dataset.classes.positive})


def _make_relative_path(path: Path, directory: Path) -> str:
    """Return `path` relative to `directory`, or absolute if they are on different drives.

    Both directories are resolved first, because the system follows symbolic links before `..`.
    """
    start = directory.resolve()
    target = path.parent.resolve() / path.name
    is_same_drive = start.anchor == target.anchor
    return Path(os.path.relpath(target, start) if is_same_drive else target).as_posix()
