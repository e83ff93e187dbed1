"""One metric type per module. Importing a module registers its type with `Metric.parse`."""

from importlib import import_module
from pkgutil import iter_modules

from scaling.roc.metrics.base import MIN_TAIL_EXAMPLES, Metric, UnknownMetricError
from scaling.roc.metrics.tail_rate import TailRate

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

__all__ = ["MIN_TAIL_EXAMPLES", "Metric", "TailRate", "UnknownMetricError"]
