"""Write the rows of each run, for another system to train."""

import hashlib
import logging
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scaling.core.errors import ParameterError, StudyStateError
from scaling.core.types import BoolArray, ClassCounts, IndexArray
from scaling.data.dataset import Dataset
from scaling.data.splits import Split
from scaling.io.spreadsheet import encode_csv
from scaling.study.config.arms import BASELINE, find_reference_arms
from scaling.study.config.run_spec import KEY_LENGTH, RunSpec, TrainingSetBuilder
from scaling.study.design import Design
from scaling.study.external_runs import resolve_reference_arms
from scaling.study.initialization import AppendCallback, initialize_study
from scaling.study.storage.manifest import Manifest, RunEntry, compute_validation_digest
from scaling.study.storage.store import StudyStore, make_safe_file_name

logger = logging.getLogger(__name__)

_JOBS_FILE_NAME = "jobs.csv"
_JOB_COLUMNS = ["arm", "n_pos", "n_neg", "seed", "train", "validation"]


def export_rows(
    design: Design, store: StudyStore, allows_folds: bool, before_append: AppendCallback | None
) -> Manifest:
    """Write `rows/` and `jobs.csv`, keep the valid collected runs, and return the manifest.

    Args:
        design: The resolved experiment.
        store: The study, whose lock the caller holds.
        allows_folds: Whether `design` was built for cross-validation.
        before_append: See `initialize_study`.

    Raises:
        ParameterError: An arm relabels by a model's scores.
        OverwriteError: A file that a pending run needs was edited.
        StudyStateError: The study's runs did not come from an export.
    """
    if any(run.list_selectors() for run in design.runs.values()):
        raise ParameterError(
            "An arm that relabels by a model's scores cannot be exported. Remove that arm."
        )
    previous = store.find_manifest()
    if previous and previous.is_external and previous.runs and not previous.owned:
        raise StudyStateError(
            f"{store.directory} has runs that were collected without an export, so their rows are "
            "unknown. Choose another directory."
        )
    digests = [_digest_folds(split, design.dataset) for split in design.history.splits]
    entries = _keep_collected_runs(design, store, digests)
    collected = {(entry.arm, entry.cell, entry.seed) for entry in entries}
    file_names = {
        (arm, cell, seed): (
            _format_training_file_name(arm, cell, seed),
            _format_validation_file_name(run, design, digests),
        )
        for (arm, cell, seed), run in design.runs.items()
    }
    pending = {key: names for key, names in file_names.items() if key not in collected}
    store.files.require_writable({name for names in pending.values() for name in names})

    collected_metrics = previous.metrics if previous and previous.runs else []
    fields = {
        "is_external": True,
        "allows_folds": allows_folds,
        "exported_digests": digests,
        "runs": entries,
        "metrics": list(dict.fromkeys([*collected_metrics, *design.experiment.metric_names])),
        "reference_arms": resolve_reference_arms(
            entries, find_reference_arms(design.experiment.arms)
        ),
    }
    manifest = initialize_study(design, store, external_fields=fields, before_append=before_append)
    _write_row_files(design, store, file_names)
    jobs = [(arm, *cell, seed, *names) for (arm, cell, seed), names in pending.items()]
    store.files.write_if_unmodified(
        _JOBS_FILE_NAME, encode_csv(pd.DataFrame(jobs, columns=_JOB_COLUMNS))
    )
    if len(pending) < len(file_names):
        logger.info("%d of %d runs are left to train.", len(pending), len(file_names))
    return manifest


def _write_row_files(
    design: Design,
    store: StudyStore,
    file_names: dict[tuple[str, ClassCounts, int], tuple[str, str]],
) -> None:
    """Write each run's training and validation file, and delete those of other runs."""
    dataset = design.dataset
    builder = TrainingSetBuilder(dataset, design.history.splits, lambda selector: np.empty(0))
    written = set()

    def write_rows(
        name: str, rows: IndexArray, labels: BoolArray, weights: NDArray[np.float32] | None = None
    ) -> None:
        table = pd.DataFrame({"row": dataset.file_indices[rows], "label": labels.astype(int)})
        if weights is not None:
            table["weight"] = weights
        store.files.write_if_unmodified(name, table.to_csv(index=False))
        written.add(name)

    for key, (training_name, validation_name) in file_names.items():
        training_set = builder.build(design.runs[key])
        write_rows(training_name, training_set.rows, training_set.labels, training_set.weights)
        if validation_name not in written:
            rows = np.sort(training_set.target_rows["validation"])
            write_rows(validation_name, rows, dataset.labels[rows])
    store.files.delete_stale_files("rows/", written)


def _digest_folds(split: Split, dataset: Dataset) -> list[str]:
    folds = (split.get_validation_indices(fold) for fold in range(split.fold_count))
    return [
        compute_validation_digest(dataset.file_indices[rows], dataset.labels[rows])
        for rows in folds
    ]


def _format_training_file_name(arm: str, cell: ClassCounts, seed: int) -> str:
    directory = "rows" if arm == BASELINE else f"rows/{make_safe_file_name(arm)}"
    return f"{directory}/pos{cell.n_pos}_neg{cell.n_neg}_seed{seed}.csv"


def _format_validation_file_name(run: RunSpec, design: Design, digests: list[list[str]]) -> str:
    """Return rows/validation.csv, with the fold, and with the split if its rows are outdated."""
    split_index = [split.digest for split in design.history.splits].index(run.split_digest)
    fold_count = len(digests[split_index])
    fold_suffix = f"_fold{run.seed % fold_count}" if fold_count > 1 else ""
    split_suffix = "" if digests[split_index] == digests[-1] else f"_split{split_index}"
    return f"rows/validation{fold_suffix}{split_suffix}.csv"


def _keep_collected_runs(
    design: Design, store: StudyStore, digests: list[list[str]]
) -> list[RunEntry]:
    """Return the runs of all rounds whose split and treatment `design` still has."""
    split_digests = [split.digest for split in design.history.splits]
    treatments = {name: arm.treatment for name, arm in design.experiment.all_arms.items()}
    entries: dict[str, RunEntry] = {}
    for manifest in store.iter_manifests():
        for entry in manifest.runs if manifest.is_external else ():
            treatment = manifest.treatments.get(entry.arm)
            if str(entry) in entries or treatments.get(entry.arm, treatment) != treatment:
                continue
            if manifest.exported_digests:
                end = entry.split_index + 1
                if manifest.split_digests[:end] == split_digests[:end]:
                    entries[str(entry)] = entry
            elif [manifest.validation_digest] == digests[0] and (
                converted := _convert_to_split_order(entry, design, store)
            ):
                entries[str(entry)] = converted
    return list(entries.values())


def _convert_to_split_order(entry: RunEntry, design: Design, store: StudyStore) -> RunEntry | None:
    """Store a copy of a run of format 1 or 2, whose scores are in order of `row`."""
    record = store.load_run(entry.key)
    if record is None:
        return None
    rows = design.dataset.file_indices[design.history.splits[0].get_validation_indices(0)]
    order = np.argsort(np.argsort(rows))
    key = hashlib.sha256(f"{entry.key}|split order".encode()).hexdigest()[:KEY_LENGTH]
    store.save_run(key, replace(record, labels=record.labels[order], scores=record.scores[order]))
    return entry.model_copy(update={"key": key})
