"""The change in a metric between two training sets."""

import math
from dataclasses import asdict, dataclass

import numpy as np

from scaling.core.types import ClassCounts, Estimate
from scaling.laws import formatting
from scaling.laws.answers import Amount, Diagnosis
from scaling.laws.fits import Fit, compute_run_std
from scaling.laws.inference.samples import RandomStream, Samples, compute_probability, draw_normal
from scaling.laws.quantity import Quantity
from scaling.laws.sizes import SizeColumns, Sizes


@dataclass(frozen=True)
class Gain:
    """The effect of adding `add` to the training set `have`. A positive `gain` is an improvement.

    Attributes:
        chance: The probability of any gain.
        reach: The ratio of `total` to the largest measured size, or 1 within the data.
        level: The level of all three intervals.
        validation_share: The share of the variance of `estimate` that is validation noise. None if
            the validation counts are unknown.
        validation_rows_to_halve: The added validation rows that would halve the interval of
            `estimate`. None if no number would.
    """

    quantity: Quantity
    have: Amount
    add: Amount
    total: Amount
    now: float
    now_low: float
    now_high: float
    estimate: float
    low: float
    high: float
    gain: float
    gain_low: float
    gain_high: float
    chance: float
    reach: float
    level: float
    diagnosis: Diagnosis
    validation_share: float | None
    validation_rows_to_halve: int | None

    @property
    def metric(self) -> str:
        return self.quantity.name

    @property
    def before(self) -> Estimate:
        return Estimate(self.now, self.now_low, self.now_high)

    @property
    def after(self) -> Estimate:
        return Estimate(self.estimate, self.low, self.high)

    @property
    def change(self) -> Estimate:
        return Estimate(self.gain, self.gain_low, self.gain_high)

    def to_dict(self) -> dict[str, object]:
        fields = asdict(self)
        del fields["quantity"]
        return {"metric": self.metric} | fields

    def describe(self) -> list[str]:
        """Return the gain as sentences, with any warning first."""
        numbers = formatting.NumberFormat.for_values(
            self.now_low, self.now_high, is_rate=self.quantity.is_rate
        )
        current, forecast, change = map(numbers.format_value, (self.now, self.estimate, self.gain))
        interval = numbers.format_interval(self.gain_low, self.gain_high)
        return [
            *formatting.list_warnings(self.diagnosis),
            f"Adding {self.add} would take {self.metric} from {current} to {forecast}: a gain of "
            f"{change} ({100 * self.level:g}% interval {interval}).",
            f"The chance of any gain is {formatting.format_chance(self.chance)}.",
            *self.describe_validation_noise(),
            *formatting.describe_reach(self.reach),
        ]

    def describe_validation_noise(self) -> list[str]:
        """Return how much of the forecast's interval is validation noise, if that is known."""
        if self.validation_share is None:
            return []
        if self.validation_rows_to_halve:
            remedy = f"about {self.validation_rows_to_halve:,} more validation rows would halve it"
        else:
            reduction = 1 - math.sqrt(1 - self.validation_share)
            remedy = f"more validation rows would narrow it by {reduction:.0%} at most"
        return [
            f"Validation noise is {self.validation_share:.0%} of the variance in the interval of "
            f"{self.metric}: {remedy}."
        ]

    def __str__(self) -> str:
        return " ".join(self.describe())


def sample_run_pair(fit: Fit, before: Sizes, after: Sizes) -> Samples:
    """Return posterior predictive samples at `before` and `after`, with shape [sample, 2].

    Validation error is shared, and run noise is correlated through the shared training rows.
    """
    sizes = Sizes.concatenate(before, after)
    shared_share = sizes.class_counts.min(axis=1) / sizes.class_counts.max(axis=1)
    correlation = np.sqrt(shared_share.min())
    after_noise = draw_normal(RandomStream.RUN_NOISE, 1)
    independent_noise = draw_normal(RandomStream.SECOND_RUN_NOISE, 1)
    before_noise = correlation * after_noise + np.sqrt(1 - correlation**2) * independent_noise
    run_noise = np.hstack([before_noise, after_noise]) * compute_run_std(fit, sizes, one_run=True)
    return fit.sample(sizes, fit.posterior.widening).add_noise(run_noise)


def compute_gain(
    fit: Fit, before: Sizes, after: Sizes, columns: SizeColumns, level: float, diagnosis: Diagnosis
) -> Gain:
    """Compare one run at `before` with one at `after`, draw by draw, with intervals at `level`."""
    quantity = fit.runs.quantity
    y = sample_run_pair(fit, before, after)
    sign = 1 if quantity.higher_is_better else -1
    gains = y.apply(lambda pair: sign * np.diff(quantity.from_working(pair)))
    current = y[0].to_estimate(quantity.from_working, level)
    forecast = y[1].to_estimate(quantity.from_working, level)
    change = gains.to_estimate(level=level)
    validation_share = None
    if fit.runs.validation and quantity.is_rate:
        variance = fit.compute_validation_variance(after).item()
        validation_share = round(min(variance / max(float(y.draws[:, 1].var()), 1e-12), 1), 2)
    return Gain(
        quantity,
        have=Amount.from_sizes(before, columns),
        add=Amount.from_sizes(Sizes(*(after.coordinates - before.coordinates)), columns),
        total=Amount.from_sizes(after, columns),
        now=current.value,
        now_low=current.low,
        now_high=current.high,
        estimate=forecast.value,
        low=forecast.low,
        high=forecast.high,
        gain=change.value,
        gain_low=change.low,
        gain_high=change.high,
        chance=compute_probability(gains.draws > 0),
        reach=fit.runs.sizes.compute_reach(after).item(),
        level=level,
        diagnosis=diagnosis,
        validation_share=validation_share,
        validation_rows_to_halve=_count_rows_to_halve(validation_share, fit.runs.validation),
    )


def _count_rows_to_halve(share: float | None, validation: ClassCounts | None) -> int | None:
    """Solve (1 − share) + share / k = ¼ for k times the rows, and return those to add."""
    if validation is None or share is None or share <= 0.75:
        return None
    row_count = validation.total * (share / (share - 0.75) - 1)
    return int(float(f"{row_count:.2g}"))
