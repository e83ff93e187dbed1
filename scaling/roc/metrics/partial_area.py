"""The area over a range of one rate, raw (`pAUC@90%TNR`) or standardized (`McClish@90%TNR`)."""

from dataclasses import dataclass

import numpy as np

from scaling.core.errors import ParameterError
from scaling.core.types import FloatArray
from scaling.roc.empirical import EmpiricalCurve
from scaling.roc.metric_name_parser import ParsedName, format_percent
from scaling.roc.metrics.families import AreaMetric
from scaling.roc.polylines import Polylines
from scaling.roc.ranking import Ranking
from scaling.roc.rates import Rate, divide_or_zero


@dataclass(frozen=True, repr=False)
class PartialArea(AreaMetric):
    """The other rate's mean over `axis` in [`level`, `upper_level`], scaled to the value range."""

    axis: Rate
    upper_level: float

    names = ("pAUC@90%TNR",)

    @classmethod
    def from_parsed_name(cls, parsed: ParsedName) -> PartialArea | None:
        if parsed.subject != cls._get_prefix().lower() or parsed.constraint not in ("tpr", "tnr"):
            return None
        upper_level = 1.0 if parsed.upper_level is None else parsed.upper_level
        if parsed.level >= upper_level:
            raise ParameterError(
                f"The range of {cls._get_prefix()} is empty. Use an ascending one, such as 80-90%."
            )
        return cls("TPR" if parsed.constraint == "tpr" else "TNR", upper_level, level=parsed.level)

    @classmethod
    def _get_prefix(cls) -> str:
        return cls.names[0].partition("@")[0]

    @property
    def canonical(self) -> str:
        percent_range = format_percent(self.level)
        if self.upper_level < 1:
            percent_range += f"-{format_percent(self.upper_level)}"
        return f"{self._get_prefix()}@{percent_range}%{self.axis}"

    @property
    def max_value(self) -> float:
        return self.upper_level - self.level

    def evaluate_polylines(self, polylines: Polylines) -> FloatArray:
        x, y = polylines.order_by(self.axis)
        edges = x.clip(self.level, self.upper_level)
        midpoints = (edges[..., :-1] + edges[..., 1:]) / 2
        fractions = divide_or_zero(midpoints - x[..., :-1], np.diff(x)).clip(0, 1)
        area = (np.diff(edges) * (y[..., :-1] + fractions * np.diff(y))).sum(axis=-1)
        mean_height = area / (self.upper_level - self.level)
        return np.asarray(self.min_value + (self.max_value - self.min_value) * mean_height)

    def compute_value(self, curve: EmpiricalCurve) -> float:
        ranks = curve.sampling.rank_class(positive=self.axis == "TNR")
        mean_placement = ranks.compute_mean_placement(*self._quantile_range)
        mean_height = mean_placement if self.axis == "TNR" else 1 - mean_placement
        return self.min_value + (self.max_value - self.min_value) * mean_height

    def compute_influences(self, curve: EmpiricalCurve, positive: bool) -> FloatArray:
        ranks = curve.sampling.rank_class(positive)
        start, stop = self._quantile_range
        scale = (1 if positive else -1) * (self.max_value - self.min_value) / (stop - start)
        if self.axis == ("TPR" if positive else "TNR"):
            start = _convert_to_reference_quantile(ranks, start)
            stop = _convert_to_reference_quantile(ranks, stop)
        return ranks.compute_centered_placements(start, stop, scale)

    def compute_support_size(self, curve: EmpiricalCurve) -> float:
        n_pos, n_neg = curve.effective_sizes
        width = self.upper_level - self.level
        return min(n_pos * width, n_neg) if self.axis == "TPR" else min(n_pos, n_neg * width)

    def compute_tail_shares(self, value: float, prevalence: float) -> dict[Rate, float]:
        return {self.axis: 1 - self.level}

    @property
    def _quantile_range(self) -> tuple[float, float]:
        """The range as quantiles of the scores of the class on `axis`."""
        if self.axis == "TPR":
            return 1 - self.upper_level, 1 - self.level
        return self.level, self.upper_level


@dataclass(frozen=True, repr=False)
class McClish(PartialArea):
    """The partial area rescaled to 0.5 for a random and 1 for a perfect model (McClish, 1989)."""

    names = ("McClish@90%TNR",)

    @property
    def min_value(self) -> float:
        return 1 - 1 / (self.level + self.upper_level)

    @property
    def max_value(self) -> float:
        return 1.0


def _convert_to_reference_quantile(ranks: Ranking, quantile: float) -> float:
    """Return the share of the reference class below `quantile` of the query class."""
    query = ranks.query
    index = min(int(query.count_lowest_within(quantile)), len(query) - 1)
    score = query.scores[index]
    query_shares = [query.compute_share_below(score), query.compute_share_below(score, "right")]
    reference_counts = np.array([ranks.below[index], ranks.at_or_below[index]])
    reference_shares = ranks.reference.compute_share_of_lowest(reference_counts)
    return float(np.interp(quantile, query_shares, reference_shares))
