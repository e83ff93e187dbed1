import os
import shutil
from dataclasses import dataclass, field

import pandas as pd
import pytest
from playwright.sync_api import Page, sync_playwright

import scaling
from tests.helpers import make_gaussian_scores, make_grid_cells

MARKUP = '</script><img src="x" onerror="alert(1)"> {{7*7}} \\" ' + "long" * 12
TIMEOUT_MILLISECONDS = 120_000


@dataclass
class BrowserTab:
    page: Page
    requests: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def wait_until_drawn(page):
    page.wait_for_selector("body[data-drawn]")


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """1,200 runs: eight sizes by five class ratios, with ten seeds of each of three arms."""
    cells = make_grid_cells([100 * 2**power for power in range(8)], (0.1, 0.3, 0.5, 0.7, 0.9))
    offsets = {"baseline": 0, "better": 0.2, MARKUP: -0.2}
    scores = pd.concat(make_gaussian_scores(cells, 10, 2_400, *arm) for arm in offsets.items())
    return scaling.collect(scores, tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="session")
def lone_report(study, tmp_path_factory):
    """The path of a copy of the report in a directory with no other file."""
    return (study.directory / "report.html").copy_into(tmp_path_factory.mktemp("lone"))


@pytest.fixture(scope="session")
def open_tab():
    """A function that opens an HTML file and waits until its charts are drawn."""
    names = os.environ.get("SCALING_BROWSER"), "chromium", "chromium-browser", "google-chrome"
    executable = next(filter(None, (shutil.which(name) for name in names if name)), None)
    if executable is None:
        pytest.fail("Install Chromium, or set SCALING_BROWSER to the path of Chrome.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable)

        def open_file(path, width=1_280, **options):
            tab = BrowserTab(browser.new_page(viewport={"width": width, "height": 850}, **options))
            tab.page.set_default_timeout(TIMEOUT_MILLISECONDS)
            tab.page.on("request", lambda request: tab.requests.append(request.url))
            tab.page.on("console", lambda message: tab.errors.append(message.text))
            for event in ("pageerror", "dialog"):
                tab.page.on(event, lambda error: tab.errors.append(str(error)))
            tab.page.goto(path.as_uri())
            wait_until_drawn(tab.page)
            return tab

        yield open_file


@pytest.fixture(scope="session")
def desktop(open_tab, lone_report):
    return open_tab(lone_report)


@pytest.fixture(scope="session")
def dark_phone(open_tab, lone_report):
    return open_tab(lone_report, width=390, color_scheme="dark", has_touch=True)
