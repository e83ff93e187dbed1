"""Recover the split and the run keys of a study of format 1 or 2, so that its runs are reused."""

import hashlib
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from scaling.core.errors import InputError
from scaling.core.text import normalize_name
from scaling.core.types import ClassCounts, IndexArray
from scaling.data.dataset import Dataset
from scaling.data.splits import Split, split_dataset
from scaling.study.config.run_spec import KEY_LENGTH, RunSpec
from scaling.study.storage.legacy_identities import convert_to_legacy_hashes
from scaling.study.storage.manifest import Manifest, compute_validation_digest
from scaling.study.storage.store import StudyStore
from scaling.training.spec import TrainingSpec

# For a model's kind and version, its version in format 2, if that trained the same model with other
# random numbers. A study keeps such runs. Any later version retrains them.
_EQUIVALENT_VERSIONS = {
    ("linear", 3): 2,
    ("mlp", 3): 2,
    ("tabular", 3): 2,
    ("resnet", 2): 1,
    ("bert", 2): 1,
}
_MODEL_KEYS = {
    "linear": ("ngrams",),
    "mlp": ("hidden", "ngrams"),
    "resnet": ("width", "depth", "augment", "image_size"),
    "bert": ("layers", "max_tokens"),
}
_DEFAULT_TRAINING = {
    "epochs": 25,
    "batch_size": 128,
    "learning_rate": 0.01,
    "weight_decay": 0.01,
    "min_steps": 200,
    "token_learning_rate": 0.8,
}
_TREATMENT_KEYS = {"flip", "relabel", "add_rows", "weights"}
# Format 1 kept equal rows on one side of the split, which is wrong if many are equal by chance.
_MAX_CHANCE_DUPLICATE_SHARE = 0.1
_MAX_PREFIX_CANDIDATES = 5


def get_format_2_version(spec: TrainingSpec) -> int | None:
    """Return the earlier version of the model of `spec` whose runs are still valid, if any."""
    return _EQUIVALENT_VERSIONS.get((spec.model.kind, spec.model.version))


def recover_format_1_split(
    manifest: Manifest, dataset: Dataset, validation_size: ClassCounts | int | None
) -> list[Split]:
    """Return the holdout of a format-1 `manifest`, if `dataset` starts with the same rows.

    Format 1 stored only a digest of the holdout, so it is computed again and compared. The result
    has one split, or none.
    """
    has_holdout = validation_size is not None or dataset.in_validation_file.any()
    if manifest.format_version > 1 or not has_holdout or dataset.time or not manifest.owned:
        return []
    dataset = convert_to_legacy_hashes(dataset)
    equal_row_count = pd.Index(dataset.feature_hashes).duplicated().sum()
    chance_duplicate_count = equal_row_count - dataset.duplicate_count
    if chance_duplicate_count > _MAX_CHANCE_DUPLICATE_SHARE * len(dataset.labels):
        return []
    for rows in _list_candidate_rows(manifest, manifest.owned, dataset):
        subset = replace(
            dataset,
            labels=dataset.labels[rows],
            file_indices=dataset.file_indices[rows],
            in_validation_file=dataset.in_validation_file[rows],
            identities=dataset.identities[rows],
            cluster_ids=dataset.cluster_ids[rows],
        )
        with suppress(InputError):
            split = split_dataset(subset, validation_size)
            holdout = split.get_validation_indices(0)
            digest = compute_validation_digest(subset.file_indices[holdout], subset.labels[holdout])
            has_same_capacity = split.compute_capacity(subset.labels) == manifest.owned
            if digest == manifest.validation_digest and has_same_capacity:
                return [replace(split, row_indices=rows[split.row_indices])]
    return []


def _list_candidate_rows(
    manifest: Manifest, capacity: ClassCounts, dataset: Dataset
) -> list[IndexArray]:
    """Return all rows, then the prefixes of the file that have the recorded prevalence."""
    labels = dataset.labels[~dataset.in_validation_file]
    validation_file_rows = np.flatnonzero(dataset.in_validation_file)
    prevalences = np.cumsum(labels) / np.arange(1, len(labels) + 1)
    lengths = np.flatnonzero(np.abs(prevalences - manifest.prevalence) < 1e-12) + 1
    min_length = capacity.total + manifest.validation_counts.total - len(validation_file_rows)
    lengths = lengths[lengths >= min_length][:_MAX_PREFIX_CANDIDATES]
    return [
        np.append(np.arange(length), validation_file_rows)
        for length in dict.fromkeys([len(labels), *lengths])
    ]


def make_format_1_key_finder(
    store: StudyStore, dataset: Dataset, split: Split, specs: Mapping[str, TrainingSpec]
) -> Callable[[str, RunSpec], str | None]:
    """Return a function from an arm's name and a run to its stored format-1 key, or None.

    Args:
        store: The study.
        dataset: The current rows.
        split: The study's first split.
        specs: The training spec of each arm.
    """
    began_in_format_1 = any(manifest.began_in_format_1 for manifest in store.iter_manifests())
    if split.fold_count > 1 or not began_in_format_1:
        return lambda arm, run: None
    split_hash = _hash_split(split)
    columns = [(normalize_name(name), kind) for name, kind in dataset.column_types.items()]

    def find_key(arm: str, run: RunSpec) -> str | None:
        treatment = run.treatment.model_copy(update={"flip": run.treatment.flip_rates})
        treatment_text = treatment.model_dump_json(include=_TREATMENT_KEYS)
        for settings in _list_hashed_settings(specs[arm]) if arm in specs else ():
            spec_text = json.dumps([1, split_hash, columns, settings], sort_keys=True)
            spec_hash = hashlib.sha256(spec_text.encode()).hexdigest()
            text = f"{spec_hash}|{tuple(run.cell)}|{run.seed}|{treatment_text}|None|validation"
            key = hashlib.sha256(text.encode()).hexdigest()[:KEY_LENGTH]
            if store.load_run(key):
                return key
        return None

    return find_key


def _hash_split(split: Split) -> str:
    # Format 1 gave equal rows one identity, whereas they now have consecutive ones.
    indices = np.arange(len(split.identities))
    is_first = np.r_[True, np.diff(split.identities) != 1]
    identities = split.identities[np.maximum.accumulate(indices * is_first)]
    parts = identities[split.is_validation].tobytes(), identities[split.is_training].tobytes()
    return hashlib.sha256(b"|".join(parts)).hexdigest()


def _list_hashed_settings(spec: TrainingSpec) -> list[dict[str, Any]]:
    """Return the settings that format 1 hashed for `spec`: none if it had no such model."""
    model = spec.model.model_dump(mode="json")
    kind = model["kind"]
    if kind in _MODEL_KEYS and get_format_2_version(spec):
        model = {key: model[key] for key in ("kind", *_MODEL_KEYS[kind])}
    elif spec.custom_model is None:
        return []
    current = spec.training.model_dump(mode="json") if spec.is_network else _DEFAULT_TRAINING
    training = {key: current[key] for key in _DEFAULT_TRAINING}
    training["epochs"] = float(current["epochs"])
    if kind == "linear":
        # Format 1 hashed a weight decay of 0.01 for this model, but trained it without any.
        if training["weight_decay"] not in (0, 0.01):
            return []
        training["weight_decay"] = 0.01
    return [{"model": model, "training": training, "origin": spec.artifacts.origin}]
