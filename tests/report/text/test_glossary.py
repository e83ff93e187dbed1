import pytest

from scaling.report.text.glossary import describe_metric
from scaling.roc import Metric
from scaling.roc.metrics.base import METRIC_TYPES


@pytest.mark.parametrize("name", [name for kind in METRIC_TYPES for name in kind.names])
def test_every_metric_type_has_a_description(name):
    assert describe_metric(Metric.parse(name)).endswith(".")
