"""ROC curves as profiles v(u), with u = Φ⁻¹(TPR) − Φ⁻¹(TNR) and v the mean of the two probits.

Every monotone curve has one v at each u, so the curves of different runs can be compared, averaged
and forecast point by point. Normal scores give a straight profile.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from scaling.core.errors import ColumnNotFoundError, DataValueError
from scaling.core.types import BoolArray, ClassCounts, FloatArray
from scaling.laws.sizes import Sizes, validate_sizes

PROBIT_STEP = 0.2
PROBIT_GRID: FloatArray = np.linspace(-50, 50, 101) * PROBIT_STEP
"""The values of u at which a law represents a curve. Array shapes call this axis `point`."""

_KEY_COLUMNS = ("n_pos", "n_neg", "seed", "parameters", "split")
_MIN_INTERPOLATED_VERTICES = 1024


@dataclass(frozen=True)
class RunCurves:
    """The measured ROC curve of each run.

    Attributes:
        keys: A row for each run, with the columns that identify it.
        rates: TPR and TNR, with shape [2, run, vertex]. The last vertex is repeated as padding.
        vertex_counts: The number of vertices of each run, without padding.
    """

    keys: pd.DataFrame
    rates: FloatArray
    vertex_counts: list[int]

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> RunCurves:
        """Read one arm's long table, with a row for each vertex: n_pos, n_neg, seed, tpr, tnr."""
        for name in ("n_pos", "n_neg", "tpr", "tnr"):
            if name not in frame:
                raise ColumnNotFoundError(f"The table of curves has no column {name!r}.")
        tpr, tnr = vertices = frame[["tpr", "tnr"]].to_numpy(float).T
        if not (vertices.size and np.all((vertices >= 0) & (vertices <= 1))):
            raise DataValueError("`tpr` and `tnr` must be in [0, 1], with no missing values.")
        key_columns = [name for name in _KEY_COLUMNS if name in frame]
        run_rows = frame.groupby(key_columns, dropna=False).indices
        vertex_counts = [len(rows) + 2 for rows in run_rows.values()]
        rates = np.zeros((2, len(run_rows), max(vertex_counts)))
        rates[0] = 1
        for index, rows in enumerate(run_rows.values()):
            rates[0, index, : len(rows) + 1] = np.r_[0, np.sort(tpr[rows])]
            rates[1, index, : len(rows) + 1] = np.r_[1, np.sort(tnr[rows])[::-1]]
        return cls(pd.DataFrame(list(run_rows), columns=key_columns), rates, vertex_counts)

    def __getitem__(self, mask: BoolArray) -> RunCurves:
        vertex_counts = np.array(self.vertex_counts)[mask].tolist()
        return RunCurves(self.keys[mask], self.rates[:, mask], vertex_counts)

    @property
    def sizes(self) -> Sizes:
        names = "n_pos", "n_neg", "parameters"
        return Sizes.broadcast(*(validate_sizes(self.keys.get(name, 1), name) for name in names))

    def compute_profiles(self, validation: ClassCounts) -> FloatArray:
        """Return v, with shape [run, point]. A rate of 0 or 1 is moved half an example inwards."""
        margins = 0.5 / np.array(validation)[:, None]
        profiles = []
        for rates, count in zip(self.rates.swapaxes(0, 1), self.vertex_counts, strict=True):
            # The long straight segments of tied scores are curved in probits, so subdivide them.
            subdivisions = max(_MIN_INTERPOLATED_VERTICES // count, 2)
            positions = np.linspace(0, count - 1, (count - 1) * subdivisions + 1)
            dense = [np.interp(positions, np.arange(count), rate[:count]) for rate in rates]
            tpr, tnr = ndtri(np.clip(dense, margins, 1 - margins))
            profiles.append(np.interp(PROBIT_GRID, tpr - tnr, (tpr + tnr) / 2))
        return np.array(profiles)


def convert_to_rates(profiles: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return TPR and TNR for profiles with shape [..., point], monotone from the middle out."""
    tpr_probits = _make_nondecreasing(profiles + PROBIT_GRID / 2)
    fpr_probits = _make_nondecreasing(PROBIT_GRID / 2 - profiles)
    return ndtr(tpr_probits), ndtr(-fpr_probits)


def _make_nondecreasing(values: FloatArray) -> FloatArray:
    middle = len(PROBIT_GRID) // 2
    left = np.minimum.accumulate(values[..., middle::-1], axis=-1)[..., :0:-1]
    return np.concatenate([left, np.maximum.accumulate(values[..., middle:], axis=-1)], axis=-1)
