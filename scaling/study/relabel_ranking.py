"""Rank the rows of a user's file for relabelling."""

import logging
import tempfile

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scaling.core.types import ClassCounts, IndexArray
from scaling.data.dataset import Dataset
from scaling.data.label_noise import rank_for_relabelling
from scaling.data.splits import Split
from scaling.io.spreadsheet import simplify_column
from scaling.io.tables import read_raw_table
from scaling.study.config.arms import BASELINE, RelabelSettings, Treatment
from scaling.study.config.run_spec import RunSpec
from scaling.study.config.sources import ExperimentSource
from scaling.study.design import resolve_training_spec
from scaling.study.execution.resources import ComputeResources
from scaling.study.execution.runner import Runner
from scaling.study.storage.store import StudyStore

_SEED = 0

_logger = logging.getLogger(__name__)


def rank_rows_for_relabelling(
    source: ExperimentSource, relabel: RelabelSettings, resources: ComputeResources
) -> pd.DataFrame:
    """Return the top `relabel.share` of the rows, by descending relabelling priority.

    The columns are `rank` and `row`, then `model_score` and `model_label` unless the strategy is
    random, and then the file's own columns, unparsed.
    """
    dataset = source.load_dataset(with_validation=False)
    for note in dataset.split_notes:
        _logger.info(note)
    row_indices, margins = _compute_margins(source, dataset, relabel, resources)
    order = rank_for_relabelling(relabel.strategy, dataset.labels[row_indices], margins, _SEED)
    selected = order[: max(1, round(relabel.share * len(order)))]
    cells = read_raw_table(source.data).cells.loc[dataset.table.index[row_indices[selected]]]
    ranking = {"rank": np.arange(len(selected)) + 1, "row": cells.index}
    if relabel.strategy != "random":
        scores = margins[selected]
        predictions = np.where(scores >= 0, dataset.classes.positive, dataset.classes.negative)
        ranking |= {"model_score": scores, "model_label": predictions}
    file_columns = {
        f"{name} (yours)" if name in ranking else name: simplify_column(values).array
        for name, values in cells.items()
    }
    return pd.DataFrame(ranking | file_columns)


def _compute_margins(
    source: ExperimentSource,
    dataset: Dataset,
    relabel: RelabelSettings,
    resources: ComputeResources,
) -> tuple[IndexArray, NDArray[np.floating]]:
    """Train the selector models in a temporary store, and return row indices and their margins."""
    split = Split.from_training_rows(dataset.identities)
    specs = {"": resolve_training_spec(source, dataset.column_types, BASELINE)}
    cell = ClassCounts.from_labels(dataset.labels)
    run = RunSpec("", split.digest, cell, _SEED, Treatment(relabel=relabel))
    with tempfile.TemporaryDirectory() as directory:
        runner = Runner(StudyStore(directory), dataset, [split], specs)
        runner.train(run.list_selectors(), "sample", resources)
        row_indices = runner.training_sets.draw_rows(run)
        return row_indices, runner.training_sets.gather_margins(run, row_indices)
