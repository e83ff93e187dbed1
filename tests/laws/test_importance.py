from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from scaling.laws import fit
from scaling.laws.formatting import list_warnings
from scaling.laws.inference.importance import TARGET_EFFECTIVE_SAMPLE_SIZE, sample_posterior


def test_sampler_recovers_conjugate_posterior_from_poor_proposal():
    observation, variance = np.array([1.5, -1.0]), 0.04

    def compute_log_likelihood(points):
        return -np.sum((points - observation) ** 2, axis=1) / (2 * variance)

    latent, log_evidence, effective_size = sample_posterior(
        compute_log_likelihood, np.zeros(2), np.eye(2)
    )
    assert effective_size >= TARGET_EFFECTIVE_SAMPLE_SIZE
    np.testing.assert_allclose(latent.estimate, observation / (1 + variance), atol=0.03)
    np.testing.assert_allclose(latent.draws.var(axis=0), variance / (1 + variance), rtol=0.25)
    expected = np.log(variance / (1 + variance)) - observation @ observation / (2 + 2 * variance)
    assert log_evidence == pytest.approx(expected, abs=0.1)


def test_effective_sample_size_is_enough_on_irregular_curves():
    generator = np.random.default_rng(0)
    n = 100 * 2.0 ** np.arange(8)
    for noise in np.geomspace(1e-3, 0.3, 20):
        errors = (0.05 + n ** -generator.uniform(0.2, 0.9)) * np.exp(generator.normal(0, noise, 8))
        diagnosis = fit(pd.DataFrame({"n": n, "loss": errors}), "loss").diagnosis
        assert diagnosis.effective_sample_size >= TARGET_EFFECTIVE_SAMPLE_SIZE


def test_small_effective_sample_size_is_reported(grid):
    diagnosis = fit(grid, "AUC").diagnosis
    assert list_warnings(diagnosis) == []
    assert "23" in list_warnings(replace(diagnosis, effective_sample_size=23))[0]
