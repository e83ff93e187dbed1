"""The result of planning, and its description. The field names are the keys of its JSON."""

from dataclasses import asdict, dataclass, replace
from typing import Literal

from scaling.core.display import render_html
from scaling.laws import formatting
from scaling.laws.answers import Amount, Control, Diagnosis
from scaling.laws.quantity import Quantity

type Verdict = Literal["reachable", "uncertain", "out of reach", "budget"]
type UncertaintySource = Literal["sizes", "seeds", "validation"]

_REMEDIES: dict[UncertaintySource, str] = {
    "sizes": "runs at larger sizes",
    "seeds": "more seeds at the largest sizes",
    "validation": "more validation rows",
}


@dataclass(frozen=True)
class Forecast:
    """The metric that is forecast for a plan, with its 90% interval and its reach."""

    estimate: float
    low: float
    high: float
    reach: float


@dataclass(frozen=True)
class Plan:
    """The training set for a target or a budget. `str(plan)` describes it.

    Attributes:
        total: The set that meets the target with probability 0.5, or that the budget buys. None
            if no size up to `horizon` is forecast to meet the target.
        low, high: The 90% interval of the required set. A bound beyond `horizon` is None.
        add: The part of `total` that is not in `have`.
        first: The examples to add before refitting. None if none are needed or would help.
        horizon: The extrapolation limit.
        chance: The probability of meeting the target, within the budget or at any practical size.
        outcome: The forecast at `total`, or at `horizon` if there is no total.
        chooses_mix: Whether the plan adds each class separately, or keeps the class ratio.
        share, square_root_share: The positive share of `total`, and that of the square-root rule.
        needs: The measurements that would narrow a wide interval.
        parameters: The model size that the plan is for, if the runs differ in model size.
        controls: The arms to try before adding data.
        arm: The arm that the plan is for, if there are several.
    """

    quantity: Quantity
    target: float | None
    budget: float | None
    verdict: Verdict
    total: Amount | None
    low: Amount | None
    high: Amount | None
    have: Amount
    add: Amount | None
    first: Amount | None
    horizon: Amount
    chance: float | None
    outcome: Forecast
    chooses_mix: bool
    share: float | None
    square_root_share: float | None
    needs: tuple[UncertaintySource, ...]
    diagnosis: Diagnosis
    parameters: float | None = None
    controls: tuple[Control, ...] = ()
    arm: str | None = None

    @property
    def metric(self) -> str:
        return self.quantity.name

    @property
    def n(self) -> float | None:
        return self.total.n if self.total else None

    @property
    def n_pos(self) -> int | None:
        return self.total.n_pos if self.total else None

    @property
    def n_neg(self) -> int | None:
        return self.total.n_neg if self.total else None

    @property
    def advice(self) -> tuple[str, ...]:
        return (*self._list_preliminary_advice(), *self._list_next_steps())

    def to_dict(self) -> dict[str, object]:
        fields = asdict(self)
        del fields["quantity"]
        summary = {"metric": self.metric, "n": self.n, "n_pos": self.n_pos, "n_neg": self.n_neg}
        return summary | fields | {"advice": list(self.advice), "text": str(self)}

    def describe(self) -> list[str]:
        """Return the plan as sentences, with warnings and free gains first."""
        messages = self._list_preliminary_advice()
        if self.arm:
            messages.append(f"This plan is for {self.arm!r}.")
        if self.parameters:
            messages.append(f"This plan is for a model of {self.parameters:,.0f} parameters.")
        messages += self._describe_target() if self.budget is None else self._describe_budget()
        return [*messages, *self._describe_addition(), *self._list_next_steps()]

    def __str__(self) -> str:
        return " ".join(self.describe())

    def _repr_html_(self) -> str | None:
        return render_html(self)

    @property
    def _number_format(self) -> formatting.NumberFormat:
        return formatting.NumberFormat.for_values(
            self.outcome.estimate, is_rate=self.quantity.is_rate
        )

    def _format_outcome(self) -> str:
        estimate = self._number_format.format_value(self.outcome.estimate)
        interval = self._number_format.format_interval(self.outcome.low, self.outcome.high)
        return f"{estimate} (90% interval {interval})"

    def _list_preliminary_advice(self) -> list[str]:
        messages = formatting.list_warnings(self.diagnosis)
        messages += formatting.describe_thinning(self.quantity, self.diagnosis)
        format_value = self._number_format.format_value
        messages += [
            f"Before adding data, try {control.arm!r}: it gains {format_value(control.gain)} in "
            f"{self.metric}, where twice the rows are forecast to gain "
            f"{format_value(control.doubling_gain)}."
            for control in self.controls
        ]
        return messages

    def _describe_budget(self) -> list[str]:
        messages = [
            f"A budget of {self.budget:,.10g} is best spent on a set of {self.total}, for which "
            f"{self.metric} is forecast at {self._format_outcome()}."
        ]
        if self.target:
            chance = formatting.format_chance(self.chance or 0)
            messages.append(f"The chance of {self.metric} of {self.target:g} is then {chance}.")
        return messages + formatting.describe_reach(self.outcome.reach)

    def _describe_target(self) -> list[str]:
        target = f"{self.metric} of {self.target:g}"
        chance = formatting.format_chance(self.chance or 0)
        if self.total is None:
            at_horizon = (
                f"Even with {self.horizon.format_total()} the forecast is {self._format_outcome()}."
            )
            if self.verdict == "out of reach":
                return [f"{target} is out of reach at any practical size.", at_horizon]
            messages = [
                f"{target} is not forecast within the extrapolation limit.",
                at_horizon,
                f"The chance that more data reach it is {chance}.",
            ]
            if self.low:
                messages.append(f"It would take at least {self.low}.")
            return messages

        total = self.total
        if total.n_pos is None and total.n >= 1e6 and not total.is_relative:
            # The owned count is exact, and would lend its digits to a far larger total.
            total = replace(total, n=_round_to_three_digits(total.n))
        reach = ""
        if self.outcome.reach > 1.05 and not total.is_relative:
            reach = f", {self.outcome.reach:,.1f}× beyond the data"
        lower_bound = (self.low or self.total).format_total().partition(" ")[0]
        upper_bound = (self.high or self.horizon).format_total()
        if self.high is None:
            upper_bound = f"more than {upper_bound}"
        return [
            f"{target} needs about {total}{reach}.",
            f"The 90% interval is {lower_bound} to {upper_bound} in total, and the chance that "
            f"more data reach the target is {chance}.",
        ]

    def _describe_addition(self) -> list[str]:
        messages = []
        if self.add and self.add.n == 0:
            owned = "data" if self.have.is_relative else self.have
            messages.append(f"The {owned} that you have are enough for that.")
        elif self.add:
            cost = f", at a cost of {self.add.cost:,.10g}" if self.add.cost != self.add.n else ""
            opening = "Add" if self.have.is_relative else f"You have {self.have}, so add"
            messages.append(f"{opening} {self._format_rows(self.add)}{cost}.")
        if self.first and self.first != self.add:
            messages.append(f"First add {self._format_rows(self.first)}, then fit again.")
        return messages

    def _format_rows(self, rows: Amount) -> str:
        if self.chooses_mix or not (rows.n_pos and rows.n_neg):
            return str(rows)
        row_count = _round_to_three_digits(rows.n)
        return f"{row_count:,} rows, of which about {rows.n_pos:,} will be positive"

    def _list_next_steps(self) -> list[str]:
        if self.add and self.add.n == 0:
            return []
        diagnosis = self.diagnosis
        if self.verdict == "out of reach" and diagnosis.bottleneck != "capacity":
            messages = ["Better inputs, a larger model or cleaner labels may move the asymptote."]
        else:
            messages = formatting.describe_bottleneck(diagnosis)
        if self.needs and not diagnosis.at_chance:
            remedies = formatting.join_phrases([_REMEDIES[source] for source in self.needs])
            messages.append(f"A narrower interval for the size needs {remedies}.")
        if self.share is None or self.total is None:
            return messages
        if not diagnosis.mix_varied:
            messages.append("The class ratio was not varied, so the plan keeps it.")
        elif not self.chooses_mix:
            messages.append(
                "These rows are at the current class ratio. Give a class a price to plan by class."
            )
        elif self.square_root_share is not None:
            messages.append(
                f"The fitted positive share is {self.share:.0%}; the square-root rule's is "
                f"{self.square_root_share:.0%}."
            )
        return messages


def _round_to_three_digits(count: float) -> int:
    return int(float(f"{count:.3g}"))
