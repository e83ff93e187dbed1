"""Simulated studies whose ROC curve is known at every size.

Each class's scores are a mixture of normals. The mixture's parameters are linear in the
*remaining* error r = (size / smallest size)^−exponent, which falls from 1 to 0. A study has 40,000
validation rows a class, seven doubling sizes and two seeds, and is forecast ten times ahead.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import ndtr

from scaling.core.types import ClassCounts
from scaling.roc import Metric, roc_curve

VALIDATION = ClassCounts(40_000, 40_000)
CLASS_SIZES = 250 * 2 ** np.arange(7)
TARGET_CLASS_SIZE = 10 * int(CLASS_SIZES[-1])
TAIL_RATES = ["TNR@99%TPR", "TPR@99%TNR", "TNR@99.9%TPR", "TPR@99.9%TNR"]
SEED_COUNT = 2
STANDARD = [(1, 0, 1)]

# A family maps the remaining error r, the separation d and a small share s to the components
# (weight, mean, standard deviation) of the positives, and to those of the negatives.
TUNING_FAMILIES = {
    "Binormal, equal variances": lambda r, d, s: ([(1, d, 1)], STANDARD),
    "Mislabelled positives": lambda r, d, s: ([(1 - s, d, 1), (s, 0, 1)], STANDARD),
    "Mislabelled negatives": lambda r, d, s: ([(1, d, 1)], [(1 - s / 4, 0, 1), (s / 4, d, 1)]),
    "Positives' spread narrows": lambda r, d, s: ([(1, 2.8, 0.8 + r)], STANDARD),
    "Rare subclass learnt late": lambda r, d, s: (
        [(1 - 2 * s, d, 1), (2 * s, 2.5 * (1 - r**0.5), 1)],
        STANDARD,
    ),
}
HELD_OUT_FAMILIES = {
    "Both classes mislabelled": lambda r, d, s: (
        [(1 - s / 2, d, 1), (s / 2, 0, 1)],
        [(1 - s / 8, 0, 1), (s / 8, d, 1)],
    ),
    "Hard negatives become rarer": lambda r, d, s: (
        [(1, 2.6 - 0.4 * r, 1)],
        [(1 - 4 * s * r, 0, 1), (4 * s * r, 2.5, 1)],
    ),
    "Heavy-tailed negatives": lambda r, d, s: ([(1, d, 1)], [(1 - 3 * s, 0, 1), (3 * s, 0, 2.2)]),
    "Positives' spread widens": lambda r, d, s: ([(1, d, 1.5 - 0.6 * r)], STANDARD),
    "A subclass is never learnt": lambda r, d, s: (
        [(0.85, d + 0.5, 1), (0.15, 1.2, 0.8)],
        STANDARD,
    ),
}
FAMILIES = TUNING_FAMILIES | HELD_OUT_FAMILIES


@dataclass(frozen=True)
class SimulatedStudy:
    """One draw of a family. `row_correlation` is that of a row's noise between two runs."""

    family: str
    index: int
    exponent: float
    final_separation: float
    initial_deficit: float
    share: float
    row_correlation: float

    @classmethod
    def draw(cls, family: str, index: int) -> SimulatedStudy:
        generator = np.random.default_rng([zlib.crc32(family.encode()), index])
        parameters = generator.uniform([0.2, 2.6, 1.2, 0.01, 0.5], [0.6, 4.0, 2.2, 0.04, 1.0])
        return cls(family, index, *parameters)

    def get_mixtures(self, class_size: float) -> list[np.ndarray]:
        """Return the positives' and the negatives' weights, means and standard deviations."""
        remaining = (class_size / CLASS_SIZES[0]) ** -self.exponent
        separation = self.final_separation - self.initial_deficit * remaining
        return [
            np.array(part).T for part in FAMILIES[self.family](remaining, separation, self.share)
        ]

    def compute_truth(self, metric_name: str, class_size: float = TARGET_CLASS_SIZE) -> float:
        """Return the exact value of a rate such as TNR@99%TPR."""
        metric = Metric.parse(metric_name)
        positives, negatives = self.get_mixtures(class_size)

        def compute_rates(threshold):
            shares_below = [w @ ndtr((threshold - m) / s) for w, m, s in (positives, negatives)]
            return {"TPR": 1 - shares_below[0], "TNR": shares_below[1]}

        threshold = brentq(
            lambda t: compute_rates(t)[metric.constrained_rate] - metric.level, -30, 30
        )
        return float(compute_rates(threshold)[metric_name[:3]])

    def generate_scores(self) -> Iterator[tuple[dict[str, int], np.ndarray, np.ndarray]]:
        """Yield each run's keys, labels and scores. All runs score the same validation rows."""
        generator = np.random.default_rng([zlib.crc32(self.family.encode()), self.index, 1])
        shape = (2, VALIDATION.n_pos)
        quantiles = generator.random(shape)
        row_noise = np.sqrt(self.row_correlation) * generator.standard_normal(shape)
        labels = np.repeat([True, False], VALIDATION.n_pos)
        for class_size in CLASS_SIZES.tolist():
            for seed in range(SEED_COUNT):
                noise = row_noise + np.sqrt(1 - self.row_correlation) * generator.standard_normal(
                    shape
                )
                scores = []
                for index, (weights, means, stds) in enumerate(self.get_mixtures(class_size)):
                    components = np.searchsorted(weights.cumsum()[:-1], quantiles[index])
                    scores.append(means[components] + stds[components] * noise[index])
                keys = {"n_pos": class_size, "n_neg": class_size, "seed": seed}
                yield keys, labels, np.concatenate(scores)

    def measure_curves(self) -> pd.DataFrame:
        """Return the runs' thinned ROC curves, as a study stores them."""
        frames = []
        for keys, labels, scores in self.generate_scores():
            curve = roc_curve(labels, scores).thinned()
            frames.append(pd.DataFrame(keys | {"tpr": curve.tpr, "tnr": curve.tnr}))
        return pd.concat(frames)
