"""Read the scores of externally trained runs from tables."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scaling.core.errors import DataValueError, InputError, InsufficientDataError
from scaling.core.text import escape_control_characters, normalize_name
from scaling.core.types import BoolArray, ClassCounts, FloatArray
from scaling.data.positive_class import resolve_classes
from scaling.io.columns import find_column
from scaling.io.numbers import parse_count, read_numbers
from scaling.io.tables import TableSource, is_frame, read_table
from scaling.study.storage.manifest import RunEntry, compute_validation_digest
from scaling.study.storage.store import make_safe_file_name

# A count in a file name: 900, 10_000, 2,500, 1e4 or 1.5M, but not the "m" of "900_mlp".
_COUNT_PATTERN = r"\d+(?:[_,.]\d{3}(?!\d))*(?:(?:\.\d+)?(?:e\d+|[km](?=neg|pos|seed|[^a-z]|$)))?"


@dataclass(frozen=True)
class ExternalRun:
    """The scores of one run, sorted by row."""

    entry: RunEntry
    """Its `key` is empty."""
    labels: BoolArray
    scores: FloatArray
    row_ids: pd.Series
    """The `row` column, which may have identifiers of any type."""
    validation_digest: str
    positive_class: str
    negative_class: str


def iter_external_runs(
    sources: Sequence[TableSource], default_arm: str, exported_arms: Sequence[str], positive: object
) -> Iterator[ExternalRun]:
    """Yield each run in `sources`, which are tables, files or directories of files.

    A run's arm is its `arm` column, or else the exported arm or subdirectory that holds its file,
    or else `default_arm`. `positive` names the positive class.

    Raises:
        InputError: A table lacks a column or has invalid values.
    """
    arms_by_directory = {make_safe_file_name(name): name for name in exported_arms}
    for source in sources:
        if is_frame(source):
            yield from _iter_table_runs(read_table(source), "", default_arm, positive)
            continue
        root = Path(str(source))
        for path in sorted(root.rglob("[!.]*.*")) if root.is_dir() else [root]:
            if path.is_dir():
                continue
            directory_name = path.absolute().parent.name
            arm = default_arm if root in (path, path.parent) else directory_name
            arm = arms_by_directory.get(directory_name, arm)
            yield from _iter_table_runs(read_table(path), path.name, arm, positive)


def _iter_table_runs(
    table: pd.DataFrame, file_name: str, default_arm: str, positive: object
) -> Iterator[ExternalRun]:
    try:
        classes = resolve_classes(table, "label", positive)
        row_ids = table[find_column(table, "row")]
        row_keys = _read_row_keys(table)
        scores = read_numbers(table, "score")
        run_keys = _read_run_keys(table, file_name, default_arm)
    except InputError as error:
        error.args = (f"{file_name or 'The scores'}: {error}",)
        raise
    for key, group in run_keys.groupby(list(run_keys), sort=False):
        indices = group.index.to_numpy()[np.argsort(row_keys[group.index], kind="stable")]
        entry = RunEntry.model_validate(dict(zip(run_keys, key, strict=True)) | {"key": ""})
        labels = classes.labels[indices]
        repeated = indices[1:][np.diff(row_keys[indices]) == 0]
        if len(repeated):
            raise DataValueError(
                f"The run ({entry}) scores a validation row twice: see row "
                f"{table.index[repeated[0]]}. Give each run its own seed or arm."
            )
        if min(ClassCounts.from_labels(labels)) == 0:
            raise InsufficientDataError(
                f"The run ({entry}) has scores for only one class. Score both."
            )
        yield ExternalRun(
            entry=entry,
            labels=labels,
            scores=scores[indices],
            row_ids=row_ids.iloc[indices],
            validation_digest=compute_validation_digest(row_keys[indices], labels),
            positive_class=classes.positive,
            negative_class=classes.negative,
        )


def _read_run_keys(table: pd.DataFrame, file_name: str, default_arm: str) -> pd.DataFrame:
    """Return the `n_pos`, `n_neg`, `seed` and `arm` of each row of `table`."""
    keys = pd.DataFrame(
        {column: _read_counts(table, column, file_name) for column in ("n_pos", "n_neg", "seed")}
    )
    keys["arm"] = default_arm
    if _has_column(table, "arm"):
        keys["arm"] = table[find_column(table, "arm")].astype("str").fillna(default_arm).array
    escaped_arms = {arm: escape_control_characters(arm) for arm in keys["arm"].unique()}
    return keys.assign(arm=keys["arm"].map(escaped_arms))


def _read_row_keys(table: pd.DataFrame) -> NDArray[np.int64]:
    """Return the `row` column as integers. Other identifiers are hashed to 62 bits."""
    column = table[find_column(table, "row")]
    if pd.api.types.is_numeric_dtype(column):
        return _read_integers(table, "row", minimum=0)
    return pd.util.hash_array(column.astype("str").to_numpy(object)).view(np.int64) >> 2


def _read_counts(table: pd.DataFrame, column: str, file_name: str) -> NDArray[np.int64]:
    """Read `column`, or else its value in a `file_name` such as pos100_neg900_seed0.csv."""
    if not _has_column(table, column):
        prefix = column.removeprefix("n_")
        pattern = rf"(?i){prefix}(?:itives?|atives?)?[-_=]?({_COUNT_PATTERN})"
        if match := re.search(pattern, Path(file_name).stem):
            return np.full(len(table), parse_count(match[1]))
        if column == "seed":
            return np.full(len(table), 0)
    return _read_integers(table, column, minimum=0 if column == "seed" else 1)


def _read_integers(table: pd.DataFrame, column: str, minimum: int) -> NDArray[np.int64]:
    values = read_numbers(table, column)
    is_invalid = ~(np.abs(values) < 2.0**63) | (values < minimum) | (values != np.round(values))
    if is_invalid.any():
        index = is_invalid.argmax()
        raise DataValueError(
            f"Row {table.index[index]} has {values[index]} in column {column!r}. "
            f"It must be an integer of at least {minimum}."
        )
    return values.astype(np.int64)


def _has_column(table: pd.DataFrame, column: str) -> bool:
    return column in map(normalize_name, table.columns)
