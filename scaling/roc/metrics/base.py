"""The interface of a metric, and the lookup of a metric by name."""

import math
import re
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar

from numpy.typing import ArrayLike

from scaling.core.errors import ParameterError
from scaling.core.types import ClassCounts, FloatArray
from scaling.roc.confusion import Confusion
from scaling.roc.empirical import EmpiricalCurve
from scaling.roc.intervals import Interval
from scaling.roc.metric_name_parser import (
    ParsedName,
    find_closest_word,
    normalize_word,
    parse_metric_name,
    suggest_constrained_name,
)
from scaling.roc.paired import Difference, ScoredExamples, Statistic
from scaling.roc.polylines import Polylines, RatePair
from scaling.roc.rates import Rate

MIN_TAIL_EXAMPLES = 10
"""A rate is resolved if at least this many examples lie on each side of its threshold."""

METRIC_TYPES: list[type[Metric]] = []
"""Every subclass of `Metric` that defines `names`."""

# A name made only of these words is a column of stored studies, so it has a single spelling.
_STORED_WORDS = {"auc", "ap", "balanced_accuracy", "eer", "tpr", "tnr", "pauc", "mcclish"}


class UnknownMetricError(ParameterError):
    """No metric has the requested name. `suggestion` is the closest valid name."""

    suggestion: str


@dataclass(frozen=True, repr=False)
class Metric(ABC):
    """A scalar function of a ROC curve. Get one with `Metric.parse`; define one by subclassing.

    Two spellings of one metric are equal and have the same hash.
    """

    spelling: str | None = field(default=None, compare=False, kw_only=True)
    level: float = field(default=0.0, kw_only=True)
    """The share in the name, such as 0.99 in `TNR@99%TPR`; 0 for a metric without one."""

    names: ClassVar[tuple[str, ...]] = ()
    """The accepted names, the canonical one first. For a parameterized metric, examples."""
    higher_is_better: ClassVar[bool] = True
    has_operating_point: ClassVar[bool] = False
    """Whether the metric is evaluated at one threshold, rather than integrated over the curve."""

    def __init_subclass__(cls) -> None:
        if vars(cls).get("names"):
            METRIC_TYPES.append(cls)

    # Names

    @staticmethod
    def parse(name: str | Metric) -> Metric:
        """Return the metric for a case-insensitive `name`, such as `AUROC` or `recall@1%FPR`.

        Raises:
            UnknownMetricError: No metric has this name.
            ParameterError: The percentage or the range in the name is invalid.
        """
        if isinstance(name, Metric):
            return name
        text = str(name).strip()
        metric = _find_metric(text)
        if metric is None:
            suggestion = _suggest_name(text)
            examples = ", ".join(metric_type.names[0] for metric_type in METRIC_TYPES)
            error = UnknownMetricError(
                f"Unknown metric {name!r}. The closest is {suggestion}. "
                f"Available metrics, with any percentage: {examples}."
            )
            error.suggestion = suggestion
            raise error
        if set(re.findall("[a-z_]+", text.lower())) <= _STORED_WORDS:
            return metric
        return replace(metric, spelling=" ".join(text.split()))

    @classmethod
    def from_parsed_name(cls, parsed: ParsedName) -> Metric | None:
        """Return the metric that `parsed` names if it is of this type, and otherwise None."""
        if parsed.constraint or parsed.subject not in map(normalize_word, cls.names):
            return None
        return cls()

    @property
    def name(self) -> str:
        """The name as the user spelled it."""
        return self.spelling or self.canonical

    @property
    def canonical(self) -> str:
        """The name that all spellings of this metric share."""
        return self.names[0]

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"Metric.parse({self.name!r})"

    # Properties of the values

    @property
    def sign(self) -> int:
        """1 if higher is better and otherwise −1, so that `sign * change` is an improvement."""
        return 1 if self.higher_is_better else -1

    @property
    def min_value(self) -> float:
        return 0.0

    @property
    def max_value(self) -> float:
        return 1.0

    @property
    def depends_on_prevalence(self) -> bool:
        return False

    @property
    def constrained_rate(self) -> Rate | None:
        """The rate that a tail rate constrains to at least `level`; None for other metrics."""
        return None

    def chance(self, prevalence: float = 0.5) -> float:
        """Return the value of a random classifier at `prevalence`."""
        return float(self.of_curves([0.5], [0.5], prevalence))

    # Evaluation on polylines

    def of_curves(self, tpr: ArrayLike, tnr: ArrayLike, prevalence: ArrayLike = 0.5) -> FloatArray:
        """Evaluate monotone curves. `tpr` and `tnr` are [..., vertex_count]; the rest is [...]."""
        return self.evaluate_polylines(Polylines.from_vertices(tpr, tnr, prevalence))

    @abstractmethod
    def evaluate_polylines(self, polylines: Polylines) -> FloatArray:
        """Return the value on each of `polylines`, interpolating between vertices."""

    def locate_on_polylines(self, polylines: Polylines) -> RatePair:
        """Return the TPR and the TNR of the operating point on each of `polylines`."""
        raise self._create_operating_point_error()

    def estimate_slope(self, polyline: Polylines) -> float:
        """Return the smoothed dTPR/dFPR at the operating point of a single `polyline`."""
        tpr, tnr = self.locate_on_polylines(polyline)
        return polyline.estimate_slope(float(tpr), float(tnr))

    # Evaluation on scores

    def get_value(self, curve: EmpiricalCurve) -> float:
        """Return the exact value on `curve`, which caches it."""
        return curve.get_or_compute(("value", self), self.compute_value)

    def get_operating_point(self, curve: EmpiricalCurve) -> Confusion:
        """Return the confusion matrix at the metric's threshold on `curve`, which caches it."""
        return curve.get_or_compute(("point", self), self.find_operating_point)

    def compute_interval(self, curve: EmpiricalCurve, level: float) -> Interval:
        """Return the confidence interval at `level`. It always contains the value."""
        if not curve.sampling.degrees_of_freedom:
            return Interval(self.min_value, self.max_value)
        low, high = self.compute_raw_interval(curve, level)
        value = self.get_value(curve)
        return Interval(min(low, value), max(high, value))

    def get_statistic(self, curve: EmpiricalCurve) -> Statistic:
        """Return the value on `curve` together with its interval function."""
        return Statistic(self.get_value(curve), partial(self.compute_interval, curve))

    @abstractmethod
    def compute_value(self, curve: EmpiricalCurve) -> float:
        """Compute the exact value, using only observed thresholds."""

    def find_operating_point(self, curve: EmpiricalCurve) -> Confusion:
        """Find the metric's threshold. Raises ParameterError unless `has_operating_point`."""
        raise self._create_operating_point_error()

    @abstractmethod
    def compute_raw_interval(self, curve: EmpiricalCurve, level: float) -> Interval:
        """Compute an interval from `curve.sampling`, which has positive degrees of freedom."""

    @abstractmethod
    def compute_difference(
        self,
        first: ScoredExamples[EmpiricalCurve],
        second: ScoredExamples[EmpiricalCurve],
        level: float,
    ) -> Difference:
        """Return the value of `first` minus that of `second`, which scored the same examples."""

    # Resolution

    def compute_tail_shares(self, value: float, prevalence: float) -> dict[Rate, float]:
        """Return, for each rate that determines `value`, the share of its class in the tail."""
        return {}

    def is_resolved(
        self, value: float, n_pos: float, n_neg: float, prevalence: float | None = None
    ) -> bool:
        """Return whether `n_pos` and `n_neg` reach `compute_required_counts`."""
        required = self.compute_required_counts(value, n_pos, n_neg, prevalence)
        return n_pos >= required.n_pos and n_neg >= required.n_neg

    def compute_required_counts(
        self, value: float, n_pos: float = 0, n_neg: float = 0, prevalence: float | None = None
    ) -> ClassCounts:
        """Return the smallest validation set with `MIN_TAIL_EXAMPLES` examples in each tail.

        Args:
            value: The metric's value on the current validation set.
            n_pos: Its effective number of positives. An empty tail counts as one example of it.
            n_neg: Its effective number of negatives.
            prevalence: The prevalence of `value`. The default is that of `n_pos` and `n_neg`.
        """
        sizes: dict[Rate, float] = {"TPR": max(n_pos, 1), "TNR": max(n_neg, 1)}
        prevalence = prevalence or sizes["TPR"] / sum(sizes.values())
        tail_shares = self.compute_tail_shares(value, prevalence)

        def count_required(rate: Rate) -> int:
            if rate not in tail_shares:
                return 0
            share = tail_shares[rate] if tail_shares[rate] > 1e-12 else 1 / sizes[rate]
            return math.ceil(MIN_TAIL_EXAMPLES / share * (1 - 1e-9))

        return ClassCounts(count_required("TPR"), count_required("TNR"))

    def format_caveat(
        self, value: float, n_pos: float, n_neg: float, prevalence: float | None = None
    ) -> str | None:
        """Return a warning with the required class counts, or None if `is_resolved`."""
        required = self.compute_required_counts(value, n_pos, n_neg, prevalence)
        classes = [(required.n_pos, n_pos, "positives"), (required.n_neg, n_neg, "negatives")]
        shortfalls = [
            f"{required_count:,} {class_name} (it has {count:,.0f})"
            for required_count, count, class_name in classes
            if count < required_count
        ]
        if not shortfalls:
            return None
        return (
            f"{self} has fewer than {MIN_TAIL_EXAMPLES} validation examples in the tail. "
            f"The validation set needs at least {' and '.join(shortfalls)}."
        )

    def _create_operating_point_error(self) -> ParameterError:
        return ParameterError(f"{self} has no operating point. Use a metric such as TNR@99%TPR.")


def _find_metric(name: str) -> Metric | None:
    parsed = parse_metric_name(name)
    matches = (metric_type.from_parsed_name(parsed) for metric_type in METRIC_TYPES)
    return next(filter(None, matches), None)


def _suggest_name(name: str) -> str:
    known_names = [known for metric_type in METRIC_TYPES for known in metric_type.names]
    subjects = (known.partition("@")[0] for known in known_names if "@" in known)
    with suppress(ParameterError):
        suggestion = suggest_constrained_name(name, subjects)
        if suggestion and _find_metric(suggestion):
            return suggestion
    return find_closest_word(name, known_names)
