"""The sections of a report, in order. A section that yields no block is omitted."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

from scaling.analysis.findings import Findings
from scaling.analysis.forecast_summary import ForecastSummary
from scaling.analysis.law_fitting import FittedStudy
from scaling.analysis.size_series import group_size_series
from scaling.report.captions import FIGURE_CAPTIONS
from scaling.report.charts import curves
from scaling.report.charts.backtests import plot_predicted_against_observed
from scaling.report.charts.chart import Chart, format_metric_value
from scaling.report.charts.forecast_curves import (
    plot_backtest_curve,
    plot_forecast_curve,
    plot_recorded_curve,
)
from scaling.report.charts.laws import plot_laws, plot_model_comparison
from scaling.report.charts.maps import plot_forecast_maps, plot_heat_maps
from scaling.report.charts.roc import plot_roc
from scaling.report.formatting import Answer, Table
from scaling.report.law_selection import LawSources
from scaling.report.text import answers, evidence
from scaling.report.text.explorer import build_explorer_data
from scaling.report.text.forecast_summary import describe_table_values, format_forecast_headline
from scaling.report.text.setup import describe_setup

_MAX_RECORDED_FORECAST_COUNT = 4
_MAX_CURVE_COUNT = 6
_MIN_HEAT_MAP_COLUMN_COUNT = 3


@dataclass(frozen=True)
class Figure:
    """A chart with its caption. `name` is the stem of its files in `figures/`."""

    name: str
    chart: Chart
    caption: str


type Block = Figure | Table | str


@dataclass(frozen=True)
class ReportContents:
    """Everything on the page. Blocks and explorer data are built lazily, to overlap rendering."""

    title: str
    headline: str
    answers: list[Answer]
    sections: dict[str, Iterator[Block]]
    """The blocks of each section, by its key in `captions.SECTION_TITLES`."""
    build_explorer_data: Callable[[], list[dict[str, Any]]]


def build_study_contents(study: FittedStudy, findings: Findings) -> ReportContents:
    """Return the report of `findings`. The charts read curves and laws from `study`."""
    forecast = findings.usable_forecast
    sections = {
        "growth": _build_growth_section(study, findings),
        "models": _build_model_section(study, findings),
        "curves": _build_curve_section(study, findings),
        "arms": _build_arm_section(study, findings),
        "mix": _build_class_ratio_section(study, findings),
        "segments": _build_segment_section(findings),
        "recorded": _build_recorded_section(study, findings),
        "tests": _build_backtest_section(study, findings),
        "formula": _build_power_law_section(forecast),
        "measured": _build_measured_section(study),
        "setup": iter(describe_setup(findings.manifest)),
    }
    return ReportContents(
        title=findings.manifest.title,
        headline=answers.format_headline(findings),
        answers=answers.build_study_answers(findings),
        sections=sections,
        build_explorer_data=(
            partial(build_explorer_data, forecast.laws, findings.operating_point_laws)
            if forecast
            else list
        ),
    )


def build_table_contents(summary: ForecastSummary, source_name: str) -> ReportContents:
    """Return the report of the laws in `summary`, fitted to the table of metrics `source_name`."""
    forecast = None if summary.at_chance else summary
    laws = list(summary.laws.values())
    two_class_laws = [law for law in laws if law.diagnosis.mix_varied and forecast]
    maps = [_build_figure("plans", plot_forecast_maps(two_class_laws))] if two_class_laws else []
    sections: dict[str, Iterator[Block]] = {
        "growth": chain(_build_law_figures(summary, laws), describe_table_values(summary)),
        "mix": iter(maps),
        "tests": _build_backtest_table(forecast),
        "formula": _build_power_law_section(forecast),
    }
    return ReportContents(
        title=source_name,
        headline=format_forecast_headline(summary),
        answers=answers.build_table_answers(summary, source_name),
        sections=sections,
        build_explorer_data=partial(build_explorer_data, forecast.laws) if forecast else list,
    )


def _build_figure(name: str, chart: Chart) -> Figure:
    return Figure(name, chart, FIGURE_CAPTIONS[name])


def _choose_comparison_views(findings: Findings) -> list[str]:
    """Return the whole curve and zoomed views, which separate curves that nearly coincide."""
    return ["whole", *(curves.select_zoomed_views(findings.target_metrics) or ["logit"])]


def _build_law_figures(summary: ForecastSummary, source: LawSources) -> Iterator[Block]:
    """Yield each metric's law and, in the same column below it, its backtests."""
    arms = list(dict.fromkeys(law.arm for law in summary.laws.values() if law.arm))
    yield _build_figure("laws", plot_laws(source, arms=arms))
    if summary.backtests and not summary.at_chance:
        chart = plot_predicted_against_observed(source, arm=arms, size=(300, 240))
        yield _build_figure("predicted-against-observed", chart)


def _build_growth_section(study: FittedStudy, findings: Findings) -> Iterator[Block]:
    if findings.forecast:
        yield from _build_law_figures(findings.forecast, study)
        if findings.manifest.plans:
            yield from map(str, findings.plans)


def _build_model_section(study: FittedStudy, findings: Findings) -> Iterator[Block]:
    comparison = findings.model_comparison
    if comparison and comparison.after:
        yield _build_figure("models", plot_model_comparison(study, comparison))


def _build_curve_section(study: FittedStudy, findings: Findings) -> Iterator[Block]:
    cells = study.list_cells(findings.arm)
    if len(cells) == 1 and study.comparison_cell:
        return  # The section on arms shows this curve.
    yield evidence.ROC_INTRODUCTION
    if len(cells) <= _MAX_CURVE_COUNT and not findings.forecast:
        yield _build_figure("curves", curves.plot_curves_by_cell(study, cells))
    else:
        yield _build_figure("curves-by-size", curves.plot_curves_by_size(study))
    if findings.usable_forecast:
        views = _choose_comparison_views(findings)
        chart = plot_forecast_curve(study, *findings.forecast_cell, view=views)
        yield _build_figure("forecast-curve", chart)


def _build_arm_section(study: FittedStudy, findings: Findings) -> Iterator[Block]:
    if findings.arm_comparison is None:
        return
    yield evidence.build_arm_table(findings)
    if len(study.list_cells()) == 1:
        yield evidence.ROC_INTRODUCTION
    views = _choose_comparison_views(findings)
    yield _build_figure("arms", curves.plot_curves_by_arm(study, view=views))
    yield _build_figure("arm-gains", curves.plot_arm_gains(study))


def _build_class_ratio_section(study: FittedStudy, findings: Findings) -> Iterator[Block]:
    if not findings.class_ratio_cells or findings.at_chance:
        return
    forecast = findings.forecast
    if forecast and len(group_size_series(forecast.primary_law)) >= _MIN_HEAT_MAP_COLUMN_COUNT:
        yield _build_figure("heat-map", plot_heat_maps(study))
    else:
        yield evidence.build_class_ratio_table(findings)
    yield _build_figure("balance-differences", curves.plot_curve_differences(study))
    views = _choose_comparison_views(findings)
    yield _build_figure("curves-by-balance", curves.plot_curves_by_balance(study, view=views))
    if forecast:
        plans = findings.plans if findings.manifest.plans else []
        metrics = dict.fromkeys([*findings.target_metrics, *(plan.metric for plan in plans)])
        laws = [study.law(metric, findings.arm) for metric in metrics]
        yield _build_figure("plans", plot_forecast_maps(laws, plans))


def _build_segment_section(findings: Findings) -> Iterator[Block]:
    if findings.segments is None:
        return
    yield evidence.build_segment_table(findings)
    table = findings.segments.table
    segment_curves = findings.segments.measured.curves
    names = [name for name in table["segment"] if name in segment_curves]  # weakest first
    if names:
        chart = plot_roc(
            {name: segment_curves[name] for name in names[:_MAX_CURVE_COUNT]},
            ("whole", "logit"),
            metrics=findings.target_metrics,
            level=None,
            size=(300, 260),
        )
        yield _build_figure("segments", replace(chart, title=""))


def _build_recorded_section(study: FittedStudy, findings: Findings) -> Iterator[Block]:
    numbered_forecasts = list(enumerate(findings.recorded_forecasts, start=1))
    for number, forecast in numbered_forecasts[-_MAX_RECORDED_FORECAST_COUNT:]:
        chart = plot_recorded_curve(study, forecast, view=_choose_comparison_views(findings))
        yield Figure(f"recorded-{number}", chart, evidence.format_recorded_caption(forecast))
        yield evidence.build_recorded_table(findings, forecast)


def _build_backtest_table(forecast: ForecastSummary | None) -> Iterator[Block]:
    if forecast and forecast.backtests:
        yield evidence.build_backtest_table(forecast)


def _build_backtest_section(study: FittedStudy, findings: Findings) -> Iterator[Block]:
    for table in _build_backtest_table(findings.usable_forecast):
        yield table
        chart = plot_backtest_curve(study, view=_choose_comparison_views(findings))
        yield _build_figure("backtest-curve", chart)


def _build_measured_section(study: FittedStudy) -> Iterator[Block]:
    rows = [
        [
            study.get_arm_label(cell["arm"]),
            *(f"{cell[column]:,}" for column in ("n_pos", "n_neg")),
            *(format_metric_value(cell[metric]) for metric in study.metrics),
        ]
        for cell in study.cells.to_dict("records")
    ]
    yield Table.from_rows(["Arm", "Positives", "Negatives", *study.metrics], rows)


def _build_power_law_section(forecast: ForecastSummary | None) -> Iterator[Block]:
    if forecast is None:
        return
    yield evidence.POWER_LAW_INTRODUCTION
    yield evidence.build_power_law_table(forecast)
    if improving_laws := [law for law in forecast.laws.values() if not law.diagnosis.stopped]:
        yield _build_figure("log-log", plot_laws(improving_laws, view="log-log"))
