"""Renders a study, a law or a plan as notebook HTML that uses no script and no network."""

import base64

from scaling.analysis.findings import Findings
from scaling.analysis.forecast_summary import summarize_forecasts
from scaling.analysis.law_fitting import FittedStudy
from scaling.laws import Law, Plan
from scaling.report.captions import FIGURE_CAPTIONS
from scaling.report.charts.chart import Chart
from scaling.report.charts.export import render_svg
from scaling.report.charts.laws import plot_laws
from scaling.report.formatting import Answer
from scaling.report.html_page import TEMPLATES
from scaling.report.text.answers import build_study_answers
from scaling.report.text.forecast_summary import build_forecast_answer


def render_study(study: FittedStudy, findings: Findings) -> str:
    """Return the answers of `findings` and, if `study` has laws, their chart."""
    chart = plot_laws(study) if findings.forecast else None
    return _render_answers(build_study_answers(findings), chart)


def render_law_or_plan(value: object) -> str | None:
    """Return a `Law` or a `Plan` as HTML, or None for any other `value`."""
    if isinstance(value, Plan):
        return _render_answers([Answer(f"Plan for {value.metric}", value.describe())], None)
    if not isinstance(value, Law):
        return None
    answers = [Answer(str(value.power_law), list(value.notes))]
    summary = summarize_forecasts({value.metric: value})
    if not summary.at_chance:
        answers.append(build_forecast_answer(summary))
    return _render_answers(answers, plot_laws(value))


def _render_answers(answers: list[Answer], chart: Chart | None) -> str:
    image = base64.b64encode(render_svg(chart).encode()).decode() if chart else None
    template = TEMPLATES.get_template("notebook.html")
    return template.render(answers=answers, image=image, caption=FIGURE_CAPTIONS["laws"])
