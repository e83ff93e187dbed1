import numpy as np
import pandas as pd
import pytest
from scipy import stats

from scaling.core.errors import ColumnNotFoundError
from scaling.study import pool_sample
from scaling.study.pool_sample import sample_pool

POOL = pd.DataFrame({"x": np.arange(150_000), "name": "a"})


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_sample_is_uniform_and_positions_match_pandas(tmp_path, suffix):
    path = tmp_path / f"pool.{suffix}"
    getattr(POOL, f"to_{suffix}")(path, index=False)
    sample = sample_pool(path, ["x"], min_size=10, max_size=1_000)
    assert (sample.total_row_count, len(sample.rows.cells)) == (150_000, 1_000)
    np.testing.assert_array_equal(sample.rows.parse_columns()["x"], sample.rows.positions)
    assert stats.kstest(sample.rows.positions / 150_000, "uniform").pvalue > 0.01


def test_memory_limit_shrinks_the_sample_down_to_min_size(monkeypatch):
    monkeypatch.setattr(pool_sample, "_MAX_SAMPLE_BYTES", 100)
    assert len(sample_pool(POOL, ["x"], min_size=70, max_size=1_000).rows.cells) == 70


def test_missing_input_column_raises():
    with pytest.raises(ColumnNotFoundError, match="height"):
        sample_pool(POOL, ["x", "height"], min_size=1, max_size=1)
