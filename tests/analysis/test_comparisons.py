import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from scaling.analysis.comparisons import measure_gain
from scaling.core.types import ClassCounts
from tests.helpers import collect_study

CELL = ClassCounts(100, 100)
TRUE_VALUES = {
    "AUC": lambda separation: ndtr(separation / 2**0.5),
    "TPR@90%TNR": lambda separation: ndtr(separation - 1.2816),
}


def collect_arms(directory, separations, row_count=600, seed=0):
    """Collect one arm per class separation. An arm's two seeds have identical scores."""
    generator = np.random.default_rng(seed)
    labels = np.arange(row_count) % 2
    shared_noise = generator.normal(size=row_count)
    runs = []
    for arm, separation in separations.items():
        scores = separation * labels + 0.8 * shared_noise + 0.6 * generator.normal(size=row_count)
        run = pd.DataFrame({"row": range(row_count), "label": labels, "score": scores})
        runs += [run.assign(**CELL._asdict(), arm=arm, seed=run_seed) for run_seed in range(2)]
    return collect_study(pd.concat(runs, ignore_index=True), directory)


def test_interval_covers_validation_noise_without_seed_variance(tmp_path):
    studies = [
        collect_arms(tmp_path / str(seed), {"baseline": 1.5, "better": 1.7}, seed=seed)
        for seed in range(20)
    ]
    for metric, compute_true_value in TRUE_VALUES.items():
        expected = compute_true_value(1.7) - compute_true_value(1.5)
        gains = [measure_gain(study, metric, (CELL, None), (CELL, "better")) for study in studies]
        assert sum(gain.low < expected < gain.high for gain in gains) >= 16
        standard_deviation = np.std([gain.value for gain in gains])
        assert np.mean([gain.high - gain.value for gain in gains]) < 3 * standard_deviation


def test_interval_has_bonferroni_correction(tmp_path):
    study = collect_arms(tmp_path, {"baseline": 1.5, "other": 1.5})
    single, best_of_ten = (
        measure_gain(study, "AUC", (CELL, None), (CELL, "other"), count) for count in (1, 10)
    )
    width_ratio = (best_of_ten.high - best_of_ten.value) / (single.high - single.value)
    assert width_ratio == pytest.approx(2.576 / 1.645, rel=1e-3)
