"""Read the labels and scores of `scaling roc` from a table, two class files or a study."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scaling.core.errors import (
    AmbiguousInputError,
    ColumnNotFoundError,
    DataValueError,
    InputError,
    ParameterError,
    StudyStateError,
)
from scaling.core.text import format_names, normalize_name
from scaling.core.types import BoolArray
from scaling.data.positive_class import resolve_classes
from scaling.io.columns import find_column, merge_spellings
from scaling.io.numbers import read_numbers
from scaling.io.tables import read_raw_table, read_table
lazy from scaling.analysis.law_fitting import FittedStudy
lazy from scaling.data.repeated_scores import find_repeated_unit

_MAX_REPEAT_COUNT = 1_000


@dataclass(frozen=True)
class ColumnOptions:
    """The command's options that name columns and classes. None selects the default."""

    label: str | None
    scores: Sequence[str]
    weight: str | None
    group: str | None
    by: str | None
    positive: str | None
    negative: str | None
    is_independent: bool


@dataclass(frozen=True, eq=False)
class ScoreTable:
    """The examples of the two classes.

    Attributes:
        scores: Each model's scores, by name.
        class_names: The names of the positive and the negative class.
        row_numbers: Each row's number in its file, as messages cite it.
        notes: Sentences about how the input was interpreted.
        prevalence: The share of positives in deployment, if it is not that of `labels`.
    """

    labels: BoolArray
    scores: dict[str, NDArray[Any]]
    class_names: tuple[str, str]
    row_numbers: NDArray[np.int64]
    notes: Sequence[str] = ()
    weights: NDArray[Any] | None = None
    groups: pd.Series | None = None
    segments: pd.Series | None = None
    prevalence: float | None = None

    def negate_scores(self) -> ScoreTable:
        """Return a copy in which higher scores mean what lower ones did."""
        return replace(self, scores={name: _negate(values) for name, values in self.scores.items()})


def read_score_table(path: Path, options: ColumnOptions) -> ScoreTable:
    """Read a table of labels and scores. Without a header, their columns are inferred."""
    raw_table = read_raw_table(path, optional_header=True)
    table = raw_table.parse_columns()
    notes = []
    label_column = options.label or "label"
    score_names = options.scores or ["score"]
    if not _has_header(table):
        label_column = options.label or _infer_label_column(table)
        unlabelled = table.drop(columns=find_column(table, label_column))
        score_names = options.scores or [_infer_score_column(unlabelled)]
        notes.append(f"The file has no header. The labels are {label_column!r}.")
    classes = resolve_classes(table, label_column, options.positive, options.negative)
    if excluded_count := int(np.sum(~classes.row_mask)):
        table = table[classes.row_mask]
        notes.append(f"{excluded_count:,} rows of other classes are excluded.")
    scores = {
        name: _read_scores(table, find_column(table, name), options.positive)
        for name in score_names
    }
    segments = None
    if options.by is not None:
        # Use the unparsed cells: 02134 keeps its leading zero, and NA may be North America.
        cells = raw_table.cells[find_column(raw_table.cells, options.by)]
        segments = _normalize_segment_names(cells)[classes.row_mask]

    groups = None
    used_names = filter(None, [label_column, *score_names, options.weight, options.by])
    other_columns = table.drop(columns=[find_column(table, name) for name in used_names])
    if options.group is not None:
        groups = table[find_column(table, options.group)]
    elif not options.is_independent and not other_columns.empty:
        groups = _find_repeats(other_columns, classes.labels, scores[score_names[0]])
        if groups is not None:
            notes.append(
                f"Rows with the same {groups.name} repeat one example, so they are grouped. "
                "To treat all rows as independent, pass --independent."
            )
    return ScoreTable(
        labels=classes.labels,
        scores=scores,
        class_names=(classes.positive, classes.negative),
        row_numbers=table.index.to_numpy(),
        notes=notes,
        weights=None if options.weight is None else _read_weights(table, options.weight),
        groups=groups,
        segments=segments,
    )


def read_class_files(
    positive_path: Path, negative_path: Path, options: ColumnOptions
) -> ScoreTable:
    """Read one file of scores for each class, with or without a header."""
    _reject_options(
        options, ("label", "positive", "negative", "weight", "group", "by"), "--positives"
    )
    class_scores = []
    row_numbers = []
    for path in (positive_path, negative_path):
        try:
            table = read_table(path, optional_header=True)
            columns = options.scores or [_infer_score_column(table)]
            class_scores.append([read_numbers(table, column) for column in columns])
        except (AmbiguousInputError, ColumnNotFoundError, DataValueError) as error:
            raise type(error)(f"{path}: {error}") from None
        row_numbers.append(table.index.to_numpy())
    scores = map(np.concatenate, zip(*class_scores, strict=True))
    return ScoreTable(
        labels=np.repeat([True, False], list(map(len, row_numbers))),
        scores=dict(zip(options.scores or ["score"], scores, strict=True)),
        class_names=(positive_path.name, negative_path.name),
        row_numbers=np.concatenate(row_numbers),
    )


def read_study_scores(directory: Path, arms: Sequence[str], options: ColumnOptions) -> ScoreTable:
    """Read the validation scores of the largest cell of each of `arms`, or of the best model."""
    _reject_options(
        options, ("label", "scores", "positive", "negative", "weight", "group"), "a study"
    )
    study = FittedStudy(directory)
    manifest = study.manifest
    if not study.arms:
        raise StudyStateError(f"{directory} has no finished runs. Run the study again.")
    segment_column = manifest.segment_column
    if options.by and normalize_name(options.by) != normalize_name(segment_column or ""):
        raise ParameterError(
            f"The study does not store {options.by!r}. Run it again with that column as --by."
        )
    tables = {}
    notes = []
    for arm in map(study.resolve_arm, arms) if arms else [study.default_arm]:
        cell = study.get_largest_cell(arm)
        tables_by_seed = study.load_pooled_scores(cell, arm)
        if not tables_by_seed:
            raise StudyStateError(f"{directory} lacks the scores of {cell}. Run the study again.")
        seed = min(tables_by_seed)
        name = study.get_arm_label(arm)
        tables[name] = tables_by_seed[seed][~tables_by_seed[seed].index.duplicated()]
        source = f"holdout scores of seed {seed}"
        if manifest.is_cross_validated:
            source = "out-of-fold scores, as ranks from 0 to 1 within each fold"
        notes.append(f"{name!r} was trained on {cell}. These are its {source}.")
    notes.append(
        "Flagged is the share of rows at or above a threshold. Use it on a retrained model."
    )
    scores = pd.concat(
        {name: table["score"] for name, table in tables.items()}, axis=1, join="inner"
    )
    rows = next(iter(tables.values())).loc[scores.index]
    return ScoreTable(
        labels=rows["label"].to_numpy(),
        scores={name: scores[name].to_numpy() for name in tables},
        class_names=(manifest.positive_class, manifest.negative_class),
        row_numbers=rows["row"].fillna(rows.index.to_series()).to_numpy(np.int64),
        notes=notes,
        groups=None if options.is_independent else rows.get("cluster"),
        segments=rows["segment"] if options.by else None,
        prevalence=manifest.prevalence,
    )


def _find_repeats(
    other_columns: pd.DataFrame, labels: BoolArray, scores: NDArray[Any]
) -> pd.Series | None:
    """Return values that are equal for the repeats of one example, named for use in a sentence.

    Raises:
        AmbiguousInputError: A column marks correlated rows, but it may be a category.
    """
    unit = find_repeated_unit(other_columns, labels, scores)
    if unit and unit.has_constant_label:
        return other_columns[unit.column].rename(repr(unit.column))
    # The repeats of a cross-validation can have no id, but list the examples in one order.
    positions = pd.DataFrame(
        {
            f"position within {name!r}": values.groupby(values).cumcount().to_numpy()
            for name, values in other_columns.items()
            if _has_equal_parts(values)
        }
    )
    position_unit = find_repeated_unit(positions, labels, scores)
    if position_unit and position_unit.has_constant_label:
        return positions[position_unit.column]
    if unit:
        raise AmbiguousInputError(
            f"Rows with the same {unit.column!r} have correlated scores.\n"
            "If future rows will have other values, the interval of AUC is "
            f"{unit.variance_ratio**0.5:.1f} times as wide: "
            f"pass --group {shlex.quote(unit.column)}\n"
            "If they will have the same values, pass --independent"
        )
    return None


def _has_equal_parts(values: pd.Series) -> bool:
    """Return whether `values` divides the rows into a few parts of one size."""
    if values.dtype == object or values.iloc[: 2 * _MAX_REPEAT_COUNT].nunique() > _MAX_REPEAT_COUNT:
        return False
    sizes = values.value_counts(dropna=False)
    return len(sizes) > 1 and sizes.nunique() == 1 and not values.hasnans


def _reject_options(options: ColumnOptions, field_names: Sequence[str], source: str) -> None:
    for name in field_names:
        if getattr(options, name):
            raise ParameterError(f"--{name.removesuffix('s')} cannot be used with {source}.")


def _has_header(table: pd.DataFrame) -> bool:
    return not table.columns.str.fullmatch(r"column \d+").all()


def _infer_label_column(table: pd.DataFrame) -> str:
    names = [name for name in table.columns if table[name].nunique() == 2]
    return _get_only_column(table, names, "--label")


def _infer_score_column(table: pd.DataFrame) -> str:
    """Return the column `score`, or the only numeric one, or the only one of floats."""
    with suppress(ColumnNotFoundError):
        return find_column(table, "score")
    if len(table.columns) == 1:
        return str(table.columns[0])
    names = list(table.select_dtypes(["float32", "float64"])) or list(table.select_dtypes("number"))
    return _get_only_column(table, names, "--score")


def _get_only_column(table: pd.DataFrame, names: Sequence[Any], option: str) -> str:
    if len(names) != 1:
        raise AmbiguousInputError(
            f"Pass {option} with one of the columns {format_names(names or table.columns)}."
        )
    return str(names[0])


def _read_scores(table: pd.DataFrame, column: str, positive: str | None) -> NDArray[Any]:
    """Return the numbers in `column`, or its predicted class names as booleans."""
    try:
        return read_numbers(table, column)
    except InputError as number_error:
        for positive_name in (positive, None):
            with suppress(InputError):
                return resolve_classes(table, column, positive_name).labels
        raise number_error from None


def _negate(scores: NDArray[Any]) -> NDArray[Any]:
    """Negate `scores`, in a signed 64-bit type if they are integers, which could overflow."""
    if scores.dtype.kind == "f":
        return -scores
    return -scores.astype(np.promote_types(scores.dtype, np.int64))


def _read_weights(table: pd.DataFrame, column: str) -> NDArray[Any]:
    weights = read_numbers(table, column)
    is_invalid = (weights < 0) | np.isinf(weights)
    if is_invalid.any():
        raise DataValueError(
            f"Row {table.index[is_invalid][0]} has the weight {weights[is_invalid][0]}. "
            "Weights must be finite and non-negative."
        )
    return weights


def _normalize_segment_names(cells: pd.Series) -> pd.Series:
    if not pd.api.types.is_string_dtype(cells):
        return cells
    text = cells.astype("str").str.strip()
    return merge_spellings(text.mask(text == ""))
