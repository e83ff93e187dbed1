"""Choose a split by measuring which dependence between rows changes a quick model's AUC."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from scaling.core.errors import AmbiguousInputError
from scaling.data import augmentation
from scaling.data.column_types import Column, ColumnType
from scaling.data.duplicates import (
    MIN_LABEL_AGREEMENT,
    RowPairs,
    compute_label_agreement,
    merge_clusters,
)
from scaling.data.group_candidates import (
    CONSTANT_LABEL_AGREEMENT,
    MIN_GROUP_COUNT,
    GroupCandidate,
    has_fractions,
    has_identifier_name,
    list_group_candidates,
)
from scaling.data.row_order import assign_order_blocks, has_similar_neighbors
from scaling.data.split_measurement import (
    AucGap,
    Probe,
    measure_auc,
    measure_feature_gap,
    measure_time_gap,
    measure_unit_gap,
)
from scaling.data.time_candidates import (
    count_label_regimes,
    has_label_regimes,
    is_date_like,
    is_evenly_spread,
    is_row_counter,
    parse_times,
    predicts_label,
)

_MAX_MEASURED_GROUPS = 3
_MAX_MEASURED_TIMES = 2
_MAX_SCREENED_ROWS = 20_000
# A column is a category if it has few, frequent values, each of which leaves the label uncertain.
_MAX_CATEGORY_COUNT = 100
_MIN_ROWS_PER_CATEGORY = 20
_MAX_CATEGORY_AGREEMENT = 0.7
_ORDER_CHUNK_SIZE = 64
_MIN_BLOCK_COUNT = 3  # For each class.
_INTERPOLATION_PROBE_COUNT = 1_000
# Lower than for other candidates, because the synthetic rows that go undetected still leak.
_MIN_INTERPOLATION_GAP = 0.01


class AmbiguousSplitError(AmbiguousInputError):
    """Two splits give different AUCs, and the data does not show which matches future rows.

    Attributes:
        gap: The AUC under each split.
        options: The command-line options that select the stricter split and the random one.
    """

    def __init__(self, finding: str, gap: AucGap, strict: tuple[str, str], random: tuple[str, str]):
        """`strict` and `random` each have a condition on future rows, and the option for it."""
        super().__init__(
            f"{finding}\n"
            f"If {strict[0]}, a quick model's AUC is {gap.split_auc:.2f}: pass {strict[1]}\n"
            f"If {random[0]}, it is {gap.random_auc:.2f}: pass {random[1]}"
        )
        self.gap = gap
        self.options = strict[1], random[1]


@dataclass(frozen=True)
class Choice:
    """A column to split along, or None, and a line for each measurement that mattered."""

    column: str | None = None
    notes: tuple[str, ...] = ()


def link_copies(probe: Probe, pairs: RowPairs) -> tuple[Probe, list[AucGap]]:
    """Return `probe` with `pairs` clustered and the gap, or unchanged if that does not matter."""
    if compute_label_agreement(pairs, probe.labels) < MIN_LABEL_AGREEMENT:
        return probe, []
    max_size = max(augmentation.MAX_COPY_COUNT, len(probe.labels) // 100)
    clusters = merge_clusters(probe.clusters, pairs, max_size)
    gap, _ = measure_unit_gap(probe, clusters)
    return (replace(probe, clusters=clusters), [gap]) if _changes_error(gap) else (probe, [])


def reject_interpolated_rows(probe: Probe) -> tuple[str, ...]:
    """Raise `AmbiguousSplitError` if a class was oversampled by interpolation and that matters."""
    rows = probe.select_representatives().rows
    columns = augmentation.select_continuous_columns(probe.features, rows)
    found = augmentation.find_interpolated_rows(
        columns, rows, probe.labels, _INTERPOLATION_PROBE_COUNT
    )
    if found is None:
        return ()
    examined, is_interpolated = found
    label = probe.labels[examined[0]]
    is_real = probe.labels != label
    is_real[examined[~is_interpolated]] = True
    real_auc = measure_auc(replace(probe, rows=rows[is_real[rows]]))
    gap = AucGap(measure_auc(probe), real_auc, standard_error=0.0)
    finding = (
        f"{is_interpolated.mean():.0%} of the {'positives' if label else 'negatives'} lie between "
        "two others, as after oversampling with SMOTE."
    )
    if gap.difference <= _MIN_INTERPOLATION_GAP:
        return (f"{finding} They count as real rows.",)
    raise AmbiguousSplitError(
        f"{finding} If so, use the file from before oversampling.",
        gap,
        ("those rows are synthetic", "--validation FILE, with real rows that were not oversampled"),
        ("they are real", "--split random"),
    )


def choose_group(probe: Probe, columns: Sequence[Column]) -> Choice:
    """Return the one of `columns` whose values identify entities that future rows will not repeat.

    Raises:
        AmbiguousSplitError: A column matters, and may be either a group or a predictor.
    """
    if not columns:
        return Choice()
    probe = probe.select_representatives()
    candidates = list_group_candidates(probe, columns)
    notes = []
    for candidate in candidates[:_MAX_MEASURED_GROUPS]:
        is_group, note = _judge_group(probe, candidate)
        notes += [note] if note else []
        if is_group:
            name = candidate.column.name
            grouped = replace(probe.drop_features(name), clusters=candidate.units)
            others = [other.column for other in candidates if other is not candidate]
            coarser = choose_group(grouped, others)
            return Choice(coarser.column or name, coarser.notes if coarser.column else tuple(notes))
    return Choice(None, tuple(notes))


def choose_time(probe: Probe, columns: Sequence[Column]) -> Choice:
    """Return the one of `columns` along which the data drifts.

    Raises:
        AmbiguousSplitError: A column matters, and may be either the event time or a predictor.
    """
    rows = probe.select_representatives().rows[:_MAX_SCREENED_ROWS]
    labels = probe.labels[rows]
    candidates = []
    for column in columns:
        if (times := parse_times(column)) is None:
            continue
        is_date = is_date_like(column, times)
        if is_date or (is_evenly_spread(times[rows]) and has_label_regimes(times[rows], labels)):
            regime_count = count_label_regimes(times[rows], labels)
            candidates.append(((is_date, regime_count, np.nanmedian(times)), column, times))
    candidates.sort(key=lambda candidate: candidate[0], reverse=True)
    for (is_date, _, _), column, times in candidates[:_MAX_MEASURED_TIMES]:
        gap = measure_time_gap(probe, column, times)
        if not gap.is_large:
            continue
        # A date that is an attribute, such as a last login, has a simple effect on the label.
        is_attribute = predicts_label(times[rows], labels) and not has_label_regimes(
            times[rows], labels
        )
        if is_date and not is_attribute:
            return Choice(column.name, (f"The data drifts with {column.name!r}: {gap}.",))
        raise _build_column_question(
            probe,
            column,
            "may be the time of each row, or a predictor.",
            gap,
            ("future rows will have later values", "--time"),
            "they will have the same range of values",
        )
    return Choice()


def reject_predictive_counters(probe: Probe, columns: Sequence[Column]) -> None:
    """Raise `AmbiguousSplitError` if a feature among `columns` counts the rows and matters."""
    for column in filter(is_row_counter, columns):
        if probe.has_feature(column.name) and (gap := measure_feature_gap(probe, column)).is_large:
            raise _build_column_question(
                probe,
                column,
                "counts the rows, and predicts the label.",
                gap,
                ("it is a row number", "--drop"),
                "it is a rank that future rows will have too",
            )


def reject_order_dependence(probe: Probe) -> None:
    """Raise `AmbiguousSplitError` if consecutive rows are related and that matters."""
    # A file that is sorted by a category has runs of equal values, which `choose_group` judges.
    probe = probe.drop_features(*(item.name for item in probe.features if _is_sort_key(item)))
    if not has_similar_neighbors(probe):
        return
    blocks = assign_order_blocks(probe.labels)
    if min(len(np.unique(blocks[probe.labels == label])) for label in (0, 1)) < _MIN_BLOCK_COUNT:
        return
    chunks = np.arange(len(probe.labels)) // _ORDER_CHUNK_SIZE
    gap, _ = measure_unit_gap(probe, blocks, chunks)
    if gap.is_large:
        raise AmbiguousSplitError(
            "Consecutive rows are similar, so the order of the rows matters.",
            gap,
            ("future rows will come from other recordings or periods", "--split order"),
            ("they will be interleaved with these rows", "--split random"),
        )


def _judge_group(probe: Probe, candidate: GroupCandidate) -> tuple[bool, str | None]:
    """Return whether `candidate` is a group, and a note if the choice matters."""
    column = candidate.column
    is_named = has_identifier_name(column)
    has_constant_label = (
        candidate.label_agreement >= CONSTANT_LABEL_AGREEMENT
        and candidate.value_count >= MIN_GROUP_COUNT
    )
    is_category = (
        candidate.value_count < _MAX_CATEGORY_COUNT
        and len(probe.rows) >= _MIN_ROWS_PER_CATEGORY * candidate.value_count
        and candidate.label_agreement < _MAX_CATEGORY_AGREEMENT
    )
    is_feature = probe.has_feature(column.name)
    is_measurement = is_feature and not is_named and _is_measurement(probe, candidate)
    if is_named and any(feature.type is ColumnType.IMAGE for feature in probe.features):
        return True, f"Column {column.name!r} is a recurring identifier of images."
    if is_measurement and is_category:
        return False, None
    # A model can interpolate a measurement to unseen values, so that is no leak.
    measured = probe if is_measurement else probe.drop_features(column.name)
    feature_gap, gap = measure_unit_gap(measured, candidate.units)
    if not is_feature and not has_constant_label:
        gap = feature_gap
    is_entity = has_constant_label or (is_named and not is_category and feature_gap.is_significant)
    if is_entity and not is_measurement and _changes_error(gap):
        return True, f"Rows with the same {column.name!r} are related: {gap}."
    times = parse_times(column)
    if not gap.is_large or (times is not None and is_date_like(column, times)):
        return False, None
    if is_category and not feature_gap.is_large and not is_named:
        return False, (
            f"Column {column.name!r} is a predictor with {candidate.value_count} values. If future "
            f"rows will have other values, pass --group {shlex.quote(column.name)}."
        )
    raise _build_column_question(
        probe,
        column,
        f"has {candidate.value_count:,} recurring values, and may be an entity or a predictor.",
        gap,
        ("future rows will have other values", "--group"),
        "they will have these values",
    )


def _is_measurement(probe: Probe, candidate: GroupCandidate) -> bool:
    """Return whether the column has fractions, or an order that predicts the label."""
    numbers = candidate.column.numbers
    if numbers is None:
        return False
    rows = replace(probe, clusters=candidate.units).select_representatives().rows
    return has_fractions(candidate.column, rows) or predicts_label(
        numbers[rows].astype(np.float64), probe.labels[rows]
    )


def _is_sort_key(column: Column) -> bool:
    """Return whether each value of `column` recurs in a single run of consecutive rows."""
    if column.type not in (ColumnType.NUMERIC, ColumnType.CATEGORICAL, ColumnType.TEXT):
        return False
    codes, values = pd.factorize(column.values.iloc[:_MAX_SCREENED_ROWS], use_na_sentinel=False)
    return bool(2 * len(values) <= len(codes) and np.all(np.diff(codes) >= 0))


def _changes_error(gap: AucGap) -> bool:
    """Return whether `gap` is large, or is significant and a third of the remaining error."""
    return gap.is_large or (gap.is_significant and gap.difference > (1 - gap.split_auc) / 3)


def _build_column_question(
    probe: Probe, column: Column, finding: str, gap: AucGap, strict: tuple[str, str], condition: str
) -> AmbiguousSplitError:
    """Ask whether `column` gets the option in `strict`, or is ordinary under `condition`."""
    name = shlex.quote(column.name)
    ordinary_option = f"--keep {name}" if probe.has_feature(column.name) else "--split random"
    return AmbiguousSplitError(
        f"Column {column.name!r} {finding}",
        gap,
        (strict[0], f"{strict[1]} {name}"),
        (condition, ordinary_option),
    )
