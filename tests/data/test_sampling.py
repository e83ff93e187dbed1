import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from scaling.core.types import ClassCounts
from scaling.data.sampling import NestedSampler

LABELS = np.arange(100) < 10
SAMPLER = NestedSampler(np.random.default_rng(0).permutation(100), LABELS)
COUNTS = st.builds(ClassCounts, st.integers(1, 5), st.integers(1, 45))


def test_a_small_sample_keeps_the_rare_class():
    assert ClassCounts.from_labels(
        LABELS[SAMPLER.draw_sample(ClassCounts.from_positive_share(10, 0.1), seed=0)]
    ) == (1, 9)


@given(first=COUNTS, more=COUNTS, seed=st.integers(0, 5))
def test_samples_are_exact_and_nested(first, more, seed):
    small, added = SAMPLER.draw_sample(first, seed), SAMPLER.draw_sample(more, seed, offset=first)
    large = SAMPLER.draw_sample(ClassCounts(*np.add(first, more)), seed)
    assert ClassCounts.from_labels(LABELS[small]) == first
    assert sorted([*small, *added]) == sorted(set(large))


def test_seeds_draw_different_rows():
    assert set(SAMPLER.draw_sample(ClassCounts(5, 20), 0)) != set(
        SAMPLER.draw_sample(ClassCounts(5, 20), 1)
    )
