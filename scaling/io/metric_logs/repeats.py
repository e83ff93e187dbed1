"""Validation that runs of one size, which a law averages, differ only in their seed."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from scaling.core.errors import AmbiguousInputError
from scaling.core.text import format_names
from scaling.core.types import FloatArray, IndexArray
from scaling.io.metric_logs import headers
from scaling.io.metric_logs.headers import Header, parse_header

# A setting takes the same values at each size. A measurement or an id seldom repeats a value.
_MIN_RECURRING_SHARE = 2 / 3


class MixedRunsError(AmbiguousInputError):
    """Runs of one size differ in a setting, so they belong to several learning curves."""


def require_repeats(
    table: pd.DataFrame, runs: pd.DataFrame, ignored_columns: Collection[str]
) -> None:
    """Raise MixedRunsError if a column of `table` separates its rows into several curves.

    Args:
        table: The source rows of one log.
        runs: Their parsed sizes, as in `MetricLog.runs`.
        ignored_columns: The columns of sizes, metrics and groups.
    """
    sizes = runs.filter(["n", "n_pos", "n_neg", "parameters"])
    size_codes = np.asarray(sizes.groupby(list(sizes), sort=False).ngroup(), np.intp)
    has_states = any(parse_header(name).matches(headers.STATE) for name in table.columns)
    has_one_axis = "n_pos" not in sizes and (
        "parameters" not in sizes or sizes["parameters"].nunique() == 1
    )
    settings = {}
    for name in table.columns:
        header = parse_header(name)
        if name in ignored_columns or _may_vary(header, table[name], has_states):
            continue
        codes, distinct = table[name].astype("str").fillna("").factorize()
        is_model = has_one_axis and header.matches(headers.MODEL)
        has_overlap = is_model and _has_overlapping_ranges(codes, runs["n"].to_numpy())
        if has_overlap or _is_varied_setting(header, codes, size_codes):
            settings[name] = distinct
    if not settings:
        return
    name, *others = sorted(settings, key=lambda name: not parse_header(name).matches(headers.MODEL))
    remark = f" They also differ in {format_names(others, 5)}." if others else ""
    raise MixedRunsError(
        f"Runs of one size differ in column {name!r} ({format_names(settings[name], 4)}), and a "
        f"single law would average them.{remark} Give --by {name!r} to fit a law for each value, "
        "or delete the column if the runs are repeats."
    )


def _may_vary(header: Header, column: pd.Series, has_states: bool) -> bool:
    """Return whether repeats may differ in `column`, because it is a seed or an outcome."""
    if headers.is_repeat_column(column):
        return True
    if header.is_setting:
        return False
    if header.section in ("metrics", "summary"):
        return True
    if header.matches(headers.PROGRESS) and not header.matches(headers.METADATA):
        # A tracker's table of runs has a state, and gives the step at which each run ended.
        return has_states
    return header.is_logged or header.matches(headers.METADATA, headers.STDERR, headers.STATE)


def _is_varied_setting(header: Header, codes: IndexArray, size_codes: IndexArray) -> bool:
    """Return whether the factorised column `codes` is a setting that varies within a size."""
    pairs = np.unique(np.stack([codes, size_codes]), axis=1)
    size_count = size_codes.max() + 1
    if pairs.shape[1] == size_count:
        return False
    if header.matches(headers.MODEL, headers.HYPERPARAMETER, headers.PROGRESS):
        return True
    if header.is_setting and not header.matches(headers.IDENTIFIER):
        return True
    sizes_per_value = np.bincount(pairs[0])
    recurring_share = np.mean(sizes_per_value[codes] > 1)
    return bool(recurring_share >= _MIN_RECURRING_SHARE or sizes_per_value.max() == size_count > 2)


def _has_overlapping_ranges(codes: IndexArray, sizes: FloatArray) -> bool:
    """Return whether the range of `sizes` under one code overlaps that under another."""
    ranges = pd.Series(sizes).groupby(codes).agg(["min", "max"]).sort_values("min").to_numpy()
    return bool((ranges[1:, 0] < ranges[:-1, 1]).any())
