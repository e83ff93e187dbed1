"""Add the scores of externally trained runs to a study."""

import hashlib
import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from scaling.core.errors import (
    DataValueError,
    InsufficientDataError,
    StudyStateError,
)
from scaling.core.types import ClassCounts
from scaling.io.tables import TableSource
from scaling.roc import Metric
from scaling.roc.validation import validate_probability
from scaling.study.config.arms import BASELINE
from scaling.study.config.run_spec import KEY_LENGTH
from scaling.study.initialization import require_trainer
from scaling.study.score_files import ExternalRun, iter_external_runs
from scaling.study.storage.manifest import Manifest, RunEntry
from scaling.study.storage.scores import ScoreReader
from scaling.study.storage.store import Provenance, RunRecord, StudyStore
from scaling.training.commands.trainer import infer_threshold

logger = logging.getLogger(__name__)


class CollectOptions(NamedTuple):
    """The arguments of `scaling.collect` that describe the scores."""

    arm: str = BASELINE
    positive: object = None
    prevalence: float | None = None
    threshold: float | None = None
    metrics: Sequence[str] = ()


def import_scores(
    sources: Sequence[TableSource], store: StudyStore, options: CollectOptions
) -> None:
    """Add the runs in `sources` to `store`, replacing those of the same arm, cell and seed.

    Nothing is written unless every run is valid.

    Raises:
        StudyStateError: `scaling run` trained the study.
        DataValueError: A run occurs twice, or was scored on other rows than the study's.
    """
    manifest = store.find_manifest()
    if manifest:
        require_trainer(manifest, True, store.directory)
    metrics = [Metric.parse(name).name for name in options.metrics]
    if options.prevalence is not None:
        validate_probability(options.prevalence, "prevalence")
    exported_arms = list(manifest.reference_arms) if manifest else []
    runs = list(iter_external_runs(sources, options.arm, exported_arms, options.positive))
    if not runs:
        raise InsufficientDataError("There are no scores to collect. Name a table or a directory.")
    manifest = manifest or _create_manifest(runs[0], store)
    _require_unique_runs(runs)
    if manifest.exported_digests:
        reader = ScoreReader(store, manifest)
        runs = [_align_with_export(run, reader) for run in runs]
    else:
        for run in runs:
            if run.validation_digest != manifest.validation_digest:
                raise _build_mismatch_error(run, manifest)

    store.prepare_to_write()
    if not manifest.exported_digests:
        row_ids = runs[0].row_ids.array
        identities = np.arange(len(row_ids), dtype=np.uint64)
        store.save_rows(pd.DataFrame({"identity": identities, "row": row_ids}))
    threshold = options.threshold
    if threshold is None:
        threshold = min(infer_threshold(run.scores) for run in runs)
    entries = _merge_entries(manifest.runs, [_save_run(run, threshold, store) for run in runs])
    update = {
        "runs": entries,
        "prevalence": options.prevalence or manifest.prevalence,
        "metrics": list(dict.fromkeys([*manifest.metrics, *metrics])),
        "reference_arms": resolve_reference_arms(entries, manifest.reference_arms),
    }
    store.save_manifest(manifest.model_copy(update=update))


def _create_manifest(run: ExternalRun, store: StudyStore) -> Manifest:
    """Return the manifest of a study that was not exported, whose first run is `run`."""
    validation_counts = ClassCounts.from_labels(run.labels)
    return Manifest(
        title=store.directory.resolve().name,
        positive_class=run.positive_class,
        negative_class=run.negative_class,
        prevalence=validation_counts.positive_share,
        validation_counts=validation_counts,
        validation_digest=run.validation_digest,
        is_external=True,
        runs=[],
    )


def _require_unique_runs(runs: Iterable[ExternalRun]) -> None:
    names = set()
    for run in runs:
        name = str(run.entry)
        if name in names:
            raise DataValueError(f"The run ({name}) occurs twice. Give each its own seed or arm.")
        names.add(name)


def _align_with_export(run: ExternalRun, reader: ScoreReader) -> ExternalRun:
    """Return `run` under the exported split whose rows it scored, and in that split's order."""
    manifest, entry = reader.manifest, run.entry
    matches = [
        index
        for index, digests in enumerate(manifest.exported_digests)
        if digests[entry.seed % len(digests)] == run.validation_digest
    ]
    if not matches:
        raise _build_mismatch_error(run, manifest)
    # A holdout stays the same as rows are appended, and a cell stays on its first split.
    started = {other.split_index for other in manifest.runs if other.cell == entry.cell}
    split_index = min(started.intersection(matches), default=matches[-1])
    split = reader.load_split(split_index)
    if split is None or reader.rows is None:
        raise StudyStateError(
            f"The rows or splits of {reader.store.directory} are missing. Export it again."
        )
    expected_rows = reader.rows["row"].to_numpy()[split.get_validation_indices(entry.seed)]
    order = np.argsort(np.argsort(expected_rows))
    return replace(
        run,
        entry=entry.model_copy(update={"split_index": split_index}),
        labels=run.labels[order],
        scores=run.scores[order],
        row_ids=run.row_ids.iloc[order],
    )


def _build_mismatch_error(run: ExternalRun, manifest: Manifest) -> DataValueError:
    hint = f"The study has {manifest.validation_counts}. Score every run on the same rows."
    if manifest.exported_digests:
        hint = "Score each run on the validation file that jobs.csv names for it."
    return DataValueError(
        f"The run ({run.entry}) was scored on other validation rows or labels than expected: "
        f"{ClassCounts.from_labels(run.labels)}. {hint}"
    )


def _save_run(run: ExternalRun, threshold: float, store: StudyStore) -> RunEntry:
    """Store `run` under a hash of its content, and return its entry."""
    content = f"{run.entry} {threshold} {run.validation_digest}".encode() + run.scores.tobytes()
    key = hashlib.sha256(content).hexdigest()[:KEY_LENGTH]
    store.save_run(key, RunRecord(run.labels, run.scores, Provenance(threshold=threshold)))
    return run.entry.model_copy(update={"key": key})


def _merge_entries(existing: list[RunEntry], collected: list[RunEntry]) -> list[RunEntry]:
    entries = {str(entry): entry for entry in (*existing, *collected)}
    if replaced_count := len(existing) + len(collected) - len(entries):
        logger.info("%d runs replace earlier ones of the same arm, cell and seed.", replaced_count)
    return list(entries.values())


def resolve_reference_arms(entries: list[RunEntry], exported: dict[str, str]) -> dict[str, str]:
    """Keep each `exported` reference that can be used, and default to the baseline or first arm."""
    arms = list(dict.fromkeys(entry.arm for entry in entries))
    if not arms:
        return exported
    default = BASELINE if BASELINE in arms else arms[0]
    references = dict.fromkeys(arms, default)
    for arm, reference in exported.items():
        if reference in arms or arm not in arms:
            references[arm] = reference
    del references[default]
    return references
