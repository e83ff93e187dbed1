import numpy as np
import pytest


@pytest.fixture
def sample_binormal():
    """Return a function that samples labels and scores from N(separation, 1) and N(0, 1)."""
    rng = np.random.default_rng(0)

    def sample(n_pos, n_neg, separation=2.0):
        labels = rng.permutation(n_pos + n_neg) < n_pos
        return labels, rng.standard_normal(len(labels)) + separation * labels

    return sample
