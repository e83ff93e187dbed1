"""Write a study's experiment, splits, rows and manifest before it trains."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from scaling.core.errors import OverwriteError, StudyStateError
from scaling.core.types import ClassCounts
from scaling.study.config.experiment import EXPERIMENT_FILE_NAME
from scaling.study.design import Design
from scaling.study.manifest_builder import build_manifest, build_row_table, has_results
from scaling.study.storage.manifest import (
    FORMAT_VERSION,
    Manifest,
)
from scaling.study.storage.store import StudyStore

logger = logging.getLogger(__name__)

type AppendCallback = Callable[[Path, ClassCounts], None]
"""Receives the study directory, still at its previous round, and the largest new cell."""

_EXPERIMENT_HEADER = """\
# Your settings, with the model, the grid and the positive class filled in. Edit this file and pass
# it to `scaling run`. What was inferred from the data is in study.json."""


def initialize_study(
    design: Design,
    store: StudyStore,
    *,
    external_fields: Mapping[str, Any] | None = None,
    before_append: AppendCallback | None = None,
) -> Manifest:
    """Make `design` the current round of `store`, and return its manifest.

    The caller holds the lock. After an interruption, repeating the call gives the same result.

    Args:
        design: The resolved experiment.
        store: The study, which may be new.
        external_fields: If another system trains the runs, the manifest fields that describe them.
        before_append: Called before a round is archived because rows were appended.

    Raises:
        StudyStateError: The study's runs are trained in the other way.
        OverwriteError: A file of the user's would be replaced.
    """
    previous = store.find_manifest()
    if previous:
        require_trainer(previous, external_fields is not None, store.directory)
    store.prepare_to_write()
    is_edited = _is_running_edited_experiment(design, store)
    manifest = build_manifest(design, previous, store).model_copy(update=external_fields)
    if previous and _archive_if_rows_changed(previous, manifest, design, store, before_append):
        manifest = manifest.model_copy(update={"round_number": previous.round_number + 1})
    if not is_edited:
        text = f"{_EXPERIMENT_HEADER}\n{design.format_experiment(store.directory)}"
        store.files.write(EXPERIMENT_FILE_NAME, text)
    for split in design.history.splits:
        store.save_split(split)
    if not design.data.identity_aliases.empty:
        store.save_identity_aliases(design.data.identity_aliases)
    store.save_rows(build_row_table(design))
    store.save_manifest(manifest)
    return manifest


def require_trainer(previous: Manifest, is_external: bool, directory: Path) -> None:
    """Raise StudyStateError unless `previous.is_external` equals `is_external`."""
    if previous.is_external and not is_external:
        raise StudyStateError(
            f"{directory} is a study of externally trained runs. Choose another directory."
        )
    if is_external and not previous.is_external:
        raise StudyStateError(
            f"{directory} is a study that `scaling run` trained. Choose another directory."
        )


def _is_running_edited_experiment(design: Design, store: StudyStore) -> bool:
    """Return whether the study's experiment file was edited and is the one being run.

    Raises:
        OverwriteError: It was edited, and another experiment is being run.
    """
    path = store.directory / EXPERIMENT_FILE_NAME
    if not store.files.find_overwrite_conflict(EXPERIMENT_FILE_NAME):
        return False
    if design.source.file and path.samefile(design.source.file):
        return True
    raise OverwriteError(
        f"{path} has been edited, and this command would overwrite it. Run that file with "
        f"`scaling run {path}`, or delete it, or choose another directory."
    )


def _archive_if_rows_changed(
    previous: Manifest,
    manifest: Manifest,
    design: Design,
    store: StudyStore,
    before_append: AppendCallback | None,
) -> bool:
    """Archive the `previous` round if it has results on other rows. Returns whether it did.

    A round of an earlier format is also archived if any of its runs would be superseded.
    """
    finished_keys = {run.key for run in previous.runs if store.has_run(run.key)}
    superseded_keys = finished_keys - {run.key for run in manifest.runs}
    reuses_runs = superseded_keys != finished_keys
    # Format 1 stored no splits, so only its runs show that the rows are the same.
    has_same_rows = previous.split_digests == manifest.split_digests or (
        previous.format_version == 1 and len(manifest.split_digests) == 1 and reuses_runs
    )
    is_outdated = previous.format_version < FORMAT_VERSION and bool(superseded_keys)
    if (has_same_rows and not is_outdated) or not has_results(previous, store):
        if superseded_keys:
            logger.info(
                "%d earlier runs are not part of this experiment. Their files are kept.",
                len(superseded_keys),
            )
        return False
    if has_same_rows:
        reason = "Some runs of the earlier release are superseded"
    elif reuses_runs:
        reason = "Rows were appended"
        # The law forecasts random rows. A selected batch has its own forecast.
        known_count = sum(batch.selected.total for batch in previous.returned_selections)
        if before_append and (design.data.selection_numbers > 0).sum() == known_count:
            before_append(store.directory, design.largest_cell)
    else:
        reason = "The rows, columns or split have changed"
    store.archive_round(previous.round_number)
    logger.info(
        "%s, so this is round %d. The previous round is in %s.",
        reason,
        previous.round_number + 1,
        store.directory / "rounds" / str(previous.round_number),
    )
    return True
