"""Pilot studies as pilots.parquet stores them: a row for each cell, with its pooled curve."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logit

from scaling import laws
from scaling.core.types import ClassCounts
from scaling.laws.inference.prior import Prior
from scaling.roc import Metric

PILOTS_PATH = Path(__file__).parent / "pilots.parquet"
METRICS = ["AUC", "TNR@90%TPR", "TPR@90%TNR", "TNR@99%TPR", "TPR@99%TNR"]
MIN_TAIL_COUNT = 25
"""A rate is scored only with this many test rows beyond it."""


@dataclass(frozen=True)
class Pilot:
    """One study of an eighth of a task's training rows.

    `summary` has its `collection`, `source`, `task` and `model`, and each metric on the test rows:
    `now …` for the model trained on the pilot, and `truth …` for the one trained on all the rows.
    """

    summary: pd.Series
    cells: pd.DataFrame

    def get_counts(self, subset: str) -> ClassCounts:
        """`subset` is `owned`, `val`, `all` (the training rows) or `test`."""
        return ClassCounts(int(self.summary[f"{subset}_pos"]), int(self.summary[f"{subset}_neg"]))

    @property
    def metrics(self) -> list[str]:
        test_counts = dict(zip(("TPR", "TNR"), self.get_counts("test"), strict=True))
        return [
            metric.name
            for metric in map(Metric.parse, METRICS)
            if not metric.constrained_rate
            or test_counts[metric.constrained_rate] * (1 - metric.level) >= MIN_TAIL_COUNT
        ]

    @cached_property
    def curves(self) -> pd.DataFrame:
        """A row for each vertex."""
        vertex_counts = self.cells["tpr"].map(len)
        counts = {
            name: self.cells[name].repeat(vertex_counts).to_numpy() for name in ("n_pos", "n_neg")
        }
        rates = {name: np.concatenate(self.cells[name].tolist()) for name in ("tpr", "tnr")}
        return pd.DataFrame(counts | rates)

    def fit(self, prior: Prior | None = None) -> laws.CurveLaw:
        """Fit the law as the study itself does."""
        owned = self.get_counts("owned")
        return laws.fit_curves(
            self.curves,
            self.get_counts("val"),
            owned.positive_share,
            runs=self.cells,
            owned=owned,
            prior=prior,
        )


def read_pilots(path: Path = PILOTS_PATH) -> Iterator[Pilot]:
    for _, cells in pd.read_parquet(path).groupby(["collection", "task", "model", "pilot"]):
        yield Pilot(cells.iloc[0], cells)


def write_pilots(table: pd.DataFrame, path: Path = PILOTS_PATH) -> None:
    table = table.sort_values(["collection", "task", "model", "pilot", "n_pos", "n_neg"])
    table.to_parquet(path, index=False, compression="zstd", compression_level=15)


def compute_clipped_logit(values):
    return logit(np.clip(values, 0.001, 0.999))
