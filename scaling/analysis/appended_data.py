"""The effect of the rows that were last appended to a study's data."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from scaling.analysis.law_fitting import FittedStudy
from scaling.core.errors import InputError
from scaling.core.types import Estimate
from scaling.laws import DEFAULT_LEVEL
from scaling.study.storage.manifest import AppendedRows


@dataclass(frozen=True, eq=False)
class AppendCheck:
    """The previous round's forecast, compared with the runs on the enlarged data.

    Attributes:
        forecasts: Indexed by target metric: `estimate`, `low` and `high` for the largest new cell,
            of `n` rows; `observed` and `held`; and the same law's value `before`, at its largest
            cell, of `n_before` rows.
        auc_by_origin: The AUC on the earlier rows and on the appended rows. None if the appended
            rows are not in the validation set.
    """

    appended_rows: AppendedRows
    forecasts: pd.DataFrame
    auc_by_origin: tuple[Estimate, Estimate] | None

    @property
    def has_auc_shift(self) -> bool:
        """Whether the intervals of `auc_by_origin` are disjoint."""
        if self.auc_by_origin is None:
            return False
        old, new = self.auc_by_origin
        return old.high < new.low or new.high < old.low


def check_appended_data(study: FittedStudy, forecast_checks: pd.DataFrame) -> AppendCheck | None:
    """Select the latest append's rows of `forecast_checks`. None if no rows were appended."""
    appended_rows = study.manifest.appended_rows
    if appended_rows is None:
        return None
    table = study.filter_arm(forecast_checks.dropna(subset="observed"), study.default_arm)
    table = table.assign(n=table["n_pos"] + table["n_neg"])
    table = table[table["n"] > appended_rows.before.total].sort_values(["n", "date"])
    table = table.drop_duplicates("metric", keep="last").set_index("metric")
    table = table.loc[[metric for metric in study.target_metrics if metric in table.index]]
    return AppendCheck(
        appended_rows, _add_previous_values(study, table), _measure_auc_by_origin(study)
    )


def _add_previous_values(study: FittedStudy, checks: pd.DataFrame) -> pd.DataFrame:
    """Add `before` and `n_before` from the previous round's law.

    The fitted value is used because seed variance can put the measured one above the forecast.
    """
    with suppress(InputError, IndexError):
        previous = FittedStudy(study.store.list_earlier_rounds()[-1].directory)
        cell = previous.get_largest_cell(study.default_arm)
        values = [
            previous.law(metric, study.default_arm).estimate(**cell._asdict()).item()
            for metric in checks.index
        ]
        return checks.assign(before=values, n_before=cell.total)
    return checks.assign(before=np.nan, n_before=0)


def _measure_auc_by_origin(study: FittedStudy) -> tuple[Estimate, Estimate] | None:
    """Return the largest cell's AUC on the earlier and on the appended validation rows."""
    previous_split = study.score_store.load_split(len(study.manifest.split_digests) - 2)
    scores = next(iter(study.load_pooled_scores(study.get_largest_cell()).values()), None)
    if previous_split is None or scores is None:
        return None
    is_old = scores.index.isin(previous_split.row_indices)
    subsets = scores[is_old], scores[~is_old]
    if any(subset["label"].nunique() < 2 for subset in subsets):
        return None
    old, new = (
        Estimate(curve.metric("AUC"), *curve.interval("AUC", DEFAULT_LEVEL))
        for curve in map(study.score_store.build_curve, subsets)
    )
    return old, new
