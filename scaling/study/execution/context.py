"""Prepare, in the driver, what each worker receives once."""

import uuid
from collections.abc import Mapping

import pandas as pd

from scaling.core.types import IndexArray
from scaling.study.execution.worker import WorkerContext
from scaling.training.custom_models import pickle_for_worker
from scaling.training.examples import encode_examples
from scaling.training.preprocessing.encodings import ColumnTypes
from scaling.training.spec import TrainingSpec


def build_worker_context(
    specs: Mapping[str, TrainingSpec],
    table: pd.DataFrame,
    column_types: ColumnTypes,
    rows: IndexArray | None = None,
) -> WorkerContext:
    """Pickle `specs`, and encode the `rows` of `table` for them, by default all."""
    return WorkerContext(
        name=f"scaling-{uuid.uuid4()}",
        pickled_specs={key: pickle_for_worker(spec) for key, spec in specs.items()},
        network_specs=frozenset(key for key, spec in specs.items() if spec.is_network),
        examples=encode_examples(specs, table, column_types, rows),
    )
