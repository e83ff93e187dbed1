"""The report's charts in a real browser: `make test-browser`."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.browser.conftest import MARKUP

# Each text's rendered size, and whether it overflows its chart or the page.
TEXT_SCRIPT = """() => [...document.querySelectorAll("text, td div, p, h1, h2, h3, button, label")]
    .filter((text) => text.checkVisibility({ opacityProperty: true }) && text.textContent.trim())
    .map((text) => {
        const chart = text.closest("svg"), box = text.getBoundingClientRect();
        const frame = (chart ?? document.documentElement).getBoundingClientRect();
        const scale = chart ? frame.width / chart.viewBox.baseVal.width : 1;
        return {
            text: text.textContent,
            size: parseFloat(getComputedStyle(text).fontSize) * scale,
            overflows: box.left < frame.left - 1 || box.right > frame.right + 1
                || (!chart && text.scrollWidth > text.clientWidth + 5),
        };
    })"""


def locate_figure(page, name):
    return page.locator(f'figure[data-name="{name}"]')


def point_at(page, chart, x_fraction, y_fraction, is_touch):
    """Move the mouse to, or tap, a position given as fractions of the plotting area."""
    chart.scroll_into_view_if_needed()
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    box = chart.locator(".root > g > .background").bounding_box()
    position = box["x"] + x_fraction * box["width"], box["y"] + y_fraction * box["height"]
    (page.touchscreen.tap if is_touch else page.mouse.move)(*position)


def read_tooltip(page):
    assert page.locator("#tooltip").is_visible()
    labels, texts = (page.locator(f"#tooltip {tag}").all_inner_texts() for tag in ("span", "b"))
    return page.inner_text("#tooltip strong"), dict(zip(labels, texts, strict=True))


def compute_luminance(pixels):
    """Return the relative luminance of sRGB `pixels`, as WCAG 2 defines it."""
    channels = np.asarray(pixels)[..., :3] / 255
    linear = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
    return linear @ [0.2126, 0.7152, 0.0722]


def test_lone_file_draws_every_chart_without_requests_or_errors(desktop, study, lone_report):
    assert len(study.features) == 1_200
    assert lone_report.stat().st_size < 3e6
    assert desktop.requests == [lone_report.as_uri()]
    assert desktop.errors == []
    assert desktop.page.locator(".chart svg").count() == desktop.page.locator(".chart").count() > 20


def test_markup_in_an_arm_name_is_shown_as_text(desktop):
    page = desktop.page
    assert MARKUP in page.locator("#arms .legend button").all_inner_texts()
    point_at(page, locate_figure(page, "arms").locator(".chart").first, 0.9, 0.9, is_touch=False)
    assert MARKUP in read_tooltip(page)[1]
    assert page.locator("img").count() == 0


@pytest.mark.parametrize("file_format", ["svg", "pdf", "png"])
def test_lone_file_exports_a_chart(desktop, study, file_format):
    with desktop.page.expect_download() as download:
        locate_figure(desktop.page, "laws").get_by_text(file_format.upper(), exact=True).click()
    assert download.value.suggested_filename == f"laws.{file_format}"
    exported, expected = download.value.path(), study.directory / f"figures/laws.{file_format}"
    if file_format == "png":
        # Compare the coloured marks only: the browser may substitute another font for the text.
        chroma, expected_chroma = (
            np.ptp(np.asarray(Image.open(path).convert("RGB")), axis=2)
            for path in (exported, expected)
        )
        assert chroma.shape == expected_chroma.shape
        assert np.corrcoef(chroma.ravel(), expected_chroma.ravel())[0, 1] > 0.9
    else:
        assert exported.read_bytes() == expected.read_bytes()
    assert desktop.errors == []


@pytest.mark.parametrize("tab_name", ["desktop", "dark_phone"])
@pytest.mark.parametrize(
    ("position", "metric"), [((0.985, 0.8), "TNR@99%TPR"), ((0.15, 0.1), "TPR@90%TNR")]
)
def test_hover_and_tap_give_the_measured_value_of_every_size(
    request, study, tab_name, position, metric
):
    page = request.getfixturevalue(tab_name).page
    chart = locate_figure(page, "curves-by-size").locator(".chart").first
    point_at(page, chart, *position, is_touch=tab_name == "dark_phone")
    cells = study.cells.query("arm == 'baseline' and n_pos == n_neg").set_index("n_pos")[metric]
    expected = {f"{2 * n_pos:,}": f"{value:.4f}" for n_pos, value in cells.items()}
    assert read_tooltip(page) == (metric, expected)
    box = page.locator("#tooltip").bounding_box()
    assert 0 <= box["x"] <= page.viewport_size["width"] - box["width"]


def test_tap_near_a_backtest_point_gives_its_values_until_the_next_tap(dark_phone, study):
    page = dark_phone.page
    chart = locate_figure(page, "predicted-against-observed").locator(".chart").first
    locate_figure(page, "laws").locator(".chart").first.focus()  # losing focus must hide nothing
    point_at(page, chart, 0.95, 0.1, is_touch=True)
    observed = float(read_tooltip(page)[1]["Observed"])
    assert np.isclose(study.cells["AUC"], observed, atol=5.1e-5, rtol=0).any()
    page.touchscreen.tap(3, 400)
    assert page.locator("#tooltip").is_hidden()


def test_arrow_keys_step_through_the_sizes_of_a_law(desktop, study):
    chart = locate_figure(desktop.page, "laws").locator(".chart").first
    point_at(desktop.page, chart, 0.5, 0.5, is_touch=False)
    for _ in range(2):
        chart.press("ArrowRight")
    title, texts = read_tooltip(desktop.page)
    expected = study.cells.query("arm == 'baseline' and n_pos == n_neg == 100")["AUC"].item()
    assert (title, texts["50% positive"]) == ("AUC at 200 rows", f"{expected:.4f} measured")


def test_legend_highlights_a_series_in_every_panel(desktop):
    figure = locate_figure(desktop.page, "curves-by-size")
    faded_lines = figure.locator('.mark-line path[opacity="0.1"]')
    figure.get_by_role("button", name="400", exact=True).click()
    faded_lines.first.wait_for(state="attached")
    assert faded_lines.count() == 7 * figure.locator(".chart").count()
    figure.get_by_role("button", name="400", exact=True).click()
    faded_lines.first.wait_for(state="detached")


@pytest.mark.parametrize("tab_name", ["desktop", "dark_phone"])
def test_heat_map_numbers_have_a_contrast_of_4_5(request, tab_name):
    chart = (
        locate_figure(request.getfixturevalue(tab_name).page, "heat-map").locator(".chart").first
    )
    chart.locator(".mark-text.role-mark text").evaluate_all(
        # A large square shows the text's colour without antialiasing.
        "(texts) => texts.forEach((text) => Object.assign(text, { textContent: '■' })"
        ".setAttribute('font-size', 18))"
    )
    luminance = compute_luminance(Image.open(io.BytesIO(chart.screenshot())).convert("RGB"))
    origin = chart.bounding_box()
    tiles = chart.locator(".mark-rect.role-mark").first.locator("path")
    boxes = tiles.evaluate_all("(tiles) => tiles.map((tile) => tile.getBoundingClientRect())")
    assert len(boxes) == 40
    for box in boxes:
        y = round(box["y"] - origin["y"] + box["height"] / 2)
        left = round(box["x"] - origin["x"])
        darker, lighter = sorted(luminance[y, [left + 6, left + round(box["width"] / 2)]])
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5


def test_all_text_is_legible_on_a_dark_phone(dark_phone):
    page = dark_phone.page
    texts = pd.DataFrame(page.evaluate(TEXT_SCRIPT))
    assert texts["size"].min() >= 10.5
    assert texts.loc[texts["overflows"], "text"].tolist() == []
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert max(map(int, re.findall(r"\d+", background))) < 40
    assert dark_phone.errors == []
