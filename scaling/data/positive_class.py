"""Map a column of labels to a positive and a negative class."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from scaling.core.errors import (
    AmbiguousInputError,
    DataValueError,
    InsufficientDataError,
    ParameterError,
)
from scaling.core.text import clean_name, format_names, normalize_name
from scaling.core.types import BoolArray, IndexArray
from scaling.data.labels import binarize_labels
from scaling.io.columns import find_column

_CONVENTIONAL_LABELS = {
    **dict.fromkeys(("yes", "y", "t", "p", "positive", "pos", "+"), "1"),
    **dict.fromkeys(("no", "n", "f", "negative", "neg", "-", "−", "–"), "0"),
}
# "None" and "-" are not listed, because they are plausible class names.
_MISSING_LABELS = {"na", "n/a", "#n/a", "<na>", "nan", "null", "?"}


@dataclass(frozen=True)
class BinaryClasses:
    """The assignment of a table's rows to two classes.

    Attributes:
        row_mask: True for the rows that belong to either class. Shape [row_count].
        labels: True for the positives among those rows. Shape [row_mask.sum()].
        positives: The label values of the positive class; several in a one-vs-rest task.
        negatives: The label values of the negative class; several in a one-vs-rest task.
    """

    row_mask: BoolArray
    labels: BoolArray
    positives: tuple[str, ...]
    negatives: tuple[str, ...]

    @property
    def positive(self) -> str:
        return self.positives[0] if len(self.positives) == 1 else f"not {self.negatives[0]}"

    @property
    def negative(self) -> str:
        return self.negatives[0] if len(self.negatives) == 1 else f"not {self.positives[0]}"

    def apply_to(self, table: pd.DataFrame, column: str) -> BinaryClasses:
        """Assign the rows of another `table`, such as a validation file, to the same classes.

        Raises:
            DataValueError: `column` has a third label, and the original table had only two.
        """
        if len(self.negatives) > 1:
            return resolve_classes(table, column, positive=self.positive)
        if len(self.positives) > 1:
            return resolve_classes(table, column, negative=self.negative)
        classes = resolve_classes(table, column, self.positive, self.negative)
        if self.row_mask.all() and not classes.row_mask.all():
            unknown = table[find_column(table, column)][~classes.row_mask]
            raise DataValueError(
                f"Row {unknown.index[0]} has the label {format_names(unknown.iloc[:1])}, but the "
                f"classes are {format_names([self.positive, self.negative])}. Correct the label."
            )
        return classes


@dataclass(frozen=True)
class _LabelColumn:
    """A factorized label column, in which all spellings of a label share one code."""

    name: str
    row_numbers: pd.Index
    codes: IndexArray
    class_names: list[str]
    """The most frequent spelling for each code, in alphabetical order."""


def resolve_classes(
    table: pd.DataFrame,
    column: str,
    positive: object = None,
    negative: object = None,
    *,
    default_to_minority: bool = False,
) -> BinaryClasses:
    """Assign rows to classes by `column`, ignoring case, whitespace and number formatting.

    Args:
        table: The table, indexed by the row numbers to use in error messages.
        column: The name of the label column.
        positive: The positive label. Without `negative`, all other labels are negative.
        negative: The negative label. With `positive`, rows with other labels are excluded.
        default_to_minority: If neither class is given and the labels follow no convention, make
            the minority class positive, or on a tie the later one in alphabetical order.

    Raises:
        AmbiguousInputError: The positive class cannot be determined.
        DataValueError: A label is missing, or belongs to neither class.
        InsufficientDataError: The column has one class.
        ParameterError: `positive` or `negative` is not a label, or they are equal.
    """
    labels = _factorize_labels(table[find_column(table, column)])
    names = labels.class_names
    _require_two_classes(labels)
    positive_code = _find_class_code(labels, positive)
    negative_code = _find_class_code(labels, negative)
    if positive_code is None or negative_code is None:
        _reject_extra_classes(labels, negative_code if positive_code is None else positive_code)
    if positive_code is None and negative_code is None:
        positive_code = _choose_positive_code(labels, default_to_minority)
    if positive_code == negative_code:
        raise ParameterError(f"`positive` and `negative` must differ, got {str(positive)!r} twice.")
    positive_codes = _list_class_codes(positive_code, negative_code, len(names))
    negative_codes = _list_class_codes(negative_code, positive_code, len(names))
    is_positive = np.isin(labels.codes, positive_codes)
    row_mask = is_positive | np.isin(labels.codes, negative_codes)
    return BinaryClasses(
        row_mask=row_mask,
        labels=is_positive[row_mask],
        positives=tuple(names[code] for code in positive_codes),
        negatives=tuple(names[code] for code in negative_codes),
    )


def _factorize_labels(column: pd.Series) -> _LabelColumn:
    try:
        codes, values = column.factorize()
    except TypeError, NotImplementedError:
        raise DataValueError(
            f"Column {column.name!r} holds lists or images, not labels. Specify another column."
        ) from None
    if (is_missing := codes < 0).any():
        raise DataValueError(
            f"Row {column.index[is_missing][0]} has no label in column {column.name!r} "
            f"({is_missing.sum():,} in total). Fill in the label or delete the row."
        )
    spellings = [_format_label(value) for value in values.tolist()]
    keys = [_normalize_label(spelling) for spelling in spellings]
    by_ascending_count = sorted(zip(np.bincount(codes).tolist(), spellings, keys, strict=True))
    name_by_key = {key: spelling for _, spelling, key in by_ascending_count}
    code_by_key = {key: code for code, key in enumerate(sorted(name_by_key))}
    merged_codes = np.array([code_by_key[key] for key in keys])[codes]
    class_names = [name_by_key[key] for key in code_by_key]
    return _LabelColumn(str(column.name), column.index, merged_codes, class_names)


def _format_label(value: object) -> str:
    return clean_name(int(value) if isinstance(value, float) and value.is_integer() else value)


def _normalize_label(label: object) -> str:
    """Return a key that is equal for all spellings of `label`."""
    name = normalize_name(label).removesuffix(".")
    try:
        return _format_label(float(name))
    except ValueError:
        return {"true": "1", "false": "0"}.get(name, name)


def _require_two_classes(labels: _LabelColumn) -> None:
    if len(labels.class_names) > 1:
        return
    absent_class = "second"
    if (is_positive := _binarize_class_names(labels.class_names)) is not None:
        absent_class = "negative" if is_positive[0] else "positive"
    raise InsufficientDataError(
        f"Every row of column {labels.name!r} is {labels.class_names[0]!r}, so there is no "
        f"{absent_class} class. Add rows of both classes."
    )


def _find_class_code(labels: _LabelColumn, name: object) -> int | None:
    if name is None:
        return None
    keys = [_normalize_label(class_name) for class_name in labels.class_names]
    if _normalize_label(name) not in keys:
        raise ParameterError(
            f"Column {labels.name!r} has no class {str(name)!r}. "
            f"Its classes are {format_names(labels.class_names)}."
        )
    return keys.index(_normalize_label(name))


def _reject_extra_classes(labels: _LabelColumn, specified_code: int | None) -> None:
    """Raise if a third class cannot be part of a one-vs-rest task for `specified_code`.

    That applies to missing-value markers, and to a few rows in an otherwise binary column, which
    may be misspellings of the specified class.
    """
    names = labels.class_names
    if len(names) == 2:
        return
    counts = np.bincount(labels.codes)
    first, second, *invalid_codes = np.argsort(-counts, kind="stable").tolist()
    second_count = int(counts[second])
    max_typo_count = max(second_count // 100, min(2, second_count // 10))
    has_typos = specified_code in (first, second) and counts[invalid_codes].sum() <= max_typo_count
    if specified_code is not None and not has_typos:
        invalid_codes = [
            code
            for code, name in enumerate(names)
            if normalize_name(name) in _MISSING_LABELS and code != specified_code
        ]
    if not invalid_codes:
        return
    row = int(np.isin(labels.codes, invalid_codes).argmax())
    hint = "--positive and --negative to exclude the other rows"
    if specified_code is None:
        hint = f"--positive alone for a one-vs-rest task, or {hint}"
    raise DataValueError(
        f"Column {labels.name!r} has {len(names):,} classes ({format_names(names, 12)}), not two: "
        f"row {labels.row_numbers[row]} has {format_names([names[labels.codes[row]]])}. "
        f"Correct the label, or pass {hint}."
    )


def _binarize_class_names(names: list[str]) -> list[bool] | None:
    """Return whether each of `names` is positive by convention, or None if they follow none."""
    try:
        values = [float(_CONVENTIONAL_LABELS.get(key, key)) for key in map(_normalize_label, names)]
        is_positive: list[bool] = binarize_labels(values).tolist()
    except ValueError:
        return None
    return is_positive if len(set(is_positive)) == len(names) else None


def _choose_positive_code(labels: _LabelColumn, default_to_minority: bool) -> int:
    if (is_positive := _binarize_class_names(labels.class_names)) is not None:
        return is_positive.index(True)
    if default_to_minority:
        counts = np.bincount(labels.codes)
        return int(counts[1] <= counts[0])
    raise AmbiguousInputError(
        f"Column {labels.name!r} has the classes {format_names(labels.class_names)}. "
        "Specify the positive class with --positive."
    )


def _list_class_codes(code: int | None, opposite_code: int | None, class_count: int) -> list[int]:
    """Return `[code]`, or all codes except `opposite_code` if `code` is None."""
    if code is not None:
        return [code]
    return [other for other in range(class_count) if other != opposite_code]
