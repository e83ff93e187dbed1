import altair as alt
import pandas as pd
import pytest

from scaling.core.errors import MissingDependencyError, ParameterError
from scaling.report.charts import export

CHART = alt.Chart(pd.DataFrame({"x": range(6_000)})).mark_bar().encode(x="mean(x):Q")


def test_save_writes_each_format_beyond_altairs_row_limit(tmp_path):
    signatures = {"svg": b"<svg", "png": b"\x89PNG", "pdf": b"%PDF"}
    export.save(CHART, *(tmp_path / "new" / f"chart.{suffix}" for suffix in signatures))
    for suffix, signature in signatures.items():
        assert (tmp_path / "new" / f"chart.{suffix}").read_bytes().startswith(signature)


def test_unknown_format_or_unwritable_path_raises(tmp_path):
    with pytest.raises(ParameterError, match=r"\.svg"):
        export.save(CHART, tmp_path / "chart.gif")
    (tmp_path / "file").touch()
    with pytest.raises(ParameterError, match=r"chart\.svg"):
        export.save(CHART, tmp_path / "file" / "chart.svg")


def test_control_characters_are_escaped():
    table = pd.DataFrame({"name": ["red\x1b[31m"]})
    svg = export.render_svg(alt.Chart(table, title="a\x00b").mark_point().encode(y="name:N"))
    assert r"red\x1b[31m" in svg
    assert r"a\x00b" in svg


@pytest.mark.parametrize(
    ("font", "title", "offending_value"),
    [("No Such Font", "Title", "No Such Font"), ("sans-serif", "\U0010fff0", "10fff0")],
)
def test_text_that_no_font_can_draw_raises_before_writing(tmp_path, font, title, offending_value):
    chart = alt.Chart(pd.DataFrame({"x": [1]}), title=title).mark_point().configure(font=font)
    with pytest.raises(MissingDependencyError, match=offending_value):
        export.save(chart, tmp_path / "chart.svg", tmp_path / "chart.pdf")
    assert not list(tmp_path.iterdir())
    export.save(chart, tmp_path / "chart.svg")


@pytest.mark.parametrize("font", ["Liberation Sans", "No Such Font, sans-serif"])
def test_available_font_is_embedded_in_the_pdf(tmp_path, font):
    chart = alt.Chart(pd.DataFrame({"x": [1]}), title="1 − α").mark_point().configure(font=font)
    export.save(chart, tmp_path / "chart.pdf")
    assert b"/FontFile" in (tmp_path / "chart.pdf").read_bytes()
