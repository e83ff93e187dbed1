import html
import json
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import scaling
from scaling.api import open_report
from scaling.core.errors import OverwriteError
from scaling.core.types import Estimate
from scaling.report.charts import export
from scaling.report.formatting import Table, TableCell
from scaling.report.html_page import TEMPLATES, compute_bar_positions
from scaling.report.writer import write_table_report
from scaling.study.storage.cache import CACHE_DIRECTORY_NAME
from tests.helpers import collect_study, make_gaussian_scores, make_grid_cells

MARKUP = "=</script><img src=x onerror=alert(1)> & [red]"
STUB_SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="1" height="1"/>'


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    cells = make_grid_cells([100, 200, 400, 800])
    other_arm = make_gaussian_scores(cells[-3:], arm=MARKUP, separation_offset=0.3)
    scores = pd.concat([make_gaussian_scores(cells), other_arm])
    return scaling.collect(scores, tmp_path_factory.mktemp("report"), metrics=["TPR@99%TNR"])


@pytest.fixture
def rendered_charts(monkeypatch):
    """Replace Vega's slow rendering with a stub, and collect the charts that it receives."""
    charts = []

    def start_rendering(chart):
        charts.append(chart)
        return lambda: STUB_SVG

    monkeypatch.setattr(export, "start_rendering", start_rendering)
    return charts


@pytest.fixture
def study_copy(study, tmp_path):
    """The directory of a copy of `study`, whose report is up to date."""
    return shutil.copytree(study.directory, tmp_path / "copy")


def read_page(directory):
    return (directory / "report.html").read_text("utf-8")


def read_summary(directory):
    return json.loads((directory / "laws.json").read_bytes())


def list_section_ids(page):
    return re.findall(r'<section id="(\w+)"', page)


def test_every_figure_is_written_in_three_formats(study):
    names = read_summary(study.directory)["figures"]
    assert {"curves-by-size", "heat-map", "laws", "log-log", "plans", "arm-gains"} <= set(names)
    page = read_page(study.directory)
    assert re.findall(r'<figure data-name="(.*?)"', page) == names
    assert names[:2] == ["laws", "predicted-against-observed"]
    assert re.findall(r'<a href="([^#"]+)"', page) == []
    for name in names:
        for suffix, signature in {"svg": b"<svg", "png": b"\x89PNG", "pdf": b"%PDF"}.items():
            assert (study.directory / f"figures/{name}.{suffix}").read_bytes().startswith(signature)
        assert "NaN" not in (study.directory / f"figures/{name}.svg").read_text("utf-8")


def test_clear_loss_is_styled_differently_from_a_gain_and_from_no_effect():
    gains = [Estimate(0.2, 0.1, 0.3), Estimate(0.1, -0.1, 0.3), Estimate(-0.2, -0.3, -0.1)]
    table = Table(["Gain"], [[TableCell("", gain=gain)] for gain in gains])
    render_table = TEMPLATES.get_template("table.html").module.table
    markup = render_table(table, compute_bar_positions(table))
    assert re.findall(r'class="(bar.*?)"', markup) == ["bar gain", "bar", "bar loss"]


def test_markup_in_an_arm_name_is_escaped(study):
    page = read_page(study.directory)
    assert "<img src=x" not in page
    assert page.count("</script>") == 3
    assert "&lt;/script&gt;" in page
    svg = ElementTree.parse(study.directory / "figures/arms.svg").getroot()
    assert MARKUP in "".join(svg.itertext())
    assert "<img src=x" not in study._repr_html_()


def test_current_report_is_neither_analysed_nor_rendered(study, study_copy, rendered_charts):
    reopened = scaling.rebuild(study_copy)
    report = open_report(reopened)
    assert report.get_answers() == open_report(study).get_answers()
    assert list(report.get_summary()) == ["answers", "laws", "plans"]
    assert "findings" not in vars(reopened)
    assert rendered_charts == []


@pytest.mark.parametrize(
    "name", ["figures/laws.png", "report.html", f"{CACHE_DIRECTORY_NAME}/report.json"]
)
def test_deleted_file_is_written_again(study, study_copy, rendered_charts, name):
    (study_copy / name).unlink()
    scaling.rebuild(study_copy)
    assert (study_copy / name).exists()
    assert read_summary(study_copy) == read_summary(study.directory)
    assert len(rendered_charts) == len(read_summary(study_copy)["figures"])
    rendered_charts.clear()
    scaling.rebuild(study_copy)
    assert rendered_charts == []


def test_edited_page_is_kept_with_a_warning(study_copy, rendered_charts, caplog):
    (study_copy / "report.html").write_text("edited")
    scaling.rebuild(study_copy)
    assert read_page(study_copy) == "edited"
    assert rendered_charts
    assert any("report.html" in message for message in caplog.messages)


@pytest.mark.usefixtures("rendered_charts")
def test_report_shows_a_deleted_run(study, study_copy):
    next(study_copy.glob("runs/*.parquet")).unlink()
    scaling.rebuild(study_copy)
    new_keys = read_summary(study_copy)["answers"].keys() - read_summary(study.directory)["answers"]
    assert new_keys == {"warnings"}


@pytest.mark.usefixtures("rendered_charts")
def test_report_shows_a_new_forecast_and_new_runs(study, study_copy):
    scaling.Study(study_copy).record_forecast(900, 900, metrics=["AUC"])
    scaling.rebuild(study_copy)
    assert "recorded-1" in read_summary(study_copy)["figures"]
    collect_study(make_gaussian_scores([(50, 150)]), study_copy)
    scaling.rebuild(study_copy)
    previous_run_count = read_summary(study.directory)["laws"]["AUC"]["runs"]
    assert read_summary(study_copy)["laws"]["AUC"]["runs"] == previous_run_count + 2


@pytest.mark.usefixtures("rendered_charts")
def test_empty_sections_and_stale_figures_are_removed_but_user_files_are_kept(tmp_path):
    scaling.collect(make_gaussian_scores([(5, 5)], seed_count=1, row_count=60), tmp_path)
    assert list_section_ids(read_page(tmp_path)) == ["curves", "measured", "setup"]
    assert read_summary(tmp_path)["laws"] == {}
    user_file = tmp_path / "figures/mine.png"
    user_file.touch()
    cells = [(10, 10), (20, 20), (40, 40)]
    scaling.collect(make_gaussian_scores(cells, seed_count=1, row_count=60), tmp_path)
    assert not (tmp_path / "figures/curves.png").exists()
    assert user_file.exists()


def test_table_report_leads_with_the_best_model_and_overwrites_nothing(study, tmp_path):
    sizes = 100 * 2 ** np.arange(6)
    losses = {"small": 0.5 + 3 / sizes**0.5, "large": 0.2 + 5 / sizes**0.5}
    laws = [
        scaling.fit(pd.DataFrame({"n": sizes, "loss": loss, "arm": arm}))
        for arm, loss in losses.items()
    ]
    page = write_table_report(laws, tmp_path / "out", tmp_path / "log.csv").read_text("utf-8")
    assert re.search(r"<h1>.*loss \(large\).*0\.288.*0\.228", page)
    assert list_section_ids(page) == ["growth", "explorer", "tests", "formula"]
    (tmp_path / "report.html").write_text("mine")
    for directory in (tmp_path, study.directory):
        with pytest.raises(OverwriteError):
            write_table_report(laws, directory, tmp_path / "log.csv")


def test_study_law_and_plan_display_in_a_notebook(study):
    law, plan = study.law("AUC"), study.plan("AUC", 0.97)
    assert all(
        answer.question in study._repr_html_() for answer in open_report(study).get_answers()
    )
    assert f"{law.gain().estimate:.3f}" in law._repr_html_()
    assert '<img src="data:image/svg+xml' in law._repr_html_()
    assert plan.describe()[0] in html.unescape(plan._repr_html_())
    assert "<img src=x" not in plan._repr_html_()
