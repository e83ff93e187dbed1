from functools import partial

from scaling.io.metric_logs import list_metric_columns, read_metric_logs
from scaling.roc import Metric

read_logs = partial(read_metric_logs, parse_metric=Metric.parse)
list_metrics = partial(list_metric_columns, parse_metric=Metric.parse)
