"""The precomputed forecasts and message templates of the report's explorer."""

from collections.abc import Mapping, Sequence
from itertools import starmap
from typing import Any

from scaling.analysis.size_series import predict_added_rows
from scaling.laws import Law
from scaling.laws.formatting import NumberFormat
from scaling.report.text.glossary import describe_metric

MESSAGES = {
    "forecast": "With {add} more rows, {name} is forecast at {estimate} (90% interval {low} to "
    "{high}). Its current value is {current}.",
    "nearest": "That is the nearest precomputed size.",
    "limit": "That is the extrapolation limit.",
    "met": "{name} is already {current}, which meets that target.",
    "required": "{name} of {target} takes about {add} more rows.",
    "interval": "The 90% interval is {min} to {max} more.",
    "openInterval": "It could take as few as {min} more, or more than {max}.",
    "unlikely": "{name} of {target} is not forecast even with {max} more rows, which give "
    "{estimate}. At the optimistic bound, it takes {min} more.",
    "unreachable": "{name} of {target} is out of reach: even {max} more rows give {estimate} "
    "(90% interval {low} to {high}).",
    "invalidCount": "Type a number of rows to add, such as 50,000, 50k or 5e4.",
    "smallCount": "Type {add} or more. For fewer rows, or a smaller training set, use the command "
    "scaling forecast.",
    "invalidTarget": "Type a value, such as {estimate}.",
    "outOfRange": "{name} is at most {max}. Type a value such as {estimate}, or add a % sign.",
}
_LABELS_BY_FIXED_RATE = {"TPR": "TNR (specificity)", "TNR": "TPR (recall)"}


def build_explorer_data(
    target_laws: Mapping[str, Law], operating_point_laws: Sequence[Sequence[Law]] = ()
) -> list[dict[str, Any]]:
    """Return one entry per selectable metric: a target alone, or a tail's operating points.

    A tail's `start` is the index of its first target metric, or else of its most extreme point.
    Laws of relative sizes get no entry, since the explorer counts rows.
    """
    if any(law.owned.is_relative for law in target_laws.values()):
        return []
    tails_by_metric = {law.metric: tail for tail in operating_point_laws for law in tail}
    extreme_points = [(tail[-1].metric, tail[-1]) for tail in operating_point_laws]
    entries: dict[str, dict[str, Any]] = {}
    for name, law in [*target_laws.items(), *extreme_points]:
        label, members = name, {name: law}
        metric = law.quantity.metric
        if name in tails_by_metric and metric and metric.constrained_rate:
            label = _LABELS_BY_FIXED_RATE[metric.constrained_rate]
            members = {member.metric: member for member in tails_by_metric[name]}
        if label not in entries:
            laws = list(starmap(_tabulate_law, members.items()))
            entries[label] = {"label": label, "start": list(members).index(name), "laws": laws}
    return list(entries.values())


def _tabulate_law(name: str, law: Law) -> dict[str, Any]:
    table = predict_added_rows(law)
    metric = law.quantity.metric
    is_rate = law.quantity.is_rate
    number_format = NumberFormat.for_values(*table[["low", "high"]].iloc[0], is_rate=is_rate)
    columns = ("estimate", "low", "high")
    return {
        "name": name,
        "meaning": describe_metric(metric),
        "level": f"{100 * metric.level:g}%" if metric else "",
        "sign": 1 if law.higher_is_better else -1,
        "maxValue": law.quantity.max_value if is_rate else None,
        "owned": law.owned.n,
        "add": table["add"].tolist(),
        **{column: table[column].round(number_format.decimals + 2).tolist() for column in columns},
        "formatted": {
            column: list(map(number_format.format_value, table[column])) for column in columns
        },
    }
