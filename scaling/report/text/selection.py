"""The text of `scaling select`, and of the check of its forecast."""

from collections.abc import Iterator

from scaling.analysis.selection import BatchCheck, BatchForecast
from scaling.core.types import Estimate
from scaling.laws.formatting import NumberFormat
from scaling.report.formatting import Answer, Table
from scaling.selection.strategies import Strategy

_STRATEGY_DESCRIPTIONS = {
    Strategy.UNCERTAINTY: "rows whose probability is near 0.5",
    Strategy.DISAGREEMENT: "uncertain rows on which the folds' models disagree",
    Strategy.DIVERSITY: "uncertain rows on which the folds' models disagree in different ways",
    Strategy.THRESHOLD: "rows between probability 0.5 and the metric's threshold",
}


def build_selection_answers(forecast: BatchForecast) -> list[Answer]:
    """Return the strategy of a batch and its forecast gain."""
    table = None
    if forecast.worths:
        rows = [
            [strategy.value, NumberFormat(1).format_estimate(*worth)]
            for strategy, worth in forecast.worths.items()
        ]
        table = Table.from_rows(["Strategy", "Random labels per label (90% interval)"], rows)
    return [
        Answer("How were the rows chosen?", list(_describe_strategy(forecast)), table, key="batch"),
        Answer("What should they gain?", list(_describe_gain(forecast)), key="batch_gain"),
    ]


def build_batch_check_answer(checks: list[BatchCheck]) -> Answer:
    """Return the measured gain of each returned batch, beside its forecast."""
    sentences = [sentence for check in checks for sentence in _describe_check(check)]
    return Answer("Did the selected rows match the forecast?", sentences, key="selected_rows")


def format_batch_verdict(check: BatchCheck) -> str:
    """Return one sentence with the measured gain of a batch, and whether it was as forecast."""
    forecast = check.forecast
    if check.observed is None:
        return (
            f"The gain of batch {check.selection.number} cannot be measured: the runs before and "
            "after it share no validation rows."
        )
    sentence = (
        f"Batch {check.selection.number} gained {_format_gain(forecast, check.observed)} in "
        f"{forecast.metric}"
    )
    if forecast.gain is None:
        return f"{sentence}."
    verdict = "consistent with"
    if not check.is_consistent:
        verdict = "more than" if check.observed.value > forecast.gain.value else "less than"
    return f"{sentence}, {verdict} the forecast of {_format_gain(forecast, forecast.gain)}."


def _describe_strategy(forecast: BatchForecast) -> Iterator[str]:
    if forecast.strategy is Strategy.RANDOM:
        reason = ": the model is no better than chance" if forecast.at_chance else " in the replay"
        yield f"No strategy beats random sampling{reason}. All {forecast.count:,} rows are random."
        return
    yield (
        f"{forecast.count - forecast.random_count:,} rows by {forecast.strategy}: "
        f"{_STRATEGY_DESCRIPTIONS[forecast.strategy]}. They will train and never validate."
    )
    if forecast.random_count:
        yield f"{forecast.random_count:,} rows at random, which can also validate."
    if not forecast.replayed:
        yield "A class has too few labelled rows for a replay, so the table gives typical values."


def _describe_gain(forecast: BatchForecast) -> Iterator[str]:
    if forecast.gain is None or forecast.random_gain is None:
        yield "A forecast needs runs of at least three sizes."
        return
    current = NumberFormat.for_values(forecast.current).format_value(forecast.current)
    yield (
        f"{forecast.metric} measured {current}. The forecast gain, with its 90% interval, is "
        f"{_format_gain(forecast, forecast.gain)}."
    )
    if forecast.strategy is not Strategy.RANDOM:
        random_gain = _format_gain(forecast, forecast.random_gain)
        yield f"{forecast.count:,} random rows would gain {random_gain}."


def _describe_check(check: BatchCheck) -> Iterator[str]:
    yield format_batch_verdict(check)
    selected_count = check.selection.selected_count
    if check.returned_count < selected_count:
        yield (
            f"Only {check.returned_count:,} of its {selected_count:,} selected rows were appended, "
            "and the forecast is for all of them."
        )
    yield f"Its {check.returned_count:,} selected rows train and never validate."


def _format_gain(forecast: BatchForecast, gain: Estimate) -> str:
    return NumberFormat.for_values(forecast.current).format_gain(*gain)
