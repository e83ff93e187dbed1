"""The scaling laws of a study's arms."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import pandas as pd

from scaling import laws
from scaling.analysis.study_results import StudyResults
from scaling.core.errors import InsufficientDataError, StudyStateError
from scaling.core.types import ClassCounts
from scaling.roc import Metric

_MIN_PARAMETER_SPAN = 2
"""A joint law needs at least this ratio between the largest and the smallest model."""


class IncompleteStudyError(laws.TooFewSizesError):
    """Too few of the study's runs have finished for a law."""


class FittedStudy(StudyResults):
    """A study's results, with one law per arm that is fitted on first use."""

    def __init__(self, directory: str | Path) -> None:
        super().__init__(directory)
        self._curve_laws: dict[str, laws.CurveLaw] = {}

    @property
    def owned(self) -> ClassCounts:
        """The labelled rows that gains are relative to. For collected runs, the largest cell."""
        return self.manifest.owned or self.get_largest_cell()

    @cached_property
    def default_arm(self) -> str:
        """The baseline or, of several models, the best at the `owned` size."""
        return self.find_best_arm(self.owned)

    @cached_property
    def parameter_counts(self) -> dict[str, float]:
        """The parameter count of each arm that differs from the baseline only in model size.

        Empty unless the counts span enough for a joint law.
        """
        manifest = self.manifest
        if "parameters" not in self.runs or not manifest.model_kinds:
            return {}
        baseline = self.resolve_arm()
        counts = self.runs.groupby("arm")["parameters"].max().dropna()
        arms_by_count: dict[float, str] = {}
        for arm in sorted(counts.index, key=lambda arm: arm != baseline):
            is_same_model = manifest.model_kinds.get(arm) == manifest.model_kinds.get(baseline)
            if is_same_model and manifest.treatments.get(arm) == manifest.treatments.get(baseline):
                arms_by_count.setdefault(float(counts[arm]), arm)
        if len(arms_by_count) < 2 or max(arms_by_count) < _MIN_PARAMETER_SPAN * min(arms_by_count):
            return {}
        return {arm: count for count, arm in arms_by_count.items()}

    def resolve_arm_or_best(self, name: str | None) -> str:
        return self.resolve_arm(name) if name else self.default_arm

    def has_law(self, arm: str | None = None) -> bool:
        """Return whether `arm` has enough distinct sizes for a law."""
        try:
            self.get_curve_law(arm)
        except laws.TooFewSizesError:
            return False
        return True

    def rank_models(self, metric: str, size: ClassCounts) -> dict[str, float]:
        """Return `metric` for each of `model_arms`, best first.

        The values are forecasts at `size` or, if any model has no law, measured at the
        `comparison_cell`.
        """
        if all(map(self.has_law, self.model_arms)):
            values = {
                arm: self.law(metric, arm).estimate(n_pos=size.n_pos, n_neg=size.n_neg).item()
                for arm in self.model_arms
            }
        else:
            cell = self.comparison_cell or self.get_largest_cell()
            values = {arm: self.get_measured_value(metric, cell, arm) for arm in self.model_arms}
        sign = Metric.parse(metric).sign
        return dict(sorted(values.items(), key=lambda item: -sign * item[1]))

    def find_best_arm(self, size: ClassCounts) -> str:
        """Return the best model at `size` by the first target metric, preferring one with a law."""
        if not self.model_arms:
            return self.resolve_arm()
        return max(self.rank_models(self.target_metrics[0], size), key=self.has_law)

    def get_curve_law(self, arm: str | None = None) -> laws.CurveLaw:
        """Return the law of the whole ROC curve of `arm`, by default the best model."""
        arm = self.resolve_arm_or_best(arm)
        if arm not in self._curve_laws:
            self._curve_laws[arm] = self._fit(lambda table: self.filter_arm(table, arm), arm)
        return self._curve_laws[arm]

    def law(self, metric: str | Metric, arm: str | None = None) -> laws.Law:
        """Return the law of `metric` for `arm`, by default the best model."""
        return self.get_curve_law(arm).law(metric)

    def joint_law(self, metric: str | Metric) -> laws.Law:
        """Return the law in data size and model size, over the arms in `parameter_counts`."""
        if not self.parameter_counts:
            raise InsufficientDataError(
                "A joint law needs arms of one model kind whose parameter counts span at least "
                f"{_MIN_PARAMETER_SPAN}×."
            )
        return self._joint_curve_law.law(metric)

    def forecast(
        self, n_pos: float, n_neg: float, *, arm: str | None = None, level: float = 0.9
    ) -> laws.ForecastCurve:
        """Forecast the ROC curve at these training counts, with a pointwise band at `level`."""
        return self.get_curve_law(arm).forecast(n_pos, n_neg, level)

    def gain(
        self,
        metric: str | Metric,
        add: float | None = None,
        *,
        add_pos: float | None = None,
        add_neg: float | None = None,
        arm: str | None = None,
        level: float = 0.9,
    ) -> laws.Gain:
        """Forecast the gain from `add` rows at the current class ratio, or from rows by class.

        Without `add`, `add_pos` and `add_neg`, the forecast is for ten times the owned rows.
        """
        return self.law(metric, arm).gain(add, add_pos=add_pos, add_neg=add_neg, level=level)

    def slope(self, metric: str | Metric, arm: str | None = None) -> float | None:
        """Return dTPR/dFPR at the operating point of `metric`, on the largest runs."""
        curves = self.filter_arm(self.pooled_curves, self.resolve_arm_or_best(arm))
        return laws.compute_roc_slope(curves, metric, self.manifest.prevalence)

    @cached_property
    def _joint_curve_law(self) -> laws.CurveLaw:
        def add_parameter_counts(table: pd.DataFrame) -> pd.DataFrame:
            counts = table["arm"].map(self.parameter_counts).astype(float)
            return table.assign(parameters=counts).dropna(subset="parameters")

        return self._fit(add_parameter_counts, None)

    def _fit(
        self, select_rows: Callable[[pd.DataFrame], pd.DataFrame], arm: str | None
    ) -> laws.CurveLaw:
        """Fit a law to the rows that `select_rows` returns from each of the study's tables."""

        def measure_cells(metric: Metric) -> pd.DataFrame | None:
            try:
                cells = select_rows(self.get_cell_metrics([metric.name]))
            except StudyStateError:  # Without score files, the law uses the stored curves.
                return None
            return cells.assign(value=cells[metric.name])

        try:
            return laws.fit_curves(
                select_rows(self.pooled_curves),
                self.effective_validation_counts,
                self.manifest.prevalence,
                runs=select_rows(self.comparable_runs),
                owned=self.owned,
                bridges=select_rows(self.bridge_curves),
                arm=arm,
                measure=measure_cells,
            )
        except laws.TooFewSizesError as error:
            if not self.unfinished_run_count:
                raise
            raise IncompleteStudyError(
                f"The study is incomplete: {len(self.features)} of its {len(self.manifest.runs)} "
                f"runs have finished, too few for a law. "
                f"Resume with `scaling run {self.directory}`."
            ) from error
