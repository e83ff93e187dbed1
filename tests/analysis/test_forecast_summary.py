import pytest
from scipy.stats import binomtest

from scaling.analysis.forecast_summary import Coverage


@pytest.mark.parametrize(("covered", "total"), [(13, 27), (45, 45), (2, 3), (1, 3), (21, 27)])
def test_low_coverage_matches_binomial_test(covered, total):
    p_value = binomtest(covered, total, 0.9, alternative="less").pvalue
    assert Coverage(covered, total).is_low == (p_value < 0.05)
