"""The public `Study` class."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from scaling.analysis import model_comparison, recorded_forecasts
from scaling.analysis.findings import Findings, compute_findings
from scaling.analysis.law_fitting import FittedStudy
from scaling.analysis.plans import plan_for_study
from scaling.analysis.segments import forecast_segments
from scaling.analysis.selection import Batch, select_batch
from scaling.core.console_logging import log_to_stderr
from scaling.core.types import ClassCounts
from scaling.io.tables import TableSource
from scaling.laws import DEFAULT_SCALE_FACTOR, Plan
lazy from scaling.report import notebook


class RunArguments(NamedTuple):
    """The arguments of `scaling.run`. A study does not store frames, estimators or commands."""

    experiment: Any
    settings: Mapping[str, Any]


class Study(FittedStudy):
    """The study stored in `directory`. Opening it needs neither its data nor JAX."""

    def __init__(self, directory: str | Path, run_arguments: RunArguments | None = None) -> None:
        super().__init__(directory)
        self._run_arguments = run_arguments

    def __repr__(self) -> str:
        return f"<Study {self.manifest.title!r}: {len(self.features)} runs in {self.directory}>"

    def _repr_html_(self) -> str:
        return notebook.render_study(self, self.findings)

    @cached_property
    def findings(self) -> Findings:
        """The results that the report states."""
        return compute_findings(self)

    @property
    def earlier_rounds(self) -> list[Study]:
        """The study before each change to its rows, oldest first."""
        return [Study(store.directory) for store in self.store.list_earlier_rounds()]

    def plan(
        self,
        metric: str,
        target: float | str | None = None,
        *,
        budget: float | None = None,
        cost_pos: float | None = None,
        cost_neg: float | None = None,
        have: tuple[float, float] | None = None,
        arm: str | None = None,
    ) -> Plan:
        """Return `Law.plan` for `metric`, with any arm that gains more without new labels.

        Without `cost_pos` or `cost_neg`, the plan adds rows at the current class ratio.
        """
        return plan_for_study(
            self,
            metric,
            arm,
            target=target,
            budget=budget,
            cost_pos=cost_pos,
            cost_neg=cost_neg,
            have=have,
        )

    def compare_models(
        self, metric: str, add: int | None = None
    ) -> model_comparison.ModelComparison | None:
        """Rank the models at the current size and with `add` more rows, or ten times the rows."""
        factor = DEFAULT_SCALE_FACTOR if add is None else 1 + add / self.owned.total
        return model_comparison.compare_models(self, metric, self.owned.scale(factor))

    def segments(self, metric: str, add: int | None = None, arm: str | None = None) -> pd.DataFrame:
        """Return one row per segment of the `by` column: its measured values and its gain."""
        return forecast_segments(self, metric, add, arm).table

    def select_rows(
        self, pool: TableSource, count: int, metric: str | None = None, **options: Any
    ) -> pd.DataFrame:
        """Return the `count` rows of `pool` to label next, and record them in the study.

        The columns are `row`, the position in `pool` from 0, and then those of `pool`. The strategy
        and the forecast gain are in `attrs["forecast"]`. See `select_batch` for the arguments.
        """
        batch = self.select_batch(pool, count, metric, **options)
        rows = batch.build_typed_table()
        rows.attrs = {"forecast": batch.forecast.model_dump(mode="json")}
        return rows

    @log_to_stderr()
    def select_batch(
        self,
        pool: TableSource,
        count: int,
        metric: str | None = None,
        *,
        arm: str | None = None,
        workers: int | None = None,
        scheduler: Any = None,
        **settings: Any,
    ) -> Batch:
        """Implement `select_rows` and `scaling select`.

        Args:
            pool: Unlabelled rows with the study's input columns: a path or a frame.
            count: The number of rows to select.
            metric: The metric to improve. The default is the first target metric.
            arm: The arm whose model selects. The default is the best model.
            workers: As for `scaling.run`, like `scheduler`.
            **settings: The `data`, `validation`, `model` or `command` that a reopened study lacks.
        """
        arguments = self._run_arguments
        if arguments is None or any(value is not None for value in settings.values()):
            arguments = RunArguments(self.directory, settings)
        return select_batch(self, *arguments, pool, count, metric, arm, workers, scheduler)

    def record_forecast(
        self,
        n_pos: int,
        n_neg: int,
        *,
        arm: str | None = None,
        metrics: Sequence[str] = (),
        level: float = 0.9,
    ) -> Path:
        """Store a dated forecast for the untrained cell (`n_pos`, `n_neg`), and return its path."""
        cell = ClassCounts(n_pos, n_neg)
        forecast = recorded_forecasts.build_forecast(self, cell, arm, metrics, level)
        return recorded_forecasts.save_forecast(self, forecast)

    def check(self) -> pd.DataFrame:
        """Return each recorded forecast's metrics beside the values `observed` since."""
        return recorded_forecasts.check_metrics(self)
