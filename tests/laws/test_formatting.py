import math

import pandas as pd
import pytest

from scaling.laws import fit
from scaling.laws.formatting import NumberFormat, format_chance, format_percent, join_phrases


@pytest.mark.parametrize(
    ("value", "is_rate", "expected"),
    [
        (0.8312, True, "0.831"),
        (0.99912, True, "0.99912"),
        (1.0, True, "1.000"),
        (1234.5, False, "1,234"),
        (0.012345, False, "0.0123"),
    ],
)
def test_decimals_adapt_to_the_value(value, is_rate, expected):
    assert NumberFormat.for_values(value, is_rate=is_rate).format_value(value) == expected


def test_gain_is_signed_and_never_negative_zero():
    numbers = NumberFormat(decimals=3)
    assert numbers.format_gain(0.01, -0.0001, 0.02) == "+0.010 (0.000 to 0.020)"
    assert numbers.format_gain(-0.01, math.nan, math.nan) == "−0.010 (one run)"
    assert numbers.format_gain(math.nan, math.nan, math.nan) == "–"


def test_shares_chances_and_lists_are_rounded():
    assert [format_percent(share) for share in (0.0123, 0.5, 0.99912)] == ["1.2%", "50%", "99.912%"]
    assert [format_chance(p) for p in (0.01, 0.33, 0.99)] == ["under 5%", "about 35%", "over 95%"]
    assert join_phrases(["a", "b", "c", "d"], max_count=2) == "a, b and 2 more"


def test_json_keys_are_stable():
    law = fit(pd.DataFrame({"n": [100, 200, 400, 800], "error": [0.3, 0.24, 0.2, 0.18]}), "error")
    documented_gain_keys = "now now_low now_high estimate low high gain gain_low gain_high chance"
    documented_plan_keys = (
        "n n_pos n_neg low high horizon chance verdict add first parameters advice"
    )
    documented_diagnosis_keys = (
        "at_chance stopped worsening widening mix_varied thinning bottleneck"
    )
    assert set(law.gain().to_dict()) >= set(documented_gain_keys.split())
    assert set(law.plan(0.15).to_dict()) >= {*documented_plan_keys.split(), "diagnosis", "text"}
    assert set(law.to_dict()) >= {"power_law", "diagnosis", "notes", "backtests", "best_share"}
    assert set(law.to_dict()["diagnosis"]) >= set(documented_diagnosis_keys.split())
