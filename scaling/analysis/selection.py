"""Select a batch of rows to label, forecast its gain, and check that forecast once it returns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from scaling.analysis.comparisons import measure_gain_on_shared_rows
from scaling.analysis.law_fitting import FittedStudy
from scaling.core.errors import ParameterError, StudyStateError
from scaling.core.types import ClassCounts, Estimate
from scaling.io.tables import RawTable, TableSource
from scaling.roc import Metric
from scaling.selection.decision import (
    LEVEL,
    Decision,
    choose_strategy,
    count_random_rows,
    forecast_batch_gain,
    is_at_chance,
)
from scaling.selection.strategies import Strategy
from scaling.study.selections import Selection, load_selections, record_selection
lazy from scaling.study.config.sources import resolve_source
lazy from scaling.study.execution.resources import ComputeResources
lazy from scaling.study.row_selection import (
    ScoredPool,
    load_trained_design,
    parse_pool_inputs,
    score_pool,
)


class BatchForecast(BaseModel):
    """How a batch is chosen, and what it should gain. The field names are stored and documented.

    Attributes:
        current: The metric's measured value at the largest cell.
        count: The size of the batch.
        random_count: How many of its rows are drawn at random.
        at_chance: Whether the model is no better than chance, so that no strategy applies.
        replayed: Whether there were enough rows of each class for a replay.
        worths: For each candidate strategy, the random labels that one of its labels is worth.
        gain: The improvement in the metric. None if the study has too few sizes for a law.
        random_gain: The improvement from `count` random rows.
    """

    model_config = ConfigDict(frozen=True)

    metric: str
    arm: str
    current: float
    count: int
    random_count: int
    strategy: Strategy
    at_chance: bool
    replayed: bool
    worths: dict[Strategy, Estimate]
    gain: Estimate | None
    random_gain: Estimate | None


@dataclass(frozen=True, eq=False)
class Batch:
    """The `rows` to label, as the pool has them, in random order."""

    rows: RawTable
    forecast: BatchForecast

    def build_raw_table(self) -> pd.DataFrame:
        """Return `row`, the position in the pool, and then the pool's cells, unparsed."""
        return self._insert_positions(self.rows.cells)

    def build_typed_table(self) -> pd.DataFrame:
        """Return `build_raw_table` with numbers parsed."""
        return self._insert_positions(self.rows.parse_columns())

    def _insert_positions(self, table: pd.DataFrame) -> pd.DataFrame:
        table = table.rename(columns={"row": "row (yours)"}).reset_index(drop=True)
        table.insert(0, "row", self.rows.positions)
        return table


@dataclass(frozen=True)
class BatchCheck:
    """The forecast of a batch that was labelled and appended, beside the measured gain.

    Attributes:
        returned_count: How many of the batch's non-random rows were appended.
        observed: The gain on the earlier validation rows. None if the two rounds share none.
    """

    selection: Selection
    forecast: BatchForecast
    returned_count: int
    observed: Estimate | None

    @property
    def is_consistent(self) -> bool | None:
        """Whether the forecast and the measurement agree within their combined errors."""
        gain = self.forecast.gain
        if gain is None or self.observed is None:
            return None
        lower, upper = sorted([gain, self.observed])
        margin = math.hypot(lower.high - lower.value, upper.value - upper.low)
        return upper.value - lower.value <= margin


def select_batch(
    study: FittedStudy,
    experiment: Any,
    settings: Mapping[str, Any],
    pool: TableSource,
    count: int,
    metric_name: str | None,
    arm: str | None,
    workers: int | None,
    scheduler: Any,
) -> Batch:
    """Choose `count` rows of `pool`, and record them and their forecast in `study`.

    `experiment` and `settings` must give the data and the model that `study` was trained on. The
    other arguments are those of `Study.select_batch`.

    Raises:
        ParameterError: `count` is not a positive integer, or exceeds the pool.
        StudyStateError: The study is incomplete, or its data or model has changed.
    """
    if not isinstance(count, Integral) or count < 1:
        raise ParameterError(f"`count` must be a positive integer, got {count!r}.")
    if study.manifest.is_external:
        raise StudyStateError(
            f"{study.directory} holds runs that were trained elsewhere, so it has no model to "
            "score the pool. Train the study with --command."
        )
    if not study.arms:
        raise StudyStateError(f"{study.directory} has no finished runs. Run the study again.")
    metric = Metric.parse(metric_name or study.target_metrics[0])
    arm = study.resolve_arm_or_best(arm)
    source = resolve_source(experiment, settings)
    resources = ComputeResources(workers, scheduler)
    with study.store.lock():
        design = load_trained_design(source, study.store)
        scored_pool = score_pool(design, arm, pool, count, metric, resources, study.store)
        forecast = _forecast_batch(study, scored_pool, int(count), metric, arm)
        indices, is_random = scored_pool.choose_batch(
            forecast.strategy, metric, forecast.count, forecast.random_count
        )
        inputs = parse_pool_inputs(scored_pool.sample, design.dataset).iloc[indices]
        stored_forecast = forecast.model_dump(mode="json")
        record_selection(study.store, design.dataset, inputs, is_random, stored_forecast)
    sample = scored_pool.sample.rows
    rows = RawTable(sample.cells.iloc[indices], sample.positions[indices].copy, sample.delimiter)
    return Batch(rows, forecast)


def _forecast_batch(
    study: FittedStudy,
    scored_pool: ScoredPool,
    count: int,
    metric: Metric,
    arm: str,
) -> BatchForecast:
    """Choose the strategy and the random share of a batch, and forecast its gain with the law."""
    at_chance = is_at_chance(scored_pool.committee.curve)
    decision = Decision(Strategy.RANDOM, {})
    if not at_chance:
        decision = choose_strategy(metric, scored_pool.replay)
    random_count = count
    if decision.strategy is not Strategy.RANDOM:
        random_count = count_batch_random_rows(study, count, metric, arm)

    def forecast_random_gain(row_count: float) -> Estimate:
        return study.gain(metric.name, row_count, arm=arm, level=LEVEL).change

    gain = None
    random_gain = None
    if study.has_law(arm):
        random_gain = forecast_random_gain(count)
        gain = forecast_batch_gain(
            forecast_random_gain,
            decision.worth,
            count - random_count,
            random_count,
            scored_pool.pool_size,
        )
    return BatchForecast(
        metric=metric.name,
        arm=arm,
        current=_get_current_value(study, metric, arm),
        count=count,
        random_count=random_count,
        strategy=decision.strategy,
        at_chance=at_chance,
        replayed=scored_pool.replay is not None,
        worths=decision.worths,
        gain=gain,
        random_gain=random_gain,
    )


def count_batch_random_rows(study: FittedStudy, count: int, metric: Metric, arm: str) -> int:
    """Return the random share of a batch of `count` rows, given the study's validation set."""
    value = _get_current_value(study, metric, arm)
    manifest = study.manifest
    return count_random_rows(count, metric, value, manifest.validation_counts, manifest.prevalence)


def check_returned_batches(study: FittedStudy) -> list[BatchCheck]:
    """Check each batch whose rows arrived in the study's latest append."""
    latest_split = len(study.manifest.split_digests) - 1
    returned_counts = {
        returned.number: returned.selected.total
        for returned in study.manifest.returned_selections
        if returned.split_index == latest_split
    }
    checks = []
    for selection in load_selections(study.store) if returned_counts else ():
        if selection.number in returned_counts:
            forecast = BatchForecast.model_validate(selection.forecast)
            observed = _measure_batch_gain(study, forecast, latest_split)
            checks.append(
                BatchCheck(selection, forecast, returned_counts[selection.number], observed)
            )
    return checks


def _get_current_value(study: FittedStudy, metric: Metric, arm: str) -> float:
    return study.get_measured_value(metric.name, study.get_largest_cell(arm), arm)


def _measure_batch_gain(
    study: FittedStudy, forecast: BatchForecast, split_index: int
) -> Estimate | None:
    """Compare the largest cell of `split_index` with the largest cell of any earlier split."""
    cells = study.cells[study.cells["arm"] == forecast.arm]
    largest_cells = []
    for candidates in (cells[cells["split"] < split_index], cells[cells["split"] == split_index]):
        if candidates.empty:
            return None
        pairs = np.asarray(candidates[["n_pos", "n_neg"]]).tolist()
        largest_cells.append(study.select_largest_cell([ClassCounts(*pair) for pair in pairs]))
    before, after = ((cell, forecast.arm) for cell in largest_cells)
    return measure_gain_on_shared_rows(study, Metric.parse(forecast.metric), before, after)
