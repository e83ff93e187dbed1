"""Conversion of in-memory examples and labels to a table."""

from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa

from scaling.core.errors import DataValueError
from scaling.data.labels import align_by_index
from scaling.io.tables import TableSource, is_frame

LABEL_COLUMN = "label"


def convert_to_table(examples: Any, labels: Any = None) -> TableSource:
    """Return `examples` as a table.

    Args:
        examples: A data frame, or an array of numbers, texts or images with one row an example.
        labels: An array with one label an example, which becomes the column `LABEL_COLUMN`. With
            None or the name of a column, no column is added.

    Raises:
        DataValueError: `examples` is not array-like, or `labels` has another length.
    """
    if labels is None or isinstance(labels, str):
        return _convert_examples(examples)
    examples, labels = align_by_index({"rows": examples, "labels": labels})
    return _append_labels(_convert_examples(examples), np.ravel(labels))


def _convert_examples(examples: Any) -> TableSource:
    if is_frame(examples):
        return cast(TableSource, examples)
    is_text = isinstance(examples, list) and any(isinstance(item, str) for item in examples[:1])
    array = np.asarray(examples, dtype=object if is_text else None)
    if array.ndim == 0:
        raise DataValueError(
            f"Cannot read rows from a {type(examples).__name__}. Pass a path, a DataFrame, or a "
            "dense array of numbers, texts or images."
        )
    if array.ndim > 2:
        return pd.DataFrame({"image": pd.Series(list(array), dtype=object)})
    return pd.DataFrame(array).add_prefix("x").infer_objects()


def _append_labels(frame: TableSource, labels: np.ndarray) -> TableSource:
    table = frame if isinstance(frame, pd.DataFrame) else pa.table(frame)
    if len(labels) != len(table):
        raise DataValueError(
            f"There are {len(labels):,} labels for {len(table):,} rows. Pass one label a row."
        )
    if isinstance(table, pd.DataFrame):
        return table.assign(**{LABEL_COLUMN: labels})
    features = table.select([name for name in table.column_names if name != LABEL_COLUMN])
    return cast(TableSource, features.append_column(LABEL_COLUMN, pa.array(labels)))
