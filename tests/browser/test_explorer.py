"""The report's explorer in a real browser, against the forecasts of the Python interface."""

import re

import numpy as np
import pandas as pd
import pytest

import scaling
from scaling.report.text.explorer import MESSAGES
from scaling.report.writer import write_table_report
from tests.browser.conftest import wait_until_drawn


def read_values(page, selector):
    return [float(text) for text in re.findall(r"(?<![@\d])\d\.\d+", page.inner_text(selector))]


def read_counts(page, selector):
    texts = re.findall(r"\b\d+(?:,\d{3})+", page.inner_text(selector))
    return [int(text.replace(",", "")) for text in texts]


def list_message_keys(page, selector):
    """Return the keys of the message templates that the element's text matches."""
    patterns = {key: re.sub(r"\\{\w+\\}", ".+", re.escape(text)) for key, text in MESSAGES.items()}
    return [
        key for key, pattern in patterns.items() if re.search(pattern, page.inner_text(selector))
    ]


@pytest.fixture(scope="module")
def loss_report(tmp_path_factory):
    """The report of a loss of 2 + 400 / √n, measured up to 320,000 rows."""
    sizes = 10_000 * 2 ** np.arange(6)
    law = scaling.fit(pd.DataFrame({"n": sizes, "loss": 2 + 400 / sizes**0.5}))
    directory = tmp_path_factory.mktemp("loss")
    return write_table_report([law], directory, directory / "log.csv")


@pytest.fixture(scope="module")
def loss_tab(open_tab, loss_report):
    return open_tab(loss_report)


@pytest.mark.parametrize(
    ("measure", "step", "metric", "text", "added_count"),
    [
        ("AUC", None, "AUC", "50k", 50_000),
        ("TNR (specificity)", 3, "TNR@90%TPR", "20.000", 20_000),
        ("TPR (recall)", 4, "TPR@95%TNR", "115,200", 115_200),
        ("TPR (recall)", 6, "TPR@99%TNR", "61 000", 60_000),
    ],
)
def test_forecast_equals_study_gain(desktop, study, measure, step, metric, text, added_count):
    page, gain = desktop.page, study.gain(metric, add=added_count)
    page.get_by_label(measure, exact=True).check()
    if step is not None:
        page.fill("#operating-point", str(step))
    page.fill("#add", text)
    assert page.inner_text("#name") == metric
    assert read_counts(page, "#forecast") == [added_count]
    expected = [gain.estimate, gain.low, gain.high, gain.now]
    assert read_values(page, "#forecast") == pytest.approx(expected, abs=6e-4)
    assert ("nearest" in list_message_keys(page, "#forecast")) == (text == "61 000")
    assert desktop.errors == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [("1.200m", 1_200_000), ("1,5M", 1_500_000), ("2e5", 200_000), ("1.500.000", 1_500_000)],
)
def test_count_notations(loss_tab, text, expected):
    loss_tab.page.fill("#add", text)
    assert read_counts(loss_tab.page, "#forecast") == [expected]
    assert list_message_keys(loss_tab.page, "#forecast") == ["forecast"]


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("1,250m", "invalidCount"),
        ("-500", "invalidCount"),
        ("", "invalidCount"),
        ("9", "smallCount"),
    ],
)
def test_unusable_count_gives_a_message(loss_tab, text, key):
    loss_tab.page.fill("#add", text)
    assert list_message_keys(loss_tab.page, "#forecast") == [key]


def test_required_rows_match_study_plan(desktop, study):
    page, target = desktop.page, round(study.gain("AUC", add=40_000).estimate, 4)
    page.get_by_label("AUC", exact=True).check()
    page.fill("#target", f"{100 * target:.2f}%")
    expected = study.plan("AUC", target).add.n
    assert read_counts(page, "#required")[0] == pytest.approx(expected, rel=0.3)


@pytest.mark.parametrize(
    ("text", "key"),
    [("0.6", "met"), ("0.9999", "unreachable"), ("1.5", "outOfRange"), ("soon", "invalidTarget")],
)
def test_target_without_a_plan_gives_a_message(desktop, text, key):
    desktop.page.get_by_label("AUC", exact=True).check()
    desktop.page.fill("#target", text)
    assert list_message_keys(desktop.page, "#required") == [key]


def test_loss_target_is_reached_from_above(loss_tab):
    loss_tab.page.fill("#target", "2.4")  # reached at 1,000,000 rows
    assert read_counts(loss_tab.page, "#required")[0] == 700_000
    assert loss_tab.errors == []


def test_controls_match_the_answer_after_back(open_tab, lone_report, loss_report):
    page = open_tab(lone_report).page
    page.get_by_label("TPR (recall)", exact=True).check()
    page.fill("#operating-point", "1")
    page.goto(loss_report.as_uri())
    page.go_back()
    wait_until_drawn(page)
    answer = page.inner_text("#forecast")
    checked_label = page.locator("#measure label:has(:checked)").inner_text().strip()
    assert page.inner_text("#name").startswith(checked_label[:3])
    page.dispatch_event("#add", "input")
    assert page.inner_text("#forecast") == answer
