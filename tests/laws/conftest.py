"""Problems whose truth is known in closed form."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr, ndtri


class Binormal:
    """Scores N(separation, 1) against N(0, 1), where separation grows with the effective size."""

    @staticmethod
    def compute_separation(n_pos, n_neg):
        return 3 - 8 * (1 / (0.7 / n_pos + 0.3 / n_neg)) ** -0.3

    def generate_runs(self, noise=0.01, shift=0.0, seed=0, size_count=7):
        generator = np.random.default_rng(seed)
        for total in 500 * 2 ** np.arange(size_count):
            for share in (0.1, 0.3, 0.5, 0.7, 0.9):
                n_pos = round(total * share)
                for run in range(3):
                    separation = (
                        self.compute_separation(n_pos, total - n_pos)
                        + shift
                        + generator.normal(0, noise)
                    )
                    yield {"n_pos": n_pos, "n_neg": total - n_pos, "seed": run}, separation

    def make_features(self, validation=100_000, **options):
        return pd.DataFrame(
            run
            | {"val_pos": validation, "val_neg": validation, "AUC": ndtr(separation / 2**0.5)}
            | {
                f"TNR@{level}%TPR": ndtr(separation - ndtri(level / 100))
                for level in (90, 99, 99.9)
            }
            for run, separation in self.generate_runs(**options)
        )

    def make_curves(self, **options):
        thresholds = np.linspace(-5, 8, 120)
        return pd.concat(
            pd.DataFrame(run | {"tpr": ndtr(separation - thresholds), "tnr": ndtr(thresholds)})
            for run, separation in self.generate_runs(**options)
        )

    def compute_tnr(self, n_pos, n_neg, tpr=0.99):
        return ndtr(self.compute_separation(n_pos, n_neg) - ndtri(tpr))


@pytest.fixture(scope="session")
def binormal():
    return Binormal()


@pytest.fixture(scope="session")
def grid(binormal):
    return binormal.make_features()
