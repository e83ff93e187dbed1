"""Frozen values that gains, plans and diagnoses share.

The field names are documented, and are the keys of the JSON output.
"""

from dataclasses import dataclass
from typing import Literal

from scaling.core.types import ClassCounts
from scaling.laws.sizes import SizeColumns, Sizes

type Bottleneck = Literal["data", "capacity"]


@dataclass(frozen=True)
class Amount:
    """A number of examples and their cost. A law with one size column has no class counts.

    If a table's sizes are relative, such as 0.1 to 1, `n` is in their unit and is not rounded.
    `data_multiple` is then its ratio to the largest measured size.
    """

    n: float
    n_pos: int | None
    n_neg: int | None
    cost: float
    data_multiple: float | None = None

    @classmethod
    def from_sizes(
        cls, sizes: Sizes, columns: SizeColumns, prices: tuple[float, float] = (1, 1)
    ) -> Amount:
        """Round one point of `sizes`. `prices` are those of a positive and of a negative."""
        if columns.by_class:
            n_pos = round(sizes.n_pos.item())
            n_neg = round(sizes.n_neg.item())
            return cls(n_pos + n_neg, n_pos, n_neg, n_pos * prices[0] + n_neg * prices[1])
        if columns.full_size:
            total = float(f"{sizes.total.item():.10g}")
            return cls(total, None, None, total * prices[0], total / columns.full_size)
        total = round(sizes.total.item())
        return cls(total, None, None, total * prices[0])

    @property
    def is_relative(self) -> bool:
        return self.data_multiple is not None

    def format_total(self) -> str:
        """Format the total, without the class counts."""
        if self.data_multiple is None:
            return f"{self.n:,} examples"
        return f"{float(f'{self.data_multiple:.3g}'):,.10g} times the data"

    def __str__(self) -> str:
        if self.n_pos is None:
            return self.format_total()
        return f"{self.n_pos:,} positives and {self.n_neg:,} negatives"


@dataclass(frozen=True)
class Thinning:
    """Undersampling to `kept` would take the metric from `now` to `estimate`.

    `chance` is the probability of any gain.
    """

    kept: Amount
    dropped: Literal["positives", "negatives"]
    now: float
    estimate: float
    chance: float


@dataclass(frozen=True)
class Control:
    """An arm that needs no new labels, whose `gain` exceeds the forecast gain of twice the rows."""

    arm: str
    gain: float
    doubling_gain: float


@dataclass(frozen=True)
class Diagnosis:
    """Findings that qualify a law's forecasts.

    Attributes:
        at_chance: The model cannot be distinguished from a random ranking.
        stopped: Ten times the data would hardly change the metric.
        worsening: The largest sizes did worse than smaller ones.
        widening: The factor on the intervals. It is above 1 if the law failed its backtest.
        mix_varied: The runs differ in class ratio by more than random subsets do.
        thinning: An undersampling of the majority class that would help, if there is one.
        bottleneck: Whether more data or a larger model would gain more, if the runs show it.
        span: The ratio of the largest to the smallest size.
        too_few: The validation counts, if the rarer class is too small for a diagnosis. The
            findings that need one are then False or None.
        effective_sample_size: That of the importance sampler behind the intervals and chances.
    """

    at_chance: bool
    stopped: bool
    worsening: bool
    widening: float
    mix_varied: bool
    thinning: Thinning | None
    bottleneck: Bottleneck | None
    span: float
    too_few: ClassCounts | None
    effective_sample_size: int
