"""Everything that a study's report states, as one immutable value."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from scaling.analysis import recommendations
from scaling.analysis.appended_data import AppendCheck, check_appended_data
from scaling.analysis.comparisons import select_class_ratio_cells
from scaling.analysis.forecast_summary import ForecastSummary, summarize_forecasts
from scaling.analysis.label_noise import LabelNoiseAnalysis, analyze_label_noise
from scaling.analysis.law_fitting import FittedStudy
from scaling.analysis.model_comparison import ModelComparison, compare_models
from scaling.analysis.plans import diagnose_arm, plan_for_study
from scaling.analysis.recommendations import Recommendation
from scaling.analysis.recorded_forecasts import RecordedForecast, check_metrics, load_forecasts
from scaling.analysis.segments import SegmentForecasts, forecast_segments
from scaling.analysis.selection import BatchCheck, check_returned_batches
from scaling.analysis.study_results import RunStatus
from scaling.core.errors import StudyStateError
from scaling.core.types import ClassCounts
from scaling.laws import DEFAULT_SCALE_FACTOR, Backtests, Diagnosis, Law, Plan
from scaling.roc import Metric, TailRate
from scaling.study.config.experiment import PlanRequest
from scaling.study.storage.manifest import Manifest

_OPERATING_LEVELS = (0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999)
_DEFAULT_ERROR_REDUCTION = 0.2
"""A default plan's target removes this share of the distance to a perfect score."""


@dataclass(frozen=True)
class ArmComparison:
    """The arms at the largest `cell` that they share.

    Attributes:
        values: The measured values, by arm and then by target metric.
        relabel_precision: By arm, the share of relabelled rows whose label was wrong.
    """

    cell: ClassCounts
    values: dict[str, dict[str, float]]
    relabel_precision: dict[str, float]


@dataclass(frozen=True, eq=False, kw_only=True)
class Findings:
    """The results of all analyses of `arm`, the best model at the `owned` size.

    Attributes:
        arm_labels: The display name of each arm.
        model_arms: The arms that differ only in their model.
        measured: Each target metric at `largest_cell`.
        auc: The AUC at `largest_cell`.
        required_validation_counts: For each target metric with too few validation examples in its
            tail, the counts that would resolve it.
        is_undertrained: Whether the smallest runs have a higher training error than the largest.
        forecast: The target metrics' forecasts. None if the grid has too few sizes for a law.
        diagnosis: That of the primary metric's law, if there is one.
        laws: The law of every metric of the study, target or not.
        operating_point_laws: For each tail, the laws of its resolved operating points.
        class_ratio_values: The target metrics at each cell of `select_class_ratio_cells`.
        forecast_checks: `check_metrics` of the `recorded_forecasts`: each one's target metrics, or
            all its metrics if it has none of them.
    """

    manifest: Manifest
    run_status: RunStatus
    seed_count: int
    arm: str
    arm_labels: dict[str, str]
    model_arms: list[str]
    owned: ClassCounts
    largest_cell: ClassCounts
    measured: dict[str, float]
    auc: float
    at_chance: bool
    required_validation_counts: dict[str, ClassCounts]
    is_undertrained: bool
    forecast: ForecastSummary | None
    diagnosis: Diagnosis | None
    laws: dict[str, Law]
    operating_point_laws: list[list[Law]]
    plans: list[Plan]
    class_ratio_values: dict[ClassCounts, dict[str, float]]
    recommendations: list[Recommendation]
    arm_comparison: ArmComparison | None
    model_comparison: ModelComparison | None
    label_noise: list[LabelNoiseAnalysis]
    segments: SegmentForecasts | None
    recorded_forecasts: list[RecordedForecast]
    forecast_checks: pd.DataFrame
    append_check: AppendCheck | None
    batch_checks: list[BatchCheck]

    @property
    def target_metrics(self) -> list[str]:
        return list(self.measured)

    @property
    def forecast_cell(self) -> ClassCounts:
        """The training counts of the headline forecast."""
        return self.owned.scale(DEFAULT_SCALE_FACTOR)

    @property
    def usable_forecast(self) -> ForecastSummary | None:
        """`forecast`, or None if the model is at chance."""
        return None if self.at_chance else self.forecast

    @property
    def class_ratio_cells(self) -> list[ClassCounts]:
        return list(self.class_ratio_values)


def compute_findings(study: FittedStudy) -> Findings:
    """Run every analysis that applies to `study`."""
    arm = study.default_arm
    primary_metric = study.target_metrics[0]
    largest_cell = study.get_largest_cell(arm)
    measured = _measure_targets(study, largest_cell, arm)
    auc = study.get_measured_value("AUC", largest_cell, arm)
    class_ratio_cells = select_class_ratio_cells(study)
    forecast_checks = _select_target_checks(check_metrics(study), study.target_metrics)

    forecast = None
    if study.has_law():
        forecast = summarize_forecasts({metric: study.law(metric) for metric in measured})
    at_chance = forecast.at_chance if forecast else _is_auc_at_chance(study, auc)
    usable_forecast = None if at_chance else forecast

    actions = list(recommendations.recommend_arms(study))
    if forecast:
        actions += forecast.recommendations
    elif class_ratio_cells and not at_chance:
        actions += recommendations.recommend_class_ratios(study, class_ratio_cells)

    model_comparison = None
    segments = None
    if not at_chance:
        forecast_cell = study.owned.scale(DEFAULT_SCALE_FACTOR)
        model_comparison = compare_models(study, primary_metric, forecast_cell)
        if study.manifest.segment_column:
            with suppress(StudyStateError):  # `run_status` reports the missing scores.
                segments = forecast_segments(study, primary_metric)

    return Findings(
        manifest=study.manifest,
        run_status=study.run_status,
        seed_count=study.features["seed"].nunique(),
        arm=arm,
        arm_labels={name: study.get_arm_label(name) for name in study.arms},
        model_arms=study.model_arms,
        owned=study.owned,
        largest_cell=largest_cell,
        measured=measured,
        auc=auc,
        at_chance=at_chance,
        required_validation_counts=_find_unresolved_metrics(study.manifest, measured),
        is_undertrained=_is_undertrained(study.filter_arm(study.comparable_runs, arm)),
        forecast=forecast,
        diagnosis=diagnose_arm(study, primary_metric, arm) if forecast else None,
        laws={metric: study.law(metric) for metric in study.metrics} if forecast else {},
        operating_point_laws=_list_operating_point_laws(study) if usable_forecast else [],
        plans=_make_plans(study, usable_forecast) if usable_forecast else [],
        class_ratio_values={cell: _measure_targets(study, cell, arm) for cell in class_ratio_cells},
        recommendations=recommendations.rank_recommendations(actions),
        arm_comparison=_compare_arms(study),
        model_comparison=model_comparison,
        label_noise=analyze_label_noise(study),
        segments=segments,
        recorded_forecasts=load_forecasts(study),
        forecast_checks=forecast_checks,
        append_check=check_appended_data(study, forecast_checks),
        batch_checks=check_returned_batches(study),
    )


def collect_backtests(study: FittedStudy) -> Backtests:
    """Return the default arm's backtests of every metric that the validation set resolves."""
    if not study.has_law():
        return Backtests.concatenate([])
    arm = study.default_arm
    cell = study.get_largest_cell(arm)
    values = {metric: study.get_measured_value(metric, cell, arm) for metric in study.metrics}
    unresolved = _find_unresolved_metrics(study.manifest, values)
    tables = [study.law(metric).backtests.points for metric in values if metric not in unresolved]
    return Backtests.concatenate([table for table in tables if len(table)])


def _measure_targets(study: FittedStudy, cell: ClassCounts, arm: str) -> dict[str, float]:
    return {metric: study.get_measured_value(metric, cell, arm) for metric in study.target_metrics}


def _select_target_checks(checks: pd.DataFrame, target_metrics: list[str]) -> pd.DataFrame:
    is_target = checks["metric"].isin(target_metrics)
    has_target = is_target.groupby([checks["date"], checks["arm"]]).transform("any")
    return checks[is_target | ~has_target]


def _is_auc_at_chance(study: FittedStudy, auc: float) -> bool:
    """Return whether `auc` is below 0.5 plus two null standard errors of the Mann-Whitney U."""
    standard_error = np.sqrt(sum(1 / count for count in study.effective_validation_counts) / 12)
    return bool(auc < 0.5 + 2 * standard_error)


def _find_unresolved_metrics(
    manifest: Manifest, values: dict[str, float]
) -> dict[str, ClassCounts]:
    """Return the required validation counts of each metric in `values` that is unresolved."""
    required_counts = {}
    for name, value in values.items():
        metric = Metric.parse(name)
        if not metric.is_resolved(value, *manifest.validation_counts, manifest.prevalence):
            required_counts[name] = metric.compute_required_counts(
                value, *manifest.validation_counts, manifest.prevalence
            )
    return required_counts


def _is_undertrained(runs: pd.DataFrame) -> bool:
    """Return whether the smallest `runs` fit their training rows much worse than the largest."""
    if runs.reindex(columns=["steps", "training_auc"]).isna().any(axis=None):
        return False
    training_errors = 1 - runs.groupby(runs["n_pos"] + runs["n_neg"])["training_auc"].mean()
    return bool(training_errors.iloc[0] > max(1.5 * training_errors.iloc[-1], 0.02))


def _list_operating_point_laws(study: FittedStudy) -> list[list[Law]]:
    """Return, for each tail, the laws of the resolved and the requested rates by level."""
    targets = [Metric.parse(name) for name in study.target_metrics]
    tails = []
    for rate in ("TPR", "TNR"):
        requested = [metric for metric in targets if metric == TailRate(rate, level=metric.level)]
        standard = [TailRate(rate, level=level) for level in _OPERATING_LEVELS]
        metrics = dict.fromkeys([*requested, *filter(study.resolves_tail, standard)])
        if metrics:
            ordered = sorted(metrics, key=lambda metric: metric.level)
            tails.append([study.law(metric) for metric in ordered])
    return tails


def _make_plans(study: FittedStudy, forecast: ForecastSummary) -> list[Plan]:
    """Return the experiment's plans, or one with a default target for each target metric."""
    requests = list(study.manifest.plans)
    if not requests:
        for name, gain in forecast.gains.items():
            metric = Metric.parse(name)
            target = _choose_default_target(metric, gain.now)
            if 0 < target < metric.max_value:
                requests.append(PlanRequest(metric=name, target=target))
    return [plan_for_study(study, **request.model_dump(exclude_none=True)) for request in requests]


def _choose_default_target(metric: Metric, current: float) -> float:
    remaining = (metric.max_value if metric.higher_is_better else 0) - current
    decimals = 1 - int(np.floor(np.log10(max(abs(remaining), 1e-6))))
    return float(round(current + _DEFAULT_ERROR_REDUCTION * remaining, decimals))


def _compare_arms(study: FittedStudy) -> ArmComparison | None:
    cell = study.comparison_cell
    if cell is None or not study.reference_arms:
        return None
    precision: dict[str, float] = {}
    if "mended" in study.runs:
        run_precision = study.runs["mended"] / study.runs["relabelled"]
        arm_precision = run_precision.groupby(study.runs["arm"]).mean().dropna()
        precision = {str(arm): value for arm, value in arm_precision.items()}
    values = {arm: _measure_targets(study, cell, arm) for arm in study.arms}
    return ArmComparison(cell, values, precision)
