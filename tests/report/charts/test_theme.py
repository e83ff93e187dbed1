import pytest

from scaling.report.charts import theme


@pytest.mark.parametrize("palette", ["categorical", "sequential", "diverging"])
@pytest.mark.parametrize("count", [1, 5, 12])
def test_colors_are_distinct(palette, count):
    assert len(set(theme.sample_palette(count, palette))) == count
