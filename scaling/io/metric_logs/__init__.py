"""Reader of users' tables of metrics, as notebooks, spreadsheets and trackers export them."""

from scaling.io.metric_logs.log import MetricLog
from scaling.io.metric_logs.reading import MetricLogSource, list_metric_columns, read_metric_logs

__all__ = ["MetricLog", "MetricLogSource", "list_metric_columns", "read_metric_logs"]
