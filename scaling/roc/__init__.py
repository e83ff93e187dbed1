"""ROC curves, their metrics, confidence intervals and paired tests, on NumPy and SciPy only."""

from scaling.roc.comparison import Comparison, compare
from scaling.roc.confusion import Confusion
from scaling.roc.crossings import Crossing
from scaling.roc.curve import Curve
from scaling.roc.deciding import DecidingRows, deciding_rows
from scaling.roc.guarantee import Guarantee, guarantee_size
from scaling.roc.hull import Hull, OptimalVertex, Vertex, convex_hull
from scaling.roc.intervals import Interval
from scaling.roc.measured import DeLong, RocCurve, roc_curve
from scaling.roc.metrics import MIN_TAIL_EXAMPLES, Metric, TailRate, UnknownMetricError
from scaling.roc.paired import Difference
from scaling.roc.pooling import SegmentAssignment, pool_segments
from scaling.roc.segments import Segment, Segments, by_segment

__all__ = [
    "MIN_TAIL_EXAMPLES",
    "Comparison",
    "Confusion",
    "Crossing",
    "Curve",
    "DeLong",
    "DecidingRows",
    "Difference",
    "Guarantee",
    "Hull",
    "Interval",
    "Metric",
    "OptimalVertex",
    "RocCurve",
    "Segment",
    "SegmentAssignment",
    "Segments",
    "TailRate",
    "UnknownMetricError",
    "Vertex",
    "by_segment",
    "compare",
    "convex_hull",
    "deciding_rows",
    "guarantee_size",
    "pool_segments",
    "roc_curve",
]
