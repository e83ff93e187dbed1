"""Paired comparison of several models that scored the same examples."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas as pd

from scaling.core.errors import DataValueError, ParameterError
from scaling.data.labels import align_by_index, to_1d_array
from scaling.roc.crossings import Crossing, find_crossings
from scaling.roc.hull import Hull, convex_hull
from scaling.roc.measured import RocCurve
from scaling.roc.metrics import Metric
from scaling.roc.paired import Difference, ScoredExamples
from scaling.roc.validation import validate_examples, validate_numbers, validate_probability


def compare(
    labels: ArrayLike,
    scores: Mapping[str, ArrayLike] | pd.DataFrame,
    weights: ArrayLike | None = None,
    positive: object = None,
    groups: ArrayLike | None = None,
) -> Comparison:
    """Compare models by their `scores`: a mapping from model name, or a data frame's columns.

    Hard predictions can be passed as booleans. The other arguments are those of `roc_curve`.
    """
    columns = _get_named_columns(scores)
    labels, weights, groups, *aligned_columns = align_by_index(
        {"labels": labels, "weights": weights, "groups": groups}
        | {f"scores of {name!r}": column for name, column in columns.items()}
    )
    row_count = len(to_1d_array(labels, "labels"))
    # Paired tests read the rows later, so copy them in case the caller reuses its arrays.
    placeholder_scores = np.zeros(row_count, np.uint8)
    shared = copy.deepcopy(validate_examples(labels, placeholder_scores, weights, positive, groups))
    models = {}
    for name, column in zip(columns, aligned_columns, strict=True):
        try:
            model_scores = validate_numbers(column, "score", row_count)
        except DataValueError as error:
            raise DataValueError(f"Model {name!r}: {error}") from None
        examples = replace(shared, scores=model_scores.copy())
        models[name] = ScoredExamples(RocCurve(examples), examples)
    return Comparison(models)


def _get_named_columns(scores: Any) -> dict[str, Any]:
    if isinstance(scores, Mapping):
        items = list(scores.items())
    else:  # Arrow has `column_names`; pandas and Polars have `columns`.
        names = getattr(scores, "column_names", getattr(scores, "columns", ()))
        items = [(name, scores[name]) for name in names]
    columns = {str(name): column for name, column in items}
    if not columns or len(columns) < len(items):
        raise ParameterError(
            '`scores` must map distinct model names to columns, such as {"old": a, "new": b}.'
        )
    return columns


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Several models' curves, their convex hull and their paired tests. See `compare`."""

    models: dict[str, ScoredExamples[RocCurve]]

    def __repr__(self) -> str:
        return f"Comparison({self.curves})"

    @property
    def curves(self) -> dict[str, RocCurve]:
        return {name: model.curve for name, model in self.models.items()}

    @cached_property
    def hull(self) -> Hull:
        """The convex hull of all curves."""
        return convex_hull(self.curves)

    def at_prevalence(self, prevalence: float) -> Comparison:
        """Return a copy that evaluates precision, AP, F1 and costs at `prevalence`."""
        return Comparison(
            {
                name: replace(model, curve=model.curve.at_prevalence(prevalence))
                for name, model in self.models.items()
            }
        )

    def difference(
        self, first: str, second: str, metric: str | Metric = "AUC", level: float = 0.95
    ) -> Difference:
        """Return `metric` of model `first` minus that of `second`, with a paired interval."""
        validate_probability(level, "level")
        pair = self._get_pair(first, second)
        return Metric.parse(metric).compute_difference(pair[first], pair[second], level)

    def crossings(self, first: str, second: str, level: float = 0.95) -> list[Crossing]:
        """Return the crossings of two models that are significant at `level`, by ascending TPR."""
        return find_crossings(self._get_pair(first, second), validate_probability(level, "level"))

    def _get_pair(self, first: str, second: str) -> dict[str, ScoredExamples[RocCurve]]:
        if first == second or not {first, second} <= self.models.keys():
            raise ParameterError(
                f"`first` and `second` must be two of {list(self.models)}, "
                f"got {first!r} and {second!r}."
            )
        return {name: self.models[name] for name in (first, second)}
