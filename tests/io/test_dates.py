import pandas as pd
import pytest

from scaling.io.dates import parse_dates


@pytest.mark.parametrize("date_format", ["%m/%d/%y", "%d.%m.%y 10:30", "%d-%b-%y", "%B %d, %y"])
@pytest.mark.parametrize(
    "years", [[1965, 1985], [1931, 1950, 1975, 1990, 2004], [1999, 2000, 2024], [2031]]
)
def test_two_digit_years_preserve_order(date_format, years):
    dates = pd.Series([pd.Timestamp(year, 1, 31) for year in years] + [pd.NaT])
    parsed = parse_dates(dates.dt.strftime(date_format))
    assert parsed.dropna().dt.date.tolist() == dates.dropna().dt.date.tolist()
